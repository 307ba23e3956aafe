//===- Module.h - An artifact that is ready to run --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_RUNTIME_MODULE_H
#define RADDLE_RUNTIME_MODULE_H

#include "raddle/Runtime/FallbackWatch.h"

#include <memory>
#include <optional>

namespace raddle::runtime {

/// The C structure cannot grow, since programs are compiled against it.
struct Simulation : RaddleSimulation {
  RaddleWorkCallback work = nullptr;
};

class GpuProgram;
class SimulatedProgram;

/// The C++ side of RaddleModule. Each method does what the C function of the
/// same name does, and throws Error or sim::Fault.
class Module {
public:
  explicit Module(Artifact artifact);
  /// Launches only on `device`, a GPU's number or RADDLE_SIMULATOR.
  Module(Artifact artifact, int device);
  Module(const Module &) = delete;
  Module &operator=(const Module &) = delete;
  ~Module();

  const Artifact &getArtifact() const { return artifact; }

  /// Enough for any of its targets.
  size_t getWorkspaceBytes(std::span<const RaddleOperand> operands) const;
  void watchFallbacks(RaddleFallbackCallback receive, void *context) {
    watch.start(receive, context);
  }
  void launch(std::span<const RaddleOperand> operands, void *workspace,
              size_t workspaceBytes, void *stream);
  void simulate(std::span<const RaddleOperand> operands,
                const Simulation &options);
  void run(std::span<const RaddleOperand> operands, RaddleDevice device);
  void prepare(int ordinal);
  void synchronize(int ordinal, void *stream);

private:
  GpuProgram &getProgramFor(int ordinal);

  Artifact artifact;
  std::optional<int> onlyDevice;
  FallbackWatch watch;
  /// One for each target.
  std::vector<std::unique_ptr<GpuProgram>> programs;
  std::unique_ptr<SimulatedProgram> simulated;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_MODULE_H
