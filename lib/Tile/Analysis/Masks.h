//===- Masks.h - Reads a mask as limits on the swept index ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_TILE_ANALYSIS_MASKS_H
#define RADDLE_LIB_TILE_ANALYSIS_MASKS_H

#include "Formula.h"

namespace raddle::tile {

/// `slope * index + constant + the terms >= 0`, for the swept index.
struct Limit {
  using Terms = llvm::SmallVector<std::pair<int64_t, mlir::Value>>;

  int64_t slope = 0;
  int64_t constant = 0;
  /// Terms that are the same for a whole tile.
  Terms uniform;
  /// How many of those come from the larger side of the comparison.
  size_t numLarger = 0;
  /// Terms whose sum is monotonic in the row, so that its extremes over a tile
  /// are at the first row and the last.
  Terms perRow;
  /// +1 if that sum rises with the row, -1 if it falls, and 0 without terms.
  int rowDirection = 0;

  bool isLower() const { return slope > 0; }
};

/// A mask as a conjunction.
struct MaskParts {
  llvm::SmallVector<Limit> limits;
  /// Conditions that say nothing provable about a range of the index.
  llvm::SmallVector<mlir::Value> residue;
};

/// Splits `mask`, which may be null, into limits on `index`. `row` is the index
/// along a tile's rows, or null.
MaskParts splitMask(Formula &formula, mlir::Value mask, mlir::Value index,
                    mlir::Value row);

/// Positive if later rows keep more positions, and negative if fewer.
int findGrowth(const MaskParts &parts);

/// The positions of its index that a row keeps at the typical sizes, on
/// average and as far as the limits tell.
double estimateKept(Formula &formula, const MaskParts &parts,
                    mlir::Value index);

/// How many blocks of `extent` the run of `index` within the limits touches, on
/// average over their other indices. Nothing if that turns on unknown data.
std::optional<double> countTilesOfRuns(Formula &formula, const MaskParts &parts,
                                       mlir::Value index, int64_t extent);

} // namespace raddle::tile

#endif // RADDLE_LIB_TILE_ANALYSIS_MASKS_H
