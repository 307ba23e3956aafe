//===- Floats.cpp - Float arithmetic, in f32 ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Arithmetic.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;
using arith::CmpFPredicate;

namespace raddle::importer {
namespace {

/// The functions that a formula lacks, in terms of those it has. Upstream's
/// expansions of them cancel near 0, or need the bits of a float.
class Functions {
public:
  explicit Functions(FormulaBuilder &b) : b(b) {}

  /// Null if `op` is none of them.
  Value apply(Operation *op, ValueRange operands) {
    Value x = operands.front();
    return llvm::TypeSwitch<Operation *, Value>(op)
        .Case([&](math::IsNaNOp) { return b.isNan(x); })
        .Case([&](math::IsInfOp) {
          return b.compare(CmpFPredicate::OEQ, abs(x), b.real(HUGE_VAL));
        })
        .Case([&](math::IsFiniteOp) { return isBelow(x, HUGE_VAL); })
        .Case([&](math::RoundOp) { return roundAway(x); })
        .Case([&](math::Log10Op) {
          return times(b.make<math::LogOp>(x), std::numbers::log10e);
        })
        .Case([&](math::TanOp) {
          Value sine = b.make<math::SinOp>(x);
          return div(sine, b.make<math::CosOp>(x));
        })
        .Case([&](math::CbrtOp) {
          return signOf(x, b.make<math::PowFOp>(abs(x), b.real(1.0 / 3)));
        })
        .Case([&](math::ExpM1Op) { return expm1(x); })
        .Case([&](math::Log1pOp) { return log1p(x); })
        .Case([&](math::SinhOp) { return sinh(x); })
        .Case([&](math::CoshOp) {
          Value half = halfExp(abs(x));
          return add(half, div(b.real(0.25), half));
        })
        .Case([&](math::AtanOp) { return atan2(x, b.real(1)); })
        .Case([&](math::Atan2Op) { return atan2(x, operands[1]); })
        .Case([&](math::AsinOp) { return atan2(x, otherLeg(x)); })
        .Case([&](math::AcosOp) { return atan2(otherLeg(x), x); })
        .Case([&](math::ErfcOp) { return erfc(x); })
        .Case([&](math::AsinhOp) { return signOf(x, asinh(abs(x))); })
        .Case([&](math::AcoshOp) {
          return times(asinh(sqrt(times(plus(x, -1), 0.5))), 2);
        })
        .Case([&](math::AtanhOp) {
          Value up = log1p(x);
          return times(sub(up, log1p(b.make<arith::NegFOp>(x))), 0.5);
        })
        .Default([](Operation *) { return Value(); });
  }

  /// A small whole power is a product, which fusion can see into.
  Value power(Value x, Value exponent) {
    float n = getReal(exponent).value_or(0);
    if (n != std::floor(n) || n < 1 || n > 4)
      return b.make<math::PowFOp>(x, exponent);
    return n == 1 ? x : mul(power(x, b.real(n - 1)), x);
  }

private:
  Value add(Value x, Value y) { return b.make<arith::AddFOp>(x, y); }
  Value sub(Value x, Value y) { return b.make<arith::SubFOp>(x, y); }
  Value mul(Value x, Value y) { return b.make<arith::MulFOp>(x, y); }
  Value div(Value x, Value y) { return b.make<arith::DivFOp>(x, y); }
  Value plus(Value x, double y) { return add(x, b.real(y)); }
  Value times(Value x, double y) { return mul(x, b.real(y)); }
  Value abs(Value x) { return b.make<math::AbsFOp>(x); }
  Value sqrt(Value x) { return b.make<math::SqrtOp>(x); }
  Value signOf(Value x, Value size) {
    return b.make<math::CopySignOp>(size, x);
  }
  Value isBelow(Value x, double limit) {
    Value size = abs(x);
    return b.compare(CmpFPredicate::OLT, size, b.real(limit));
  }
  Value nearZero(Value x, double limit, Value near, Value far) {
    return b.make<arith::SelectOp>(isBelow(x, limit), near, far);
  }
  /// The coefficients start with the highest.
  Value series(Value x, ArrayRef<double> coefficients) {
    Value sum = b.real(coefficients.front());
    for (double coefficient : coefficients.drop_front())
      sum = plus(mul(sum, x), coefficient);
    return sum;
  }

  Value roundAway(Value x) {
    Value whole = b.make<math::TruncOp>(x);
    Value next = add(whole, signOf(x, b.real(1)));
    return nearZero(sub(x, whole), 0.5, whole, next);
  }

