//===- GlobalMemory.h - What threads read -----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_TILE_BUILD_GLOBALMEMORY_H
#define RADDLE_LIB_TILE_BUILD_GLOBALMEMORY_H

#include "Part.h"

#include <map>

namespace raddle::tile {

/// The type in which an element of `type` is loaded and stored.
mlir::Type getStorageType(mlir::Type type);
/// What a read gives for such an element.
mlir::Value fromStorage(mlir::Value stored, mlir::Type element, TileBuilder &b);

class GlobalMemory : Part {
public:
  using Part::Part;

  mlir::Value read(alg::ReadOp read, Scope &home);

  void requireVectors(alg::ReadOp read, int64_t vector);

  void keepRows();

private:
  mlir::Value reuseRow(alg::ReadOp read, Scope &home);
  mlir::Value shiftRow(alg::ReadOp read, Scope &home);
  GatherOp gather(alg::ReadOp read, int64_t shift, Scope &home);
  int64_t chooseVector(alg::ReadOp read, int64_t shift, mlir::Value index,
                       int64_t run);
  Values separate(mlir::Value subscript, Scope &home);

  void noteRow(alg::ReadOp read, GatherOp gather, Scope &home);

  /// Reads of one row, a tile at a time, under what names the row.
  struct Row {
    mlir::Attribute length;
    Values tensorAndSubscripts;
    llvm::SmallVector<GatherOp> gathers;
  };
  llvm::SmallVector<Row> rows;
  /// Aligned tiles that shifted reads share: by block, tensor, subscripts and
  /// offset.
  std::map<std::pair<llvm::SmallVector<const void *>, int64_t>, mlir::Value>
      aligned;
};

} // namespace raddle::tile

#endif // RADDLE_LIB_TILE_BUILD_GLOBALMEMORY_H
