//===- Prover.cpp - Checks what fusion derives ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Prover.h"

#include "Trials.h"
#include "mlir/IR/Matchers.h"

#include <z3++.h>

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

/// In Z3's own units of work, so that the answer never depends on the machine.
static constexpr unsigned kWorkLimit = 2'000'000;

namespace {

/// A quotient of polynomials, so that equality needs no division.
struct Ratio {
  z3::expr above, below;

  Ratio operator-() const { return {-above, below}; }
  Ratio operator+(const Ratio &other) const {
    return {above * other.below + other.above * below, below * other.below};
  }
  Ratio operator*(const Ratio &other) const {
    return {above * other.above, below * other.below};
  }
  z3::expr isNegative() const { return above * below < 0; }
  z3::expr equals(const Ratio &other) const {
    return above * other.below - other.above * below == 0;
  }
};

/// The number coefficient * 2^exponent. Multiplying these applies the one law
/// of exp2 that a repair may use: 2^a * 2^b = 2^(a + b).
struct Real {
  Ratio coefficient;
  std::optional<Ratio> exponent;
};

class Translator {
public:
  Translator(z3::context &context, ArrayRef<Value> atoms,
             ArrayRef<Value> assumed)
      : context(context), atoms(atoms), assumed(assumed) {}

  z3::expr equal(Value a, Value b) {
    Real x = get(a), y = get(b);
    Ratio zero = whole(context.real_val(0));
    return x.coefficient.equals(y.coefficient) &&
           x.exponent.value_or(zero).equals(y.exponent.value_or(zero));
  }

  z3::expr less(Value a, Value b) {
    Ratio x = getRatio(a);
    return (x + -getRatio(b)).isNegative();
  }

  z3::expr getTruth(Value condition) {
    Operation *op = condition.getDefiningOp();
    if (APInt fixed; matchPattern(condition, m_ConstantInt(&fixed)))
      return context.bool_val(fixed.getBoolValue());
    if (isa_and_present<arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op)) {
      z3::expr a = getTruth(op->getOperand(0)), b = getTruth(op->getOperand(1));
      return isa<arith::AndIOp>(op)  ? a && b
             : isa<arith::OrIOp>(op) ? a || b
                                     : a != b;
    }
    // A comparison of reals is known by its answers for -1, 0 and 1 against 0.
    auto real = dyn_cast_if_present<arith::CmpFOp>(op);
    auto integer = dyn_cast_if_present<arith::CmpIOp>(op);
    if (!real &&
        (!integer || integer.getPredicate() >= arith::CmpIPredicate::ult))
      return symbol(condition).isNegative();
    auto answer = [&](int sign) {
      return context.bool_val(
          real ? arith::applyCmpPredicate(real.getPredicate(),
                                          APFloat(static_cast<float>(sign)),
                                          APFloat(0.F))
               : arith::applyCmpPredicate(integer.getPredicate(),
                                          APInt(64, sign, /*isSigned=*/true),
                                          APInt(64, 0)));
    };
    Value a = op->getOperand(0), b = op->getOperand(1);
    z3::expr below = less(a, b);
    return z3::ite(below, answer(-1),
                   z3::ite(less(b, a), answer(1), answer(0)));
  }

private:
  Ratio whole(const z3::expr &number) { return {number, context.real_val(1)}; }

  /// An arbitrary number, but always the same one for one value.
  Ratio symbol(Value value) {
    unsigned number = symbols.try_emplace(value, symbols.size()).first->second;
    return whole(context.real_const(("x" + std::to_string(number)).c_str()));
  }

  Ratio getRatio(Value value) {
    Real real = get(value);
    return real.exponent ? symbol(value) : real.coefficient;
  }

  Real get(Value value) {
    if (auto found = known.find(value); found != known.end())
      return found->second;
    Real real = translate(value);
    known.try_emplace(value, real);
    return real;
  }

  static Real multiply(const Real &a, const Real &b) {
    Real product{a.coefficient * b.coefficient,
                 a.exponent ? a.exponent : b.exponent};
    if (a.exponent && b.exponent)
      product.exponent = *a.exponent + *b.exponent;
    return product;
  }

  static Ratio choose(const z3::expr &condition, const Ratio &a,
                      const Ratio &b) {
    return {z3::ite(condition, a.above, b.above),
            z3::ite(condition, a.below, b.below)};
  }

