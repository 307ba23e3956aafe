//===- Plan.h - The calls of a plan, and their order ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_PARTITION_PLAN_H
#define RADDLE_LIB_PARTITION_PLAN_H

#include "Formula/Formula.h"
#include "mlir/IR/SymbolTable.h"

namespace raddle::fuse {

/// A function of calls, whose stages can be changed call by call. Until
/// `finish`, the calls stand in no order.
class Plan {
public:
  /// A function that is one stage becomes a call to that.
  Plan(mlir::func::FuncOp func, mlir::SymbolTable &symbols);

  mlir::func::FuncOp getStage(mlir::func::CallOp call) const;
  mlir::ArrayAttr getShape(mlir::Value tensor) const;
  /// The operand in whose memory `result` is written, or null.
  mlir::OpOperand *getOverwritten(mlir::Value result) const;

  /// Whether `op` can come only after `other`.
  bool follows(mlir::Operation *op, mlir::Operation *other) const;
  void order(mlir::Operation *first, mlir::Operation *second) {
    earlier[second].push_back(first);
  }

  /// A call to a new stage, which takes nothing yet and has its `results` still
  /// to set.
  mlir::func::CallOp addCall(mlir::TypeRange results, mlir::Location loc);
  /// Gives `call` a stage of its own, which can then be changed.
  mlir::func::FuncOp ownStage(mlir::func::CallOp call);
  /// The stage's argument for `value`, which becomes an operand if it is none.
  mlir::BlockArgument pass(mlir::Value value, mlir::func::CallOp call);
  mlir::func::CallOp addCopy(mlir::Value tensor);
  /// Has the stage of `call` return `tensor` as that result.
  mlir::Value setResult(mlir::func::CallOp call, unsigned number,
                        alg::TensorOp tensor);

  /// Changes to a call and its stage, which are undone unless they are kept.
  class Trial {
  public:
    Trial(Plan &plan, mlir::func::CallOp call);
    Trial(const Trial &) = delete;
    Trial &operator=(const Trial &) = delete;
    ~Trial();
    void keep() { isKept = true; }

  private:
    mlir::func::CallOp call;
    mlir::FlatSymbolRefAttr stage;
    unsigned operands;
    bool isKept = false;
  };

  /// Orders the calls, and merges and names their stages.
  void finish();

  mlir::func::FuncOp func;

private:
  mlir::DictionaryAttr describe(mlir::Value value) const;
  llvm::SmallVector<mlir::Operation *> getRun(mlir::Operation *op) const;
  llvm::SmallVector<mlir::Operation *> getEarlier(mlir::Operation *op) const;
  void sort();
  void mergeStages();

  mlir::SymbolTable &symbols;
  llvm::DenseMap<mlir::Operation *, llvm::SmallVector<mlir::Operation *>>
      earlier;
  /// The stages that were made here, and those that they may have replaced.
  llvm::SetVector<mlir::func::FuncOp> owned, left;
};

/// Names the stages of `plan` in the order of their first launch.
void numberStages(mlir::func::FuncOp plan, mlir::SymbolTable &symbols);

} // namespace raddle::fuse

#endif // RADDLE_LIB_PARTITION_PLAN_H
