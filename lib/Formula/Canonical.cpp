//===- Canonical.cpp - One spelling of positions and conditions -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Canonical.h"

#include "Alg/AlgOps.h"
#include "mlir/IR/Matchers.h"

#include "Formula/Formula.h"
#include "Formula/IntegerRange.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;
using enum arith::CmpIPredicate;

/// Bounds the work on conditions that share their operands many times over.
static constexpr unsigned kDeepest = 6;

//===----------------------------------------------------------------------===//
// Integers
//===----------------------------------------------------------------------===//

/// Whether it counts along some index. Bits of data stay bits.
static bool isPosition(Value value) {
  Affine sum(value);
  return sum.getRange() &&
         llvm::any_of(llvm::make_first_range(sum.terms), [](Value atom) {
           auto quotient = atom.getDefiningOp<arith::FloorDivSIOp>();
           return quotient ? isPosition(quotient.getLhs())
                           : bool(atom.getDefiningOp<alg::IndexOp>());
         });
}

static Value divide(ScalarBuilder &b, Value x, int64_t divisor) {
  return simplifyInteger(b, b.make<arith::FloorDivSIOp>(x, b.integer(divisor)));
}

/// Shifts, and masks of adjacent bits, as the arithmetic that they stand for.
static Value fromBits(ScalarBuilder &b, Operation *op) {
  constexpr int64_t longestShift = 30;
  Value x = op->getOperand(0);
  std::optional<int64_t> number = getSmallConstant(op->getOperand(1));
  if (!number)
    return {};
  auto times = [&](Value y, int64_t factor) {
    return b.make<arith::MulIOp>(y, b.integer(factor));
  };
  if (!isa<arith::AndIOp>(op)) {
    if (*number < 0 || *number > longestShift)
      return {};
    int64_t power = int64_t{1} << *number;
    if (isa<arith::ShLIOp>(op))
      return isPosition(x) || x.getDefiningOp<alg::ReadOp>() ? times(x, power)
                                                             : Value();
    return isPosition(x) ? divide(b, x, power) : Value();
  }
  unsigned low = 0, length = 0;
  if (!llvm::isShiftedMask_64(*number, low, length) || !isPosition(x) ||
      low > longestShift || (*number > 0 && low + length > longestShift))
    return {};
  auto roundDown = [&](unsigned bits) {
    return times(divide(b, x, int64_t{1} << bits), int64_t{1} << bits);
  };
  return *number < 0
             ? roundDown(low)
             : b.make<arith::SubIOp>(roundDown(low), roundDown(low + length));
}

/// `high | low` is a sum if they have no bit in common.
static Value fromJoin(ScalarBuilder &b, Operation *op) {
  for (unsigned side : {0, 1}) {
    Value high = op->getOperand(side), low = op->getOperand(1 - side);
    auto range = Affine(low).getRange();
    if (!range || range->first < 0 || !(isPosition(low) || isPosition(high)))
      continue;
    Affine sum(high);
    int64_t bits = sum.constant;
    for (int64_t factor : llvm::make_second_range(sum.terms))
      bits |= factor;
    if (llvm::bit_width<uint64_t>(range->second) <=
        llvm::countr_zero<uint64_t>(bits))
      return b.make<arith::AddIOp>(high, low);
  }
  return {};
}

static bool areOpposite(Value x, Value y) {
  Affine sum = Affine(x).add(Affine(y));
  return sum.terms.empty() && sum.constant == 0;
}

static Value takeGreater(ScalarBuilder &b, Value x, Value y) {
  return areOpposite(x, y) ? b.make<math::AbsIOp>(x)
                           : b.make<arith::MaxSIOp>(x, y);
}

std::optional<Affine> fuse::getExcess(Value condition) {
  auto compare = condition.getDefiningOp<arith::CmpIOp>();
  if (!compare || !compare.getLhs().getType().isInteger(64) ||
      !llvm::is_contained({slt, sle, sgt, sge}, compare.getPredicate()))
    return std::nullopt;
  Affine low(compare.getLhs()), high(compare.getRhs());
  if (!low.getRange() || !high.getRange())
    return std::nullopt;
  if (llvm::is_contained({sgt, sge}, compare.getPredicate()))
    std::swap(low, high);
  low.constant += llvm::is_contained({slt, sgt}, compare.getPredicate());
  return low.add(high, -1);
}

