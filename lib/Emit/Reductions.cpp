//===- Reductions.cpp - Combines lanes and warps --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Reductions.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace raddle::tile;

namespace raddle::emit {

/// Combines this lane's value with that of the lane `mask` away.
Value Reductions::combineLanes(Value value, Combiner kind, int64_t mask) {
  std::array<Values, 2> sides;
  for (Value word : b.split(value, b.getI32Type()))
    for (auto [side, part] : llvm::zip(sides, threads.pairUp(word, mask)))
      side.push_back(part);
  Value first = b.joinWords(sides[0], value.getType());
  return combine(b, b.getLoc(), kind, first,
                 b.joinWords(sides[1], value.getType()));
}

/// Combines one value from each warp of the role.
Value Reductions::combineWarps(Value value, Combiner kind) {
  constexpr int64_t slotBytes = 8;
  int64_t warps = kernel.getWarps();
  if (!exchange)
    exchange = emitter.allocate(warps * slotBytes);
  auto getSlot = [&](Value number) {
    return b.add(b.add(sharedBase, b.mul(b.rem(number, warps), slotBytes)),
                 *exchange);
  };
  Values words = b.split(value, b.getI32Type());
  threads.storeShared(getSlot(warp), words, b.equal(lane, 0));
  threads.synchronizeRole();
  words =
      threads.loadShared(getSlot(lane), words, b.constant(b.getI1Type(), 1));
  value = b.joinWords(words, value.getType());
  threads.synchronizeRole();
  for (int64_t mask = 1; mask < warps; mask *= 2)
    value = combineLanes(value, kind, mask);
  return value;
}

/// NaN if one of `terms` is, and otherwise `total`.
static Value keepNaN(ThreadBuilder &b, Value total, ArrayRef<Value> terms) {
  Value found = b.constant(b.getI1Type(), 0);
  for (size_t first = 0; first < terms.size(); first += 2) {
    ArrayRef<Value> pair = terms.drop_front(first).take_front(2);
    found = b.apply<arith::OrIOp>(
        found, Value(arith::CmpFOp::create(b, arith::CmpFPredicate::UNO,
                                           pair.front(), pair.back())));
  }
  return b.select(
      found, arith::ConstantOp::create(b, b.getFloatAttr(total.getType(), NAN)),
      total);
}

void Reductions::emit(ReduceOp op) {
  Type source = op.getSource().getType();
  RegisterLayout narrow = op.getResultLayout();
  // Where keeping a NaN takes three instructions, NaNs are sought two at a
  // time.
  bool seeksNaN = !target.hasMaximum && op.getKind() != Combiner::Sum &&
                  isa<FloatType>(getElementTypeOrSelf(source));
  auto join = [&](Value total, Value term) -> Value {
    if (!total || !seeksNaN)
      return total ? combine(b, b.getLoc(), op.getKind(), total, term) : term;
    if (op.getKind() == Combiner::Max)
      return arith::MaxNumFOp::create(b, total, term,
                                      arith::FastMathFlags::nnan);
    return arith::MinNumFOp::create(b, total, term, arith::FastMathFlags::nnan);
  };
  // Four independent chains cover an instruction's latency.
  size_t count = narrow.getNumRegisters(), chains = llvm::divideCeil(4, count);
  Values totals(count), partials(count * chains);
  SmallVector<Values> terms(count);
  bool addsPairs = op.getKind() == Combiner::Sum && registers.isInPairs(source);
  Values elements = registers.getElements(op.getSource());
  SmallVector<int64_t> rows = project(source, narrow);
  for (auto [place, element] :
       llvm::enumerate(addsPairs ? registers.joinPairs(elements) : elements)) {
    int64_t row = rows[addsPairs ? 2 * place : place];
    Value &partial = partials[row * chains + terms[row].size() % chains];
    partial = join(partial, element);
    terms[row].push_back(element);
  }
  for (auto [number, partial] : llvm::enumerate(partials))
    if (partial)
      totals[number / chains] = join(totals[number / chains], partial);
  if (addsPairs)
    for (Value &total : totals) {
      Values halves = b.split(total, b.getF32Type());
      total = join(halves[0], halves[1]);
    }
  if (seeksNaN)
    for (auto [total, own] : llvm::zip(totals, terms))
      total = keepNaN(b, total, own);
  SmallVector<int64_t> masks = getLayout(source).getButterfly(narrow);
  MutableArrayRef<Value> rest = totals;
  while (masks == ArrayRef<int64_t>{16, 32} && rest.size() >= 2 &&
         threads.combineTwo(rest[0], rest[1], op.getKind()))
    rest = rest.drop_front(2);
  for (int64_t mask : masks)
    for (Value &total : rest)
      total = combineLanes(total, op.getKind(), mask);
  if (getLayout(source).splitsRows() && narrow == getLayout(source).collapse(1))
    totals.front() = combineWarps(totals.front(), op.getKind());
  registers.setElements(op, totals);
}

void Reductions::emit(SurveyOp op) {
  constexpr std::array kinds = {Combiner::Min, Combiner::Max};
  Values none;
  for (int64_t identity : {INT64_MAX, INT64_MIN})
    none.push_back(b.constant(b.getI64Type(), identity));
  Value first = b.add(getScalar(op.getBegin()), b.widen(lane));
  Value step = b.constant(b.getI64Type(), target.lanes);
  auto visit =
      scf::ForOp::create(b, first, getScalar(op.getEnd()), step, none,
                         [](OpBuilder &, Location, Value, ValueRange) {});
  b.setInsertionPointToStart(visit.getBody());
  Value term =
      emitter.evaluate(op.getRegion(), visit.getInductionVar()).front();
  Values next;
  for (auto [kind, total] : llvm::zip(kinds, visit.getRegionIterArgs()))
    next.push_back(combine(b, b.getLoc(), kind, total, term));
  scf::YieldOp::create(b, next);
  b.setInsertionPointAfter(visit);
  Values totals = visit.getResults();
  for (auto [kind, total] : llvm::zip(kinds, totals)) {
    for (int64_t mask = 1; mask < target.lanes; mask *= 2)
      total = combineLanes(total, kind, mask);
    // These become loop bounds, which must be known to be the same in a warp.
    Values words = b.split(total, b.getI32Type());
    for (Value &word : words)
      word = threads.readFirstLane(word);
    total = b.bitcast(b.join(words), total.getType());
  }
  registers.spread(op.getResults(), totals);
}

bool Reductions::select(Operation *op) {
  bool isOwn = true;
  llvm::TypeSwitch<Operation *>(op)
      .Case<ReduceOp, SurveyOp>([&](auto concrete) { emit(concrete); })
      .Default([&](Operation *) { isOwn = false; });
  return isOwn;
}

} // namespace raddle::emit
