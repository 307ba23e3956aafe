//===- Inline.h - Checks a formula, and writes its tensors out --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_FORMULA_INLINE_H
#define RADDLE_LIB_FORMULA_INLINE_H

#include "Formula.h"

namespace raddle::fuse {

/// Fails, with an error, unless `func` holds only what a formula may.
mlir::LogicalResult checkFormula(mlir::func::FuncOp func);

/// The tensors that are read at a subscript that is not a plain index.
llvm::DenseSet<mlir::Value> findGatheredTensors(mlir::func::FuncOp func);

/// Replaces each read of a computed tensor that `isChosen` by the tensor's
/// value at those subscripts. Fails, with an error, if that makes too many ops.
mlir::LogicalResult inlineReads(mlir::func::FuncOp func, Predicate isChosen);

} // namespace raddle::fuse

#endif // RADDLE_LIB_FORMULA_INLINE_H
