//===- Search.cpp - Ranks the tilings of a formula ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Search.h"

#include "Build/Lowering.h"
#include "StepSearch.h"
#include "Transforms/Transforms.h"
#include "Tuning.h"

using namespace mlir;

namespace raddle::tile {

/// Uses of the indices that are this much slower than the best, under the
/// middling shape, are given up once something fits.
constexpr double worthTrying = 2;
constexpr size_t mostUses = 3;
/// Once a tile is this much slower than a wider one, so are all narrower ones.
constexpr double worthNarrowing = 1.2;
/// The most elements of a blocked tile that one thread holds.
constexpr int64_t mostElements = 32;

void rank(std::vector<Candidate> &candidates) {
  llvm::stable_sort(candidates, [](const Candidate &a, const Candidate &b) {
    return std::pair(!a.estimate.fits, a.estimate.getScore()) <
           std::pair(!b.estimate.fits, b.estimate.getScore());
  });
}

/// The extents worth trying for `index` beside a product, smallest first.
static SmallVector<int64_t> getExtents(Value index,
                                       const Arrangement &arrangement) {
  int64_t size = index ? Formula::getFixedSize(index).value_or(maxExtent) : 0;
  SmallVector<int64_t> extents = {arrangement.getQuantum()};
  while (extents.back() < std::min(size, maxExtent))
    extents.push_back(extents.back() + extents.front());
  return extents;
}

TileSearch::TileSearch(Formula &formula, const Machine &machine,
                       StringRef wanted)
    : formula(formula), machine(machine), target(machine.target),
      wanted(wanted), family(formula.findFamily(*target)) {
  for (alg::ContractOp product : formula.products)
    if (std::optional<Operand> operand = getOperand(product.getLhs().getType());
        operand && getBits(*operand) == 8)
      if (const ProductAtom *atom = target->findProduct(*operand))
        stepDepth = atom->getDepth();
}

/// Warps that divide an accumulator's columns cannot combine or multiply whole
/// rows, and several roles cannot each have the block's only barrier.
static bool canEmit(KernelOp kernel, const Tiling &tiling) {
  if (kernel.needsOneRole() && tiling.subtiles > 1)
    return false;
  auto needsWholeRows = [](Operation *op) {
    return isa<ReduceOp, ProductOp>(op) &&
                   isRegisterTile(op->getOperand(0).getType()) &&
                   getLayout(op->getOperand(0).getType()).splitsRows()
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  return tiling.arrangement.grid.across == 1 ||
         !kernel.walk(needsWholeRows).wasInterrupted();
}

Candidate evaluate(Formula &formula, const Tiling &tiling,
                   const Machine &machine) {
  Lowering lowering(formula, tiling, machine);
  OwningOpRef<KernelOp> kernel = planKernel(formula, tiling);
  lowering.sketch(*kernel);
  // What is left of a step that the tiles cannot hold means nothing.
  if (formula.steps && !lowering.isComplete()) {
    Estimate refused;
    refused.fits = false;
    refused.risk = refused.time.rest = HUGE_VAL;
    return {&formula, tiling, refused};
  }
  bool isLegal = succeeded(transform(*kernel)) && lowering.isComplete();
  Estimate estimate = estimateKernel(*kernel, formula.function, machine);
  estimate.fits &= canEmit(*kernel, tiling);
  if (!isLegal) {
    estimate.fits = false;
    estimate.risk = HUGE_VAL;
  }
  return {&formula, lowering.getTiling(), estimate};
}

bool hasRequirements(const Candidate &candidate, const Machine &machine) {
  if (candidate.estimate.hasRequirements)
    return true;
  // A sketch leaves out redos, and what they hoist may read whole vectors.
  OwningOpRef<KernelOp> kernel =
      planKernel(*candidate.formula, candidate.tiling);
  Lowering(*candidate.formula, candidate.tiling, machine).build(*kernel);
  return !kernel->getRequirementsAttr().empty();
}

bool TileSearch::isUnwanted(const Tiling &tiling) const {
  return !wanted.empty() && !wanted.starts_with(getTileName(tiling) + " ");
}

/// Whether each tile along `column` would repeat some reduction, which a block
/// that walks the columns could do once before its walk.
bool TileSearch::hasInvariantReduction(Value column) {
  bool found = false;
  for (Operation *reduction : formula.loops) {
    auto varies = [&](Value result) {
      return formula.free.dependsOn(result, column);
    };
    bool isInvariant = llvm::none_of(reduction->getResults(), varies);
    if (!isInvariant && !llvm::all_of(reduction->getResults(), varies))
      return false;
    found |= isInvariant && isa<func::FuncOp>(reduction->getParentOp());
  }
  return column && found && !Formula::getChunkLength(column);
}

std::vector<Candidate> TileSearch::compareIndices(Arrangement arrangement,
                                                  Value onlyRow) {
  // Later axes come first, and so win ties: they are contiguous in memory.
  SmallVector<Value> axes(llvm::reverse(formula.axes));
  axes.push_back(nullptr);
  SmallVector<Operation *> loops;
  for (Operation *op : formula.loops)
    if (arrangement.isAccumulator() &&
        (isa<alg::SweepOp>(op) ||
         (isa<alg::ContractOp>(op) &&
          Formula::getFixedSize(getBoundIndex(op)).value_or(INT64_MAX) >
              maxExtent)))
      loops.push_back(op);
  loops.push_back(nullptr);

  std::vector<Candidate> found;
  Tiling tiling = {.arrangement = arrangement};
  auto tryLoops = [&] {
    for (Operation *loop : loops) {
      tiling.loop = loop;
      if (Candidate use = evaluate(tiling);
          use.estimate.isPipelined == bool(loop))
        found.push_back(use);
    }
  };
  for (Value column : axes)
    for (Value row : axes) {
      // Packed weights belong along the rows, and their vector then does not.
      bool isTurned = onlyRow && column == onlyRow &&
                      Formula::getFixedSize(column) == 1 &&
                      formula.hasPackedFactor(row);
      if ((row && row == column) || (onlyRow && row != onlyRow && !isTurned) ||
          bool(row) != (arrangement.getRows() > 1))
        continue;
      tiling.row = row;
      tiling.column = column;
      tiling.columns = tiling.block = arrangement.getQuantum();
      if (arrangement.isAccumulator()) {
        tiling.columns = getExtents(column, arrangement).back();
        tiling.loopBlock = tiling.block = subtileRows;
      }
      tiling.walksColumns = false;
      tryLoops();
      tiling.walksColumns = !isTurned && hasInvariantReduction(column);
      if (tiling.walksColumns)
        tryLoops();
    }
  return found;
}

void TileSearch::tryAccumulators(Tiling tiling, std::vector<Candidate> &found) {
  tiling.arrangement = {
      .target = target, .family = &family, .grid = family.grids.front()};
  tryProductShapes(tiling, found);
  Tiling several = tiling;
  several.otherLoops = tiling.loop && target->canPipelineSeveral();
  if (several.otherLoops && formula.products.size() > 1 &&
      evaluate(several).tiling.otherLoops)
    tryProductShapes(several, found);
  // Should the scheduler fail on all others, it has the smallest.
  Tiling smallest = tiling;
  smallest.subtiles = 1;
  smallest.columns = smallest.block = smallest.loopBlock =
      tiling.arrangement.getQuantum();
  found.push_back(evaluate(smallest));
  if (!tiling.aligned)
    return;
  for (WarpGrid grid : family.grids.drop_front()) {
    tiling.arrangement.grid = grid;
    tryProductShapes(tiling, found);
  }
}

void TileSearch::tryProductShapes(Tiling tiling,
                                  std::vector<Candidate> &found) {
  int64_t quantum = tiling.arrangement.getQuantum();
  SmallVector<int64_t> widths = getExtents(tiling.column, tiling.arrangement);
  SmallVector<int64_t> blocks = {16, 32, 64, 128}, loopBlocks = {quantum};
  if (Operation *loop = tiling.loop) {
    loopBlocks = getExtents(getBoundIndex(loop), tiling.arrangement);
    auto outer = loop->getParentOfType<alg::SweepOp>();
    blocks = {subtileRows};
    // The sweep around a pipelined product gives that product its columns.
    if (outer && !(tiling.column &&
                   formula.free.dependsOn(loop->getResult(0), tiling.column))) {
      blocks = {16, 32, 64, 128, 192, 256};
      loopBlocks = {32, 64, 96, 128};
    }
  }
  // Other depths would widen fp8, and might not fit where a longer one does.
  if (tiling.aligned && loopBlocks.back() >= stepDepth)
    llvm::erase_if(loopBlocks, [&](int64_t n) { return n % stepDepth != 0; });
  int64_t mostSubtiles = machine.roles.maxWide;
  // A fallback is seldom used, so it is kept quick to compile.
  if (!tiling.aligned) {
    blocks = {16, 32, 64};
    llvm::erase_if(widths, [](int64_t width) { return width > maxExtent / 2; });
    mostSubtiles = 1;
  }

  for (SmallVector<int64_t> *extents : {&blocks, &loopBlocks})
    llvm::erase_if(*extents, [&](int64_t n) { return n % quantum != 0; });

  auto tryBlocks = [&] {
    double least = HUGE_VAL;
    for (int64_t block : blocks)
      for (int64_t loopBlock : loopBlocks) {
        tiling.block = block;
        tiling.loopBlock = loopBlock;
        Candidate next = evaluate(tiling);
        // A longer block may divide among the sub-tiles where this one did not.
        if (std::isinf(next.estimate.getScore()))
          continue;
        // A block that was cut down is one that has been tried.
        if (next.tiling.loopBlock == loopBlock || loopBlock == loopBlocks[0])
          found.push_back(next);
        const Estimate &estimate = next.estimate;
        if (!estimate.fits)
          break;
        least = std::min(least, estimate.getScore());
        if (next.tiling.loopBlock == 1)
          break;
      }
    return least;
  };
  for (tiling.subtiles = 1; tiling.subtiles <= mostSubtiles;
       ++tiling.subtiles) {
    double best = HUGE_VAL;
    for (int64_t columns : llvm::reverse(widths)) {
      tiling.columns = columns;
      if (isUnwanted(tiling))
        continue;
      double cycles = tryBlocks();
      // An odd width may be slow only because fp8 cannot be transposed in it.
      if (cycles > worthNarrowing * best && std::isfinite(cycles) &&
          columns % stepDepth == 0)
        break;
      best = std::min(best, cycles);
    }
  }
}

void TileSearch::tryBlockedShapes(Tiling tiling,
                                  std::vector<Candidate> &found) {
  SmallVector<Arrangement> arrangements;
  if (tiling.arrangement.patch[0] > 1) {
    for (int64_t across : {4, 8, 16})
      for (Point patch : {Point{8, 8}, Point{8, 4}, Point{4, 8}, Point{4, 4}})
        arrangements.push_back({target, across, patch});
  } else {
    // A row belongs to lanes of one warp, or to all warps.
    for (int64_t across = 4; across <= 1024; across *= 2)
      for (int64_t run : {16, 8, 4, 2})
        if (across != 2 * target->lanes)
          arrangements.push_back({target, across, {1, run}});
  }
  double longest = tiling.column ? formula.getTypicalSize(tiling.column) : 1;
  for (Operation *reduction : formula.loops)
    longest =
        std::max(longest, formula.getTypicalSize(getBoundIndex(reduction)));

  Value row = tiling.row;
  tiling.cacheBytes = machine.sharedBytes - SharedLayout::alignment;
  for (Arrangement arrangement : arrangements) {
    if (!row && arrangement.getRows() > 1)
      continue;
    tiling.arrangement = arrangement;
    tiling.row = arrangement.getRows() > 1 ? row : nullptr;
    for (int64_t repeats : {1, 2, 4, 8}) {
      tiling.columns = tiling.block = repeats * arrangement.getQuantum();
      // A warp shares rows only if they are short, since memory serves long
      // runs best, and a thread's part stays small enough for many to run.
      bool isLast = static_cast<double>(tiling.block) >= longest;
      int64_t each = arrangement.patch[1] * repeats;
      if (repeats > 1 && each * arrangement.patch[0] > mostElements)
        break;
      if (wanted.empty() ? isLast || arrangement.across >= target->lanes ||
                               arrangement.patch[0] > 1
                         : !isUnwanted(tiling))
        found.push_back(evaluate(tiling));
      if (isLast && wanted.empty())
        break;
    }
  }
}

void TileSearch::tryShapes(const Tiling &tiling,
                           std::vector<Candidate> &found) {
  if (tiling.arrangement.isAccumulator())
    tryAccumulators(tiling, found);
  else
    tryBlockedShapes(tiling, found);
  rank(found);
}

std::vector<Candidate> TileSearch::run(Value row, double rival) {
  if (formula.steps)
    return searchSteps(formula, machine, /*aligned=*/true);
  // For products, short rows, long rows, and reads across the rows.
  SmallVector<Arrangement> arrangements = {
      {.target = target, .family = &family, .grid = {family.usualRows}},
      {target, 8, {1, 8}},
      {target, warpgroupWarps * target->lanes, {1, 8}},
      {target, 8, {8, 8}}};
  std::vector<Candidate> uses, found;
  for (Arrangement arrangement : arrangements)
    if (!formula.products.empty() || !arrangement.isAccumulator())
      llvm::append_range(uses, compareIndices(arrangement, row));
  llvm::stable_sort(uses, [](const Candidate &a, const Candidate &b) {
    return a.estimate.getScore() < b.estimate.getScore();
  });

  roughBest = uses.front().estimate.getScore();
  if (row && roughBest >= rival)
    return {};

  bool triedLoop = false;
  // The middling shape shows little of what a pipeline gains, so indices that
  // are tried without one are tried with one too.
  DenseSet<std::pair<Value, Value>> lackPipeline;
  for (auto [place, use] : llvm::enumerate(uses)) {
    std::pair indices(use.tiling.row, use.tiling.column);
    // A role that waits for its own loads needs large tiles to hide them.
    bool isUnderrated =
        use.tiling.loop &&
        (lackPipeline.erase(indices) || (!target->copy.isBulk && !triedLoop));
    if (wanted.empty() && place > 0 && found.front().estimate.fits &&
        !isUnderrated &&
        (place >= mostUses ||
         use.estimate.getScore() >
             worthTrying * uses.front().estimate.getScore()))
      continue;
    triedLoop |= use.tiling.loop != nullptr;
    if (!use.tiling.loop && use.tiling.arrangement.isAccumulator() &&
        llvm::none_of(found, [&](const Candidate &tried) {
          return tried.tiling.loop &&
                 std::pair(tried.tiling.row, tried.tiling.column) == indices;
        }))
      lackPipeline.insert(indices);
    tryShapes(use.tiling, found);
  }
  return found;
}

std::vector<Candidate> TileSearch::runUnaligned(Tiling fast) {
  if (formula.steps)
    return searchSteps(formula, machine, /*aligned=*/false);
  fast.aligned = false;
  fast.loop = nullptr;
  fast.tactics = {};
  std::vector<Candidate> found;
  tryShapes(fast, found);
  if (!found.front().estimate.fits) {
    fast.arrangement = {target, warpgroupWarps * target->lanes, {1, 2}};
    fast.subtiles = 1;
    tryShapes(fast, found);
  }
  return found;
}

} // namespace raddle::tile
