//===- FormSweeps.cpp - Fuses dependent reductions ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Puts every outermost reduction into an `alg.sweep`, and into the earliest one
// in which its term can be separated from the reductions still running there.
// What cannot be separated waits for a later sweep, which computes its terms
// again. Both outcomes go to the report. The sweeps over an index that has
// `alg.parts` are split, and become a stage of their own. Sums are reordered
// and refactored as over the reals, and one that may then fail on some data
// keeps its `alg.redo`.
//
//===----------------------------------------------------------------------===//

#include "Formula/Stages.h"
#include "Prover.h"
#include "ScaleOperands.h"
#include "Separation.h"
#include "SplitSweep.h"
#include "mlir/Analysis/TopologicalSortUtils.h"
#include "raddle/Fuse/Passes.h"
#include "llvm/ADT/SetOperations.h"

#include <deque>
#include <numeric>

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
    bypassRedos();
    for (Operation *op :
         llvm::to_vector(llvm::make_pointer_range(func.front()))) {
      auto reduce = dyn_cast<alg::ReduceOp>(op);
      if (reduce && !reduce->hasAttr(alg::kPlacingAttr) &&
          !whole.contains(reduce.getIndices().front()))
        reduce.replaceAllUsesWith(plan(reduce));
      else if (isa<arith::MulFOp, arith::DivFOp>(op))
        mergeIntoScale(op);
    }

    ScalarBuilder b(func.front().getTerminator());
    auto sweeps = llvm::map_to_vector(
        plans, [&](const SweepPlan &plan) { return build(b, plan); });
    for (auto [plan, results] : llvm::zip_equal(plans, sweeps))
      for (auto [accumulator, result] : llvm::zip(plan.accumulators, results))
        accumulator.placeholder.replaceAllUsesWith(result);
    for (alg::RedoOp redo : bypassed)
      if (!redo.getTentative())
        redo.getFast().replaceAllUsesExcept(redo, redo);
    sortTopologically(&func.front());
  }

