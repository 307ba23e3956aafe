//===- raddle-run.cpp - Runs an artifact on .npy files --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Npy.h"
#include "raddle/Runtime/Error.h"
#include "raddle/Runtime/Module.h"
#include "raddle/Runtime/Operands.h"
#include "raddle/Simulator/Simulator.h"

#include <algorithm>
#include <charconv>
#include <csignal>
#include <cstring>
#include <getopt.h>
#include <iostream>

using namespace raddle;
using namespace raddle::runtime;

namespace {

constexpr std::string_view usage =
    R"(usage: raddle-run FOLDER --device=sim|cuda|hip [options]

Runs the artifact in FOLDER.

  --input FILE    A .npy file for each argument, in order. A scalar is a 0-d
                  array. bf16 and fp8 are raw bits.
  --output FILE   A .npy file to write for each result, in order.
  --seed N        In the simulator, picks the interleaving.
  --sm-count N    In the simulator, the number of multiprocessors.
)";

struct Flags {
  std::string folder, device;
  std::vector<std::string> inputs, outputs;
  RaddleSimulation simulation{};
  bool help = false;
};

template <typename... Parts>
[[noreturn]] void reject(const Parts &...problem) {
  throw Error(RaddleInvalidArgument, problem...);
}

int64_t parseNumber(std::string_view text, const char *flag, int64_t least) {
  int64_t number = 0;
  const char *end = text.data() + text.size();
  auto [next, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc() || next != end || number < least)
    reject(flag, " takes an integer from ", least, " up, not '", text, "'");
  return number;
}

Flags parseFlags(int argc, char **argv) {
  const option options[] = {{"device", required_argument, nullptr, 'd'},
                            {"input", required_argument, nullptr, 'i'},
                            {"output", required_argument, nullptr, 'o'},
                            {"seed", required_argument, nullptr, 's'},
                            {"sm-count", required_argument, nullptr, 'n'},
                            {"help", no_argument, nullptr, 'h'},
                            {}};
  Flags flags;
  for (int flag; (flag = getopt_long(argc, argv, "h", options, nullptr)) != -1;)
    switch (flag) {
    case 'd':
      flags.device = optarg;
      break;
    case 'i':
      flags.inputs.emplace_back(optarg);
      break;
    case 'o':
      flags.outputs.emplace_back(optarg);
      break;
    case 's':
      flags.simulation.seed = parseNumber(optarg, "--seed", 0);
      break;
    case 'n':
      flags.simulation.smCount = parseNumber(optarg, "--sm-count", 1);
      break;
    case 'h':
      return {.help = true};
    default:
      reject("see raddle-run --help");
    }
  if (argc - optind != 1)
    reject("name one artifact folder; see raddle-run --help");
  flags.folder = argv[optind];
  return flags;
}

/// NumPy's spelling. Types that it lacks travel as unsigned bits.
std::string npyType(const DataType &type) {
  switch (type.code) {
  case RaddleF32:
  case RaddleF16:
    return concat("f", type.bytes);
  case RaddleI8:
  case RaddleI32:
  case RaddleI64:
    return concat("i", type.bytes);
  case RaddleBool:
    return "b1";
  default:
    return concat("u", type.bytes);
  }
}

bool canHold(const std::string &fileType, const DataType &type) {
  std::string expected = npyType(type);
  // ml_dtypes gives each 4-bit element a byte of its own.
  if (expected[0] != 'u' || type.code == RaddleU8 || type.isPacked)
    return fileType == expected;
  // ml_dtypes saves as V1, V2 or f1. f2 is always f16.
  return fileType[1] == expected[1] && fileType != "f2" && fileType != "b1";
}

/// Python's floats and ints are saved with 64 bits.
template <typename Wide, typename Narrow>
void narrowScalar(NpyArray &array, const char *from, const char *to) {
  if (array.type != from)
    return;
  Wide wide;
  std::memcpy(&wide, array.bytes.data(), sizeof(wide));
  auto narrow = static_cast<Narrow>(wide);
  if (std::is_integral_v<Wide> && narrow != wide)
    return;
  std::memcpy(array.bytes.data(), &narrow, sizeof(narrow));
  array.type = to;
}

RaddleOperand argumentFrom(NpyArray &array, const std::string &path,
                           const Artifact &artifact, size_t number) {
  const OperandType &expected = artifact.operands[number];
  const DataType &type = *expected.type;
  if (expected.isScalar && array.shape.empty() && type.code == RaddleF32)
    narrowScalar<double, float>(array, "f8", "f4");
  if (expected.isScalar && array.shape.empty() && type.code == RaddleI32)
    narrowScalar<int64_t, int32_t>(array, "i8", "i4");
  if (!canHold(array.type, type))
    reject(describe(artifact, number), " must be ", type.name,
           ", which NumPy stores as '", npyType(type), "', but ", path,
           " holds '", array.type, "'");
  if (array.shape.size() > RADDLE_MAX_RANK)
    reject(path, " has more than ", RADDLE_MAX_RANK, " axes");
  RaddleOperand operand{array.bytes.data(), type.code,
                        static_cast<int32_t>(array.shape.size())};
  std::ranges::copy(array.shape, operand.shape);
  makeContiguous(operand);
  return operand;
}

void run(const Flags &flags) {
  Module module(Artifact::read(readFolder(flags.folder)));
  const Artifact &artifact = module.getArtifact();
  RaddleDevice gpu = gpuKindOf(artifact.target);
  const char *gpuName = gpu == RaddleDeviceHip ? "hip" : "cuda";
  if (flags.device != "sim" && flags.device != gpuName)
    reject("an artifact for ", artifact.target,
           " runs with --device=sim or --device=", gpuName);
  size_t numArguments = artifact.numArguments;
  size_t numResults = artifact.numPassed - numArguments;
  if (flags.inputs.size() != numArguments || flags.outputs.size() != numResults)
    reject(artifact.name, " needs ", numArguments, " --input and ", numResults,
           " --output files, but got ", flags.inputs.size(), " and ",
           flags.outputs.size());

  std::vector<NpyArray> arrays(artifact.numPassed);
  std::vector<RaddleOperand> operands(artifact.numPassed);
  for (size_t i = 0; i < numArguments; ++i) {
    arrays[i] = readNpy(flags.inputs[i]);
    operands[i] = argumentFrom(arrays[i], flags.inputs[i], artifact, i);
  }
  describeResults(artifact, operands);
  for (size_t i = numArguments; i < operands.size(); ++i) {
    RaddleOperand &result = operands[i];
    // All ones is a NaN, so an element that is never written shows.
    arrays[i] = {npyType(dataTypes[result.type]),
                 {result.shape, result.shape + result.rank},
                 std::vector(makeContiguous(result), std::byte{0xff})};
    result.data = arrays[i].bytes.data();
  }

  if (flags.device == "sim")
    module.simulate(operands, {flags.simulation});
  else
    module.run(operands, gpu);
  for (size_t i = 0; i < numResults; ++i)
    writeNpy(flags.outputs[i], arrays[numArguments + i]);
}

} // namespace

int main(int argc, char **argv) {
  std::signal(SIGPIPE, SIG_IGN);
  try {
    Flags flags = parseFlags(argc, argv);
    if (flags.help)
      std::cout << usage;
    else
      run(flags);
    return 0;
  } catch (const sim::Fault &fault) {
    std::cerr << "raddle-run: " << sim::getName(fault.kind)
              << " fault: " << fault.what() << "\n";
  } catch (const std::exception &error) {
    std::cerr << "raddle-run: error: " << error.what() << "\n";
  }
  return 1;
}
