//===- LiftMasks.cpp - Selects that remove terms --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A factor `select(c, x, 0)` of a sum, and a term `select(c, x, -inf)` of a
// maximum, remove terms. This pass moves such conditions into the reduction's
// mask. It then leaves each reduction one index, innermost the one that suits a
// matrix product. A sum that only counts becomes the count, and a reduction
// that keeps one position becomes its term there.
//
//===----------------------------------------------------------------------===//

#include "Formula/Rounding.h"
#include "Formula/SumOfProducts.h"
#include "mlir/IR/Matchers.h"
#include "raddle/Normalize/Passes.h"
#include "llvm/ADT/SetOperations.h"

using namespace mlir;

namespace raddle::fuse {
#define GEN_PASS_DEF_LIFTMASKS
#include "raddle/Normalize/Passes.h.inc"

static Value liftFromExtreme(ScalarBuilder &b, Value term, alg::ReduceKind kind,
                             Mask &mask) {
  Operation *op = term.getDefiningOp();
  if (auto scaling = matchScaling(term)) {
    SmallVector<Value> operands = op->getOperands();
    operands.front() = liftFromExtreme(
        b, scaling->first, scaling->second ? getOpposite(kind) : kind, mask);
    return b.remake(op, operands);
  }
  auto select = dyn_cast_if_present<arith::SelectOp>(op);
  if (!select)
    return term;
  Value identity = getIdentity(b, kind, term.getType());
  Value kept = mask.liftFrom(b, select, [&](Value x) { return x == identity; });
  return kept ? liftFromExtreme(b, kept, kind, mask) : term;
}

/// A sum of one finite constant, as a product; or null.
static Value multiplyByCount(ScalarBuilder &b, alg::FreeIndices &free,
                             Value term, Value index, const Mask &mask) {
  bool isFloat = isa<FloatType>(term.getType());
  if (isFloat ? !std::isfinite(getReal(term).value_or(kInfinity))
              : free.dependsOn(term, index))
    return {};
  Value count = mask.count(b, free, index);
  if (!count)
    return {};
  if (!isFloat)
    return b.make<arith::MulIOp>(count, term);
  return b.mul(b.make<arith::SIToFPOp>(term.getType(), count), term);
}

/// The reduction's one term, if a condition says at which position; or null.
static Value pickTerm(ScalarBuilder &b, alg::FreeIndices &free,
                      alg::ReduceKind kind, Value term, Value index,
                      const Mask &mask) {
  for (Value part : mask) {
    auto compare = part.getDefiningOp<arith::CmpIOp>();
    if (!compare || compare.getPredicate() != arith::CmpIPredicate::eq)
      continue;
    Value position = compare.getOperand(compare.getLhs() == index ? 1 : 0);
    if (!llvm::is_contained(compare->getOperands(), index) ||
        free.dependsOn(position, index))
      continue;
    auto meets = [&](Value x) { return meetsOwnExtreme(x, index, free); };
    if ((kind == alg::ReduceKind::Sum ? meets(term)
                                      : isRounded(term, index, free)) ||
        llvm::any_of(mask, meets))
      return {};
    Value identity = getIdentity(b, kind, term.getType());
    Value picked =
        substitute(b, free, mask.without(Mask(part)).apply(b, term, identity),
                   {{index, position}});
    // If each row picks a whole matrix, sweeping them keeps the tensor cores.
    if (countMatrixProducts(picked, free) < countMatrixProducts(term, free) &&
        !llvm::set_is_subset(free.get(picked), free.get(position)))
      continue;
    Mask inRange(b.less(b.integer(-1), position));
    inRange.add(b.less(position, getSize(b, index)));
    return inRange.apply(b, picked, identity);
  }
  return {};
}

/// Outermost first. An inner index should run along the memory of as many reads
/// as it can, and leave the conditions, which skip work, to the outer ones.
static SmallVector<Value> orderIndices(alg::ReduceOp op, Value term,
                                       const Mask &mask,
                                       alg::FreeIndices &free) {
  SmallVector<Value> indices = op.getIndices();
  if (indices.size() == 1)
    return indices;
  DenseMap<Value, std::tuple<int, int, int>> merits;
  for (Value index : indices) {
    auto &[reads, conditions, rows] = merits[index];
    for (Value input : findInputs(term)) {
      auto read = input.getDefiningOp<alg::ReadOp>();
      if (!read || !llvm::is_contained(read.getSubscripts(), index))
        continue;
      reads = std::min(reads + 1, 2);
      rows += read.getSubscripts().back() == index ? 1 : 0;
    }
    for (Value part : mask)
      conditions -= free.dependsOn(part, index) ? 1 : 0;
  }
  llvm::stable_sort(indices, [&](Value x, Value y) {
    return merits.lookup(x) < merits.lookup(y);
  });
  return indices;
}

static Value rewrite(alg::ReduceOp op, alg::FreeIndices &free) {
  ScalarBuilder b(op);
  bool isSum = op.getKind() == alg::ReduceKind::Sum;
  Mask mask(op.getMask());
  Value term = isSum ? mask.liftFromFactors(b, op.getValue())
                     : liftFromExtreme(b, op.getValue(), op.getKind(), mask);
  if (mask.contains(b.boolean(false)))
    return getIdentity(b, op.getKind(), op.getType());

  // Each condition goes to the innermost index that it depends on.
  TypeAttr operandType = op.getOperandTypeAttr();
  SmallVector<Value> indices = orderIndices(op, term, mask, free);
  for (Value index : llvm::reverse(indices)) {
    Mask own = mask;
    if (index != indices.front())
      own.remove_if([&](Value part) { return !free.dependsOn(part, index); });
    mask = mask.without(own);
    Value closed = pickTerm(b, free, op.getKind(), term, index, own);
    if (!closed && isSum)
      closed = multiplyByCount(b, free, term, index, own);
    term = closed
               ? closed
               : b.make<alg::ReduceOp>(op.getKind(), term, index, own.build(b),
                                       std::exchange(operandType, {}));
  }
  return term;
}

namespace {
struct LiftMasks : impl::LiftMasksBase<LiftMasks> {
  void runOnOperation() override {
    func::FuncOp func = getOperation();
    if (!needsFusion(func))
      return;
    cleanUp(func);
    alg::FreeIndices free;
    for (alg::ReduceOp op : collect<alg::ReduceOp>(func))
      if (!op.isArg())
        op.replaceAllUsesWith(rewrite(op, free));
    cleanUp(func);
    keepSharedCasts(func);
  }
};
} // namespace
} // namespace raddle::fuse
