//===- PtxTiles.cpp - Tiles in NVIDIA's shared memory ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "PtxTiles.h"

#include "Scrub.h"
#include "llvm/Support/FormatVariadic.h"
#include <numeric>

using namespace mlir;
using namespace raddle::pipe;
using namespace raddle::tile;

namespace raddle::emit {

Value PtxTiles::getAddress(Value tile) {
  return b.add(sharedBase, b.mul(tile, SharedLayout::chunkBytes));
}

Value PtxTiles::swizzle(Value offset, const SharedLayout &layout) {
  Value row = b.apply<arith::ShRUIOp>(offset, SharedLayout::swizzleShift);
  return b.apply<arith::XOrIOp>(offset, b.both(row, layout.getSwizzleMask()));
}

Value PtxTiles::getSwizzledAddress(Value tile, SharedType type, Value row,
                                   Value column) {
  SharedLayout layout = type.getLayout();
  Value byte = b.mul(column, type.getElementBytes());
  Value offset =
      b.add(b.add(b.mul(b.div(byte, layout.swizzle), layout.getSlabBytes()),
                  b.rem(byte, layout.swizzle)),
            b.mul(row, layout.swizzle));
  return b.add(getAddress(tile), swizzle(offset, layout));
}

void PtxTiles::scrub(LoadOp load, Value tile, Value own, int64_t stride) {
  SharedType type = load.getType();
  SharedLayout layout = type.getLayout();
  auto locate = [&](Value offset) -> Values {
    Value linear = swizzle(offset, layout);
    Value byte =
        b.add(b.mul(b.div(linear, layout.getSlabBytes()), layout.swizzle),
              b.rem(linear, layout.swizzle));
    return {b.rem(b.div(linear, layout.swizzle), layout.rows),
            b.div(byte, type.getElementBytes())};
  };
  auto scrubAt = [&](Value start) {
    scrubChunk(threads, load, b.add(getAddress(tile), start),
               [&](Value within) { return locate(b.add(start, within)); });
  };
  // Others wait for this, so reads go in batches, as large as the few registers
  // of a loading warp allow.
  constexpr int64_t largestBatch = 4;
  int64_t step = stride * vectorBytes, batch = step;
  while (batch < largestBatch * step && type.getBytes() % (2 * batch) == 0)
    batch *= 2;
  b.loop(b.mul(own, vectorBytes), type.getBytes(), batch, [&](Value first) {
    Values addresses;
    for (int64_t offset = 0; offset < batch; offset += step)
      addresses.push_back(b.add(b.add(getAddress(tile), first), offset));
    b.when(holdsSpecial(threads, load, addresses), [&] {
      b.loop(b.i32(0), batch, step,
             [&](Value offset) { scrubAt(b.add(first, offset)); });
    });
  });
}

Value PtxTiles::stage(IssueOp op, StringRef fence) {
  SharedType type = op.getRhsTile();
  const RegisterLayout &layout = getLayout(op.getRhs().getType());
  Value tile = b.i32(emitter.stagingBuffers.at(op.getStagingAttr().getInt()) /
                     SharedLayout::chunkBytes);
  Value row = threads.getThreadOffset(layout, 0),
        column = threads.getThreadOffset(layout, 1);
  Values words = registers.getWords(op.getRhs());
  int64_t perWord = 4 / type.getElementBytes();
  size_t count = std::gcd(layout.getRun(1) / perWord, vectorBytes / 4);

  // This warp has waited for the buffer's last product, but the others may not.
  threads.synchronizeRole();
  // Whole matrices take a quarter of the instructions and of the addresses.
  if (target.copy.isBulk && perWord == 2 && WarpTile::match(layout) &&
      layout.collapse(1).getNumRegisters() == 2 && !layout.splitsRows())
    storeMatrices(tile, type, b.both(row, -WarpTile::blockSide),
                  std::exchange(words, {}));
  for (size_t first = 0; first < words.size(); first += count) {
    Point point =
        locate(layout.registers, perWord * static_cast<int64_t>(first));
    threads.storeShared(getSwizzledAddress(tile, type, b.add(row, point[0]),
                                           b.add(column, point[1])),
                        ArrayRef(words).slice(first, count), nullptr);
  }
  if (!fence.empty())
    b.ptx(fence);
  threads.synchronizeRole();
  return tile;
}

/// ldmatrix transposes only halves of words.
Values PtxTiles::readWordsAcross(Value tile, SharedType type, bool isLeft,
                                 Place first, Place depth) {
  Value line = b.add(b.add(first.varying, b.div(lane, 4)), first.constant),
        term = b.add(depth.varying, b.rem(lane, 4));
  Values words;
  for (int64_t number : llvm::seq(4)) {
    auto [lower, later] =
        isLeft ? Point{number % 2, number / 2} : Point{number / 2, number % 2};
    Value address = getSwizzledAddress(tile, type, b.add(term, 4 * later),
                                       b.add(line, 8 * lower));
    words.push_back(b.ptx(llvm::formatv("ld.shared.b32 $0, [$1+{0}];",
                                        type.getLayout().getLinearOffset(
                                            depth.constant, 0)),
                          address, b.getI32Type())
                        .front());
  }
  return words;
}

/// Each group of 8 lanes points at one quarter. A left factor's go along its
/// rows first, and a right one's along the sum.
Values PtxTiles::readFragment(Value tile, SharedType type, bool isLeft,
                              bool across, Place first, Place depth) {
  SharedLayout layout = type.getLayout();
  int64_t bytes = type.getElementBytes();
  if (across && bytes == 4)
    return readWordsAcross(tile, type, isLeft, first, depth);
  auto [row, column] =
      across ? std::pair(depth, first) : std::pair(first, depth);
  Value down = b.rem(b.div(lane, 8), 2), right = b.div(lane, 16);
  if (isLeft == across)
    std::swap(down, right);
  // Groups of 8 rows and whole slabs are left to the instruction's offset, so
  // that a few registers address the whole tile.
  int64_t within = column.constant % (layout.swizzle / bytes);
  Value address = getSwizzledAddress(
      tile, type, b.add(b.add(b.mul(down, 8), b.rem(lane, 8)), row.varying),
      b.add(b.add(b.mul(right, vectorBytes / bytes), column.varying), within));
  Type i32 = b.getI32Type();
  return b.ptx(
      llvm::formatv("ldmatrix.sync.aligned.m8n8.x4{0}.shared.b16 "
                    "{{$0, $1, $2, $3}, [$4+{1}];",
                    across ? ".trans" : "",
                    layout.getLinearOffset(row.constant,
                                           (column.constant - within) * bytes)),
      address, {i32, i32, i32, i32});
}

/// ldmatrix would give a lane four neighbours, where an accumulator has two.
void PtxTiles::readBytes(ReadOp op) {
  const RegisterLayout &layout = getLayout(op.getType());
  SharedType type = op.getSource().getType();
  SharedLayout shared = type.getLayout();
  Values elements;
  for (int64_t reg = 0; reg < layout.getNumRegisters(); reg += 2) {
    auto [row, column] = locate(layout.registers, reg);
    // Only the chunk within a slab takes part in the swizzle.
    int64_t chunk = column % shared.swizzle / vectorBytes * vectorBytes;
    Value address = getSwizzledAddress(
        getScalar(op.getSource()), type, threads.getThreadOffset(layout, 0),
        b.add(threads.getThreadOffset(layout, 1), chunk));
    int64_t offset =
        shared.getLinearOffset(row + op.getFirstRow(), column - chunk);
    Values pair = b.ptx(llvm::formatv("ld.shared.u16 $0, [$1+{0}];", offset),
                        address, b.getI32Type());
    llvm::append_range(
        elements, ArrayRef(b.fromWords(pair, b.getI8Type())).take_front(2));
  }
  registers.setElements(op, elements);
}

void PtxTiles::emit(ReadOp op) {
  if (op.getSource().getType().getElementBytes() == 1)
    return readBytes(op);
  const RegisterLayout &layout = getLayout(op.getType());
  constexpr int64_t side = WarpTile::blockSide, perFragment = 8;
  Value top = b.both(threads.getThreadOffset(layout, 0), -side),
        left = b.both(threads.getThreadOffset(layout, 1), -side);
  Values held;
  for (int64_t reg = 0; reg < layout.getNumRegisters(); reg += perFragment) {
    auto [row, column] = locate(layout.registers, reg);
    llvm::append_range(
        held, readFragment(getScalar(op.getSource()), op.getSource().getType(),
                           /*isLeft=*/true, op.getTransposed(),
                           {top, row + op.getFirstRow()}, {left, column}));
  }
  registers[op] = held;
}

void PtxTiles::storeMatrices(Value tile, SharedType type, Value top,
                             ArrayRef<Value> pairs) {
  constexpr int64_t registersPerStep = 4;
  for (int64_t first = 0; first < type.getColumns(); first += 16) {
    int64_t bytes = type.getElementBytes(),
            within = first % (type.getLayout().swizzle / bytes);
    Values operands = {
        b.add(getSwizzledAddress(tile, type, b.add(b.rem(lane, 16), top),
                                 b.add(b.mul(b.div(lane, 16), 8), within)),
              type.getLayout().getLinearOffset(0, (first - within) * bytes))};
    llvm::append_range(operands, pairs.take_front(registersPerStep));
    pairs = pairs.drop_front(registersPerStep);
    b.ptx("stmatrix.sync.aligned.m8n8.x4.shared.b16 [$0], {$1, $2, $3, $4};",
          operands);
  }
}

Value PtxTiles::getDescriptorAddress(Value tile) {
  constexpr int64_t addressMask = 0x3ffff;
  return b.add(b.div(b.both(sharedBase, addressMask), SharedLayout::chunkBytes),
               tile);
}

bool PtxTiles::select(Operation *op) {
  auto own = dyn_cast<ReadOp>(op);
  if (!own)
    return false;
  emit(own);
  return true;
}

} // namespace raddle::emit
