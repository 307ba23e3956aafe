//===- Access.cpp - One execution of a memory instruction -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "AMDGPU/Access.h"

#include <cstring>

using namespace raddle::sim;
using namespace raddle::sim::amdgpu;

void Chunk::readRows(std::span<const Row> rows, unsigned lane) {
  for (unsigned i = 0; i * rowBytes < size; ++i) {
    const Row &row = rows[offset / rowBytes + i];
    words[i] = row.lanes[lane];
    for (unsigned byte = 0; byte < rowBytes; ++byte)
      undefined |= (row.undefined[byte] >> lane & 1) << (i * rowBytes + byte);
  }
  undefined &= lowBits(size);
}

void Chunk::writeRows(std::span<Row> rows, unsigned lane) const {
  rows = rows.subspan(offset / rowBytes);
  for (unsigned i = 0; i * rowBytes < size; ++i)
    rows[i].lanes[lane] = words[i];
  for (unsigned byte = 0; undefined >> byte; ++byte)
    if (undefined >> byte & 1)
      rows[byte / rowBytes].undefined[byte % rowBytes] |= WaveMask(1) << lane;
}

std::vector<Row> raddle::sim::amdgpu::useRows(Wave &wave,
                                              std::span<const Reg> regs) {
  std::vector<Row> rows;
  rows.reserve(regs.size());
  for (Reg reg : regs)
    rows.push_back(wave.use(reg));
  return rows;
}

Access::Access(Wave &wave, uint32_t site, bool isDirect)
    : wave(wave), site(site) {
  if (isDirect)
    ldsAccessor = globalAccessor =
        wave.issue(site, wave.directLoads, Pipe::Global);
}

Lanes<uint64_t> Access::locate(Wave &wave, const Value &pointer) {
  Lanes<uint64_t> addresses = wave.require(pointer.rows, "the address");
  if (pointer.type.bits < 64)
    for (uint64_t &address : addresses)
      address |= getWindow(pointer.type.space);
  return addresses;
}

const Accessor &Access::getAccessor(Pipe pipe, unsigned lane) {
  const bool isLds = pipe == Pipe::Shared;
  std::optional<Accessor> &accessor = isLds ? ldsAccessor : globalAccessor;
  if (!accessor)
    accessor =
        wave.issue(site, isLds ? wave.ldsAccesses : wave.globalAccesses, pipe);
  accessor->lane = WaveMask(1) << lane;
  return *accessor;
}

std::optional<std::byte> *Access::findPrivate(unsigned lane, uint64_t offset,
                                              unsigned size) {
  const uint64_t total = wave.group.kernel.privateBytes;
  if (offset + size > total)
    fail(FaultKind::OutOfBounds, size, " bytes at private address ",
         Hex{offset}, " lie outside the lane's ", total, " bytes");
  return &wave.privateBytes[lane * total + offset];
}

void Access::readVariable(uint64_t offset, Chunk &chunk) const {
  const std::vector<Variable> &variables = wave.group.kernel.variables;
  const uint64_t index = offset >> 32, start = uint32_t(offset);
  if (index >= variables.size())
    fail(FaultKind::OutOfBounds, "the address is outside every variable");
  const Variable &variable = variables[index];
  if (start + chunk.size > variable.bytes.size())
    fail(FaultKind::OutOfBounds, "a read of ", chunk.size, " bytes at byte ",
         start, " of ", variable.name, ", which has ", variable.bytes.size());
  std::memcpy(chunk.words.data(), &variable.bytes[start], chunk.size);
}

void Access::read(unsigned lane, uint64_t address, Chunk &chunk) {
  auto *bytes = reinterpret_cast<std::byte *>(chunk.words.data());
  const uint64_t offset = getOffset(address);
  switch (getSpace(address)) {
  case Space::Lds:
    chunk.undefined = wave.group.lds.read(offset, bytes, chunk.size,
                                          getAccessor(Pipe::Shared, lane));
    return;
  case Space::Constant:
    return readVariable(offset, chunk);
  case Space::Private: {
    const auto *stored = findPrivate(lane, offset, chunk.size);
    for (unsigned i = 0; i < chunk.size; ++i) {
      bytes[i] = stored[i].value_or(std::byte());
      chunk.undefined |= !stored[i] << i;
    }
    return;
  }
  default:
    wave.group.global.read(address, bytes, chunk.size,
                           getAccessor(Pipe::Global, lane));
  }
}

void Access::write(unsigned lane, uint64_t address, const Chunk &chunk) {
  const auto *bytes = reinterpret_cast<const std::byte *>(chunk.words.data());
  const uint64_t offset = getOffset(address);
  switch (getSpace(address)) {
  case Space::Lds:
    return wave.group.lds.write(offset, bytes, chunk.size,
                                getAccessor(Pipe::Shared, lane),
                                chunk.undefined);
  case Space::Constant:
    fail(FaultKind::OutOfBounds, "the module's variables are read-only");
  case Space::Private: {
    auto *stored = findPrivate(lane, offset, chunk.size);
    for (unsigned i = 0; i < chunk.size; ++i)
      stored[i] =
          chunk.undefined >> i & 1 ? std::nullopt : std::optional(bytes[i]);
    return;
  }
  default:
    if (chunk.undefined)
      wave.requireDefined(WaveMask(1) << lane, "the stored value");
    wave.group.global.write(address, bytes, chunk.size,
                            getAccessor(Pipe::Global, lane));
  }
}

void Access::modify(unsigned lane, uint64_t address, unsigned size,
                    const std::function<uint64_t(uint64_t)> &update) {
  const Accessor &by = getAccessor(Pipe::Global, lane);
  uint64_t bits = 0;
  wave.group.global.read(address, &bits, size, by, AccessKind::Atomic);
  bits = update(bits);
  wave.group.global.write(address, &bits, size, by, AccessKind::Atomic);
}

void Access::deliver(std::span<const Reg> to, std::span<Row> rows) {
  // An instruction that went to both memories is one agent, so its later event
  // covers both.
  Event load;
  for (const std::optional<Accessor> &accessor : {ldsAccessor, globalAccessor})
    if (accessor && accessor->completion.time > load.time)
      load = accessor->completion;
  for (size_t i = 0; i < to.size(); ++i) {
    rows[i].load = load;
    wave.write(to[i], rows[i]);
  }
}