/// A choice between two integers by their order.
static Value fromChoice(ScalarBuilder &b, arith::SelectOp select) {
  Value x = select.getTrueValue(), y = select.getFalseValue();
  std::optional<Affine> excess = getExcess(select.getCondition());
  if (!excess || !Affine(x).getRange() || !Affine(y).getRange())
    return {};
  // Which of the two is taken where they are equal makes no difference.
  auto isTest = [&](Affine difference) {
    difference.add(*excess, -1);
    return difference.terms.empty() &&
           (difference.constant == 0 || difference.constant == -1);
  };
  if (areOpposite(x, y) && isTest(Affine(y)))
    return b.make<math::AbsIOp>(y);
  if (isTest(Affine(x).add(Affine(y), -1)))
    return b.make<arith::MinSIOp>(x, y);
  return isTest(Affine(y).add(Affine(x), -1)) ? takeGreater(b, x, y) : Value();
}

//===----------------------------------------------------------------------===//
// Conditions
//===----------------------------------------------------------------------===//

/// `sum == 0`, with each atom on the side where it is added.
static Value isZero(ScalarBuilder &b, const Affine &sum) {
  Affine left, right;
  for (auto [atom, factor] : sum.terms)
    (factor > 0 ? left : right).terms[atom] = std::abs(factor);
  right.constant = -sum.constant;
  return b.make<arith::CmpIOp>(eq, left.build(b), right.build(b));
}

/// Two bounds that meet are an equation.
static Value conjoin(ScalarBuilder &b, Value p, Value q) {
  std::optional<Affine> first = getExcess(p), second = getExcess(q);
  if (first && second && second->add(*first).terms.empty() &&
      second->constant == 0)
    return isZero(b, *first);
  return b.make<arith::AndIOp>(p, q);
}

static Value negate(ScalarBuilder &b, Value p, unsigned depth = 0) {
  Operation *op = p.getDefiningOp();
  if (isa_and_present<arith::CmpIOp>(op))
    return canonicalize(b, b.negate(p));
  if (depth == kDeepest || !isa_and_present<arith::AndIOp, arith::OrIOp>(op))
    return b.negate(p);
  Value x = negate(b, op->getOperand(0), depth + 1);
  Value y = negate(b, op->getOperand(1), depth + 1);
  return isa<arith::OrIOp>(op) ? conjoin(b, x, y) : b.make<arith::OrIOp>(x, y);
}

/// `low <= high`, or `<`. A greatest on the left and a least on the right stand
/// for several bounds.
static Value order(ScalarBuilder &b, arith::CmpIPredicate predicate, Value low,
                   Value high, unsigned depth = 0) {
  auto both = [&](Value low0, Value high0, Value low1, Value high1) {
    Value first = order(b, predicate, low0, high0, depth + 1);
    return conjoin(b, first, order(b, predicate, low1, high1, depth + 1));
  };
  if (depth < kDeepest / 2) {
    if (auto abs = low.getDefiningOp<math::AbsIOp>();
        abs && isPosition(abs.getOperand()))
      return both(abs.getOperand(), high,
                  Affine().add(Affine(abs.getOperand()), -1).build(b), high);
    if (auto most = low.getDefiningOp<arith::MaxSIOp>())
      return both(most.getLhs(), high, most.getRhs(), high);
    if (auto least = high.getDefiningOp<arith::MinSIOp>())
      return both(low, least.getLhs(), low, least.getRhs());
  }
  return simplifyInteger(b, b.make<arith::CmpIOp>(predicate, low, high));
}

/// `x == y`, if there is a plainer way to say it.
static Value fromEquation(ScalarBuilder &b, Value x, Value y) {
  for (auto [own, other] : {std::pair(x, y), {y, x}}) {
    Operation *op = own.getDefiningOp();
    if (isa_and_present<arith::SubIOp>(op) && matchPattern(other, m_Zero()))
      return b.make<arith::CmpIOp>(eq, op->getOperand(0), op->getOperand(1));
    if (!isa_and_present<arith::MaxSIOp, arith::MinSIOp>(op) ||
        !llvm::is_contained(op->getOperands(), other))
      continue;
    Value loser = op->getOperand(op->getOperand(0) == other ? 1 : 0);
    return isa<arith::MaxSIOp>(op) ? order(b, sle, loser, other)
                                   : order(b, sle, other, loser);
  }
  return {};
}

