//===- Memory.h - Checked shared and global memory --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_SIMULATOR_MEMORY_H
#define RADDLE_LIB_SIMULATOR_MEMORY_H

#include "Counter.h"
#include "RaceDetector.h"
#include "Support.h"

#include <unordered_set>

namespace raddle::sim {

/// One block's shared memory: the addresses from `begin` up to `end`.
class SharedMemory {
public:
  SharedMemory(uint32_t begin, uint32_t end)
      : begin(begin), bytes(end), undefined(end, true) {}

  /// Returns a mask of the bytes read that hold no defined value. At most 16
  /// bytes move in one call, here and in write.
  uint16_t read(uint64_t address, void *into, unsigned size, const Accessor &by,
                AccessKind kind = AccessKind::Read);
  void write(uint64_t address, const void *from, unsigned size,
             const Accessor &by, uint16_t undefinedBytes = 0,
             AccessKind kind = AccessKind::Write);
  /// An access to bytes that are opaque to the program.
  void touch(uint64_t address, unsigned size, AccessKind kind,
             const Accessor &by);

private:
  void checkBounds(uint64_t address, unsigned size) const;

  uint32_t begin;
  std::vector<std::byte> bytes;
  std::vector<uint8_t> undefined;
  RaceDetector races{Region::Shared};
};

/// The buffers of one launch, used in place.
class GlobalMemory {
public:
  /// `counter` may be null.
  GlobalMemory(const LaunchOptions &launch, Counter *counter);

  void read(uint64_t address, void *into, uint64_t size, const Accessor &by,
            AccessKind kind = AccessKind::Read);
  void write(uint64_t address, const void *from, uint64_t size,
             const Accessor &by, AccessKind kind = AccessKind::Write);

private:
  /// A buffer as copies of one contiguous run of bytes.
  struct View {
    explicit View(const Buffer &buffer);
    bool contains(uint64_t address, uint64_t size) const;
    bool containsOffset(uint64_t offset, uint64_t size, size_t rank) const;

    struct Axis {
      uint64_t extent, stride;
      /// From the first to the last byte of the axes with smaller strides.
      uint64_t innerSpan;
    };
    const Buffer *buffer;
    uint64_t begin;
    uint64_t span;
    /// By increasing stride.
    std::vector<Axis> axes;
    /// Whether it overlaps a writable view, which may be itself.
    bool mayChange = false;
  };

  const View &findView(uint64_t address, uint64_t size, bool isWrite) const;
  /// Checks and counts an access, all but for races within the launch.
  const View &admit(uint64_t address, uint64_t size, bool isWrite,
                    const Accessor &by);

  std::vector<View> views;
  bool startsEarly;
  Counter *counter;
  RaceDetector races{Region::Global};
  /// The elements so far of buffers that are written once.
  std::unordered_set<uint64_t> written;
};

} // namespace raddle::sim

#endif // RADDLE_LIB_SIMULATOR_MEMORY_H
