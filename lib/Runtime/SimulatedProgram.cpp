//===- SimulatedProgram.cpp - An artifact in the simulator ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "SimulatedProgram.h"

#include "raddle/Runtime/Module.h"

#include "raddle/Runtime/Copies.h"
#include "raddle/Runtime/Driver.h"
#include "raddle/Runtime/Error.h"
#include "raddle/Runtime/Operands.h"
#include "raddle/Runtime/Workspace.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace raddle::runtime {

int64_t defaultSmCount(const std::string &target) {
  static const std::map<std::string, int64_t> counts = {
      {"gfx942", 304}, {"gfx950", 256},  {"sm_80", 108},
      {"sm_89", 128},  {"sm_100a", 148}, {"sm_120", 170},
      {"sm_86", 82},   {"sm_103a", 148}, {"sm_121", 48}};
  auto found = counts.find(target);
  return found == counts.end() ? 132 : found->second;
}

namespace {

struct FreeOnHost {
  void operator()(void *data) const { std::free(data); }
};
using HostMemory = std::unique_ptr<void, FreeOnHost>;

/// All ones is a NaN, so an element that is read but never written shows.
constexpr int poison = 0xff;

HostMemory allocatePoisoned(size_t bytes) {
  if (bytes == 0)
    return nullptr;
  HostMemory memory(std::aligned_alloc(RADDLE_WORKSPACE_ALIGNMENT, bytes));
  if (!memory)
    throw Error(RaddleInvalidArgument, "the simulator cannot allocate the ",
                bytes, " bytes that this call needs");
  std::memset(memory.get(), poison, bytes);
  return memory;
}

class SimulatorDriver final : public Driver {
public:
  SimulatorDriver(const Artifact &artifact, SimulatedProgram &program,
                  std::span<const RaddleOperand> operands,
                  const Simulation &options)
      : artifact(artifact), program(program), operands(operands),
        options(options) {}

  int64_t smCount() override {
    return options.smCount ? options.smCount : defaultSmCount(artifact.target);
  }

  void *zeros() override { return zeroBytes.data(); }

  void encodeTensorMap(const sim::TensorMapInfo &info,
                       ParameterValue &value) override {
    value.bytes = sim::encodeTensorMap(info);
  }

  void launch(const Stage &stage, size_t number, uint32_t blocks,
              std::span<ParameterValue> parameters) override {
    const Kernel &kernel = artifact.kernels[number];
    sim::Module module = program.decoded(number);
    std::vector<std::byte> packed =
        pack(kernel, module.getParameters(kernel.name), parameters);
    std::vector<sim::TraceEntry> trace;
    sim::Counts counts;
    poisonUpTo(stage);
    bool isCounted = options.conflicts || options.traffic || options.work;
    module.launch(kernel.name, {.grid = {blocks, 1, 1},
                                .block = {kernel.threads, 1, 1},
                                .cluster = {kernel.cluster, 1, 1},
                                .startsEarly = kernel.startsEarly,
                                .sharedBytes = kernel.sharedBytes,
                                .parameters = packed,
                                .buffers = buffersOf(stage),
                                .seed = options.seed,
                                .trace = options.trace ? &trace : nullptr,
                                .counts = isCounted ? &counts : nullptr});
    report(stage, kernel, counts);
    if (!options.trace)
      return;
    std::vector<uint32_t> pairs;
    for (auto [warp, line] : trace)
      pairs.insert(pairs.end(), {warp, line});
    options.trace(options.traceContext, kernel.name.c_str(), pairs.data(),
                  trace.size());
  }

private:
  /// A tensor must not seem to start with what the last in its memory left.
  void poisonUpTo(const Stage &stage) {
    auto now = static_cast<size_t>(&stage - artifact.stages.data());
    for (; !unborn.empty() && unborn.front().firstStage <= now;
         unborn = unborn.subspan(1))
      if (const RaddleOperand &tensor = operands[unborn.front().operand];
          unborn.front().lastStage >= now && !isEmpty(tensor))
        std::memset(
            tensor.data, poison,
            (tensor.rank == 0 ? 1 : tensor.shape[0] * tensor.strides[0]) *
                dataTypes[tensor.type].bytes);
  }

  /// The operands that become buffers, in the order of those.
  std::vector<size_t> tensorsOf(const Stage &stage) const {
    std::vector<size_t> numbers = stage.arguments;
    std::ranges::copy(stage.results, std::back_inserter(numbers));
    std::erase_if(numbers, [&](size_t i) {
      return artifact.operands[i].isScalar || isEmpty(operands[i]);
    });
    return numbers;
  }