  Real translate(Value value) {
    Operation *op = value.getDefiningOp();
    if (!op || llvm::is_contained(atoms, value))
      return {symbol(value)};
    // 149 decimal places hold any f32 exactly.
    if (std::optional<float> x = getReal(value); x && std::isfinite(*x)) {
      std::array<char, 256> digits;
      std::snprintf(digits.data(), digits.size(), "%.149f", double{*x});
      return {whole(context.real_val(digits.data()))};
    }

    auto real = [&](unsigned n) { return get(op->getOperand(n)); };
    auto ratio = [&](unsigned n) { return getRatio(op->getOperand(n)); };
    // Over the reals nothing rounds, and no bound guards against overflow.
    if (isa<arith::ExtFOp, arith::TruncFOp>(op) ||
        (isa<arith::MaximumFOp>(op) &&
         getReal(op->getOperand(1)) == -kLargest) ||
        (isa<arith::MinimumFOp>(op) && getReal(op->getOperand(1)) == kLargest))
      return real(0);
    if (isa<math::Exp2Op>(op))
      return {whole(context.real_val(1)), ratio(0)};
    if (isa<arith::NegFOp, math::AbsFOp>(op)) {
      auto [x, exponent] = real(0);
      return {isa<math::AbsFOp>(op) ? choose(x.isNegative(), -x, x) : -x,
              exponent};
    }
    if (isa<arith::AddFOp, arith::SubFOp>(op)) {
      Ratio a = ratio(0), b = ratio(1);
      return {a + (isa<arith::SubFOp>(op) ? -b : b)};
    }
    if (isa<math::FmaOp>(op)) {
      Ratio a = ratio(0), b = ratio(1);
      return {a * b + ratio(2)};
    }
    if (isa<arith::MulFOp, arith::DivFOp>(op)) {
      Real a = real(0), b = real(1);
      if (isa<arith::DivFOp>(op)) {
        std::swap(b.coefficient.above, b.coefficient.below);
        if (b.exponent)
          b.exponent = -*b.exponent;
      }
      return multiply(a, b);
    }
    if (auto select = dyn_cast<arith::SelectOp>(op)) {
      if (llvm::is_contained(assumed, select.getCondition()))
        return real(1);
      if (llvm::is_contained(atoms, select.getCondition())) {
        Ratio a = ratio(1), b = ratio(2);
        return {choose(getTruth(select.getCondition()), a, b)};
      }
      auto compare = select.getCondition().getDefiningOp<arith::CmpFOp>();
      if (compare && compare.getPredicate() == arith::CmpFPredicate::OEQ &&
          getReal(compare.getRhs()) == kInfinity)
        return real(2);
      if (compare && compare.getPredicate() == arith::CmpFPredicate::OLT &&
          getReal(compare.getRhs()) == 0.F) {
        Ratio sign = getRatio(compare.getLhs()), a = ratio(1), b = ratio(2);
        return {choose(sign.isNegative(), a, b)};
      }
    }
    return {symbol(value)};
  }

  z3::context &context;
  ArrayRef<Value> atoms, assumed;
  DenseMap<Value, Real> known;
  DenseMap<Value, unsigned> symbols;
};

} // namespace

static bool prove(ArrayRef<Value> atoms, ArrayRef<Value> assumed,
                  function_ref<z3::expr(Translator &)> claim) {
  z3::context context;
  context.set_enable_exceptions(false);
  z3::params expand(context);
  expand.set("som", true);
  z3::solver solver = (z3::with(z3::tactic(context, "simplify"), expand) &
                       z3::tactic(context, "qfnra-nlsat"))
                          .mk_solver();
  solver.set("rlimit", kWorkLimit);
  solver.set("ctrl_c", false); // Z3 would swallow the signal.
  Translator translator(context, atoms, assumed);
  solver.add(!claim(translator));
  return solver.check() == z3::unsat;
}

bool fuse::proveEqual(Value a, Value b, ArrayRef<Value> atoms,
                      ArrayRef<Value> assumed) {
  return prove(atoms, assumed,
               [&](Translator &reals) { return reals.equal(a, b); });
}

/// A repair is a factor, built without x, so it distributes over the sum.
static llvm::Error proveRepair(ScalarBuilder &b, const Anchor &anchor) {
  Anchor::Position from = anchor.locateAnywhere(b, b.unknown());
  Anchor::Position to = anchor.locateAnywhere(b, b.unknown());
  Value x = b.unknown(), repair = anchor.repair(b, from, to);
  if (!proveEqual(b.mul(anchor.weigh(b, x, from), repair),
                  anchor.weigh(b, x, to)))
    return llvm::createStringError(
        "Z3 did not prove that the repair turns an old weight into a new one");
  return llvm::Error::success();
}

