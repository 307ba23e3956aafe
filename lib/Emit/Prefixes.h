//===- Prefixes.h - Recurrences along a row ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_EMIT_PREFIXES_H
#define RADDLE_LIB_EMIT_PREFIXES_H

#include "Threads.h"

namespace raddle::emit {

class Prefixes final : public Selector, Part<> {
public:
  using Part::Part;

  bool select(mlir::Operation *op) override;

private:
  /// Some steps as one. A part that the op lacks is null.
  struct Span {
    mlir::Value scale, term;
  };
  /// The steps of a group before a thread's own, and all of the group's.
  struct Joined {
    Span earlier, all;
  };

  mlir::Value apply(Span span, mlir::Value x);
  Span compose(Span first, Span second);
  Span choose(mlir::Value condition, Span a, Span c);
  Span getIdentity(Span like);
  Span move(Span span, llvm::function_ref<mlir::Value(mlir::Value)> onWord);
  Joined joinLanes(Span own, llvm::ArrayRef<int64_t> masks);
  void joinWarps(llvm::MutableArrayRef<Joined> groups);
  void emitRow(llvm::ArrayRef<int64_t> places, mlir::Value &state,
               const Values &scales, const Values &terms);

  tile::PrefixOp op;
  Values before, after;
};

} // namespace raddle::emit

#endif // RADDLE_LIB_EMIT_PREFIXES_H
