//===- Access.h - One execution of a memory instruction ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_SIMULATOR_AMDGPU_ACCESS_H
#define RADDLE_LIB_SIMULATOR_AMDGPU_ACCESS_H

#include "AMDGPU/Decoder.h"

namespace raddle::sim::amdgpu {

/// Some of one lane's bytes on their way between rows and memory.
struct Chunk {
  static constexpr unsigned maxBytes = 16;

  void readRows(std::span<const Row> rows, unsigned lane);
  void writeRows(std::span<Row> rows, unsigned lane) const;

  /// The place in the value, in whole rows, and the length.
  unsigned offset, size;
  std::array<uint32_t, maxBytes / rowBytes> words = {};
  /// A bit for each byte.
  uint16_t undefined = 0;
};

/// Moves chunks to and from flat addresses, and issues the instruction in each
/// memory that they fall in.
class Access {
public:
  /// A direct load has both its sides in flight together.
  Access(Wave &wave, uint32_t site, bool isDirect = false);

  void read(unsigned lane, uint64_t address, Chunk &chunk);
  void write(unsigned lane, uint64_t address, const Chunk &chunk);
  /// Atomically, in global memory.
  void modify(unsigned lane, uint64_t address, unsigned size,
              const std::function<uint64_t(uint64_t)> &update);
  /// Writes rows that hold what was read.
  void deliver(std::span<const Reg> to, std::span<Row> rows);

  /// The flat addresses that a scalar pointer holds.
  static Lanes<uint64_t> locate(Wave &wave, const Value &pointer);
  static Space getSpace(uint64_t address) {
    return Space(address >> windowShift);
  }
  static uint64_t getOffset(uint64_t address) {
    return address & lowBits(windowShift);
  }

private:
  const Accessor &getAccessor(Pipe pipe, unsigned lane);
  std::optional<std::byte> *findPrivate(unsigned lane, uint64_t offset,
                                        unsigned size);
  void readVariable(uint64_t offset, Chunk &chunk) const;

  Wave &wave;
  uint32_t site;
  std::optional<Accessor> ldsAccessor, globalAccessor;
};

/// Uses the rows of a value that is to be stored.
std::vector<Row> useRows(Wave &wave, std::span<const Reg> regs);

} // namespace raddle::sim::amdgpu

#endif // RADDLE_LIB_SIMULATOR_AMDGPU_ACCESS_H
