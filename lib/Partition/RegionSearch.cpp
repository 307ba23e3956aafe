//===- RegionSearch.cpp - Merges tensors into regions ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "RegionSearch.h"

#include "Formula/Stages.h"
#include "raddle/Target/Types.h"

#include <queue>
#include <set>

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

/// One merge joins at most so many regions, and looks no further between them.
static constexpr size_t kMostParts = 24, kFarthest = 256;
/// A tensor with run-time sizes may grow past any memory. If it is this many
/// times larger than all else, a region that does without it may take longer.
static constexpr double kOutsized = 2, kOutsizedAllowance = 1.5;
/// The whole is taken without a search within this factor of its bound, and
/// after one within this factor of what that found.
static constexpr double kNearBound = 1.75, kNearBest = 1.03;
static constexpr double kNearlyAll = 0.95;
/// How much more than its parts a merge may risk on what the model cannot see.
static constexpr double kMostRisk = 1.3;

static std::vector<unsigned> countTo(size_t end) {
  auto all = llvm::seq<unsigned>(end);
  return {all.begin(), all.end()};
}

static void addSorted(std::vector<unsigned> &sorted, unsigned number) {
  if (!contains(sorted, number))
    sorted.insert(llvm::upper_bound(sorted, number), number);
}

static bool beats(tile::Prediction merged, tile::Prediction parts,
                  double allowance) {
  return std::isfinite(merged.score) &&
         merged.cycles <= allowance * parts.cycles &&
         merged.score <= kMostRisk * allowance * parts.score;
}

RegionSearch::RegionSearch(const Program &program, RegionTrials &trials,
                           const Setting &setting)
    : program(program), trials(trials), setting(setting),
      places(countTo(program.size())) {
  for (unsigned number : places)
    regions.push_back({number});
}

/// Keeps to the program's order where it can, so that tensors live briefly.
void RegionSearch::setRegions(std::vector<TensorSet> unordered) {
  auto number = [&](ArrayRef<TensorSet> all) {
    for (auto [place, region] : llvm::enumerate(all))
      for (unsigned tensor : region)
        places[tensor] = place;
  };
  number(unordered);
  std::vector<unsigned> waits(unordered.size());
  for (unsigned tensor : llvm::seq(program.size()))
    for (unsigned reader : program[tensor].readers)
      waits[places[reader]] += places[reader] != places[tensor] ? 1 : 0;
  std::priority_queue<unsigned, std::vector<unsigned>, std::greater<>> ready;
  for (auto [region, count] : llvm::zip_equal(unordered, waits))
    if (count == 0)
      ready.push(region.back());
  regions.clear();
  while (!ready.empty()) {
    unsigned place = places[ready.top()];
    ready.pop();
    for (unsigned tensor : regions.emplace_back(unordered[place]))
      for (unsigned reader : program[tensor].readers)
        if (places[reader] != place && --waits[places[reader]] == 0)
          ready.push(unordered[places[reader]].back());
  }
  assert(regions.size() == unordered.size() && "regions form a cycle");
  number(regions);
}

TensorSet RegionSearch::unite(const Parts &parts) const {
  TensorSet all;
  for (unsigned place : parts)
    llvm::append_range(all, regions[place]);
  llvm::sort(all);
  return all;
}

//===----------------------------------------------------------------------===//
// Merges
//===----------------------------------------------------------------------===//

/// Adds the readers of each tensor of at least so many elements.
RegionSearch::Parts RegionSearch::withReaders(Parts parts,
                                              double leastElements) const {
  for (unsigned tensor : unite(parts))
    if (program[tensor].elements >= leastElements)
      for (unsigned reader : program[tensor].readers)
        if (parts.size() <= kMostParts)
          addSorted(parts, places[reader]);
  return parts;
}

/// Adds the regions that write the inputs of at least so many elements.
RegionSearch::Parts RegionSearch::withMakers(Parts parts,
                                             double leastElements) const {
  for (unsigned tensor : unite(parts))
    for (unsigned input : program[tensor].inputs)
      if (program[input].elements >= leastElements)
        addSorted(parts, places[input]);
  return parts;
}

/// Adds the regions that come both after and before some of `parts`. Nothing if
/// that is too many.
std::optional<RegionSearch::Parts> RegionSearch::close(Parts parts) const {
  if (parts.size() > kMostParts || parts.back() - parts.front() > kFarthest)
    return std::nullopt;
  DenseSet<unsigned> after(llvm::from_range, parts);
  auto meets = [&](unsigned place, auto neighbours, const auto &others) {
    return llvm::any_of(regions[place], [&](unsigned tensor) {
      return llvm::any_of(program[tensor].*neighbours, [&](unsigned other) {
        return llvm::is_contained(others, places[other]);
      });
    });
  };
  auto between = llvm::seq(parts.front(), parts.back());
  for (unsigned place : between)
    if (meets(place, &Program::Tensor::inputs, after))
      after.insert(place);
  for (unsigned place : llvm::reverse(between))
    if (after.contains(place) && meets(place, &Program::Tensor::readers, parts))
      addSorted(parts, place);
  return parts.size() > kMostParts ? std::nullopt : std::optional(parts);
}

