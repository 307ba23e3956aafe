//===- Positions.cpp - Cheaper arithmetic on indices ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Positions.h"

#include "Formula/IntegerRange.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using enum raddle::alg::SizeOperator;

namespace raddle::tile {

/// How many operations back an integer is followed.
constexpr int deepest = 6;

/// Bounds on an integer, if each index and size in `limited` is under 2^30.
static ConstantIntRanges findRange(Value value, SetVector<Value> &limited,
                                   int depth = 0) {
  auto between = [](int64_t least, int64_t most) {
    return ConstantIntRanges::fromSigned(APInt(64, least, true),
                                         APInt(64, most, true));
  };
  Operation *op = value.getDefiningOp();
  auto size = dyn_cast_or_null<alg::SizeOp>(op);
  auto [least, most] = fuse::findRange(value);
  if (most >= maxTiledSize && (isa_and_present<alg::IndexOp>(op) ||
                               (size && isa<StringAttr>(size.getExpr())))) {
    limited.insert(value);
    return between(0, maxTiledSize - 1);
  }
  ConstantIntRanges range = between(least, most);
  if (auto own = dyn_cast_or_null<InferIntRangeInterface>(op);
      own && depth < deepest &&
      llvm::all_of(
          op->getOperandTypes(), [](Type x) { return x.isInteger(64); }))
    own.inferResultRanges(
        llvm::map_to_vector<2>(
            op->getOperands(),
            [&](Value x) { return findRange(x, limited, depth + 1); }),
        [&](Value, const ConstantIntRanges &found) { range = found; });
  if (auto size = dyn_cast_or_null<math::AbsIOp>(op); size && depth < deepest)
    if (ConstantIntRanges inner =
            findRange(size.getOperand(), limited, depth + 1);
        !inner.smin().isMinSignedValue())
      return between(0, std::max(-inner.smin().getSExtValue(),
                                 inner.smax().getSExtValue()));
  return range;
}

static bool keepsWord(arith::AndIOp mask) {
  APInt bits;
  return mask && matchPattern(mask.getRhs(), m_ConstantInt(&bits)) &&
         bits.isMask(32);
}

/// Whether all `values` fit 32 bits. What that needs becomes a requirement.
bool Positions::fitNarrow(ValueRange values) {
  SetVector<Value> limited;
  for (Value value : values)
    if (ConstantIntRanges range = findRange(value, limited);
        !range.smin().isSignedIntN(32) || !range.smax().isSignedIntN(32))
      return false;
  for (Value term : limited) {
    auto size = term.getDefiningOp<alg::SizeOp>();
    kernel.require(makeSize(AtMost,
                            size ? size.getExpr() : Formula::getSize(term),
                            maxTiledSize - 1),
                   "positions that a loop computes with must be under 2^30");
  }
  return true;
}

/// Converts from 32 bits, since 64 take the slow special-function unit. Returns
/// null for an integer that may need more.
Value Positions::lowerConversion(arith::SIToFPOp convert, Scope &home) {
  if (!home.inPipeline || !convert.getIn().getType().isInteger(64) ||
      !convert.getIn().getDefiningOp() ||
      convert.getIn().getDefiningOp<alg::ReadOp>() ||
      fuse::isByte(convert.getIn()) || !fitNarrow(convert.getIn()))
    return nullptr;
  return home.builder->convert<arith::SIToFPOp>(
      lowerNarrow(convert.getIn(), home), convert.getType());
}

/// The same for a comparison that a whole tile makes.
Value Positions::lowerComparison(arith::CmpIOp compare, Scope &home) {
  using enum arith::CmpIPredicate;
  arith::CmpIPredicate predicate = compare.getPredicate();
  if (!compare.getLhs().getType().isInteger(64) || !isWhole(compare, home) ||
      predicate > sge)
    return nullptr;
  // Only a pipeline is worth a requirement on the launch.
  if (!home.inPipeline || !fitNarrow(compare.getOperands())) {
    if (!llvm::all_of(compare.getOperands(), fuse::isWord))
      return nullptr;
    predicate =
        std::array{eq, ne, ult, ule, ugt, uge}[static_cast<size_t>(predicate)];
  }
  Value left = lowerNarrow(compare.getLhs(), home);
  return home.builder->apply<arith::CmpIOp>(
      left, lowerNarrow(compare.getRhs(), home), predicate);
}

/// The same for bits that are all among the low 32.
Value Positions::lowerLowBits(arith::AndIOp mask, Scope &home) {
  if (!mask.getType().isInteger(64) ||
      !matchPattern(mask.getRhs(), m_Constant()) ||
      !fuse::isWord(mask.getRhs()))
    return nullptr;
  TileBuilder &b = *home.builder;
  Value low = lowerNarrow(mask.getLhs(), home);
  if (!keepsWord(mask))
    low = b.both(low, lowerNarrow(mask.getRhs(), home));
  return b.convert<arith::ExtUIOp>(low, mask.getType());
}

bool Positions::isWhole(Value value, Scope &scope) {
  return findIndexAlong(0, value, scope) && findIndexAlong(1, value, scope);
}

/// The low 32 bits of `value`. Rows and columns are cut before they meet.
Value Positions::lowerNarrow(Value value, Scope &scope, int depth) {
  Scope &home = findHome(value, scope);
  TileBuilder &b = *home.builder;
  Operation *op = value.getDefiningOp();
  if (isWhole(value, home) && keepsWord(dyn_cast<arith::AndIOp>(op)))
    return lowerNarrow(op->getOperand(0), home, depth);
  bool isModular =
      isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp,
                      arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op);
  if (depth == deepest || !isWhole(value, home) ||
      (!isModular && !(isa<math::AbsIOp, arith::MinSIOp, arith::MaxSIOp>(op) &&
                       fitNarrow(op->getOperands()))))
    return b.narrow(lower(value, home));
  Values operands = b.broadcastTogether(
      llvm::map_to_vector(op->getOperands(), [&](Value operand) {
        return lowerNarrow(operand, home, depth + 1);
      }));
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(operands.front().getType());
  return copy->getResult(0);
}

/// `index // G` as one number, where the tile lies within a group. Returns null
/// elsewhere.
Value Positions::lowerQuotient(arith::FloorDivSIOp quotient, Scope &home) {
  const Binding *binding = home.find(quotient.getLhs());
  APInt group;
  if (!binding || !binding->isAligned ||
      !matchPattern(quotient.getRhs(), m_ConstantInt(&group)) ||
      !group.isStrictlyPositive() || group.srem(binding->extent) != 0)
    return nullptr;
  TileBuilder &b = *home.builder;
  return b.apply<arith::DivUIOp>(binding->origin, b.i64(group.getSExtValue()));
}

} // namespace raddle::tile
