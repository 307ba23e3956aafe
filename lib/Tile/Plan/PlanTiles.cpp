//===- PlanTiles.cpp - Searches for the best tilings ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Ranking.h"
#include "Tactics.h"
#include "ThinVariant.h"
#include "Tuning.h"
#include "raddle/Machine/Load.h"
#include "raddle/Support/Progress.h"
#include "raddle/Tile/Passes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Threading.h"

#include <deque>

using namespace mlir;
using namespace raddle::tile;

namespace raddle {

#define GEN_PASS_DEF_PLANTILESPASS
#include "raddle/Tile/Passes.h.inc"

namespace {

DictionaryAttr describe(Candidate candidate, KernelOp kernel) {
  Builder b(kernel);
  NamedAttrList report;
  auto add = [&](StringRef key, Value index, int64_t extent) {
    if (index)
      report.set(key, b.getDictionaryAttr(
                          {{"index", b.getStringAttr(Formula::getName(index))},
                           {"extent", b.getI64IntegerAttr(extent)}}));
  };
  Tiling &tiling = candidate.tiling;
  add("rows", tiling.row, tiling.getRows());
  add("columns", tiling.column, tiling.columns);
  if (candidate.estimate.isPipelined)
    add("loop", getBoundIndex(tiling.loop), tiling.loopBlock);
  return report.getDictionary(b.getContext());
}

void print(const Candidate &candidate) {
  const Estimate &estimate = candidate.estimate;
  llvm::errs() << llvm::formatv(
      "{0}: {1}: {2:f0} cycles, {3} registers, {4} bytes{5}\n",
      candidate.formula->function.getName(), getName(candidate),
      estimate.getScore(), estimate.registers, estimate.sharedBytes,
      estimate.fits ? "" : ", too large");
}

/// The tilings that tuning should time against `own`, most promising first.
ArrayAttr listRunnersUp(const Candidate &own, ArrayRef<Candidate> shortlist,
                        const Machine &machine) {
  constexpr size_t most = 6;
  std::vector<Candidate> others = varyTactics(own, machine);
  llvm::append_range(others, shortlist);
  rank(others);
  Builder b(own.formula->function);
  SetVector<Attribute> names;
  for (const Candidate &other : others)
    if (getName(other) != getName(own) && names.size() < most)
      names.insert(b.getStringAttr(getName(other)));
  return b.getArrayAttr(names.getArrayRef());
}

/// A function, and what the search has found for it.
struct Stage {
  func::FuncOp function;
  Machine machine;
  int64_t spareRegisters = 0;
  StringRef pinned = "-";
  std::optional<Formula> formula;
  std::optional<Ranking> ranking;
};

/// The functions that are launched, in that order. Some may be there often.
SmallVector<func::FuncOp> listLaunches(ModuleOp module, SymbolTable &symbols) {
  SmallVector<func::FuncOp> launches;
  DenseSet<Operation *> called;
  for (auto function : module.getOps<func::FuncOp>())
    for (auto call : function.getOps<func::CallOp>())
      called.insert(symbols.lookup(call.getCallee()));
  for (auto function : module.getOps<func::FuncOp>()) {
    for (auto call : function.getOps<func::CallOp>())
      launches.push_back(symbols.lookup<func::FuncOp>(call.getCallee()));
    if (!function.isDeclaration() && !called.contains(function) &&
        function.getOps<func::CallOp>().empty())
      launches.push_back(function);
  }
  return launches;
}

class PlanTilesPass : public impl::PlanTilesPassBase<PlanTilesPass> {
public:
  using Base::Base;