/// No single merge pays for a tensor that is larger than what it is made from,
/// as scores are. It is tried with all that write or read one so large.
std::optional<RegionSearch::Parts> RegionSearch::enclose(unsigned place) const {
  double made = 0, read = HUGE_VAL;
  for (unsigned tensor : regions[place]) {
    read = std::min(read, program[tensor].elementsRead);
    if (program.isReadOutside(tensor, regions[place]))
      made = std::max(made, program[tensor].elements);
  }
  if (made <= read)
    return std::nullopt;
  std::optional<Parts> parts = Parts{place};
  for (size_t before = 0;
       parts && std::exchange(before, parts->size()) != parts->size();)
    parts = close(withMakers(withReaders(*parts, made), made));
  return parts;
}

std::vector<RegionSearch::Merge> RegionSearch::propose(bool keepsFactors) {
  std::set<Parts> all;
  auto addIfClosed = [&](const Parts &parts) {
    if (close(parts) == parts)
      all.insert(parts);
  };
  // The last region to read a tensor while it writes one of some shape.
  DenseMap<std::pair<Value, Attribute>, unsigned> siblings;
  for (auto [place, region] : llvm::enumerate(regions)) {
    if (!keepsFactors || region.size() > 1 || !isPreparedFactor(region.front()))
      addIfClosed(withReaders({static_cast<unsigned>(place)}, 0));
    if (std::optional<Parts> parts = enclose(place))
      all.insert(*parts);
    Attribute shape = getShape(program[region.back()].op->getResult(0));
    for (unsigned tensor : region)
      for (const Program::Read &read : program[tensor].reads) {
        if (read.positions < program[tensor].elementsRead)
          continue;
        auto [earlier, isFirst] =
            siblings.try_emplace({read.tensor, shape}, place);
        if (earlier->second != place)
          addIfClosed({std::exchange(earlier->second, place),
                       static_cast<unsigned>(place)});
      }
  }
  std::vector<Merge> merges;
  for (const Parts &parts : all)
    if (TensorSet region = unite(parts);
        parts.size() > 1 && program.canFuse(region))
      merges.push_back({parts, region, &trials.get(region)});
  return merges;
}

//===----------------------------------------------------------------------===//
// Costs
//===----------------------------------------------------------------------===//

SmallVector<RegionTrial *> RegionSearch::getTrials(const Parts &parts) {
  return llvm::map_to_vector(
      parts, [&](unsigned place) { return &trials.get(regions[place]); });
}

tile::Prediction RegionSearch::predict(const Parts &parts) {
  SmallVector<RegionTrial *> own = getTrials(parts);
  trials.predict(own);
  tile::Prediction total;
  for (RegionTrial *trial : own)
    total += *trial->time;
  return total;
}

/// Their launches and their writes, which spares many a ranking.
double RegionSearch::getLeastCycles(const Parts &parts) const {
  const Machine &machine = setting.machine;
  double bits = 0;
  for (unsigned place : parts)
    for (unsigned tensor : regions[place])
      if (program.isOutput(tensor, regions[place]))
        bits += program[tensor].elements *
                static_cast<double>(getBits(program[tensor].getStoredType()));
  return static_cast<double>(parts.size() * machine.latencies.launch) +
         bits / 8 / machine.getRate(Unit::Dram) /
             static_cast<double>(machine.multiprocessors);
}

double RegionSearch::getAllowance(const Merge &merge) {
  double spared = 0, needed = merge.trial->largestStored;
  for (unsigned place : merge.parts) {
    spared = std::max(spared, trials.get(regions[place]).largestStored);
    for (unsigned number : regions[place]) {
      const Program::Tensor &tensor = program[number];
      double bytes = countGrowingBytes(getShape(tensor.op->getResult(0)),
                                       tensor.getStoredType(), setting);
      if (program.isOutput(number, merge.region))
        needed = std::max(needed, bytes);
      else if (program.isOutput(number, regions[place]))
        spared = std::max(spared, bytes);
      for (const Program::Read &read : tensor.reads)
        if (!read.tensor.getDefiningOp())
          needed = std::max(needed, setting.countBytes(read.tensor));
      for (unsigned input : tensor.inputs)
        if (!contains(merge.region, input))
          needed = std::max(
              needed, setting.countBytes(program[input].op->getResult(0)));
    }
  }
  // Chunks are there to bound memory, whatever else is as large.
  if (llvm::any_of(merge.trial->stages, [](func::FuncOp stage) {
        return stage->hasAttr(alg::kChunksAttr);
      }))
    needed = merge.trial->largestStored;
  return spared > kOutsized * needed ? kOutsizedAllowance : 1;
}

