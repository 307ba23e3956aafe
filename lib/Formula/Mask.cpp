//===- Mask.cpp - The conditions that keep a term -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Mask.h"

#include "IntegerRange.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

void Mask::add(Value condition) {
  SmallVector<Value> pending = {condition};
  DenseSet<Value> seen;
  while (!pending.empty()) {
    Value part = pending.pop_back_val();
    if (!part || matchPattern(part, m_One()) || !seen.insert(part).second)
      continue;
    if (auto both = part.getDefiningOp<arith::AndIOp>())
      pending.append({both.getRhs(), both.getLhs()});
    else
      insert(part);
  }
}

bool Mask::includes(const Mask &other) const {
  return llvm::all_of(other, [&](Value part) { return contains(part); });
}

Mask Mask::without(const Mask &other) const {
  Mask rest = *this;
  rest.set_subtract(other);
  return rest;
}

Value Mask::liftFrom(ScalarBuilder &b, arith::SelectOp select,
                     Predicate isIdentity) {
  if (isIdentity(select.getFalseValue())) {
    add(select.getCondition());
    return select.getTrueValue();
  }
  if (!isIdentity(select.getTrueValue()))
    return {};
  add(b.negate(select.getCondition()));
  return select.getFalseValue();
}

static Value liftFromFactors(ScalarBuilder &b, Value term, Mask &mask,
                             DenseMap<Value, Value> &done) {
  if (Value known = done.lookup(term))
    return known;
  Operation *op = term.getDefiningOp();
  Value result = term;
  if (matchPattern(term, m_AnyZeroFloat())) {
    // It may be all that folding has left of a select.
    mask.add(b.boolean(false));
  } else if (auto select = dyn_cast_if_present<arith::SelectOp>(op)) {
    if (Value kept = mask.liftFrom(b, select, isZero))
      result = liftFromFactors(b, kept, mask, done);
  } else if (size_t factors = getFactors(op).size()) {
    SmallVector<Value> operands = op->getOperands();
    for (Value &operand : MutableArrayRef(operands).take_front(factors))
      operand = liftFromFactors(b, operand, mask, done);
    if (!llvm::equal(operands, op->getOperands()))
      result = b.remake(op, operands);
  }
  return done[term] = result;
}

Value Mask::liftFromFactors(ScalarBuilder &b, Value term) {
  DenseMap<Value, Value> done;
  return ::liftFromFactors(b, term, *this, done);
}

Value Mask::build(ScalarBuilder &b) const {
  Value all;
  for (Value part : *this)
    all = all ? b.make<arith::AndIOp>(all, part) : part;
  return all;
}

Value Mask::apply(ScalarBuilder &b, Value value, Value otherwise) const {
  return empty() ? value : b.select(build(b), value, otherwise);
}

/// How much `value` grows when `index` grows by 1, if it is a plain sum.
static std::optional<int64_t> getStep(alg::FreeIndices &free, Value value,
                                      Value index) {
  if (!free.dependsOn(value, index))
    return 0;
  if (value == index)
    return 1;
  Operation *op = value.getDefiningOp();
  if (!isa<arith::AddIOp, arith::SubIOp>(op))
    return std::nullopt;
  bool inLeft = free.dependsOn(op->getOperand(0), index);
  if (inLeft && free.dependsOn(op->getOperand(1), index))
    return std::nullopt;
  std::optional<int64_t> step =
      getStep(free, op->getOperand(inLeft ? 0 : 1), index);
  return step && !inLeft && isa<arith::SubIOp>(op) ? -*step : step;
}

/// `x - y`, cut to where adding a position cannot wrap.
static Value subtractSaturating(ScalarBuilder &b, Value x, Value y) {
  Value difference = b.make<arith::SubIOp>(x, y);
  if (!mayBeVast(x) && !mayBeVast(y))
    return difference;
  Value least = b.integer(-kVast), most = b.integer(kVast);
  Value isNegative = b.less(x, y);
  Value wraps =
      b.make<arith::XOrIOp>(isNegative, b.less(difference, b.integer(0)));
  difference =
      b.make<arith::MinSIOp>(b.make<arith::MaxSIOp>(difference, least), most);
  return b.select(wraps, b.select(isNegative, least, most), difference);
}

namespace {
/// The condition `low + gap <= high`, in which `low - high` moves by `step`
/// with the index.
struct Bound {
  Value low, high;
  int64_t gap = 0, step = 0;
};
} // namespace

