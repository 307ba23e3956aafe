//===- Subscripts.h - How a subscript moves with an index -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_TILE_ANALYSIS_SUBSCRIPTS_H
#define RADDLE_LIB_TILE_ANALYSIS_SUBSCRIPTS_H

#include "Formula.h"
#include "Formula/Affine.h"

namespace raddle::tile {

/// What an integer does over each group of positions of an index. The groups
/// have one size, a power of two, and start at its multiples.
struct Trend {
  enum Kind : uint8_t { Unknown, Constant, Rising };

  /// A rising value goes up by 1 from each position to the next.
  Kind kind = Unknown;
  /// Whether the value at a group's start is a multiple of the group's size.
  bool aligned = false;

  bool is(Kind other) const { return kind == other; }
  bool risesAligned() const { return kind == Rising && aligned; }
};

/// A group so large that only a sum of the index and a constant rises over it.
constexpr int64_t anyGroup = int64_t{1} << 62;

Trend findTrend(Formula &formula, mlir::Value value, mlir::Value index,
                int64_t group);

Trend findTrend(Formula &formula, const fuse::Affine &sum, mlir::Value index,
                int64_t group);

/// How much `sum` grows from each position of a group to the next, if that is
/// one number.
std::optional<int64_t> findSlope(Formula &formula, const fuse::Affine &sum,
                                 mlir::Value index, int64_t group);

} // namespace raddle::tile

#endif // RADDLE_LIB_TILE_ANALYSIS_SUBSCRIPTS_H
