//===- Prover.cpp - Checks what fusion derives ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Prover.h"

#include "Evaluate.h"
#include "Formula.h"
#include "llvm/Support/FormatVariadic.h"

#include <z3++.h>

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

//===----------------------------------------------------------------------===//
// Over the reals
//===----------------------------------------------------------------------===//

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
    if (isa<arith::ExtFOp, arith::TruncFOp>(op))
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
      auto compare = select.getCondition().getDefiningOp<arith::CmpFOp>();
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

bool fuse::proveEqual(Value a, Value b, ArrayRef<Value> atoms,
                      ArrayRef<Value> assumed) {
  z3::context context;
  context.set_enable_exceptions(false);
  z3::params expand(context);
  expand.set("som", true);
  z3::solver solver = (z3::with(z3::tactic(context, "simplify"), expand) &
                       z3::tactic(context, "qfnra-nlsat"))
                          .mk_solver();
  solver.set("rlimit", kWorkLimit);
  solver.add(!Translator(context, atoms, assumed).equal(a, b));
  return solver.check() == z3::unsat;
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

//===----------------------------------------------------------------------===//
// In f32
//===----------------------------------------------------------------------===//

namespace {

/// A sweep with one term in each block, beside the formula as written.
class Trial {
public:
  Trial(ScalarBuilder &b, const Anchor &anchor)
      : anchor(anchor), x(b.unknown()), oldExtreme(b.unknown()),
        extreme(b.unknown()), watched(anchor.watch(b, x)),
        written(anchor.buildExample(b, x, extreme)),
        identity(*getReal(getIdentity(b, anchor.getKind(), b.getF32Type()))) {
    Anchor::Position to = anchor.locate(b, extreme);
    weight = anchor.weigh(b, x, to);
    repair = anchor.repair(b, anchor.locate(b, oldExtreme), to);
    scale = b.mul(anchor.restore(b, to), anchor.finishExample(b, extreme));
  }

  /// Tries every way to go on from `terms`, which left this state.
  llvm::Error extend(float reached, float sum) {
    if (llvm::Error error = compare(reached, sum))
      return error;
    if (terms.size() == kLongest)
      return llvm::Error::success();
    for (std::optional<float> term : kTerms) {
      Evaluator step(kAnySlope);
      step.set(x, term.value_or(identity));
      float next = term ? fold(reached, step.get(watched)) : reached;
      step.set(oldExtreme, reached);
      step.set(extreme, next);
      float added =
          term || anchor.weighsIdentityAsZero() ? step.get(weight) : 0;
      terms.push_back(term);
      if (llvm::Error error = extend(next, sum * step.get(repair) + added))
        return error;
      terms.pop_back();
    }
    return llvm::Error::success();
  }

  llvm::Error run() { return extend(identity, 0); }

private:
  static constexpr size_t kLongest = 3;
  static constexpr float kAnySlope = 1.5;
  static constexpr std::optional<float> kTerms[] = {
      std::nullopt, 0.F,
      1.F,          -3.F,
      1.234e12F,    -3e38F,
      3e38F,        kInfinity,
      -kInfinity,   std::numeric_limits<float>::quiet_NaN()};

  float fold(float a, float b) const {
    if (std::isnan(b))
      return b;
    return identity < 0 ? std::max(a, b) : std::min(a, b);
  }

  llvm::Error compare(float reached, float sum) const {
    float expected = 0, actual = sum;
    for (std::optional<float> term : terms) {
      if (!term)
        continue;
      Evaluator end(kAnySlope);
      end.set(x, *term);
      end.set(extreme, reached);
      expected += end.get(written);
      actual = sum * end.get(scale);
    }
    if (std::isnan(expected) ? std::isnan(actual)
                             : std::abs(actual - expected) < 1e-3F)
      return llvm::Error::success();
    auto shown = llvm::map_range(terms, [](std::optional<float> term) {
      return term ? llvm::formatv("{0:e1}", *term).str() : "removed";
    });
    return llvm::createStringError(llvm::formatv(
        "in f32 the repair gives {0} and not {1} for the terms {2}", actual,
        expected, llvm::join(shown, ", ")));
  }

  const Anchor &anchor;
  Value x, oldExtreme, extreme, watched, written, weight, repair, scale;
  float identity;
  SmallVector<std::optional<float>> terms;
};

} // namespace

llvm::Error fuse::checkAnchor(ScalarBuilder &b, const Anchor &anchor) {
  if (llvm::Error error = proveRepair(b, anchor))
    return error;
  return Trial(b, anchor).run();
}
