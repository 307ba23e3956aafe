//===- LoadStore.cpp - Addresses, loads and stores ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "AMDGPU/Access.h"
#include "AMDGPU/Banks.h"
#include "AMDGPU/Lanewise.h"

using namespace raddle::sim;
using namespace raddle::sim::amdgpu;

constexpr uint64_t maxPrivateBytes = 128 << 10;

static Value decodeGetElementPtr(Decoder &decoder) {
  Cursor &tokens = decoder.tokens;
  Type type{.kind = Type::Kind::Array, .members = {decoder.parseType()}};
  tokens.expect(",");
  Value pointer = decoder.parseTypedValue();
  while (tokens.take(",")) {
    Call operands{.operands = {decoder.parseTypedValue()}};
    Value index = operands[0];
    uint64_t scale = 1;
    if (type.kind == Type::Kind::Struct) {
      uint64_t field = decoder.getImmediate(operands, 0);
      Type member = type.getMember(field);
      index = decoder.getLiteral(Type::getInteger(32), type.getOffset(field));
      type = std::move(member);
    } else {
      type = type.isAggregate() ? Type(type.members[0]) : type.withCount(1);
      scale = type.getSize();
    }
    pointer = lanewise(
        decoder,
        pointer.type.withCount(std::max(pointer.type.count, index.type.count)),
        [scale, bits = index.type.bits]<typename Word>(Word base, Word steps) {
          return base + Word(asSigned(steps, bits)) * Word(scale);
        },
        pointer, index);
  }
  return pointer;
}

static unsigned parseAlignment(Cursor &tokens, const Type &type) {
  if (tokens.peek(1) != "align")
    return type.getAlignment();
  tokens.expect(",");
  tokens.next();
  uint32_t alignment = tokens.expectCount();
  if (!std::has_single_bit(alignment))
    reject("the alignment must be a power of two");
  return alignment;
}

static Value decodeAlloca(Decoder &decoder) {
  Type type = decoder.parseType();
  uint64_t count = 1;
  if (startsType(decoder.tokens.peek(1)) && decoder.tokens.take(","))
    count = decoder.getImmediate({.operands = {decoder.parseTypedValue()}}, 0);
  uint64_t &used = decoder.kernel.privateBytes;
  uint64_t offset = alignUp(used, parseAlignment(decoder.tokens, type));
  if (!decoder.tokens.take(",") || parseSpace(decoder.tokens) != Space::Private)
    reject("an alloca must be in address space 5");
  used = offset + count * type.getSize();
  if (count > maxPrivateBytes || used > maxPrivateBytes)
    reject("a lane has at most ", maxPrivateBytes, " private bytes");
  return decoder.getLiteral(Type::getPointer(Space::Private), offset);
}

namespace {
/// What a load and a store have in common.
struct Transfer {
  Transfer(Decoder &decoder, const Value &pointer, const Type &type,
           unsigned alignment)
      : pointer(pointer), size(getStoredType(type).bits / 8),
        alignment(alignment), site(decoder.addSite()) {
    if (pointer.type.kind != Type::Kind::Pointer ||
        pointer.type.getTotalBits() > 64)
      reject("the address must be one pointer to memory");
  }

  /// `move` takes a lane, a flat address and the chunk that belongs there.
  template <typename Move>
  void forEachChunk(Wave &wave, bool isWrite, Move move) const {
    const Lanes<uint64_t> addresses = Access::locate(wave, pointer);
    forEachLane(wave.getActive(), [&](unsigned lane) {
      const uint64_t address = addresses[lane];
      if (address & (alignment - 1))
        checkAligned(Access::getOffset(address), alignment, "the address");
      for (unsigned at = 0; at < size; at += Chunk::maxBytes)
        move(lane, address + at,
             Chunk{at, std::min(size - at, Chunk::maxBytes)});
      if (Access::getSpace(address) == Space::Lds)
        countLds(wave, lane, Access::getOffset(address), size, alignment,
                 isWrite);
    });
  }

  Value pointer;
  unsigned size, alignment;
  uint32_t site;
};
} // namespace

static Transfer parseTransfer(Decoder &decoder, const Type &type) {
  decoder.tokens.expect(",");
  Value pointer = decoder.parseTypedValue();
  return {decoder, pointer, type, parseAlignment(decoder.tokens, type)};
}

/// `rearrange` may move what was read between lanes.
template <typename Rearrange>
static Value load(Decoder &decoder, const Transfer &transfer, const Type &type,
                  Rearrange rearrange) {
  Value bytes = decoder.allocate(getStoredType(type));
  decoder.emit([=, to = bytes.rows](Wave &wave) {
    Access access(wave, transfer.site);
    std::vector<Row> rows(to.size());
    transfer.forEachChunk(wave, /*isWrite=*/false,
                          [&](unsigned lane, uint64_t address, Chunk chunk) {
                            access.read(lane, address, chunk);
                            chunk.writeRows(rows, lane);
                          });
    rearrange(wave, rows);
    access.deliver(to, rows);
  });
  return reinterpret(decoder, bytes, type);
}

