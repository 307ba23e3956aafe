//===- Sample.h - Integers at typical sizes and data ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_FORMULA_SAMPLE_H
#define RADDLE_FORMULA_SAMPLE_H

#include "Alg/AlgOps.h"
#include "Alg/Typical.h"

namespace raddle::fuse {

/// Evaluates the integers and conditions of a formula at one point.
class Sample {
public:
  /// Without `typical`, no size, scalar or tensor is known.
  explicit Sample(const alg::Typical *typical = nullptr) : typical(typical) {}

  /// Moves the point along `index`.
  void set(mlir::Value index, int64_t position);
  /// Puts `indices` at point `number` of a sequence that fills them evenly.
  void scatter(mlir::ValueRange indices, int64_t number);

  /// Nothing if it depends on a float, on an index that is not set, or on data
  /// that is not known. A condition is 0 or 1.
  std::optional<int64_t> evaluate(mlir::Value value);

private:
  using Number = std::optional<int64_t>;

  Number compute(mlir::Value value);
  Number read(alg::ReadOp op);
  Number reduce(alg::ReduceOp op, mlir::ValueRange indices);

  const alg::Typical *typical;
  llvm::SmallDenseMap<mlir::Value, int64_t, 8> positions;
  llvm::SmallDenseMap<mlir::Value, Number, 32> known;
};

/// The typical data of an argument or of a computed tensor, or null.
mlir::DenseIntElementsAttr getTypicalData(mlir::Value tensor);

} // namespace raddle::fuse

#endif // RADDLE_FORMULA_SAMPLE_H
