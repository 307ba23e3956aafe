//===- Floats.cpp - Float arithmetic, in f32 or f64 -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Arithmetic.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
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
  Functions(FormulaBuilder &b, Type type) : b(b), type(type) {}

  /// Null if `op` is none of them.
  Value apply(Operation *op, ValueRange operands) {
    Value x = operands.front();
    return llvm::TypeSwitch<Operation *, Value>(op)
        .Case([&](math::IsNaNOp) { return b.isNan(x); })
        .Case([&](math::IsInfOp) {
          return b.compare(CmpFPredicate::OEQ, abs(x), real(HUGE_VAL));
        })
        .Case([&](math::IsFiniteOp) { return isBelow(x, HUGE_VAL); })
        .Case([&](math::RoundOp) { return roundAway(x); })
        .Case([&](math::TanOp) {
          Value sine = b.make<math::SinOp>(x);
          return div(sine, b.make<math::CosOp>(x));
        })
        .Case([&](math::SinhOp) { return sinh(x); })
        .Case([&](math::CoshOp) {
          Value half = halfExp(abs(x));
          return add(half, div(real(0.25), half));
        })
        .Case([&](math::AtanOp) { return atan2(x, real(1)); })
        .Case([&](math::Atan2Op) { return atan2(x, operands[1]); })
        .Case([&](math::AsinOp) { return atan2(x, otherLeg(x)); })
        .Case([&](math::AcosOp) { return atan2(otherLeg(x), x); })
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
    APFloat known(0.0);
    double n = matchPattern(exponent, m_ConstantFloat(&known))
                   ? known.convertToDouble()
                   : 0;
    if (n != std::floor(n) || n < 1 || n > 4)
      return b.make<math::PowFOp>(x, exponent);
    return n == 1 ? x : mul(power(x, real(n - 1)), x);
  }

private:
  Value real(double x) { return b.real(x, type); }
  Value log1p(Value x) { return b.make<math::Log1pOp>(x); }
  Value add(Value x, Value y) { return b.make<arith::AddFOp>(x, y); }
  Value sub(Value x, Value y) { return b.make<arith::SubFOp>(x, y); }
  Value mul(Value x, Value y) { return b.make<arith::MulFOp>(x, y); }
  Value div(Value x, Value y) { return b.make<arith::DivFOp>(x, y); }
  Value plus(Value x, double y) { return add(x, real(y)); }
  Value times(Value x, double y) { return mul(x, real(y)); }
  Value abs(Value x) { return b.make<math::AbsFOp>(x); }
  Value sqrt(Value x) { return b.make<math::SqrtOp>(x); }
  Value signOf(Value x, Value size) {
    return b.make<math::CopySignOp>(size, x);
  }
  Value isBelow(Value x, double limit) {
    Value size = abs(x);
    return b.compare(CmpFPredicate::OLT, size, real(limit));
  }
  Value nearZero(Value x, double limit, Value near, Value far) {
    return b.make<arith::SelectOp>(isBelow(x, limit), near, far);
  }

  Value roundAway(Value x) {
    Value whole = b.make<math::TruncOp>(x);
    Value next = add(whole, signOf(x, real(1)));
    return nearZero(sub(x, whole), 0.5, whole, next);
  }

  /// exp(x) / 2, which is finite for a little longer than exp(x).
  Value halfExp(Value x) {
    Value root = b.make<math::ExpOp>(times(x, 0.5));
    return mul(times(root, 0.5), root);
  }

  Value sinh(Value x) {
    Value grown = b.make<math::ExpM1Op>(x);
    Value near = times(add(grown, div(grown, plus(grown, 1))), 0.5);
    Value half = halfExp(abs(x));
    return nearZero(x, 1, near, signOf(x, sub(half, div(real(0.25), half))));
  }

  /// For x >= 0. Where the square could overflow, it is log(2x).
  Value asinh(Value x) {
    Value square = mul(x, x);
    Value near = log1p(add(x, div(square, plus(sqrt(plus(square, 1)), 1))));
    return nearZero(x, 0x1p28, near,
                    plus(b.make<math::LogOp>(x), std::numbers::ln2));
  }

  /// sqrt(1 - x * x).
  Value otherLeg(Value x) {
    Value less = sub(real(1), x);
    return sqrt(mul(less, plus(x, 1)));
  }

  /// Where `test` holds, `whole - part`.
  Value reflect(Value test, double whole, Value part) {
    return b.make<arith::SelectOp>(test, sub(real(whole), part), part);
  }

  Value atan2(Value y, Value x) {
    Value rise = abs(y), run = abs(x);
    Value low = b.make<arith::MinimumFOp>(rise, run);
    Value high = b.make<arith::MaximumFOp>(rise, run);
    // Two zeros have a ratio of 0, and two infinities of 1.
    Value isDiagonal = b.compare(CmpFPredicate::OEQ, low, high);
    Value diagonal = b.make<arith::SelectOp>(
        b.compare(CmpFPredicate::OEQ, low, real(0)), low, real(1));
    Value t = b.make<arith::SelectOp>(isDiagonal, diagonal, div(low, high));
    // Halving the angle twice leaves a tangent below 0.2.
    for (int halvings = 0; halvings < 2; ++halvings)
      t = div(t, plus(sqrt(plus(mul(t, t), 1)), 1));
    int odd = type.isF64() ? 23 : 9;
    Value series = real(4.0 / odd);
    while ((odd -= 2) > 0)
      series = sub(real(4.0 / odd), mul(series, mul(t, t)));
    Value angle = mul(t, series);
    angle = reflect(b.compare(CmpFPredicate::OGT, rise, run),
                    std::numbers::pi / 2, angle);
    return signOf(y, reflect(hasSignBit(x), std::numbers::pi, angle));
  }

  Value hasSignBit(Value x) {
    Value sign = signOf(x, real(1));
    return b.compare(CmpFPredicate::OLT, sign, real(0));
  }

  FormulaBuilder &b;
  Type type;
};

} // namespace

