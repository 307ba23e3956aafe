//===- Stores.cpp - Writes the results ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Stores.h"
#include "Formula/Affine.h"
#include "Formula/Formula.h"
#include "GlobalMemory.h"
#include "UnorderedAdds.h"
#include "raddle/Cost/Cost.h"

using namespace mlir;

namespace raddle::tile {

/// Whether `index` enters `position` only as a multiple of itself. A remainder
/// has it too, but starts again within the tile.
bool Stores::movesOnlyAlong(Value position, Value index) {
  return llvm::none_of(fuse::Affine(position).terms, [&](auto term) {
    return term.first != index && formula.free.dependsOn(term.first, index);
  });
}

static bool isNeverNegative(Value position) {
  fuse::Affine sum(position);
  // Only the upper end of these could overflow.
  sum.terms.remove_if([](auto term) {
    return term.second > 0 && term.first.template getDefiningOp<alg::IndexOp>();
  });
  auto range = sum.getRange();
  return range && range->first >= 0;
}

/// A store takes one place for each row, from which its columns go on evenly.
bool Stores::hasRunsOfColumns(alg::TensorOp result, Value column) {
  auto moving = llvm::filter_to_vector(result.getAxes(), [&](Value axis) {
    return formula.free.dependsOn(formula.getPosition(axis), column);
  });
  if (moving.size() != 1)
    return moving.empty();
  Value position = formula.getPosition(moving.front());
  return movesOnlyAlong(position, column) && isNeverNegative(position) &&
         fuse::Affine(position).getFactor(column) > 0;
}

static CombinerAttr getAtomic(alg::TensorOp result) {
  auto kind = result->getAttrOfType<StringAttr>(alg::kAtomicAttr);
  if (!kind && !result->hasAttr(alg::kUnorderedAttr))
    return {};
  return CombinerAttr::get(result.getContext(), !kind || kind == "add"
                                                    ? Combiner::Sum
                                                    : *symbolizeCombiner(kind));
}

void Stores::store(ArrayRef<size_t> places, Scope &scope) {
  if (formula.readsOverwritten && !formula.scattered) {
    // Without columns, threads that do not write an element would read it too.
    lowering.canStore &= tiling.column || formula.axes.empty();
    for (size_t place : places)
      lower(formula.results[place].getValue(), scope);
  }
  for (size_t place : places)
    store(formula.results[place], place, scope);
}

/// `value` where `index` is at the start of its tile.
Value Stores::lowerAtCorner(Value value, Value index, Scope &scope) {
  Scope corner = scope.nest(*scope.builder);
  corner.indices[index] = {scope.find(index)->origin};
  return lower(value, corner);
}

/// How many of the tile's columns exist, if they go along `axis` from `first`
/// in steps of `slope`.
Value Stores::countColumns(Value axis, Value column, Value first, int64_t slope,
                           Scope &scope) {
  TileBuilder &b = *scope.builder;
  const Binding &columns = *scope.find(column);
  Value count =
      b.min(b.sub(getSize(column, b), columns.origin), b.i64(columns.extent));
  auto range = fuse::Affine(formula.getPosition(axis)).getRange();
  if (axis == column || (range && range->second < Formula::getFixedSize(axis)))
    return b.narrow(count);
  // One count must serve all rows.
  if (isRegisterTile(first.getType())) {
    lowering.canStore = false;
    return b.narrow(count);
  }
  Value left = b.add(b.sub(getSize(axis, b), first), b.i64(slope - 1));
  return b.narrow(
      b.min(count, b.apply<arith::FloorDivSIOp>(left, b.i64(slope))));
}

/// Null if the tile has no columns that a result could lie along.
Value Stores::findColumn(alg::TensorOp result, Scope &scope) {
  for (Value index : formula.getAxes(result))
    if (scope.find(index)->alongColumns())
      return index;
  return tiling.column;
}

void Stores::store(alg::TensorOp result, size_t place, Scope &scope) {
  Value column = findColumn(result, scope);
  auto number =
      static_cast<int64_t>(formula.function.getNumArguments() + place);
  TileBuilder &b = *scope.builder;
  b.setLoc(result.getLoc());
  if (formula.scattered && !get<UnorderedAdds>().canScatter(result))
    return;
  if (!hasRunsOfColumns(result, column)) {
    lowering.canStore = false;
    // The rest of the kernel is still built, so that its loops can be compared.
    lower(formula.getTerm(result), scope);
    return;
  }
  Value value = lower(formula.getTerm(result), scope);
  Type stored = getStorageType(result.getType().getElementType());
  if (result.getValue().getType().isInteger(1))
    value = b.convert<arith::ExtUIOp>(value, stored);
  else if (result.getValue().getType() != stored)
    value = b.convert<arith::TruncIOp>(value, stored);

  Values offsets, checks;
  Value columns = b.i32(1), stride = b.i64(1);
  Point shape = {tiling.arrangement.getRows(), 1};
  IntegerAttr contiguous;
  int64_t spacing = 1;
  for (auto [axis, index] : llvm::enumerate(result.getAxes())) {
    Value size = getSize(index, b);
    Value step = b.stride(number, static_cast<int64_t>(axis));
    Value position = formula.getPosition(index);
    fuse::Affine sum(position);
    int64_t slope = sum.getFactor(column);
    Value first = slope != 0 ? lowerAtCorner(position, column, scope)
                             : lower(position, scope);
    offsets.push_back(b.mul(first, step));
    checks.push_back(b.isInside(first, size));
    if (slope != 0) {
      shape[1] = scope.find(column)->extent;
      columns = countColumns(index, column, first, slope, scope);
      stride = b.mul(step, b.i64(slope));
    }
    contiguous = nullptr;
    spacing = INT64_MAX;
    for (unsigned dim : {0, 1})
      if (Value along = findIndexAlong(dim, position, scope))
        if (int64_t own = std::max<int64_t>(sum.getFactor(along), 1);
            own <= spacing)
          std::tie(contiguous, spacing) =
              std::pair(b.getI64IntegerAttr(dim), own);
  }
  alg::IndexSet own = formula.getAxes(result);
  for (Value index : formula.axes) {
    const Binding *binding = scope.find(index);
    // Along an index that this result lacks, only the first position writes.
    if (binding && !own.contains(index))
      checks.push_back(
          b.equal(binding->alongColumns() ? binding->origin : binding->position,
                  b.i64(0)));
  }
  if (own.contains(scope.row) &&
      !llvm::is_contained(result.getAxes(), scope.row))
    checks.push_back(
        b.isInside(scope.find(scope.row)->position, getSize(scope.row, b)));
  if (!scope.row)
    checks.push_back(b.equal(b.iota(0, shape[0]), b.i64(0)));
  // A vector's own index gives columns of which only the first is stored.
  shape[1] = std::max(shape[1], getShape(value.getType())[1]);
  if (shape == Point{1, 1})
    shape[1] = tiling.arrangement.getQuantum();

  Value offset = b.sum(offsets);
  Value valid = b.all(checks);
  auto op = StoreOp::create(b, b.broadcast(value, shape), number, offset, valid,
                            columns, stride, scope.subtile, contiguous, nullptr,
                            ValueRange(), 0, getAtomic(result), nullptr,
                            contiguous ? spacing : 1);
  if (!result.getAxes().empty())
    op->setAttr(typicalRowAttr, b.getF64FloatAttr(formula.getTypicalSize(
                                    result.getAxes().back())));
  lowering.hasAdded |= bool(formula.scattered);
  if (tiling.tactics.storesBoxes && !scope.isRedo && !formula.steps)
    addBox(op, result, scope);
}

/// Gives the store its origin, if its tile is a box that TMA could write.
void Stores::addBox(StoreOp store, alg::TensorOp result, Scope &scope) {
  constexpr int64_t perVector = vectorBytes / 2;
  auto axes = llvm::to_vector_of<Value>(result.getAxes());
  // A box must not reach past the end of a digit, into the next one's elements.
  auto findAxis = [&](Value index) {
    return llvm::find_if(axes, [&](Value axis) {
      Value position = formula.getPosition(axis);
      return fuse::Affine(position).getFactor(index) == 1 &&
             movesOnlyAlong(position, index) &&
             (axis == index || Formula::getFixedSize(index).value_or(1) %
                                       scope.find(index)->extent ==
                                   0);
    });
  };
  auto isPlain = [&](Value axis) {
    Value position = formula.getPosition(axis);
    return isNeverNegative(position) &&
           llvm::none_of(fuse::findInputs(position),
                         [](Value x) {
                           return !x.getDefiningOp() ||
                                  x.getDefiningOp<alg::ReadOp>();
                         }) &&
           (axis == *findAxis(tiling.row) ||
            !formula.free.dependsOn(position, tiling.row));
  };
  if (!isa<Float16Type, BFloat16Type>(result.getType().getElementType()) ||
      formula.getAxes(result).size() != formula.axes.size() ||
      axes.size() > maxBoxRank || formula.scattered || !tiling.row ||
      !tiling.column || findAxis(tiling.column) != &axes.back() ||
      findAxis(tiling.row) >= &axes.back() || !llvm::all_of(axes, isPlain) ||
      tiling.arrangement.grid.across > 1 ||
      std::fmod(formula.getTypicalSize(axes.back()), perVector) != 0)
    return;
  TileBuilder &b = *scope.builder;
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(store);
  store.setRowAxis(findAxis(tiling.row) - axes.begin());
  Scope corner = scope.nest(b);
  corner.indices[tiling.column] = {scope.find(tiling.column)->origin};
  corner.indices[tiling.row] = {
      b.add(scope.find(tiling.row)->origin,
            b.i64(scope.subtile * tiling.arrangement.grid.rows))};
  // The kernel falls back to single stores where a size would not fit.
  for (Value axis : axes)
    store.getOriginMutable().append(
        b.narrow(lower(formula.getPosition(axis), corner)));
}

} // namespace raddle::tile