  void runOnOperation() override {
    std::optional<Machine> machine =
        loadMachine(&getContext(), target, machineFile);
    if (!machine)
      return signalPassFailure();
    std::optional<alg::Typical> sizes =
        alg::Typical::parse(&getContext(), *typical);
    SymbolTable symbols(getOperation());
    std::deque<Stage> stages;
    if (!sizes || failed(sizes->checkNames(getOperation())) ||
        failed(readTuned()) || failed(listStages(symbols, *machine, stages)))
      return signalPassFailure();
    Progress progress("choosing tiles", stages.size());
    parallelForEach(&getContext(), stages, [&](Stage &stage) {
      stage.ranking.emplace(stage.formula.emplace(stage.function, *sizes),
                            stage.machine);
      progress.step();
    });
    for (Stage &stage : stages)
      if (failed(addKernels(stage, symbols)))
        return signalPassFailure();
    for (const std::string &stray : strays)
      emitWarning(UnknownLoc::get(&getContext()))
          << "the tuning file '" << tuningFile << "' has '" << stray
          << "', which fits no stage here and is passed over; tune again";
  }

private:
  LogicalResult listStages(SymbolTable &symbols, const Machine &machine,
                           std::deque<Stage> &stages) {
    SmallVector<func::FuncOp> launches = listLaunches(getOperation(), symbols);
    if (!tilings.empty() && tilings.size() != launches.size())
      return emitError(UnknownLoc::get(&getContext()))
             << "`tiling` has " << tilings.size()
             << " entries, but the operator has " << launches.size()
             << " stages; give one for each, with - for any that is free";
    DenseMap<Operation *, Stage *> known;
    for (auto [number, function] : llvm::enumerate(launches)) {
      if (function.isDeclaration())
        continue;
      Stage *&stage = known[function];
      if (!stage) {
        if (failed(Formula::verify(function)))
          return failure();
        stage = &stages.emplace_back(function, machine);
        if (auto spare =
                function->getAttrOfType<IntegerAttr>(spareRegistersAttr))
          stage->spareRegisters = spare.getInt();
        stage->machine.roles.reservedRegisters += stage->spareRegisters;
      }
      if (tilings.empty() || tilings[number] == "-")
        continue;
      if (stage->pinned != "-" && stage->pinned != tilings[number])
        return emitError(function.getLoc())
               << "`tiling` has two tilings for '" << function.getName()
               << "', whose launches share one kernel";
      stage->pinned = tilings[number];
    }
    return success();
  }

  LogicalResult readTuned() {
    if (tuningFile.empty())
      return success();
    Location nowhere = UnknownLoc::get(&getContext());
    auto read = readTuning(tuningFile, target);
    if (!read)
      return emitError(nowhere, toString(read.takeError()));
    tuned = std::move(*read);
    strays.clear();
    for (auto &[stage, tiling] : tuned.tilings) {
      auto function = getOperation().lookupSymbol<func::FuncOp>(stage);
      if (function && function.getOps<func::CallOp>().empty())
        continue;
      // Another release may have cut the operator otherwise.
      StringRef owner = StringRef(stage).rsplit("_stage").first;
      if (!function &&
          !(tuned.isMeasured && getOperation().lookupSymbol(owner)))
        return emitError(nowhere)
               << "the tuning file '" << tuningFile << "' names '" << stage
               << "', which is no stage here; tune this operator again";
      strays.push_back(tiling);
    }
    return success();
  }

  static FailureOr<std::optional<Candidate>>
  findPinned(func::FuncOp function, StringRef name, Ranking &ranking) {
    if (std::optional<Candidate> chosen = ranking.find(name))
      return chosen;
    return emitError(function.getLoc())
           << "`tiling` asks for '" << name << "', which "
           << (isTilingName(name)
                   ? "does not fit '" + function.getName().str() + "'"
                   : "is not a tiling")
           << "; the best that fits is '"
           << tile::getName(ranking.getAll().front()) << "'";
  }

