//===- BoxTest.h - A mask over a box of positions ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Interval arithmetic tells whether a mask keeps none, some or all of the terms
// in a box of rows and columns, however it is spelled. The test is a short
// program. A kernel runs it to find its blocks, and the tiler to count them.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_TILE_ANALYSIS_BOXTEST_H
#define RADDLE_TILE_ANALYSIS_BOXTEST_H

#include "Formula.h"

namespace raddle::tile {

class BoxTest {
public:
  /// A box's side of any length, that starts anywhere.
  static constexpr int64_t anyLength = int64_t{1} << 62;

  struct Step {
    enum Kind : uint8_t {
      Constant,
      FirstRow,
      LastRow,
      FirstColumn,
      LastColumn,
      /// `value`, which is the same throughout the box.
      AtCorner,
      /// Of `value` over the rows. No column enters it, but with `AllData`.
      Least,
      Greatest,
      Add,
      Subtract,
      Multiply,
      /// Rounds down, and takes a positive divisor.
      Divide,
      Min,
      Max,
      Less,
    };

    Kind kind;
    /// A constant; or the numbers of two earlier steps.
    int64_t a = 0, b = 0;
    mlir::Value value;
  };

  /// How far it looks at data that differs along the columns. Boxes must then
  /// keep to the grains.
  enum Depth : uint8_t { NoData, RoughSummaries, Summaries, AllData };

  /// Tests the conjunction of `conditions`.
  BoxTest(Formula &formula, llvm::ArrayRef<mlir::Value> conditions,
          mlir::Value row, mlir::Value column, Depth depth);

  /// Each step is an i64, and a truth is 0 or 1.
  llvm::SmallVector<Step, 0> steps;
  /// The steps that say whether the mask keeps all terms, and whether it may
  /// keep some.
  int64_t keepsAll = 0, keepsSome = 0;
  Depth depth;
  /// Powers of two, whose multiples no box may straddle.
  int64_t rowGrain = anyLength, columnGrain = anyLength;
};

/// What an arithmetic step gives.
int64_t applyStep(BoxTest::Step::Kind kind, int64_t a, int64_t b);

} // namespace raddle::tile

#endif // RADDLE_TILE_ANALYSIS_BOXTEST_H
