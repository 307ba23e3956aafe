//===- Arithmetic.h - Element-wise operations -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_EMIT_ARITHMETIC_H
#define RADDLE_LIB_EMIT_ARITHMETIC_H

#include "Threads.h"

namespace raddle::emit {

class Arithmetic final : public Selector, Part<> {
public:
  using Part::Part;

  bool select(mlir::Operation *op) override;

private:
  void emitExponentialsInPairs(mlir::Operation *op);
  bool emitInPairs(mlir::Operation *op);
  void emitElementwise(mlir::Operation *op);
  mlir::Value convertTf32(mlir::Value value, mlir::Type to);
  void emit(mlir::arith::ConstantOp op);
  void emit(tile::ScalarOp op);
  void emit(tile::IotaOp op);
  void emit(tile::ColumnsOp op);
  void emit(tile::PatternOp op);
  void emit(tile::PermuteOp op);
  void emit(tile::SpreadOp op);
};

} // namespace raddle::emit

#endif // RADDLE_LIB_EMIT_ARITHMETIC_H
