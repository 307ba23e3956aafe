//===- Frames.cpp - Tiles with other rows ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Frames.h"

#include "Formula/Formula.h"
#include "Grid.h"
#include "Products.h"

using namespace mlir;

namespace raddle::tile {

void Frames::enterStep(Scope *scope) {
  main = scope;
  frames.clear();
  vectors.clear();
}

/// The one index of tiles that `value` and its inputs have, if it is whole and
/// they are more than arithmetic on positions.
Value Frames::findVectorIndex(Value value, Scope &home) {
  llvm::SmallSetVector<Value, 2> tiled;
  bool isDear = false;
  for (Value input : fuse::findInputs(value)) {
    Operation *op = input.getDefiningOp();
    if (op && (getBoundIndex(op) || isa<alg::CarriedOp, alg::RenameOp>(op)))
      return nullptr;
    if (isa_and_present<alg::IndexOp>(op) && home.find(input)->origin)
      tiled.insert(input);
    isDear |= isa_and_present<alg::ReadOp, alg::PrefixOp>(op);
  }
  return isDear && tiled.size() == 1 && Formula::isWhole(tiled[0]) ? tiled[0]
                                                                   : nullptr;
}

Value Frames::lowerVector(Value value, Scope &home) {
  if (!main || home.builder != main->builder || home.isSeldom() ||
      !tiling.arrangement.isAccumulator() || !value.getType().isF32())
    return nullptr;
  Value index = findVectorIndex(value, home);
  int64_t length = index ? Formula::getFixedSize(index).value_or(0) : 0;
  if (length != tiling.arrangement.getRows() || length % target.lanes != 0)
    return nullptr;
  TileBuilder &b = *main->builder;
  auto [entry, isNew] = vectors.try_emplace(
      index.getAsOpaquePointer(), Arrangement{&target, target.lanes}, b);
  auto &[narrow, scope] = entry->second;
  narrow.restoreInsertionPoint(b.saveInsertionPoint());
  if (isNew) {
    scope = main->nest(narrow);
    scope.canLoad = false;
    scope.indices[index] = get<Grid>().bindColumns(
        index, main->find(index)->origin, length, narrow);
  }
  Value row = lower(value, scope);
  if (!isRegisterTile(row.getType()))
    return row;
  return SpreadOp::create(b, b.typeOf(getShapeIn(value, home), value.getType()),
                          row);
}

/// Null unless one sub-tile has rows for all of `row`.
Scope *Frames::enter(Value row, Scope &scope) {
  if (!main || !tiling.row || !scope.canMultiply ||
      !tiling.arrangement.isAccumulator())
    return nullptr;
  if (row == tiling.row)
    return main;
  int64_t height = tiling.arrangement.getRows();
  if (!Formula::isWhole(row) || Formula::getFixedSize(row) > height)
    return nullptr;
  for (Scope &frame : frames)
    if (frame.row == row)
      return &frame;

  TileBuilder &b = *main->builder;
  Scope &frame = frames.emplace_back(main->nest(b));
  frame.row = row;
  frame.indices[row] = {.position = b.iota(0, height),
                        .origin = main->find(row)->origin,
                        .extent = height,
                        .alongRows = true,
                        .whole = true,
                        .isAligned = true};
  const Binding &rows = *main->find(tiling.row);
  Binding &columns = frame.indices[tiling.row] = get<Grid>().bindColumns(
      tiling.row, b.add(rows.origin, b.i64(rows.firstRow)), height, b);
  columns.isAligned = rows.isAligned;
  return &frame;
}

/// The renaming that `value` is, but for arithmetic on that alone.
static alg::RenameOp findRename(Value value) {
  while (Operation *op = value.getDefiningOp()) {
    if (isa<alg::RenameOp>(op) || op->getNumOperands() != 1)
      return dyn_cast<alg::RenameOp>(op);
    value = op->getOperand(0);
  }
  return nullptr;
}

bool Frames::isHeld(Value factor) {
  alg::RenameOp rename = findRename(factor);
  return formula.steps && formula.free.dependsOn(factor, tiling.row) &&
         !(rename && rename.getTo().size() == 2 &&
           rename.getTo().back() == tiling.row);
}

Scope *Frames::findFor(const Factors &factors, Scope &scope) {
  if (isHeld(factors.rhs))
    return enter(tiling.row, scope);
  if (!formula.involvesReduction(factors.rhs))
    return nullptr;
  alg::RenameOp rename = findRename(factors.rhs);
  return enter(rename ? rename.getTo().front() : factors.column, scope);
}

Scope &Frames::findFor(alg::TensorOp result, Scope &scope) {
  if (formula.wholeRow)
    return scope;
  for (Value index : formula.getAxes(result))
    if (index != tiling.row &&
        !formula.free.dependsOn(formula.steps.getStates()[0], index))
      if (Scope *frame = enter(index, scope))
        return *frame;
  return scope;
}

Value Frames::standIn(Value value, Scope &home) {
  lowering.canStore = false;
  return home.builder->zero(value.getType());
}

Value Frames::lowerRename(alg::RenameOp rename, Scope &home) {
  Scope *source = &home;
  for (auto [from, to] : llvm::zip_equal(rename.getFrom(), rename.getTo()))
    if (from != to && to == home.row)
      source = enter(from, home);
  auto liesAlike = [&](auto pair) {
    auto [from, to] = pair;
    const Binding *old = source->find(from), *own = home.find(to);
    return from == to || (old && own && old->whole && own->whole &&
                          old->alongRows == own->alongRows &&
                          Formula::getSize(from) == Formula::getSize(to));
  };
  if (!source ||
      !llvm::all_of(llvm::zip(rename.getFrom(), rename.getTo()), liesAlike))
    return standIn(rename, home);
  return lower(rename.getValue(), *source);
}

bool Frames::admits(Value value, Scope &home) {
  auto isColumn = [&](Value index) { return home.find(index)->alongColumns(); };
  return lowering.canStore &=
         llvm::count_if(formula.free.get(value), isColumn) <= 1;
}

Value Frames::refuse(Value value, Scope &home) {
  // A state is only ever found where its step has put it.
  return isa<alg::CarriedOp, alg::StepsOp>(value.getDefiningOp()) ||
                 !admits(value, home)
             ? standIn(value, home)
             : nullptr;
}

} // namespace raddle::tile
