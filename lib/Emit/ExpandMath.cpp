//===- ExpandMath.cpp - Functions without library calls -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Alg/AlgOps.h"
#include "DoubleMath.h"
#include "Tile/TileOps.h"
#include "raddle/Emit/Passes.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;

namespace raddle {

#define GEN_PASS_DEF_EXPANDMATHPASS
#include "raddle/Emit/Passes.h.inc"

namespace {

/// Builds the functions of f32 from the targets' approximate instructions.
class SingleMath : public emit::MathBuilder {
public:
  SingleMath(Operation *op, bool isCdna)
      : MathBuilder(op), isCdna(isCdna), isExact(op->hasAttr(alg::kExactAttr)) {
  }

  /// The replacement for `op`, or null if it stays.
  Value expand(Operation *op) {
    Value x = op->getOperand(0), y = op->getOperands().back();
    if (isExact && isa<math::PowFOp, math::CbrtOp, math::Log10Op>(op))
      return toSingle(
          emit::DoubleMath(op).expand(op, {toDouble(x), toDouble(y)}));
    return llvm::TypeSwitch<Operation *, Value>(op)
        .Case([&](math::Exp2Op) {
          Value power =
              op->hasAttr(tile::polynomialAttr) ? exp2ByPolynomial(x) : exp2(x);
          return isExact && x.getType().isF32()
                     ? select(isWhole(x), roundToPowerOfTwo(power), power)
                     : power;
        })
        .Case([&](math::ExpOp) { return exp(x); })
        .Case([&](math::ExpM1Op) {
          return select(isBelow(x, 1), times(x, taylor(x, 1, 1, 10)),
                        minus(exp(x), 1));
        })
        .Case([&](math::Log2Op) { return log2(x); })
        .Case([&](math::LogOp) { return log(x); })
        .Case([&](math::Log10Op) {
          return times(log2(x), std::numbers::ln2 * std::numbers::log10e);
        })
        .Case([&](math::Log1pOp) {
          Value sum = plus(x, 1);
          return finishLog1p(x, sum, log(sum), reciprocal(sum));
        })
        .Case([&](math::SqrtOp) { return sqrt(x); })
        .Case([&](math::RsqrtOp) { return rsqrt(x); })
        .Case([&](math::CbrtOp) {
          return withSignOf(x, exp2(times(log2(abs(x)), 1.0 / 3)));
        })
        .Case([&](arith::DivFOp) {
          return isCdna && !isSigmoid(x, y) ? Value() : divide(x, y);
        })
        .Case([&](math::TanhOp) { return tanh(x); })
        .Case([&](math::ErfOp) { return erf(x); })
        .Case([&](math::ErfcOp) { return erfc(x); })
        .Case([&](math::PowFOp) {
          return finishPower(x, y, exp2(times(y, log2(abs(x)))));
        })
        .Case([&](arith::RemFOp) { return remainder(x, y); })
        .Case([&](arith::TruncFOp narrowing) {
          return narrowing->hasAttr(tile::ofPowerAttr) ? roundPower(x)
                                                       : Value();
        })
        .Case([&](math::SinOp) { return emit::DoubleMath(op).sin(x, 0); })
        .Case([&](math::CosOp) { return emit::DoubleMath(op).sin(x, 1); })
        .Default([](Operation *) { return Value(); });
  }

private:
  Value call(StringRef name, ValueRange operands) {
    return ThreadBuilder::call((isCdna ? "amdgcn." : "nvvm.") + name, operands,
                               getF32Type());
  }
  Value exp2(Value x) { return call(isCdna ? "exp2" : "ex2.approx.ftz", x); }
  Value exp(Value x) { return exp2(times(x, std::numbers::log2e)); }
  Value log(Value x) { return times(log2(x), std::numbers::ln2); }
  /// Flushes a subnormal operand or result to 0.
  Value reciprocal(Value x) {
    return call(isCdna ? "rcp" : "rcp.approx.ftz.f", x);
  }
  Value square(Value x) { return times(x, x); }

  /// NVIDIA's instruction has only an absolute bound near 1, and may put a
  /// result on the wrong side of a whole number. The polynomial is a minimax
  /// fit of the relative error.
  Value log2(Value x) {
    Value rough = isCdna ? ThreadBuilder::call("log2", x, getF32Type())
                         : call("lg2.approx.f", x);
    if (isCdna && !isExact)
      return rough;
    auto [exponent, m] = splitExponent(x);
    Value rest = minus(m, 1);
    Value slope = polynomial(rest, {1.442695, -0.721347263, 0.480912322,
                                    -0.360712973, 0.287862759, -0.238682537,
                                    0.216008732, -0.209362052, 0.127666165});
    Value isNormal =
        both(is(x, Comparison::OGE, 0x1p-126), isBelow(x, HUGE_VAL));
    return select(isNormal, fma(rest, slope, exponent), rough);
  }

