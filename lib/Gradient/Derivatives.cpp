//===- Derivatives.cpp - The chain rule, op by op -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Derivatives.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;
using namespace raddle;
using namespace raddle::gradient;

namespace {
class ChainRule {
public:
  ChainRule(AdjointBuilder &adjoints, OpOperand &operand, Value result,
            Term &term)
      : adjoints(adjoints), b(adjoints.b), term(term), op(operand.getOwner()),
        position(operand.getOperandNumber()), x(operand.get()), y(result) {}

  LogicalResult apply() {
    using std::numbers::inv_sqrtpi_v, std::numbers::ln10_v, std::numbers::ln2_v;
    bool isKnown = true;
    if (!isa<arith::MulFOp, arith::DivFOp, arith::NegFOp, arith::SelectOp>(
            op)) {
      term.operandType = {};
      term.hasAnyOrder = false;
    }
    llvm::TypeSwitch<Operation *>(op)
        .Case<arith::AddFOp, arith::ExtFOp>([](Operation *) {})
        .Case([&](arith::SubFOp) { term.scale.isNegative ^= position == 1; })
        .Case([&](arith::NegFOp) { negate(); })
        .Case([&](arith::MulFOp) { times(getOther()); })
        .Case([&](math::FmaOp) {
          if (position < 2)
            times(getOther());
        })
        .Case([&](arith::DivFOp) { divide(); })
        .Case([&](arith::RemFOp) { takeRemainder(); })
        .Case([&](arith::SelectOp select) { follow(select); })
        .Case([&](arith::MaximumFOp) { choose(x, getOther()); })
        .Case([&](arith::MinimumFOp) { choose(getOther(), x); })
        .Case([&](math::AbsFOp) { term.scale.multiply(getSign(x)); })
        .Case([&](math::ExpOp) { exponentiate(); })
        .Case([&](math::Exp2Op) {
          exponentiate();
          times(b.real(ln2_v<float>));
        })
        .Case([&](math::ExpM1Op) { times(b.make<math::ExpOp>(x)); })
        .Case([&](math::LogOp) { times(x, -1); })
        .Case([&](math::Log1pOp) { times(b.add(x, number(1)), -1); })
        .Case([&](math::Log10Op) {
          times(x, -1);
          times(b.real(ln10_v<float>), -1);
        })
        .Case([&](math::Log2Op) {
          times(x, -1);
          times(b.real(ln2_v<float>), -1);
        })
        .Case([&](math::SqrtOp) {
          times(y, -1);
          times(b.real(0.5));
        })
        .Case([&](math::RsqrtOp) {
          times(y, 3);
          times(b.real(0.5));
          negate();
        })
        .Case([&](math::CbrtOp) {
          times(y, -2);
          times(b.real(3), -1);
        })
        .Case([&](math::PowFOp power) { raise(power); })
        .Case([&](math::TanhOp) { times(b.sub(number(1), b.mul(y, y))); })
        .Case<math::ErfOp, math::ErfcOp>([&](Operation *) {
          times(b.make<math::ExpOp>(b.neg(b.mul(x, x))));
          times(b.real(2 * inv_sqrtpi_v<float>));
          term.scale.isNegative ^= isa<math::ErfcOp>(op);
        })
        .Case([&](math::SinOp) { times(b.make<math::CosOp>(x)); })
        .Case([&](math::CosOp) {
          times(b.make<math::SinOp>(x));
          negate();
        })
        .Case([&](alg::ReduceOp reduce) { spread(reduce); })
        .Default([&](Operation *) { isKnown = false; });
    if (!isKnown)
      return op->emitError("cannot differentiate '") << op->getName() << "'";
    return success();
  }

private:
  using Comparison = arith::CmpFPredicate;

  Value getOther() { return op->getOperand(1 - position); }
  void negate() { term.scale.isNegative ^= true; }
  /// A constant of the operand's type.
  Value number(double value) {
    return b.constant(b.getFloatAttr(x.getType(), value));
  }
  /// Cotangents are f32, also where the formula is f64.
  void times(Value factor, int power = 1) {
    if (factor.getType().isF64())
      factor = b.make<arith::TruncFOp>(b.getF32Type(), factor);
    term.scale.multiplyByFactors(b, factor, term.mask, power);
  }
  Value compare(Comparison comparison, Value left, Value right) {
    return b.make<arith::CmpFOp>(comparison, left, right);
  }
  Value toNumber(Value condition) {
    return b.make<arith::UIToFPOp>(b.getF32Type(), condition);
  }
  Value getSign(Value value) {
    return b.select(b.less(value, number(0)), b.real(-1),
                    toNumber(b.less(number(0), value)));
  }
  Value replaceZero(Value tested, Value value) {
    return b.select(compare(Comparison::OEQ, tested, number(0)), number(1),
                    value);
  }

  void divide() {
    if (position == 0)
      return times(getOther(), -1);
    negate();
    times(getOther());
    times(x, -2);
  }

