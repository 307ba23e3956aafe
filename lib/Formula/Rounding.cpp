//===- Rounding.cpp - Values that depend on the order of a sum ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Rounding.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

/// `value` and those of its inputs that vary along `index`.
static SetVector<Value> findVarying(Value value, Value index,
                                    alg::FreeIndices &free) {
  SetVector<Value> varying;
  if (free.dependsOn(value, index))
    varying.insert(value);
  for (size_t next = 0; next < varying.size(); ++next)
    for (Value operand : varying[next].getDefiningOp()->getOperands())
      if (free.dependsOn(operand, index))
        varying.insert(operand);
  return varying;
}

bool fuse::isRounded(Value value, Value index, alg::FreeIndices &free) {
  return llvm::any_of(findVarying(value, index, free), [](Value input) {
    return isSumOfFloats(input.getDefiningOp());
  });
}

bool fuse::meetsOwnExtreme(Value value, Value index, alg::FreeIndices &free) {
  SmallVector<Value> meetings;
  for (Value input : findVarying(value, index, free))
    if (isa<math::ExpOp, math::Exp2Op, arith::CmpFOp>(input.getDefiningOp()) &&
        isRounded(input, index, free))
      meetings.push_back(input);
  return llvm::any_of(findInputs(meetings), [&](Value input) {
    auto extreme = input.getDefiningOp<alg::ReduceOp>();
    return extreme && extreme.getKind() != alg::ReduceKind::Sum &&
           llvm::any_of(extreme.getIndices(), [&](Value own) {
             return getSizeExpr(own) == getSizeExpr(index) &&
                    isRounded(extreme.getValue(), own, free);
           });
  });
}

DenseSet<Value> fuse::findInputsOf(func::FuncOp func,
                                   function_ref<bool(Operation *)> matches,
                                   function_ref<bool(Operation *)> hides) {
  DenseSet<Value> inputs;
  for (Operation &op : llvm::reverse(func.front()))
    if (matches(&op) ||
        (op.getNumResults() && inputs.contains(op.getResult(0)) && !hides(&op)))
      inputs.insert_range(op.getOperands());
  return inputs;
}

/// Whether the last bit of an operand can change the result by a whole step.
static bool isDiscontinuous(Operation *op) {
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return !std::isinf(getReal(compare.getRhs()).value_or(0));
  return isa<math::FloorOp, math::CeilOp, math::RoundEvenOp, math::RoundOp,
             math::TruncOp, arith::FPToSIOp, arith::FPToUIOp, arith::RemFOp>(
      op);
}

void fuse::markExactOps(func::FuncOp func) {
  // The last bit of a sum depends on the order of its terms anyway.
  for (Value value : findInputsOf(func, isDiscontinuous, isSumOfFloats))
    if (Operation *op = value.getDefiningOp();
        value.getType().isF32() &&
        isa_and_present<arith::DivFOp, math::SqrtOp, math::RsqrtOp,
                        math::CbrtOp, math::PowFOp, math::Exp2Op, math::Log2Op,
                        math::Log10Op>(op))
      op->setAttr(alg::kExactAttr, UnitAttr::get(func.getContext()));
}
