//===- Intervals.cpp - Folds over intervals -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The fold over an interval is joined from at most three parts: the rest of its
// first block, the blocks between, and the start of its last. A difference of
// two prefixes would lose its bits to large terms that lie before it.
//
//===----------------------------------------------------------------------===//

#include "Formula/Affine.h"
#include "Formula/Digits.h"
#include "Formula/Mask.h"
#include "Formula/Stages.h"
#include "Linear.h"
#include "Simplify.h"
#include "llvm/ADT/SetOperations.h"

using namespace mlir;

namespace raddle::fuse {

/// The length of a block. Shorter folds cost little however they are done.
constexpr int64_t kBlock = 128;

namespace {
/// The positions from `begin` up to `end` that pass `rest`. Null is no bound.
struct Interval {
  Value begin, end;
  Mask rest;
};
} // namespace

/// Nothing unless many folds of `term` differ, and only by two such bounds.
static std::optional<Interval> findInterval(Expander &b, const Mask &mask,
                                            Value term, Value index) {
  using enum arith::CmpIPredicate;
  if (!b.free.dependsOn(term, index) || b.setting.getSize(index) < 4 * kBlock)
    return std::nullopt;
  Interval interval;
  alg::IndexSet runs;
  for (Value condition : mask) {
    if (llvm::set_is_subset(b.free.get(condition), b.free.get(term))) {
      interval.rest.insert(condition);
      continue;
    }
    auto compare = condition.getDefiningOp<arith::CmpIOp>();
    if (!compare ||
        !llvm::is_contained({slt, sle, sgt, sge}, compare.getPredicate()) ||
        Mask(condition).findWrap(b, b.free, index))
      return std::nullopt;
    // As `gap < 0`.
    Affine gap;
    int64_t sign =
        llvm::is_contained({slt, sle}, compare.getPredicate()) ? 1 : -1;
    gap.add(Affine(compare.getLhs()), sign)
        .add(Affine(compare.getRhs()), -sign);
    gap.constant -=
        llvm::is_contained({sle, sge}, compare.getPredicate()) ? 1 : 0;
    int64_t factor = gap.getFactor(index);
    Value &bound = factor > 0 ? interval.end : interval.begin;
    gap.terms.erase(index);
    if (std::abs(factor) != 1 || bound ||
        !llvm::all_of(gap.terms.keys(), [](Value atom) {
          return isa_and_present<alg::IndexOp, alg::SizeOp>(
              atom.getDefiningOp());
        }))
      return std::nullopt;
    gap.constant += factor > 0 ? 0 : 1;
    bound = Affine().add(gap, -factor).build(b);
    runs.set_union(b.free.get(bound));
  }
  runs.set_subtract(b.free.get(term));
  if (b.setting.count(runs.getArrayRef()) < kBlock)
    return std::nullopt;
  return interval;
}

static SmallVector<Value> getOtherIndices(Expander &b, Value term,
                                          Value index) {
  alg::IndexSet others = b.free.get(term);
  others.remove(index);
  return orderLike(b, others, term);
}

static Value readAt(Expander &b, Value tensor, ValueRange first,
                    ValueRange others) {
  return b.read(tensor, llvm::to_vector(llvm::concat<Value>(first, others)));
}

void formPrefix(Expander &b, alg::ReduceOp reduce) {
  if (reduce.isArg() || reduce.getIndices().size() != 1 || !reduce.getMask() ||
      reduce.getOperandType() ||
      llvm::none_of(findInputs(reduce.getValue()),
                    [](Value x) { return x.getDefiningOp<alg::ReadOp>(); }))
    return;
  b.setInsertionPoint(reduce);
  b.free = {};
  Value index = reduce.getIndices().front(), term = reduce.getValue();
  std::optional<Interval> interval =
      findInterval(b, Mask(reduce.getMask()), term, index);
  if (!interval || (interval->begin && interval->end) ||
      b.free.get(term).size() >= kMostAxes)
    return;

  b.startAt(reduce);
  bool reverse = !interval->end;
  Value none = getIdentity(b, reduce.getKind(), reduce.getType());
  SmallVector<Value> others = getOtherIndices(b, term, index);
  alg::ScanOp scan = makeScan(b, index, others, none, reverse, [&](Value old) {
    return combine(b, reduce.getKind(), old,
                   interval->rest.apply(b, term, none));
  });
  // The last position that is taken, and the first that is not.
  Value one = b.integer(1),
        last = reverse ? interval->begin : b.minus(interval->end, one);
  for (auto [position, result] :
       {std::pair(last, scan.getAfter()[0]),
        std::pair(reverse ? b.minus(last, one) : interval->end,
                  scan.getBefore()[0])})
    if (Value own = simplifyInteger(b, position);
        own.getDefiningOp<alg::IndexOp>() &&
        getSizeExpr(own) == getSizeExpr(index))
      return reduce.replaceAllUsesWith(readAt(b, result, own, others));

  // Other positions are read from memory.
  if (isExpanded(scan, b.free))
    return;
  last = reverse
             ? b.make<arith::MaxSIOp>(last, b.integer(0))
             : b.make<arith::MinSIOp>(last, b.minus(getSize(b, index), one));
  reduce.replaceAllUsesWith(
      b.select(b.isInside(last, getSizeExpr(index)),
               readAt(b, scan.getAfter()[0], last, others), none));
}

namespace {
/// The tables of one fold, whose blocks have `offset` for a border.
class Tables {
public:
  using Join = function_ref<Value(Value, Value)>;