  void takeRemainder() {
    if (position == 0)
      return;
    times(b.sub(y, getOther()));
    times(x, -1);
  }

  /// In 1 / (1 + e), the factors e and 1 / (1 + e)^2 are inf and 0 where their
  /// product is 0. In log(1 + e), 1 / (1 + e) underflows where the product
  /// is 1. So e is taken together with one divisor that holds it.
  void exponentiate() {
    for (auto [factor, power] : term.scale.powers) {
      auto total = factor.getDefiningOp<arith::AddFOp>();
      if (power > -1 || !total || !llvm::is_contained(total->getOperands(), y))
        continue;
      // With a second divisor, the reciprocal is at hand and may be flushed.
      Value finite = b.atMost(y, fuse::kLargest);
      Value share = power < -1 ? b.mul(finite, b.div({}, total))
                               : b.div(finite, b.atMost(total, fuse::kLargest));
      term.scale.multiply(total);
      return term.scale.multiply(share);
    }
    times(y);
  }

  void raise(math::PowFOp power) {
    Value base = power.getLhs(), exponent = power.getRhs();
    if (position == 1) {
      times(y);
      return times(b.makeUnfolded<math::LogOp>(replaceZero(base, base)));
    }
    Value lower = b.makeUnfolded<arith::SubFOp>(exponent, number(1));
    times(replaceZero(exponent, b.make<math::PowFOp>(base, lower)));
    times(exponent);
  }

  /// Gives the operand half of the cotangent where `isTied`.
  void halve(Value isTied) { times(b.select(isTied, b.real(0.5), b.real(1))); }

  void follow(arith::SelectOp select) {
    Value condition = select.getCondition();
    if (position == 2)
      condition = b.negate(condition);
    if (select->hasAttr(alg::kSharesTiesAttr)) {
      Value isTied = compare(Comparison::OEQ, select.getTrueValue(),
                             select.getFalseValue());
      condition = b.make<arith::OrIOp>(condition, isTied);
      halve(isTied);
    }
    term.mask.add(condition);
  }

  /// The operand is chosen if `high` is not below `low`. A mask would say this
  /// more briefly, but a matrix product that follows would then have to read
  /// the data behind it. So the condition is absorbed, as in a sum.
  void choose(Value high, Value low) {
    bool sharesTies = !op->hasAttr(alg::kYieldsTiesAttr);
    Value loses =
        compare(sharesTies ? Comparison::OLT : Comparison::OLE, high, low);
    Value wins = b.negate(loses);
    term.linear =
        b.mul(toNumber(wins), b.select(loses, b.real(1), adjoints.build(term)));
    term.scale = {};
    term.absorbed = {Mask(wins)};
    if (sharesTies)
      halve(compare(Comparison::OEQ, high, low));
  }

  /// The terms that reach an extreme share its cotangent equally.
  void spread(alg::ReduceOp reduce) {
    Mask kept(reduce.getMask());
    if (reduce.getKind() != alg::ReduceKind::Sum) {
      kept.add(b.make<arith::OrIOp>(compare(Comparison::OEQ, x, y),
                                    compare(Comparison::UNO, x, x)));
      times(b.make<alg::ReduceOp>(alg::ReduceKind::Sum, b.real(1),
                                  reduce.getIndices(), kept.build(b)),
            -1);
    }
    term.mask.set_union(kept);
    term.hasAnyOrder = reduce->hasAttr(alg::kAnyOrderAttr);
    // Cotangents come with no scale that would bring them into fp8's range.
    if (auto type = reduce.getOperandType();
        type && type->getIntOrFloatBitWidth() > 8)
      term.operandType = reduce.getOperandTypeAttr();
  }

  AdjointBuilder &adjoints;
  ScalarBuilder &b;
  Term &term;
  Operation *op;
  unsigned position;
  /// The operand and the result.
  Value x, y;
};
} // namespace

LogicalResult gradient::applyChainRule(AdjointBuilder &adjoints,
                                       OpOperand &operand, Value result,
                                       Term &term) {
  return ChainRule(adjoints, operand, result, term).apply();
}

bool gradient::isStepFunction(Operation *op) {
  return isa<math::FloorOp, math::CeilOp, math::RoundOp, math::RoundEvenOp,
             math::TruncOp>(op);
}

Value gradient::getCastSource(arith::TruncFOp cast) {
  auto type = llvm::cast<FloatType>(cast.getType());
  float largest =
      APFloat::getLargest(type.getFloatSemantics()).convertToFloat();
  auto upper = cast.getIn().getDefiningOp<arith::MinimumFOp>();
  auto lower =
      upper ? upper.getLhs().getDefiningOp<arith::MaximumFOp>() : nullptr;
  bool saturates = lower && type.getWidth() == 8 &&
                   fuse::getReal(upper.getRhs()) == largest &&
                   fuse::getReal(lower.getRhs()) == -largest;
  return saturates ? lower.getLhs() : cast.getIn();
}
