//===- Ranges.cpp - Lowers masks to loop bounds and selects ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ranges.h"

#include "Analysis/MaskReport.h"
#include "Columns.h"
#include "Loops.h"
#include "Surveys.h"
#include "UnorderedAdds.h"

using namespace mlir;

namespace raddle::tile {

/// Far beyond any position, and far from overflow.
constexpr int64_t farAway = int64_t{1} << 60;

const MaskParts &Ranges::getMaskParts(Operation *reduction) {
  std::unique_ptr<MaskParts> &parts = masks[reduction];
  if (parts)
    return *parts;
  auto sweep = dyn_cast<alg::SweepOp>(reduction);
  auto steps = dyn_cast<alg::StepsOp>(reduction);
  Value mask = sweep ? sweep.getMask() : steps ? steps.getNeeded() : nullptr;
  parts = std::make_unique<MaskParts>(
      splitMask(formula, mask, getBoundIndex(reduction), tiling.row));
  // A limit is one number for each row, wherever the sweep is lowered.
  auto isUnusable = [&](std::pair<int64_t, Value> term) {
    return llvm::any_of(formula.free.get(term.second), [&](Value index) {
      return index == tiling.column || isReduced(index);
    });
  };
  if (llvm::any_of(parts->limits, [&](const Limit &limit) {
        return llvm::any_of(limit.uniform, isUnusable);
      }))
    *parts = {{}, {mask}};
  return *parts;
}

/// `x - y`, cut to where adding a position cannot wrap.
static Value subtractSaturating(Value x, Value y, TileBuilder &b) {
  auto cut = [&](Value z) { return b.clamp(z, -farAway, farAway); };
  if (matchPattern(x, m_Zero()) || matchPattern(y, m_Zero()))
    return b.sub(cut(x), cut(y));
  Value difference = b.sub(x, y), isNegative = b.less(x, y);
  return b.select(b.equal(isNegative, b.less(difference, b.i64(0))),
                  cut(difference),
                  b.select(isNegative, b.i64(-farAway), b.i64(farAway)));
}

/// The positions within the limits and the index's size, for each row of
/// `scope`. Both ends lie in 0 .. size.
Range Ranges::getRange(ArrayRef<Limit> limits, Value index, Scope &scope) {
  TileBuilder &b = *scope.builder;
  Value zero = b.i64(0), size = getSize(index, b);
  auto addTerms = [&](Value sum, ArrayRef<std::pair<int64_t, Value>> terms,
                      int64_t sign = 1) {
    for (auto [factor, term] : terms)
      sum = b.add(sum, b.mul(lower(term, scope), b.i64(sign * factor)));
    return sum;
  };
  Range range = {zero, size};
  for (const Limit &limit : limits) {
    ArrayRef uniform(limit.uniform);
    Value larger = addTerms(zero, uniform.take_front(limit.numLarger));
    Value smaller = addTerms(zero, uniform.drop_front(limit.numLarger), -1);
    Value rest = subtractSaturating(larger, smaller, b);
    rest = addTerms(b.add(rest, b.i64(limit.constant)), limit.perRow);
    if (std::abs(limit.slope) != 1)
      rest = b.apply<arith::FloorDivSIOp>(rest, b.i64(std::abs(limit.slope)));
    if (limit.isLower())
      range.begin = b.max(range.begin, b.min(b.sub(zero, rest), size));
    else
      range.end = b.min(range.end, b.max(b.add(rest, b.i64(1)), zero));
  }
  return range;
}

Range Ranges::getKeptRangeOfRow(Operation *reduction, Value row, Scope &scope) {
  Scope one = scope.nest(*scope.builder);
  if (row)
    one.indices[tiling.row] = {row};
  return getRange(getMaskParts(reduction).limits, getBoundIndex(reduction),
                  one);
}

/// The positions that some row of the tile may keep, and those that all do keep
/// as far as limits and surveys go.
std::pair<Range, Range> Ranges::getKeptRangesOfTile(Operation *reduction,
                                                    Scope &scope) {
  std::pair key(reduction, scope.builder->getBlock());
  if (auto known = keptRanges.find(key); known != keptRanges.end())
    return known->second;
  auto [some, all] = getRangesWithinLimits(reduction, scope);
  if (get<Surveys>().findSurveyed(reduction, scope).empty())
    return {some, all};
  get<Surveys>().narrow(reduction, some, all, scope);
  return keptRanges[key] = {some, all};
}

std::pair<Range, Range> Ranges::getRangesWithinLimits(Operation *reduction,
                                                      Scope &scope) {
  TileBuilder &b = *scope.builder;
  const Binding *rows = tiling.row ? scope.find(tiling.row) : nullptr;
  if (!rows || !rows->origin || getMaskParts(reduction).limits.empty()) {
    Range range = getKeptRangeOfRow(reduction, nullptr, scope);
    return {range, range};
  }
  Value end =
      b.min(b.add(rows->origin, b.i64(rows->extent)), getSize(tiling.row, b));
  Range first = getKeptRangeOfRow(reduction, rows->origin, scope);
  Range last = getKeptRangeOfRow(reduction, b.sub(end, b.i64(1)), scope);
  Range some = {b.min(first.begin, last.begin), b.max(first.end, last.end)};
  Range all = {b.max(first.begin, last.begin), b.min(first.end, last.end)};

  // Limits that move apart can leave the most room at a row in the middle.
  for (bool isLower : {true, false}) {
    auto moves = [&](int direction) {
      return llvm::any_of(getMaskParts(reduction).limits,
                          [&](const Limit &limit) {
                            return limit.isLower() == isLower &&
                                   limit.rowDirection == direction;
                          });
    };
    if (moves(1) && moves(-1))
      (isLower ? some.begin : some.end) =
          isLower ? b.i64(0) : getSize(getBoundIndex(reduction), b);
  }
  return {some, all};
}

/// For a sweep that visits one position at a time: false if the mask shows,
/// from scalars alone, that no row of the tile keeps this one. Null if it never
/// can.
Value Ranges::mayKeepSomeRow(alg::SweepOp sweep, Scope &scope) {
  TileBuilder &b = *scope.builder;
  const Binding *rows = tiling.row ? scope.find(tiling.row) : nullptr;
  if (!rows || !rows->origin)
    return nullptr;
  auto isScalar = [&](Value value) {
    return getShapeIn(value, scope) == Point{1, 1};
  };
  MaskParts parts = splitMask(formula, sweep.getMask(), tiling.row, nullptr);
  llvm::erase_if(parts.limits, [&](const Limit &limit) {
    return !llvm::all_of(llvm::make_second_range(limit.uniform), isScalar);
  });
  Value isNeeded;
  for (Value condition : llvm::make_filter_range(parts.residue, isScalar))
    isNeeded = b.both(isNeeded, lower(condition, scope));
  if (parts.limits.empty())
    return isNeeded;
  Range kept = getRange(parts.limits, tiling.row, scope);
  Value begin = b.max(kept.begin, rows->origin);
  Value end = b.min(kept.end, b.add(rows->origin, b.i64(rows->extent)));
  return b.both(isNeeded, b.less(begin, end));
}

/// The share of the positions in a sweep's range that pass `mayKeepSomeRow`.
/// Where each keeps one run of rows that no typical data tells, they are taken
/// to divide the rows.
double Ranges::estimateNeededShare(alg::SweepOp sweep) {
  Value index = getBoundIndex(sweep);
  bool hasLower = false, hasUpper = false;
  for (Value condition : getMaskParts(sweep).residue)
    if (formula.free.dependsOn(condition, index))
      for (const Limit &limit :
           splitMask(formula, condition, tiling.row, nullptr).limits)
        (limit.isLower() ? hasLower : hasUpper) = true;
  if (!hasLower || !hasUpper)
    return 1;
  auto rows = static_cast<double>(tiling.getRows());
  double allRows = formula.getTypicalSize(tiling.row);
  if (std::optional<double> tiles = countTilesOfRuns(
          formula, splitMask(formula, sweep.getMask(), tiling.row, nullptr),
          tiling.row, tiling.getRows()))
    return std::min(std::max(*tiles / std::ceil(allRows / rows),
                             1 / formula.getTypicalSize(index)),
                    1.0);
  return std::min(1 / formula.getTypicalSize(index) + rows / allRows, 1.0);
}

/// Reports a loop that takes its range from `getKeptRangesOfTile`. One that is
/// not `tiled` also asks `mayKeepSomeRow`.
void Ranges::reportSkips(Operation *reduction, Scope &scope, bool tiled,
                         int64_t extent) {
  auto sweep = dyn_cast<alg::SweepOp>(reduction);
  if (!sweep || !sweep.getMask())
    return;
  const Binding *rows = tiling.row ? scope.find(tiling.row) : nullptr;
  auto isTested = [&](Value condition) {
    if (tiled || !rows || !rows->origin || scope.divergent)
      return false;
    bool boundsRows =
        splitMask(formula, condition, tiling.row, nullptr).residue.empty();
    return llvm::all_of(formula.free.get(condition), [&](Value index) {
      const Binding *binding = scope.find(index);
      return index == sweep.getIndex() || (binding && !binding->origin) ||
             (index == tiling.row && boundsRows);
    });
  };
  reportMask(kernel, formula, sweep,
             {getMaskParts(sweep), get<Surveys>().findSurveyed(sweep, scope),
              llvm::filter_to_vector(getConditions(sweep.getMask()), isTested),
              extent, get<Loops>().estimateTrips(sweep, extent, scope)});
}

/// Whether each of the positions along a tile's columns is before `end`.
Value Ranges::isBefore(Value end, const Binding &columns, TileBuilder &b) {
  Value left = b.sub(end, columns.origin);
  return ColumnsOp::create(b, b.typeOf({1, columns.extent}, b.getI1Type()),
                           nullptr, b.narrow(b.clamp(left, 0, columns.extent)),
                           nullptr);
}

/// Whether each column is before the end of `index`; null if all are.
Value Ranges::isInRange(Value index, Scope &scope) {
  TileBuilder &b = *scope.builder;
  const Binding &binding = *scope.find(index);
  if (Formula::getFixedSize(index) == binding.extent)
    return nullptr;
  return isBefore(getSize(index, b), binding, b);
}

Value Ranges::lowerKept(Scope &scope) {
  TileBuilder &b = *scope.builder;
  alg::SweepOp sweep = scope.sweep;
  const Binding binding = *scope.find(sweep.getIndex());
  if (!binding.origin) {
    // Only the pipelined loop may run past the end.
    Value exists = loop && b.getBlock() == loop.getBody()
                       ? b.less(binding.position, getSize(sweep.getIndex(), b))
                       : arith::ConstantIntOp::create(b, 1, 1);
    return b.both(sweep.getMask() ? lower(sweep.getMask(), scope) : nullptr,
                  exists);
  }

  // The limits are the same for every block, so they are computed outside.
  const MaskParts &parts = getMaskParts(sweep);
  Range range = getKeptRangeOfRow(sweep, nullptr, *scope.parent);
  // A row past the end is never stored, but it would be added.
  if (TileBuilder &outer = *scope.parent->builder;
      sweep == get<UnorderedAdds>().addingSweep && tiling.row)
    range.end = outer.select(outer.less(scope.find(tiling.row)->position,
                                        getSize(tiling.row, outer)),
                             range.end, outer.i64(0));
  auto inBlock = [&](Value limit) {
    if (sweep != lowering.pipelined || !scope.inPipeline)
      return b.narrow(b.clamp(b.sub(limit, binding.origin), 0, binding.extent));
    return b.sub(scope.parent->builder->narrow(limit),
                 b.narrow(binding.origin));
  };
  Value begin = llvm::any_of(parts.limits, std::mem_fn(&Limit::isLower))
                    ? inBlock(range.begin)
                    : nullptr;
  return get<Columns>().lowerAll(parts.residue, {begin, inBlock(range.end)},
                                 sweep.getIndex(), scope);
}

/// `value` for the terms that the scope's sweep keeps. Where interior trips can
/// leave the choice out, it is marked.
Value Ranges::selectKept(Value value, Value otherwise, Scope &scope) {
  TileBuilder &b = *scope.builder;
  Values operands = b.broadcastTogether(
      {lower(scope.sweep.getKept(), scope), value, otherwise});
  // Only a pipeline runs past an end that its blocks meet.
  Value index = scope.sweep.getIndex();
  const Binding &block = *scope.find(index);
  if (!scope.inPipeline && !scope.sweep.getMask() && block.isAligned &&
      Formula::getFixedSize(index).value_or(1) % block.extent == 0)
    return operands[1];
  if (!scope.inPipeline || b.getBlock() != loop.getBody() ||
      scope.sweep != lowering.pipelined ||
      !get<Surveys>().hasInterior(scope.sweep, *scope.parent) ||
      !isRegisterTile(operands[0].getType()))
    return b.select(operands[0], operands[1], operands[2]);
  return MaskOp::create(b, operands[0], operands[1], operands[2]);
}

/// Returns null for a select on any other condition.
Value Ranges::lowerKeptSelect(arith::SelectOp select, Scope &scope) {
  if (!scope.sweep || select.getCondition() != scope.sweep.getKept())
    return nullptr;
  Value value = lower(select.getTrueValue(), scope);
  return selectKept(value, lower(select.getFalseValue(), scope), scope);
}

/// Whether the current block may have a position that no row keeps. It has none
/// if one row keeps all of it that is in the tensor: the result's first or
/// last, this tile's last, or the one before this tile.
Value Ranges::mayHoldUnkept(Scope &scope, bool endsInZeros) {
  TileBuilder &b = *scope.builder, &outer = *scope.parent->builder;
  alg::SweepOp sweep = scope.sweep;
  if (!get<Surveys>().hasInterior(sweep, *scope.parent))
    return arith::ConstantIntOp::create(b, 1, 1);
  if (scope.isPartial)
    return scope.isPartial;
  Range all = getKeptRangesOfTile(sweep, *scope.parent).second;
  const Binding binding = *scope.find(sweep.getIndex());
  Value end = b.add(binding.origin, b.i64(binding.extent));
  auto exceeds = [&](Range range) {
    return b.apply<arith::OrIOp>(b.less(binding.origin, range.begin),
                                 b.less(range.end, end));
  };
  if (!getMaskParts(sweep).residue.empty())
    return exceeds(all);
  Value row = findGrowth(getMaskParts(sweep)) < 0
                  ? outer.i64(0)
                  : outer.sub(getSize(tiling.row, outer), outer.i64(1));
  Range widest = getKeptRangeOfRow(sweep, row, *scope.parent);
  if (endsInZeros)
    widest.end =
        outer.select(outer.equal(widest.end, getSize(sweep.getIndex(), outer)),
                     outer.i64(farAway), widest.end);
  Value suspect = b.both(exceeds(all), exceeds(widest));
  if (llvm::count_if(getMaskParts(sweep).limits,
                     std::mem_fn(&Limit::rowDirection)) < 2)
    return suspect;
  // No one row keeps much of a band.
  const Binding rows = *scope.find(tiling.row);
  for (int64_t offset : {int64_t{-1}, tiling.getRows() - 1}) {
    Value near = outer.min(
        outer.max(outer.add(rows.origin, outer.i64(offset)), outer.i64(0)),
        outer.sub(getSize(tiling.row, outer), outer.i64(1)));
    suspect =
        b.both(suspect, exceeds(getKeptRangeOfRow(sweep, near, *scope.parent)));
  }
  return suspect;
}

/// Whether any row of the tile keeps `position` of the index that `scope`
/// sweeps. Where `suspect` is given and false, the mask is not consulted.
Value Ranges::isKeptBySomeRow(Value position, Value suspect, Scope &scope,
                              TileBuilder &b) {
  alg::SweepOp sweep = scope.sweep;
  Value kept = b.less(position, getSize(sweep.getIndex(), b));
  if (!sweep.getMask())
    return kept;

  const Binding rows = *scope.find(tiling.row);
  // One row stands for all if the mask is the same for each.
  int64_t count =
      formula.free.dependsOn(sweep.getMask(), tiling.row) ? rows.extent : 1;
  Value end = b.min(b.add(rows.origin, b.i64(count)), getSize(tiling.row, b));
  Value found = b.zero(b.getI1Type());
  if (suspect) {
    end = b.select(suspect, end, rows.origin);
    found = b.equal(suspect, found);
  }
  Point shape = getShape(position.getType());
  found = b.broadcast(found, shape);
  Scope outer = scope.nest(b);
  auto visitRow = [&](Scopes points, Value row, ValueRange before) -> Values {
    Scope &point = points.front();
    point.divergent = true;
    point.indices[tiling.row] = {row};
    point.indices[sweep.getIndex()] = {position};
    return {point.builder->apply<arith::OrIOp>(before[0],
                                               lower(sweep.getMask(), point))};
  };
  return b.both(kept, get<Loops>().repeat(outer, {rows.origin, end}, 1, 1,
                                          found, visitRow)[0]);
}

} // namespace raddle::tile
