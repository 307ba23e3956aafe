//===- FoldScales.cpp - Moves and merges constant scales ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Rewrites max(x * c) as max(x) * c, or min(x) * c for a negative c. Rounding
// is monotonic, so that is exact, and it leaves the unscaled x for a sweep to
// fold c into one multiply-add. It also merges the constant scales that lead
// into exp2, tanh or erf, which may change the last bit.
//
//===----------------------------------------------------------------------===//

#include "Formula.h"
#include "raddle/Fuse/Passes.h"

using namespace mlir;

namespace raddle::fuse {
#define GEN_PASS_DEF_FOLDSCALES
#include "raddle/Fuse/Passes.h.inc"

static Value scaleAfter(ScalarBuilder &b, alg::ReduceOp op,
                        alg::ReduceKind kind, Value term) {
  auto scaling = matchScaling(term);
  if (!scaling)
    return b.make<alg::ReduceOp>(kind, term, op.getIndices(), op.getMask());
  SmallVector<Value> operands = term.getDefiningOp()->getOperands();
  operands.front() = scaleAfter(
      b, op, scaling->second ? getOpposite(kind) : kind, scaling->first);
  return b.remake(term.getDefiningOp(), operands);
}

static void mergeScales(Operation *function) {
  Value x = function->getOperand(0);
  double scale = 1;
  unsigned merged = 0;
  for (; auto scaling = matchScaling(x); x = scaling->first, ++merged) {
    Operation *op = x.getDefiningOp();
    double factor = isa<arith::NegFOp>(op) ? -1 : *getReal(op->getOperand(1));
    scale *= isa<arith::DivFOp>(op) ? 1 / factor : factor;
  }
  if (merged < 2 || !std::isnormal(static_cast<float>(scale)))
    return;
  ScalarBuilder b(function);
  function->setOperand(0, b.mul(x, b.real(static_cast<float>(scale))));
}

namespace {
struct FoldScales : impl::FoldScalesBase<FoldScales> {
  void runOnOperation() override {
    func::FuncOp func = getOperation();
    if (!needsFusion(func))
      return;
    for (alg::ReduceOp op : collect<alg::ReduceOp>(func)) {
      if (op.getKind() == alg::ReduceKind::Sum || op.isArg())
        continue;
      ScalarBuilder b(op);
      op.replaceAllUsesWith(scaleAfter(b, op, op.getKind(), op.getValue()));
    }
    for (Operation &op : func.front())
      if (isa<math::Exp2Op, math::TanhOp, math::ErfOp>(op))
        mergeScales(&op);
    cleanUp(func);
  }
};
} // namespace
} // namespace raddle::fuse
