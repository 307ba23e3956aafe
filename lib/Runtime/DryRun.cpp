//===- DryRun.cpp - The kernels that a call would launch ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "raddle/Runtime/DryRun.h"

#include "SimulatedProgram.h"
#include "raddle/Runtime/Copies.h"
#include "raddle/Runtime/Driver.h"
#include "raddle/Runtime/Operands.h"
#include "raddle/Runtime/Workspace.h"

#include <algorithm>
#include <bit>

namespace raddle::runtime {
namespace {

/// Hands out aligned addresses at which no process has memory.
class UnbackedMemory {
public:
  void *allocate(size_t bytes) {
    uintptr_t address = next;
    next +=
        (bytes / RADDLE_WORKSPACE_ALIGNMENT + 1) * RADDLE_WORKSPACE_ALIGNMENT;
    return std::bit_cast<void *>(address);
  }

private:
  uintptr_t next = uintptr_t{1} << 62;
};

class RecordingDriver final : public Driver {
public:
  RecordingDriver(const Artifact &artifact, UnbackedMemory &memory)
      : artifact(artifact), memory(memory) {}

  int64_t smCount() override { return defaultSmCount(artifact.target); }

  void *zeros() override { return memory.allocate(16); }

  void encodeTensorMap(const sim::TensorMapInfo &, ParameterValue &) override {}

  void launch(const Stage &, size_t kernel, uint32_t,
              std::span<ParameterValue>) override {
    record(artifact.kernels[kernel]);
  }

  void record(const Kernel &kernel) {
    if (std::ranges::find(kernels, &kernel) == kernels.end())
      kernels.push_back(&kernel);
  }

  std::vector<const Kernel *> kernels;

private:
  const Artifact &artifact;
  UnbackedMemory &memory;
};

} // namespace

std::vector<const Kernel *>
listKernels(const Artifact &artifact, std::span<const RaddleOperand> operands) {
  UnbackedMemory memory;
  std::vector<RaddleOperand> placed(operands.begin(), operands.end());
  describeResults(artifact, placed);
  for (size_t i = artifact.numArguments; i < placed.size(); ++i) {
    if (operands[i].data)
      placed[i] = operands[i];
    else if (!artifact.operands[i].inPlace)
      placed[i].data = memory.allocate(makeContiguous(placed[i]));
  }
  Bindings bindings = bindOperands(artifact, placed);
  size_t bytes = workspaceBytesWithCopies(artifact, bindings);
  void *workspace = memory.allocate(bytes);
  placeWorkspace(artifact, bindings, workspace, bytes);
  placeConstants(artifact, bindings, memory.allocate(0));
  RecordingDriver driver(artifact, memory);
  for (const Copy &copy : placeCopies(artifact, bindings, workspace, bytes))
    for (const Kernel *kernel :
         listKernels(artifact.copiers[copy.copier], copy.operands))
      driver.record(*kernel);
  launch(artifact, std::move(bindings), driver);
  return std::move(driver.kernels);
}

} // namespace raddle::runtime
