//===- Builder.h - Builds tile arithmetic with broadcasting -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_TILE_BUILD_BUILDER_H
#define RADDLE_LIB_TILE_BUILD_BUILDER_H

#include "Alg/Sizes.h"
#include "Tile/TileOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace raddle::tile {

/// How a sub-tile is spread over the threads of its role.
struct Arrangement {
  const Architecture *target = nullptr;
  /// The threads side by side in a row, or 0 for a product's accumulator.
  int64_t across = 0;
  /// The neighbouring rows and columns that one thread holds.
  Point patch = {1, 1};
  /// The instruction whose accumulator it is, and how warps share that.
  const ProductFamily *family = nullptr;
  WarpGrid grid;
  /// As in a `WaveTile`.
  int64_t run = WaveTile::accumulatorRun;

  /// Whether each column stands for a run of an accumulator's.
  bool holdsRuns = false;

  bool isAccumulator() const { return across == 0; }
  int64_t getThreads() const {
    return std::max(across, warpgroupWarps * target->lanes);
  }
  int64_t getRows() const {
    return isAccumulator() ? grid.rows : getThreads() / across * patch[0];
  }
  /// What the columns of a tile, and its first column, are a multiple of.
  int64_t getQuantum() const;
  RegisterLayout getLayout(int64_t columns) const;
};

/// Builds operations on any mix of scalars, rows, columns and whole tiles. All
/// tiles get one arrangement or a slice of it, so none is converted.
class TileBuilder : public mlir::ImplicitLocOpBuilder {
public:
  TileBuilder(Arrangement arrangement, mlir::Location loc,
              const mlir::OpBuilder &position)
      : ImplicitLocOpBuilder(loc, position), arrangement(arrangement) {}
  /// A builder like this one, at the end of `block`.
  TileBuilder within(mlir::Block *block) const {
    return {arrangement, getLoc(), mlir::OpBuilder::atBlockEnd(block)};
  }

  /// The type of `shape` elements; a scalar if there is one.
  mlir::Type typeOf(Point shape, mlir::Type element) const;

  /// The smallest shape that all `values` broadcast to.
  static Point getCommonShape(mlir::ValueRange values);

  mlir::Value broadcast(mlir::Value value, Point shape);
  llvm::SmallVector<mlir::Value> broadcastTogether(mlir::ValueRange values);

  /// Builds `Op`, which infers its type, on operands of a common shape.
  template <typename Op, typename... Leading>
  mlir::Value apply(mlir::Value lhs, mlir::Value rhs, Leading... leading) {
    llvm::SmallVector<mlir::Value> operands = broadcastTogether({lhs, rhs});
    return createOrFold<Op>(leading..., operands[0], operands[1]);
  }

  template <typename Op>
  mlir::Value convert(mlir::Value value, mlir::Type element) {
    return createOrFold<Op>(typeOf(getShape(value.getType()), element), value);
  }

  mlir::Value i64(int64_t value);
  mlir::Value i32(int64_t value);
  mlir::Value zero(mlir::Type element);
  mlir::Value add(mlir::Value a, mlir::Value b);
  mlir::Value sub(mlir::Value a, mlir::Value b);
  mlir::Value mul(mlir::Value a, mlir::Value b);
  mlir::Value min(mlir::Value a, mlir::Value b);
  mlir::Value max(mlir::Value a, mlir::Value b);
  mlir::Value less(mlir::Value a, mlir::Value b);
  mlir::Value equal(mlir::Value a, mlir::Value b);
  /// A null operand counts as true.
  mlir::Value both(mlir::Value a, mlir::Value b);
  /// Both take the terms of each shape first, so that few operations are on
  /// whole tiles.
  mlir::Value sum(mlir::ValueRange terms);
  mlir::Value all(mlir::ValueRange flags);
  /// Whether `0 <= position < size`.
  mlir::Value isInside(mlir::Value position, mlir::Value size);
  mlir::Value select(mlir::Value condition, mlir::Value a, mlir::Value b);
  /// Converts i64 to i32; the value must fit.
  mlir::Value narrow(mlir::Value value);
  mlir::Value widen(mlir::Value value);
  mlir::Value clamp(mlir::Value value, int64_t least, int64_t most);
  mlir::Value ceilDiv(mlir::Value nonNegative, int64_t divisor);

  /// The positions along `dim` of a tile of that extent which starts at 0.
  mlir::Value iota(unsigned dim, int64_t extent);

  /// The value of a host expression.
  mlir::Value parameter(mlir::Attribute expr);
  mlir::Value stride(int64_t tensor, int64_t axis);

  const Arrangement arrangement;
};

/// A product's factor as `element`s, which hold it exactly.
mlir::Value widenFactor(mlir::Value factor, mlir::Type element, bool isUnsigned,
                        TileBuilder &b);

} // namespace raddle::tile

#endif // RADDLE_LIB_TILE_BUILD_BUILDER_H
