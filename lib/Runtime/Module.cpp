//===- Module.cpp - An artifact that is ready to run ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "raddle/Runtime/Module.h"

#include "GpuProgram.h"
#include "SimulatedProgram.h"
#include "raddle/Runtime/Copies.h"
#include "raddle/Runtime/Error.h"
#include "raddle/Runtime/Operands.h"
#include "raddle/Runtime/Workspace.h"

namespace raddle::runtime {

Module::Module(Artifact loaded)
    : artifact(std::move(loaded)),
      simulated(std::make_unique<SimulatedProgram>(artifact, watch)) {
  programs.push_back(std::make_unique<GpuProgram>(artifact, watch));
  for (const Artifact &other : artifact.others)
    programs.push_back(std::make_unique<GpuProgram>(other, watch));
}

Module::Module(Artifact loaded, int device) : Module(std::move(loaded)) {
  onlyDevice = device;
  if (device != RADDLE_SIMULATOR)
    prepare(device);
}

Module::~Module() = default;

/// The newest target wins. Those that one GPU runs sort by their names.
GpuProgram &Module::getProgramFor(int ordinal) {
  Gpu &gpu = programs.front()->getVendor().open(ordinal);
  GpuProgram *found = nullptr;
  for (const auto &program : programs)
    if (const std::string &target = program->getArtifact().target;
        gpu.canRun(target) && (!found || target > found->getArtifact().target))
      found = program.get();
  if (found)
    return *found;
  std::string targets = artifact.target;
  for (const Artifact &other : artifact.others)
    targets += " and " + other.target;
  throw Error(RaddleDriverError, "the artifact was compiled for ", targets,
              ", but ", gpu.describe(), " is ", gpu.architecture);
}

size_t
Module::getWorkspaceBytes(std::span<const RaddleOperand> operands) const {
  size_t most = 0;
  for (const auto &program : programs) {
    StackMemory memory;
    const Artifact &own = program->getArtifact();
    most = std::max(most, workspaceBytesWithCopies(
                              own, bindArguments(own, operands, &memory)));
  }
  return most;
}

void Module::launch(std::span<const RaddleOperand> operands, void *workspace,
                    size_t workspaceBytes, void *stream) {
  if (onlyDevice == RADDLE_SIMULATOR)
    return simulate(operands, {});
  StackMemory memory;
  Bindings bindings = bindOperands(artifact, operands, &memory);
  placeWorkspace(artifact, bindings, workspace, workspaceBytes);
  std::optional<int> gpu = programs.front()->findGpu(bindings.operands);
  if (!gpu)
    return;
  if (onlyDevice && gpu != onlyDevice)
    throw Error(RaddleInvalidArgument, "the tensors are on GPU ", *gpu,
                ", but ", artifact.name, " was opened on GPU ", *onlyDevice);
  GpuProgram &program = getProgramFor(*gpu);
  if (const Artifact &own = program.getArtifact(); &own != &artifact) {
    bindings = bindOperands(own, operands, &memory);
    placeWorkspace(own, bindings, workspace, workspaceBytes);
    // Only this plan may have a workspace, which has to be on the same GPU.
    program.findGpu(bindings.operands);
  }
  program.launch(std::move(bindings), workspace, workspaceBytes, stream, *gpu);
}

void Module::simulate(std::span<const RaddleOperand> operands,
                      const Simulation &options) {
  simulated->launch(bindOperands(artifact, operands), options);
}

void Module::run(std::span<const RaddleOperand> operands, RaddleDevice device) {
  switch (device) {
  case RaddleDeviceCuda:
  case RaddleDeviceHip:
    if (device != gpuKindOf(artifact.target))
      throw Error(RaddleInvalidArgument, "an artifact for ", artifact.target,
                  " cannot run on ",
                  device == RaddleDeviceHip ? "HIP" : "CUDA");
    // Bad operands are reported even where there is no GPU.
    bindOperands(artifact, operands);
    return getProgramFor(0).runOnCopies(operands);
  case RaddleDeviceSimulator:
    return simulate(operands, {});
  }
  throw Error(RaddleInvalidArgument, device, " is no RaddleDevice");
}

void Module::prepare(int ordinal) { getProgramFor(ordinal).prepare(ordinal); }

void Module::synchronize(int ordinal, void *stream) {
  programs.front()->synchronize(ordinal, stream);
}

} // namespace raddle::runtime
