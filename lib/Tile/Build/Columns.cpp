//===- Columns.cpp - Conditions that keep a run of columns ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Within a block, most comparisons of positions are linear in the column, even
// those under `//` and `%`. Their value at the first column then gives each row
// a run, and an element pays one comparison for each end of all of them. A
// block that has several lines of a `%` gets the same run in each.
//
//===----------------------------------------------------------------------===//

#include "Columns.h"

#include "Analysis/Subscripts.h"
#include "Formula/Mask.h"
#include "Formula/Sample.h"

using namespace mlir;
using enum arith::CmpIPredicate;

namespace raddle::tile {

static Columns::Run intersect(Columns::Run x, Columns::Run y, TileBuilder &b) {
  if (y.begin)
    x.begin = x.begin ? b.max(x.begin, y.begin) : y.begin;
  if (y.end)
    x.end = x.end ? b.min(x.end, y.end) : y.end;
  return x;
}

/// Nothing unless `condition` keeps runs.
std::optional<Columns::Growth> Columns::findGrowth(Value condition, Value index,
                                                   Scope &scope) {
  if (!scope.inPipeline || scope.divergent ||
      formula.involvesReduction(condition) ||
      llvm::any_of(formula.free.get(condition), [&](Value other) {
        return other != index && scope.find(other)->alongColumns();
      }))
    return std::nullopt;
  int64_t group = scope.find(index)->getGroup();
  if (findTrend(formula, condition, index, group).is(Trend::Constant))
    return Growth{0};
  auto compare = condition.getDefiningOp<arith::CmpIOp>();
  if (!compare || !compare.getLhs().getType().isInteger(64) ||
      !llvm::is_contained({eq, slt, sle, sgt, sge}, compare.getPredicate()))
    return std::nullopt;
  fuse::Affine excess(compare.getLhs()), right(compare.getRhs());
  if (!excess.getRange() || !right.getRange())
    return std::nullopt;
  excess.add(right, -1);
  auto others = llvm::filter_to_vector(
      llvm::make_first_range(excess.terms), [&](Value atom) {
        return atom != index && formula.free.dependsOn(atom, index);
      });
  if (std::optional<int64_t> slope = findSlope(formula, excess, index, group)) {
    if (*slope < -1 || *slope > 1)
      return std::nullopt;
    return Growth{.slope = *slope, .lasts = *slope != 0 && others.empty()};
  }

  // An aligned block is whole lines of a quotient by a smaller power of two.
  auto quotient = others.size() == 1
                      ? others.front().getDefiningOp<arith::FloorDivSIOp>()
                      : nullptr;
  int64_t line = quotient && quotient.getLhs() == index
                     ? fuse::getSmallConstant(quotient.getRhs()).value_or(0)
                     : 0;
  int64_t own = excess.getFactor(index),
          ofQuotient = quotient ? excess.getFactor(quotient) : 0;
  if (line < productDepth || group == anyGroup || group % line != 0 ||
      own < -1 || own > 1 || !llvm::isInt<24>(ofQuotient))
    return std::nullopt;
  int64_t slope = own != 0 ? own : ofQuotient > 0 ? 1 : -1;
  Growth growth = {slope, line, slope * (ofQuotient + own * line), own != 0,
                   /*lasts=*/true};
  bool repeats = growth.pitch == 0 && line <= ColumnsOp::longestPeriod &&
                 !scope.builder->arrangement.getLayout(group).splitsRows();
  if (repeats || (growth.counts ? growth.pitch >= line : growth.pitch == 1))
    return growth;
  return std::nullopt;
}

/// Narrows `run`, which counts so many columns from `origin` on.
void Columns::cut(Run &run, Value condition, Growth growth, Value index,
                  Value origin, int64_t extent, Scope &scope) {
  TileBuilder &b = *scope.builder;
  Scope corner = scope.nest(b);
  corner.canLoad = false;
  corner.indices[index] = {origin};
  if (growth.slope == 0) {
    run.end = b.select(lower(condition, corner),
                       run.end ? run.end : b.i32(extent), b.i32(0));
    return;
  }

  auto compare = condition.getDefiningOp<arith::CmpIOp>();
  Value left = lower(compare.getLhs(), corner);
  Value right = lower(compare.getRhs(), corner);
  // The rank at which the two sides are equal.
  Value meeting = growth.slope > 0 ? b.sub(right, left) : b.sub(left, right);
  auto countBefore = [&](int64_t beyond) {
    Value rank = b.add(meeting, b.i64(beyond));
    if (growth.pitch == 0)
      return b.narrow(b.clamp(rank, 0, growth.line));
    rank = b.clamp(rank, 0, extent / growth.line * growth.pitch);
    Value lines = b.apply<arith::DivUIOp>(rank, b.i64(growth.pitch));
    Value count = b.mul(lines, b.i64(growth.line));
    if (growth.counts)
      count = b.add(count, b.min(b.sub(rank, b.mul(lines, b.i64(growth.pitch))),
                                 b.i64(growth.line)));
    return b.narrow(count);
  };
  arith::CmpIPredicate predicate = compare.getPredicate();
  bool isStrict = predicate == slt || predicate == sgt;
  bool keepsBefore =
      (predicate == slt || predicate == sle) == (growth.slope > 0);
  if (predicate == eq || keepsBefore)
    run = intersect(run, {nullptr, countBefore(isStrict ? 0 : 1)}, b);
  if (predicate == eq || !keepsBefore)
    run = intersect(run, {countBefore(isStrict ? 1 : 0), nullptr}, b);
}

Value Columns::lowerAll(ValueRange conditions, Run run, Value index,
                        Scope &scope) {
  TileBuilder &b = *scope.builder;
  const Binding columns = *scope.find(index);
  // What lasts is found before the loop, whose index has at most 30 bits.
  bool canHoist = scope.indices.contains(index) &&
                  b.getBlock() == (loop ? loop.getBody() : nullptr) &&
                  index == getBoundIndex(lowering.pipelined) &&
                  scope.parent->builder != &b;
  Values others;
  // By their periods.
  std::map<int64_t, Run> runs = {{0, run}}, lasting;
  for (Value condition : conditions)
    if (std::optional<Growth> growth = findGrowth(condition, index, scope);
        !growth)
      others.push_back(condition);
    else if (canHoist && growth->lasts)
      cut(lasting[growth->getPeriod()], condition, *growth, index,
          scope.parent->builder->i64(0), maxTiledSize, *scope.parent);
    else
      cut(runs[growth->getPeriod()], condition, *growth, index, columns.origin,
          columns.extent, scope);
  for (auto [period, own] : lasting) {
    for (Value *bound : {&own.begin, &own.end})
      if (*bound && period == 0)
        *bound = b.sub(*bound, b.narrow(columns.origin));
    runs[period] = intersect(runs[period], own, b);
  }

  Value kept;
  for (auto [period, own] : runs) {
    Value end = own.end ? own.end : b.i32(columns.extent);
    int64_t rows =
        TileBuilder::getCommonShape({own.begin ? own.begin : end, end})[0];
    kept = b.both(kept, ColumnsOp::create(
                            b, b.typeOf({rows, columns.extent}, b.getI1Type()),
                            own.begin, end,
                            period ? b.getI64IntegerAttr(period) : nullptr));
  }
  for (Value condition : others)
    kept = b.both(kept, lower(condition, scope));
  return kept;
}

/// Null unless `condition` depends on nothing but the place in the tile.
Value Columns::lowerPattern(Value condition, Value column, Scope &home) {
  Value row = findIndexAlong(0, condition, home);
  Point shape = getShapeIn(condition, home);
  if (!row || !Formula::isWhole(row) || !Formula::isWhole(column) ||
      shape[1] > 64)
    return nullptr;
  SmallVector<int64_t> rows(shape[0]);
  fuse::Sample sample;
  for (int64_t down : llvm::seq(shape[0]))
    for (int64_t across : llvm::seq(shape[1])) {
      sample.set(row, down);
      sample.set(column, across);
      std::optional<int64_t> flag = sample.evaluate(condition);
      if (!flag)
        return nullptr;
      rows[down] |= (*flag & 1) << across;
    }
  TileBuilder &b = *home.builder;
  return PatternOp::create(b, b.typeOf(shape, b.getI1Type()), rows);
}

Value Columns::lowerRun(Value condition, Scope &home) {
  Value index = findIndexAlong(1, condition, home);
  if (!index || !condition.getType().isInteger(1))
    return nullptr;
  if (Value pattern = lowerPattern(condition, index, home))
    return pattern;
  fuse::Mask parts(condition);
  return llvm::all_of(parts,
                      [&](Value part) {
                        return findGrowth(part, index, home).has_value();
                      })
             ? lowerAll(parts.getArrayRef(), {}, index, home)
             : nullptr;
}

} // namespace raddle::tile