static Value fromComparison(ScalarBuilder &b, arith::CmpIOp op) {
  Value x = op.getLhs(), y = op.getRhs();
  arith::CmpIPredicate predicate = op.getPredicate();
  if (!x.getType().isInteger(64))
    return {};
  if (predicate == eq || predicate == ne) {
    Value same = fromEquation(b, x, y);
    return same && predicate == ne ? negate(b, same) : same;
  }
  if (predicate == sgt || predicate == sge) {
    std::swap(x, y);
    predicate = predicate == sgt ? slt : sle;
  }
  return (predicate == slt || predicate == sle) &&
                 (isa_and_present<math::AbsIOp, arith::MaxSIOp>(
                      x.getDefiningOp()) ||
                  y.getDefiningOp<arith::MinSIOp>())
             ? order(b, predicate, x, y)
             : Value();
}

/// Compares the top bits of an integer, as a fraction, with a constant: by
/// comparing the integer.
static Value fromFraction(ScalarBuilder &b, arith::CmpFOp op) {
  using enum arith::CmpFPredicate;
  constexpr int64_t largestExact = 1 << 24;
  arith::CmpFPredicate predicate = op.getPredicate();
  bool isFlipped = getReal(op.getLhs()).has_value();
  std::optional<float> limit = getReal(op->getOperand(isFlipped ? 0 : 1));
  auto scaled =
      op->getOperand(isFlipped ? 1 : 0).getDefiningOp<arith::MulFOp>();
  auto convert =
      scaled ? scaled.getLhs().getDefiningOp<arith::SIToFPOp>() : nullptr;
  auto shift =
      convert ? convert.getIn().getDefiningOp<arith::ShRSIOp>() : nullptr;
  if (!shift || !limit || !std::isfinite(*limit) || !isWord(shift.getLhs()) ||
      !llvm::is_contained({OLT, OLE, OGT, OGE}, predicate))
    return {};
  int exponent = 0;
  float unit = getReal(scaled.getRhs()).value_or(0);
  int64_t bits = getSmallConstant(shift.getRhs()).value_or(-1);
  if (std::frexp(unit, &exponent) != 0.5F || std::abs(exponent) > 64 ||
      bits < 0 || bits > 32 || findRange(shift).second > largestExact)
    return {};
  bool keepsBelow = (predicate == OLT || predicate == OLE) != isFlipped;
  bool isStrict = predicate == OLT || predicate == OGT;
  double count = static_cast<double>(*limit) / unit;
  double first =
      keepsBelow == isStrict ? std::ceil(count) : std::floor(count) + 1;
  Value least = b.integer(
      static_cast<int64_t>(std::clamp<double>(first, 0, largestExact + 1))
      << bits);
  return simplifyInteger(
      b, b.make<arith::CmpIOp>(keepsBelow ? slt : sge, shift.getLhs(), least));
}

static Value canonicalizeCondition(ScalarBuilder &b, Operation *op) {
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return fromFraction(b, compare);
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return fromComparison(b, compare);
  if (auto both = dyn_cast<arith::AndIOp>(op))
    return conjoin(b, both.getLhs(), both.getRhs());
  if (auto flip = dyn_cast<arith::XOrIOp>(op);
      flip && matchPattern(flip.getRhs(), m_One()))
    return negate(b, flip.getLhs());
  auto select = dyn_cast<arith::SelectOp>(op);
  if (!select)
    return {};
  Value p = select.getCondition(), x = select.getTrueValue(),
        y = select.getFalseValue();
  if (matchPattern(x, m_Constant())) {
    p = negate(b, p);
    std::swap(x, y);
  }
  if (matchPattern(y, m_Zero()))
    return conjoin(b, p, x);
  return matchPattern(y, m_One()) ? b.make<arith::OrIOp>(negate(b, p), x)
                                  : Value();
}

static Value canonicalizeInteger(ScalarBuilder &b, Operation *op) {
  if (isa<arith::ShLIOp, arith::ShRSIOp, arith::AndIOp>(op))
    return fromBits(b, op);
  if (isa<arith::OrIOp>(op))
    return fromJoin(b, op);
  if (auto most = dyn_cast<arith::MaxSIOp>(op))
    return takeGreater(b, most.getLhs(), most.getRhs());
  auto select = dyn_cast<arith::SelectOp>(op);
  return select ? fromChoice(b, select) : Value();
}

Value fuse::canonicalize(ScalarBuilder &b, Value value) {
  Operation *op = value.getDefiningOp();
  Value plainer;
  if (op && value.getType().isInteger(1))
    plainer = canonicalizeCondition(b, op);
  else if (op && value.getType().isInteger(64))
    plainer = canonicalizeInteger(b, op);
  return plainer ? plainer : value;
}
