//===- NanSkipping.cpp - Extremes that pass over NaN ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "NanSkipping.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace raddle::importer {

static bool usesAny(Operation *op, const DenseSet<Value> &values) {
  return llvm::any_of(op->getOperands(),
                      [&](Value operand) { return values.contains(operand); });
}

/// Whether a NaN in any operand gives NaN.
static bool spreadsNan(Operation *op) {
  return isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp,
             arith::NegFOp, arith::ExtFOp, arith::TruncFOp, math::ExpOp,
             math::Exp2Op, math::LogOp, math::Log2Op, math::AbsFOp,
             math::SqrtOp, math::RsqrtOp>(op);
}

/// Whether `value` reaches a result other than through an op that `hides` it.
static bool reachesResult(Value value, Block &formula,
                          function_ref<bool(Operation *)> hides) {
  DenseSet<Value> reached = {value};
  for (Operation &op : formula.without_terminator())
    if (usesAny(&op, reached) && !hides(&op))
      reached.insert(op.getResult(0));
  return usesAny(formula.getTerminator(), reached);
}

/// The values that are NaN whenever some term of `extreme` is.
static DenseSet<Value> findNanRows(alg::ReduceOp extreme, Block &formula) {
  DenseSet<Value> terms = {extreme.getValue()}, rows;
  for (Operation &op : formula) {
    auto reduce = dyn_cast<alg::ReduceOp>(op);
    if (reduce && !reduce.isArg() && terms.contains(reduce.getValue()) &&
        llvm::equal(reduce.getIndices(), extreme.getIndices()))
      rows.insert(reduce);
    for (DenseSet<Value> *set : {&terms, &rows})
      if (spreadsNan(&op) && usesAny(&op, *set))
        set->insert(op.getResult(0));
  }
  return rows;
}

/// Whether `op` ranges over nothing whenever `extreme` does.
static bool isEmptyToo(Operation *op, alg::ReduceOp extreme) {
  auto getSize = [](Value index) {
    return index.getDefiningOp<alg::IndexOp>().getSize();
  };
  ValueRange indices;
  if (auto reduce = dyn_cast<alg::ReduceOp>(op))
    indices = reduce.getIndices();
  else if (auto tensor = dyn_cast<alg::TensorOp>(op))
    indices = tensor.getAxes();
  return llvm::all_of(extreme.getIndices(), [&](Value index) {
    auto fixed = dyn_cast<IntegerAttr>(getSize(index));
    return (fixed && fixed.getInt() > 0) ||
           llvm::is_contained(llvm::map_range(indices, getSize),
                              getSize(index));
  });
}

void simplify(NanSkippingExtreme extreme, Block &formula) {
  DenseSet<Value> nan = findNanRows(extreme.reduction, formula);
  auto isNan = [&](Operation *op) { return nan.contains(op->getResult(0)); };
  auto isEmpty = [&](Operation *op) {
    return isEmptyToo(op, extreme.reduction);
  };
  if (!reachesResult(extreme.exact, formula, isNan) &&
      !reachesResult(extreme.exact, formula, isEmpty))
    extreme.exact.replaceAllUsesWith(extreme.plain);
}

} // namespace raddle::importer
