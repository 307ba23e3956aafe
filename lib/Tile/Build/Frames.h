//===- Frames.h - Tiles with other rows -------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_TILE_BUILD_FRAMES_H
#define RADDLE_LIB_TILE_BUILD_FRAMES_H

#include "Part.h"
#include <deque>
#include <map>

namespace raddle::tile {

struct Factors;

/// A step may hold matrices that lack the tiling's rows, such as the scores of
/// a chunk's positions with each other. A *frame* is a scope in which one of
/// their indices lies along the rows instead. A tile gets from one frame to
/// another only as a product's right factor, through shared memory.
class Frames : Part {
public:
  using Part::Part;

  /// Starts on the step that `scope` binds, which is the main frame. Null ends
  /// it.
  void enterStep(Scope *scope);
  /// The frame that a right factor or a result is to be computed in, or null.
  Scope *findFor(const Factors &factors, Scope &scope);
  Scope &findFor(alg::TensorOp result, Scope &scope);
  /// Whether the main frame is the only source of a right factor.
  bool isHeld(mlir::Value factor);
  /// In an accumulator, many threads hold each element of a row or a column.
  /// This has each warp compute it once. Returns null for other values.
  mlir::Value lowerVector(mlir::Value value, Scope &home);

  mlir::Value lowerRename(alg::RenameOp rename, Scope &home);
  /// A stand-in for a value that `home` cannot compute, or null.
  mlir::Value refuse(mlir::Value value, Scope &home);

  /// Whether a tile of `home` can hold `value`. If not, rules the tiling out.
  bool admits(mlir::Value value, Scope &home);

private:
  Scope *enter(mlir::Value row, Scope &scope);
  mlir::Value standIn(mlir::Value value, Scope &home);

  mlir::Value findVectorIndex(mlir::Value value, Scope &home);

  /// Where an index lies along the lanes of each warp.
  struct Lanes {
    Lanes(Arrangement arrangement, const TileBuilder &at)
        : builder(arrangement, at.getLoc(), at) {}

    TileBuilder builder;
    Scope scope;
  };

  Scope *main = nullptr;
  std::deque<Scope> frames;
  std::map<const void *, Lanes> vectors;
};

} // namespace raddle::tile

#endif // RADDLE_LIB_TILE_BUILD_FRAMES_H
