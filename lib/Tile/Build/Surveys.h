//===- Surveys.h - The blocks that a tile needs -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_TILE_BUILD_SURVEYS_H
#define RADDLE_TILE_BUILD_SURVEYS_H

#include "Analysis/MaskPattern.h"
#include "Part.h"

namespace raddle::tile {

/// The blocks of a pipelined loop that keep something, in any pattern. Those
/// that keep all come first.
struct BlockList {
  /// Where the block of `trip` starts. After the last, that is `past`.
  mlir::Value findOrigin(mlir::Value trip, mlir::Value past,
                         TileBuilder &b) const;

  int64_t extent = 0;
  /// As i32: the start of block 0, and how many blocks keep all and anything.
  mlir::Value first, full, live;
  mlir::Value fullOnes, partialOnes;
  /// False if they are too many. The loop then takes every block from 0 on.
  mlir::Value isListed;
};

class Surveys : Part {
public:
  using Part::Part;

  /// The conditions of a sweep's residue that decide which blocks it takes.
  Values findSurveyed(mlir::Operation *reduction, Scope &scope);
  /// Whether it has trips on which the mask is true throughout.
  bool hasInterior(mlir::Operation *reduction, Scope &scope);
  /// Cuts the positions that some row may keep, and that all do.
  void narrow(mlir::Operation *reduction, Range &some, Range &all,
              Scope &scope);

  /// For a sweep that visits one position at a time: from the first position
  /// in `range` that some row of the tile may keep, to the last.
  Range narrowToNeeded(alg::SweepOp sweep, Range range, Scope &scope);

  /// Whether blocks of `extent` are better listed than taken as one range.
  bool isWorthListing(mlir::Operation *reduction, int64_t extent, Scope &scope);
  BlockList list(mlir::Operation *reduction, int64_t extent, Range some,
                 Range all, Scope &scope);

  /// Those of a reduction that is surveyed.
  MaskPattern::Trips countTrips(mlir::Operation *reduction, int64_t extent);

private:
  /// Whether a box keeps all of its terms, and whether it may keep some.
  struct Verdict {
    mlir::Value all, some;
  };

  MaskPattern &getPattern(mlir::Operation *reduction);
  BoxTest makeTest(mlir::Operation *reduction, BoxTest::Depth depth);
  SurveyOp surveyRows(mlir::Value value, Scope &scope);
  Verdict runOnBox(const BoxTest &test, mlir::Value index, Range rows,
                   Range columns, Scope &tile, Scope &lane);
  Verdict runOnBlock(const BoxTest &test, mlir::Value index, mlir::Value first,
                     mlir::Value length, Scope &tile, Scope &lane);
  SiftOp sift(Range range, mlir::Value step, size_t tests, double typicalCount,
              Scope &scope,
              llvm::function_ref<Values(Scope &, mlir::Value first)> visit);
  Range narrowRoughly(mlir::Operation *reduction, Range range, int64_t step,
                      Scope &scope);
  int64_t findLongRun(mlir::Operation *reduction);
  double countTested(mlir::Operation *reduction, int64_t step);

  llvm::DenseMap<mlir::Operation *, Values> decided;
  llvm::DenseMap<std::pair<mlir::Value, mlir::Block *>, SurveyOp> surveyed;
};

} // namespace raddle::tile

#endif // RADDLE_TILE_BUILD_SURVEYS_H
