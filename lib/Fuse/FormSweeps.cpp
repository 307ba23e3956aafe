//===- FormSweeps.cpp - Fuses dependent reductions ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Puts every outermost reduction into an `alg.sweep`, and into the earliest one
// in which its term can be separated from the reductions still running there.
// What cannot be separated waits for a later sweep, which computes its terms
// again. Both outcomes go to the report. Sums are reordered and refactored as
// over the reals.
//
//===----------------------------------------------------------------------===//

#include "Separation.h"
#include "SweepPlan.h"
#include "mlir/Analysis/TopologicalSortUtils.h"
#include "raddle/Fuse/Passes.h"
#include "llvm/ADT/SetOperations.h"

#include <deque>

using namespace mlir;

namespace raddle::fuse {
#define GEN_PASS_DEF_FORMSWEEPS
#include "raddle/Fuse/Passes.h.inc"

namespace {

class Planner {
public:
  explicit Planner(func::FuncOp func) : func(func) {}

  void run() {
    alg::IndexSet whole = findWholeIndices(func, free);
    for (Operation *op :
         llvm::to_vector(llvm::make_pointer_range(func.front()))) {
      auto reduce = dyn_cast<alg::ReduceOp>(op);
      if (reduce && !whole.contains(reduce.getIndices().front()))
        reduce.replaceAllUsesWith(plan(reduce));
      else if (isa<arith::MulFOp, arith::DivFOp>(op))
        mergeIntoScale(op);
    }

    ScalarBuilder b(func.front().getTerminator());
    auto sweeps = llvm::map_to_vector(
        plans, [&](const SweepPlan &plan) { return plan.build(b, free); });
    for (auto [plan, sweep] : llvm::zip_equal(plans, sweeps))
      for (auto [accumulator, result] :
           llvm::zip(plan.accumulators, sweep.getResults()))
        accumulator.placeholder.replaceAllUsesWith(result);
    sortTopologically(&func.front());
  }

private:
  using Plans = llvm::SmallSetVector<SweepPlan *, 2>;

  /// The sweeps whose results `value` is computed from.
  Plans getSources(Value value) {
    if (auto known = sources.find(value); known != sources.end())
      return known->second;
    Plans all;
    if (Operation *op = value.getDefiningOp())
      for (Value operand : op->getOperands())
        all.set_union(getSources(operand));
    return sources[value] = all;
  }

  /// The lowest rank of a sweep that can read `value`.
  unsigned getRank(Value value) {
    unsigned rank = 0;
    for (SweepPlan *source : getSources(value))
      rank = std::max(rank, source->rank + 1);
    return rank;
  }

  /// Joins a sweep that `op` depends on, or one with the same mask: there is
  /// nothing to gain from any other, and fewer of its blocks could be skipped.
  SweepPlan &choosePlan(alg::ReduceOp op, unsigned rank, const Mask &mask) {
    Value index = op.getIndices().front();
    for (SweepPlan *source : getSources(op))
      if (source->index == index && source->rank == rank)
        return *source;
    for (SweepPlan &plan : plans)
      if (plan.index == index && plan.rank == rank &&
          llvm::any_of(plan.accumulators, [&](const auto &accumulator) {
            return accumulator.term.mask.equals(mask);
          }))
        return plan;
    return plans.emplace_back(SweepPlan{index, rank});
  }

  Value accumulate(ScalarBuilder &b, SweepPlan &plan,
                   SweepPlan::Accumulator accumulator) {
    Value placeholder = plan.add(b, std::move(accumulator));
    sources[placeholder].insert(&plan);
    return placeholder;
  }

  void reportRecomputation(alg::ReduceOp op, unsigned rank, StringRef reason) {
    if (llvm::any_of(getSources(op), [&](SweepPlan *source) {
          return source->index == op.getIndices().front() &&
                 source->rank < rank;
        }))
      report(op, "recomputed", "it needs another sweep, because " + reason);
  }

  Value plan(alg::ReduceOp op) {
    ScalarBuilder b(op);
    if (op.getKind() != alg::ReduceKind::Sum || !op.getType().isF32()) {
      unsigned rank = getRank(op);
      reportRecomputation(
          op, rank,
          rank > getRank(op.getValue())
              ? StringRef(kPendingMask)
              : "only a sum of floats can be separated from another reduction");
      Mask mask(op.getMask());
      return accumulate(b, choosePlan(op, rank, mask),
                        {op.getKind(), {op.getValue(), mask}});
    }

    // This ends at the latest where nothing is pending.
    std::string reason;
    for (unsigned rank = 0;; ++rank) {
      llvm::Expected<Separation> separation = Separation::derive(
          b, op, free, [&](Value value) { return getRank(value) > rank; });
      if (separation) {
        reportRecomputation(op, rank, reason);
        return planSum(b, op, rank, *separation);
      }
      reason = llvm::toString(separation.takeError());
    }
  }

