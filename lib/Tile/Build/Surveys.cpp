//===- Surveys.cpp - The blocks that a tile needs -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A condition such as `abs(i - j) <= w` or `label[i] == label[j]` is no bound
// on j. But before its loop, each warp can run the mask's `BoxTest` on every
// block, a lane to each. That holds for any data, and is tight if what a mask
// keeps stands together.
//
//===----------------------------------------------------------------------===//

#include "Surveys.h"

#include "Analysis/MaskReport.h"
#include "Formula/Affine.h"
#include "Ranges.h"

#include <numeric>

using namespace mlir;

namespace raddle::tile {

using Step = BoxTest::Step;

/// The positions that one lane tests, unless data asks for fewer.
constexpr int64_t usualStep = 64;
/// The most tests that a lane makes for one block.
constexpr int64_t mostBoxes = 4;
/// A list takes registers in every role, and must save this share of the trips.
constexpr double worthListing = 0.1;

static Value toInteger(Value value, TileBuilder &b) {
  return value.getType().isInteger(1)
             ? b.convert<arith::ExtUIOp>(value, b.getI64Type())
             : value;
}

Value BlockList::findOrigin(Value trip, Value past, TileBuilder &b) const {
  Value isFull = b.less(trip, full);
  Value block = NthOp::create(b, b.select(isFull, fullOnes, partialOnes),
                              b.select(isFull, trip, b.sub(trip, full)));
  Value origin =
      b.add(first, b.mul(b.select(isListed, block, trip), b.i32(extent)));
  return b.select(b.less(trip, live), origin, past);
}

MaskPattern &Surveys::getPattern(Operation *reduction) {
  auto sweep = cast<alg::SweepOp>(reduction);
  return formula.getPattern(getConditions(sweep.getMask()), tiling.row,
                            sweep.getIndex());
}

MaskPattern::Trips Surveys::countTrips(Operation *reduction, int64_t extent) {
  return getPattern(reduction).count(tiling.getRows(), extent);
}

BoxTest Surveys::makeTest(Operation *reduction, BoxTest::Depth depth) {
  return {formula, get<Ranges>().getMaskParts(reduction).residue, tiling.row,
          getBoundIndex(reduction), depth};
}

Values Surveys::findSurveyed(Operation *reduction, Scope &scope) {
  const Binding *rows = tiling.row ? scope.find(tiling.row) : nullptr;
  const MaskParts &parts = get<Ranges>().getMaskParts(reduction);
  if (reduction != lowering.pipelined || !rows || !rows->origin ||
      scope.divergent)
    return {};
  auto [entry, isNew] = decided.try_emplace(reduction);
  if (!isNew)
    return entry->second;
  Value index = getBoundIndex(reduction);
  for (Value condition : parts.residue) {
    if (tiling.column && tiling.column != index &&
        formula.free.dependsOn(condition, tiling.column))
      return entry->second = {};
    BoxTest test(formula, condition, tiling.row, index, BoxTest::Summaries);
    if (test.rowGrain != BoxTest::anyLength && !rows->isAligned)
      return entry->second = {};
    if (test.steps[test.keepsSome].kind != Step::Constant)
      entry->second.push_back(condition);
  }
  return entry->second;
}

bool Surveys::hasInterior(Operation *reduction, Scope &scope) {
  size_t residue = get<Ranges>().getMaskParts(reduction).residue.size();
  return residue == 0 || findSurveyed(reduction, scope).size() == residue;
}

SurveyOp Surveys::surveyRows(Value value, Scope &scope) {
  TileBuilder &b = *scope.builder;
  SurveyOp &op = surveyed[{value, b.getBlock()}];
  if (op)
    return op;
  const Binding &rows = *scope.find(tiling.row);
  op = SurveyOp::create(
      b, rows.origin,
      b.min(b.add(rows.origin, b.i64(rows.extent)), getSize(tiling.row, b)));
  Block &body = op.getRegion().emplaceBlock();
  TileBuilder inner = b.within(&body);
  Scope point = scope.nest(inner);
  point.canLoad = false;
  point.divergent = true;
  point.indices[tiling.row] = {body.addArgument(b.getI64Type(), b.getLoc())};
  // What the body hoists to this scope must come before it.
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(op);
  YieldOp::create(inner, toInteger(lower(value, point), inner));
  return op;
}

Surveys::Verdict Surveys::runOnBox(const BoxTest &test, Value index, Range rows,
                                   Range columns, Scope &tile, Scope &lane) {
  TileBuilder &b = *lane.builder;
  Scope corner = lane.nest(b);
  corner.indices[tiling.row] = {rows.begin};
  corner.indices[index] = {columns.begin};
  // Only what the verdict needs is built.
  Values values(test.steps.size());
  auto build = [&](auto &self, int64_t number) -> Value {
    const Step &step = test.steps[number];
    if (values[number])
      return values[number];
    Value x = step.kind >= Step::Add ? self(self, step.a) : nullptr;
    Value y = step.kind >= Step::Add ? self(self, step.b) : nullptr;
    Value &own = values[number];
    switch (step.kind) {
    case Step::Constant:
      return own = b.i64(step.a);
    case Step::FirstRow:
      return own = rows.begin;
    case Step::LastRow:
      return own = b.sub(rows.end, b.i64(1));
    case Step::FirstColumn:
      return own = columns.begin;
    case Step::LastColumn:
      return own = b.sub(columns.end, b.i64(1));
    case Step::AtCorner:
      return own = toInteger(lower(step.value, corner), b);
    case Step::Least:
      return own = surveyRows(step.value, tile).getLeast();
    case Step::Greatest:
      return own = surveyRows(step.value, tile).getGreatest();
    case Step::Add:
      return own = b.add(x, y);
    case Step::Subtract:
      return own = b.sub(x, y);
    case Step::Multiply:
      return own = b.mul(x, y);
    case Step::Divide:
      return own = b.apply<arith::FloorDivSIOp>(x, y);
    case Step::Min:
      return own = b.min(x, y);
    case Step::Max:
      return own = b.max(x, y);
    case Step::Less:
      return own = toInteger(b.less(x, y), b);
    }
    llvm_unreachable("every kind is handled");
  };
  Value all = b.less(b.i64(0), build(build, test.keepsAll));
  return {all, b.less(b.i64(0), build(build, test.keepsSome))};
}

/// Takes the tile's rows, and the block, in as many boxes as the grains ask.
Surveys::Verdict Surveys::runOnBlock(const BoxTest &test, Value index,
                                     Value first, Value length, Scope &tile,
                                     Scope &lane) {
  TileBuilder &b = *lane.builder;
  auto cut = [](int64_t whole, int64_t grain) {
    return grain == BoxTest::anyLength ? whole : std::gcd(whole, grain);
  };
  const Binding &rows = *tile.find(tiling.row);
  int64_t height = cut(rows.extent, test.rowGrain);
  int64_t extent = fuse::getSmallConstant(length).value_or(1);
  int64_t boxes = extent / cut(extent, test.columnGrain);
  Value width = boxes == 1 ? length : b.i64(extent / boxes);
  Verdict total;
  for (int64_t down = 0; down < rows.extent; down += height)
    for (int64_t across : llvm::seq(boxes)) {
      // A box past the last row stands for that row.
      Value top = b.add(rows.origin, b.i64(down)),
            left = b.add(first, b.mul(width, b.i64(across)));
      Value bottom = b.min(b.add(top, b.i64(height)), getSize(tiling.row, b));
      Verdict own =
          runOnBox(test, index, {b.min(top, b.sub(bottom, b.i64(1))), bottom},
                   {left, b.add(left, width)}, tile, lane);
      total = {b.both(total.all, own.all),
               total.some ? b.apply<arith::OrIOp>(total.some, own.some)
                          : own.some};
    }
  return total;
}

/// Tests the blocks of `step` positions from the start of `range` on.
SiftOp Surveys::sift(Range range, Value step, size_t tests, double typicalCount,
                     Scope &scope, function_ref<Values(Scope &, Value)> visit) {
  TileBuilder &b = *scope.builder;
  Value length = b.narrow(b.max(b.sub(range.end, range.begin), b.i64(0)));
  Value count = b.apply<arith::DivUIOp>(
      b.add(length, b.sub(b.narrow(step), b.i32(1))), b.narrow(step));
  SmallVector<Type> counts(tests, b.getI32Type()), lists(tests, b.getI64Type());
  auto op = SiftOp::create(b, counts, counts, counts, lists, count);
  Block &body = op.getRegion().emplaceBlock();
  TileBuilder inner = b.within(&body);
  Scope lane = scope.nest(inner);
  lane.canLoad = false;
  lane.divergent = true;
  Value number = inner.widen(body.addArgument(b.getI32Type(), b.getLoc()));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(op);
  YieldOp::create(inner,
                  visit(lane, inner.add(range.begin, inner.mul(number, step))));
  op->setAttr(typicalTripsAttr,
              b.getF64FloatAttr(
                  std::max(std::ceil(typicalCount / SiftOp::batch), 1.0)));
  return op;
}

/// The positions of the blocks from the first that passes a test to the last.
static Range getPassing(SiftOp op, size_t test, Range range, Value step,
                        TileBuilder &b) {
  auto locate = [&](Value number) {
    return b.add(range.begin, b.mul(b.widen(number), step));
  };
  return {locate(op.getBegin()[test]),
          b.min(locate(op.getEnd()[test]), range.end)};
}

/// The length of the runs by which the mask's data has rough summaries, or 0.
int64_t Surveys::findLongRun(Operation *reduction) {
  int64_t run = makeTest(reduction, BoxTest::RoughSummaries).columnGrain;
  return run > makeTest(reduction, BoxTest::Summaries).columnGrain ? run : 0;
}

/// How many blocks of `step` are typically left after `narrowRoughly`.
double Surveys::countTested(Operation *reduction, int64_t step) {
  if (int64_t run = findLongRun(reduction))
    return std::min(countTrips(reduction, run).span * static_cast<double>(run),
                    formula.getTypicalSize(getBoundIndex(reduction))) /
           static_cast<double>(step);
  auto sweep = cast<alg::SweepOp>(reduction);
  auto rough = llvm::filter_to_vector(
      getConditions(sweep.getMask()), [&](Value condition) {
        return BoxTest(formula, condition, tiling.row, sweep.getIndex(),
                       BoxTest::Summaries)
                   .columnGrain == BoxTest::anyLength;
      });
  double size = formula.getTypicalSize(sweep.getIndex());
  double span = formula.getPattern(rough, tiling.row, sweep.getIndex())
                    .count(tiling.getRows(), usualStep)
                    .span *
                usualStep;
  return std::min(span + size / SiftOp::batch, size) /
         static_cast<double>(step);
}

/// Cuts a long range by a few tests. It then starts at a multiple of `step`.
Range Surveys::narrowRoughly(Operation *reduction, Range range, int64_t step,
                             Scope &scope) {
  TileBuilder &b = *scope.builder;
  Value index = getBoundIndex(reduction);
  auto align = [&](Range whole, int64_t multiple) -> Range {
    Value blocks =
        b.apply<arith::DivUIOp>(b.narrow(whole.begin), b.i32(multiple));
    return {b.mul(b.widen(blocks), b.i64(multiple)), whole.end};
  };
  auto cut = [&](const BoxTest &test, Range whole, Value length,
                 double typicalCount) {
    SiftOp found =
        sift(whole, length, /*tests=*/1, typicalCount, scope,
             [&](Scope &lane, Value first) {
               return Values{
                   runOnBlock(test, index, first, length, scope, lane).some};
             });
    return getPassing(found, 0, whole, length, b);
  };
  if (int64_t run = findLongRun(reduction)) {
    Range live = cut(makeTest(reduction, BoxTest::RoughSummaries),
                     align(range, run), b.i64(run),
                     formula.getTypicalSize(index) / static_cast<double>(run));
    return align({b.max(live.begin, range.begin), live.end}, step);
  }
  range = align(range, step);
  BoxTest test = makeTest(reduction, BoxTest::NoData);
  if (test.steps[test.keepsSome].kind == Step::Constant ||
      formula.getTypicalSize(index) <=
          static_cast<double>(2 * SiftOp::batch * step))
    return range;
  Value length = b.narrow(b.max(b.sub(range.end, range.begin), b.i64(1)));
  Value wide =
      b.mul(b.widen(b.ceilDiv(length, SiftOp::batch * step)), b.i64(step));
  return cut(test, range, wide, /*typicalCount=*/1);
}

void Surveys::narrow(Operation *reduction, Range &some, Range &all,
                     Scope &scope) {
  TileBuilder &b = *scope.builder;
  BoxTest test = makeTest(reduction, BoxTest::Summaries);
  int64_t step = std::min(usualStep, test.columnGrain);
  Range range = narrowRoughly(reduction, some, step, scope);
  Value length = b.i64(step);
  SiftOp found = sift(range, length, /*tests=*/2, countTested(reduction, step),
                      scope, [&](Scope &lane, Value first) {
                        Verdict own = runOnBlock(test, getBoundIndex(reduction),
                                                 first, length, scope, lane);
                        return Values{own.some, own.all};
                      });
  Range live = getPassing(found, 0, range, length, b),
        full = getPassing(found, 1, range, length, b);
  Value isOneRun = b.equal(b.sub(found.getEnd()[1], found.getBegin()[1]),
                           found.getPassed()[1]);
  some = {b.max(some.begin, live.begin), live.end};
  all = {b.max(all.begin, full.begin),
         b.select(isOneRun, b.min(all.end, full.end), b.i64(0))};
}

Range Surveys::narrowToNeeded(alg::SweepOp sweep, Range range, Scope &scope) {
  TileBuilder &b = *scope.builder;
  Value index = sweep.getIndex(), one = b.i64(1);
  requireNarrow(index);
  SiftOp found =
      sift(range, one, /*tests=*/1, formula.getTypicalSize(index), scope,
           [&](Scope &lane, Value position) {
             lane.indices[index] = {position};
             Value isNeeded = get<Ranges>().mayKeepSomeRow(sweep, lane);
             return Values{isNeeded ? isNeeded
                                    : lane.builder->less(position, range.end)};
           });
  return getPassing(found, 0, range, one, b);
}

bool Surveys::isWorthListing(Operation *reduction, int64_t extent,
                             Scope &scope) {
  if (findSurveyed(reduction, scope).empty())
    return false;
  BoxTest test = makeTest(reduction, BoxTest::Summaries);
  if (test.columnGrain != BoxTest::anyLength &&
      extent > mostBoxes * std::gcd(extent, test.columnGrain))
    return false;
  MaskPattern::Trips trips = countTrips(reduction, extent);
  return (test.rowGrain != BoxTest::anyLength &&
          getPattern(reduction).hasUnknownData) ||
         trips.span - trips.live + (trips.full - trips.interior) / 2 >
             worthListing * trips.span;
}

BlockList Surveys::list(Operation *reduction, int64_t extent, Range some,
                        Range all, Scope &scope) {
  TileBuilder &b = *scope.builder;
  BoxTest test = makeTest(reduction, BoxTest::Summaries);
  Range range = narrowRoughly(reduction, some, extent, scope);
  Value length = b.i64(extent);
  SiftOp found =
      sift(range, length, /*tests=*/2, countTested(reduction, extent), scope,
           [&](Scope &lane, Value first) {
             TileBuilder &at = *lane.builder;
             Verdict own = runOnBlock(test, getBoundIndex(reduction), first,
                                      length, scope, lane);
             Value isFull = at.both(
                 own.all,
                 at.both(at.less(at.sub(all.begin, at.i64(1)), first),
                         at.less(at.add(first, at.i64(extent - 1)), all.end)));
             return Values{
                 isFull,
                 at.both(own.some, at.equal(isFull, at.zero(at.getI1Type())))};
           });
  Value end = b.max(found.getEnd()[0], found.getEnd()[1]);
  Value isListed = b.less(end, b.i32(SiftOp::listed + 1));
  return {.extent = extent,
          .first = b.narrow(range.begin),
          .full = b.select(isListed, found.getPassed()[0], b.i32(0)),
          .live = b.select(
              isListed, b.add(found.getPassed()[0], found.getPassed()[1]), end),
          .fullOnes = found.getList()[0],
          .partialOnes = found.getList()[1],
          .isListed = isListed};
}

} // namespace raddle::tile
