//===- UnorderedAdds.cpp - Results that blocks add to ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A trip has L(j, i) in registers, with j along its rows, and the added product
// sums over j. So L goes through shared memory as the right factor, and the
// product comes out transposed: 64 of the result's columns at a time, by the
// trip's i. In the pipelined loop each sub-tile deposits its L, and computes
// some pieces of the product from all deposits. A block then adds only once to
// each element.
//
//===----------------------------------------------------------------------===//

#include "UnorderedAdds.h"

#include "Analysis/MaskReport.h"
#include "Loads.h"
#include "Ranges.h"

#include <numeric>

using namespace mlir;

namespace raddle::tile {

/// A store takes one position for each row, and columns that follow each other.
bool UnorderedAdds::canScatter(alg::TensorOp result) {
  return !tiling.column ||
         (llvm::is_contained(result.getAxes(), tiling.column) &&
          !formula.free.dependsOn(formula.scattered.position, tiling.column));
}

/// Whether `sweep` is the one whose trips add to the formula's unordered
/// result.
bool UnorderedAdds::addsUnordered(alg::SweepOp sweep) {
  if (!formula.added || formula.added.swept != sweep.getIndex() ||
      (addingSweep && addingSweep != sweep) ||
      !std::ranges::is_permutation(getConditions(sweep.getMask()),
                                   getConditions(formula.added.mask)) ||
      llvm::none_of(sweep.getResults(), [&](Value x) {
        return formula.free.get(x).size() == formula.axes.size();
      }))
    return false;
  addingSweep = sweep;
  return true;
}

Value UnorderedAdds::lowerWeights(Scope &scope) {
  TileBuilder &b = *scope.builder;
  Formula::Added added = formula.added;
  Point shape = {subtileRows, scope.find(scope.sweep.getIndex())->extent};
  if (added.factor && added.factor.getParentBlock() == scope.sweep.getBody())
    return b.broadcast(lower(added.factor, scope), shape);
  Value weights = b.broadcast(lower(added.weight, scope), shape);
  return b.convert<arith::TruncFOp>(
      get<Ranges>().selectKept(weights, b.zero(b.getF32Type()), scope),
      added.product.getLhs().getType());
}

/// The tile's columns from `first` on, as the rows of a product.
Binding UnorderedAdds::bindAddedRows(int64_t first, Scope &scope) {
  TileBuilder &b = *scope.parent->builder;
  Value origin = b.add(scope.find(tiling.column)->origin, b.i64(first));
  return {.position = b.add(origin, b.iota(0, subtileRows)),
          .origin = origin,
          .extent = subtileRows,
          .alongRows = true};
}

/// The other factor, as `rows` by a sub-tile's positions. Infinities and NaNs
/// become 0, since the mask may hide them; where it does not, L has them too.
Factor UnorderedAdds::lowerAddedFactor(const Binding &rows, int64_t subtile,
                                       Scope &scope) {
  TileBuilder &b = *scope.parent->builder;
  Value factor = formula.added.product.getRhs();
  Value first =
      b.add(scope.find(tiling.row)->origin, b.i64(subtile * subtileRows));
  Scope piece = scope.parent->nest(b);
  piece.indices[tiling.column] = rows;
  piece.indices[tiling.row] = {.position = b.add(first, b.iota(1, subtileRows)),
                               .origin = first,
                               .extent = subtileRows};
  bool hides =
      scope.sweep.getMask() || !get<Loads>().endsInZeros(factor, tiling.row);

  if (std::optional<Boxes> boxes =
          get<Loads>().findBoxes(factor, tiling.column, tiling.row, piece)) {
    auto copy = get<Loads>()
                    .load(*boxes, piece, /*scrub=*/false)
                    .getDefiningOp<LoadOp>();
    if (hides && !copy.getSuspect()) {
      TileBuilder before = b;
      before.setInsertionPoint(copy);
      copy.getSuspectMutable().assign(
          arith::ConstantIntOp::create(before, 1, 1));
      Block &kept = copy.getKept().emplaceBlock();
      kept.addArguments({b.getI32Type(), b.getI32Type()},
                        {b.getLoc(), b.getLoc()});
      TileBuilder inner = b.within(&kept);
      YieldOp::create(inner, inner.zero(b.getI1Type()));
    }
    return {copy, boxes->column == tiling.column};
  }
  piece.canLoad = false;
  Value tile = lower(factor, piece);
  if (!hides)
    return {tile};
  Value wide = b.convert<arith::ExtFOp>(tile, b.getF32Type());
  Value isFinite =
      b.apply<arith::CmpFOp>(b.apply<arith::SubFOp>(wide, wide),
                             b.zero(b.getF32Type()), arith::CmpFPredicate::OEQ);
  return {b.select(isFinite, tile, b.zero(factor.getType()))};
}

/// Has `subtile` add a piece of the product, which starts `firstColumn`
/// positions into the trip.
void UnorderedAdds::addShare(Value share, const Binding &rows,
                             int64_t firstColumn, int64_t subtile,
                             Scope &scope) {
  TileBuilder &b = *scope.builder, &outer = *scope.parent->builder;
  int64_t number =
      formula.function.getNumArguments() + std::ssize(formula.results);
  OperandRange others = formula.added.tensor.getAxes().drop_back(3);
  // The total is in the workspace, which is contiguous.
  Value run = outer.i64(alg::kAddedRun), offsets = outer.i64(0);
  for (auto [axis, index] : llvm::enumerate(others))
    offsets = outer.add(
        offsets, outer.mul(scope.find(index)->position,
                           outer.stride(number, static_cast<int64_t>(axis))));
  const Binding &columns = *scope.find(tiling.column);
  Value width = getSize(tiling.column, outer);
  Value end =
      outer.min(outer.add(columns.origin, outer.i64(columns.extent)), width);
  Value swept = formula.added.swept;
  Value first = b.add(scope.find(swept)->origin, b.i64(firstColumn));
  Value left = b.sub(getSize(swept, outer), first);
  // Made in the loop, these count among the addresses that the reserve covers.
  Value row = b.add(rows.origin, b.iota(0, subtileRows));
  offsets = b.add(b.add(offsets, b.mul(first, width)), b.mul(row, run));
  StoreOp::create(b, share, number, offsets, b.less(row, end),
                  b.narrow(b.clamp(left, 0, getShape(share.getType())[1])),
                  outer.mul(width, run), subtile, nullptr, nullptr,
                  ValueRange(), 0, b.getAttr<CombinerAttr>(Combiner::Sum),
                  b.getI64IntegerAttr(alg::kAddedRun));
  lowering.hasAdded = true;
}

void UnorderedAdds::multiplyDeposits(Scope &scope) {
  TileBuilder &b = *scope.builder;
  int64_t parts = deposits.front().getNumResults(), subtiles = tiling.subtiles;
  int64_t width = cast<SharedType>(deposits.front().getType(0)).getColumns();
  int64_t extent = scope.find(tiling.column)->extent, piece = 0;
  for (int64_t first = 0; first < extent; first += subtileRows) {
    Binding rows = bindAddedRows(first, scope);
    auto factors = llvm::map_to_vector(llvm::seq(subtiles), [&](int64_t from) {
      return lowerAddedFactor(rows, from, scope);
    });
    for (int64_t part : llvm::seq(parts)) {
      int64_t owner = piece++ % subtiles;
      Value share;
      // Each starts with its own deposit, so that all sub-tiles are alike.
      for (int64_t later : llvm::seq(subtiles)) {
        int64_t from = (owner + later) % subtiles;
        auto product = ProductOp::create(
            b, nameByIndex(formula.added.product),
            b.typeOf({subtileRows, width}, b.getF32Type()), factors[from].tile,
            deposits[from].getResult(part), share);
        product.setLhsTransposed(factors[from].transposed);
        share = product;
      }
      addShare(share, rows, part * width, owner, scope);
    }
  }
}

void UnorderedAdds::addUnordered(Scope &scope) {
  TileBuilder &b = *scope.builder;
  Formula::Added added = formula.added;
  const Binding swept = *scope.find(scope.sweep.getIndex());
  if (!b.arrangement.isAccumulator() || !swept.origin ||
      swept.extent % productDepth != 0 ||
      tiling.row != added.product.getIndex() ||
      tiling.column != added.tensor.getAxes().drop_back().back() ||
      !formula.free.dependsOn(added.product.getRhs(), tiling.column) ||
      formula.free.dependsOn(added.weight, tiling.column))
    return;
  b.setLoc(added.product.getLoc());
  Value weights = lowerWeights(scope);
  int64_t extent = scope.find(tiling.column)->extent;

  if (!loop || b.getBlock() != loop.getBody()) {
    for (int64_t first = 0; first < extent; first += subtileRows) {
      Binding rows = bindAddedRows(first, scope);
      Factor lhs = lowerAddedFactor(rows, scope.subtile, scope);
      auto share = ProductOp::create(
          b, b.typeOf({subtileRows, swept.extent}, b.getF32Type()), lhs.tile,
          weights, nullptr);
      share.setLhsTransposed(lhs.transposed);
      share.setStaging(lowering.numStaged++);
      addShare(share, rows, 0, scope.subtile, scope);
    }
    return;
  }

  // Every sub-tile must get as many pieces as the others.
  int64_t parts =
      tiling.subtiles /
      std::gcd(tiling.subtiles, llvm::divideCeilSigned(extent, subtileRows));
  if (swept.extent % (parts * productDepth) != 0)
    return;
  Type part = b.getType<SharedType>(subtileRows, swept.extent / parts,
                                    getElementTypeOrSelf(weights));
  deposits.push_back(DepositOp::create(b, SmallVector<Type>(parts, part),
                                       weights, scope.subtile));
  if (std::ssize(deposits) == tiling.subtiles)
    multiplyDeposits(scope);
}

} // namespace raddle::tile
