//===- StageWriter.h - Makes a stage of a recurrence ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_RECURRENCE_STAGEWRITER_H
#define RADDLE_LIB_RECURRENCE_STAGEWRITER_H

#include "Chunks.h"
#include "mlir/Pass/PassManager.h"

namespace raddle::fuse {

/// The results of some calls that compute a recurrence's outputs.
struct Lowered {
  explicit operator bool() const { return std::isfinite(cycles); }

  llvm::SmallVector<mlir::Value> tensors;
  /// Predicted, and infinite if there is no such way.
  double cycles = HUGE_VAL;
};

/// Copies values of a function into stages, and calls those at its end.
class StageWriter {
public:
  using Finish = llvm::function_ref<mlir::LogicalResult(mlir::func::FuncOp)>;

  /// `finish` gives a stage's reductions and arithmetic their fused form.
  StageWriter(Expander &b, mlir::SymbolTable &symbols, Finish finish)
      : b(b), symbols(symbols), finish(finish) {}

  /// `written` must have the same outputs, if `form` has a suspect. Without an
  /// `outcome`, the report has no line for the stage.
  Lowered write(const Chunked &form, llvm::StringRef outcome,
                const llvm::Twine &detail, const Recurrence *written = nullptr);
  /// A stage with no states. If it has `chunks`, it takes so many turns.
  mlir::func::CallOp write(llvm::ArrayRef<Recurrence::Output> outputs,
                           mlir::Attribute chunks = nullptr);
  /// Moves `calls` into a plan of their own, so that they stay together.
  /// Returns what then stands for `results`.
  mlir::func::CallOp group(llvm::ArrayRef<mlir::func::CallOp> calls,
                           mlir::ValueRange results);
  /// Erases the calls that nothing needs, and their stages.
  void eraseUnused();

  /// Whether `finish` has failed, with an error.
  bool hasFailed = false;

private:
  class Draft;

  Expander &b;
  mlir::SymbolTable &symbols;
  Finish finish;
};

} // namespace raddle::fuse

#endif // RADDLE_LIB_RECURRENCE_STAGEWRITER_H