static std::optional<Bound> matchBound(alg::FreeIndices &free, Value condition,
                                       Value index) {
  using enum arith::CmpIPredicate;
  auto compare = condition.getDefiningOp<arith::CmpIOp>();
  if (!compare ||
      !llvm::is_contained({slt, sle, sgt, sge}, compare.getPredicate()))
    return std::nullopt;
  Value low = compare.getLhs(), high = compare.getRhs();
  if (llvm::is_contained({sgt, sge}, compare.getPredicate()))
    std::swap(low, high);
  std::optional<int64_t> below = getStep(free, low, index);
  std::optional<int64_t> above = getStep(free, high, index);
  if (!below || !above || std::abs(*below) + std::abs(*above) != 1)
    return std::nullopt;
  return Bound{low, high,
               llvm::is_contained({slt, sgt}, compare.getPredicate()) ? 1 : 0,
               *below - *above};
}

/// Whether `side` adds `index` to something that could make the sum wrap.
static bool mayWrapAlong(alg::FreeIndices &free, Value side, Value index) {
  return free.dependsOn(side, index) && mayBeVast(side);
}

std::pair<Value, Value> Mask::bound(ScalarBuilder &b, alg::FreeIndices &free,
                                    Value index) const {
  Value zero = b.integer(0), first = zero;
  Value last = b.make<arith::SubIOp>(getSize(b, index), b.integer(1));
  for (Value part : *this) {
    std::optional<Bound> bound = matchBound(free, part, index);
    if (!bound)
      continue;
    Value low = substitute(b, free, bound->low, {{index, zero}});
    Value high = substitute(b, free, bound->high, {{index, zero}});
    Value excess = b.make<arith::AddIOp>(subtractSaturating(b, low, high),
                                         b.integer(bound->gap));
    if (bound->step > 0)
      last = b.make<arith::MinSIOp>(last, b.make<arith::SubIOp>(zero, excess));
    else
      first = b.make<arith::MaxSIOp>(first, excess);
  }
  return {first, last};
}

/// What is left of a sum without its terms of the size of a position. Null if
/// that depends on `index`.
static Value dropPositions(ScalarBuilder &b, alg::FreeIndices &free, Value sum,
                           Value index, unsigned depth = 0) {
  constexpr unsigned deepest = 8;
  if (free.get(sum).empty())
    return sum;
  if (!mayBeVast(sum))
    return b.integer(0);
  Operation *op = sum.getDefiningOp();
  if (depth == deepest ||
      !isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op) ||
      (isa<arith::MulIOp>(op) &&
       !matchPattern(op->getOperand(1), m_Constant())))
    return free.dependsOn(sum, index) ? Value() : sum;
  auto rest = llvm::map_to_vector(op->getOperands(), [&](Value term) {
    return dropPositions(b, free, term, index, depth + 1);
  });
  return llvm::is_contained(rest, Value()) ? Value() : b.remake(op, rest);
}

Value Mask::findWrap(ScalarBuilder &b, alg::FreeIndices &free,
                     Value index) const {
  Value wraps;
  for (Value part : *this) {
    if (auto flip = part.getDefiningOp<arith::XOrIOp>())
      part = flip.getLhs();
    auto compare = part.getDefiningOp<arith::CmpIOp>();
    if (!compare || !free.dependsOn(part, index))
      continue;
    for (Value side : compare->getOperands()) {
      Value base = mayBeVast(side) ? dropPositions(b, free, side, index) : side;
      if (!base || base == side)
        continue;
      Value least = b.integer(-kVast), most = b.integer(kVast);
      for (Value end : {b.integer(0), b.make<arith::SubIOp>(getSize(b, index),
                                                            b.integer(1))}) {
        Value reached = substitute(b, free, side, {{index, end}});
        for (auto [high, low] : {std::pair(base, reached), {reached, base}}) {
          Value here =
              b.make<arith::AndIOp>(b.less(most, high), b.less(low, least));
          wraps = wraps ? b.make<arith::OrIOp>(wraps, here) : here;
        }
      }
    }
  }
  return wraps;
}

Value Mask::count(ScalarBuilder &b, alg::FreeIndices &free, Value index) const {
  Mask invariant;
  for (Value part : *this) {
    if (!free.dependsOn(part, index)) {
      invariant.insert(part);
      continue;
    }
    std::optional<Bound> bound = matchBound(free, part, index);
    if (!bound || mayWrapAlong(free, bound->low, index) ||
        mayWrapAlong(free, bound->high, index))
      return {};
  }
  auto [first, last] = bound(b, free, index);
  Value zero = b.integer(0);
  Value length =
      b.make<arith::AddIOp>(b.make<arith::SubIOp>(last, first), b.integer(1));
  return invariant.apply(b, b.select(b.less(last, first), zero, length), zero);
}

Value Mask::keepsAny(ScalarBuilder &b, alg::FreeIndices &free, Value index,
                     function_ref<Value(Value)> reduceMax) const {
  if (Value kept = count(b, free, index))
    return b.less(b.integer(0), kept);
  return b.less(b.real(0), reduceMax(b.real(1)));
}
