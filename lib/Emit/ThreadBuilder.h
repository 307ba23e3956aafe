//===- ThreadBuilder.h - Builds one thread's scalar code --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_EMIT_THREADBUILDER_H
#define RADDLE_EMIT_THREADBUILDER_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"

namespace raddle::emit {

using Values = llvm::SmallVector<mlir::Value>;

/// On inline assembly that only reads: it may sink as far as arithmetic does.
inline constexpr llvm::StringLiteral deferrableAttr = "raddle.deferrable";

class ThreadBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  /// A variable that starts as 0. It must be made in the entry block.
  mlir::Value makeVariable(mlir::Type type, unsigned privateSpace = 0);
  /// Calls the intrinsic of that name after "llvm.".
  mlir::Value call(const llvm::Twine &intrinsic, mlir::ValueRange operands,
                   mlir::Type result = nullptr);

  mlir::Value constant(mlir::Type integer, int64_t value);
  mlir::Value i32(int64_t value) { return constant(getI32Type(), value); }

  /// Integer arithmetic, with a value or a number on the right.
  template <typename Op>
  mlir::Value apply(mlir::Value lhs, auto rhs) {
    return createOrFold<Op>(lhs, like(lhs, rhs));
  }
  mlir::Value add(mlir::Value a, auto b) {
    return apply<mlir::arith::AddIOp>(a, b);
  }
  mlir::Value sub(mlir::Value a, auto b) {
    return apply<mlir::arith::SubIOp>(a, b);
  }
  mlir::Value mul(mlir::Value a, auto b) {
    return apply<mlir::arith::MulIOp>(a, b);
  }
  mlir::Value div(mlir::Value a, auto b) {
    return apply<mlir::arith::DivUIOp>(a, b);
  }
  mlir::Value rem(mlir::Value a, auto b) {
    return apply<mlir::arith::RemUIOp>(a, b);
  }
  mlir::Value both(mlir::Value a, auto b) {
    return apply<mlir::arith::AndIOp>(a, b);
  }
  mlir::Value equal(mlir::Value a, auto b) {
    return compare(mlir::arith::CmpIPredicate::eq, a, b);
  }
  mlir::Value compare(mlir::arith::CmpIPredicate predicate, mlir::Value a,
                      auto b) {
    return createOrFold<mlir::arith::CmpIOp>(predicate, a, like(a, b));
  }
  mlir::Value widen(mlir::Value nonNegative);
  mlir::Value bitcast(mlir::Value value, mlir::Type type);

  mlir::Value select(mlir::Value condition, mlir::Value a, auto b) {
    return createOrFold<mlir::arith::SelectOp>(condition, a, like(a, b));
  }

  /// A vector of the elements, or the only one.
  mlir::Value join(mlir::ValueRange elements);
  /// The bits of a scalar or vector as `element`s, the lowest first.
  Values split(mlir::Value whole, mlir::Type element);
  /// The way back from `split` into i32, for a scalar.
  mlir::Value joinWords(llvm::ArrayRef<mlir::Value> words, mlir::Type type);
  /// Elements as the 32-bit words that hold them in memory, and narrow ones
  /// back.
  Values toWords(llvm::ArrayRef<mlir::Value> elements);
  Values fromWords(mlir::ValueRange words, mlir::Type element);

  void when(mlir::Value condition, llvm::function_ref<void()> then,
            llvm::function_ref<void()> otherwise = nullptr);
  /// What `change` gives if the condition holds, and otherwise `values`.
  Values update(mlir::Value condition, mlir::ValueRange values,
                llvm::function_ref<Values()> change);
  void loop(mlir::Value begin, int64_t end, int64_t step,
            llvm::function_ref<void(mlir::Value)> body);

private:
  static mlir::Value like(mlir::Value, mlir::Value value) { return value; }
  mlir::Value like(mlir::Value model, int64_t number) {
    return constant(model.getType(), number);
  }
};

} // namespace raddle::emit

#endif // RADDLE_EMIT_THREADBUILDER_H
