//===- Windows.h - The positions near a row that a sweep takes --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_NORMALIZE_WINDOWS_H
#define RADDLE_LIB_NORMALIZE_WINDOWS_H

#include "Formula/Affine.h"
#include "Formula/Formula.h"

namespace raddle::fuse {

/// An index as it is, or its quotient or remainder by a `radix`.
struct Coordinate {
  enum Kind : uint8_t { Whole, Slow, Fast };

  /// The coordinates that `index` has on the way to `values`: itself, or its
  /// digits, the slow one first.
  static llvm::SmallVector<Coordinate, 2> ofDigits(mlir::Value index,
                                                   mlir::ValueRange values);
  mlir::Value build(ScalarBuilder &b) const;
  mlir::Attribute getSize() const;

  mlir::Value index;
  Kind kind = Whole;
  int64_t radix = 1;
  /// `index // radix`.
  mlir::Value quotient;
};

/// The `width` positions from `first` on, which is a function of `row`. From
/// one row to the next, it moves on by one or not at all.
struct Window {
  /// What the swept coordinate is: the position, or its distance from the
  /// window's first or last.
  enum Kind : uint8_t { Position, FromFirst, FromLast };

  Coordinate swept, row;
  Kind kind;
  Affine first;
  mlir::Attribute width;
};

/// The window that the masks of all `reductions` keep `swept` to, or else one
/// that some read in the first one's term takes.
std::optional<Window> findWindow(llvm::ArrayRef<alg::ReduceOp> reductions,
                                 const Coordinate &swept,
                                 alg::FreeIndices &free);

} // namespace raddle::fuse

#endif // RADDLE_LIB_NORMALIZE_WINDOWS_H
