//===- RegionSearch.h - Merges tensors into regions -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_PARTITION_REGIONSEARCH_H
#define RADDLE_PARTITION_REGIONSEARCH_H

#include "RegionTrials.h"

namespace raddle::fuse {

/// Starts with a region for each tensor, and merges regions for as long as the
/// tiler's model says that this pays.
class RegionSearch {
public:
  RegionSearch(const Program &program, RegionTrials &trials,
               const Setting &setting);

  void run();
  /// Whether one region of all tensors is to be taken in place of the present
  /// ones.
  bool prefersWhole();
  /// Whether that beats the plain program, and a search could not find much
  /// more.
  bool isWholeEnough();

  /// Each comes after those that it reads.
  llvm::ArrayRef<TensorSet> getRegions() const { return regions; }

private:
  /// Places in `regions`, in order.
  using Parts = std::vector<unsigned>;

  /// A region that may take the place of others.
  struct Merge {
    Parts parts;
    TensorSet region;
    RegionTrial *trial = nullptr;
    double gain = 0;
  };

  void setRegions(std::vector<TensorSet> unordered);
  TensorSet unite(const Parts &parts) const;
  Parts withReaders(Parts parts, double leastElements) const;
  Parts withMakers(Parts parts, double leastElements) const;
  std::optional<Parts> close(Parts parts) const;
  std::optional<Parts> enclose(unsigned place) const;
  std::vector<Merge> propose(bool keepsFactors);
  bool improve(bool keepsFactors);

  llvm::SmallVector<RegionTrial *> getTrials(const Parts &parts);
  tile::Prediction predict(const Parts &parts);
  double getLeastCycles(const Parts &parts) const;
  double getAllowance(const Merge &merge);
  Merge makeWhole();
  bool isOneEnclosure() const;
  bool reducesIntegers() const;
  bool isPreparedFactor(unsigned number) const;
  bool preparesFactors() const;

  const Program &program;
  RegionTrials &trials;
  const Setting &setting;
  std::vector<TensorSet> regions;
  /// For each tensor, the place of its region.
  std::vector<unsigned> places;
};

} // namespace raddle::fuse

#endif // RADDLE_PARTITION_REGIONSEARCH_H
