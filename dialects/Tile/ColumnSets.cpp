//===- ColumnSets.cpp - Flags that a thread holds as bits -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tile/ColumnSets.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace raddle::tile {

/// Fewer columns cost less to compare than their bits to make.
constexpr int64_t fewestColumns = 16;
/// Bounds the work on conditions that share their operands many times over.
constexpr int deepest = 6;

bool hasSetLayout(Type type) {
  if (!isRegisterTile(type))
    return false;
  int64_t count = 1;
  for (const Digit &digit : getLayout(type).registers) {
    if (digit.step[1] == 0)
      continue;
    if (digit.step[1] != (count == 1 ? 1 : count / setRun * setStride) ||
        (count == 1 && digit.radix != setRun))
      return false;
    count *= digit.radix;
  }
  return count >= fewestColumns;
}

static bool isColumnSet(Value flags, int depth) {
  Operation *op = flags.getDefiningOp();
  if (isa_and_present<ColumnsOp>(op))
    return hasSetLayout(flags.getType()) && !getArchitecture(op).isAmd();
  return depth < deepest &&
         isa_and_present<BroadcastOp, arith::AndIOp, arith::OrIOp>(op) &&
         llvm::any_of(
             op->getOperands(),
             [&](Value operand) { return isColumnSet(operand, depth + 1); });
}

bool isColumnSet(Value flags) { return isColumnSet(flags, 0); }

bool asksWhetherAny(Operation *op) {
  auto isSameInRow = [](Value tile) {
    auto repeated = tile.getDefiningOp<BroadcastOp>();
    return matchPattern(tile, m_Constant()) ||
           (repeated && getShape(repeated.getSource().getType())[1] == 1);
  };
  return isa<MaskOp, arith::SelectOp>(op) && isColumnSet(op->getOperand(0)) &&
         llvm::all_of(op->getOperands().drop_front(), isSameInRow) &&
         llvm::all_of(op->getUsers(), [](Operation *user) {
           auto reduce = dyn_cast<ReduceOp>(user);
           return reduce && (reduce.getKind() == Combiner::Max ||
                             reduce.getKind() == Combiner::Min);
         });
}

} // namespace raddle::tile
