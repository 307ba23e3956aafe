//===- Time.cpp - Predicts a kernel's time before scheduling --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "raddle/Cost/Time.h"
#include "Alg/Typical.h"
#include "Capacity.h"
#include "Overlap.h"
#include "Tile/Slice.h"
#include "Traffic.h"
#include "Trip.h"
#include "raddle/Cost/Cost.h"

using namespace mlir;

namespace raddle::tile {

/// Where memory bounds both, a kernel that loads ahead for the tensor cores is
/// the safer choice.
constexpr double withoutTensorCores = 1.05;

/// Blocks that stay are dealt their tiles blindly, and all wait for the
/// slowest.
constexpr double withUnevenShares = 1.25;

/// Blocks that share loads wait for each other's slowest warp. It is measured.
constexpr double inLockstep = 1.02;
/// Nothing keeps blocks that share a multiprocessor out of phase.
constexpr double withResidents = 1.1;

/// Where warps hold all their factors, a kernel that no solver must fit may
/// want this many times the registers. It spills, and is then taken to be so
/// slow that it only wins over leaving the tensor cores. A chunk of steps
/// spills a tile once for several products, and loses far less.
constexpr double mostOverflow = 1.5, withSpills = 8;

/// The instructions that fit the cache. Longer code is fetched again on every
/// trip, and the assembler's time grows faster than its length.
constexpr double cachedInstructions = 4096;

/// The blocks that share a multiprocessor. One with a loading role takes all of
/// the registers that it may.
static int64_t countResidents(KernelOp kernel, const Estimate &estimate,
                              const Machine &machine) {
  if (!kernel.collect<LoadOp>().empty() || kernel.getPersistent() ||
      kernel.getResidents() > 1)
    return kernel.getResidents();
  int64_t warps = kernel.getWarps() * kernel.getNumSubtiles();
  return std::max<int64_t>(
      std::min(
          {machine.maxWarps / warps,
           machine.roles.registerPool * warpgroupWarps /
               (warps * limitRegisters(estimate.registers)),
           machine.sharedBytes / std::max<int64_t>(estimate.sharedBytes, 1)}),
      1);
}

/// Whether data decides how long some tile takes. Only the hardware's own
/// dispatch of blocks evens that out.
static bool isUneven(KernelOp kernel) {
  auto readsData = [](SiftOp sift) { return !sift.getOps<GatherOp>().empty(); };
  if (!kernel.collect<SurveyOp>().empty() ||
      llvm::any_of(kernel.collect<SiftOp>(), readsData))
    return true;
  Slice bounds;
  kernel.walk([&](Operation *op) {
    if (isLoop(op))
      bounds.add(op);
  });
  return llvm::any_of(kernel.collect<GatherOp>(), [&](GatherOp gather) {
    return bounds.contains(gather.getOperation());
  });
}

/// The cycles from the end of one block's work to the start of the next's.
static double countGap(KernelOp kernel, double waves, const Machine &machine) {
  auto start = static_cast<double>(machine.latencies.blockStart);
  // The blocks of a cluster meet before they start and before they leave.
  if (kernel.getCluster() > 1)
    start += start / 2;
  if (!kernel.getPersistent())
    return start;
  // With one slot, a tile's load starts only as the tile before it ends.
  bool waits = llvm::any_of(kernel.collect<LoadOp>(), [](LoadOp load) {
    return !load->getParentOfType<LoopOp>() && load.getDepth() == 1;
  });
  double wait = waits ? static_cast<double>(machine.latencies.loadMin) : 0;
  return (start + (waves - 1) * wait) / waves;
}

/// Whether the tensor cores go on to the next sum while the roles that compute
/// take the last.
static bool runsAhead(KernelOp kernel, LoopOp loop) {
  return llvm::any_of(kernel.collect<AccumulatorOp>(),
                      [](AccumulatorOp sum) { return sum.getDepth() > 1; }) &&
         loop.getNumResults() == 0 && loop.getOps<DepositOp>().empty();
}

namespace {
class KernelModel {
public:
  KernelModel(KernelOp kernel, func::FuncOp function, const Machine &machine)
      : kernel(kernel), loops(kernel.getLoops()), function(function),
        machine(machine.getShare(kernel.getResidents())),
        subtiles(static_cast<double>(kernel.getNumSubtiles())) {}

