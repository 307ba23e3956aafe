//===- PackedFactors.cpp - Factors that threads unpack --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "PackedFactors.h"

#include "GlobalMemory.h"
#include "Loads.h"
#include "Ranges.h"

using namespace mlir;

namespace raddle::tile {

static Value getReal(TileBuilder &b, float x) {
  return arith::ConstantOp::create(b, b.getF32FloatAttr(x));
}

/// Returns null if no copy can bring the codes of the block's tile.
Value PackedFactors::load(const Packing &packing, Value row, Value column,
                          Scope &home) {
  alg::ReadOp read = packing.read;
  Type element = getStorageType(read.getTensor().getType().getElementType());
  Point box = {};
  for (auto [index, course] :
       llvm::zip(std::array{row, column}, packing.courses)) {
    const Binding &binding = *home.find(index);
    if (!binding.isAligned || binding.extent % course.period != 0)
      return nullptr;
    for (unsigned dim : {0, 1})
      box[dim] += binding.extent / course.period * course.growth[dim];
  }
  for (const Packing::Course &course : packing.courses)
    for (Point step : course.steps)
      for (unsigned dim : {0, 1})
        if (step[dim] > 0 && box[dim] % (2 * step[dim]) != 0)
          return nullptr;
  Boxes boxes = {read, element, row, column, packing.rowAxis, box[0]};
  boxes.packedShape = {box[0], box[1] / getBits(element)};
  return get<Loads>().canLoadPacked(boxes, home)
             ? get<Loads>().load(boxes, home, /*scrub=*/false)
             : nullptr;
}

/// Integers are added as such, since large ones may cancel.
Value PackedFactors::lowerSum(const Packing::Terms &terms, Scope &own) {
  TileBuilder &b = *own.builder;
  Value whole, total = getReal(b, -0.0F);
  for (auto [term, factor] : terms) {
    Value next = lower(term, own);
    if (term.getType().isF32()) {
      next =
          b.apply<arith::MulFOp>(next, getReal(b, static_cast<float>(factor)));
      total = b.apply<arith::AddFOp>(next, total);
    } else {
      next = b.mul(next, b.i64(factor));
      whole = whole ? b.add(whole, next) : next;
    }
  }
  return whole ? b.apply<arith::AddFOp>(
                     b.convert<arith::SIToFPOp>(whole, b.getF32Type()), total)
               : total;
}

Value PackedFactors::lowerProduct(const Packing::Terms &terms, Scope &own) {
  TileBuilder &b = *own.builder;
  Value total = getReal(b, 1);
  for (auto [term, power] : terms) {
    Value next = lower(term, own);
    total = power < 0 ? b.apply<arith::DivFOp>(total, next)
                      : b.apply<arith::MulFOp>(next, total);
  }
  return total;
}

/// An f32 for each row and each run of columns. The four lanes that share a row
/// each compute a quarter of them.
Value PackedFactors::lowerRuns(const Packing &packing,
                               const Packing::Terms &terms, Fold fold,
                               Value column, Scope &home) {
  if (terms.empty())
    return nullptr;
  const Binding &columns = *home.find(column);
  Arrangement arrangement = home.builder->arrangement;
  arrangement.holdsRuns = true;
  int64_t runs =
      std::max(columns.extent / packing.grain, arrangement.getQuantum());
  return lowerApart(arrangement, home, [&](Scope &own) {
    TileBuilder &b = *own.builder;
    own.indices[column] = {b.add(
        columns.origin, b.mul(b.iota(1, runs), b.i64(columns.extent / runs)))};
    return b.broadcast((this->*fold)(terms, own),
                       {arrangement.grid.rows, runs});
  });
}

/// In each lane, the level of the code that its number ends in.
Value PackedFactors::lowerTable(const Packing &packing, Value row, Value column,
                                Scope &home) {
  if (!packing.key)
    return nullptr;
  return lowerApart({&target, target.lanes}, home, [&](Scope &own) {
    TileBuilder &b = *own.builder;
    // No position is used, but what depends on the key must stay in this scope.
    own.indices = {{row, {b.i64(0)}}, {column, {b.i64(0)}}};
    own.values[packing.key] =
        b.apply<arith::AndIOp>(b.iota(1, target.lanes), b.i64(15));
    Value level;
    for (Value entry : packing.entries) {
      Value next = lower(entry, own);
      level = level ? b.apply<arith::MulFOp>(level, next) : next;
    }
    return b.broadcast(level, {1, target.lanes});
  });
}

Value PackedFactors::lowerPacked(arith::TruncFOp cast, Scope &home) {
  arith::SelectOp mask = findZeroing(cast);
  if (!mask)
    return unpack(cast.getIn(), cast.getType(), home);
  Value tile = unpack(mask.getTrueValue(), cast.getType(), home);
  if (!tile)
    return nullptr;
  Value zero = home.builder->zero(cast.getType());
  if (home.sweep && mask.getCondition() == home.sweep.getKept())
    return get<Ranges>().selectKept(tile, zero, home);
  return home.builder->select(lower(mask.getCondition(), home), tile, zero);
}

Value PackedFactors::unpack(Value value, Type element, Scope &home) {
  TileBuilder &b = *home.builder;
  Value row = findIndexAlong(0, value, home);
  Value column = findIndexAlong(1, value, home);
  if (!row || !column || !b.arrangement.isAccumulator() || target.isAmd() ||
      !isa<Float16Type, BFloat16Type>(element) || !tiling.aligned ||
      !home.canLoad || &findHome(value, home) != &home || formula.steps ||
      (home.sweep && formula.carriesState(value, home.sweep)))
    return nullptr;
  Point shape = getShapeIn(value, home);
  Type type = b.typeOf(shape, element);
  std::optional<WarpTile> tile = WarpTile::match(getLayout(type));
  if (!tile || tile->warpsAcross != 1 || !llvm::isPowerOf2_64(shape[0]) ||
      !llvm::isPowerOf2_64(shape[1]) || shape[1] < 2 * productDepth)
    return nullptr;
  const Packing *packing = formula.getPacking(value, element, row, column);
  if (!packing || (packing->isFloat8 && !target.findProduct(Operand::E4M3)))
    return nullptr;
  Value source = load(*packing, row, column, home);
  if (!source)
    return nullptr;

  int64_t rowBits = 8 * cast<SharedType>(source.getType()).getLayout().rowBytes;
  auto listSteps = [&](const Packing::Course &course, Value index) {
    return llvm::map_to_vector(
        llvm::seq(llvm::Log2_64_Ceil(home.find(index)->extent)),
        [&](unsigned bit) {
          auto [down, across] = course.getStep(bit);
          return down * rowBits + across;
        });
  };
  Fold sum = &PackedFactors::lowerSum, product = &PackedFactors::lowerProduct;
  Value offset = lowerRuns(*packing, packing->offset, sum, column, home);
  Value scale = lowerRuns(*packing, packing->scale, product, column, home);
  Value addend = lowerRuns(*packing, packing->addend, sum, column, home);
  Value table = lowerTable(*packing, row, column, home);
  return UnpackOp::create(b, type, source, offset, scale, addend, table,
                          packing->levels, listSteps(packing->courses[0], row),
                          listSteps(packing->courses[1], column),
                          packing->firstBit, home.find(row)->firstRow,
                          packing->isNarrow);
}

} // namespace raddle::tile
