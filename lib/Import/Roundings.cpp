//===- Roundings.cpp - Which roundings to 16 bits stay --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Roundings.h"

#include "FormulaBuilder.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace raddle::importer {

void Roundings::note(Operation *site, Value rounded) {
  auto widen = rounded.getDefiningOp<arith::ExtFOp>();
  // A cast that loses nothing has been folded.
  if (widen && widen.getIn().getDefiningOp<arith::TruncFOp>())
    casts[site].insert(widen.getIn());
}

/// Whether `condition` only picks the greater or the lesser of two values.
static bool onlyPicksExtremes(Value condition, const DenseSet<Value> &live) {
  return llvm::all_of(condition.getUsers(), [&](Operation *user) {
    if (!live.contains(user->getResult(0)))
      return true;
    if (isa<arith::XOrIOp>(user))
      return matchPattern(user->getOperand(1), m_One()) &&
             onlyPicksExtremes(user->getResult(0), live);
    return user->hasAttr(alg::kSharesTiesAttr) ||
           user->hasAttr(alg::kYieldsTiesAttr);
  });
}

/// Whether a rounding of an operand can change the result by a whole step.
static bool isDiscontinuous(Operation *op, const DenseSet<Value> &live) {
  if (auto compare = dyn_cast<arith::CmpFOp>(op)) {
    // Rounding makes no NaN, and a maximum of -inf says that a mask hides all.
    return compare.getLhs() != compare.getRhs() &&
           !onlyPicksExtremes(compare, live) &&
           !(compare.getLhs().getDefiningOp<alg::ReduceOp>() &&
             getReal(compare.getRhs()) == -HUGE_VALF);
  }
  if (auto reduce = dyn_cast<alg::ReduceOp>(op))
    return reduce.isArg();
  return isa<math::FloorOp, math::CeilOp, math::TruncOp, math::RoundEvenOp,
             arith::RemFOp, arith::FPToSIOp, arith::FPToUIOp>(op);
}

/// Its last bit depends on the order of its terms anyway.
static bool isSum(Operation *op) {
  auto reduce = dyn_cast<alg::ReduceOp>(op);
  return reduce && reduce.getKind() == alg::ReduceKind::Sum;
}

/// `sources`, and what is computed from them other than through `barriers`.
static SetVector<Value> findUses(ArrayRef<Value> sources,
                                 const SetVector<Value> &barriers) {
  SetVector<Value> reached(llvm::from_range, sources);
  for (size_t next = 0; next < reached.size(); ++next)
    for (Operation *user : reached[next].getUsers())
      if (!barriers.contains(user->getResult(0)))
        reached.insert(user->getResult(0));
  return reached;
}

bool Roundings::decide(
    Block &formula, ValueRange results,
    function_ref<SmallVector<Value>(Operation *)> getOriginals) {
  if (keepsAll || std::exchange(isDecided, true))
    return false;
  DenseSet<Value> live(llvm::from_range, results), delicate;
  for (Operation &op : llvm::reverse(formula)) {
    if (!live.contains(op.getResult(0)))
      continue;
    live.insert_range(op.getOperands());
    if (isDiscontinuous(&op, live) ||
        (delicate.contains(op.getResult(0)) && !isSum(&op)))
      delicate.insert_range(op.getOperands());
  }

  bool dropsAny = false;
  for (auto &[site, copies] : casts) {
    auto meetsOriginal = [&] {
      SmallVector<Value> originals = getOriginals(site);
      if (originals.empty())
        return false;
      SetVector<Value> unrounded = findUses(originals, copies);
      // Most values go nowhere but into their cast.
      if (llvm::all_of(unrounded, [&](Value x) {
            return !live.contains(x) || llvm::is_contained(originals, x);
          }))
        return false;
      return llvm::any_of(findUses(copies.getArrayRef(), {}), [&](Value x) {
        return live.contains(x) && unrounded.contains(x);
      });
    };
    if (llvm::any_of(copies, [&](Value x) { return delicate.contains(x); }) ||
        meetsOriginal())
      kept.insert(site);
    dropsAny |= !kept.contains(site);
  }
  return dropsAny;
}

} // namespace raddle::importer
