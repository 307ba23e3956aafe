//===- FormFma.cpp - Fused multiply-adds on products ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Rewrites `p * c + x` as one `math.fma`, where p is computed from a matrix
// product and x from no reduction at all. That drops one rounding. Any other
// multiply-add is left alone, since in `x * c - max(x) * c` the two roundings
// cancel and a fused one would not. What a step adds to its state is fused too.
//
//===----------------------------------------------------------------------===//

#include "Formula/Formula.h"
#include "raddle/Fuse/Passes.h"

using namespace mlir;

namespace raddle::fuse {
#define GEN_PASS_DEF_FORMFMA
#include "raddle/Fuse/Passes.h.inc"

namespace {
/// What a value is computed from. A later kind outweighs an earlier one.
enum class Origin : uint8_t { Inputs, MatrixProduct, OtherReduction };

/// Whether `difference` could be an exponent less its saved maximum. That was
/// rounded after it was scaled, and the two must cancel.
bool mayCancelMaximum(Operation *difference, arith::MulFOp scaled) {
  int exponent = 0;
  if (!isa<arith::SubFOp>(difference) ||
      std::frexp(getReal(scaled.getRhs()).value_or(0), &exponent) == 0.5F)
    return false;
  auto isExponential = [](Operation *user) {
    return isa<math::Exp2Op>(user) ||
           (isa<arith::MulFOp>(user) &&
            llvm::any_of(user->getUsers(), llvm::IsaPred<math::Exp2Op>));
  };
  return difference->getOperand(1).getDefiningOp<alg::ReadOp>() &&
         llvm::any_of(difference->getUsers(), isExponential);
}

/// Follows the sums and selects that `value` is made of.
void fuseState(Value value) {
  Operation *op = value.getDefiningOp();
  if (!isa_and_present<arith::AddFOp, arith::SelectOp>(op))
    return;
  for (Value operand : llvm::to_vector(op->getOperands()))
    if (operand.hasOneUse())
      fuseState(operand);
  for (unsigned side : {1, 0})
    if (auto mul = op->getOperand(side).getDefiningOp<arith::MulFOp>();
        mul && isa<arith::AddFOp>(op) && mul->hasOneUse())
      return value.replaceAllUsesWith(ScalarBuilder(op).make<math::FmaOp>(
          mul.getLhs(), mul.getRhs(), op->getOperand(1 - side)));
}

struct FormFma : impl::FormFmaBase<FormFma> {
  void runOnOperation() override {
    // Tensor cores add to a state themselves.
    if (auto all = getOperation().getOps<alg::StepsOp>(); !all.empty()) {
      if (getOperation().getOps<alg::ContractOp>().empty())
        for (alg::StepsOp steps : all)
          for (OpOperand &next : steps.getNextsMutable())
            fuseState(next.get());
      return eraseDeadOps(getOperation());
    }
    DenseMap<Value, Origin> origins;
    getOperation().walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (auto sweep = dyn_cast<alg::SweepOp>(op))
        for (Value state : sweep.getStates())
          origins[state] = Origin::OtherReduction;
      Origin origin = Origin::Inputs;
      for (Value operand : op->getOperands())
        origin = std::max(origin, origins.lookup(operand));
      if (isa<alg::ContractOp>(op))
        origin = std::max(origin, Origin::MatrixProduct);
      if (isa<alg::ReduceOp, alg::SweepOp>(op))
        origin = Origin::OtherReduction;
      for (Value result : op->getResults())
        origins[result] = origin;

      if (!isa<arith::AddFOp, arith::SubFOp>(op) ||
          origin != Origin::MatrixProduct)
        return;
      bool subtracts = isa<arith::SubFOp>(op);
      Value scaled = op->getOperand(0), addend = op->getOperand(1);
      bool isSecond = origins.lookup(scaled) == Origin::Inputs;
      if (isSecond)
        std::swap(scaled, addend);
      auto mul = scaled.getDefiningOp<arith::MulFOp>();
      if (!mul || origins.lookup(addend) != Origin::Inputs ||
          mayCancelMaximum(op, mul))
        return;
      ScalarBuilder b(op);
      Value factor = mul.getRhs();
      if (Value &negated = isSecond ? factor : addend; subtracts)
        negated = b.neg(negated);
      Value fused = b.make<math::FmaOp>(mul.getLhs(), factor, addend);
      origins[fused] = origin;
      op->getResult(0).replaceAllUsesWith(fused);
    });
    eraseDeadOps(getOperation());
  }
};
} // namespace
} // namespace raddle::fuse