  Value expm1(Value x) {
    Value near = mul(x, series(x, {1 / 40320.0, 1 / 5040.0, 1 / 720.0,
                                   1 / 120.0, 1 / 24.0, 1 / 6.0, 1 / 2.0, 1}));
    return nearZero(x, 0.5, near, plus(b.make<math::ExpOp>(x), -1));
  }

  /// Near 0 it is 2 atanh(x / (x + 2)).
  Value log1p(Value x) {
    Value s = div(x, plus(x, 2));
    Value near = mul(s, series(mul(s, s), {2 / 13.0, 2 / 11.0, 2 / 9.0, 2 / 7.0,
                                           2 / 5.0, 2 / 3.0, 2}));
    return nearZero(x, 0.5, near, b.make<math::LogOp>(plus(x, 1)));
  }

  /// exp(x) / 2, which is finite for a little longer than exp(x).
  Value halfExp(Value x) {
    return b.make<math::Exp2Op>(plus(times(x, std::numbers::log2e), -1));
  }

  Value sinh(Value x) {
    Value near = mul(x, series(mul(x, x), {1 / 362880.0, 1 / 5040.0, 1 / 120.0,
                                           1 / 6.0, 1}));
    Value half = halfExp(abs(x));
    return nearZero(x, 1, near, signOf(x, sub(half, div(b.real(0.25), half))));
  }

  /// For x >= 0. Where the square could overflow, it is log(2x).
  Value asinh(Value x) {
    Value square = mul(x, x);
    Value near = log1p(add(x, div(square, plus(sqrt(plus(square, 1)), 1))));
    return nearZero(x, 0x1p20, near,
                    plus(b.make<math::LogOp>(x), std::numbers::ln2));
  }

  /// sqrt(1 - x * x).
  Value otherLeg(Value x) {
    Value less = sub(b.real(1), x);
    return sqrt(mul(less, plus(x, 1)));
  }

  /// Where `test` holds, `whole - part`.
  Value reflect(Value test, double whole, Value part) {
    return b.make<arith::SelectOp>(test, sub(b.real(whole), part), part);
  }

  Value atan2(Value y, Value x) {
    Value rise = abs(y), run = abs(x);
    Value low = b.make<arith::MinimumFOp>(rise, run);
    Value high = b.make<arith::MaximumFOp>(rise, run);
    // Two zeros have a ratio of 0, and two infinities of 1.
    Value isDiagonal = b.compare(CmpFPredicate::OEQ, low, high);
    Value diagonal = nearZero(low, 0x1p-149, low, b.real(1));
    Value t = b.make<arith::SelectOp>(isDiagonal, diagonal, div(low, high));
    // Halving the angle twice leaves a tangent below 0.2.
    for (int halvings = 0; halvings < 2; ++halvings)
      t = div(t, plus(sqrt(plus(mul(t, t), 1)), 1));
    Value angle =
        mul(t, series(mul(t, t), {4 / 9.0, -4 / 7.0, 4 / 5.0, -4 / 3.0, 4}));
    angle = reflect(b.compare(CmpFPredicate::OGT, rise, run),
                    std::numbers::pi / 2, angle);
    return signOf(y, reflect(hasSignBit(x), std::numbers::pi, angle));
  }

  Value hasSignBit(Value x) {
    Value sign = signOf(x, b.real(1));
    return b.compare(CmpFPredicate::OLT, sign, b.real(0));
  }

  /// The series is a least-squares fit of erfc(x) exp(x * x) / t up to x = 10,
  /// where erfc underflows.
  Value erfc(Value x) {
    Value t = div(b.real(2), plus(abs(x), 2));
    Value scaled =
        mul(t, series(t, {0.0129303008, -0.126387037, 0.435376322, -0.677372408,
                          0.426342567, -0.100484728, 0.226106806, 0.238560609,
                          0.282863194, 0.282064357}));
    Value tail = mul(scaled, b.make<math::ExpOp>(times(mul(x, x), -1)));
    return reflect(hasSignBit(x), 2, tail);
  }

