//===- Estimate.cpp - Predicts a kernel's time before scheduling ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Estimate.h"
#include "raddle/Tile/Cost.h"

#include <numeric>

using namespace mlir;

namespace raddle::tile {

/// Units never overlap perfectly, so each cycle of a unit that is not the
/// busiest still costs this much. It also breaks ties towards less traffic.
constexpr double interference = 0.1;
/// The share of a load's worst latency that shows when it only just fits.
constexpr double exposure = 0.05;

static double countCycles(const Cost &cost, double least) {
  double busiest = cost[cost.getBusiestUnit()];
  double all = std::accumulate(cost.demand.begin(), cost.demand.end(), 0.0);
  return std::max(busiest, least) + interference * (all - busiest);
}

/// How often a block runs the body of `loop`.
static double countTrips(Operation *loop) {
  auto trips = loop->getAttrOfType<FloatAttr>(typicalTripsAttr);
  return trips ? trips.getValueAsDouble() * countTrips(loop->getParentOp()) : 1;
}

/// The blocks that share a multiprocessor. One with a loading role takes all of
/// the registers.
static int64_t countResidents(KernelOp kernel, const Estimate &estimate,
                              const Machine &machine) {
  if (!kernel.collect<LoadOp>().empty())
    return 1;
  int64_t warps = kernel.getWarps() * kernel.getNumSubtiles();
  return std::max<int64_t>(
      std::min({machine.maxWarps / warps,
                machine.roles.registerPool * warpgroupWarps /
                    (warps * limitRegisters(estimate.registers)),
                machine.sharedBytes / estimate.sharedBytes}),
      1);
}

static bool fitsRegisters(KernelOp kernel, int64_t registers,
                          const Machine &machine) {
  int64_t wide = kernel.getNumSubtiles() * kernel.getWarps() / warpgroupWarps;
  bool hasLoader = !kernel.collect<LoadOp>().empty();
  return registers <= machine.getWideRegisters(wide, hasLoader) &&
         countEntryRegisters(kernel) <=
             machine.getEntryRegisters(wide + (hasLoader ? 1 : 0));
}

Estimate estimateKernel(KernelOp kernel, Formula &formula,
                        const Machine &machine) {
  Estimate estimate;
  LoopOp loop = kernel.getLoop();
  int64_t capacity = getRingCapacity(kernel, machine), slotBytes = 0;
  if (loop)
    for (LoadOp load : loop.getOps<LoadOp>())
      slotBytes += load.getType().getLayout().getFootprint();
  estimate.sharedBytes = machine.sharedBytes - capacity + slotBytes;
  estimate.registers =
      estimateRegisters(kernel, 0).peak + machine.roles.reservedRegisters;
  estimate.fits = slotBytes <= capacity &&
                  fitsRegisters(kernel, estimate.registers, machine);

  double waves =
      std::ceil(std::max(formula.getTypical(kernel.getBlocks()), 1.0) /
                static_cast<double>(machine.multiprocessors));
  double residents = std::min(
      waves, static_cast<double>(countResidents(kernel, estimate, machine)));
  auto subtiles = static_cast<double>(kernel.getNumSubtiles());
  // Outside the pipelined loop a role does one thing at a time, and only other
  // roles and blocks fill the gaps.
  Cost once = estimateCost(*kernel.getBody(), machine);
  double alone = once.stall + std::max(once[once.getBusiestUnit()],
                                       once[Unit::Tensor] + once[Unit::Issue]);
  double perBlock =
      countCycles(once, alone / (subtiles * residents)) +
      static_cast<double>(machine.latencies.blockStart) / residents;

  if (loop) {
    Cost trip = estimateCost(*loop.getBody(), machine);
    double cycles = countCycles(trip, trip.stall / subtiles) +
                    static_cast<double>(2 * machine.issueCycles.synchronize);
    if (slotBytes > 0) {
      auto ahead = static_cast<double>(
          std::min(capacity / slotBytes, machine.maxRingDepth) - 1);
      auto latency = static_cast<double>(machine.latencies.loadMax);
      cycles = ahead < 1 ? cycles + latency
                         : std::max(cycles, latency / ahead) +
                               exposure * latency / ahead;
    }
    // Filling and draining the pipeline takes about one trip more.
    perBlock += (countTrips(loop) + countTrips(loop->getParentOp())) * cycles;
    estimate.trips = waves * countTrips(loop);
    estimate.interval = trip[trip.getBusiestUnit()];
  }
  estimate.cycles = waves * perBlock;
  return estimate;
}

} // namespace raddle::tile
