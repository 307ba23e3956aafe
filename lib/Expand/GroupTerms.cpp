//===- GroupTerms.cpp - Reductions whose terms each have one place --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A reduction over t that is masked by f(t) == v visits every term for each v.
// Here the terms are sorted by f, and each v takes only its own. Sums are
// reordered, in the same way on every run.
//
//===----------------------------------------------------------------------===//

#include "Formula/Nest.h"
#include "Formula/Stages.h"
#include "Formula/SumOfProducts.h"
#include "Grouping.h"
#include "raddle/Expand/Passes.h"

#include "mlir/Analysis/TopologicalSortUtils.h"

#include <deque>

#include "llvm/ADT/SetOperations.h"

using namespace mlir;

namespace raddle::fuse {
#define GEN_PASS_DEF_GROUPTERMS
#include "raddle/Expand/Passes.h.inc"

namespace {

/// A reduction, with the equations that say where each term belongs.
struct KeyedReduction {
  KeyedReduction(Expander &b, alg::ReduceOp op) : nest(op) {
    if (op.getKind() == alg::ReduceKind::Sum) {
      b.setInsertionPoint(op);
      nest.term = nest.mask.liftFromFactors(b, nest.term);
    }
    alg::IndexSet outer = b.free.get(op), needed;
    for (Value condition : nest.mask) {
      auto equal = condition.getDefiningOp<arith::CmpIOp>();
      if (!equal || equal.getPredicate() != arith::CmpIPredicate::eq)
        continue;
      Value place = equal.getLhs(), axis = equal.getRhs();
      if (!outer.contains(axis))
        std::swap(place, axis);
      alg::IndexSet own = b.free.get(place);
      if (!outer.contains(axis) || own.contains(axis) ||
          needed.contains(axis) || llvm::is_contained(axes, axis) ||
          llvm::any_of(axes, [&](Value x) { return own.contains(x); }) ||
          llvm::set_intersection(own, nest.indices).empty() ||
          !readsData(place))
        continue;
      equations.add(condition);
      keys.places.push_back(place);
      keys.sizes.push_back(getSizeExpr(axis));
      axes.push_back(axis);
      needed.set_union(own);
    }
    for (Value index : nest.indices)
      (needed.remove(index) ? rivals : others).push_back(index);
    batch = needed.takeVector();
  }

  static bool readsData(Value place) {
    return llvm::any_of(findInputs(place),
                        [](Value x) { return x.getDefiningOp<alg::ReadOp>(); });
  }

  Nest nest;
  Mask equations;
  Grouping::Keys keys;
  /// What each of the places is equal to.
  SmallVector<Value> axes;
  /// The reduced indices that the keys have and lack, and the keys' free ones.
  SmallVector<Value> rivals, others, batch;
};

class TermGrouper {
public:
  explicit TermGrouper(Expander &b) : b(b) {}

  void run() {
    // The outermost of a nest comes first.
    SmallVector<alg::ReduceOp> all = collect<alg::ReduceOp>(b.func);
    for (alg::ReduceOp op : llvm::reverse(all)) {
      if (op.isArg() || op.getType().isF64() || replaced.contains(op) ||
          (!op.getMask() && !hasMaskedFactor(op.getValue()) &&
           !op.getValue().getDefiningOp<alg::ReduceOp>()))
        continue;
      KeyedReduction keyed(b, op);
      if (!pays(keyed))
        continue;
      for (alg::ReduceOp inner = op; inner != keyed.nest.innermost;
           inner = inner.getValue().getDefiningOp<alg::ReduceOp>())
        if (inner.getValue().hasOneUse())
          replaced.insert(inner.getValue().getDefiningOp());
      b.startAt(op);
      report(op, "grouped",
             "its terms are sorted by " + getName(keyed.axes.front()) +
                 " first");
      op.replaceAllUsesWith(group(keyed));
      replaced.insert(op);
    }
    if (!replaced.empty()) {
      sortTopologically(&b.func.front());
      eraseDeadOps(b.func);
    }
  }

private:
  bool pays(const KeyedReduction &keyed) {
    if (keyed.axes.empty() || keyed.batch.size() + 2 > kMostAxes)
      return false;
    const Setting &setting = b.setting;
    const Machine &machine = setting.machine;
    double terms = setting.count(keyed.rivals),
           groups = setting.count(keyed.axes);
    // Both may then grow, and their product without limit.
    auto mayGrow = [&](ValueRange indices) {
      return setting.count(indices) > kLongestTile &&
             !llvm::all_of(llvm::map_range(indices, getSizeExpr),
                           llvm::IsaPred<IntegerAttr>);
    };
    if (mayGrow(keyed.rivals) && mayGrow(keyed.axes))
      return true;
    double visits =
        setting.count(
            b.free.get(keyed.nest.outermost->getResult(0)).getArrayRef()) *
        setting.count(keyed.nest.indices.getArrayRef());
    double each = hasRowsAndColumns(keyed.nest.innermost, b.free)
                      ? 2 / machine.getRate(Unit::Tensor)
                      : 2 / machine.getRate(Unit::Alu);
    return visits * each * (1 - 1 / groups) /
               static_cast<double>(machine.multiprocessors) >
           estimateSort(setting.count(keyed.batch), terms, groups, machine);
  }

