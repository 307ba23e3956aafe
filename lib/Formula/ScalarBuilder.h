//===- ScalarBuilder.h - Builds formulas ------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_FORMULA_SCALARBUILDER_H
#define RADDLE_FORMULA_SCALARBUILDER_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Builders.h"

#include <limits>

namespace raddle::fuse {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kLargest = std::numeric_limits<float>::max();

/// Builds scalar ops inside a function. It folds them, and reuses an equal op
/// earlier in the block, so equal expressions are equal values.
class ScalarBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using Value = mlir::Value;

  /// Builds before `op`, with its location.
  explicit ScalarBuilder(mlir::Operation *op)
      : ImplicitLocOpBuilder(op->getLoc(), op) {}

  template <typename Op, typename... Args>
  Value make(Args &&...args) {
    return fold(Op::create(*this, std::forward<Args>(args)...));
  }
  /// Like `make`, but keeps an op on constants, so that nothing is rounded.
  template <typename Op, typename... Args>
  Value makeUnfolded(Args &&...args) {
    return reuse(Op::create(*this, std::forward<Args>(args)...));
  }
  /// `op` on other operands.
  Value remake(mlir::Operation *op, mlir::ValueRange operands);
  /// A new value that stands for something computed later, or for anything.
  /// Without a type, it is an f32.
  Value unknown(mlir::ValueRange dependencies = {}, mlir::Type type = {});

  Value constant(mlir::TypedAttr value);
  Value real(float value) { return constant(getF32FloatAttr(value)); }
  Value integer(int64_t value) { return constant(getI64IntegerAttr(value)); }
  Value boolean(bool value) { return constant(getBoolAttr(value)); }
  Value zero(mlir::Type type) { return constant(getZeroAttr(type)); }

  /// A product, in which null stands for 1.
  Value mul(Value a, Value b);
  Value div(Value a, Value b);
  Value add(Value a, Value b) { return make<mlir::arith::AddFOp>(a, b); }
  Value sub(Value a, Value b) { return make<mlir::arith::SubFOp>(a, b); }
  Value neg(Value a) { return make<mlir::arith::NegFOp>(a); }
  Value abs(Value a) { return make<mlir::math::AbsFOp>(a); }
  Value exp2(Value a) { return make<mlir::math::Exp2Op>(a); }
  Value atLeast(Value a, float bound) {
    return make<mlir::arith::MaximumFOp>(a, real(bound));
  }
  Value atMost(Value a, float bound) {
    return make<mlir::arith::MinimumFOp>(a, real(bound));
  }
  /// Of integers, which wrap.
  Value plus(Value a, Value b) { return make<mlir::arith::AddIOp>(a, b); }
  Value minus(Value a, Value b) { return make<mlir::arith::SubIOp>(a, b); }
  Value times(Value a, int64_t b) {
    return make<mlir::arith::MulIOp>(a, integer(b));
  }
  /// They round as Python's do.
  Value quotient(Value a, int64_t b) {
    return make<mlir::arith::FloorDivSIOp>(a, integer(b));
  }
  Value remainder(Value a, int64_t b) {
    return minus(a, times(quotient(a, b), b));
  }
  Value equal(Value a, Value b) {
    return make<mlir::arith::CmpIOp>(mlir::arith::CmpIPredicate::eq, a, b);
  }
  Value less(Value a, Value b);
  Value negate(Value condition);
  Value select(Value condition, Value a, Value b) {
    return make<mlir::arith::SelectOp>(condition, a, b);
  }

private:
  Value fold(mlir::Operation *op);
  Value reuse(mlir::Operation *op);
};

} // namespace raddle::fuse

#endif // RADDLE_FORMULA_SCALARBUILDER_H