private:
  using Plans = llvm::SmallSetVector<SweepPlan *, 2>;

  /// A redo would hide how one reduction depends on another, so the outermost
  /// ones stand aside until the sweeps are built.
  void bypassRedos() {
    alg::IndexSet axes = findAxes(func);
    for (alg::RedoOp redo : collect<alg::RedoOp>(func))
      if (llvm::set_is_subset(free.get(redo), axes)) {
        redo.replaceAllUsesWith(redo.getFast());
        bypassed.push_back(redo);
      }
  }

  static SmallVector<alg::RedoOp> getRedos(Value fast) {
    SmallVector<alg::RedoOp> redos;
    for (Operation *user : fast.getUsers())
      if (auto redo = dyn_cast<alg::RedoOp>(user);
          redo && redo.getFast() == fast)
        redos.push_back(redo);
    return redos;
  }

  static void confirmRedo(alg::ReduceOp op) {
    for (alg::RedoOp redo : getRedos(op))
      redo.setTentative(false);
  }

  SmallVector<Value> build(ScalarBuilder &b, const SweepPlan &plan) {
    Operation *index = plan.index.getDefiningOp();
    auto parts = index->getAttrOfType<IntegerAttr>(alg::kPartsAttr);
    if (!parts)
      return plan.build(b, free);
    // Sweeps of one rank do not wait for each other, so they share a kernel.
    auto &[part, stage] = splits[{plan.index, plan.rank}];
    if (!part) {
      OpBuilder top(index);
      part = alg::IndexOp::create(top, index->getLoc(), "part", parts);
      stage = getNewStageNumber(func);
    }
    return buildInParts(b, free, plan, part, stage);
  }

  /// The sweeps of this stage whose results `value` is computed from.
  Plans getSources(Value value) {
    if (auto known = sources.find(value); known != sources.end())
      return known->second;
    Plans all;
    if (Operation *op = value.getDefiningOp(); op && !isa<alg::TensorOp>(op))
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
    if (Value early = planEarly(b, op))
      return early;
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
      llvm::Error error = separation ? separation->prove(b, op.getValue())
                                     : separation.takeError();
      if (!error) {
        reportRecomputation(op, rank, reason);
        return planSum(b, op, rank, *separation);
      }
      reason = llvm::toString(std::move(error));
    }
  }

  /// Puts a tie, a moment or an offset into the last sweep that it waits for;
  /// or null.
  Value planEarly(ScalarBuilder &b, alg::ReduceOp op) {
    unsigned after = getRank(op);
    auto isPending = [&](Value value) { return getRank(value) == after; };
    if (after == 0 || llvm::none_of(getSources(op), [&](SweepPlan *source) {
          return source->index == op.getIndices().front() &&
                 source->rank + 1 == after;
        }))
      return {};
    if (std::optional<Tie> tie = Tie::match(op, free, isPending))
      return llvm::errorToBool(checkTie(b, *tie)) ? Value()
                                                  : planTie(b, op, *tie);
    if (std::optional<Moment> moment = Moment::match(op, free, isPending))
      return llvm::errorToBool(checkMoment(b, *moment, op.getValue()))
                 ? Value()
                 : planMoment(b, op, after - 1, *moment);

    std::optional<Offset> offset = Offset::match(b, op, free, isPending);
    if (!offset || llvm::errorToBool(checkOffset(b, *offset)))
      return {};
    llvm::Expected<Separation> others =
        Separation::derive(b, offset->others, free, isPending);
    if (llvm::errorToBool(others ? others->prove(b, offset->others.getValue())
                                 : others.takeError()))
      return {};
    return planSum(b, op, after - 1, *others, &*offset);
  }

  Value planTie(ScalarBuilder &b, alg::ReduceOp op, Tie tie) {
    report(op, "fused", "it starts again whenever a running extreme moves");
    SweepPlan &plan = *getSources(tie.extreme).front();
    const SweepPlan::Accumulator extreme = plan.find(tie.extreme);
    Mask mask = Mask(op.getMask()).without(Mask(tie.condition));
    mask.add(tie.test(b, extreme.term.value, extreme.after));
    Value total = accumulate(b, plan, {op.getKind(), {op.getValue(), mask}});
    SweepPlan::Accumulator &own = plan.find(total);
    own.repaired = b.select(tie.test(b, extreme.before, extreme.after),
                            own.before, getIdentity(b, own.kind, op.getType()));
    return total;
  }

  Value planMoment(ScalarBuilder &b, alg::ReduceOp op, unsigned rank,
                   const Moment &moment) {
    report(op, "fused",
           "it is taken about a running mean, and shifted with it");
    confirmRedo(op);
    Mask mask(op.getMask());
    SweepPlan &plan = choosePlan(op, rank, mask);
    auto sum = [&](Value term) {
      return accumulate(b, plan, {alg::ReduceKind::Sum, {term, mask}});
    };
    auto before = [&](Value total) { return plan.find(total).before; };
    auto after = [&](Value total) { return plan.find(total).after; };

    Value count = sum(b.real(1));
    Moment::Pair from, to, last;
    for (unsigned side : {0, 1}) {
      Value total = sum(moment.terms[side]);
      from[side] = Moment::locate(b, before(count), before(total));
      to[side] = Moment::locate(b, after(count), after(total));
      last[side] = Moment::locate(b, count, total);
    }
    Moment::Sums terms = moment.weigh(b, to, moment.terms);
    Moment::Sums sums = {count,
                         {sum(terms.residues[0]), sum(terms.residues[1])},
                         sum(terms.product)};
    Moment::Sums shifted =
        moment.shift(b,
                     {before(count),
                      {before(sums.residues[0]), before(sums.residues[1])},
                      before(sums.product)},
                     from, to);
    for (unsigned side : {0, 1})
      plan.find(sums.residues[side]).repaired = shifted.residues[side];
    plan.find(sums.product).repaired = shifted.product;
    return b.mul(moment.finish(b, sums, last, moment.centres), moment.scale);
  }

  /// Turns `total`, the sum without the offset's factor, into the sum with it.
  Value planOffset(ScalarBuilder &b, SweepPlan &plan, const Offset &offset,
                   Value total) {
    const SweepPlan::Accumulator others = plan.find(total);
    SmallVector<Value> from, to, last;
    for (const Offset::Term &term : offset.terms) {
      Value extreme =
          term.kind
              ? accumulate(b, plan, {*term.kind, {term.x, others.term.mask}})
              : Value();
      from.push_back(extreme ? plan.find(extreme).before : Value());
      to.push_back(extreme ? plan.find(extreme).after : Value());
      last.push_back(extreme);
    }
    SweepPlan::Accumulator weighted{
        alg::ReduceKind::Sum,
        {b.mul(others.term.value, offset.weigh(b, to)), others.term.mask}};
    weighted.weights = others.weights;
    Value sum = accumulate(b, plan, std::move(weighted));
    SweepPlan::Accumulator &own = plan.find(sum);
    own.repaired =
        b.add(own.before, b.mul(offset.shift(b, from, to), others.before));
    return b.add(sum, b.mul(offset.finish(b, last), total));
  }

  static void reportFusion(alg::ReduceOp op, const Separation &separation,
                           const Offset *offset) {
    separation.sum.reportObstacle();
    SmallVector<std::string> notes;
    if (offset)
      notes.push_back(
          "it is taken from a running extreme, and shifted with it");
    for (const Separation::Anchored &part : separation.anchored)
      notes.push_back("it is repaired by " + part.anchor->describe().str());
    if (separation.defers)
      notes.push_back(
          "a factor that only scales it is applied after the sweep");
    if (!notes.empty())
      report(op, "fused", llvm::join(notes, "; "));
  }

  Value planSum(ScalarBuilder &b, alg::ReduceOp op, unsigned rank,
                const Separation &separation, const Offset *offset = nullptr) {
    reportFusion(op, separation, offset);
    const SumOfProducts &sum = separation.sum;
    // Weights alone have been tried on every kind of term.
    if (offset || separation.defers ||
        (!separation.anchored.empty() && sum.factors.size() > 1))
      confirmRedo(op);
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
      SweepPlan::Weight weight = plan.add(
          b, part.anchor, part.widerMask.value_or(sum.masks[part.side]));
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
    accumulator.blockScale = sum.multiply(b, PerBlock);
    plan.grain = std::gcd(plan.grain, sum.grain);
    Value total = accumulate(b, plan, std::move(accumulator));

    Mask written = Mask(op.getMask()).without(sum.masks[Outside]);
    // A redo puts right the rare sum that is empty where its anchor is not.
    if (!offset && separation.defers && !getRedos(op).empty())
      for (const Separation::Anchored &part : separation.anchored)
        written = part.widerMask.value_or(written);
    auto hasTerms = [&] {
      return written.keepsAny(b, free, plan.index, [&](Value term) {
        return accumulate(b, plan, {alg::ReduceKind::Max, {term, written}});
      });
    };
    if (offset) {
      total = planOffset(b, plan, *offset, total);
      total = b.select(hasTerms(), total, b.real(0));
    }

    Value scale = guardScale(b, parts[Outside], hasTerms);
    Value result = b.mul(total, scale);
    if (!separation.anchored.empty())
      scaledSums[result] = {total, scale};
    return sum.masks[Outside].apply(b, result, b.real(0));
  }

  /// Turns (total * scale) / x into total * (scale / x), if x has fewer indices
  /// than the total. A row is then divided once, and not in each element.
  void mergeIntoScale(Operation *op) {
    Value scaled = op->getOperand(0), x = op->getOperand(1);
    if (isa<arith::MulFOp>(op) && !scaledSums.contains(scaled))
      std::swap(scaled, x);
    auto [total, scale] = scaledSums.lookup(scaled);
    if (!total || op->hasAttr(alg::kExactAttr) ||
        free.get(x).size() >= free.get(total).size() ||
        !llvm::set_is_subset(free.get(x), free.get(scale)))
      return;
    ScalarBuilder b(op);
    Value merged = b.mul(total, b.remake(op, {scale, x}));
    for (alg::RedoOp redo : getRedos(scaled)) {
      auto moved = cast<alg::RedoOp>(b.clone(*redo));
      moved.getFastMutable().set(merged);
      moved.getWrittenMutable().set(b.remake(op, {redo.getWritten(), x}));
      bypassed.push_back(moved);
    }
    op->getResult(0).replaceAllUsesWith(merged);
  }

  func::FuncOp func;
  alg::FreeIndices free;
  std::deque<SweepPlan> plans;
  SmallVector<alg::RedoOp> bypassed;
  DenseMap<Value, Plans> sources;
  /// For the sweeps of one index and rank: the index of their parts, and the
  /// number of their stage.
  DenseMap<std::pair<Value, unsigned>, std::pair<Value, int64_t>> splits;
  DenseMap<Value, std::pair<Value, Value>> scaledSums;
};

struct FormSweeps : impl::FormSweepsBase<FormSweeps> {
  void runOnOperation() override {
    if (failed(rewriteFormula(getOperation(), rewrite)))
      signalPassFailure();
  }

  static void rewrite(func::FuncOp func) {
    cleanUp(func);
    Planner(func).run();
    // Merging equal ops now would pull parts of a body out of their sweep.
    eraseDeadOps(func);
    func.walk([](arith::TruncFOp cast) {
      cast->removeAttr(alg::kKeptCastAttr);
      cast->removeAttr(alg::kScaledCastAttr);
    });
    addToReport(func, {});
  }
};

} // namespace
} // namespace raddle::fuse
