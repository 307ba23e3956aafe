//===- LoopProblem.cpp - A loop's steps as a scheduling problem -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "LoopProblem.h"

using namespace mlir;
using namespace raddle::tile;
using raddle::solver::Cycles;

namespace raddle {

static Cycles roundUp(double cycles) {
  // Serial loops inside a step can be long; the cap keeps sums within an int.
  return static_cast<Cycles>(std::ceil(std::min(cycles, 1e7)));
}

LoopProblem::LoopProblem(LoopOp loop, const Machine &whole, bool forbidsDrains)
    : loop(loop),
      machine(whole.getShare(loop->getParentOfType<KernelOp>().getResidents())),
      steps(loop.getOps<StepOp>()) {
  auto kernel = loop->getParentOfType<KernelOp>();
  for (int64_t subtile : llvm::seq(kernel.getNumSubtiles()))
    problem.clusters.push_back(
        {.residentRegisters =
             estimateRegisters(kernel, subtile).resident.lookup(loop)});
  // Each loop has its own rings, and room for as many slots as the others.
  SmallVector<LoopOp> loops = kernel.getLoops();
  int64_t allBytes = llvm::sum_of(llvm::map_range(loops, countSlotBytes));
  problem.sharedBytes = getRingCapacity(kernel, machine);
  if (loops.size() > 1 && allBytes > 0)
    problem.sharedBytes = problem.sharedBytes * countSlotBytes(loop) / allBytes;
  problem.tensorColumns = getTensorCapacity(kernel);
  problem.maxRingDepth = static_cast<int>(machine.maxRingDepth);
  problem.handoff = machine.latencies.handoff;
  // One barrier can fill all slots, and another free them.
  if (!machine.target->hasPartialBarriers && !kernel.collect<LoadOp>().empty())
    problem.maxBarriers = 2;
  problem.forbidsDrains = forbidsDrains && problem.maxBarriers > 0;
  bool isAlone = kernel.needsOneRole();
  for (int wide = 1; wide <= (isAlone ? 1 : machine.roles.maxWide); ++wide)
    for (int64_t narrow : {int64_t{0}, isAlone ? 0 : machine.roles.maxNarrow})
      if (countEntryRegisters(kernel) <=
          machine.getEntryRegisters(wide + (narrow > 0 ? 1 : 0)))
        problem.teams.push_back({wide, static_cast<int>(narrow),
                                 machine.getWideRegisters(wide, narrow > 0) -
                                     machine.roles.reservedRegisters -
                                     kernel.getSpareRegisters()});
  // Loops must agree on their roles, so each takes one for every sub-tile.
  if (loops.size() > 1)
    llvm::erase_if(problem.teams, [&](const solver::Team &team) {
      return team.wide != kernel.getNumSubtiles() || team.maxNarrow == 0;
    });

  for (StepOp step : steps)
    addOperations(step);
  for (StepOp step : steps)
    step.fillsRing() ? addRing(step) : addValues(step);
}

int LoopProblem::getLast(StepOp step) {
  return numbers.at(step) + (step.isAwaited() ? 1 : 0);
}

void LoopProblem::addOperations(StepOp step) {
  Cost cost = estimateCost(*step.getBody(), machine);
  Cycles synchronize = machine.issueCycles.synchronize;
  Cycles perSource =
      synchronize * static_cast<Cycles>(step.getSources().size());
  solver::Operation op = {.name = step.getLabel().str()};
  for (unsigned unit = 0; unit < numUnits; ++unit)
    if (cost.demand[unit] > 0)
      op.demand[getUnitName(static_cast<Unit>(unit)).str()] =
          roundUp(cost.demand[unit]);
  int number = numbers[step] = static_cast<int>(problem.operations.size());

  if (step.getMultiply())
    return addMultiply(step, op, cost);
  if (step.isLoad()) {
    op.cluster = static_cast<int>(problem.clusters.size());
    problem.clusters.push_back({.wide = false});
    // Neighbouring tiles read the same entries, which L2 therefore has.
    if (!step.getOps<TabulateOp>().empty())
      cost.stall += static_cast<double>(machine.latencies.loadMin);
    Cycles work = roundUp(cost[Unit::Issue]) + synchronize;
    op.issue =
        roundUp(cost.stall) + synchronize + (step.isAwaited() ? 0 : work);
    problem.operations.push_back(op);
    if (step.isAwaited())
      problem.operations.push_back(
          {.name = "wait " + op.name, .cluster = op.cluster, .issue = work});
    return;
  }

  op.cluster = static_cast<int>(step.getSubtile().value_or(0));
  Unit busiest = cost.getBusiestUnit();
  if (ProductOp product = step.getProduct(); product && !step.isAwaited()) {
    op.unit = getUnitName(getUnit(product.getAtom()));
    op.hold = roundUp(cost[busiest]);
    op.issue = op.hold + roundUp(cost.stall);
    op.scratchRegisters = countFragmentRegisters(product);
    if (product.getLhs().getDefiningOp<StepOp>())
      op.scratchRegisters += countRegisters(product.getLhs().getType());
    problem.operations.push_back(op);
    return;
  }
  if (step.getProduct()) {
    op.issue =
        roundUp(cost[Unit::Issue] + cost.stall) + synchronize + perSource;
    op.unit = getUnitName(Unit::Tensor);
    op.hold = roundUp(cost[busiest]);
    problem.operations.push_back(op);
    problem.operations.push_back({.name = "wait " + op.name,
                                  .cluster = op.cluster,
                                  .issue = synchronize + perSource});
    problem.flights.push_back({number, number + 1,
                               op.hold + machine.latencies.product,
                               step.isChained()});
    return;
  }

  op.synchronous = true;
  // A product takes its factor in consecutive registers, so the step that makes
  // one cannot work in the place of its inputs.
  if (llvm::any_of(step->getUsers(), [&](Operation *user) {
        auto product = dyn_cast<ProductOp>(user);
        return product && product.getAtom().family->isAsync &&
               product.getLhs().getDefiningOp() == step;
      }))
    for (Value input : step.getInputs())
      if (input.hasOneUse() && input.getDefiningOp<StepOp>())
        op.scratchRegisters += countRegisters(input.getType());
  // Time is planned for interior trips, but the others must fit too.
  op.scratchRegisters += countMaskRegisters(*step.getBody());
  // ptxas reads the next table while the last is in use.
  auto lookUps = llvm::to_vector(step.getOps<LookUpOp>());
  for (LookUpOp entries : ArrayRef(lookUps).take_front(2))
    op.scratchRegisters += entries.countEntries();
  op.issue = std::max<Cycles>(roundUp(cost.getDuration()) + 2 * perSource, 1);
  // Roles interleave on a unit that they use lightly, and queue for one that
  // bounds the step.
  if (busiest != Unit::Issue && 2 * cost[busiest] >= cost.getDuration() &&
      cost[busiest] > 0) {
    op.unit = getUnitName(busiest);
    op.hold = roundUp(cost[busiest]);
  }
  problem.operations.push_back(op);
}

void LoopProblem::addMultiply(StepOp step, solver::Operation op,
                              const Cost &cost) {
  if (!multiplier) {
    multiplier = static_cast<int>(problem.clusters.size());
    problem.clusters.push_back({.wide = false});
  }
  op.cluster = *multiplier;
  Cycles slots = std::ssize(step.getSources()) + step.getNumResults();
  op.issue = roundUp(cost[Unit::Issue]) +
             2 * slots * machine.issueCycles.synchronize + 1;
  op.unit = getUnitName(Unit::Tensor);
  op.hold = roundUp(cost[cost.getBusiestUnit()]);
  op.linger =
      std::max<Cycles>(op.hold + machine.latencies.product - op.issue, 0);
  problem.operations.push_back(op);
}

void LoopProblem::addRing(StepOp load) {
  ringSteps.push_back(load);
  solver::Ring ring = {.writer = numbers.at(load)};
  for (Type tile : load.getResultTypes()) {
    ring.slotBytes += cast<SharedType>(tile).getFootprint(*machine.target);
    ring.slotColumns += cast<SharedType>(tile).getTensorColumns();
  }
  for (DepositOp deposit : load.getOps<DepositOp>())
    ring.isSingle |= bool(deposit.getFactor());
  const solver::Operation &writer = problem.operations[ring.writer];
  if (load.getOps<LoadOp>().empty()) {
    ring.minLatency = ring.maxLatency =
        writer.issue + writer.linger + problem.handoff;
  } else {
    Cycles transfer =
        writer.issue + writer.demand.at(getUnitName(Unit::Shared).str());
    ring.minLatency = machine.latencies.loadMin + transfer;
    ring.maxLatency = machine.latencies.loadMax + transfer;
  }
  if (load.isAwaited()) {
    ring.request = ring.writer;
    ring.landing = getLast(load);
    int64_t registers = 0;
    for (LoadOp copy : load.getOps<LoadOp>())
      registers += countTransitRegisters(copy);
    if (registers > 0) {
      ring.writer = ring.landing;
      problem.values.push_back({ring.request, {{ring.landing, 0}}, registers});
    }
  }
  for (StepOp step : steps)
    if (step.getSources().contains(load)) {
      ring.readers.push_back(numbers.at(step));
      ring.releasers.push_back(getLast(step));
    }
  problem.rings.push_back(ring);
}

/// The result of another step that `value` is on interior trips, or null. It
/// stays in those registers, since a copy would cost an instruction for each.
static Value getUnmasked(Value value) {
  auto step = value.getDefiningOp<StepOp>();
  if (!step)
    return nullptr;
  auto mask = step.getBody()
                  ->getTerminator()
                  ->getOperand(cast<OpResult>(value).getResultNumber())
                  .getDefiningOp<MaskOp>();
  bool isInPlace =
      mask && mask.getValue().getDefiningOp<StepOp>() &&
      mask.getValue().hasOneUse() &&
      !llvm::is_contained(step->getParentOfType<LoopOp>().getYielded(), value);
  return isInPlace ? mask.getValue() : nullptr;
}

/// Threads may not even read a factor that is in flight.
void LoopProblem::keepOthersOff(StepOp product) {
  Value factor = product.getProduct().getLhs();
  for (StepOp other : steps) {
    if (!product.isAwaited() || other == product ||
        (other.getProduct() && other.getProduct().getRhs() != factor) ||
        !other.getInputs().contains(factor))
      continue;
    auto [first, second] =
        other->isBeforeInBlock(product)
            ? std::pair(numbers.at(other), numbers.at(product))
            : std::pair(getLast(product), numbers.at(other));
    problem.dependences.push_back(
        {first, second, problem.operations[first].issue, 0});
  }
}

/// A product adds in place, so the other readers of its accumulator go first.
void LoopProblem::letReadersFirst(StepOp product) {
  Value total = product.getProduct().getAccumulator();
  for (StepOp other : steps)
    if (other->isBeforeInBlock(product) && other.getInputs().contains(total))
      problem.dependences.push_back(
          {numbers.at(other), numbers.at(product),
           problem.operations[numbers.at(other)].issue, 0});
}

void LoopProblem::addValues(StepOp step) {
  int definition = numbers.at(step), last = getLast(step);
  if (step.getProduct())
    letReadersFirst(step);
  for (Value result : step.getResults()) {
    solver::Value value = {.definition = definition,
                           .registers = getUnmasked(result)
                                            ? 0
                                            : countRegisters(result.getType())};
    if (last != definition && !step.isChained())
      value.uses.push_back({last, 0});
    for (StepOp user : steps)
      for (Value input : user.getInputs()) {
        if (getUnmasked(input) == result)
          value.uses.push_back({numbers.at(user), 0});
        if (loop.getVariable(input) != result)
          continue;
        int distance = input == result ? 0 : 1;
        value.uses.push_back({numbers.at(user), distance});
        // The tensor cores read a factor's registers until they are waited for.
        if (ProductOp product = user.getProduct();
            product && product.getLhs() == input) {
          value.uses.push_back({getLast(user), distance});
          keepOthersOff(user);
        }
        if (llvm::any_of(*step.getBody(),
                         [](Operation &op) { return isFetchedAhead(&op); }))
          problem.dependences.push_back({definition, numbers.at(user),
                                         machine.latencies.loadMin, distance});
        if (last != definition && user != step)
          problem.dependences.push_back({last, numbers.at(user),
                                         problem.operations[last].issue,
                                         distance});
      }
    problem.values.push_back(value);
  }
}

void LoopProblem::write(const solver::Schedule &schedule) {
  loop.setIi(schedule.ii);
  if (!schedule.barriers.empty())
    loop.setBarriers(schedule.barriers);
  auto depth = schedule.depths.begin();
  for (StepOp step : steps) {
    int number = numbers.at(step);
    step.setStart(schedule.starts[number]);
    step.setRole(schedule.roles[problem.operations[number].cluster]);
    if (step.isAwaited())
      step.setRetire(schedule.starts[number + 1]);
    if (step.fillsRing())
      step.setDepth(*depth++);
  }
  for (auto [under, over] : schedule.overlays)
    ringSteps[over].setOver(ringSteps[under].getLabel());
}

FailureOr<solver::Schedule> LoopProblem::read() {
  solver::Schedule schedule = {.ii = loop.getIi().value_or(0)};
  schedule.roles.assign(problem.clusters.size(), -1);
  schedule.barriers = loop.getBarriers().value_or(ArrayRef<int64_t>()).vec();
  for (StepOp step : steps) {
    if (failed(step.verifyScheduled()))
      return failure();
    int &role = schedule.roles[problem.operations[numbers.at(step)].cluster];
    if (role >= 0 && role != step.getRole())
      return step.emitOpError("is not in the role of its sub-tile");
    role = static_cast<int>(step.getRoleAttr().getInt());
    schedule.starts.push_back(step.getStartAttr().getInt());
    if (step.isAwaited())
      schedule.starts.push_back(step.getRetireAttr().getInt());
    if (step.fillsRing())
      schedule.depths.push_back(static_cast<int>(step.getDepthAttr().getInt()));
  }
  for (auto [number, step] : llvm::enumerate(ringSteps))
    if (StepOp under = step.getUnderlying())
      schedule.overlays.emplace_back(
          llvm::find(ringSteps, under) - ringSteps.begin(), number);
  // A sub-tile may have nothing to do until the loop ends.
  for (StoreOp store : loop->getParentOfType<KernelOp>().collect<StoreOp>())
    if (int &role = schedule.roles[store.getSubtile()]; role < 0)
      role = static_cast<int>(store.getRole().value_or(-1));
  return schedule;
}

} // namespace raddle
