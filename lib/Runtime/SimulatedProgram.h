//===- SimulatedProgram.h - An artifact in the simulator --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_RUNTIME_SIMULATEDPROGRAM_H
#define RADDLE_LIB_RUNTIME_SIMULATEDPROGRAM_H

#include "raddle/Runtime/Artifact.h"
#include "raddle/Simulator/Simulator.h"

#include <mutex>

namespace raddle::runtime {

class SimulatedProgram {
public:
  explicit SimulatedProgram(const Artifact &artifact) : artifact(artifact) {}

  void launch(Bindings bindings, const RaddleSimulation &options);

private:
  /// Each kernel's PTX, decoded at the first launch.
  const std::vector<sim::Module> &decoded();

  const Artifact &artifact;
  std::mutex mutex;
  std::vector<sim::Module> modules;
};

} // namespace raddle::runtime

#endif // RADDLE_LIB_RUNTIME_SIMULATEDPROGRAM_H