  FormulaBuilder &b;
};

} // namespace

Value roundTo(FormulaBuilder &b, Value x, Type type) {
  auto narrow = cast<FloatType>(type);
  if (narrow.getWidth() >= 32)
    return x;
  if (narrow.getWidth() == 8) {
    double largest =
        APFloat::getLargest(narrow.getFloatSemantics()).convertToDouble();
    x = b.make<arith::MaximumFOp>(x, b.real(-largest));
    x = b.make<arith::MinimumFOp>(x, b.real(largest));
  }
  return b.make<arith::ExtFOp>(b.getF32Type(),
                               b.make<arith::TruncFOp>(type, x));
}

Scalar multiply(FormulaBuilder &b, const Scalar &x, const Scalar &y) {
  Scalar product = b.make<arith::MulFOp>(x.value, y.value);
  if (x.narrow == y.narrow)
    product.factors = x.narrow;
  return product;
}

/// A product plus `select(c, 0, -inf)` as `select(c, product, -inf)`, whose
/// hidden tiles can be skipped; or null. Only a hidden NaN or +inf tells them
/// apart.
static Value applyAdditiveMask(FormulaBuilder &b, Value scores, Value bias) {
  auto select = bias.getDefiningOp<arith::SelectOp>();
  if (!select || b.getDepth(select.getCondition()) == 0)
    return {};
  Value product = scores;
  while (isa_and_present<arith::MulFOp, arith::DivFOp, arith::AddFOp,
                         arith::ExtFOp, arith::TruncFOp, math::TanhOp>(
      product.getDefiningOp()))
    product = product.getDefiningOp()->getOperand(0);
  if (!product.getDefiningOp<alg::ReduceOp>())
    return {};

  Scalar kept = select.getCondition();
  Value shown = select.getTrueValue(), hidden = select.getFalseValue();
  if (getReal(hidden) == 0) {
    std::swap(shown, hidden);
    kept = b.negate(kept);
  }
  if (getReal(shown) != 0 || getReal(hidden) != -HUGE_VALF)
    return {};
  return b.select(kept, scores, hidden).value;
}

static Value importSum(FormulaBuilder &b, Value x, Value y) {
  if (Value masked = applyAdditiveMask(b, x, y))
    return masked;
  if (Value masked = applyAdditiveMask(b, y, x))
    return masked;
  return b.make<arith::AddFOp>(x, y);
}

static std::optional<Scalar> importConversion(FormulaBuilder &b, Operation *op,
                                              const Scalar &x) {
  Type from = getElementTypeOrSelf(op->getOperand(0));
  Type f32 = b.getF32Type(), i64 = b.getI64Type();
  if (isa<arith::ExtFOp>(op))
    return x;
  if (auto narrowing = dyn_cast<arith::TruncFOp>(op)) {
    constexpr auto nearest = arith::RoundingMode::to_nearest_even;
    if (narrowing.getRoundingmode().value_or(nearest) != nearest)
      return std::nullopt;
    return x;
  }
  if (isa<arith::SIToFPOp>(op))
    return b.make<arith::SIToFPOp>(f32, b.get(extend(b, x, from, true)));
  if (isa<arith::UIToFPOp>(op))
    return b.make<arith::UIToFPOp>(
        f32, b.get(from.isInteger(1) ? x : extend(b, x, from, false)));
  Type to = op->getResult(0).getType();
  if (isa<arith::FPToUIOp>(op) && getWidth(to) == 64)
    return b.make<arith::FPToUIOp>(i64, x.value);
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op))
    return wrap(b, b.make<arith::FPToSIOp>(i64, x.value), to);
  return std::nullopt;
}

std::optional<Scalar> importFloatOp(FormulaBuilder &b, Operation *op,
                                    ArrayRef<Scalar> operands) {
  if (isa<CastOpInterface>(op))
    return importConversion(b, op, operands[0]);
  SmallVector<Value> values;
  for (const Scalar &operand : operands)
    values.push_back(b.get(operand));

  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return b.compare(compare.getPredicate(), values[0], values[1]);
  if (isa<arith::AddFOp>(op))
    return importSum(b, values[0], values[1]);
  if (isa<arith::MulFOp>(op))
    return multiply(b, operands[0], operands[1]);
  if (isa<arith::SubFOp, arith::DivFOp, arith::RemFOp, arith::NegFOp,
          arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp,
          arith::MinNumFOp, math::AbsFOp, math::CopySignOp, math::FmaOp,
          math::FloorOp, math::CeilOp, math::TruncOp, math::RoundEvenOp,
          math::ExpOp, math::Exp2Op, math::LogOp, math::Log2Op, math::SqrtOp,
          math::RsqrtOp, math::TanhOp, math::ErfOp, math::SinOp, math::CosOp>(
          op))
    return b.makeLike(op, values);
  if (isa<math::ClampFOp>(op))
    return b.make<arith::MinimumFOp>(
        b.make<arith::MaximumFOp>(values[0], values[1]), values[2]);
  if (isa<math::FPowIOp>(op))
    values[1] = b.make<arith::SIToFPOp>(
        b.getF32Type(),
        b.get(extend(b, operands[1], op->getOperand(1).getType(), true)));
  if (isa<math::PowFOp, math::FPowIOp>(op))
    return Functions(b).power(values[0], values[1]);
  if (Value value = Functions(b).apply(op, values))
    return value;
  return std::nullopt;
}

} // namespace raddle::importer
