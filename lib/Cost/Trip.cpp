//===- Trip.cpp - The time of one pipelined trip --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Trip.h"

#include "Overlap.h"

using namespace mlir;

namespace raddle::tile {

/// What `interference` is at a fixed clock, where products run by themselves.
/// It is fitted, as `overlap` is.
constexpr double asyncInterference = 0.02;
/// The share of a load's worst latency that shows when it only just fits.
constexpr double exposure = 0.05;

namespace {
struct TripModel {
  bool isAsync() {
    return !loop.getOps<MultiplyOp>().empty() ||
           llvm::all_of(loop.getOps<ProductOp>(),
                        std::mem_fn(&ProductOp::isAsync));
  }

  /// Each product is waited for, and hands something over.
  double countMeetings() {
    return std::max(
        static_cast<double>(llvm::range_size(loop.getOps<ProductOp>())), 1.0);
  }

  /// The products take turns, and each holds its slots for its own turn; unless
  /// two read one tile.
  double countTurns() {
    auto isShared = [&](LoadOp load) {
      return static_cast<double>(llvm::range_size(load->getUsers())) > subtiles;
    };
    return llvm::any_of(loop.getOps<LoadOp>(), isShared)
               ? 1
               : std::max(countMeetings() / subtiles, 1.0);
  }

  /// The cycles for which a trip keeps one role.
  double countRole(const Cost &trip) {
    return (countOwn(trip) + trip.stall +
            (isAsync() ? 0 : trip[Unit::Tensor])) /
           (subtiles * blocks);
  }

  /// The least interval that the scheduler can hope for.
  double findInterval(const Cost &trip) {
    return std::max({trip[trip.getBusiestUnit()],
                     isAsync() ? contend(countShared(trip), countRole(trip))
                               : std::max(countShared(trip), countRole(trip)),
                     loop.getOps<TabulateOp>().empty()
                         ? 0
                         : static_cast<double>(machine.latencies.loadMin)});
  }

  /// One role's way through a trip: it waits for each product that its
  /// arithmetic takes, and then runs that by itself.
  double countPath(const Cost &trip) {
    double waits = 0;
    for (ProductOp product : loop.getOps<ProductOp>())
      if (!product.getAccumulator()) {
        auto [rows, columns] = getShape(product.getType());
        waits += static_cast<double>(2 * rows * columns * product.getDepth()) /
                 machine.getRate(product.getAtom());
      }
    return waits > 0
               ? (waits + (countOwn(trip) / lonePace + trip.stall) / blocks) /
                     subtiles
               : 0;
  }

  /// What a trip takes on a chip that does not keep to the schedule's cycles.
  double countTrip(const Cost &trip) {
    if (!isAsync())
      return findInterval(trip) + interference * countOthers(trip);
    double arithmetic = countShared(trip) / arithmeticPace;
    double engines =
        std::max({trip[Unit::Tensor], trip[Unit::Shared], trip[Unit::L2]});
    return std::max({findInterval(trip), countPath(trip),
                     overlap(engines, contend(arithmetic, countRole(trip)))}) +
           asyncInterference * countOthers(trip);
  }

  /// A trip's `cycles`, with the waits for loads that the rings do not hide.
  double addLoadWaits(double cycles, const Cost &trip) {
    if (!slots)
      return cycles;
    auto ahead = static_cast<double>(*slots - 1);
    // Registers hold a trip's tiles for one interval, however many slots wait.
    if (llvm::any_of(loop.getOps<LoadOp>(),
                     std::mem_fn(&LoadOp::passesThroughRegisters))) {
      cycles += ahead < 1 ? trip.stall : 0;
      ahead = 1;
    }
    auto latency = static_cast<double>(machine.latencies.loadMax);
    if (isAsync() && ahead >= 1) {
      // A product starts only once the last byte of its factors is there.
      double turns = countTurns();
      latency = std::max(
          latency, std::midpoint(latency, static_cast<double>(
                                              machine.latencies.loadMin)) +
                       trip[Unit::L2] / turns);
      ahead += 1 - 1 / turns;
      // No spare slot makes up for a late load.
      if (ahead == 1)
        return overlap(cycles, latency);
    }
    double wait = latency / std::max(ahead, 1.0);
    return ahead < 1 ? cycles + wait
                     : std::max(cycles, wait) +
                           exposure * wait * std::min(wait / cycles, 1.0);
  }

  LoopOp loop;
  double subtiles;
  std::optional<int64_t> slots;
  const Machine &machine;
  double blocks = 1;
};
} // namespace

Trip timeTrip(LoopOp loop, int64_t subtiles, double blocks,
              std::optional<int64_t> slots, const Machine &machine) {
  TripModel model = {loop, static_cast<double>(subtiles), slots, machine};
  Cost cost = estimateCost(*loop.getBody(), machine);
  double meetings = model.countMeetings() *
                    static_cast<double>(2 * machine.issueCycles.synchronize);
  // The scheduler sees one block. To the chip, the others are more sub-tiles.
  TripModel together = model;
  together.blocks = blocks;
  Cost all;
  all.add(cost, blocks);
  return {.interval = model.findInterval(cost),
          .cycles = together.addLoadWaits(
                        together.countTrip(all) + blocks * meetings, all) /
                    blocks,
          .products = countProducts(*loop.getBody(), cost),
          .throttled = model.isAsync() ? (interference - asyncInterference) *
                                             countOthers(cost)
                                       : 0,
          .busiest = cost.getBusiestUnit(),
          .isAsync = model.isAsync()};
}

} // namespace raddle::tile
