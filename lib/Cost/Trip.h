//===- Trip.h - The time of one pipelined trip ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_COST_TRIP_H
#define RADDLE_LIB_COST_TRIP_H

#include "Tile/TileOps.h"
#include "raddle/Machine/Machine.h"

namespace raddle::tile {

/// In cycles.
struct Trip {
  /// The least that the scheduler can hope for, and what a chip then takes.
  double interval = 0, cycles = 0;
  double products = 0;
  /// What a card loses if it lacks the power for its full clock.
  double throttled = 0;
  Unit busiest = Unit::Tensor;
  /// Whether its products run by themselves.
  bool isAsync = false;
};

/// `slots` is how deep the loop's rings can be, if it has any. The
/// multiprocessor runs so many `blocks` at once, and the trip is its share of
/// their time.
Trip timeTrip(LoopOp loop, int64_t subtiles, double blocks,
              std::optional<int64_t> slots, const Machine &machine);

} // namespace raddle::tile

#endif // RADDLE_LIB_COST_TRIP_H