  Tables(Expander &b, Value term, Value index, Value none, Join join,
         int64_t offset)
      : b(b), none(none), join(join), shift(b.integer(kBlock - offset)),
        others(getOtherIndices(b, term, index)) {
    Attribute count =
        alg::makeSize(alg::SizeOperator::Add,
                      Digits::countGroups(getSizeExpr(index), kBlock), 2);
    Value block = b.index("block", count), other = b.index("other", count),
          first = b.index("first", kBlock), last = b.index("last", kBlock);
    Value position = b.minus(b.plus(b.times(block, kBlock), first), shift);
    Value own = b.select(b.isInside(position, getSizeExpr(index)),
                         moveTo(b, index, position)(term), none);
    // From each position up to the block's end, and up to each of its others.
    Value toEnd = foldBack(own, first, {block}, nullptr).second;
    Value within =
        foldBack(own, first, {block, last}, b.less(first, last)).second;
    Value whole = moveTo(b, first, b.integer(0))(toEnd);
    Value across = foldBack(whole, block, {other}, b.less(block, other)).first;

    Value place = b.index(
        "place", alg::makeSize(alg::SizeOperator::Multiply, count, kBlock));
    auto flatten = [&](Value value, Value member) {
      return b.substitute(value, {{block, b.quotient(place, kBlock)},
                                  {member, b.remainder(place, kBlock)}});
    };
    rests = store(flatten(toEnd, first), {place});
    near = store(flatten(within, last), {place, first});
    between = store(across, {other, block});
  }

  Value fold(Value begin, Value end) {
    begin = simplifyInteger(b, b.plus(begin, shift));
    end = simplifyInteger(b, b.plus(end, shift));
    Value first = simplifyInteger(b, b.quotient(begin, kBlock)),
          last = simplifyInteger(b, b.quotient(end, kBlock));
    Value far = join(join(readAt(b, between, others, {last, first}),
                          readAt(b, near, others, {end, b.integer(0)})),
                     readAt(b, rests, others, begin));
    Value close =
        readAt(b, near, others, {end, b.minus(begin, b.times(last, kBlock))});
    return b.select(b.less(first, last), far,
                    isZero(none) ? close
                                 : b.select(b.equal(first, last), close, none));
  }

private:
  /// The fold from each position on, without that position and with it.
  std::pair<Value, Value> foldBack(Value term, Value index,
                                   ArrayRef<Value> more, Value mask) {
    auto axes = llvm::to_vector(llvm::concat<const Value>(others, more));
    alg::ScanOp scan =
        makeScan(b, index, axes, none, /*reverse=*/true, [&](Value old) {
          return join(old, mask ? b.select(mask, term, none) : term);
        });
    return {readAt(b, scan.getBefore()[0], index, axes),
            readAt(b, scan.getAfter()[0], index, axes)};
  }

  Value store(Value value, ArrayRef<Value> last) {
    return b.store(value,
                   llvm::to_vector(llvm::concat<const Value>(others, last)));
  }

  Expander &b;
  Value none;
  Join join;
  Value shift;
  SmallVector<Value> others;
  Value rests, near, between;
};
} // namespace

bool tabulateIntervals(Expander &b, alg::ScanOp scan) {
  Recurrence recurrence = ScanImporter(b, scan).recurrence;
  Recurrence::State &state = recurrence.states.front();
  auto select = state.next.getDefiningOp<arith::SelectOp>();
  if (!select || select.getFalseValue() != state.old ||
      isStateful(select.getCondition()))
    return false;
  state.next = select.getTrueValue();
  std::optional<Line> step = Line::findStep(b, recurrence);
  if (!step || !matchPattern(step->keeps, m_One()))
    return false;
  Type type = state.old.getType();
  Value unit = step->getUnit(b, type), index = recurrence.index;
  if (step->term && step->scale != unit)
    return false;
  Value term = step->term ? step->term : step->scale,
        none = step->term ? getIdentity(b, step->kind, type) : unit;
  auto join = [&](Value x, Value y) {
    return step->term ? combine(b, step->kind, x, y) : step->times(b, x, y);
  };
  std::optional<Interval> interval =
      findInterval(b, Mask(select.getCondition()), term, index);
  if (!interval || b.free.get(term).size() + 2 > kMostAxes)
    return false;

  Value size = getSize(b, index), zero = b.integer(0);
  auto clamp = [&](Value bound, Value otherwise) {
    return bound ? b.make<arith::MinSIOp>(b.make<arith::MaxSIOp>(bound, zero),
                                          size)
                 : otherwise;
  };
  std::array<std::optional<Tables>, 2> tables;
  for (ScanRead read : findReads(scan)) {
    Value begin = clamp(interval->begin, zero),
          end = clamp(interval->end, size);
    // Blocks follow the reader's position, so that a tile stays within one.
    int64_t offset = (read.kind == ScanRead::After) != recurrence.reverse;
    if (read.kind != ScanRead::Final) {
      Value own = b.plus(index, b.integer(offset));
      if (recurrence.reverse)
        begin = interval->begin ? b.make<arith::MaxSIOp>(begin, own) : own;
      else
        end = interval->end ? b.make<arith::MinSIOp>(end, own) : own;
    }
    if (!tables[offset])
      tables[offset].emplace(b, interval->rest.apply(b, term, none), index,
                             none, join, offset);
    Value folded = tables[offset]->fold(begin, end);
    read.replaceWith(b, state.init == none ? folded : join(state.init, folded));
  }
  return true;
}

} // namespace raddle::fuse
