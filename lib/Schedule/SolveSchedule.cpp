//===- SolveSchedule.cpp - Schedules kernels and keeps the fastest --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "LoopProblem.h"
#include "raddle/Cost/Cost.h"
#include "raddle/Cost/Time.h"
#include "raddle/Machine/Load.h"
#include "raddle/Schedule/Passes.h"
#include "raddle/Support/Progress.h"

#include "mlir/IR/Threading.h"

#include <chrono>
#include <deque>

using namespace mlir;
using namespace raddle::tile;

namespace raddle {

#define GEN_PASS_DEF_SOLVESCHEDULEPASS
#include "raddle/Schedule/Passes.h.inc"

namespace {

/// What a loop is taken to lose if a role waits for its newest load, and so
/// leaves memory with nothing to do.
constexpr double withDrains = 1.05;

/// The least interval of the loop after those with `intervals`, at which the
/// kernel would take `cycles` or more.
solver::Cycles findBreakEven(KernelOp kernel, SmallVector<int64_t> intervals,
                             double cycles) {
  constexpr solver::Cycles longest = solver::Cycles{1} << 40;
  intervals.push_back(0);
  return *llvm::partition_point(llvm::seq(longest), [&](solver::Cycles ii) {
    intervals.back() = ii;
    return ii + 1 < longest && getScore(kernel, intervals) < cycles;
  });
}

/// The registers that the schedule could do without in every role.
int64_t countSpareRegisters(solver::Problem problem,
                            const solver::Schedule &schedule) {
  for (int64_t spare = 0;; ++spare) {
    for (solver::Team &team : problem.teams)
      --team.registers;
    if (llvm::errorToBool(solver::check(problem, schedule)))
      return spare;
  }
}

/// Gives each store the role of its sub-tile, and each role its registers.
/// `roles` lists the sub-tiles' roles, and then any others that are in use.
void assignRoles(KernelOp kernel, ArrayRef<int> roles, const Machine &whole) {
  Machine machine = whole.getShare(kernel.getResidents());
  for (StoreOp store : kernel.collect<StoreOp>())
    store.setRole(roles[store.getSubtile()]);
  int wide = 1 + *llvm::max_element(roles.take_front(kernel.getNumSubtiles()));
  int all = 1 + *llvm::max_element(roles);
  int64_t warpgroups = wide * kernel.getWarps() / warpgroupWarps;
  SmallVector<int64_t> registers(
      wide, machine.getWideRegisters(warpgroups, all > wide));
  if (kernel.collect<LoadOp>().empty() && kernel.getLoops().empty()) {
    int64_t limit = limitRegisters(estimateRegisters(kernel, 0).peak +
                                   machine.roles.reservedRegisters +
                                   kernel.getSpareRegisters());
    registers.assign(wide, std::min(registers.front(), limit));
  }
  registers.resize(all, machine.getNarrowRegisters(wide));
  kernel.setRegisters(registers);
}

/// Takes the tilings of `others` from among the kernel's runners-up.
void dropRunnersUp(KernelOp kernel, ArrayRef<KernelOp> others) {
  auto get = [](KernelOp op, StringRef key) {
    return op.getReportAttr() ? op.getReportAttr().get(key) : Attribute();
  };
  auto all = dyn_cast_if_present<ArrayAttr>(get(kernel, "runners_up"));
  if (!all)
    return;
  SmallVector<Attribute> left(all.getValue());
  for (KernelOp other : others)
    llvm::erase(left, get(other, "tiling"));
  kernel.addToReport("runners_up", ArrayAttr::get(kernel.getContext(), left));
}

class SolveSchedulePass
    : public impl::SolveSchedulePassBase<SolveSchedulePass> {
public:
  using Base::Base;

  void runOnOperation() override {
    std::optional<Machine> machine =
        loadMachine(&getContext(), target, machineFile);
    if (!machine)
      return signalPassFailure();
    llvm::MapVector<std::tuple<StringRef, int64_t, Attribute>,
                    SmallVector<KernelOp>>
        alternatives;
    for (KernelOp kernel : getOperation().getOps<KernelOp>()) {
      for (LoopOp loop : kernel.getLoops())
        if (failed(loop.verifySteps()))
          return signalPassFailure();
      alternatives[{kernel.getFunction(), kernel.getVariant(),
                    kernel.getFallbackAttr()}]
          .push_back(kernel);
    }
    Progress progress("solving loops", alternatives.size());
    auto choose = [&](auto &entry) {
      LogicalResult outcome = chooseFastest(entry.second, *machine);
      progress.step();
      return outcome;
    };
    // Problems are printed in order.
    if (printProblems
            ? llvm::any_of(alternatives,
                           [&](auto &entry) { return failed(choose(entry)); })
            : failed(
                  failableParallelForEach(&getContext(), alternatives, choose)))
      return signalPassFailure();
    for (ArrayRef<KernelOp> losers : llvm::make_second_range(alternatives))
      for (KernelOp kernel : losers)
        kernel.erase();
  }

private:
  struct Choice {
    KernelOp kernel;
    double cycles = HUGE_VAL;
    /// One for each loop.
    SmallVector<solver::Solution, 1> solutions;
    bool forbidsDrains = false;
  };

  /// Makes `kernel` the choice if it is faster. Only a `thorough` search tries
  /// every schedule.
  void consider(KernelOp kernel, Choice &best, const Machine &machine,
                bool thorough) {
    bool mayDrain = !machine.target->copy.isBulk &&
                    !kernel.getLoops().empty() &&
                    !kernel.collect<LoadOp>().empty();
    if (mayDrain && !thorough && anySchedule < 0)
      solve({.kernel = kernel, .forbidsDrains = true}, 1, best, machine,
            thorough);
    solve({.kernel = kernel}, mayDrain ? withDrains : 1, best, machine,
          thorough);
  }

  void solve(Choice next, double penalty, Choice &best, const Machine &machine,
             bool thorough) {
    SmallVector<int64_t> intervals;
    for (LoopOp loop : next.kernel.getLoops()) {
      LoopProblem posed(loop, machine, next.forbidsDrains);
      const solver::Problem &problem = posed.get();
      solver::Cycles tooLong =
          findBreakEven(next.kernel, intervals, best.cycles / penalty);
      if (problem.teams.empty() ||
          solver::computeLowerBound(problem).ii >= tooLong)
        return;
      if (printProblems)
        llvm::errs() << problem.print() << "\n";
      std::optional<solver::Solution> solution =
          anySchedule >= 0
              ? solver::pickAnySchedule(problem, anySchedule, effort)
          : thorough ? solver::minimizeInterval(problem, effort)
                     : solver::findInPhase(problem, tooLong, effort);
      if (!solution)
        return;
      intervals.push_back(solution->schedule.ii);
      next.solutions.push_back(*solution);
    }
    next.cycles = penalty * getScore(next.kernel, intervals);
    if (next.cycles < best.cycles)
      best = next;
  }

  /// Improves and writes the loops' schedules. Returns their reports.
  SmallVector<Attribute>
  writeSchedules(Choice &choice, const Machine &machine,
                 std::chrono::steady_clock::time_point began) {
    KernelOp kernel = choice.kernel;
    std::deque<LoopProblem> problems;
    SmallVector<int64_t> intervals, spares;
    SmallVector<int> roles;
    for (auto [loop, solution] :
         llvm::zip_equal(kernel.getLoops(), choice.solutions)) {
      LoopProblem &posed =
          problems.emplace_back(loop, machine, choice.forbidsDrains);
      if (anySchedule < 0) {
        solver::tighten(posed.get(), solution, effort);
        solver::addSlack(posed.get(), solution, effort);
      }
      posed.write(solution.schedule);
      intervals.push_back(solution.schedule.ii);
      spares.push_back(countSpareRegisters(posed.get(), solution.schedule));
      llvm::append_range(roles, solution.schedule.roles);
    }
    recordIntervals(kernel, intervals, machine);
    kernel.addToReport("spare_registers", Builder(kernel).getI64IntegerAttr(
                                              kernel.getSpareRegisters() +
                                              *llvm::min_element(spares)));
    assignRoles(kernel, roles, machine);
    std::chrono::duration<double> spent =
        std::chrono::steady_clock::now() - began;
    SmallVector<Attribute> reports;
    for (auto [posed, solution] : llvm::zip_equal(problems, choice.solutions))
      reports.push_back(posed.describe(
          solution, spent.count() / static_cast<double>(problems.size())));
    return reports;
  }

  /// Schedules the fastest, and leaves the others in `kernels`.
  LogicalResult chooseFastest(SmallVectorImpl<KernelOp> &kernels,
                              const Machine &machine) {
    auto began = std::chrono::steady_clock::now();
    Choice best;
    SmallVector<KernelOp> unscheduled;
    for (KernelOp kernel : kernels) {
      if (anySchedule < 0 || !best.kernel)
        consider(kernel, best, machine, /*thorough=*/false);
      if (!best.kernel)
        unscheduled.push_back(kernel);
    }
    for (KernelOp kernel : llvm::reverse(kernels))
      if (anySchedule < 0 && !best.kernel)
        consider(kernel, best, machine, /*thorough=*/true);
    KernelOp kernel = best.kernel, first = kernels.front();
    if (!kernel)
      return emitError(first.getLoc())
             << "found no schedule that fits the registers and shared memory "
                "of the "
             << machine.name;

    dropRunnersUp(kernel, unscheduled);
    Builder builder(kernel);
    SmallVector<Attribute> reports;
    if (!best.solutions.empty()) {
      reports = writeSchedules(best, machine, began);
    } else {
      int64_t loaders = kernel.collect<LoadOp>().empty()
                            ? 0
                            : std::min<int64_t>(machine.roles.maxNarrow, 1);
      auto roles = static_cast<int>(kernel.getNumSubtiles() + loaders);
      assignRoles(kernel, to_vector(llvm::seq(roles)), machine);
    }
    kernel.addToReport("machine", builder.getStringAttr(machine.name));
    kernel.addToReport(
        "shared_capacity",
        builder.getI64IntegerAttr(
            machine.getShare(kernel.getResidents()).sharedBytes));
    kernel.addToReport("schedules", builder.getArrayAttr(reports));
    kernel.setSymNameAttr(first.getSymNameAttr());
    llvm::erase(kernels, kernel);
    return success();
  }
};

} // namespace
} // namespace raddle
