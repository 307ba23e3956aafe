//===- Overlap.h - How kinds of work add up ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_COST_OVERLAP_H
#define RADDLE_LIB_COST_OVERLAP_H

#include "Tile/TileOps.h"
#include "raddle/Cost/Cost.h"

#include <numeric>

namespace raddle::tile {

/// Units never overlap perfectly, so each cycle of a unit that is not the
/// busiest still costs this much. It also breaks ties towards less traffic.
constexpr double interference = 0.1;
/// The share of the issue slots that a few warps fill, in replays of softmax.
constexpr double issueUse = 0.75;
/// The share of its pace in replays that arithmetic keeps beside products that
/// run by themselves. It is fitted.
constexpr double arithmeticPace = 0.8;

/// The same for one role by itself, in profiles of attention.
constexpr double lonePace = 0.5;

/// Two limits on time that nothing keeps in step, such as a unit's work and the
/// waits of those who feed it. Near each other, each causes gaps in the other.
inline double contend(double a, double b) {
  constexpr double gaps = 0.25;
  return std::max(a, b) + gaps * std::min(a, b);
}

/// Two kinds of work that buffers keep apart. The shorter shows only as it
/// nears the longer.
inline double overlap(double a, double b) {
  constexpr double norm = 4;
  return std::pow(std::pow(a, norm) + std::pow(b, norm), 1 / norm);
}

/// The cycles of all units but the busiest.
inline double countOthers(const Cost &cost) {
  return std::accumulate(cost.demand.begin(), cost.demand.end(), 0.0) -
         cost[cost.getBusiestUnit()];
}

/// The cycles that a few roles need for their arithmetic, if they overlap well.
inline double countShared(const Cost &cost) {
  return std::max(
      {cost[Unit::Exponential], cost[Unit::Alu], cost[Unit::Issue] / issueUse});
}

/// The same with no overlap. A role takes its maxima and then its exponentials,
/// so only other roles can keep both units busy.
inline double countOwn(const Cost &cost) {
  return std::max(cost[Unit::Issue], cost[Unit::Alu] + cost[Unit::Exponential]);
}

/// The cycles of `block` in which products run.
inline double countProducts(mlir::Block &block, const Cost &cost) {
  using namespace mlir;
  bool byLanes = false;
  block.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (auto product = dyn_cast<ProductOp>(op))
      byLanes |= !product.getAtom().family->usesTensorCores();
    return isa<LoopOp>(op) ? WalkResult::skip() : WalkResult::advance();
  });
  return byLanes ? std::max(cost[Unit::Fma], cost[Unit::Tensor])
                 : cost[Unit::Tensor];
}

} // namespace raddle::tile

#endif // RADDLE_LIB_COST_OVERLAP_H
