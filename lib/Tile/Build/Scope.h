//===- Scope.h - Where indices and values stand -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_TILE_BUILD_SCOPE_H
#define RADDLE_LIB_TILE_BUILD_SCOPE_H

#include "Alg/AlgOps.h"
#include "Analysis/Subscripts.h"
#include "Builder.h"

namespace raddle::tile {

/// Where an index stands.
struct Binding {
  /// A scalar, a row or a column of i64.
  mlir::Value position;
  /// The first position of the block's whole tile; null for a scalar.
  mlir::Value origin;
  /// Positions in that tile.
  int64_t extent = 1;
  bool alongRows = false;
  /// Whether the tile spans the whole index.
  bool whole = false;
  /// Whether `origin` is known to be a multiple of `extent`.
  bool isAligned = false;

  /// Along rows: where the sub-tile starts in the tile.
  int64_t firstRow = 0;

  bool alongColumns() const { return origin && !alongRows; }
  /// The positions of a tile, as `findTrend` can follow them.
  int64_t getGroup() const {
    return isAligned && llvm::isPowerOf2_64(extent) ? extent : anyGroup;
  }
};

/// The positions `begin` up to `end` of an index, as i64.
struct Range {
  mlir::Value begin, end;
};

/// Bindings, and the values that depend on them and on no inner scope's.
struct Scope {
  Scope *parent = nullptr;
  TileBuilder *builder = nullptr;
  int64_t subtile = 0;
  /// The index along a tile's rows. Only a frame has another than the tiling.
  mlir::Value row;
  /// This scope in each sub-tile, where a loop can be shared by all of them.
  llvm::MutableArrayRef<Scope> peers;
  /// The sweep whose states are bound here.
  alg::SweepOp sweep;
  /// Whether a loading role can follow the way here.
  bool canLoad = true;
  bool inPipeline = false;
  /// A step of the pipelined loop cannot hold a loop of products.
  bool canMultiply = true;
  /// Whether threads may diverge here, which rules out shuffles.
  bool divergent = false;
  /// Whether this scope, or one around it, computes the written form of an
  /// `alg.redo`.
  bool isRedo = false;
  /// Whether it is in the second loop of an `alg.rewrite`.
  bool isRewrite = false;
  /// On a trip from a list of blocks: whether the mask may remove some term.
  mlir::Value isPartial;
  llvm::DenseMap<mlir::Value, Binding> indices;
  llvm::DenseMap<mlir::Value, mlir::Value> values;

  Scope nest(TileBuilder &inner) {
    Scope child;
    child.parent = this;
    child.builder = &inner;
    child.subtile = subtile;
    child.row = row;
    child.canLoad = canLoad;
    child.inPipeline = inPipeline;
    child.canMultiply = canMultiply;
    child.divergent = divergent;
    child.isRedo = isRedo;
    child.isRewrite = isRewrite;
    return child;
  }
  /// Whether the code runs so seldom that its speed is no concern.
  bool isSeldom() const { return isRedo || isRewrite; }

  const Binding *find(mlir::Value index) const {
    if (auto found = indices.find(index); found != indices.end())
      return &found->second;
    return parent ? parent->find(index) : nullptr;
  }
};

} // namespace raddle::tile

#endif // RADDLE_LIB_TILE_BUILD_SCOPE_H
