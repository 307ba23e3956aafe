//===- SimulatedProgram.cpp - An artifact in the simulator ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "SimulatedProgram.h"

#include "raddle/Runtime/Driver.h"
#include "raddle/Runtime/Error.h"
#include "raddle/Runtime/Operands.h"

#include <algorithm>

namespace raddle::runtime {
namespace {

constexpr int64_t h100SmCount = 132;

class SimulatorDriver final : public Driver {
public:
  SimulatorDriver(const Artifact &artifact,
                  std::span<const sim::Module> modules,
                  std::span<const RaddleOperand> operands,
                  const RaddleSimulation &options)
      : artifact(artifact), modules(modules), options(options) {
    for (size_t i = 0; i < operands.size(); ++i) {
      const RaddleOperand &tensor = operands[i];
      if (artifact.operands[i].isScalar || isEmpty(tensor))
        continue;
      int64_t bytes = dataTypes[tensor.type].bytes;
      sim::Buffer buffer{.name = artifact.operands[i].name,
                         .data = tensor.data,
                         .elementBytes = bytes,
                         .writable = i >= artifact.numArguments};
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
  }

  int64_t smCount() override {
    return options.smCount ? options.smCount : h100SmCount;
  }

  void *zeros() override { return zeroBytes.data(); }

  void encodeTensorMap(const sim::TensorMapInfo &info,
                       ParameterValue &value) override {
    value.bytes = sim::encodeTensorMap(info);
  }

  void launch(size_t number, uint32_t blocks,
              std::span<ParameterValue> parameters) override {
    const Kernel &kernel = artifact.kernels[number];
    const sim::Module &module = modules[number];
    std::vector<std::byte> packed =
        pack(kernel, module.getParameters(kernel.name), parameters);
    std::vector<sim::TraceEntry> trace;
    module.launch(kernel.name, {.grid = {blocks, 1, 1},
                                .block = {kernel.threads, 1, 1},
                                .sharedBytes = kernel.sharedBytes,
                                .parameters = packed,
                                .buffers = buffers,
                                .seed = options.seed,
                                .trace = options.trace ? &trace : nullptr});
    if (!options.trace)
      return;
    std::vector<uint32_t> pairs;
    for (auto [warp, line] : trace)
      pairs.insert(pairs.end(), {warp, line});
    options.trace(options.traceContext, kernel.name.c_str(), pairs.data(),
                  trace.size());
  }

private:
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
  std::span<const sim::Module> modules;
  RaddleSimulation options;
  std::vector<sim::Buffer> buffers;
  alignas(16) std::array<std::byte, 16> zeroBytes{};
};

} // namespace

const std::vector<sim::Module> &SimulatedProgram::decoded() {
  std::scoped_lock lock(mutex);
  while (modules.size() < artifact.kernels.size())
    modules.emplace_back(artifact.kernels[modules.size()].ptx);
  return modules;
}

void SimulatedProgram::launch(Bindings bindings,
                              const RaddleSimulation &options) {
  if (options.smCount < 0)
    throw Error(RaddleInvalidArgument, "a simulated GPU cannot have ",
                options.smCount, " multiprocessors");
  SimulatorDriver driver(artifact, decoded(), bindings.operands, options);
  runtime::launch(artifact, std::move(bindings), driver);
}

} // namespace raddle::runtime
