//===- SimulatedProgram.h - An artifact in the simulator --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_RUNTIME_SIMULATEDPROGRAM_H
#define RADDLE_LIB_RUNTIME_SIMULATEDPROGRAM_H

#include "raddle/Runtime/FallbackWatch.h"
#include "raddle/Simulator/Simulator.h"

#include <map>
#include <memory>
#include <mutex>

namespace raddle::runtime {

struct Simulation;

/// Of the product that the target's built-in machine model describes.
int64_t defaultSmCount(const std::string &target);

class SimulatedProgram {
public:
  SimulatedProgram(const Artifact &artifact, FallbackWatch &watch);

  void launch(Bindings bindings, const Simulation &options);

  /// A kernel's text, which is decoded at its first launch.
  sim::Module decoded(size_t kernel);

private:
  const Artifact &artifact;
  FallbackWatch &watch;
  std::vector<std::unique_ptr<SimulatedProgram>> copiers;
  std::mutex mutex;
  std::map<size_t, sim::Module> modules;
};

} // namespace raddle::runtime

#endif // RADDLE_LIB_RUNTIME_SIMULATEDPROGRAM_H
