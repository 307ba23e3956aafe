//===- BoxTest.cpp - A mask over a box of positions -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "BoxTest.h"

#include "Formula/IntegerRange.h"
#include "Subscripts.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

#include <map>

using namespace mlir;

namespace raddle::tile {

using Step = BoxTest::Step;
using enum Step::Kind;

/// A table with finer rows than this is not worth a test for each.
constexpr int64_t leastRowGrain = 32, mostGrain = 1024;
/// Bounds the test of a long hash.
constexpr size_t mostSteps = 400;

int64_t applyStep(Step::Kind kind, int64_t a, int64_t b) {
  auto x = static_cast<uint64_t>(a), y = static_cast<uint64_t>(b);
  switch (kind) {
  case Add:
    return static_cast<int64_t>(x + y);
  case Subtract:
    return static_cast<int64_t>(x - y);
  case Multiply:
    return static_cast<int64_t>(x * y);
  case Divide:
    return llvm::divideFloorSigned(a, b);
  case Min:
    return std::min(a, b);
  case Max:
    return std::max(a, b);
  default:
    return a < b ? 1 : 0;
  }
}

/// Whether a test takes the bounds of `op`, and not its value.
static bool takesBounds(alg::BoundedOp op, BoxTest::Depth depth) {
  return depth != BoxTest::AllData &&
         (depth != BoxTest::Summaries ||
          !op.getValue().getDefiningOp<alg::BoundedOp>());
}

namespace {

/// Numbers of steps. The bounds hold where `isSound` does, which it does not if
/// something may have wrapped.
struct Interval {
  int64_t least, greatest, isSound;
  /// Of its magnitude.
  int bits;
};

class TestWriter {
public:
  TestWriter(BoxTest &test, Formula &formula, Value row, Value column)
      : test(test), formula(formula), row(row), column(column) {}

  Interval get(Value value) {
    if (auto found = known.find(value); found != known.end())
      return found->second;
    Interval own = compute(value);
    if (value.getType().isInteger(1))
      own = {both(own.least, own.isSound),
             either(own.greatest, negate(own.isSound)), yes, 1};
    return known[value] = own;
  }

  int64_t both(int64_t a, int64_t b) {
    return a == yes             ? b
           : b == yes           ? a
           : a == no || b == no ? no
                                : make(Min, a, b);
  }

private:
  int64_t make(Step::Kind kind, int64_t a = 0, int64_t b = 0,
               Value value = {}) {
    if (kind >= Add && isConstant(a) && isConstant(b))
      return make(Constant, applyStep(kind, test.steps[a].a, test.steps[b].a));
    if ((kind == Min || kind == Max) && a == b)
      return a;
    auto [entry, isNew] = made.try_emplace(
        {kind, a, b, value.getAsOpaquePointer()}, test.steps.size());
    if (isNew)
      test.steps.push_back({kind, a, b, value});
    return entry->second;
  }

  bool isConstant(int64_t step) const {
    return test.steps[step].kind == Constant;
  }
  int64_t negate(int64_t a) { return make(Subtract, yes, a); }
  int64_t either(int64_t a, int64_t b) {
    return a == no                ? b
           : b == no              ? a
           : a == yes || b == yes ? yes
                                  : make(Max, a, b);
  }
  Interval negate(Interval x) {
    return {negate(x.greatest), negate(x.least), x.isSound, 1};
  }
  /// `a` where `truth` holds, and otherwise `b`. Wrapping cancels.
  int64_t choose(int64_t truth, int64_t a, int64_t b) {
    return make(Add, b, make(Multiply, truth, make(Subtract, a, b)));
  }
  Interval unknown() const { return {no, yes, no, 1}; }

  /// `x`, which is sound only where it has at most so many bits.
  Interval fit(Interval x, int bits) {
    if (x.bits <= bits)
      return x;
    int64_t limit = int64_t{1} << bits;
    int64_t fits = both(make(Less, make(Constant, -limit), x.least),
                        make(Less, x.greatest, make(Constant, limit)));
    return {x.least, x.greatest, both(x.isSound, fits), bits};
  }

  Interval add(Interval x, Interval y, bool subtracts) {
    x = fit(x, 61), y = fit(y, 61);
    if (subtracts)
      std::swap(y.least, y.greatest);
    Step::Kind kind = subtracts ? Subtract : Add;
    return {make(kind, x.least, y.least), make(kind, x.greatest, y.greatest),
            both(x.isSound, y.isSound), std::max(x.bits, y.bits) + 1};
  }

  Interval multiply(Interval x, Interval y) {
    x = fit(x, std::max(62 - y.bits, 31)), y = fit(y, 62 - x.bits);
    int64_t first = make(Multiply, x.least, y.least);
    Interval product = {first, first, both(x.isSound, y.isSound),
                        x.bits + y.bits};
    for (int64_t a : {x.least, x.greatest})
      for (int64_t b : {y.least, y.greatest}) {
        product.least = make(Min, product.least, make(Multiply, a, b));
        product.greatest = make(Max, product.greatest, make(Multiply, a, b));
      }
    return product;
  }

