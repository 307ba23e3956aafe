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
    return formula.getAxes(result).contains(index);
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
  Value column = tiling.walksColumns ? nullptr : tiling.column;
  Value columnTiles = addDimension(column, tiling.columns);
  Value rest = BlockOp::create(b);
  Value rowTile = take(rest, b.mul(rowTiles, columnTiles));
  Value columnTile = b.i32(0);
  if (!tiling.arrangement.isAccumulator()) {
    // Blocks that run together then stream neighbouring memory.
    columnTile = take(rowTile, columnTiles);
  } else if (countTiles(column, tiling.columns) != one) {
    Value band = rowTile;
    columnTile = take(band, b.mul(columnTiles, b.i32(bandHeight)));
    Value top = b.mul(band, b.i32(bandHeight));
    Value height = b.min(b.sub(rowTiles, top), b.i32(bandHeight));
    rowTile = b.add(top, take(columnTile, height));
  }
  // If later rows keep more terms, start with them, so that short blocks end.
  if (tiling.loop &&
      llvm::any_of(getMaskParts(tiling.loop).limits,
                   [](const Limit &limit) { return limit.rowDirection > 0; }))
    rowTile = b.sub(b.sub(rowTiles, b.i32(1)), rowTile);

  Scope common;
  common.builder = &b;
  for (Value index : llvm::reverse(formula.axes))
    if (index != tiling.row && index != tiling.column)
      common.indices[index] = {b.widen(take(rest, addDimension(index, 1)))};
  if (column)
    common.indices[column] =
        bindColumns(column, b.mul(b.widen(columnTile), b.i64(tiling.columns)),
                    tiling.columns, b);
  kernel.setBlocksAttr(blocks ? blocks : one);

  Value origin = b.mul(b.widen(rowTile), b.i64(tiling.getRows()));
  int64_t height = tiling.arrangement.getRows();
  roots.assign(tiling.subtiles, common);
  for (int64_t subtile = 0; subtile < tiling.subtiles; ++subtile) {
    Scope &root = roots[subtile];
    root.subtile = subtile;
    root.peers = roots;
    if (!tiling.row)
      continue;
    Value first = b.add(origin, b.i64(subtile * height));
    root.indices[tiling.row] = {.position = b.add(first, b.iota(0, height)),
                                .origin = origin,
                                .extent = tiling.getRows(),
                                .alongRows = true};
  }
}

void Lowering::storeResults() {
  auto storeAll = [&](Scopes scopes, bool inWalk) {
    for (Scope &scope : scopes)
      for (auto [number, result] : llvm::enumerate(formula.results))
        if (inWalk == (tiling.walksColumns &&
                       formula.getAxes(result).contains(tiling.column)))
          store(
              static_cast<int64_t>(formula.function.getNumArguments() + number),
              result, scope);
  };
  if (Value column = tiling.column; tiling.walksColumns)
    repeat(roots, {builder.i64(0), getSize(column, builder)}, tiling.columns,
           std::ceil(formula.getTypicalSize(column) /
                     static_cast<double>(tiling.columns)),
           {}, [&](Scopes scopes, Value origin, ValueRange) {
             Binding binding = bindColumns(column, origin, tiling.columns,
                                           *scopes.front().builder);
             binding.whole = false;
             for (Scope &scope : scopes)
               scope.indices[column] = binding;
             storeAll(scopes, true);
             return Values();
           });
  storeAll(roots, false);
}

} // namespace raddle::tile
