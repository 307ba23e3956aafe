//===- Evaluate.h - Runs scalar ops in f32 ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_FORMULA_EVALUATE_H
#define RADDLE_FORMULA_EVALUATE_H

#include "Affine.h"
#include "mlir/IR/Value.h"
#include "llvm/ADT/DenseMap.h"

namespace raddle::fuse {

/// Computes values as the GPU would, with conditions as 0 and 1.
class Evaluator {
public:
  /// `otherwise` stands for every value that is neither set nor computable.
  explicit Evaluator(float otherwise) : otherwise(otherwise) {}

  void set(mlir::Value value, float number) { numbers[value] = number; }
  float get(mlir::Value value);
  /// Whether `otherwise` has been used.
  bool hasGuessed() const { return guessed; }

private:
  float compute(mlir::Operation *op);

  float otherwise;
  bool guessed = false;
  llvm::SmallDenseMap<mlir::Value, float, 64> numbers;
};

/// Computes arithmetic of any type exactly, by the folders of its operations.
/// What depends on anything that is not set, or cannot be folded, is unknown.
class Folder {
public:
  /// Of a float, `number` has the bits.
  void set(mlir::Value value, int64_t number);

  mlir::Attribute get(mlir::Value value);
  std::optional<float> getReal(mlir::Value value);
  std::optional<int64_t> getInteger(mlir::Value value);
  std::optional<int64_t> getInteger(const Affine &sum);

private:
  llvm::SmallDenseMap<mlir::Value, mlir::Attribute, 32> known;
};

/// The number that an expression of constants comes to, if it is a normal one.
std::optional<float> evaluateConstant(mlir::Value value);

} // namespace raddle::fuse

#endif // RADDLE_FORMULA_EVALUATE_H