  Interval divide(Interval x, Interval divisor) {
    if (divisor.least != divisor.greatest)
      return unknown();
    int64_t positive = make(Max, divisor.least, yes);
    return {
        make(Divide, x.least, positive), make(Divide, x.greatest, positive),
        both(both(x.isSound, divisor.isSound), make(Less, no, divisor.least)),
        x.bits};
  }

  Interval remainder(Interval x, Interval divisor) {
    Interval quotient = divide(x, divisor);
    // Past a multiple of the divisor, it may be anything.
    int64_t wraps = make(Less, quotient.least, quotient.greatest);
    int64_t base = make(Multiply, quotient.least, divisor.least);
    return {choose(wraps, no, make(Subtract, x.least, base)),
            choose(wraps, make(Subtract, divisor.least, yes),
                   make(Subtract, x.greatest, base)),
            quotient.isSound, divisor.bits};
  }

  Interval pick(Step::Kind extreme, Interval x, Interval y) {
    return {make(extreme, x.least, y.least),
            make(extreme, x.greatest, y.greatest), both(x.isSound, y.isSound),
            std::max(x.bits, y.bits)};
  }

  Interval select(Interval truth, Interval x, Interval y) {
    auto bound = [&](Step::Kind extreme, int64_t a, int64_t b) {
      return choose(truth.least, a,
                    choose(truth.greatest, make(extreme, a, b), b));
    };
    return {bound(Min, x.least, y.least), bound(Max, x.greatest, y.greatest),
            both(x.isSound, y.isSound), std::max(x.bits, y.bits)};
  }

  Interval less(Interval x, Interval y) {
    return {make(Less, x.greatest, y.least), make(Less, x.least, y.greatest),
            both(x.isSound, y.isSound), 1};
  }

  Interval differ(Interval x, Interval y) {
    return pick(Max, less(x, y), less(y, x));
  }

  Interval compare(arith::CmpIPredicate predicate, Interval x, Interval y) {
    switch (predicate) {
      using enum arith::CmpIPredicate;
    case slt:
      return less(x, y);
    case sgt:
      return less(y, x);
    case sge:
      return negate(less(x, y));
    case sle:
      return negate(less(y, x));
    case ne:
      return differ(x, y);
    case eq:
      return negate(differ(x, y));
    default:
      return unknown();
    }
  }

  Interval constant(int64_t value) {
    int64_t step = make(Constant, value);
    return {step, step, yes, countBits(value)};
  }

  static int countBits(int64_t value) {
    return 65 - static_cast<int>(APInt(64, value, true).getNumSignBits());
  }

  Interval leaf(Value value, Step::Kind least, Step::Kind greatest) {
    auto [low, high] = fuse::findRange(value);
    return {make(least, 0, 0, value), make(greatest, 0, 0, value), yes,
            std::max(countBits(low), countBits(high))};
  }

  bool isSteady(Value value, Value index, int64_t grain) {
    return !index || !formula.free.dependsOn(value, index) ||
           (grain != BoxTest::anyLength &&
            findTrend(formula, value, index, grain).is(Trend::Constant));
  }

  /// Whether any warp could compute it from a row and a column.
  bool isAtHand(Value value) {
    return !formula.involvesReduction(value) &&
           llvm::all_of(formula.free.get(value), [&](Value index) {
             return index == row || index == column || !isReduced(index);
           });
  }

  Interval compute(Value value) {
    if (APInt number; matchPattern(value, m_ConstantInt(&number)))
      return constant(number.getBitWidth() == 1 ? number.getZExtValue()
                                                : number.getSExtValue());
    if (test.steps.size() > mostSteps)
      return unknown();
    // The loop that is tested is no longer than 32 bits allow.
    if (value == column)
      return {make(FirstColumn), make(LastColumn), yes, 32};
    if (value == row)
      return leaf(value, FirstRow, LastRow);
    bool isKnown = isAtHand(value);
    if (isKnown && isSteady(value, row, test.rowGrain) &&
        isSteady(value, column, test.columnGrain))
      return leaf(value, AtCorner, AtCorner);
    Operation *op = value.getDefiningOp();
    Interval own = op ? combine(op) : unknown();
    if (own.isSound == no && isKnown && !formula.free.dependsOn(value, column))
      return leaf(value, Least, Greatest);
    return own;
  }

  /// The divisor, if `op` is a remainder; otherwise null.
  static Value matchRemainder(arith::SubIOp op) {
    auto product = op.getRhs().getDefiningOp<arith::MulIOp>();
    auto quotient = product
                        ? product.getLhs().getDefiningOp<arith::FloorDivSIOp>()
                        : nullptr;
    return quotient && quotient.getLhs() == op.getLhs() &&
                   quotient.getRhs() == product.getRhs()
               ? product.getRhs()
               : Value();
  }

