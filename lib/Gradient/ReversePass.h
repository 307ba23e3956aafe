//===- ReversePass.h - Reverse mode over a formula --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_GRADIENT_REVERSEPASS_H
#define RADDLE_GRADIENT_REVERSEPASS_H

#include "Adjoint.h"

namespace raddle::gradient {

/// The values of a formula that a cotangent reaches on its way to `inputs`.
llvm::DenseSet<mlir::Value> findActiveValues(mlir::func::FuncOp func,
                                             mlir::ValueRange inputs);

/// Carries cotangents from a formula's results back to its arguments. It adds
/// ops at the end of the function, and changes none.
class ReversePass {
public:
  ReversePass(AdjointBuilder &adjoints, llvm::DenseSet<mlir::Value> active)
      : adjoints(adjoints), active(std::move(active)) {}

  /// Says that `read` stands for `value`, whose cotangent it therefore takes.
  void addStandIn(mlir::Value read, mlir::Value value);
  /// Gives `result` a cotangent, which is a value of its axes.
  void seed(alg::TensorOp result, mlir::Value cotangent);
  /// Visits `formula`, the function's ops before any was added.
  mlir::LogicalResult run(llvm::ArrayRef<mlir::Operation *> formula);
  /// After `run`: the gradient of an argument, in its type.
  mlir::FailureOr<mlir::Value> buildGradient(mlir::BlockArgument argument);

private:
  void pass(Term term, alg::IndexSet from, mlir::Value to);
  void visitRead(alg::ReadOp read, const Term &term);
  void visitUpdate(alg::UpdateOp update, const Term &term);
  mlir::LogicalResult visitScan(alg::ScanOp scan);
  mlir::ValueRange getAxes(mlir::Value tensor);
  mlir::LogicalResult visit(mlir::Operation *op, const Term &term);

  AdjointBuilder &adjoints;
  llvm::DenseSet<mlir::Value> active;
  /// From a value to the read that stands for it, and back.
  llvm::DenseMap<mlir::Value, mlir::Value> standIns, originals;
  /// What has reached each scalar, and each computed tensor at its own axes.
  llvm::DenseMap<mlir::Value, llvm::SmallVector<Term, 1>> terms;
  /// The indices that stand for the axes of each update.
  llvm::DenseMap<mlir::Value, llvm::SmallVector<mlir::Value>> updateAxes;
  /// The cotangents of the reads of each argument.
  llvm::DenseMap<mlir::Value,
                 llvm::SmallVector<std::pair<alg::ReadOp, Term>, 1>>
      reads;
};

} // namespace raddle::gradient

#endif // RADDLE_GRADIENT_REVERSEPASS_H
