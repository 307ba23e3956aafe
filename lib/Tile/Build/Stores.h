//===- Stores.h - Writes the results ----------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_TILE_BUILD_STORES_H
#define RADDLE_LIB_TILE_BUILD_STORES_H

#include "Part.h"

namespace raddle::tile {

class Stores : Part {
public:
  using Part::Part;

  /// Stores the results at those `places` among the formula's.
  void store(llvm::ArrayRef<size_t> places, Scope &scope);

  /// Stores `result` as the one at `place`.
  void store(alg::TensorOp result, size_t place, Scope &scope);

private:
  mlir::Value findColumn(alg::TensorOp result, Scope &scope);
  bool hasRunsOfColumns(alg::TensorOp result, mlir::Value column);
  bool movesOnlyAlong(mlir::Value position, mlir::Value index);
  mlir::Value lowerAtCorner(mlir::Value value, mlir::Value index, Scope &scope);
  mlir::Value countColumns(mlir::Value axis, mlir::Value column,
                           mlir::Value first, int64_t slope, Scope &scope);
  void addBox(StoreOp store, alg::TensorOp result, Scope &scope);
};

} // namespace raddle::tile

#endif // RADDLE_LIB_TILE_BUILD_STORES_H
