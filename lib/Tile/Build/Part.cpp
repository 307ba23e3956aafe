//===- Part.cpp - One concern of a lowering -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Part.h"

#include "Arithmetic.h"

using namespace mlir;
using enum raddle::alg::SizeOperator;

namespace raddle::tile {

Value Part::lower(Value value, Scope &scope) {
  return get<Arithmetic>().lower(value, scope);
}

Scope &Part::findHome(Value value, Scope &scope) {
  return get<Arithmetic>().findHome(value, scope);
}

Value Part::lowerApart(Arrangement arrangement, Scope &home,
                       function_ref<Value(Scope &)> build) {
  TileBuilder b(arrangement, home.builder->getLoc(), *home.builder);
  // What is hoisted to `home` must come before all that `b` has made.
  home.builder->setInsertionPoint(b.i64(0).getDefiningOp());
  Scope own = home.nest(b);
  own.canLoad = false;
  own.divergent = true;
  Value built = build(own);
  home.builder->restoreInsertionPoint(b.saveInsertionPoint());
  return built;
}

void Part::decline(Location loc, const Twine &what, const Twine &why) {
  // A fallback declines everything.
  if (!lowering.isSketch && tiling.aligned)
    lowering.declined.insert(
        builder.getDictionaryAttr({{"line", LocationAttr(loc)},
                                   {"what", builder.getStringAttr(what)},
                                   {"why", builder.getStringAttr(why)}}));
}

void Part::requireNarrow(Value index) {
  if (Formula::getFixedSize(index).value_or(INT64_MAX) > maxTiledSize)
    kernel.require(makeSize(AtMost, Formula::getSize(index), maxTiledSize),
                   "the size of index '" + Formula::getName(index) +
                       "' must be at most 2^30");
}

Point Part::getShapeIn(Value value, Scope &scope) {
  return TileBuilder::getCommonShape(
      llvm::map_to_vector(formula.free.get(value), [&](Value index) {
        return scope.find(index)->position;
      }));
}

Value Part::findIndexAlong(unsigned dim, Value value, Scope &scope) {
  for (Value index : formula.free.get(value))
    if (const Binding *binding = scope.find(index);
        binding->origin && binding->alongRows == (dim == 0))
      return index;
  return nullptr;
}

Value Part::getSize(Value index, TileBuilder &b) {
  if (!index)
    return b.i64(1);
  Attribute size = Formula::getSize(index);
  // Only a computed size can be negative, and it then means an empty range.
  return isa<StringAttr>(size) ? b.parameter(size)
                               : b.max(b.parameter(size), b.i64(0));
}

} // namespace raddle::tile
