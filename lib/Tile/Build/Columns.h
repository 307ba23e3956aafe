//===- Columns.h - Conditions that keep a run of columns --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_TILE_BUILD_COLUMNS_H
#define RADDLE_LIB_TILE_BUILD_COLUMNS_H

#include "Part.h"

namespace raddle::tile {

class Columns : Part {
public:
  using Part::Part;

  /// Columns of a tile, as i32 for each row. Null leaves that side open.
  struct Run {
    mlir::Value begin, end;
  };

  /// Whether all `conditions` hold, in `run` of the columns along `index`.
  mlir::Value lowerAll(mlir::ValueRange conditions, Run run, mlir::Value index,
                       Scope &scope);
  /// Null unless, in each row, `condition` keeps one run of the columns, or of
  /// each line of them.
  mlir::Value lowerRun(mlir::Value condition, Scope &home);

private:
  mlir::Value lowerPattern(mlir::Value condition, mlir::Value column,
                           Scope &home);
  /// A comparison's `lhs - rhs` moves by `slope`, which is 0, 1 or -1, times
  /// the rank of a column. That is `pitch` for each whole `line` before it,
  /// plus its place in its own line if that `counts`.
  struct Growth {
    int64_t slope, line = 1, pitch = 1;
    bool counts = false;
    /// Whether that holds from block to block too.
    bool lasts = false;

    int64_t getPeriod() const { return pitch == 0 ? line : 0; }
  };

  std::optional<Growth> findGrowth(mlir::Value condition, mlir::Value index,
                                   Scope &scope);
  void cut(Run &run, mlir::Value condition, Growth growth, mlir::Value index,
           mlir::Value origin, int64_t extent, Scope &scope);
};

} // namespace raddle::tile

#endif // RADDLE_LIB_TILE_BUILD_COLUMNS_H
