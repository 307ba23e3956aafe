//===- MaskPattern.h - The blocks that a mask keeps -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_TILE_ANALYSIS_MASKPATTERN_H
#define RADDLE_TILE_ANALYSIS_MASKPATTERN_H

#include "BoxTest.h"

namespace raddle::tile {

/// What a mask keeps in some bands of rows, at the typical sizes and data. A
/// condition on unknown data counts as true.
class MaskPattern {
public:
  MaskPattern(Formula &formula, llvm::ArrayRef<mlir::Value> conditions,
              mlir::Value row, mlir::Value column);

  /// The trips of an average tile.
  struct Trips {
    /// Those that keep something, and those of them that keep all.
    double live = 0, full = 0;
    /// From the first that keeps something to the last; and those that keep all
    /// in the tiles in which they stand together.
    double span = 0, interior = 0;
  };
  Trips count(int64_t rows, int64_t extent);

  bool hasUnknownData = false;

private:
  enum class Kept : uint8_t { None, Some, All };
  /// For a group of rows, each cell of columns.
  using Line = std::vector<Kept>;
  class Sampler;

  std::vector<std::vector<Line>> bands;
  int64_t cell;
  llvm::DenseMap<std::pair<int64_t, int64_t>, Trips> counted;
};

} // namespace raddle::tile

#endif // RADDLE_TILE_ANALYSIS_MASKPATTERN_H
