//===- Supported.h - What Import takes --------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_IMPORT_SUPPORTED_H
#define RADDLE_IMPORT_SUPPORTED_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace raddle::importer {

/// Whether `op` is a function in the `alg` dialect.
bool isFormula(mlir::Operation *op);

/// Whether `op` is a scatter, a sort, a top-k or a scan of torch-mlir.
bool reorders(llvm::StringRef name);
inline bool reorders(mlir::Operation *op) {
  return reorders(op->getName().getStringRef());
}

/// Whether an argument or a result may have this type.
bool isPassable(mlir::Type type);

/// Fails with a diagnostic unless `op` is of a dialect and of types that the
/// importer reads. Does not look into its regions.
mlir::LogicalResult checkOp(mlir::Operation *op);

/// Turns a function without calls into a formula, or fails with a diagnostic.
mlir::LogicalResult importFunction(mlir::func::FuncOp function, bool keepCasts);

} // namespace raddle::importer

#endif // RADDLE_IMPORT_SUPPORTED_H
