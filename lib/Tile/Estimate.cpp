//===- Estimate.cpp - Predicts a kernel's time before scheduling ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Estimate.h"
#include "raddle/Tile/Cost.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

#include <numeric>

using namespace mlir;

namespace raddle::tile {

/// Units never overlap perfectly, so each cycle of a unit that is not the
/// busiest still costs this much. It also breaks ties towards less traffic.
constexpr double interference = 0.1;
/// The share of a load's worst latency that shows when it only just fits.
constexpr double exposure = 0.05;

/// The registers that hold `value` between operations. Flags and repeated
/// values are recomputed where they are used.
static int64_t countHeldRegisters(Value value) {
  if (!isRegisterTile(value.getType()) || value.getDefiningOp<BroadcastOp>())
    return 0;
  return countRegisters(value.getType());
}

/// The most registers that are live in `block`, beyond those from outside.
/// Sub-tiles follow one another, so only their states add up.
static int64_t findPeakRegisters(Block &block, int64_t subtiles) {
  DenseSet<Value> live;
  int64_t held = 0, peak = 0, states = 0;
  for (Value argument : block.getArguments())
    states += countHeldRegisters(argument);
  SmallVector<Operation *> ops = getInteriorOps(block);
  for (Operation *op : llvm::reverse(ops)) {
    for (Value result : op->getResults())
      if (live.erase(result))
        held -= countHeldRegisters(result);
    for (Value operand : op->getOperands())
      if (operand.getParentBlock() == &block &&
          !operand.getDefiningOp<LoopOp>() && live.insert(operand).second)
        held += countHeldRegisters(operand);
    int64_t inner = 0;
    if (auto serial = dyn_cast<scf::ForOp>(op))
      inner = findPeakRegisters(*serial.getBody(), 1);
    peak = std::max(peak, held + inner);
  }
  return peak - states / subtiles * (subtiles - 1);
}

static double countCycles(const Cost &cost, int64_t subtiles) {
  double busiest = cost[cost.getBusiestUnit()];
  double all = std::accumulate(cost.demand.begin(), cost.demand.end(), 0.0);
  return std::max(busiest, cost.stall / static_cast<double>(subtiles)) +
         interference * (all - busiest);
}

static double countTrips(const Tiling &tiling, Formula &formula) {
  alg::SweepOp sweep = tiling.sweep;
  double positions = formula.getTypical(Formula::getSize(sweep.getIndex()));
  // A limit that moves with the row is taken to be a diagonal.
  if (llvm::any_of(
          splitMask(formula, sweep, tiling.row).limits,
          [](const Limit &limit) { return limit.rowDirection != 0; })) {
    int64_t overhang = tiling.getRows() + tiling.block -
                       std::gcd(tiling.getRows(), tiling.block);
    return (std::max(positions, 1.0) + static_cast<double>(overhang)) /
           static_cast<double>(2 * tiling.block);
  }
  return std::ceil(std::max(positions, 1.0) /
                   static_cast<double>(tiling.block));
}

Estimate estimateKernel(KernelOp kernel, const Tiling &tiling, Formula &formula,
                        const Machine &machine) {
  Estimate estimate;
  double waves =
      std::ceil(std::max(formula.getTypical(kernel.getBlocks()), 1.0) /
                static_cast<double>(machine.multiprocessors));
  Cost once = estimateCost(*kernel.getBody(), machine);
  double perBlock = static_cast<double>(machine.latencies.blockStart) +
                    countCycles(once, tiling.subtiles);
  int64_t capacity = getRingCapacity(kernel, machine), slotBytes = 0;

  if (LoopOp loop = kernel.getLoop()) {
    for (LoadOp load : loop.getOps<LoadOp>())
      slotBytes += load.getType().getLayout().getFootprint();
    Cost trip = estimateCost(*loop.getBody(), machine);
    double trips = countTrips(tiling, formula);
    double cycles = countCycles(trip, tiling.subtiles) +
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
    perBlock += (trips + 1) * cycles;
    estimate.trips = waves * trips;
    estimate.interval = trip[trip.getBusiestUnit()];
    estimate.registers = findPeakRegisters(*loop.getBody(), tiling.subtiles);
  } else {
    estimate.registers = findPeakRegisters(*kernel.getBody(), 1);
  }

  estimate.cycles = waves * perBlock;
  estimate.sharedBytes = machine.sharedBytes - capacity + slotBytes;
  estimate.registers += machine.roles.reservedRegisters;
  estimate.fits =
      slotBytes <= capacity &&
      estimate.registers <= machine.getWideRegisters(tiling.subtiles, false);
  return estimate;
}

} // namespace raddle::tile