llvm::Error fuse::checkAnchor(ScalarBuilder &b, const Anchor &anchor) {
  if (llvm::Error error = proveRepair(b, anchor))
    return error;
  return tryAnchor(b, anchor);
}

llvm::Error fuse::checkTie(ScalarBuilder &b, const Tie &tie) {
  alg::ReduceOp extreme = tie.extreme;
  auto any = [&] { return b.unknown({}, extreme.getType()); };
  TieLaw law = {extreme.getKind(), any(), any(), any()};
  law.atOnce = tie.test(b, law.term, law.to);
  Value early = tie.test(b, law.term, law.from);
  law.inSteps = b.make<arith::AndIOp>(early, tie.test(b, law.from, law.to));

  bool holds = prove({}, {}, [&](Translator &reals) {
    Value low = law.term, high = law.to;
    if (law.kind == alg::ReduceKind::Min)
      std::swap(low, high);
    return reals.less(law.from, low) || reals.less(high, law.from) ||
           reals.getTruth(law.atOnce) == reals.getTruth(law.inSteps);
  });
  if (!holds)
    return llvm::createStringError(
        "Z3 did not prove that the condition keeps only ties");
  return tryTie(law);
}

llvm::Error fuse::checkMoment(ScalarBuilder &b, const Moment &moment,
                              Value written) {
  auto anyPair = [&]() -> Moment::Pair {
    Value first = b.unknown();
    return {first, moment.isSquare() ? first : b.unknown()};
  };
  auto anySums = [&]() -> Moment::Sums {
    return {b.unknown(), anyPair(), b.unknown()};
  };
  auto list = [](const Moment::Sums &sums) {
    return std::array{sums.count, sums.residues[0], sums.residues[1],
                      sums.product};
  };
  auto add = [&](const Moment::Sums &p, const Moment::Sums &q) -> Moment::Sums {
    return {b.add(p.count, q.count),
            {b.add(p.residues[0], q.residues[0]),
             b.add(p.residues[1], q.residues[1])},
            b.add(p.product, q.product)};
  };
  Moment::Pair from = anyPair(), to = anyPair();
  auto shift = [&](const Moment::Sums &sums) {
    return moment.shift(b, sums, from, to);
  };

  // The shift moves one term, and distributes over sums. Moved to the written
  // centres, a term is the written one.
  Moment::Sums one = moment.weigh(b, from, moment.terms);
  Moment::Sums p = anySums(), q = anySums();
  SmallVector<std::tuple<Value, Value>> claims = {
      {written, b.mul(moment.shift(b, one, from, moment.centres).product,
                      moment.scale)}};
  llvm::append_range(
      claims,
      llvm::zip(list(shift(one)), list(moment.weigh(b, to, moment.terms))));
  llvm::append_range(
      claims, llvm::zip(list(shift(add(p, q))), list(add(shift(p), shift(q)))));
  Value atoms[] = {moment.terms[0], moment.terms[1], moment.centres[0],
                   moment.centres[1]};
  bool holds = prove(atoms, {}, [&](Translator &reals) {
    z3::expr all = reals.equal(written, written);
    for (auto [left, right] : claims)
      all = all && reals.equal(left, right);
    return all;
  });
  if (!holds)
    return llvm::createStringError("Z3 did not prove the shift of the centres");
  return tryMoment(b, moment);
}

llvm::Error fuse::checkOffset(ScalarBuilder &b, const Offset &offset) {
  SmallVector<Value> atoms, from, to;
  llvm::SmallDenseMap<Value, std::array<Value, 2>> extremes;
  for (const Offset::Term &term : offset.terms) {
    if (term.kind && !extremes.contains(term.x))
      extremes[term.x] = {b.unknown(), b.unknown()};
    atoms.push_back(term.x);
    from.push_back(extremes.lookup(term.x)[0]);
    to.push_back(extremes.lookup(term.x)[1]);
  }
  Value weight = offset.weigh(b, from);
  Value whole = b.add(weight, offset.finish(b, from));
  Value moved = b.add(weight, offset.shift(b, from, to));
  if (!proveEqual(offset.factor, whole, atoms) ||
      !proveEqual(moved, offset.weigh(b, to), atoms))
    return llvm::createStringError("Z3 did not prove the shift of the offset");
  return tryOffset(b);
}