  /// The tiling that the tuning file has for `function`, if any.
  FailureOr<std::optional<Candidate>> findTuned(func::FuncOp function,
                                                Ranking &ranking) {
    if (auto own = tuned.tilings.find(function.getName());
        own != tuned.tilings.end()) {
      if (std::optional<Candidate> chosen = ranking.find(own->second))
        return chosen;
      if (!tuned.isMeasured)
        return emitError(function.getLoc())
               << "the tuning file '" << tuningFile << "' asks for '"
               << own->second << "', which does not fit '" << function.getName()
               << "' at these typical sizes; tune it again";
      strays.push_back(own->second);
    }
    for (std::string &stray : strays)
      if (std::optional<Candidate> chosen = ranking.find(stray)) {
        strays.erase(&stray);
        return chosen;
      }
    return std::optional<Candidate>();
  }

  static KernelOp insert(const Candidate &candidate, const Twine &suffix,
                         const Machine &machine, SymbolTable &symbols,
                         Block::iterator before) {
    KernelOp kernel =
        planKernel(*candidate.formula, candidate.tiling).release();
    kernel.setSymName((kernel.getFunction() + "_" + suffix).str());
    // Another function may have that name, and the kernel then gets a longer
    // one.
    symbols.insert(kernel, before);
    recordEstimate(kernel, candidate.estimate, machine,
                   candidate.formula->countLaunches());
    kernel.addToReport("tiles", describe(candidate, kernel));
    kernel.addToReport("function", kernel.getFunctionAttr().getAttr());
    kernel.addToReport("tiling",
                       Builder(kernel).getStringAttr(tile::getName(candidate)));
    return kernel;
  }

  LogicalResult addKernels(Stage &stage, SymbolTable &symbols) {
    func::FuncOp function = stage.function;
    const Machine &machine = stage.machine;
    Ranking &ranking = *stage.ranking;
    if (printCandidates)
      llvm::for_each(ranking.getAll(), print);
    if (const Estimate &smallest = ranking.getAll().front().estimate;
        !smallest.fits)
      return emitError(function.getLoc())
             << "no tile fits the " << machine.name << ": the smallest needs "
             << smallest.sharedBytes << " bytes of shared memory and "
             << smallest.registers << " registers, of " << machine.sharedBytes
             << " and " << machine.getWideRegisters(1, false);

    size_t count = std::max(candidates.getValue(), 1U);
    std::vector<Candidate> found = ranking.shortlist(count);
    FailureOr<std::optional<Candidate>> chosen =
        stage.pinned == "-" ? findTuned(function, ranking)
                            : findPinned(function, stage.pinned, ranking);
    if (failed(chosen))
      return failure();
    if (*chosen)
      found = {**chosen};
    ThinVariant thin(found.front(), machine, count);

    Block::iterator next = std::next(function->getIterator());
    bool needsFallback = false;
    auto add = [&](const Candidate &candidate, const Twine &suffix) {
      KernelOp kernel = insert(candidate, suffix, machine, symbols, next);
      kernel.setSpareRegisters(stage.spareRegisters);
      needsFallback = needsFallback || hasRequirements(candidate, machine);
      return kernel;
    };
    for (auto [place, candidate] : llvm::enumerate(found)) {
      KernelOp kernel = add(candidate, Twine(place));
      kernel.addToReport("runners_up",
                         listRunnersUp(candidate, found, machine));
      if (!thin.candidates.empty())
        thin.takeFrom(kernel);
    }
    for (auto [place, candidate] : llvm::enumerate(thin.candidates))
      add(candidate, "thin" + Twine(place)).setVariant(1);
    if (needsFallback) {
      Candidate slow = TileSearch(*found.front().formula, machine)
                           .runUnaligned(found.front().tiling)
                           .front();
      if (!std::isfinite(slow.estimate.getScore()))
        return emitError(function.getLoc())
               << "no tile fits a fallback that adds in no fixed order; "
                  "compile without that option";
      insert(slow, "fallback", machine, symbols, next).setFallback(true);
    }
    return success();
  }

  TuningFile tuned;
  /// Measured tilings whose own stage is gone, or has changed.
  SmallVector<std::string> strays;
};

} // namespace
} // namespace raddle
