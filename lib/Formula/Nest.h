//===- Nest.h - Reductions directly inside each other -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_FORMULA_NEST_H
#define RADDLE_LIB_FORMULA_NEST_H

#include "Mask.h"

namespace raddle::fuse {

/// Reductions of one kind that stand directly inside each other, taken as one.
struct Nest {
  explicit Nest(alg::ReduceOp outermost)
      : outermost(outermost), term(outermost) {
    for (alg::ReduceOp next = outermost;
         next && next.getKind() == outermost.getKind() &&
         llvm::none_of(next.getIndices(),
                       [&](mlir::Value x) { return indices.contains(x); });
         next = term.getDefiningOp<alg::ReduceOp>()) {
      indices.insert_range(next.getIndices());
      mask.add(next.getMask());
      term = next.getValue();
      innermost = next;
    }
  }

  alg::ReduceOp outermost, innermost;
  alg::IndexSet indices;
  Mask mask;
  mlir::Value term;
};

} // namespace raddle::fuse

#endif // RADDLE_LIB_FORMULA_NEST_H
