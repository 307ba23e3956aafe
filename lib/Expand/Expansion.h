//===- Expansion.h - What the passes that expand share ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_EXPAND_EXPANSION_H
#define RADDLE_LIB_EXPAND_EXPANSION_H

#include "Formula/ProgramBuilder.h"
#include "Formula/Setting.h"

namespace raddle::fuse {

/// Rewrites one function as it was written.
class Expander : public ProgramBuilder {
public:
  Expander(mlir::func::FuncOp func, const Setting &setting)
      : ProgramBuilder(func.front().getTerminator()), func(func),
        setting(setting) {}

  /// Goes on before `op`, which is about to be replaced.
  void startAt(mlir::Operation *op);

  /// Has the launch check that `count` is under `limit`.
  void requireUnder(mlir::Attribute count, int64_t limit,
                    const llvm::Twine &what);

  Value substitute(Value value, const Replacements &replacements) {
    return fuse::substitute(*this, free, value, replacements);
  }
  /// Whether a reduction that varies with one of `indices` goes into `value`.
  bool reducesAlong(Value value, mlir::ValueRange indices);
  /// `value`, with those reductions read from tensors, so that other positions
  /// can be put in for `indices`. It stores nothing that it `mayEnter`.
  Value storeReductions(Value value, mlir::ValueRange indices,
                        Predicate mayEnter);
  /// A tensor of `value` that is surely written, and keeps its order of `axes`.
  Value store(Value value, mlir::ValueRange axes);
  /// `value` from such a tensor, if it could otherwise be rounded in two ways.
  Value pin(Value value);

  mlir::func::FuncOp func;
  const Setting &setting;
  alg::FreeIndices free;

private:
  bool hasStarted = false;
};

/// Calls `expand` on each function that is still to be fused. Fails, with an
/// error, on a bad option or function.
mlir::LogicalResult
expandFormulas(mlir::ModuleOp module, llvm::StringRef target,
               llvm::StringRef machineFile, llvm::ArrayRef<std::string> typical,
               llvm::function_ref<mlir::LogicalResult(Expander &)> expand);

} // namespace raddle::fuse

#endif // RADDLE_LIB_EXPAND_EXPANSION_H
