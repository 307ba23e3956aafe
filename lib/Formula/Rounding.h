//===- Rounding.h - Values that depend on the order of a sum ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_FORMULA_ROUNDING_H
#define RADDLE_LIB_FORMULA_ROUNDING_H

#include "Formula.h"

namespace raddle::fuse {

/// Whether a sum of floats goes into `value`, and differs along `index`.
bool isRounded(mlir::Value value, mlir::Value index, alg::FreeIndices &free);

/// Whether `value` holds an exponential of such sums less their extreme along
/// `index`, or compares them with it. It must then not be computed apart for a
/// single position.
bool meetsOwnExtreme(mlir::Value value, mlir::Value index,
                     alg::FreeIndices &free);

/// The values that some op which `matches` is computed from, other than through
/// one that `hides` its operands.
llvm::DenseSet<mlir::Value>
findInputsOf(mlir::func::FuncOp func,
             llvm::function_ref<bool(mlir::Operation *)> matches,
             llvm::function_ref<bool(mlir::Operation *)> hides);

/// Marks the quotients, roots, powers and logarithms whose last bit can change
/// a result by a whole step.
void markExactOps(mlir::func::FuncOp func);

} // namespace raddle::fuse

#endif // RADDLE_LIB_FORMULA_ROUNDING_H
