//===- Redo.h - The written form, for a failed tile -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_TILE_BUILD_REDO_H
#define RADDLE_LIB_TILE_BUILD_REDO_H

#include "Part.h"

namespace raddle::tile {

class Redo : Part {
public:
  using Part::Part;

  void findLateRedos();
  /// Whether a scope that redoes must compute `value` for itself.
  bool isRedone(mlir::Value value) const;
  mlir::Value lowerRedo(alg::RedoOp redo, Scope &home);
  void storeAndRedo(llvm::ArrayRef<size_t> places, Scope &scope);
  mlir::Value skipSettled(alg::ReduceOp reduce, mlir::Value total, Scope &scope,
                          llvm::function_ref<mlir::Value(Scope &)> addBlock);

  /// Runs `build` in the warps whose rows of `suspect` are not all finite.
  void rewriteIf(mlir::Value suspect, Scope &scope,
                 llvm::function_ref<void(Scope &)> build);

private:
  void enterRedo(mlir::Value fast, Scope &scope);
  Values findSuspects(alg::RedoOp redo, Scope &home);
  mlir::Value findUnderflow(mlir::Value sum, alg::RedoOp redo, Scope &home);
  mlir::Value boundRows(mlir::Value tile, Combiner kind, mlir::Value source,
                        Scope &scope);
  mlir::Value hidePadding(mlir::Value tile, mlir::Value source, Scope &scope);
  mlir::Value ifAny(Values flags, mlir::Value source, mlir::Value otherwise,
                    Scope &scope,
                    llvm::function_ref<mlir::Value(Scope &)> build);

  /// The redos that are tested after the stores, and all that follows from
  /// them.
  llvm::SmallVector<alg::RedoOp> lateRedos;
  llvm::DenseSet<mlir::Value> afterLateRedos;
};

} // namespace raddle::tile

#endif // RADDLE_LIB_TILE_BUILD_REDO_H
