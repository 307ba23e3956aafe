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
  /// Null unless, in each row, `condition` keeps one run of the columns.
  mlir::Value lowerRun(mlir::Value condition, Scope &home);

private:
  /// How much `lhs - rhs` grows from each column to the next, if that is known
  /// and is 0, 1 or -1.
  std::optional<int64_t> findSlope(mlir::arith::CmpIOp compare,
                                   mlir::Value index, Scope &scope);
  bool isRun(mlir::Value condition, mlir::Value index, Scope &scope);
  void cut(Run &run, mlir::Value condition, mlir::Value index, Scope &scope);
};

} // namespace raddle::tile

#endif // RADDLE_LIB_TILE_BUILD_COLUMNS_H
