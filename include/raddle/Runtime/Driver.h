//===- Driver.h - The one launch path, and what it runs on ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_RUNTIME_DRIVER_H
#define RADDLE_RUNTIME_DRIVER_H

#include "raddle/Runtime/FallbackWatch.h"
#include "raddle/Simulator/Simulator.h"

namespace raddle::runtime {

/// The value of one kernel parameter, aligned as a tensor map must be.
struct alignas(128) ParameterValue {
  sim::TensorMap bytes;
  size_t size;
};

/// A device, for the length of one call.
class Driver {
public:
  Driver() = default;
  Driver(const Driver &) = delete;
  Driver &operator=(const Driver &) = delete;
  virtual ~Driver() = default;

  virtual int64_t smCount() = 0;

  /// At least 16 bytes of zeros on the device, aligned to 16.
  virtual void *zeros() = 0;

  virtual void encodeTensorMap(const sim::TensorMapInfo &info,
                               ParameterValue &value) = 0;

  /// Runs the artifact's kernel with that number, an alternative of `stage`.
  virtual void launch(const Stage &stage, size_t kernel, uint32_t blocks,
                      std::span<ParameterValue> parameters) = 0;
};

/// Passes over a kernel for the everyday reasons without an exception, which
/// would allocate and cost more than the launch.
bool mayTakeOperands(const Kernel &kernel, const Bindings &bindings);

/// Runs one kernel of each stage in order, or none at all if some stage has no
/// kernel that takes the operands. The workspace and the constants must have
/// been placed.
void launch(const Artifact &artifact, Bindings bindings, Driver &driver,
            FallbackWatch *watch = nullptr);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DRIVER_H
