//===- OrderStates.cpp - One scan for each cycle of states ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A state that only feeds others is data to them. On its own it is often
// linear, and so are they, where all together were not.
//
//===----------------------------------------------------------------------===//

#include "Formula/Inline.h"
#include "Formula/Stages.h"
#include "Pairing.h"
#include "Simplify.h"
#include "mlir/Analysis/TopologicalSortUtils.h"
#include "raddle/Recurrence/Passes.h"
#include "llvm/ADT/BitVector.h"

using namespace mlir;

namespace raddle::fuse {
#define GEN_PASS_DEF_ORDERSTATES
#include "raddle/Recurrence/Passes.h.inc"

/// Writes out the tensors through which a step reads its states, and those that
/// only rename or rescale a state too large to store.
static LogicalResult inlineStates(Expander &b) {
  DenseSet<Value> chosen;
  for (auto scan : b.func.getOps<alg::ScanOp>()) {
    chosen.insert_range(findDependents(b.func, scan.getStates()));
    if (!isExpanded(scan, b.free))
      continue;
    DenseSet<Value> wide(llvm::from_range, scan.getResults());
    for (Operation &op : b.func.front())
      if (!isa<alg::ReduceOp, alg::NthOp, alg::UpdateOp, alg::ScanOp>(op) &&
          llvm::any_of(op.getOperands(),
                       [&](Value x) { return wide.contains(x); }))
        wide.insert_range(op.getResults());
    chosen.insert_range(wide);
  }
  return inlineReads(b.func, [&](Value x) { return chosen.contains(x); });
}

static LogicalResult check(func::FuncOp func, alg::StateOp state) {
  alg::ScanOp scan = findScan(state);
  if (!scan)
    return state.emitError("no scan binds this state");
  DenseSet<Value> stateful = findDependents(func, scan.getStates());
  auto isStateful = [&](Value x) { return stateful.contains(x); };
  if (llvm::any_of(scan.getInits(), isStateful) ||
      llvm::any_of(func.front().getTerminator()->getOperands(), isStateful))
    return scan.emitError("a state is used outside its step; use the scan's "
                          "result there");
  for (Operation &op : func.front()) {
    if (&op == scan || llvm::none_of(op.getOperands(), isStateful))
      continue;
    if (isa<alg::NthOp, alg::UpdateOp, alg::ScanOp>(op))
      return op.emitError("a step cannot sort, update or scan what depends on "
                          "its state; write that with reductions");
    auto read = dyn_cast<alg::ReadOp>(op);
    bool isOneStep =
        getSizeExpr(scan.getIndex()) == Builder(scan).getI64IntegerAttr(1);
    if ((read && read.getTensor() == state && !isOneStep &&
         read.getSubscripts().front() != scan.getIndex()) ||
        (isa<alg::ReduceOp>(op) &&
         llvm::is_contained(alg::getBoundIndices(&op), scan.getIndex())))
      return op.emitError("a step can read its state only at its own position "
                          "of index '")
             << getName(scan.getIndex()) << "'";
  }
  return success();
}

/// A scan of one step is a formula.
static void unroll(Expander &b, alg::ScanOp scan) {
  b.startAt(scan);
  for (auto [number, state, init] :
       llvm::enumerate(scan.getStates(), scan.getInits())) {
    alg::TensorOp next = scan.getNext(number);
    ValueRange axes = next.getAxes();
    Type element = next.getType().getElementType();
    Value before = b.tensor(b.read(init, axes.drop_front()), axes, element);
    SmallVector<Value> last = axes;
    last.front() = b.integer(0);
    Value after = next;
    scan.getFinal()[number].replaceAllUsesWith(
        b.tensor(b.read(after, last), axes.drop_front(), element));
    scan.getAfter()[number].replaceAllUsesWith(after);
    scan.getBefore()[number].replaceAllUsesWith(before);
    state.replaceAllUsesExcept(before, scan);
  }
  scan.erase();
}

/// The states that can go first: those that one of them needs, if that is not
/// all. A large one stays with the equally large ones that it feeds.
static BitVector findFirstStates(Expander &b, alg::ScanOp scan) {
  size_t count = scan.getStates().size();
  SmallVector<BitVector> needs(count, BitVector(count));
  for (size_t state : llvm::seq(count)) {
    SetVector<Value> inputs = findInputs(scan.getNext(state).getValue());
    needs[state].set(state);
    for (size_t other : llvm::seq(count)) {
      if (!inputs.contains(scan.getStates()[other]))
        continue;
      needs[state].set(other);
      if (isExpanded(scan, other, b.free) &&
          scan.getNext(state).getAxes().size() >=
              scan.getNext(other).getAxes().size())
        needs[other].set(state);
    }
  }
  for (size_t through : llvm::seq(count))
    for (BitVector &own : needs)
      if (own[through])
        own |= needs[through];
  return *llvm::min_element(needs, [](const BitVector &x, const BitVector &y) {
    return x.count() < y.count();
  });
}

/// Later states must see the very values that the first scan gives, however it
/// rounds. So they take all from its results after each step.
static void split(Expander &b, alg::ScanOp scan, const BitVector &isFirst) {
  b.startAt(scan);
  Replacements taken;
  SmallVector<Value> nexts = scan.getNexts();
  auto makeScanOf = [&](const BitVector &chosen) {
    auto pick = [&](ValueRange all) {
      return llvm::map_to_vector(chosen.set_bits(),
                                 [&](unsigned n) { return all[n]; });
    };
    auto own =
        alg::ScanOp::create(b, pick(scan.getStates()), pick(scan.getInits()),
                            pick(nexts), scan.getReverse());
    auto made = own.result_begin();
    for (ValueRange results :
         {scan.getBefore(), scan.getAfter(), scan.getFinal()})
      for (Value result : pick(results))
        result.replaceAllUsesWith(*made++);
    return own;
  };
  alg::ScanOp first = makeScanOf(isFirst);
  BitVector isLater = BitVector(isFirst).flip();

  Value where = findWhere(scan, isLater.find_first());
  for (unsigned state : isLater.set_bits())
    where = findWhere(scan, state) == where ? where : nullptr;
  for (size_t state : llvm::seq(first.getStates().size())) {
    alg::TensorOp next = first.getNext(state);
    Value value = next.getValue(),
          after = b.read(first.getAfter()[state], next.getAxes());
    if (isExpanded(first, state, b.free) || !value.getDefiningOp() ||
        value.getDefiningOp()->getNumOperands() == 0 ||
        value.getDefiningOp<alg::ReadOp>())
      continue;
    taken[value] = after;
    if (where && findWhere(first, state) == where)
      taken[value.getDefiningOp<arith::SelectOp>().getTrueValue()] = after;
  }

  Mapper map(b, taken, [&](Value value) -> Value {
    auto read = value.getDefiningOp<alg::ReadOp>();
    size_t state =
        llvm::find(first.getStates(), read ? read.getTensor() : Value()) -
        first.getStates().begin();
    if (state == first.getStates().size())
      return nullptr;
    auto subscripts = llvm::map_to_vector(read.getSubscripts(), std::ref(map));
    if (isExpanded(first, state, b.free))
      return b.read(first.getBefore()[state], subscripts);
    Value &last = subscripts.front();
    last = b.plus(last, b.integer(scan.getReverse() ? 1 : -1));
    return b.select(
        b.isInside(last, getSizeExpr(scan.getIndex())),
        b.read(first.getAfter()[state], subscripts),
        b.read(first.getInits()[state], ArrayRef(subscripts).drop_front()));
  });
  for (unsigned state : isLater.set_bits()) {
    alg::TensorOp next = scan.getNext(state);
    nexts[state] = b.tensor(map(next.getValue()), next.getAxes(),
                            next.getType().getElementType());
  }
  makeScanOf(isLater);
  scan.erase();
}

/// Leaves only reads as users of a scan's results.
static void readResults(Expander &b, alg::ScanOp scan) {
  for (OpOperand &use : llvm::make_early_inc_range(scan->getUses()))
    if (Value tensor = use.get(); !isa<alg::ReadOp>(use.getOwner())) {
      b.startAt(use.getOwner());
      SmallVector<Value> axes = b.indices(getShape(tensor).getValue());
      use.set(
          b.tensor(b.read(tensor, axes), axes, getElementTypeOrSelf(tensor)));
    }
}

/// Applies one rule that leaves a smaller scan, if any suits.
static bool simplifySome(Expander &b) {
  bool hasChanged = llvm::any_of(collect<alg::ScanOp>(b.func), [&](auto scan) {
    b.startAt(b.func.front().getTerminator());
    b.setLoc(scan.getLoc());
    return scan.getStates().size() == 1 &&
           (factorStart(b, scan) || tabulateIntervals(b, scan) ||
            carryReadout(b, scan));
  });
  sortTopologically(&b.func.front());
  cleanUp(b.func);
  return hasChanged;
}

static LogicalResult orderStates(Expander &b) {
  DenseSet<Value> inSteps;
  for (Value state : b.func.getOps<alg::StateOp>())
    inSteps.insert_range(findDependents(b.func, state));
  for (alg::ReduceOp reduce : collect<alg::ReduceOp>(b.func))
    if (!inSteps.contains(reduce))
      formPrefix(b, reduce);
  if (b.func.getOps<alg::StateOp>().empty())
    return success();
  cleanUp(b.func);
  for (alg::ScanOp scan : collect<alg::ScanOp>(b.func))
    readResults(b, scan);
  if (failed(inlineStates(b)))
    return failure();
  cleanUp(b.func);
  for (auto state : b.func.getOps<alg::StateOp>())
    if (failed(check(b.func, state)))
      return failure();

  for (bool hasChanged = true; std::exchange(hasChanged, false);)
    for (alg::ScanOp scan : collect<alg::ScanOp>(b.func)) {
      b.free = {};
      if (getSizeExpr(scan.getIndex()) == b.getI64IntegerAttr(1))
        unroll(b, scan);
      else if (BitVector isFirst = findFirstStates(b, scan); !isFirst.all())
        split(b, scan, isFirst);
      else
        continue;
      hasChanged = true;
    }
  sortTopologically(&b.func.front());
  cleanUp(b.func);
  do
    separateSums(b);
  while (simplifySome(b));
  return success();
}

namespace {
struct OrderStates : impl::OrderStatesBase<OrderStates> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(expandFormulas(getOperation(), target, machineFile, typical,
                              orderStates)))
      signalPassFailure();
  }
};
} // namespace
} // namespace raddle::fuse
