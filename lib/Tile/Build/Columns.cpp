//===- Columns.cpp - Conditions that keep a run of columns ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Within a block, most comparisons of positions are linear in the column, even
// those under `//` and `%`. Their value at the first column then gives each row
// a run, and an element pays one comparison for each end of all of them.
//
//===----------------------------------------------------------------------===//

#include "Columns.h"

#include "Analysis/Subscripts.h"
#include "Formula/Mask.h"

using namespace mlir;
using enum arith::CmpIPredicate;

namespace raddle::tile {

std::optional<int64_t> Columns::findSlope(arith::CmpIOp compare, Value index,
                                          Scope &scope) {
  if (!compare || !compare.getLhs().getType().isInteger(64) ||
      !llvm::is_contained({eq, slt, sle, sgt, sge}, compare.getPredicate()))
    return std::nullopt;
  fuse::Affine left(compare.getLhs()), right(compare.getRhs());
  if (!left.getRange() || !right.getRange())
    return std::nullopt;
  std::optional<int64_t> slope = tile::findSlope(
      formula, left.add(right, -1), index, scope.find(index)->getGroup());
  return slope >= -1 && slope <= 1 ? slope : std::nullopt;
}

bool Columns::isRun(Value condition, Value index, Scope &scope) {
  return scope.inPipeline && !scope.divergent &&
         !formula.involvesReduction(condition) &&
         llvm::all_of(formula.free.get(condition),
                      [&](Value other) {
                        return other == index ||
                               !scope.find(other)->alongColumns();
                      }) &&
         (findTrend(formula, condition, index, scope.find(index)->getGroup())
              .is(Trend::Constant) ||
          findSlope(condition.getDefiningOp<arith::CmpIOp>(), index, scope));
}

void Columns::cut(Run &run, Value condition, Value index, Scope &scope) {
  TileBuilder &b = *scope.builder;
  const Binding columns = *scope.find(index);
  Scope corner = scope.nest(b);
  corner.canLoad = false;
  corner.indices[index] = {columns.origin};
  auto compare = condition.getDefiningOp<arith::CmpIOp>();
  int64_t slope = findSlope(compare, index, scope).value_or(0);
  if (slope == 0) {
    run.end = b.select(lower(condition, corner),
                       run.end ? run.end : b.i32(columns.extent), b.i32(0));
    return;
  }
  // The column at which the two sides are equal.
  Value left = lower(compare.getLhs(), corner);
  Value right = lower(compare.getRhs(), corner);
  Value meeting = b.narrow(b.clamp(
      slope > 0 ? b.sub(right, left) : b.sub(left, right), -1, columns.extent));
  arith::CmpIPredicate predicate = compare.getPredicate();
  bool isStrict = predicate == slt || predicate == sgt;
  bool keepsBefore = (predicate == slt || predicate == sle) == (slope > 0);
  if (predicate == eq || keepsBefore) {
    Value end = b.add(meeting, b.i32(isStrict ? 0 : 1));
    run.end = run.end ? b.min(run.end, end) : end;
  }
  if (predicate == eq || !keepsBefore) {
    Value begin = b.add(meeting, b.i32(isStrict ? 1 : 0));
    run.begin = run.begin ? b.max(run.begin, begin) : begin;
  }
}

Value Columns::lowerAll(ValueRange conditions, Run run, Value index,
                        Scope &scope) {
  TileBuilder &b = *scope.builder;
  int64_t extent = scope.find(index)->extent;
  Values others;
  for (Value condition : conditions)
    if (isRun(condition, index, scope))
      cut(run, condition, index, scope);
    else
      others.push_back(condition);
  Value end = run.end ? run.end : b.i32(extent);
  int64_t rows =
      TileBuilder::getCommonShape({run.begin ? run.begin : end, end})[0];
  Value kept = ColumnsOp::create(b, b.typeOf({rows, extent}, b.getI1Type()),
                                 run.begin, end);
  for (Value condition : others)
    kept = b.both(kept, lower(condition, scope));
  return kept;
}

Value Columns::lowerRun(Value condition, Scope &home) {
  Value index = findIndexAlong(1, condition, home);
  if (!index || !condition.getType().isInteger(1))
    return nullptr;
  fuse::Mask parts(condition);
  return llvm::all_of(parts,
                      [&](Value part) { return isRun(part, index, home); })
             ? lowerAll(parts.getArrayRef(), {}, index, home)
             : nullptr;
}

} // namespace raddle::tile