  Value roundToPowerOfTwo(Value x) {
    Value bits = add(bitcast(x, getI32Type()), 0x400000);
    return bitcast(both(bits, 0x7f800000), getF32Type());
  }

  /// `function` of `x`. A small `x` is scaled by 2^32 first, and the result by
  /// `back`: CDNA's roots take a subnormal for 0, and a residual would
  /// underflow.
  Value scaledUp(Value x, double back, function_ref<Value(Value)> function) {
    Value isSmall = isBelow(x, 0x1p-90);
    Value result = function(select(isSmall, times(x, 0x1p32), x));
    return select(isSmall, times(result, back), result);
  }

  /// One step of Newton's method. The correctly rounded instructions would call
  /// a subroutine.
  Value correct(Value guess, Value residual, Value correction) {
    return select(
        both(is(residual, Comparison::ONE, 0), isBelow(guess, HUGE_VAL)),
        plus(guess, correction), guess);
  }

  Value sqrt(Value x) {
    if (!isCdna && !isExact)
      return call("sqrt.approx.f", x);
    return scaledUp(x, 0x1p-16, [&](Value square) {
      Value root = call(isCdna ? "sqrt" : "sqrt.approx.f", square);
      if (!isExact)
        return root;
      Value residual = fma(neg(root), root, square);
      return correct(root, residual,
                     times(residual, reciprocal(times(root, 2))));
    });
  }

  Value rsqrt(Value x) {
    if (isExact)
      return divide(real(x, 1), sqrt(x));
    if (!isCdna)
      return call("rsqrt.approx.f", x);
    return scaledUp(x, 0x1p16,
                    [&](Value square) { return call("rsq", square); });
  }

  /// 2^floor(x) times a minimax fit for the fraction. Like the instruction, it
  /// flushes a subnormal result to 0. `x` may be a pair.
  Value exp2ByPolynomial(Value x) {
    // A sum with this keeps the integer part, as an exponent, in its low bits.
    constexpr double shifter = 0x1.8p23 + 127;
    emit::Values clamped, shifted, powers;
    for (Value own : split(x, getF32Type())) {
      own = arith::MaximumFOp::create(*this, own, real(own, -127));
      clamped.push_back(arith::MinimumFOp::create(*this, own, real(own, 128)));
      shifted.push_back(call("add.rm.f", {clamped.back(), real(own, shifter)}));
      Value bits = bitcast(shifted.back(), getI32Type());
      powers.push_back(bitcast(apply<arith::ShLIOp>(bits, 23), getF32Type()));
    }
    Value whole = minus(join(shifted), shifter);
    Value fraction = minus(join(clamped), whole);
    return times(join(powers),
                 polynomial(fraction, {1, 0.693151312, 0.24016445, 0.0557999146,
                                       0.00901702829, 0.00186713102}));
  }

  /// The reciprocal of at least 1 needs no scaling into range, if a subnormal
  /// result may be 0, as that of the exponential in it is.
  bool isSigmoid(Value x, Value y) const {
    auto isOne = [](Value v) { return matchPattern(v, m_OneFloat()); };
    auto isExponential = [](Value v) {
      return v.getDefiningOp<math::Exp2Op>();
    };
    auto sum = y.getDefiningOp<arith::AddFOp>();
    return !isExact && isOne(x) && sum &&
           llvm::any_of(sum->getOperands(), isOne) &&
           llvm::any_of(sum->getOperands(), isExponential);
  }

  Value divide(Value x, Value y) {
    if (isSigmoid(x, y))
      return reciprocal(y);
    if (isCdna)
      return over(x, y);
    if (!isExact)
      return call("div.full", {x, y});
    return scaledUp(x, 0x1p-32, [&](Value dividend) {
      Value quotient = call("div.full", {dividend, y});
      Value residual = fma(neg(quotient), y, dividend);
      return correct(quotient, residual, call("div.full", {residual, y}));
    });
  }

  /// Rounds an exponential to bf16. Only a quiet NaN has a sign or could carry
  /// into it, so one minimum does for the usual comparison and choice.
  Value roundPower(Value x) {
    constexpr int64_t quietNaN = 0x7fc00000, dropped = 16;
    Value bits = apply<arith::MinUIOp>(bitcast(x, getI32Type()), quietNaN);
    Value isOdd = both(apply<arith::ShRUIOp>(bits, dropped), 1);
    return split(add(add(bits, isOdd), 0x7fff), getBF16Type()).back();
  }

