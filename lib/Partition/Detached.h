//===- Detached.h - A program without its updates ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// No region holds an update, since only the end of a kernel orders its stores.
// Regions are found for a copy of the program in which each updated tensor is
// an argument, and what an update needs is a result. The plan then has the
// updates between its calls, where `alg-place-updates` finds them. A call of a
// scan's stage is treated as an update.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_PARTITION_DETACHED_H
#define RADDLE_LIB_PARTITION_DETACHED_H

#include "Program.h"
#include "mlir/IR/IRMapping.h"

namespace raddle::fuse {

class Detached {
public:
  /// Whether `func` has anything to detach.
  static bool isNeeded(mlir::func::FuncOp func);

  /// Leaves the updates of `func` only arithmetic on positions to do.
  explicit Detached(mlir::func::FuncOp func);

  mlir::func::FuncOp getFormula() const { return *formula; }

  /// What the arguments of that formula's plain program wait for.
  Program::Awaited findAwaited(mlir::func::FuncOp plain) const;

  /// Gives the plan at `b` its own value for one of `plain`, and first any
  /// updates that this takes. `values` maps what its calls have made.
  mlir::Value lookUp(mlir::Value value, mlir::func::FuncOp plain,
                     mlir::IRMapping &values, mlir::OpBuilder &b) const;
  /// The same for the program's results.
  llvm::SmallVector<mlir::Value> lookUpResults(mlir::func::FuncOp plain,
                                               mlir::IRMapping &values,
                                               mlir::OpBuilder &b) const;

private:
  mlir::Value copy(mlir::Value own, mlir::func::FuncOp plain,
                   mlir::IRMapping &values, mlir::OpBuilder &b) const;

  mlir::OwningOpRef<mlir::func::FuncOp> original, formula;
  /// Of the original, in the order of the formula's further arguments.
  llvm::SmallVector<mlir::Value> updates;
  /// Its tensors that the formula returns, in that order.
  llvm::SmallVector<mlir::Value> returned;
};

/// The tensors that `update` takes, and the scalar ops between those and
/// itself, in their order.
struct UpdateInputs {
  explicit UpdateInputs(mlir::Operation *update);

  llvm::SetVector<mlir::Value> arguments;
  llvm::SmallVector<mlir::Operation *> ops;
};

} // namespace raddle::fuse

#endif // RADDLE_LIB_PARTITION_DETACHED_H
