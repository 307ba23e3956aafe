//===- Ranking.cpp - A function's tilings at one set of sizes -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ranking.h"
#include "Tactics.h"
#include "Tuning.h"

using namespace mlir;

namespace raddle::tile {

/// Tactics seldom lift a tiling from further down to the top.
constexpr size_t numLeaders = 12, numHalves = 3;
/// What the digits of packed rows may add to the time of one sub-tile.
constexpr double withPacking = 1.1;

static bool isHalf(const Candidate &candidate, const Machine &machine) {
  return candidate.tiling.subtiles == 1 &&
         candidate.tiling.arrangement.isAccumulator() &&
         3 * candidate.estimate.sharedBytes <= machine.sharedBytes;
}

Ranking::Ranking(Formula &formula, const Machine &machine)
    : formula(formula), machine(machine) {
  TileSearch search(formula, machine);
  found = search.run();
  const Tiling &best = found.front().tiling;
  auto isThin = [&](Value index) {
    return index && formula.getTypicalSize(index) < 2 * subtileRows;
  };
  bool isBlocked = !best.arrangement.isAccumulator();
  bool hasVector =
      isBlocked || (!best.column && formula.hasPackedFactor(best.row));
  if (!formula.products.empty() && !formula.steps &&
      (hasVector || isThin(best.row) || isThin(best.column)))
    copies = regroup(formula, hasVector);
  // Rows that fill one sub-tile gain nothing by packing until there are more.
  bool fillsOne = !isBlocked && isThin(best.row) &&
                  formula.getTypicalSize(best.row) > 0.75 * subtileRows;
  double rival = search.roughBest * (fillsOne ? withPacking : 1);
  for (Regrouped &copy : copies) {
    std::vector<Candidate> more =
        TileSearch(*copy.formula, machine).run(copy.row, rival);
    rival = more.empty() ? rival : search.roughBest;
    llvm::append_range(found, more);
  }
  rank(found);
  // A tile that leaves room for a second block may be far down without one.
  size_t halves = 0;
  for (auto [place, next] : llvm::enumerate(found))
    if (place < numLeaders || (isHalf(next, machine) && ++halves <= numHalves))
      addTactics(next, machine);
  rank(found);
}

/// The scheduler may fail on the fastest, and then on all like it, so each next
/// one needs fewer registers or has another number of sub-tiles.
std::vector<Candidate> Ranking::shortlist(size_t count) const {
  ArrayRef<Candidate> fitting = ArrayRef(found).take_while(
      [](const Candidate &candidate) { return candidate.estimate.fits; });
  std::vector<Candidate> chosen;
  llvm::SmallDenseMap<int64_t, size_t> alike;
  for (auto [place, next] : llvm::enumerate(fitting)) {
    auto supersedes = [&](const Candidate &earlier) {
      return !earlier.tiling.loop ||
             (earlier.tiling.subtiles == next.tiling.subtiles &&
              earlier.tiling.otherLoops == next.tiling.otherLoops &&
              earlier.tiling.tactics.residents <=
                  next.tiling.tactics.residents &&
              earlier.estimate.registers <= next.estimate.registers &&
              earlier.estimate.sharedBytes <= next.estimate.sharedBytes);
    };
    if (llvm::any_of(chosen, supersedes) ||
        ++alike[next.tiling.subtiles] > llvm::divideCeil(count, 2) ||
        chosen.size() >= std::max<size_t>(count - 1, 1))
      continue;
    chosen.push_back(next);
    if (place >= numLeaders)
      addTactics(chosen.back(), machine);
  }
  // Those may all be too alike, and the leanest is very slow.
  const Candidate *modest = llvm::find_if(fitting, [&](const Candidate &next) {
    return 3 * next.estimate.registers <= 2 * chosen.front().estimate.registers;
  });
  if (count > 2 && chosen.front().tiling.loop && modest != fitting.end() &&
      llvm::none_of(chosen, [&](const Candidate &other) {
        return other.estimate.registers <= modest->estimate.registers;
      }))
    chosen.push_back(*modest);
  // Steps lose little without a pipeline.
  if (const Candidate *serial =
          llvm::find_if(fitting, [](auto &c) { return !c.tiling.loop; });
      count > 1 && formula.steps && serial != fitting.end() &&
      llvm::all_of(chosen, [](auto &c) { return c.tiling.loop; }))
    chosen.push_back(*serial);
  rank(chosen);
  if (count > 1 && llvm::all_of(chosen, [](auto &c) { return c.tiling.loop; }))
    chosen.push_back(*llvm::min_element(fitting, [](auto &a, auto &b) {
      return a.estimate.registers < b.estimate.registers;
    }));
  return chosen;
}

/// The ranking is not consulted, so that a tuning file outlives any change of
/// the typical sizes or of the cost model.
std::optional<Candidate> Ranking::find(StringRef name) {
  if (std::optional<Candidate> plain = findIn(formula, nullptr, name))
    return plain;
  if (formula.steps)
    return std::nullopt;
  for (Regrouped &copy : regroup(formula, /*anyVector=*/true))
    if (std::optional<Candidate> packed =
            findIn(*copy.formula, copy.row, name)) {
      copies.push_back(std::move(copy));
      return packed;
    }
  return std::nullopt;
}

std::optional<Candidate> Ranking::findIn(Formula &version, Value row,
                                         StringRef name) const {
  for (Candidate candidate : TileSearch(version, machine, name).run(row)) {
    if (!name.starts_with(getName(candidate)))
      continue;
    for (Tactics tactics : listTactics(candidate.tiling)) {
      candidate.tiling.tactics = tactics;
      if (getName(candidate) != name)
        continue;
      candidate = evaluate(*candidate.formula, candidate.tiling, machine);
      if (candidate.estimate.fits)
        return candidate;
    }
  }
  return std::nullopt;
}

} // namespace raddle::tile
