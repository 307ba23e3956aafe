//===- Loads.h - Copies to shared memory ------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_TILE_BUILD_LOADS_H
#define RADDLE_LIB_TILE_BUILD_LOADS_H

#include "Part.h"

namespace raddle::tile {

/// How a read is cut into boxes that are copied whole.
struct Boxes {
  alg::ReadOp read;
  /// What shared memory holds.
  mlir::Type element;
  /// The indices along the rows and columns of the tile in shared memory.
  mlir::Value row, column;
  int64_t rowAxis = 0, height = 1, step = 1;
  /// How threads that copy it change its order.
  bool transposed = false, interleaved = false;
  /// That of the tile, if its elements each hold the codes of several
  /// positions.
  std::optional<Point> packedShape = std::nullopt;
};

class Loads : Part {
public:
  using Part::Part;

  std::optional<Boxes> findBoxes(mlir::Value value, mlir::Value first,
                                 mlir::Value second, Scope &scope);
  /// Notes in the report that the factor `value` passes through registers.
  void reportUncopied(mlir::Value value, mlir::Value first, mlir::Value second,
                      Scope &scope, llvm::StringRef otherwise);
  bool endsInZeros(mlir::Value value, mlir::Value index);
  /// Has the copy lay `index` along the columns, unless its readers can
  /// read across. Returns whether it lies there.
  bool orient(Boxes &boxes, mlir::Value index, bool readsAcross);
  bool canLoadPacked(const Boxes &boxes, Scope &scope);
  mlir::Value load(Boxes boxes, Scope &scope, bool scrub);
  mlir::Value readThroughShared(alg::ReadOp read, Scope &scope);
  mlir::Value transpose(mlir::Value tile, bool interleaved, TileBuilder &b);

private:
  /// The origin and the extent of a tile along an index.
  using Span = std::pair<const void *, int64_t>;

  /// Empty if a copy can bring some tile of that tensor here.
  llvm::StringRef findTensorObstacle(const Boxes &boxes, Scope &scope);
  /// Empty if a copy can bring those boxes, which it then completes.
  llvm::StringRef findObstacle(Boxes &boxes, Scope &scope);
  void addChecks(LoadOp load, Boxes boxes, int64_t rows);
  Values lowerOrigin(Boxes boxes, mlir::Value firstRow, Scope &scope,
                     TileBuilder &b);

  std::map<std::tuple<mlir::Operation *, mlir::Block *, Span, Span, bool, bool,
                      bool, bool>,
           mlir::Value>
      loads;
};

} // namespace raddle::tile

#endif // RADDLE_LIB_TILE_BUILD_LOADS_H
