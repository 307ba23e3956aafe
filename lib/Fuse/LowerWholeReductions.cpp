//===- LowerWholeReductions.cpp - Reductions outside sweeps ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Takes the reductions whose index no sweep will cut. Their masks become
// selects, and a matrix product among them becomes an `alg.contract` of rounded
// operands, with its scales on the result. It runs before sweeps are formed so
// that those scales can move further.
//
//===----------------------------------------------------------------------===//

#include "Formula/Stages.h"
#include "ScaleOperands.h"
#include "raddle/Fuse/Passes.h"

using namespace mlir;

namespace raddle::fuse {
#define GEN_PASS_DEF_LOWERWHOLEREDUCTIONS
#include "raddle/Fuse/Passes.h.inc"

/// Whether `condition` only says that the read in `value` is not past the end
/// of an axis, where it gives 0 anyway.
static bool isZeroUnless(Value value, Value condition) {
  if (auto widen = value.getDefiningOp<arith::ExtFOp>())
    value = widen.getIn();
  auto read = value.getDefiningOp<alg::ReadOp>();
  auto less = condition.getDefiningOp<arith::CmpIOp>();
  ArrayAttr shape = read ? getShape(read.getTensor()) : nullptr;
  if (!shape || !less || less.getPredicate() != arith::CmpIPredicate::slt)
    return false;
  Attribute end;
  if (auto size = less.getRhs().getDefiningOp<alg::SizeOp>())
    end = size.getExpr();
  else
    matchPattern(less.getRhs(), m_Constant(&end));
  return llvm::is_contained(llvm::zip(read.getSubscripts(), shape),
                            std::tuple(less.getLhs(), end));
}

static Value lower(alg::ReduceOp op, alg::FreeIndices &free) {
  ScalarBuilder b(op);
  Value index = op.getIndices().front();
  Mask mask(op.getMask());
  auto reduce = [&](alg::ReduceKind kind, Value term) {
    term = mask.apply(b, term, getIdentity(b, kind, term.getType()));
    return b.make<alg::ReduceOp>(kind, term, index);
  };
  if (op.getKind() != alg::ReduceKind::Sum || !op.getType().isF32() ||
      alg::isAsWritten(index))
    return reduce(op.getKind(), op.getValue());

  SumOfProducts sum(op, free);
  sum.reportObstacle();
  if (!sum.operandType || sum.grain > 0)
    return reduce(op.getKind(), op.getValue());
  Value outside = sum.multiply(b, Outside);
  auto getOperand = [&](Place side) {
    Value operand = sum.multiply(b, side);
    if (sum.needsScale(side)) {
      Scaled scaled = scaleIntoRange(b, sum, side, [&](Value x) {
        return b.make<alg::ReduceOp>(alg::ReduceKind::Max,
                                     sum.masks[side].apply(b, x, b.real(0)),
                                     index);
      });
      operand = scaled.operand;
      outside = b.mul(outside, scaled.scale);
    }
    Mask needed = sum.masks[side];
    // A byte is finite, so the other side's 0 removes the term.
    auto convert = operand.getDefiningOp<arith::SIToFPOp>();
    Value other = convert && isByte(convert.getIn())
                      ? sum.multiply(b, side == Left ? Right : Left)
                      : operand;
    needed.remove_if([&](Value part) { return isZeroUnless(other, part); });
    return roundTo(b, needed.apply(b, operand, b.real(0)), sum.operandType);
  };
  Value left = getOperand(Left), right = getOperand(Right);
  Value product = b.make<alg::ContractOp>(left, right, index);
  Value scale = guardScale(b, outside, [&] {
    return mask.keepsAny(b, free, index, [&](Value term) {
      return reduce(alg::ReduceKind::Max, term);
    });
  });
  return sum.masks[Outside].apply(b, b.mul(product, scale), b.real(0));
}

namespace {
struct LowerWholeReductions
    : impl::LowerWholeReductionsBase<LowerWholeReductions> {
  void runOnOperation() override {
    if (failed(rewriteFormula(getOperation(), rewrite)))
      signalPassFailure();
  }

  static void rewrite(func::FuncOp func) {
    alg::FreeIndices free;
    alg::IndexSet whole = findWholeIndices(func, free);
    // The stages of a scan get no sweeps.
    bool hasSteps =
        !func.getOps<alg::StepsOp>().empty() || func->hasAttr(alg::kChunksAttr);
    for (alg::ReduceOp op : collect<alg::ReduceOp>(func))
      if (hasSteps || whole.contains(op.getIndices().front()))
        op.replaceAllUsesWith(lower(op, free));
    cleanUp(func);
  }
};
} // namespace
} // namespace raddle::fuse
