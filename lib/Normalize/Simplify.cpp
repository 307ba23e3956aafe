//===- Simplify.cpp - Fewer ways to spell one formula ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Afterwards every f32 exponential is `exp2`, every square is a product, and no
// reduction finds a position. Inside a reduction, a division by a constant
// becomes a product, which may change the last bit, unless the quotient is
// rounded or compared. Such a quotient is marked exact, as is such a root,
// power or logarithm.
//
//===----------------------------------------------------------------------===//

#include "Formula/Mask.h"
#include "Formula/Rounding.h"
#include "raddle/Normalize/Passes.h"

#include <numbers>

using namespace mlir;

namespace raddle::fuse {
#define GEN_PASS_DEF_SIMPLIFY
#include "raddle/Normalize/Passes.h.inc"

/// They matter only to a gradient, and would keep equal values apart.
static void dropTieRules(func::FuncOp func) {
  for (Operation &op : func.front()) {
    op.removeAttr(alg::kYieldsTiesAttr);
    op.removeAttr(alg::kSharesTiesAttr);
  }
}

static void multiplyByReciprocals(func::FuncOp func) {
  DenseSet<Value> reduced = findInputsOf(func, llvm::IsaPred<alg::ReduceOp>,
                                         llvm::IsaPred<alg::ReduceOp>);
  for (arith::DivFOp div : collect<arith::DivFOp>(func)) {
    std::optional<float> divisor = getReal(div.getRhs());
    if (!divisor || !std::isnormal(1 / *divisor) || !reduced.contains(div) ||
        div->hasAttr(alg::kExactAttr))
      continue;
    ScalarBuilder b(div);
    div.replaceAllUsesWith(b.mul(div.getLhs(), b.real(1 / *divisor)));
  }
}

/// Upstream folds every other function of a constant.
static void foldReciprocalRoots(func::FuncOp func) {
  for (math::RsqrtOp root : collect<math::RsqrtOp>(func))
    if (std::optional<float> x = getReal(root.getOperand()))
      root.replaceAllUsesWith(ScalarBuilder(root).real(
          static_cast<float>(1 / std::sqrt(double{*x}))));
}

/// Inlining a padded tensor leaves such tests.
static void foldRangeChecks(func::FuncOp func) {
  for (arith::CmpIOp compare : collect<arith::CmpIOp>(func)) {
    ScalarBuilder b(compare);
    if (compare.getPredicate() == arith::CmpIPredicate::slt &&
        compare.getLhs().getDefiningOp<alg::IndexOp>() &&
        compare.getRhs() == getSize(b, compare.getLhs()))
      compare.replaceAllUsesWith(b.boolean(true));
  }
}

static void multiplySquares(func::FuncOp func) {
  for (math::PowFOp power : collect<math::PowFOp>(func))
    if (getReal(power.getRhs()) == 2.F)
      power.replaceAllUsesWith(
          ScalarBuilder(power).mul(power.getLhs(), power.getLhs()));
}

static void useBaseTwo(func::FuncOp func) {
  for (math::ExpOp exp : collect<math::ExpOp>(func)) {
    if (!exp.getType().isF32())
      continue;
    ScalarBuilder b(exp);
    exp.replaceAllUsesWith(
        b.exp2(b.mul(exp.getOperand(), b.real(std::numbers::log2e_v<float>))));
  }
}

/// The position of an extreme is the least index at which it is reached.
static void expandPosition(alg::ReduceOp op) {
  ScalarBuilder b(op);
  Value x = op.getValue(), index = op.getIndices().front();
  Value extreme = b.make<alg::ReduceOp>(op.getKind() == alg::ReduceKind::ArgMax
                                            ? alg::ReduceKind::Max
                                            : alg::ReduceKind::Min,
                                        x, index, op.getMask());
  Mask reached(op.getMask());
  if (isa<FloatType>(x.getType()))
    reached.add(b.make<arith::OrIOp>(
        b.make<arith::CmpFOp>(arith::CmpFPredicate::OEQ, x, extreme),
        b.make<arith::CmpFOp>(arith::CmpFPredicate::UNO, x, x)));
  else
    reached.add(b.make<arith::CmpIOp>(arith::CmpIPredicate::eq, x, extreme));
  Value first = b.make<alg::ReduceOp>(alg::ReduceKind::Min, index, index,
                                      reached.build(b));
  op.replaceAllUsesWith(
      b.select(b.less(first, b.integer(INT64_MAX)), first, b.integer(-1)));
}

namespace {
struct Simplify : impl::SimplifyBase<Simplify> {
  void runOnOperation() override {
    func::FuncOp func = getOperation();
    if (!needsFusion(func))
      return;
    dropTieRules(func);
    cleanUp(func);
    simplifyIntegers(func);
    foldRangeChecks(func);
    foldReciprocalRoots(func);
    cleanUp(func);
    markExactOps(func);
    multiplyByReciprocals(func);
    multiplySquares(func);
    useBaseTwo(func);
    for (alg::ReduceOp op : collect<alg::ReduceOp>(func))
      if (op.isArg())
        expandPosition(op);
    cleanUp(func);
  }
};
} // namespace
} // namespace raddle::fuse
