//===- Tactics.cpp - What is chosen once the tiles are --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tactics.h"

using namespace mlir;

namespace raddle::tile {

/// Larger clusters leave multiprocessors unused.
constexpr int64_t largestCluster = 2;
constexpr int64_t mostPersistence = 2, mostResidents = 2, mostEighths = 4;

static bool takesTactics(const Tiling &tiling) {
  return tiling.arrangement.target->copy.isBulk &&
         tiling.arrangement.isAccumulator() && tiling.aligned && tiling.row;
}

static int64_t getLargestCluster(const Tiling &tiling) {
  return tiling.arrangement.target->copy.multicasts ? largestCluster : 1;
}

/// A block takes all of the tensor memory, and a cluster waits for its slowest.
int64_t getMostResidents(const Tiling &tiling) {
  return takesTactics(tiling) &&
                 tiling.arrangement.target->tensorColumns == 0 &&
                 tiling.tactics.cluster == 1
             ? mostResidents
             : 1;
}

SmallVector<Tactics> listTactics(const Tiling &tiling) {
  if (!takesTactics(tiling))
    return {{}};
  SmallVector<Tactics> all;
  for (int64_t persistence : llvm::seq(mostPersistence + 1))
    for (int64_t cluster :
         llvm::seq_inclusive<int64_t>(1, getLargestCluster(tiling)))
      for (int64_t residents : llvm::seq_inclusive<int64_t>(
               1, cluster > 1 ? 1 : getMostResidents(tiling)))
        for (bool storesBoxes : {false, true})
          for (int64_t eighths : llvm::seq(mostEighths + 1))
            all.push_back(
                {persistence, cluster, residents, storesBoxes, eighths});
  return all;
}

static Candidate change(const Candidate &candidate, const Machine &machine,
                        auto Tactics::*member, auto value) {
  Tiling tiling = candidate.tiling;
  tiling.tactics.*member = value;
  return evaluate(*candidate.formula, tiling, machine);
}

void addTactics(Candidate &candidate, const Machine &machine) {
  // A block of steps lasts too long to gain, and has no registers to spare.
  if (!takesTactics(candidate.tiling) || candidate.formula->steps ||
      !candidate.estimate.fits)
    return;
  auto adopt = [&](auto Tactics::*member, auto value) {
    Candidate other = change(candidate, machine, member, value);
    bool isBetter = other.estimate.fits &&
                    other.estimate.getScore() < candidate.estimate.getScore();
    if (isBetter)
      candidate = other;
    return isBetter;
  };
  if (candidate.tiling.subtiles == 1 && getMostResidents(candidate.tiling) > 1)
    adopt(&Tactics::residents, mostResidents);
  adopt(&Tactics::storesBoxes, true);
  for (int64_t slots : llvm::seq_inclusive<int64_t>(1, mostPersistence))
    adopt(&Tactics::persistence, slots);
  if (candidate.tiling.tactics.residents == 1)
    adopt(&Tactics::cluster, getLargestCluster(candidate.tiling));
  for (int64_t eighths : llvm::seq_inclusive<int64_t>(1, mostEighths))
    if (!adopt(&Tactics::polynomial, eighths))
      break;
}

std::vector<Candidate> varyTactics(const Candidate &candidate,
                                   const Machine &machine) {
  if (!takesTactics(candidate.tiling) || candidate.formula->steps)
    return {};
  const Tactics &own = candidate.tiling.tactics;
  std::vector<Candidate> others = {
      own.residents > 1
          ? change(candidate, machine, &Tactics::residents, 1)
          : change(candidate, machine, &Tactics::cluster,
                   own.cluster > 1 ? 1 : getLargestCluster(candidate.tiling)),
      change(candidate, machine, &Tactics::persistence,
             own.persistence > 0 ? 0 : 1),
      change(candidate, machine, &Tactics::storesBoxes, !own.storesBoxes)};
  llvm::erase_if(others, [&](const Candidate &other) {
    return !other.estimate.fits ||
           other.estimate.getScore() == candidate.estimate.getScore();
  });
  return others;
}

} // namespace raddle::tile