  void report(const Stage &stage, const Kernel &kernel,
              const sim::Counts &counts) const {
    if (options.conflicts)
      for (auto [line, shared] : counts.shared)
        options.conflicts(options.countContext, kernel.name.c_str(), line,
                          shared.accesses, shared.excess);
    if (options.work)
      options.work(options.countContext, kernel.name.c_str(),
                   counts.instructions, counts.tensorFlops);
    if (!options.traffic)
      return;
    std::vector<size_t> tensors = tensorsOf(stage);
    for (size_t i = 0; i < tensors.size(); ++i)
      options.traffic(options.countContext, kernel.name.c_str(), tensors[i],
                      counts.traffic[i].read, counts.traffic[i].written);
  }

  /// A stage may touch only its own operands, and write only its results.
  std::vector<sim::Buffer> buffersOf(const Stage &stage) {
    std::vector<sim::Buffer> buffers;
    for (size_t i : tensorsOf(stage)) {
      const RaddleOperand &tensor = operands[i];
      bool writable = std::ranges::count(stage.results, i);
      int64_t bytes = dataTypes[tensor.type].bytes;
      sim::Buffer buffer{.name = artifact.operands[i].name,
                         .data = tensor.data,
                         .elementBytes = bytes,
                         .writable = writable,
                         .isWrittenOnce =
                             std::ranges::count(stage.unique, i) > 0};
      for (int axis = 0; axis < tensor.rank; ++axis)
        if (tensor.shape[axis] > 1)
          buffer.axes.push_back(
              {tensor.shape[axis], tensor.strides[axis] * bytes});
      buffers.push_back(std::move(buffer));
    }
    buffers.push_back({.name = "the stand-in for an empty tensor",
                       .data = zeroBytes.data(),
                       .elementBytes = std::ssize(zeroBytes),
                       .writable = false});
    return buffers;
  }

  /// A GPU would read past a value of the wrong size, so this checks each.
  static std::vector<std::byte> pack(const Kernel &kernel,
                                     std::span<const sim::Parameter> layout,
                                     std::span<const ParameterValue> values) {
    if (layout.size() != values.size())
      throw Error(RaddleInvalidArtifact, "kernel ", kernel.name, " has ",
                  layout.size(), " parameters, but the manifest lists ",
                  values.size());
    std::vector<std::byte> packed;
    for (size_t i = 0; i < values.size(); ++i) {
      auto [offset, size] = layout[i];
      if (size != values[i].size)
        throw Error(RaddleInvalidArtifact, "parameter ", i, " of kernel ",
                    kernel.name, " has ", size,
                    " bytes, but the manifest gives it ", values[i].size);
      packed.resize(offset + size);
      std::copy_n(values[i].bytes.data(), size, packed.data() + offset);
    }
    return packed;
  }

  const Artifact &artifact;
  SimulatedProgram &program;
  std::span<const RaddleOperand> operands;
  std::span<const Lifetime> unborn = artifact.lifetimes;
  Simulation options;
  alignas(16) std::array<std::byte, 16> zeroBytes{};
};

} // namespace

SimulatedProgram::SimulatedProgram(const Artifact &artifact,
                                   FallbackWatch &watch)
    : artifact(artifact), watch(watch) {
  for (const Artifact &copier : artifact.copiers)
    copiers.push_back(std::make_unique<SimulatedProgram>(copier, watch));
}

sim::Module SimulatedProgram::decoded(size_t kernel) {
  std::scoped_lock lock(mutex);
  return modules.try_emplace(kernel, artifact.kernels[kernel].text)
      .first->second;
}

void SimulatedProgram::launch(Bindings bindings, const Simulation &options) {
  if (options.smCount < 0)
    throw Error(RaddleInvalidArgument, "a simulated GPU cannot have ",
                options.smCount, " multiprocessors");
  size_t bytes = workspaceBytesWithCopies(artifact, bindings);
  HostMemory workspace = allocatePoisoned(bytes);
  placeWorkspace(artifact, bindings, workspace.get(), bytes);
  // A copier's operands have no numbers among the artifact's.
  Simulation ofCopies = options;
  ofCopies.traffic = nullptr;
  for (const Copy &copy :
       placeCopies(artifact, bindings, workspace.get(), bytes))
    copiers[copy.copier]->launch(
        bindOperands(artifact.copiers[copy.copier], copy.operands), ofCopies);
  std::vector<std::byte> packed = packConstants(artifact);
  HostMemory constants = allocatePoisoned(packed.size());
  std::ranges::copy(packed, static_cast<std::byte *>(constants.get()));
  placeConstants(artifact, bindings, constants.get());
  SimulatorDriver driver(artifact, *this, bindings.operands, options);
  runtime::launch(artifact, bindings, driver, &watch);
}

} // namespace raddle::runtime
