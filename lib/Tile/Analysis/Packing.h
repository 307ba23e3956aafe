//===- Packing.h - Factors that are made from packed codes ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Finds out, by running a formula's arithmetic, which bits of a tensor each
// element comes from and what number each code stands for. So no format and no
// spelling is known beforehand.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_TILE_ANALYSIS_PACKING_H
#define RADDLE_LIB_TILE_ANALYSIS_PACKING_H

#include "Formula.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace raddle::tile {

/// A value that is `(level - offset) * scale + addend`. The level is a function
/// of 4 or 8 bits of a read, and the others change only between runs of
/// columns.
struct Packing {
  /// For a value that is rounded to `type`. Nothing if it has another form.
  static std::optional<Packing> find(Formula &formula, mlir::Value value,
                                     mlir::Type type, mlir::Value row,
                                     mlir::Value column);

  /// How the codes lie along an index. A *place* is a position on `rowAxis` and
  /// a number of bits along the last axis.
  struct Course {
    /// How far the place moves when the index has this one bit.
    Point getStep(unsigned bit) const;

    /// After so many positions the pattern repeats, `growth` further on.
    int64_t period = 1;
    Point growth = {};
    /// For each bit of a position within that.
    llvm::SmallVector<Point> steps;
  };

  alg::ReadOp read;
  int64_t rowAxis = 0;
  /// Along the rows, and along the columns.
  std::array<Course, 2> courses;
  int64_t firstBit = 0;
  llvm::SmallVector<float> levels;
  /// If not null, the levels are only this integer, which is the code. The
  /// product of the `entries`, which are functions of it, stands in for each.
  mlir::Value key;
  llvm::SmallVector<mlir::Value> entries;
  /// Whether decoding them takes a conversion from fp8.
  bool isFloat8 = false;

  /// The terms of each, with their factors. Those of `scale` are multiplied, or
  /// divide where the factor is -1.
  using Terms = llvm::SmallVector<std::pair<mlir::Value, int64_t>, 2>;
  Terms offset, scale, addend;
  /// The columns of a run.
  int64_t grain = maxExtent;
  /// Whether 16-bit arithmetic gives what f32 and one rounding would.
  bool isNarrow = true;
};

/// The select that only zeroes some of what `cast` rounds, or null.
mlir::arith::SelectOp findZeroing(mlir::arith::TruncFOp cast);

} // namespace raddle::tile

#endif // RADDLE_LIB_TILE_ANALYSIS_PACKING_H
