//===- Tables.h - Values that a loading role computes -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_TILE_BUILD_TABLES_H
#define RADDLE_LIB_TILE_BUILD_TABLES_H

#include "Part.h"

namespace raddle::tile {

class Tables : Part {
public:
  using Part::Part;

  mlir::Value readFromTable(mlir::Value value, Scope &home);

private:
  bool isReadPerColumn(alg::ReadOp read);
  bool followsDiagonals(mlir::Value value, mlir::Value row, mlir::Value column);
  bool isWorthTabulating(mlir::Value value, mlir::Value row, Scope &home);
  mlir::Value tabulate(mlir::Value value, int64_t word, mlir::Value row,
                       Scope &home);

  /// Each pipelined loop has its own.
  llvm::DenseMap<std::pair<mlir::Operation *, mlir::Value>, Values> tables;
  llvm::DenseMap<std::pair<mlir::Value, mlir::Value>, bool> diagonal;
};

} // namespace raddle::tile

#endif // RADDLE_LIB_TILE_BUILD_TABLES_H
