//===- Simulator.h - Run GPU code on the CPU, with checks -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The simulator executes the text of PTX or of AMDGPU LLVM IR lane by lane, in
// place on host memory, and stops at the first thing that could go wrong on a
// GPU. Every function here reports failure by throwing a Fault. See
// docs/simulator.md.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_SIMULATOR_SIMULATOR_H
#define RADDLE_SIMULATOR_SIMULATOR_H

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace raddle::sim {

enum class FaultKind : uint8_t {
  Race,
  Deadlock,
  OutOfBounds,
  Misaligned,
  Uninitialized,
  /// A rule of the instruction set or of the driver is broken.
  Protocol,
  /// The simulator cannot read or does not model something.
  Unsupported,
};

/// The kind as users see it, such as "out-of-bounds".
const char *getName(FaultKind kind);

/// what() names the cause and, at run time, the line, block and warp.
class Fault : public std::runtime_error {
public:
  Fault(FaultKind kind, const std::string &message)
      : std::runtime_error(message), kind(kind) {}

  FaultKind kind;
};

/// Host memory that a kernel may touch; its global addresses are host
/// addresses. The gaps of a strided view are out of bounds.
struct Buffer {
  struct Axis {
    int64_t extent;
    /// In bytes. May be zero or negative.
    int64_t stride;
  };

  /// Names the buffer in faults.
  std::string name;
  /// The element at index zero on every axis.
  void *data = nullptr;
  /// With no axes, the buffer is just this many bytes.
  int64_t elementBytes = 1;
  std::vector<Axis> axes;
  bool writable = true;
  /// Whether a second write to an element is a fault.
  bool isWrittenOnce = false;
};

/// The arguments of cuTensorMapEncodeTiled. Enumerations have the values of
/// cuda.h, and dimension 0 is the innermost.
struct TensorMapInfo {
  uint32_t dataType = 0;
  uint32_t rank = 0;
  void *address = nullptr;
  std::array<uint64_t, 5> extents = {};
  /// In bytes; strides[i] belongs to dimension i + 1.
  std::array<uint64_t, 4> strides = {};
  std::array<uint32_t, 5> box = {};
  std::array<uint32_t, 5> elementStrides = {1, 1, 1, 1, 1};
  uint32_t interleave = 0;
  uint32_t swizzle = 0;
  uint32_t l2Promotion = 0;
  uint32_t oobFill = 0;
};

/// Opaque, and understood only by the simulator.
using TensorMap = std::array<std::byte, 128>;

/// Enforces the rules that cuda.h states for cuTensorMapEncodeTiled.
TensorMap encodeTensorMap(const TensorMapInfo &info);

/// A kernel parameter's place in the packed parameter bytes.
struct Parameter {
  size_t offset;
  size_t size;
};

struct TraceEntry {
  uint32_t warp;
  /// Counted from 1.
  uint32_t line;
};

/// The work of a whole grid.
struct Counts {
  struct Shared {
    /// One for each execution by a warp.
    uint64_t accesses = 0;
    /// The wavefronts that bank conflicts add.
    uint64_t excess = 0;
  };
  /// In bytes, of whole sectors.
  struct Traffic {
    uint64_t read = 0, written = 0;
  };

  /// By line of the code.
  std::map<uint32_t, Shared> shared;
  /// Indexed like the launch's buffers.
  std::vector<Traffic> traffic;
  /// Those of warps, and the FLOP of tensor cores, padding included.
  uint64_t instructions = 0, tensorFlops = 0;
};

struct LaunchOptions {
  std::array<uint32_t, 3> grid = {1, 1, 1};
  std::array<uint32_t, 3> block = {1, 1, 1};
  std::array<uint32_t, 3> cluster = {1, 1, 1};
  /// Whether the kernel may start before the previous one has ended.
  bool startsEarly = false;
  /// Dynamic shared memory.
  uint32_t sharedBytes = 0;
  /// Laid out as Module::getParameters says.
  std::span<const std::byte> parameters;
  std::vector<Buffer> buffers;
  /// Picks the interleaving of warps and asynchronous operations.
  uint64_t seed = 0;
  /// A warp that executes more instructions than this is taken to be stuck.
  uint64_t maxWarpSteps = 20'000'000;
  /// If set, receives every instruction that block 0 executes, in order.
  std::vector<TraceEntry> *trace = nullptr;
  /// If set, is overwritten.
  Counts *counts = nullptr;
};

/// Decoded PTX or AMDGPU LLVM IR. Immutable, so copies are cheap and threads
/// may share one.
class Module {
public:
  explicit Module(std::string_view code);

  bool hasEntry(std::string_view entry) const;
  const std::vector<Parameter> &getParameters(std::string_view entry) const;

  /// Runs the whole grid.
  void launch(std::string_view entry, const LaunchOptions &options) const;

private:
  struct Impl;
  std::shared_ptr<const Impl> impl;
};

} // namespace raddle::sim

#endif // RADDLE_SIMULATOR_SIMULATOR_H
