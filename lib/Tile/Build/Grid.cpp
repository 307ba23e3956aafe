//===- Grid.cpp - From a block's number to its result indices -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Grid.h"

#include "Loops.h"
#include "Ranges.h"
#include "Redo.h"
#include "raddle/Cost/Cost.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using enum raddle::alg::SizeOperator;

namespace raddle::tile {

/// Tiles are walked down bands of this many rows of tiles, so that the blocks
/// which run together share both their rows and their columns in L2.
constexpr int64_t bandHeight = 8;

/// The tiles of a band that one chiplet takes at a time. It has about as many
/// multiprocessors.
constexpr int64_t chipletRun = 32;

/// The host expression for the number of tiles along `index`.
Attribute Grid::countTiles(Value index, int64_t extent) {
  auto number = [&](int64_t value) { return builder.getI64IntegerAttr(value); };
  if (!index)
    return number(1);
  // A result without this index is written even if the index is empty.
  bool isEverywhere = llvm::all_of(formula.results, [&](alg::TensorOp result) {
    return formula.getAxes(result).contains(index);
  });
  int64_t least = isEverywhere ? 0 : 1;
  if (IntegerAttr length = Formula::getChunkLength(index))
    return makeSize(CeilDiv, makeSize(Min, Formula::getSize(index), length),
                    extent);
  if (std::optional<int64_t> size = Formula::getFixedSize(index))
    return number(std::max(llvm::divideCeilSigned(*size, extent), least));
  Attribute tiles = Formula::getSize(index);
  if (least > 0 || !isa<StringAttr>(tiles))
    tiles = makeSize(Max, tiles, number(least));
  return extent == 1 ? tiles : makeSize(CeilDiv, tiles, number(extent));
}

Binding Grid::bindColumns(Value index, Value origin, int64_t extent,
                          TileBuilder &b) {

  return {.position = b.add(origin, b.iota(1, extent)),
          .origin = origin,
          .extent = extent,
          .whole = Formula::getFixedSize(index).value_or(INT64_MAX) <= extent,
          .isAligned = true};
}

/// Puts the rest of the kernel into a loop, and returns its counter.
Value Grid::enterLoop(Value begin, Value end, Value step, double typicalTrips) {
  auto op = scf::ForOp::create(builder, begin, end, step);
  op->setAttr(typicalTripsAttr, builder.getF64FloatAttr(typicalTrips));
  builder.setInsertionPointToStart(op.getBody());
  return op.getInductionVar();
}

/// Which of `count` pieces of work this block's cluster is at.
Value Grid::takeNumber(Attribute count) {
  TileBuilder &b = builder;
  int64_t cluster = tiling.tactics.cluster;
  Value size = b.i32(cluster), block = BlockOp::create(b);
  kernel.setBlocksAttr(cluster > 1 ? makeSize(Multiply, count, cluster)
                                   : count);
  if (cluster > 1) {
    kernel.setCluster(cluster);
    rank = RankOp::create(b);
  }
  Value number = b.apply<arith::DivUIOp>(block, size);
  if (tiling.tactics.persistence == 0)
    return number;
  kernel.setPersistent(true);
  kernel.require(makeSize(AtMost, count, maxTiledSize),
                 "there must be at most 2^30 tiles");
  Value end = b.narrow(b.parameter(count));
  // The estimate counts rounds from `blocks`, as for any other kernel.
  return enterLoop(number, end,
                   b.apply<arith::DivUIOp>(GridOp::create(b), size), 1);
}

/// Blocks are dealt to the chiplets in turn, and each has its own L2. This
/// gives a chiplet `run` numbers in a row, as far as `count` has such runs for
/// all.
Value Grid::groupByChiplet(Value number, Attribute count, Value run) {
  TileBuilder &b = builder;
  auto divide = [&](Value x, Value y) { return b.apply<arith::DivUIOp>(x, y); };
  Value chiplets = b.i32(machine.chiplets), turn = divide(number, chiplets);
  Value round = divide(turn, run);
  Value owner =
      b.add(b.mul(round, chiplets), b.apply<arith::RemUIOp>(number, chiplets));
  Value rounds = divide(divide(b.narrow(b.parameter(count)), chiplets), run);
  return b.select(b.less(round, rounds),
                  b.add(b.mul(owner, run), b.apply<arith::RemUIOp>(turn, run)),
                  number);
}

/// Whether a block that stays takes each long tile with a short one. Nothing
/// else would keep its share of the work like the others'.
bool Grid::pairsRows() {
  return tiling.tactics.persistence > 0 && tiling.loop &&
         findGrowth(get<Ranges>().getMaskParts(tiling.loop)) != 0;
}

/// The tile of rows that comes `number`th.
Value Grid::orderRows(Value number, Value rowTiles) {
  TileBuilder &b = builder;
  Value mirrored = b.sub(b.sub(rowTiles, b.i32(1)), number);
  if (pairsRows()) {
    Value zero = b.i32(0), one = b.i32(1);
    Value count = b.select(b.equal(number, mirrored), one, b.i32(2));
    double typical = formula.getTypical(
        countTiles(tiling.row, tiling.getRows() * tiling.tactics.cluster));
    Value half = enterLoop(zero, count, one,
                           typical / std::max(std::ceil(typical / 2), 1.0));
    return b.select(b.equal(half, zero), mirrored, number);
  }
  // If later rows keep more terms, start with them, so that short blocks end.
  bool grows =
      tiling.loop &&
      llvm::any_of(get<Ranges>().getMaskParts(tiling.loop).limits,
                   [](const Limit &limit) { return limit.rowDirection > 0; });
  return grows ? mirrored : number;
}

void Grid::bindGrid() {
  TileBuilder &b = builder;
  Attribute one = b.getI64IntegerAttr(1);
  // An empty grid is never launched; this only keeps a constant divisor legal.
  auto getRadix = [&](Attribute tiles) {
    return b.narrow(b.parameter(tiles == b.getI64IntegerAttr(0) ? one : tiles));
  };
  // Splits off the fastest digit of `number`.
  auto take = [&](Value &number, Value radix) {
    Value digit = b.apply<arith::RemUIOp>(number, radix);
    number = b.apply<arith::DivUIOp>(number, radix);
    return digit;
  };

  int64_t cluster = tiling.tactics.cluster, span = tiling.getRows() * cluster;
  Value column = tiling.walksColumns ? nullptr : tiling.column;
  auto others =
      llvm::filter_to_vector(llvm::reverse(formula.axes), [&](Value index) {
        return index != tiling.row && index != tiling.column;
      });
  SmallVector<Attribute> counts = {
      countTiles(tiling.row, pairsRows() ? 2 * span : span),
      countTiles(column, tiling.columns)};
  for (Value index : others)
    counts.push_back(countTiles(index, 1));
  kernel->setAttr(typicalTilesAttr,
                  b.getDenseF64ArrayAttr({formula.getTypical(counts[0]) *
                                              static_cast<double>(cluster),
                                          formula.getTypical(counts[1])}));
  Attribute total = one;
  for (Attribute count : counts)
    if (count != one)
      total = total == one ? count : makeSize(Multiply, total, count);

  Value rest = takeNumber(total);
  Value rowTiles = getRadix(counts[0]), columnTiles = getRadix(counts[1]);
  if (machine.chiplets > 1 && tiling.arrangement.isAccumulator()) {
    // Tiles that differ in length stay together, so that chiplets end together.
    bool isBanded = counts[1] != one &&
                    !(tiling.loop &&
                      findGrowth(get<Ranges>().getMaskParts(tiling.loop)) != 0);
    rest = groupByChiplet(rest, total,
                          isBanded ? b.i32(chipletRun)
                                   : b.mul(rowTiles, columnTiles));
  }
  Value rowTile = take(rest, b.mul(rowTiles, columnTiles));
  Value columnTile = b.i32(0);
  if (!tiling.arrangement.isAccumulator()) {
    // Blocks that run together then stream neighbouring memory.
    columnTile = take(rowTile, columnTiles);
  } else if (counts[1] != one) {
    Value band = rowTile;
    columnTile = take(band, b.mul(columnTiles, b.i32(bandHeight)));
    Value top = b.mul(band, b.i32(bandHeight));
    Value height = b.min(b.sub(rowTiles, top), b.i32(bandHeight));
    rowTile = b.add(top, take(columnTile, height));
  }
  rowTile = orderRows(rowTile, getRadix(countTiles(tiling.row, span)));
  if (rank)
    rowTile = b.add(b.mul(rowTile, b.i32(cluster)), rank);
  tileBody = b.getBlock();

  auto findOrigin = [&](Value index, Value tile, int64_t extent) {
    Value origin = b.mul(b.widen(tile), b.i64(extent));
    IntegerAttr length = index ? Formula::getChunkLength(index) : nullptr;
    return length
               ? b.add(origin, b.parameter(makeSize(
                                   Multiply, b.getStringAttr(alg::kChunkNumber),
                                   length)))
               : origin;
  };
  auto isAligned = [](Value index) { return !Formula::getChunkLength(index); };
  Scope common;
  common.builder = &b;
  for (auto [index, count] : llvm::zip(others, llvm::drop_begin(counts, 2)))
    common.indices[index] = {findOrigin(index, take(rest, getRadix(count)), 1)};
  if (column) {
    common.indices[column] =
        bindColumns(column, findOrigin(column, columnTile, tiling.columns),
                    tiling.columns, b);
    common.indices[column].isAligned = isAligned(column);
  }

  Value origin = findOrigin(tiling.row, rowTile, tiling.getRows());
  int64_t height = tiling.arrangement.getRows();
  roots.assign(tiling.subtiles, common);
  for (int64_t subtile = 0; subtile < tiling.subtiles; ++subtile) {
    Scope &root = roots[subtile];
    root.subtile = subtile;
    root.row = tiling.row;
    root.peers = roots;
    if (!tiling.row)
      continue;
    Value first = b.add(origin, b.i64(subtile * height));
    root.indices[tiling.row] = {.position = b.add(first, b.iota(0, height)),
                                .origin = origin,
                                .extent = tiling.getRows(),
                                .alongRows = true,
                                .isAligned = isAligned(tiling.row),
                                .firstRow = subtile * height};
  }
}

void Grid::storeResults() {
  auto storeAll = [&](Scopes scopes, bool inWalk) {
    SmallVector<size_t> places;
    for (auto [place, result] : llvm::enumerate(formula.results))
      if (inWalk == (tiling.walksColumns &&
                     formula.getAxes(result).contains(tiling.column)))
        places.push_back(place);
    for (Scope &scope : scopes)
      get<Redo>().storeAndRedo(places, scope);
  };
  if (Value column = tiling.column; tiling.walksColumns)
    get<Loops>().repeat(
        roots, {builder.i64(0), getSize(column, builder)}, tiling.columns,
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