static Value decodeLoad(Decoder &decoder) {
  Type type = decoder.parseType();
  return load(decoder, parseTransfer(decoder, type), type,
              [](Wave &, std::vector<Row> &) {});
}

static Value decodeStore(Decoder &decoder) {
  Value value = decoder.parseTypedValue();
  Value bytes = reinterpret(decoder, value, getStoredType(value.type));
  decoder.emit([transfer = parseTransfer(decoder, value.type),
                from = bytes.rows](Wave &wave) {
    Access access(wave, transfer.site);
    const std::vector<Row> rows = useRows(wave, from);
    transfer.forEachChunk(wave, /*isWrite=*/true,
                          [&](unsigned lane, uint64_t address, Chunk chunk) {
                            chunk.readRows(rows, lane);
                            access.write(lane, address, chunk);
                          });
  });
  return {};
}

/// Only with no result in use, and ordering nothing else.
static Value decodeAtomic(Decoder &decoder) {
  Cursor &tokens = decoder.tokens;
  const std::string operation(tokens.next());
  Value pointer = decoder.parseTypedValue();
  tokens.expect(",");
  Value value = decoder.parseTypedValue();
  tokens.expect("syncscope");
  tokens.expect("(");
  if (getBareName(tokens.next()) != "agent")
    reject("an atomic must have the scope of the agent");
  tokens.expect(")");
  tokens.expect("monotonic");
  if ((operation != "add" && operation != "max" && operation != "min") ||
      value.type.kind != Type::Kind::Integer ||
      pointer.type.space != Space::Global)
    reject("only add, max and min of integers in global memory are simulated");
  const unsigned bits = value.type.bits,
                 alignment = parseAlignment(tokens, value.type);
  decoder.emit([=, site = decoder.addSite()](Wave &wave) {
    Access access(wave, site);
    const Lanes<uint64_t> addresses = Access::locate(wave, pointer),
                          terms = wave.require(value.rows, "the value");
    forEachLane(wave.getActive(), [&](unsigned lane) {
      checkAligned(addresses[lane], alignment, "the address");
      access.modify(lane, addresses[lane], bits / 8,
                    [&](uint64_t old) -> uint64_t {
                      const int64_t x = asSigned(old, bits),
                                    y = asSigned(terms[lane], bits);
                      return operation == "add"   ? old + terms[lane]
                             : operation == "max" ? std::max(x, y)
                                                  : std::min(x, y);
                    });
    });
  });
  return decoder.allocate(value.type);
}

/// Each 16 lanes address a matrix of 16 columns, 8 bytes a lane and row after
/// row. Each lane receives a column.
template <unsigned ElementBytes>
static void transpose(Wave &wave, std::vector<Row> &rows) {
  constexpr unsigned laneBytes = 8, columns = 16;
  wave.requireWholeWave();
  std::vector<Row> result(rows.size());
  for (unsigned lane = 0; lane < waveSize; ++lane)
    for (unsigned to = 0; to < laneBytes; ++to) {
      unsigned element = to / ElementBytes * columns + lane % columns;
      unsigned byte = element * ElementBytes + to % ElementBytes;
      unsigned from = lane / columns * columns + byte / laneBytes;
      const Row &source = rows[byte % laneBytes / rowBytes];
      Row &target = result[to / rowBytes];
      target.lanes[lane] |= (source.lanes[from] >> byte % rowBytes * 8 & 0xFF)
                            << to % rowBytes * 8;
      target.undefined[to % rowBytes] |=
          (source.undefined[byte % rowBytes] >> from & 1) << lane;
    }
  rows = std::move(result);
}

template <unsigned ElementBytes>
static Value decodeTransposingRead(Decoder &decoder, const Call &call) {
  decoder.requireGfx950();
  call.expectResult(64);
  return load(decoder, Transfer(decoder, call.get(0, 32), call.type, 8),
              call.type, transpose<ElementBytes>);
}

void raddle::sim::amdgpu::addLoadStoreInstructions(InstructionTable &table) {
  table.instructions["getelementptr"] = decodeGetElementPtr;
  table.instructions["alloca"] = decodeAlloca;
  table.instructions["atomicrmw"] = decodeAtomic;
  table.instructions["load"] = decodeLoad;
  table.instructions["store"] = decodeStore;
  table.operations["llvm.amdgcn.ds.read.tr16.b64"] = decodeTransposingRead<2>;
  table.operations["llvm.amdgcn.ds.read.tr8.b64"] = decodeTransposingRead<1>;
}
