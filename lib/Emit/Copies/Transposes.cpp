//===- Transposes.cpp - Factors in the order that products need -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transposes.h"

using namespace mlir;
using namespace raddle::pipe;
using namespace raddle::tile;

namespace raddle::emit {

/// A selector of `prmt`, and what turns it to the odd bytes and the other word.
constexpr int64_t evenBytes = 0x6420, otherBytes = 0x1111, otherWord = 0x4444;

/// ldmatrix transposes pairs of bytes, 32 terms by 16 columns at a time, and
/// prmt takes the pairs apart. Some lanes swap what they hold, so that any 8
/// rows that are accessed together lie in different banks.
void Transposes::transposeBytes(TransposeOp op, Value tile) {
  SharedType source = op.getSource().getType();
  auto bit = [&](int64_t weight) { return b.rem(b.div(lane, weight), 2); };
  auto differ = [&](Value x, auto y) { return b.apply<arith::XOrIOp>(x, y); };

  Value term = lane;
  Value selector = differ(b.mul(bit(16), otherBytes), evenBytes);
  if (!op.getInterleaved()) {
    Value pair =
        b.add(b.mul(b.rem(b.div(lane, 2), 4), 2), differ(bit(8), bit(4)));
    term = b.add(b.add(b.mul(bit(16), 16), b.mul(pair, 2)), bit(1));
    selector = differ(selector, b.mul(bit(2), otherWord));
  }
  Value column = b.add(b.mul(b.rem(lane, 8), 2), differ(bit(8), bit(4)));
  Type i32 = b.getI32Type();

  b.loop(b.i32(0), source.getColumns(), 16, [&](Value first) {
    SmallVector<Values> pieces;
    for (int64_t top = 0; top < source.getRows(); top += 32)
      pieces.push_back(
          b.ptx("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 "
                "{$0, $1, $2, $3}, [$4];",
                shared.getSwizzledAddress(getScalar(op.getSource()), source,
                                          b.add(term, top), first),
                {i32, i32, i32, i32}));
    for (auto [number, words] : llvm::enumerate(pieces)) {
      Values operands = {shared.getSwizzledAddress(
          tile, op.getType(), b.add(first, column),
          b.add(b.mul(bit(16), 16), static_cast<int64_t>(32 * number)))};
      for (size_t half : {0, 2})
        for (Value bytes : {selector, differ(selector, otherBytes)})
          operands.push_back(b.permute(words[half], words[half + 1], bytes));
      b.ptx("stmatrix.sync.aligned.m8n8.x4.shared.b16 [$0], {$1, $2, $3, $4};",
            operands);
    }
  });
}

/// Each lane transposes a square of 4 words in its registers, and a warp takes
/// 16 terms by 32 columns at a time. Any 8 lanes that go together take
/// different columns and a diagonal of the terms, so that they meet in no bank.
void Transposes::transposeWords(TransposeOp op, Value tile) {
  constexpr int64_t side = 4, terms = 16, columns = 32;
  SharedType source = op.getSource().getType();
  Value chunk =
      b.apply<arith::XOrIOp>(b.rem(b.div(lane, 2), side), b.div(lane, 8));
  Value term = op.getInterleaved()
                   ? b.add(b.mul(b.div(chunk, 2), 2 * side), b.rem(chunk, 2))
                   : b.mul(chunk, side);
  Value always = b.constant(b.getI1Type(), 1);
  b.loop(b.mul(b.rem(lane, 8), side), source.getColumns(), columns,
         [&](Value column) {
           SmallVector<Values> rows;
           for (int64_t top = 0; top < source.getRows(); top += terms)
             for (int64_t number : llvm::seq(side)) {
               Value address = shared.getSwizzledAddress(
                   getScalar(op.getSource()), source,
                   b.add(term, number * (op.getInterleaved() ? 2 : 1)), column);
               rows.push_back(threads.loadShared(
                   b.add(address, source.getLayout().getLinearOffset(top, 0)),
                   Values(side, b.i32(0)), always));
             }
           for (int64_t square : llvm::seq(source.getRows() / terms))
             for (int64_t number : llvm::seq(side))
               threads.storeShared(
                   shared.getSwizzledAddress(
                       tile, op.getType(), b.add(column, number),
                       b.add(b.mul(chunk, side), square * terms)),
                   llvm::map_to_vector(
                       ArrayRef(rows).slice(square * side, side),
                       [&](const Values &row) { return row[number]; }),
                   nullptr);
         });
}

bool Transposes::select(Operation *op) {
  SmallVector<TransposeOp> sources = getSources<TransposeOp>(op);
  if (sources.empty())
    return false;
  barriers.fill(cast<FillOp>(op), [&](const MBarriers::Slot &slot) {
    TransposeOp copy = sources.front();
    if (copy.getType().getElementBytes() == 1)
      transposeBytes(copy, slot.tiles.front());
    else
      transposeWords(copy, slot.tiles.front());
    barriers.publish(slot);
  });
  return true;
}

} // namespace raddle::emit
