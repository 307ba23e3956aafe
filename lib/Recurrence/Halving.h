//===- Halving.h - Decays that differ along the state -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_RECURRENCE_HALVING_H
#define RADDLE_LIB_RECURRENCE_HALVING_H

#include "Chunks.h"

namespace raddle::fuse {

/// Any two positions of a chunk lie in neighbouring blocks of just one size.
/// The decay between them is that up to their border times that from it on, so
/// one table for each size lets matrix products apply it.
///
/// A table is the exponential of a product: of a constant matrix of ones and
/// the decays' logarithms, which an earlier kernel stores. Those have one sign,
/// so nothing cancels. A decay outside [0, 1] gives NaN.
class Halving {
public:
  /// Tables have `member` for their rows, and `along` for their columns.
  Halving(Chunks &chunks, mlir::Value decay, mlir::Value member,
          mlir::Value along);

  /// In the later of two blocks of `size`, the decay since their border, with
  /// the row's own step or without. In the earlier, that up to the border.
  mlir::Value toBorder(int64_t size, bool withOwn);
  mlir::Value fromStart(bool withOwn);
  mlir::Value toEnd();
  /// That of the whole chunk, for each `row`.
  mlir::Value getWhole(mlir::Value row);

private:
  /// The product of the decays at those `term`s that pass `condition`.
  mlir::Value multiply(mlir::Value condition, mlir::Value row = nullptr);
  mlir::Value isPassed(bool withOwn);

  Chunks &chunks;
  Expander &b;
  mlir::Value member, term, logarithm;
  /// 1 for a step that is taken. It depends on the chunk, so that the matrices
  /// of ones are made where they are used, and not held.
  mlir::Value weight;
};

} // namespace raddle::fuse

#endif // RADDLE_LIB_RECURRENCE_HALVING_H