  Estimate run() {
    estimate.isPipelined = !loops.empty();
    estimate.hasRequirements = !kernel.collect<LoadOp>().empty() ||
                               !kernel.getRequirementsAttr().empty();
    checkCapacities();
    auto units = static_cast<double>(machine.multiprocessors);
    estimate.blocks = std::max(alg::Typical::fromAttr(kernel.getTypicalAttr())
                                   .evaluate(kernel.getBlocks()),
                               1.0);
    waves = std::ceil(estimate.blocks / units);

    Time &time = estimate.time;
    timeOutsideLoop();
    if (!loops.empty())
      timeLoops();
    if (llvm::all_of(kernel.collect<ProductOp>(), [](ProductOp product) {
          return product.getAtom().family->usesTensorCores();
        }))
      time.products *= machine.getThrottle();
    // So far these are the cycles of one tile.
    time.idle = time.getTotal() * (waves - estimate.blocks / units);
    for (double *part : {&time.products, &time.loop, &time.rest})
      *part *= estimate.blocks / units;
    addDram(countDramBytes(kernel, function, estimate.blocks, machine) /
            machine.getRate(Unit::Dram) / units);
    time.launch = static_cast<double>(machine.latencies.launch);

    if (kernel.getPersistent() && isUneven(kernel))
      estimate.risk *= withUnevenShares;
    if (kernel.getResidents() > 1)
      estimate.risk *= withResidents;
    if (kernel.getCluster() > 1 && !kernel.getPaired())
      estimate.risk *= inLockstep;
    if (!kernel.getReportAttr().getAs<ArrayAttr>("off_tensor_cores").empty())
      estimate.risk *= withoutTensorCores;
    return estimate;
  }

private:
  void checkCapacities() {
    int64_t capacity = getRingCapacity(kernel, machine), slotBytes = 0;
    for (LoopOp loop : loops)
      slotBytes += countSlotBytes(loop);
    if (slotBytes > 0)
      slots = std::min(capacity / slotBytes, machine.maxRingDepth);
    estimate.sharedBytes = machine.sharedBytes - capacity + slotBytes;
    estimate.registers =
        estimateRegisters(kernel, 0).peak + machine.roles.reservedRegisters;
    bool spills = !fitsRegisters(kernel, estimate.registers, machine);
    bool takesSteps =
        llvm::any_of(kernel.getOps<scf::ForOp>(),
                     [](Operation *loop) { return loop->hasAttr(stepsAttr); });
    bool maySpill =
        loops.empty() && (machine.target->toleratesSpills || takesSteps) &&
        !kernel.collect<ProductOp>().empty() &&
        fitsRegisters(
            kernel,
            std::lround(static_cast<double>(estimate.registers) / mostOverflow),
            machine);
    estimate.fits = slotBytes <= capacity &&
                    llvm::all_of(loops,
                                 [&](LoopOp loop) {
                                   return fitsTensorMemory(kernel, loop);
                                 }) &&
                    (!spills || maySpill);
    if (spills && maySpill)
      estimate.risk *= takesSteps ? mostOverflow : withSpills;
  }

  /// The cost of the serial loops that hold asynchronous products.
  Cost countProductLoops() {
    Cost cost;
    kernel.getBody()->walk<WalkOrder::PreOrder>([&](scf::ForOp loop) {
      if (llvm::none_of(loop.getOps<ProductOp>(),
                        std::mem_fn(&ProductOp::isAsync)))
        return WalkResult::advance();
      cost.add(estimateCost(*loop.getBody(), machine), countTrips(loop));
      return WalkResult::skip();
    });
    return cost;
  }

