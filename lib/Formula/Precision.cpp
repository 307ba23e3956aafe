//===- Precision.cpp - How many digits a float needs ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Precision.h"

#include "Formula.h"
#include "IntegerRange.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace raddle::fuse;

/// How many operations back a float is followed.
static constexpr unsigned kDeepest = 8;

Precision Precision::of(Type type) {
  const llvm::fltSemantics &format = cast<FloatType>(type).getFloatSemantics();
  return {static_cast<int>(APFloat::semanticsPrecision(format)),
          std::ldexp(1.0, ilogb(APFloat::getSmallest(format))),
          APFloat::getLargest(format).convertToDouble()};
}

Precision Precision::ofIntegers(int64_t least, int64_t most) {
  double largest = std::max({std::abs(static_cast<double>(least)),
                             std::abs(static_cast<double>(most)), 1.0});
  return {std::max(static_cast<int>(std::ceil(std::log2(largest))), 1), 1,
          largest};
}

Precision Precision::ofNumber(float number) {
  if (number == 0 || !std::isfinite(number))
    return {};
  Precision own = {1, std::ldexp(1.0, std::ilogb(number)), std::abs(number)};
  for (; std::fmod(own.largest, own.unit) != 0; own.unit /= 2)
    ++own.digits;
  return own;
}

Precision Precision::operator*(const Precision &other) const {
  // A power of two only moves the digits.
  int spare = std::min(digits, other.digits) == 1 ? 1 : 0;
  return {digits + other.digits - spare, unit * other.unit,
          largest * other.largest};
}

bool Precision::fits(Type type) const {
  Precision room = of(type);
  return digits <= room.digits &&
         (type.isBF16() || (unit >= room.unit && largest <= room.largest));
}

static Precision find(Value value, unsigned depth) {
  Precision any = Precision::of(value.getType());
  Operation *op = value.getDefiningOp();
  // An infinity would not survive fp8.
  if (std::optional<float> number = getReal(value))
    return std::isfinite(*number) ? Precision::ofNumber(*number) : any;
  if (!op || depth == kDeepest)
    return any;
  auto operand = [&](unsigned position) {
    return find(op->getOperand(position), depth + 1);
  };
  auto either = [&](unsigned first) -> Precision {
    Precision a = operand(first), b = operand(first + 1);
    return {std::max(a.digits, b.digits), std::min(a.unit, b.unit),
            std::max(a.largest, b.largest)};
  };
  return llvm::TypeSwitch<Operation *, Precision>(op)
      .Case<arith::ExtFOp, arith::NegFOp, math::AbsFOp>(
          [&](auto) { return operand(0); })
      .Case([&](arith::MulFOp) { return operand(0) * operand(1); })
      .Case([&](arith::SelectOp) { return either(1); })
      .Case<arith::MaximumFOp, arith::MinimumFOp>(
          [&](auto) { return either(0); })
      .Case<arith::SIToFPOp, arith::UIToFPOp>([&](auto convert) {
        if (convert.getIn().getType().isInteger(1))
          return Precision();
        auto [least, most] = findRange(convert.getIn());
        return least < 0 && isa<arith::UIToFPOp>(op)
                   ? any
                   : Precision::ofIntegers(least, most);
      })
      .Case([&](math::Exp2Op) {
        any.digits = operand(0).unit >= 1 ? 1 : any.digits;
        return any;
      })
      .Default([&](Operation *) { return any; });
}

Precision Precision::of(Value value) { return find(value, 0); }
