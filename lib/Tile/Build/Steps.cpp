//===- Steps.cpp - The loop of a recurrence -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The grid divides the axes along which states do not mix, and each block takes
// all steps for its own part. A step stores its part of the results.
//
//===----------------------------------------------------------------------===//

#include "Steps.h"

#include "Frames.h"
#include "Grid.h"
#include "Loops.h"
#include "Ranges.h"
#include "Redo.h"
#include "Stores.h"
#include "raddle/Cost/Cost.h"

using namespace mlir;

namespace raddle::tile {

void Steps::bindWholeIndices() {
  std::map<int64_t, Binding> byExtent;
  for (Value index : formula.function.getOps<alg::IndexOp>()) {
    if (!Formula::isWhole(index))
      continue;
    if (index == tiling.row) {
      get<Grid>().roots.front().indices[index].whole = true;
      continue;
    }
    auto extent = static_cast<int64_t>(llvm::alignTo(
        std::max<int64_t>(Formula::getFixedSize(index).value_or(0), 1),
        tiling.arrangement.getQuantum()));
    // A factor that a frame makes has all of the frame's rows.
    if (llvm::any_of(formula.function.getOps<alg::RenameOp>(),
                     [&](alg::RenameOp rename) {
                       return rename.getTo().size() == 2 &&
                              rename.getTo().front() == index;
                     }) &&
        tiling.arrangement.isAccumulator())
      extent = std::max(extent, tiling.arrangement.getRows());
    if (!byExtent.contains(extent))
      byExtent[extent] =
          get<Grid>().bindColumns(index, builder.i64(0), extent, builder);
    for (Scope &root : get<Grid>().roots)
      root.indices[index] = byExtent[extent];
  }
}

void Steps::run() {
  bindWholeIndices();
  runPass({formula.steps, formula.results}, get<Grid>().roots);
  if (!formula.rewrite || !lowering.canStore)
    return;

  Pass written = {formula.writtenSteps, {formula.results.size(), nullptr}};
  for (auto [fast, own] :
       llvm::zip_equal(formula.rewrite.getFast(), formula.rewrite.getWritten()))
    for (auto [result, slot] :
         llvm::zip_equal(formula.results, written.results))
      if (result.getResult() == fast)
        slot = own.getDefiningOp<alg::TensorOp>();
  for (Scope &root : get<Grid>().roots)
    get<Redo>().rewriteIf(formula.rewrite.getSuspect(), root,
                          [&](Scope &own) { runPass(written, own); });
}

/// Where data bounds the steps and no typical data tells how, the runs are
/// taken to divide the index among them, as packed sequences do.
double Steps::estimateSteps(alg::StepsOp op) {
  const MaskParts &parts = get<Ranges>().getMaskParts(op);
  alg::IndexSet runs;
  for (const Limit &limit : parts.limits)
    for (Value term : llvm::make_second_range(limit.uniform))
      if (std::isnan(formula.getTypicalValue(term)))
        runs.set_union(formula.free.get(term));
  double steps = estimateKept(formula, parts, op.getIndex());
  if (runs.empty())
    return std::ceil(steps);
  for (Value index : runs)
    steps /= formula.getTypicalSize(index);
  return std::max(
      countTilesOfRuns(formula, parts, op.getIndex(), 1).value_or(steps), 1.0);
}

void Steps::runPass(const Pass &pass, Scopes homes) {
  alg::StepsOp op = pass.op;
  Values states;
  for (Scope &home : homes)
    for (auto [init, result] :
         llvm::zip_equal(op.getInits(), op.getResults())) {
      if (!get<Frames>().admits(result, home))
        return;
      // Without columns, threads that do not write an element would read it
      // too.
      lowering.canStore &=
          !formula.readsOverwritten || getShapeIn(result, home)[1] > 1;
      states.push_back(
          home.builder->broadcast(lower(init, home), getShapeIn(result, home)));
    }

  Range range = get<Ranges>().getRangesWithinLimits(op, homes.front()).first;
  range.end = homes.front().builder->max(range.begin, range.end);
  states = op == tiling.loop ? runPipelined(pass, homes, range, states)
                             : runSerially(pass, homes, range, states);
  const Value *state = states.begin();
  for (Scope &home : homes) {
    for (Value result : op.getResults())
      home.values[result] = *state++;
    store(pass, /*inStep=*/false, home);
  }
}

/// The position of the step that comes `number`th.
static Value locate(alg::StepsOp op, Range range, Value number,
                    TileBuilder &b) {
  return op.getReverse() ? b.sub(b.sub(range.end, b.i64(1)), number)
                         : b.add(range.begin, number);
}

/// Has a trip make all of its reads before its first store.
static void batchReads(Block &block) {
  for (GatherOp gather : block.getOps<GatherOp>())
    gather.setBatched(true);
  for (StoreOp store : llvm::to_vector(block.getOps<StoreOp>()))
    store->moveBefore(&block, block.end());
}

/// A trip takes several steps, so that the reads of all are in flight together.
Values Steps::runSerially(const Pass &pass, Scopes homes, Range range,
                          Values states) {
  TileBuilder &b = *homes.front().builder;
  Value count = b.sub(range.end, range.begin), done = b.i64(0);
  double left = estimateSteps(pass.op);
  auto take = [&](int64_t group) {
    Value end = b.sub(count, b.apply<arith::RemUIOp>(count, b.i64(group)));
    double trips = std::floor(left / static_cast<double>(group));
    auto visit = [&](Scopes scopes, Value first, ValueRange before) {
      TileBuilder &inner = *scopes.front().builder;
      Values own = before;
      for (int64_t number : llvm::seq(group))
        own = takeStep(
            pass, scopes, inner,
            locate(pass.op, range, inner.add(first, inner.i64(number)), inner),
            own);
      inner.getBlock()->getParentOp()->setAttr(stepsAttr, inner.getUnitAttr());
      if (group > 1)
        batchReads(*inner.getBlock());
      return own;
    };
    states =
        get<Loops>().repeat(homes, {done, end}, group, trips, states, visit);
    done = end;
    left -= trips * static_cast<double>(group);
  };
  if (tiling.loopBlock > 1 && !homes.front().isRewrite)
    take(tiling.loopBlock);
  take(1);
  return states;
}

Values Steps::runPipelined(const Pass &pass, Scopes homes, Range range,
                           const Values &states) {
  TileBuilder &b = *homes.front().builder;
  alg::StepsOp op = pass.op;
  requireNarrow(op.getIndex());
  Value trips = b.narrow(b.sub(range.end, range.begin));
  Value size = getSize(op.getIndex(), b);
  loop =
      LoopOp::create(b, ValueRange(states).getTypes(), trips, b.i32(0), trips,
                     states, Formula::getSize(op.getIndex()), nullptr, nullptr);
  loop->setAttr(typicalTripsAttr, b.getF64FloatAttr(estimateSteps(op)));
  Block &block = loop.getRegion().emplaceBlock();
  block.addArgument(b.getI32Type(), b.getLoc());
  for (Value state : states)
    block.addArgument(state.getType(), b.getLoc());

  b.setInsertionPoint(loop);
  TileBuilder inner = b.within(&block);
  // The trips that a pipeline adds lie past the end.
  Value exists = inner.less(loop.getTrip(), trips);
  Value position = inner.select(
      exists, locate(op, range, inner.widen(loop.getTrip()), inner), size);
  Values next = takeStep(pass, homes, inner, position, loop.getStates());
  YieldOp::create(inner, next);
  b.setInsertionPointAfter(loop);
  return std::exchange(loop, LoopOp()).getResults();
}

/// Indices that lie alike give equal ops. Those of different sub-tiles stay
/// apart, since each role runs its own.
static void mergeEqualOps(ArrayRef<Operation *> ops) {
  std::map<size_t, SmallVector<Operation *, 1>> known;
  for (Operation *op : ops) {
    if (!isPure(op) || op->getNumRegions() > 0)
      continue;
    SmallVector<Operation *, 1> &alike =
        known[OperationEquivalence::computeHash(
            op, OperationEquivalence::directHashValue,
            OperationEquivalence::ignoreHashValue,
            OperationEquivalence::IgnoreLocations)];
    auto *twin = llvm::find_if(alike, [&](Operation *other) {
      return OperationEquivalence::isEquivalentTo(
          op, other, OperationEquivalence::IgnoreLocations);
    });
    if (twin == alike.end())
      alike.push_back(op);
    else
      op->replaceAllUsesWith(*twin);
  }
}

Values Steps::takeStep(const Pass &pass, Scopes homes, TileBuilder &b,
                       Value position, ValueRange states) {
  alg::StepsOp op = pass.op;
  Values next;
  for (Scope &home : homes) {
    Operation *mark = b.i64(0).getDefiningOp();
    Scope scope = home.nest(b);
    scope.inPipeline = op == tiling.loop;
    scope.indices[op.getIndex()] = {position};
    ValueRange own = states.slice(next.size(), op.getNumResults());
    for (auto [state, value] : llvm::zip_equal(op.getStates(), own))
      scope.values[state] = value;

    get<Frames>().enterStep(&scope);
    // First, so that the old states are dead once the new ones are made.
    store(pass, /*inStep=*/true, scope);
    for (auto [value, old] : llvm::zip_equal(op.getNexts(), own))
      next.push_back(b.broadcast(lower(value, scope), getShape(old.getType())));
    get<Frames>().enterStep(nullptr);
    if (!formula.products.empty())
      mergeEqualOps(llvm::to_vector(llvm::make_pointer_range(
          llvm::make_range(mark->getIterator(), b.getInsertionPoint()))));
  }
  return next;
}

void Steps::store(const Pass &pass, bool inStep, Scope &scope) {
  Value index = alg::StepsOp(pass.op).getIndex();
  for (auto [place, result] : llvm::enumerate(pass.results))
    if (result && formula.getAxes(result).contains(index) == inStep)
      get<Stores>().store(result, place, get<Frames>().findFor(result, scope));
}

Value Steps::lowerPrefix(OpResult value, Scope &home) {
  TileBuilder &b = *home.builder;
  auto op = cast<alg::PrefixOp>(value.getOwner());
  Value after = op.getAfter();
  if (Value none = get<Frames>().refuse(after, home))
    return none;
  // Warps that divide the columns of an accumulator hold them in bands.
  lowering.canStore &=
      home.find(op.getIndex())->alongColumns() &&
      b.arrangement.grid.across == 1 &&
      Formula::getFixedSize(op.getIndex()) == home.find(op.getIndex())->extent;
  Point shape = getShapeIn(after, home);
  auto spread = [&](Value x, Point wide) {
    return x ? b.broadcast(lower(x, home), wide) : x;
  };
  Value init = spread(op.getInit(), {shape[0], 1});
  Value scale = spread(op.getScale(), shape),
        term = spread(op.getTerm(), shape);
  Type type = b.typeOf(shape, after.getType());
  auto prefix =
      PrefixOp::create(b, type, type, init.getType(),
                       *symbolizeCombiner(stringifyEnum(op.getKind())), init,
                       scale, term, op.getReverse());
  for (auto [result, own] :
       llvm::zip_equal(op.getResults(), prefix.getResults()))
    home.values[result] = own;
  return prefix.getResult(value.getResultNumber());
}

} // namespace raddle::tile
