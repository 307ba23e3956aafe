//===- Plan.h - The stages of a function ------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_PACKAGE_PLAN_H
#define RADDLE_LIB_PACKAGE_PLAN_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace raddle {

/// On a function that is one formula: its alternative kernels, best first.

/// Operands are numbered through the function's arguments, its results, the
/// workspace and the constants.
struct Stage {
  /// The function that the stage's kernels were made from.
  mlir::StringAttr function;
  mlir::ArrayAttr arguments;
  mlir::ArrayAttr results;
  /// How often it takes turns with its like neighbours, or null to run once.
  mlir::Attribute chunks;
  /// Null, or the results of which no element is to be written twice.
  mlir::ArrayAttr unique;
};

struct Plan {
  llvm::SmallVector<Stage> stages;
  /// The `name`, `dtype` and `shape` of each tensor that is passed only between
  /// stages.
  mlir::ArrayAttr workspace;
  /// The same, and the bytes as `data`, for each tensor that the artifact
  /// holds.
  mlir::ArrayAttr constants;
};

/// Turns each function that only calls functions with kernels into a
/// declaration with a `raddle.plan`. Returns those stages. A function's
/// `raddle.constants`, the values of its last arguments, move into its plan.
mlir::FailureOr<llvm::SetVector<mlir::Operation *>>
recordPlans(mlir::ModuleOp module);

/// The recorded plan, or else one whose only stage is `function` itself.
Plan planOf(mlir::func::FuncOp function);

} // namespace raddle

#endif // RADDLE_LIB_PACKAGE_PLAN_H