  /// Outside a solved loop a role does one thing at a time, and only other
  /// roles and blocks fill the gaps.
  double timeSerially(const Cost &cost, bool hasProducts, double gap) {
    double residents = std::min(
        waves, static_cast<double>(countResidents(kernel, estimate, machine)));
    double busiest = cost[cost.getBusiestUnit()],
           busy = busiest + interference * countOthers(cost);
    double alone =
        std::max(busiest, cost[Unit::Tensor] + countOwn(cost)) + cost.stall;
    if (hasProducts) {
      double pace = llvm::any_of(kernel.collect<ProductOp>(),
                                 std::mem_fn(&ProductOp::isAsync))
                        ? arithmeticPace
                        : 1;
      busy += std::max(countShared(cost) / pace - busiest, 0.0);
    }
    return contend(busy, (alone / subtiles + gap) / residents);
  }

  void timeOutsideLoop() {
    Cost once = estimateCost(*kernel.getBody(), machine);
    double products = countProducts(*kernel.getBody(), once);
    // Roles that share a ring leave its loop together, so its products do not
    // hide their epilogues.
    Cost inside = countProductLoops(), around = once;
    around.add(inside, -1);
    double cycles = timeSerially(inside, products > 0, 0) +
                    timeSerially(around, products > inside[Unit::Tensor],
                                 countGap(kernel, waves, machine));
    if (products == 0 && loops.empty())
      cycles *= std::sqrt(
          std::max(countArithmetic(kernel) / cachedInstructions, 1.0));
    estimate.time.products = products;
    estimate.time.rest = cycles - products;
    estimate.time.restUnit = once.getBusiestUnit();
  }

  void timeLoops() {
    Time &time = estimate.time;
    double outside = time.getTotal(), steady = 0, fill = 0, longest = 0;
    double outsideProducts = time.products;
    bool isAsync = true;
    for (LoopOp loop : loops) {
      Trip trip =
          timeTrip(loop, kernel.getNumSubtiles(),
                   std::min(waves, static_cast<double>(kernel.getResidents())),
                   countSlotBytes(loop) > 0 ? slots : std::nullopt, machine);
      double trips = countTrips(loop);
      steady += trips * trip.cycles;
      // Filling and draining a pipeline takes about one trip more.
      fill += countTrips(loop->getParentOp()) * trip.cycles;
      isAsync &= trip.isAsync;
      time.products += trips * trip.products;
      time.loop += trips * (trip.cycles - trip.products);
      if (auto masked = loop->getAttrOfType<FloatAttr>(typicalMaskedAttr))
        time.loop += countTrips(loop->getParentOp()) *
                     masked.getValueAsDouble() *
                     countShared(estimateMaskCost(*loop.getBody(), machine)) /
                     arithmeticPace;
      if (trips * trip.cycles >
          std::exchange(longest, std::max(longest, trips * trip.cycles)))
        time.loopUnit = trip.busiest;
      throttled += waves * trips * trip.throttled;
      estimate.trips.push_back(waves * trips);
      estimate.intervals.push_back(trip.interval);
    }
    if (runsAhead(kernel, loops.front()))
      time.rest =
          contend(outside, steady) - steady + outside / waves - outsideProducts;
    else
      time.rest += isAsync ? overlap(outside, fill) - outside : fill;
  }

  void addDram(double cycles) {
    Time &time = estimate.time;
    double work = time.getTotal(), total = overlap(work, cycles);
    estimate.risk *= overlap(work + throttled, cycles) / total;
    time.dram = cycles > work ? cycles : total - work;
    for (double *part : {&time.products, &time.loop, &time.rest, &time.idle})
      *part *= (total - time.dram) / work;
  }

  KernelOp kernel;
  SmallVector<LoopOp> loops;
  func::FuncOp function;
  Machine machine;
  double subtiles, waves = 1;
  /// The cycles that a card loses if it lacks the power for its full clock.
  double throttled = 0;
  /// How deep the loops' rings can be, if they have any.
  std::optional<int64_t> slots;
  Estimate estimate;
};
} // namespace

Estimate estimateKernel(KernelOp kernel, func::FuncOp function,
                        const Machine &machine) {
  return KernelModel(kernel, function, machine).run();
}

} // namespace raddle::tile