  const Grouping &getGrouping(const KeyedReduction &keyed) {
    auto known = llvm::find_if(groupings, [&](const Grouping &other) {
      return other.keys == keyed.keys && other.terms.indices == keyed.rivals;
    });
    return known != groupings.end()
               ? *known
               : groupings.emplace_back(b, keyed.keys, keyed.rivals,
                                        /*isAskedForAll=*/true);
  }

  Value group(KeyedReduction &keyed) {
    Nest &nest = keyed.nest;
    alg::ReduceKind kind = nest.outermost.getKind();
    // A condition that is known with the key keeps the term out of all groups.
    alg::IndexSet known(llvm::from_range, keyed.rivals);
    known.insert_range(keyed.batch);
    Mask early, late;
    for (Value condition : nest.mask.without(keyed.equations))
      (llvm::set_is_subset(b.free.get(condition), known) ? early : late)
          .insert(condition);
    keyed.keys.mask = early.build(b);

    Replacements holds;
    for (Value equation : keyed.equations)
      holds[equation] = b.boolean(true);
    Value term = replace(b, nest.term, holds);
    const Grouping &grouping = getGrouping(keyed);
    Value group = grouping.findGroup(keyed.axes);
    auto [begin, end] = grouping.findRun(group);

    if (kind == alg::ReduceKind::Sum && late.empty() && keyed.others.empty()) {
      if (std::isfinite(getReal(term).value_or(kInfinity)))
        return b.mul(
            b.make<arith::SIToFPOp>(term.getType(), b.minus(end, begin)), term);
      if (term.getType().isInteger(64) && b.free.get(term).empty())
        return b.make<arith::MulIOp>(b.minus(end, begin), term);
    }

    auto isFactor = [](Value x) {
      Operation *op = x.getDefiningOp();
      return isa<arith::MulFOp, arith::DivFOp, arith::NegFOp, arith::ExtFOp>(
          op);
    };
    auto whole = alg::ReduceOp::create(
        b, kind, term, nest.indices.getArrayRef(), late.build(b),
        nest.innermost.getOperandTypeAttr());
    if (hasRowsAndColumns(whole, b.free)) {
      // The tensor cores take a long run quickly, and its partial sums would be
      // vast.
      Value position = b.index("position", grouping.terms.size);
      auto move = [&](Value x) {
        return b.substitute(b.storeReductions(x, keyed.rivals, isFactor),
                            grouping.getTerm(position, nullptr));
      };
      Mask kept(b.negate(b.less(position, begin)));
      kept.add(b.less(position, end));
      for (Value condition : late)
        kept.add(move(condition));
      keyed.others.insert(keyed.others.begin(), position);
      return alg::ReduceOp::create(b, kind, move(term), keyed.others,
                                   kept.build(b), whole.getOperandTypeAttr());
    }

    Replacements atPlaces;
    for (auto [axis, place] : llvm::zip_equal(keyed.axes, keyed.keys.places))
      atPlaces[axis] =
          b.storeReductions(place, keyed.rivals, [](Value) { return false; });
    term = b.substitute(b.reduce(kind, term, keyed.others, late.build(b)),
                        atPlaces);
    return grouping.reduce(
        kind, b.storeReductions(term, keyed.rivals, isFactor), group);
  }

  Expander &b;
  std::deque<Grouping> groupings;
  DenseSet<Operation *> replaced;
};

struct GroupTerms : impl::GroupTermsBase<GroupTerms> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(expandFormulas(getOperation(), target, machineFile, typical,
                              [](Expander &b) {
                                TermGrouper(b).run();
                                return success();
                              })))
      signalPassFailure();
  }
};

} // namespace
} // namespace raddle::fuse