  /// An odd function: `x + x * near(x^2)` below `limit`, and `far` from there
  /// on. The polynomials are minimax fits of the relative error.
  Value joinOdd(Value x, double limit, ArrayRef<double> near, Value far) {
    return select(is(abs(x), Comparison::OGE, limit), withSignOf(x, far),
                  fma(polynomial(square(x), near), x, x));
  }

  Value tanh(Value x) {
    Value grown = exp2(times(abs(x), 2 * std::numbers::log2e));
    Value share = reciprocal(plus(grown, 1));
    return joinOdd(x, 0.6,
                   {0, -0.333325982, 0.133131117, -0.0522115529, 0.0156121971},
                   fma(share, -2, 1));
  }

  Value erf(Value x) {
    // The logarithm of 1 - erf falls ever faster, and so does this fit.
    Value tail =
        exp2(polynomial(abs(x), {-0.00262822467, -1.616395, -0.938402712,
                                 -0.131753504, 0.0225827359, -0.00181990385}));
    return joinOdd(x, 0.9,
                   {0.128379151, -0.376125246, 0.1128214, -0.026778888,
                    0.00501193013, -0.000609018316},
                   minus(real(x, 1), tail));
  }

  /// The polynomial is a minimax fit of erfc(x) exp(x * x) / t, up to where
  /// erfc underflows.
  Value erfc(Value x) {
    Value size = arith::MinimumFOp::create(*this, abs(x), real(x, 10.2));
    Value t = reciprocal(fma(size, 0.5, 1));
    Value scaled =
        polynomial(minus(t, 0.5), {0.510791372, 0.68716097, 0.558939219,
                                   0.145741053, -0.171867527, -0.103004145,
                                   0.0953277326, 0.048348406, -0.0591242041});
    // The exponent is large, so what its rounding loses is put back.
    Value grown = square(size), exponent = times(grown, -std::numbers::log2e);
    Value lost = minus(fma(neg(size), size, grown),
                       fma(exponent, std::numbers::ln2, grown));
    Value tail = times(times(scaled, fma(t, lost, t)), exp2(exponent));
    return select(is(x, Comparison::OLT, 0), minus(real(x, 2), tail), tail);
  }

  /// Long division, 29 bits of the quotient at a time, which is exact in f64.
  Value remainder(Value x, Value y) {
    Value rest = toDouble(abs(x)), divisor = toDouble(abs(y));
    for (int scale = 261; scale >= 0; scale -= 29) {
      Value step = times(divisor, std::ldexp(1.0, scale));
      rest = fma(neg(floor(over(rest, step))), step, rest);
    }
    return select(isBelow(x, abs(y)), x, withSignOf(x, toSingle(rest)));
  }

  bool isCdna, isExact;
};

/// The replacement for `op`, or null if it stays.
Value expand(Operation *op, bool isCdna) {
  if (op->getNumOperands() == 0 || op->getNumResults() != 1)
    return {};
  if (auto power = dyn_cast<math::IPowIOp>(op))
    return emit::MathBuilder(op).raiseInteger(power.getLhs(), power.getRhs());
  // LLVM does not see that in the general expansion.
  if (APInt divisor; isa<arith::FloorDivSIOp>(op) &&
                     matchPattern(op->getOperand(1), m_ConstantInt(&divisor)) &&
                     divisor.isStrictlyPositive() && divisor.isPowerOf2()) {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    return arith::ShRSIOp::create(
        b, op->getOperand(0),
        arith::ConstantIntOp::create(b, op->getResult(0).getType(),
                                     divisor.logBase2()));
  }
  Type type = op->getOperand(0).getType();
  if (type.isF64())
    return emit::DoubleMath(op).expand(op, op->getOperands());
  if (type.isF32() || op->hasAttr(tile::polynomialAttr))
    return SingleMath(op, isCdna).expand(op);
  return {};
}

struct ExpandMathPass : impl::ExpandMathPassBase<ExpandMathPass> {
  void runOnOperation() override {
    auto module = dyn_cast<gpu::GPUModuleOp>(getOperation());
    bool isCdna = module && module.getTargets() &&
                  llvm::any_of(*module.getTargets(),
                               llvm::IsaPred<ROCDL::ROCDLTargetAttr>);
    // Backwards, so that operands are still as they were written.
    getOperation()->walk<WalkOrder::PostOrder, ReverseIterator>(
        [&](Operation *op) {
          if (Value value = expand(op, isCdna)) {
            op->getResult(0).replaceAllUsesWith(value);
            op->erase();
          }
        });
  }
};

} // namespace
} // namespace raddle