  static void reportFusion(alg::ReduceOp op, const Separation &separation) {
    separation.sum.reportObstacle();
    SmallVector<std::string> notes;
    for (const Separation::Anchored &part : separation.anchored)
      notes.push_back("it is repaired by " + part.anchor->describe().str());
    if (separation.defers)
      notes.push_back(
          "a factor that only scales it is applied after the sweep");
    if (!notes.empty())
      report(op, "fused", llvm::join(notes, "; "));
  }

  Value planSum(ScalarBuilder &b, alg::ReduceOp op, unsigned rank,
                const Separation &separation) {
    reportFusion(op, separation);
    const SumOfProducts &sum = separation.sum;
    // The first operand takes the sweep's mask. It should be the computed one,
    // so that the other can stay in memory.
    bool swap = sum.operandType && sum.getExactOperand(Left) &&
                sum.masks[Right].includes(sum.masks[Left]) &&
                (!sum.getExactOperand(Right) ||
                 !sum.masks[Left].includes(sum.masks[Right]));
    Place first = swap ? Right : Left, second = swap ? Left : Right;
    SweepPlan &plan = choosePlan(op, rank, sum.masks[first]);

    SweepPlan::Accumulator accumulator{alg::ReduceKind::Sum};
    SmallVector<Separation::Outcome> outcomes;
    for (const Separation::Anchored &part : separation.anchored) {
      SweepPlan::Weight weight = plan.add(b, part.anchor, sum.masks[part.side]);
      sources[weight.extreme].insert(&plan);
      outcomes.push_back({weight.placeholder, weight.extreme,
                          weight.anchor->locate(b, weight.extreme)});
      accumulator.weights.append(separation.countUses(part),
                                 weight.placeholder);
    }
    std::array<Value, 3> parts = separation.assemble(b, outcomes);
    auto getOperand = [&](Place side) -> SweepPlan::Operand {
      return {parts[side] ? parts[side] : b.real(1), sum.masks[side],
              separation.masksItself(side)};
    };
    accumulator.term = getOperand(first);
    if (sum.operandType)
      accumulator.other = getOperand(second);
    accumulator.operandType = sum.operandType;
    Value total = accumulate(b, plan, std::move(accumulator));

    Value scale = parts[Outside];
    if (separation.defers && separation.anchored.empty())
      std::tie(total, scale) = liftTinyDivisor(b, sum, total);
    // Scaled by infinity one by one, terms sum to NaN unless all have one sign.
    // The total cannot tell, so take the answer that never hides a NaN.
    if (separation.defers)
      scale = b.make<arith::AddFOp>(scale, b.sub(scale, scale));
    Mask written = Mask(op.getMask()).without(sum.masks[Outside]);
    scale = guardScale(b, scale, [&] {
      return written.keepsAny(b, free, plan.index, [&](Value term) {
        return accumulate(b, plan, {alg::ReduceKind::Max, {term, written}});
      });
    });
    Value result = b.mul(total, scale);
    if (!separation.anchored.empty())
      scaledSums[result] = {total, scale};
    return sum.masks[Outside].apply(b, result, b.real(0));
  }

  /// The reciprocal of a subnormal divisor overflows where the written division
  /// does not, so both it and the total are first raised by a power of two.
  static std::pair<Value, Value>
  liftTinyDivisor(ScalarBuilder &b, const SumOfProducts &sum, Value total) {
    Value lift;
    Value scale = sum.multiply(b, [&](const Factor &factor) -> Value {
      if (factor.place != Outside)
        return {};
      if (lift || !factor.divides || getReal(factor.value))
        return factor.value;
      lift = b.select(b.less(b.abs(factor.value), b.real(0x1p-100F)),
                      b.real(0x1p32F), b.real(1));
      return b.mul(factor.value, lift);
    });
    return {b.mul(total, lift), scale};
  }

  /// Turns (total * scale) / x into total * (scale / x), if x has fewer indices
  /// than the total. A row is then divided once, and not in each element.
  void mergeIntoScale(Operation *op) {
    Value scaled = op->getOperand(0), x = op->getOperand(1);
    if (isa<arith::MulFOp>(op) && !scaledSums.contains(scaled))
      std::swap(scaled, x);
    auto [total, scale] = scaledSums.lookup(scaled);
    if (!total || free.get(x).size() >= free.get(total).size() ||
        !llvm::set_is_subset(free.get(x), free.get(scale)))
      return;
    ScalarBuilder b(op);
    op->getResult(0).replaceAllUsesWith(b.mul(total, b.remake(op, {scale, x})));
  }

  func::FuncOp func;
  alg::FreeIndices free;
  std::deque<SweepPlan> plans;
  DenseMap<Value, Plans> sources;
  DenseMap<Value, std::pair<Value, Value>> scaledSums;
};

struct FormSweeps : impl::FormSweepsBase<FormSweeps> {
  void runOnOperation() override {
    func::FuncOp func = getOperation();
    if (!needsFusion(func))
      return;
    if (failed(checkReductions(func)))
      return signalPassFailure();
    cleanUp(func);
    Planner(func).run();
    // Merging equal ops now would pull parts of a body out of their sweep.
    eraseDeadOps(func);
    addToReport(func, {});
  }
};

} // namespace
} // namespace raddle::fuse
