//===- Grid.cpp - From a block's number to its result indices -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"

using namespace mlir;

namespace raddle::tile {

/// Tiles are walked down bands of this many rows of tiles, so that the blocks
/// which run together share both their rows and their columns in L2.
constexpr int64_t bandHeight = 8;

/// The host expression for the number of tiles along `index`.
Attribute Lowering::countTiles(Value index, int64_t extent) {
  auto number = [&](int64_t value) { return builder.getI64IntegerAttr(value); };
  if (!index)
    return number(1);
  // A result without this index is written even if the index is empty.
  bool isEverywhere = llvm::all_of(formula.results, [&](alg::TensorOp result) {
    return llvm::is_contained(result.getAxes(), index);
  });
  int64_t least = isEverywhere ? 0 : 1;
  if (std::optional<int64_t> size = Formula::getFixedSize(index))
    return number(std::max(llvm::divideCeilSigned(*size, extent), least));
  Attribute tiles = Formula::getSize(index);
  if (least > 0 || !isa<StringAttr>(tiles))
    tiles = getHostExpr("max", tiles, number(least));
  return extent == 1 ? tiles : getHostExpr("ceildiv", tiles, number(extent));
}

Binding Lowering::bindColumns(Value index, Value origin, int64_t extent,
                              TileBuilder &b) {
  narrowed.insert(index);
  return {.position = b.add(origin, b.iota(1, extent)),
          .origin = origin,
          .extent = extent,
          .whole = Formula::getFixedSize(index).value_or(INT64_MAX) <= extent};
}

void Lowering::bindGrid() {
  TileBuilder &b = builder;
  Attribute blocks, one = b.getI64IntegerAttr(1);
  auto addDimension = [&](Value index, int64_t extent) {
    Attribute tiles = countTiles(index, extent);
    if (tiles != one)
      blocks = blocks ? getHostExpr("*", blocks, tiles) : tiles;
    // An empty grid is never launched; this only keeps a constant divisor
    // legal.
    return b.narrow(b.parameter(tiles == b.getI64IntegerAttr(0) ? one : tiles));
  };
  // Splits off the fastest digit of `number`.
  auto take = [&](Value &number, Value radix) {
    Value digit = b.apply<arith::RemUIOp>(number, radix);
    number = b.apply<arith::DivUIOp>(number, radix);
    return digit;
  };

  Value rowTiles = addDimension(tiling.row, tiling.getRows());
  Value columnTiles = addDimension(tiling.column, tiling.columns);
  Value rest = BlockOp::create(b);
  Value rowTile = take(rest, b.mul(rowTiles, columnTiles));
  Value columnTile = b.i32(0);
  if (countTiles(tiling.column, tiling.columns) != one) {
    Value band = rowTile;
    columnTile = take(band, b.mul(columnTiles, b.i32(bandHeight)));
    Value top = b.mul(band, b.i32(bandHeight));
    Value height = b.min(b.sub(rowTiles, top), b.i32(bandHeight));
    rowTile = b.add(top, take(columnTile, height));
  }
  // If later rows keep more terms, start with them, so that short blocks end.
  if (tiling.sweep &&
      llvm::any_of(getMaskParts(tiling.sweep).limits,
                   [](const Limit &limit) { return limit.rowDirection > 0; }))
    rowTile = b.sub(b.sub(rowTiles, b.i32(1)), rowTile);

  Scope common;
  common.builder = &b;
  for (Value index : llvm::reverse(formula.axes))
    if (index != tiling.row && index != tiling.column)
      common.indices[index] = {b.widen(take(rest, addDimension(index, 1)))};
  if (tiling.column)
    common.indices[tiling.column] = bindColumns(
        tiling.column, b.widen(b.mul(columnTile, b.i32(tiling.columns))),
        tiling.columns, b);
  kernel.setBlocksAttr(blocks ? blocks : one);

  Value origin = b.widen(b.mul(rowTile, b.i32(tiling.getRows())));
  for (int64_t subtile = 0; subtile < tiling.subtiles; ++subtile) {
    Scope &root = roots.emplace_back(common);
    root.subtile = subtile;
    if (!tiling.row)
      continue;
    narrowed.insert(tiling.row);
    Value first = b.add(origin, b.i64(subtile * subtileRows));
    root.indices[tiling.row] = {.position =
                                    b.add(first, b.iota(0, subtileRows)),
                                .origin = origin,
                                .extent = tiling.getRows(),
                                .alongRows = true};
  }
}

} // namespace raddle::tile