Value roundTo(FormulaBuilder &b, Value x, Type type) {
  auto narrow = cast<FloatType>(type);
  if (narrow.getWidth() == 8) {
    double largest =
        APFloat::getLargest(narrow.getFloatSemantics()).convertToDouble();
    x = b.make<arith::MaximumFOp>(x, b.real(-largest));
    x = b.make<arith::MinimumFOp>(x, b.real(largest));
  }
  return b.make<arith::ExtFOp>(b.getF32Type(),
                               b.make<arith::TruncFOp>(type, x));
}

Value convert(FormulaBuilder &b, Value x, Type type) {
  type = b.getComputedType(type);
  if (x.getType() == type)
    return x;
  if (APFloat known(0.0); matchPattern(x, m_ConstantFloat(&known)))
    return b.real(known.convertToDouble(), type);
  return type.isF64() ? b.make<arith::ExtFOp>(type, x)
                      : b.make<arith::TruncFOp>(type, x);
}

/// Adds the factors of `x` to those of `product`.
static void addFactors(Scalar &product, const Scalar &x) {
  // Repeated squaring would double them each time.
  constexpr size_t mostFactors = 8;
  if (x.narrow || x.factors.empty() || x.factors.size() > mostFactors)
    product.factors.emplace_back(x.value, x.narrow);
  else
    product.factors.append(x.factors);
}

Scalar multiply(FormulaBuilder &b, const Scalar &x, const Scalar &y) {
  Scalar product = b.make<arith::MulFOp>(x.value, y.value);
  addFactors(product, x);
  addFactors(product, y);
  return product;
}

Type getOperandType(FormulaBuilder &b, const Scalar &term, ValueRange indices) {
  SmallVector<Type> types;
  for (auto [factor, type] : term.factors)
    if (llvm::any_of(indices, [&](Value index) {
          return b.free.dependsOn(factor, index);
        }))
      types.push_back(isa_and_present<Float8E8M0FNUType>(type) ? b.getBF16Type()
                                                               : type);
  if (types.size() == 2 && types[0] && types[1]) {
    // Either 16-bit type holds any 8-bit value. Sums of fp8 products may have
    // fewer bits than f32.
    llvm::erase_if(types, std::not_fn(is16Bit));
    if (llvm::all_equal(types))
      return types.empty() ? b.getBF16Type() : types.front();
  }
  bool mayBeProduct =
      isa_and_present<arith::MulFOp, arith::DivFOp, arith::NegFOp,
                      arith::SelectOp>(term.value.getDefiningOp());
  return mayBeProduct && !term.narrow ? b.getF32Type() : Type();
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
                         arith::ExtFOp, arith::TruncFOp, math::TanhOp,
                         alg::ReadOp, alg::TensorOp>(product.getDefiningOp()))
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

static bool isNearest(std::optional<arith::RoundingMode> mode) {
  return !mode || mode == arith::RoundingMode::to_nearest_even;
}

static std::optional<Scalar> importConversion(FormulaBuilder &b, Operation *op,
                                              const Scalar &x) {
  Type from = getElementTypeOrSelf(op->getOperand(0));
  Type to = getElementTypeOrSelf(op->getResult(0)), i64 = b.getI64Type();
  if (auto narrowing = dyn_cast<arith::TruncFOp>(op);
      narrowing && !isNearest(narrowing.getRoundingmode()))
    return std::nullopt;
  if (isa<arith::ExtFOp, arith::TruncFOp>(op))
    return from.isF64() || to.isF64() ? convert(b, x.value, to) : x;
  if (isa<arith::SIToFPOp, arith::UIToFPOp>(op)) {
    Type real = b.getComputedType(to);
    Scalar converted =
        isa<arith::SIToFPOp>(op)
            ? b.make<arith::SIToFPOp>(real, b.get(extend(b, x, from, true)))
            : b.make<arith::UIToFPOp>(
                  real,
                  b.get(from.isInteger(1) ? x : extend(b, x, from, false)));
    if (getWidth(from) <= 8)
      converted.narrow = b.getI8Type();
    return converted;
  }
  if (isa<arith::FPToUIOp>(op) && getWidth(to) == 64)
    return b.make<arith::FPToUIOp>(i64, x.value);
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op))
    return wrap(b, b.make<arith::FPToSIOp>(i64, x.value), to);
  return std::nullopt;
}

