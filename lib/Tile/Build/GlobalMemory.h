//===- GlobalMemory.h - What threads read and write -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_TILE_BUILD_GLOBALMEMORY_H
#define RADDLE_LIB_TILE_BUILD_GLOBALMEMORY_H

#include "Part.h"

namespace raddle::tile {

/// The type in which an element of `type` is loaded and stored.
mlir::Type getStorageType(mlir::Type type);
/// What a read gives for such an element.
mlir::Value fromStorage(mlir::Value stored, mlir::Type element, TileBuilder &b);

class GlobalMemory : Part {
public:
  using Part::Part;

  mlir::Value gather(alg::ReadOp read, Scope &home);
  mlir::Value reuseRow(alg::ReadOp read, Scope &home);
  void requireVectors(alg::ReadOp read, int64_t vector);
  /// Stores the result at that `place` among the formula's.
  void store(size_t place, Scope &scope);
  void keepRows();

private:
  int64_t chooseVector(alg::ReadOp read, mlir::Value index, int64_t run);
  Values separate(mlir::Value subscript, Scope &home);
  mlir::Value lowerAtCorner(mlir::Value value, mlir::Value index, Scope &scope);
  mlir::Value countColumns(mlir::Value axis, mlir::Value first, int64_t slope,
                           Scope &scope);
  void addBox(StoreOp store, alg::TensorOp result, Scope &scope);
  void noteRow(alg::ReadOp read, GatherOp gather, Scope &home);

  /// Reads of one row, a tile at a time, under what names the row.
  struct Row {
    mlir::Attribute length;
    Values tensorAndSubscripts;
    llvm::SmallVector<GatherOp> gathers;
  };
  llvm::SmallVector<Row> rows;
};

} // namespace raddle::tile

#endif // RADDLE_LIB_TILE_BUILD_GLOBALMEMORY_H