/// Takes the best merges of those that do not touch each other.
bool RegionSearch::improve(bool keepsFactors) {
  std::vector<Merge> merges = propose(keepsFactors);
  auto getMerged = [&] {
    return llvm::map_to_vector(merges, std::mem_fn(&Merge::trial));
  };
  auto isPlainGain = [&](const Merge &merge) {
    double least = getLeastCycles(merge.parts);
    return merge.trial->time && beats(*merge.trial->time, {least, least}, 1);
  };
  auto getUndecidedParts = [&] {
    SmallVector<RegionTrial *> all;
    for (const Merge &merge :
         llvm::make_filter_range(merges, std::not_fn(isPlainGain)))
      llvm::append_range(all, getTrials(merge.parts));
    return all;
  };

  // A region that Fuse has cut up again is not worth ranking.
  trials.fuse(getMerged());
  trials.fuse(getUndecidedParts());
  llvm::erase_if(merges, [&](const Merge &merge) {
    size_t kernels = 0;
    for (RegionTrial *part : getTrials(merge.parts))
      kernels += std::max<size_t>(part->countPieces(), 1);
    return merge.trial->stages.empty() || merge.trial->countPieces() >= kernels;
  });
  trials.predict(getMerged());
  trials.predict(getUndecidedParts());
  llvm::erase_if(merges, [&](Merge &merge) {
    tile::Prediction merged = *merge.trial->time;
    if (isPlainGain(merge)) {
      merge.gain = getLeastCycles(merge.parts) - merged.cycles;
      return false;
    }
    tile::Prediction parts = predict(merge.parts);
    merge.gain = parts.cycles - merged.cycles;
    return !beats(merged, parts, getAllowance(merge));
  });
  // One that Fuse has cut may gain most only by a merge within it.
  llvm::stable_sort(merges, [](const Merge &x, const Merge &y) {
    return std::pair(x.trial->countPieces(), -x.gain) <
           std::pair(y.trial->countPieces(), -y.gain);
  });

  // Merges that lie apart in the order of regions cannot make a cycle.
  BitVector isSpanned(regions.size());
  std::vector<TensorSet> next;
  for (const Merge &merge : merges) {
    if (isSpanned.find_first_in(merge.parts.front(), merge.parts.back() + 1) >=
        0)
      continue;
    isSpanned.set(merge.parts.front(), merge.parts.back() + 1);
    next.push_back(merge.region);
    for (unsigned place : merge.parts)
      regions[place].clear();
  }
  llvm::copy_if(regions, std::back_inserter(next),
                [](const TensorSet &region) { return !region.empty(); });
  setRegions(next);
  return isSpanned.any();
}

/// What a factor's own kernel is worth shows only once its readers are fused.
void RegionSearch::run() {
  for (bool keepsFactors : {true, false})
    while (improve(keepsFactors))
      continue;
}

RegionSearch::Merge RegionSearch::makeWhole() {
  TensorSet all = countTo(program.size());
  RegionTrial *trial = &trials.get(all);
  trials.predict(trial);
  return {countTo(regions.size()), all, trial};
}

/// Whether nearly all the work lies around one large tensor.
bool RegionSearch::isOneEnclosure() const {
  auto countTerms = [&](const TensorSet &tensors) {
    double terms = 0;
    for (unsigned tensor : tensors)
      terms += program[tensor].terms;
    return terms;
  };
  double all = countTerms(countTo(program.size()));
  return llvm::any_of(countTo(regions.size()), [&](unsigned place) {
    std::optional<Parts> parts = enclose(place);
    return parts && countTerms(unite(*parts)) >= kNearlyAll * all;
  });
}

/// Such a tensor may decide a mask, which skips blocks only once it is stored.
bool RegionSearch::reducesIntegers() const {
  return llvm::any_of(countTo(program.size()), [&](unsigned number) {
    alg::ReduceOp reduce = program[number].reduction;
    return reduce && !reduce.isArg() && reduce.getType().isInteger() &&
           !program[number].readers.empty();
  });
}

bool RegionSearch::isPreparedFactor(unsigned number) const {
  const Program::Tensor &tensor = program[number];
  return tensor.inputs.empty() && !tensor.reduction && !tensor.isResult;
}

/// Each tile of the whole would prepare such a factor again.
bool RegionSearch::preparesFactors() const {
  return llvm::any_of(countTo(program.size()), [&](unsigned number) {
    return isPreparedFactor(number);
  });
}

bool RegionSearch::isWholeEnough() {
  Merge whole = makeWhole();
  const Machine &machine = setting.machine;
  double least = getLeastCycles(whole.parts);
  double near =
      kNearBound * (whole.trial->bound.getSeconds() / machine.getSeconds(1) +
                    static_cast<double>(machine.latencies.launch));
  return beats(*whole.trial->time, {least, least}, 1) &&
         (whole.trial->time->cycles <= near ||
          (isOneEnclosure() && !reducesIntegers() && !preparesFactors()));
}

bool RegionSearch::prefersWhole() {
  if (regions.size() == 1)
    return true;
  Merge whole = makeWhole();
  tile::Prediction own = *whole.trial->time, found = predict(whole.parts);
  if (!std::isfinite(found.score) || beats(own, found, getAllowance(whole)))
    return true;
  return beats(own, found, kNearBest) &&
         beats(own,
               RegionSearch(program, trials, setting)
                   .predict(countTo(program.size())),
               1);
}