/// Only a scale that is a power of two already is supported.
static std::optional<Scalar> importScaling(FormulaBuilder &b, Operation *op,
                                           ArrayRef<Scalar> operands) {
  Type from = getElementTypeOrSelf(op->getOperand(0));
  Type to = getElementTypeOrSelf(op->getResult(0));
  if (!isa<Float8E8M0FNUType>(getElementTypeOrSelf(op->getOperand(1))) ||
      from.isF64() || to.isF64())
    return std::nullopt;
  if (auto narrowing = dyn_cast<arith::ScalingTruncFOp>(op)) {
    if (!isNearest(narrowing.getRoundingmode()))
      return std::nullopt;
    return b.make<arith::DivFOp>(operands[0].value, operands[1].value);
  }
  Scalar scaled = b.make<arith::MulFOp>(operands[0].value, operands[1].value);
  if (from.getIntOrFloatBitWidth() <= 8)
    scaled.narrow = b.getBF16Type();
  return scaled;
}

/// Whether `x` is an f64 that f32 is known to hold.
static bool isWidenedSingle(Value x) {
  if (!x.getType().isF64())
    return false;
  APFloat known(0.0);
  if (!matchPattern(x, m_ConstantFloat(&known)))
    return x.getDefiningOp<arith::ExtFOp>();
  bool isInexact = false;
  known.convert(APFloat::IEEEsingle(), APFloat::rmNearestTiesToEven,
                &isInexact);
  return !isInexact;
}

std::optional<Scalar> importFloatOp(FormulaBuilder &b, Operation *op,
                                    ArrayRef<Scalar> operands) {
  if (isa<arith::ScalingExtFOp, arith::ScalingTruncFOp>(op))
    return importScaling(b, op, operands);
  if (isa<CastOpInterface>(op))
    return importConversion(b, op, operands[0]);
  SmallVector<Value> values;
  for (const Scalar &operand : operands)
    values.push_back(b.get(operand));

  if (auto compare = dyn_cast<arith::CmpFOp>(op)) {
    // torch-mlir widens whatever it compares with a Python number.
    if (llvm::all_of(values, isWidenedSingle))
      for (Value &value : values)
        value = convert(b, value, b.getF32Type());
    return b.compare(compare.getPredicate(), values[0], values[1]);
  }
  if (isa<arith::AddFOp>(op))
    return importSum(b, values[0], values[1]);
  if (isa<arith::MulFOp>(op))
    return multiply(b, operands[0], operands[1]);
  if (isa<arith::DivFOp, arith::NegFOp>(op)) {
    Scalar scaled = b.makeLike(op, values);
    addFactors(scaled, operands[0]);
    if (isa<arith::DivFOp>(op))
      scaled.factors.emplace_back(values[1], Type());
    return scaled;
  }
  if (isa<arith::SubFOp, arith::RemFOp, arith::MaximumFOp, arith::MinimumFOp,
          arith::MaxNumFOp, arith::MinNumFOp, math::AbsFOp, math::CopySignOp,
          math::FmaOp, math::FloorOp, math::CeilOp, math::TruncOp,
          math::RoundEvenOp, math::ExpOp, math::Exp2Op, math::LogOp,
          math::Log2Op, math::SqrtOp, math::RsqrtOp, math::TanhOp, math::ErfOp,
          math::ErfcOp, math::ExpM1Op, math::Log1pOp, math::Log10Op,
          math::CbrtOp, math::SinOp, math::CosOp>(op))
    return b.makeLike(op, values);
  if (isa<math::ClampFOp>(op))
    return b.make<arith::MinimumFOp>(
        b.make<arith::MaximumFOp>(values[0], values[1]), values[2]);
  if (isa<math::FPowIOp>(op))
    values[1] = b.make<arith::SIToFPOp>(
        values[0].getType(),
        b.get(extend(b, operands[1], op->getOperand(1).getType(), true)));
  Functions functions(b, values[0].getType());
  if (isa<math::PowFOp, math::FPowIOp>(op))
    return functions.power(values[0], values[1]);
  if (Value value = functions.apply(op, values))
    return value;
  return std::nullopt;
}

} // namespace raddle::importer
