//===- StepSearch.cpp - Tilings of a recurrence ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Whole indices lie along the columns, so there is little to choose: an axis
// for the rows, one for the columns if no index is whole, and how threads share
// them.
//
//===----------------------------------------------------------------------===//

#include "StepSearch.h"

#include "Tactics.h"

using namespace mlir;

namespace raddle::tile {

/// The most elements of a state that one thread holds, and of all steps of a
/// trip.
constexpr int64_t mostElements = 64, mostUnrolled = 128, mostSteps = 32;

/// Past this, the solver takes longer than all else and gains little, since the
/// products wait for each other.
constexpr size_t mostPipelinedProducts = 6;

namespace {

class StepSearch {
public:
  StepSearch(Formula &formula, const Machine &machine, bool aligned)
      : formula(formula), machine(machine), target(machine.target),
        aligned(aligned) {
    for (Value index : formula.function.getOps<alg::IndexOp>())
      if (Formula::isWhole(index))
        widest = std::max(
            {widest, Formula::getFixedSize(index).value_or(0), int64_t{1}});
  }

  std::vector<Candidate> run() {
    if (formula.wholeRow) {
      Tiling tiling = getAccumulators(formula.wholeRow);
      add(tiling);
      tiling.tactics.residents = getMostResidents(tiling);
      if (tiling.tactics.residents > 1)
        add(tiling);
      rank(found);
      return found;
    }
    SmallVector<Value> axes(llvm::reverse(formula.axes));
    axes.push_back(nullptr);
    for (Value row : axes)
      if (row && !formula.products.empty())
        tryAccumulators(row);

    // Short axes would leave lanes idle, so only the longest are tried.
    std::ranges::stable_sort(
        axes, [&](Value a, Value b) { return fill(a) > fill(b); });
    for (Value column : widest > 0 ? ArrayRef(axes).take_back()
                                   : ArrayRef(axes).take_front(2)) {
      // Rows share the reads that lack their index.
      SmallVector<Value> rows = axes;
      std::ranges::stable_sort(rows, [&](Value a, Value b) {
        return countSharedReads(a) > countSharedReads(b);
      });
      int tried = 0;
      for (Value row : rows)
        if (!row || (row != column && tried++ < 2))
          tryBlocked(row, column);
    }
    rank(found);
    unrollLeaders();
    return found;
  }

private:
  double fill(Value index) const {
    return index ? std::min(formula.getTypicalSize(index), 128.0) : 0;
  }

  int64_t countSharedReads(Value index) const {
    constexpr double fewestRows = 8;
    if (fill(index) < fewestRows)
      return -1;
    return llvm::count_if(
        formula.function.getOps<alg::ReadOp>(),
        [&](Value read) { return !formula.free.dependsOn(read, index); });
  }

  const Estimate &add(const Tiling &tiling) {
    return found.emplace_back(evaluate(formula, tiling, machine)).estimate;
  }

  Tiling getAccumulators(Value row) {
    const ProductFamily &family = formula.findFamily(*target);
    Tiling tiling = {.row = row,
                     .arrangement = {.target = target,
                                     .family = &family,
                                     .grid = {subtileRows}},
                     .aligned = aligned,
                     .loopBlock = 1,
                     .block = subtileRows};
    tiling.columns = tiling.arrangement.getQuantum();
    return tiling;
  }

  void tryAccumulators(Value row) {
    for (Tiling tiling = getAccumulators(row);
         tiling.subtiles <= (aligned ? machine.roles.maxWide : 1);
         ++tiling.subtiles) {
      tiling.loop = nullptr;
      if (std::isinf(add(tiling).getScore()))
        return;
      tiling.loop = formula.steps;
      // Once ptxas has failed a schedule, the roles had better just take turns.
      if (aligned && formula.steps.getMayOverrun() &&
          !formula.function->hasAttr(spareRegistersAttr) &&
          formula.products.size() <= mostPipelinedProducts)
        add(tiling);
    }
  }

  void tryBlocked(Value row, Value column) {
    int64_t threads = warpgroupWarps * target->lanes;
    double length = column ? formula.getTypicalSize(column)
                           : static_cast<double>(std::max<int64_t>(widest, 1));
    for (int64_t across = 4; across <= 1024; across *= 2)
      for (int64_t run : {2, 4, 8}) {
        int64_t quantum = across * run;
        // A row belongs to lanes of one warp, or to all warps.
        if ((across > target->lanes && across < threads) ||
            bool(row) != (across < threads) || (column && across > threads) ||
            (static_cast<double>(quantum) >= 2 * length &&
             (run > 2 || across != (row ? 4 : threads))))
          continue;
        for (int64_t rows : {1, 4}) {
          int64_t each =
              rows * run *
              std::max<int64_t>(llvm::divideCeilSigned(widest, quantum), 1);
          if (each <= mostElements && (rows == 1 || (row && widest > 0)))
            add({.row = row,
                 .column = column,
                 .arrangement = {target, across, {rows, run}},
                 .aligned = aligned,
                 .columns = quantum,
                 .loopBlock = 1,
                 .block = quantum});
        }
      }
  }

  /// The longest wait of a step is for its reads, which several can share.
  void unrollLeaders() {
    constexpr size_t leaders = 6;
    for (size_t place = 0; aligned && place < std::min(leaders, found.size());
         ++place) {
      Tiling tiling = found[place].tiling;
      const Arrangement &own = tiling.arrangement;
      if (own.isAccumulator())
        continue;
      int64_t each =
          own.getLayout(static_cast<int64_t>(llvm::alignTo(
                            std::max<int64_t>(widest, 1), own.getQuantum())))
              .getNumRegisters();
      double best = found[place].estimate.getScore();
      for (tiling.loopBlock = 2;
           tiling.loopBlock <= std::min(mostSteps, mostUnrolled / each);
           tiling.loopBlock *= 2) {
        const Estimate &next = add(tiling);
        if (!next.fits ||
            1.03 * next.getScore() >= std::exchange(best, next.getScore())) {
          found.pop_back();
          break;
        }
      }
    }
    rank(found);
  }

  Formula &formula;
  const Machine &machine;
  const Architecture *target;
  bool aligned;
  /// The size of the longest whole index, or 0.
  int64_t widest = 0;
  std::vector<Candidate> found;
};

} // namespace

std::vector<Candidate> searchSteps(Formula &formula, const Machine &machine,
                                   bool aligned) {
  return StepSearch(formula, machine, aligned).run();
}

} // namespace raddle::tile
