//===- Lowering.h - From a fused function to one kernel ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Values are lowered on demand, once for each sub-tile. An index is bound to a
// scalar, to the rows of a tile or to its columns, and a value's shape follows
// from the bindings of its free indices.
//
// A reduction binds its index to columns if nothing else in its term lies along
// columns, and otherwise visits one position at a time. So every formula has a
// kernel under every tiling, and cost alone tells the good ones from the bad.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_TILE_LOWERING_H
#define RADDLE_TILE_LOWERING_H

#include "Builder.h"
#include "Masks.h"

#include <deque>

namespace raddle::tile {

/// The choices that make one kernel.
struct Tiling {
  /// The result indices along a tile's rows and columns; either may be null.
  /// All other result indices are spread over the grid.
  mlir::Value row, column;
  /// The sweep to pipeline, or null.
  alg::SweepOp sweep;
  int64_t subtiles = 1;
  int64_t columns = productDepth;
  /// Positions of a long reduction that one trip covers.
  int64_t block = productDepth;

  int64_t getRows() const { return subtiles * subtileRows; }
};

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

  bool alongColumns() const { return origin && !alongRows; }
};

/// The positions `begin` up to `end` of a swept index, as i64.
struct Range {
  mlir::Value begin, end;
};

/// Bindings, and the values that depend on them and on no inner scope's.
struct Scope {
  Scope *parent = nullptr;
  TileBuilder *builder = nullptr;
  int64_t subtile = 0;
  /// The sweep whose states are bound here.
  alg::SweepOp sweep;
  /// Whether loads made here or further in could not be issued ahead of use.
  bool unpipelined = false;
  /// Whether threads may diverge here, which rules out shuffles.
  bool divergent = false;
  llvm::DenseMap<mlir::Value, Binding> indices;
  llvm::DenseMap<mlir::Value, mlir::Value> values;

  Scope nest(TileBuilder &inner) {
    Scope child;
    child.parent = this;
    child.builder = &inner;
    child.subtile = subtile;
    child.unpipelined = unpipelined;
    child.divergent = divergent;
    return child;
  }
  const Binding *find(mlir::Value index) const;
  Scope &getRoot() { return parent ? parent->getRoot() : *this; }
};

class Lowering {
public:
  Lowering(Formula &formula, const Tiling &tiling);

  /// Builds the kernel, attached to nothing.
  mlir::OwningOpRef<KernelOp> run();

private:
  using Values = llvm::SmallVector<mlir::Value>;

  // Lowering.cpp: scopes, arithmetic and global memory.
  mlir::Value lower(mlir::Value value, Scope &scope);
  Scope &findHome(mlir::Value value, Scope &scope);
  mlir::Value lowerOp(mlir::OpResult value, Scope &home);
  mlir::Value lowerArgument(mlir::BlockArgument argument, Scope &home);
  mlir::Value gather(alg::ReadOp read, Scope &home);
  void store(int64_t number, alg::TensorOp result, Scope &root);
  mlir::Value getSize(mlir::Value index, TileBuilder &b);

  // Grid.cpp: from the block's number to the result indices.
  mlir::Attribute countTiles(mlir::Value index, int64_t extent);
  void bindGrid();
  Binding bindColumns(mlir::Value index, mlir::Value origin, int64_t extent,
                      TileBuilder &b);

  // Reductions.cpp
  using BlockBody = llvm::function_ref<Values(Scope &, mlir::ValueRange)>;
  bool canTile(mlir::Operation *reduction, Scope &home);
  Values forEachBlock(mlir::Operation *reduction, Scope &home,
                      mlir::ValueRange inits, BlockBody body);
  mlir::Value lowerReduction(mlir::Operation *reduction, Scope &home);
  mlir::Value lowerArgReduction(alg::ReduceOp reduce, Scope &home);
  mlir::Value foldBlock(mlir::Operation *reduction, Scope &scope);
  Point getShapeIn(mlir::Value value, Scope &scope);
  Values lowerInits(alg::SweepOp sweep, Scope &home);
  Values lowerBody(alg::SweepOp sweep, Scope &scope, mlir::ValueRange states);
  void lowerSweep(alg::SweepOp sweep, Scope &home);
  void lowerPipelinedSweep();

  // Ranges.cpp: what masks keep.
  Range getKeptRange(alg::SweepOp sweep, Scope &scope);
  Range getKeptRangeOfRow(alg::SweepOp sweep, mlir::Value row, Scope &scope);
  std::pair<Range, Range> getKeptRangesOfTile(alg::SweepOp sweep, Scope &scope);
  mlir::Value lowerKept(Scope &scope);
  mlir::Value lowerKeptSelect(mlir::arith::SelectOp select, Scope &scope);
  mlir::Value isInRange(mlir::Value index, Scope &scope);
  mlir::Value mayHoldUnkept(Scope &scope);
  void buildKeptRegion(LoadOp load, unsigned dim, Scope &scope);
  const MaskParts &getMaskParts(alg::SweepOp sweep);

  // Products.cpp: the tensor cores and shared memory.
  struct Factors {
    mlir::Value lhs;
    alg::ReadOp rhs;
    mlir::Value column;
    /// A condition that was on `rhs`, and goes on `lhs` instead.
    mlir::Value movedMask;
  };
  bool canLoad(alg::ReadOp read, mlir::Value first, mlir::Value second,
               Scope &scope);
  std::optional<Factors> matchFactors(alg::ContractOp contract, Scope &scope);
  mlir::Value load(alg::ReadOp read, Scope &scope, bool scrub);
  mlir::Value readThroughShared(alg::ReadOp read, Scope &scope);
  mlir::Value multiply(alg::ContractOp contract, const Factors &factors,
                       Scope &scope, mlir::Value accumulator);
  mlir::Value multiplyAndAdd(mlir::arith::AddFOp add, Scope &scope);

  Formula &formula;
  Tiling tiling;
  TileBuilder builder;
  KernelOp kernel;
  std::deque<Scope> roots;
  LoopOp loop;
  /// The indices whose positions are narrowed to 32 bits.
  llvm::SetVector<mlir::Value> narrowed;
  /// The sums of products that are computed without the tensor cores.
  llvm::SetVector<mlir::Operation *> slowProducts;
  llvm::DenseMap<mlir::Operation *, std::unique_ptr<MaskParts>> masks;
  std::map<std::tuple<mlir::Operation *, mlir::Block *, bool>, mlir::Value>
      loads;
};

} // namespace raddle::tile

#endif // RADDLE_TILE_LOWERING_H