  Interval combine(Operation *op) {
    if (!llvm::all_of(op->getOperandTypes(), llvm::IsaPred<IntegerType>))
      return unknown();
    auto x = [&] { return get(op->getOperand(0)); };
    auto y = [&] { return get(op->getOperand(1)); };
    bool isLogic = op->getResult(0).getType().isInteger(1);
    APInt right;
    bool isFixed = op->getNumOperands() == 2 &&
                   matchPattern(op->getOperand(1), m_ConstantInt(&right));
    return llvm::TypeSwitch<Operation *, Interval>(op)
        .Case([&](arith::AddIOp) { return add(x(), y(), false); })
        .Case([&](arith::SubIOp own) {
          Value divisor = matchRemainder(own);
          return divisor ? remainder(x(), get(divisor)) : add(x(), y(), true);
        })
        .Case([&](arith::MulIOp) { return multiply(x(), y()); })
        .Case([&](arith::FloorDivSIOp) { return divide(x(), y()); })
        .Case([&](arith::ShRSIOp) {
          return isFixed && right.ult(62)
                     ? divide(x(), constant(int64_t{1} << right.getZExtValue()))
                     : unknown();
        })
        .Case([&](arith::MinSIOp) {
          return isLogic ? unknown() : pick(Min, x(), y());
        })
        .Case([&](arith::MaxSIOp) {
          return isLogic ? unknown() : pick(Max, x(), y());
        })
        .Case([&](math::AbsIOp) {
          return pick(Max, pick(Max, x(), add(constant(0), x(), true)),
                      constant(0));
        })
        .Case([&](arith::AndIOp) {
          if (isLogic)
            return pick(Min, x(), y());
          return isFixed && right.isMask() && right.isIntN(62)
                     ? remainder(x(), constant(right.getSExtValue() + 1))
                     : unknown();
        })
        .Case([&](arith::OrIOp) {
          return isLogic ? pick(Max, x(), y()) : unknown();
        })
        .Case([&](arith::XOrIOp) {
          return isLogic ? differ(x(), y()) : unknown();
        })
        .Case([&](arith::ExtUIOp) { return x(); })
        .Case([&](alg::BoundedOp own) -> Interval {
          if (test.depth == BoxTest::AllData &&
              !isSteady(own, row, test.rowGrain))
            return leaf(own, Least, Greatest);
          if (!takesBounds(own, test.depth))
            return x();
          Interval low = y(), high = get(own.getGreatest());
          return {low.least, high.greatest, both(low.isSound, high.isSound),
                  low.bits};
        })
        .Case([&](arith::SelectOp own) {
          return select(x(), y(), get(own.getFalseValue()));
        })
        .Case([&](arith::CmpIOp own) {
          return own.getLhs().getType().isInteger(64) ||
                         arith::CmpIPredicate::ne >= own.getPredicate()
                     ? compare(own.getPredicate(), x(), y())
                     : unknown();
        })
        .Default([&](Operation *) { return unknown(); });
  }

  BoxTest &test;
  Formula &formula;
  Value row, column;
  DenseMap<Value, Interval> known;
  std::map<std::tuple<Step::Kind, int64_t, int64_t, const void *>, int64_t>
      made;

public:
  const int64_t no = make(Constant, 0), yes = make(Constant, 1);
};
} // namespace

/// The longest runs of `index` over which `read` takes one element.
static int64_t findGrain(Formula &formula, Value read, Value index) {
  if (!index || !formula.free.dependsOn(read, index))
    return BoxTest::anyLength;
  int64_t grain = mostGrain;
  while (!findTrend(formula, read, index, grain).is(Trend::Constant))
    grain /= 2;
  return grain;
}

BoxTest::BoxTest(Formula &formula, ArrayRef<Value> conditions, Value row,
                 Value column, Depth depth)
    : depth(depth) {
  SetVector<Value> inputs(llvm::from_range,
                          depth == NoData ? ArrayRef<Value>() : conditions);
  for (size_t next = 0; next < inputs.size(); ++next) {
    Value input = inputs[next];
    Operation *op = input.getDefiningOp();
    if (!op || !formula.free.dependsOn(input, column))
      continue;
    if (!isa<alg::ReadOp>(op)) {
      OperandRange operands = op->getOperands();
      if (auto bounded = dyn_cast<alg::BoundedOp>(op))
        operands = takesBounds(bounded, depth) ? operands.drop_front()
                                               : operands.take_front();
      inputs.insert_range(operands);
      continue;
    }
    if (int64_t rows = findGrain(formula, input, row); rows >= leastRowGrain) {
      rowGrain = std::min(rowGrain, rows);
      columnGrain = std::min(columnGrain, findGrain(formula, input, column));
    }
  }
  TestWriter writer(*this, formula, row, column);
  keepsAll = keepsSome = writer.yes;
  for (Value condition : conditions) {
    Interval truth = writer.get(condition);
    keepsAll = writer.both(keepsAll, truth.least);
    keepsSome = writer.both(keepsSome, truth.greatest);
  }
}

} // namespace raddle::tile
