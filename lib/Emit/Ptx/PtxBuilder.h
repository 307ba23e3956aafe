//===- PtxBuilder.h - Builds inline PTX -------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_EMIT_PTX_PTXBUILDER_H
#define RADDLE_EMIT_PTX_PTXBUILDER_H

#include "ThreadBuilder.h"

namespace raddle::emit {

class PtxBuilder : public ThreadBuilder {
public:
  using ThreadBuilder::ThreadBuilder;

  /// Inline PTX that keeps its place among the others. The text names the
  /// results, then the operands, as $0, $1 and so on. The first `tied` operands
  /// share registers with the results.
  Values ptx(const llvm::Twine &text, mlir::ValueRange operands = {},
             mlir::TypeRange results = {}, unsigned tied = 0);

  /// Inline PTX that LLVM may move, merge or delete.
  mlir::Value purePtx(const llvm::Twine &text, mlir::ValueRange operands,
                      mlir::Type result);

  Values purePtx(const llvm::Twine &text, mlir::ValueRange operands,
                 llvm::ArrayRef<mlir::Type> results) {
    return inlineAsm(text, operands, results, 0, /*hasEffects=*/false);
  }

  /// Of the selector's bytes, 0 to 3 are those of `first` and 4 to 7 of
  /// `second`.
  mlir::Value permute(mlir::Value first, mlir::Value second,
                      mlir::Value selector);

  /// True in one lane of the warp.
  mlir::Value elect();
  void syncWarp();
  /// ptxas moves no load past this event for profilers, which signals nothing.
  void pinOrder() { ptx("pmevent.mask 0;"); }

private:
  Values inlineAsm(const llvm::Twine &text, mlir::ValueRange operands,
                   mlir::TypeRange results, unsigned tied, bool hasEffects);
};

/// "$first, ..." for `count` operands.
std::string listOperands(size_t first, size_t count);

/// The suffix and the operand of an access to `count` words, as in ".v2.b32"
/// and "{$1, $2}".
std::string getWordSuffix(size_t count);
std::string listWords(size_t first, size_t count);

} // namespace raddle::emit

#endif // RADDLE_EMIT_PTX_PTXBUILDER_H
