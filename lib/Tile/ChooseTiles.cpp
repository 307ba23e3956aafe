//===- ChooseTiles.cpp - Searches for the best tilings --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Regroup.h"
#include "Search.h"
#include "raddle/Tile/Passes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace raddle::tile;

namespace raddle {

#define GEN_PASS_DEF_CHOOSETILESPASS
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
  if (kernel.getLoop())
    add("loop", getBoundIndex(tiling.loop), tiling.loopBlock);
  return report.getDictionary(b.getContext());
}

void print(const Candidate &candidate) {
  auto name = [](Value index) { return index ? Formula::getName(index) : "-"; };
  const auto &[formula, tiling, estimate] = candidate;
  llvm::errs() << llvm::formatv(
      "{0}: rows {1}={2} columns {3}={4}{5} loop {6}={15} block {7} across {8} "
      "patch "
      "{9}x{10}: "
      "{11:f0} cycles, {12} registers, {13} bytes{14}\n",
      formula->function.getName(), name(tiling.row), tiling.getRows(),
      name(tiling.column), tiling.columns, tiling.walksColumns ? " walked" : "",
      name(tiling.loop ? getBoundIndex(tiling.loop) : nullptr), tiling.block,
      tiling.arrangement.across, tiling.arrangement.patch[0],
      tiling.arrangement.patch[1], estimate.cycles, estimate.registers,
      estimate.sharedBytes, estimate.fits ? "" : ", too large",
      tiling.loopBlock);
}

/// Keeps `count` of the ranked candidates that fit. The scheduler may fail on
/// the fastest, and then on all like it, so each next one that is chosen needs
/// fewer registers or has another number of sub-tiles.
void shortlist(std::vector<Candidate> &found, size_t count) {
  llvm::erase_if(found, [](const Candidate &c) { return !c.estimate.fits; });
  Candidate leanest = *llvm::min_element(found, [](auto &a, auto &b) {
    return a.estimate.registers < b.estimate.registers;
  });
  std::vector<Candidate> chosen;
  llvm::SmallDenseMap<int64_t, size_t> alike;
  for (const Candidate &next : found) {
    auto supersedes = [&](const Candidate &earlier) {
      return !earlier.tiling.loop ||
             (earlier.tiling.subtiles == next.tiling.subtiles &&
              earlier.estimate.registers <= next.estimate.registers &&
              earlier.estimate.sharedBytes <= next.estimate.sharedBytes);
    };
    if (llvm::none_of(chosen, supersedes) &&
        ++alike[next.tiling.subtiles] <= llvm::divideCeil(count, 2) &&
        chosen.size() < std::max<size_t>(count - 1, 1))
      chosen.push_back(next);
  }
  if (count > 1 && chosen.back().tiling.loop)
    chosen.push_back(leanest);
  found = std::move(chosen);
}

class ChooseTilesPass : public impl::ChooseTilesPassBase<ChooseTilesPass> {
public:
  using Base::Base;

  void runOnOperation() override {
    llvm::Expected<Machine> machine = Machine::load(target, machineFile);
    if (!machine) {
      emitError(UnknownLoc::get(&getContext()), toString(machine.takeError()));
      return signalPassFailure();
    }
    std::optional<alg::Typical> sizes =
        alg::Typical::parse(getOperation(), *typical);
    if (!sizes)
      return signalPassFailure();
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!function.isDeclaration() &&
          function.getOps<func::CallOp>().empty() &&
          failed(tileFunction(function, *sizes, *machine)))
        return signalPassFailure();
  }

private:
  static KernelOp insert(const Candidate &candidate, const Twine &suffix,
                         OpBuilder &b) {
    KernelOp kernel =
        Lowering(*candidate.formula, candidate.tiling).run().release();
    kernel.setSymName((kernel.getFunction() + "_" + suffix).str());
    // Another function may have that name, and the kernel then gets a longer
    // one.
    SymbolTable(b.getBlock()->getParentOp())
        .insert(kernel, b.getInsertionPoint());
    kernel.setCyclesAttr(b.getF64FloatAttr(candidate.estimate.cycles));
    kernel.setTripsAttr(b.getF64FloatAttr(candidate.estimate.trips));
    kernel.setIntervalAttr(b.getF64FloatAttr(candidate.estimate.interval));
    kernel.addToReport("tiles", describe(candidate, kernel));
    return kernel;
  }

  LogicalResult tileFunction(func::FuncOp function, const alg::Typical &sizes,
                             Machine machine) {
    auto spare = function->getAttrOfType<IntegerAttr>(spareRegistersAttr);
    machine.roles.reservedRegisters += spare ? spare.getInt() : 0;
    if (failed(Formula::verify(function)))
      return failure();
    Formula formula(function, sizes);
    TileSearch search(formula, machine);
    std::vector<Candidate> found = search.run();
    std::vector<Regrouped> copies;
    const Tiling &best = found.front().tiling;
    auto isThin = [&](Value index) {
      return index && formula.getTypicalSize(index) < 2 * subtileRows;
    };
    bool isBlocked = !best.arrangement.isAccumulator();
    if (search.hasProducts &&
        (isBlocked || isThin(best.row) || isThin(best.column)))
      copies = regroup(formula, isBlocked);
    for (Regrouped &copy : copies)
      llvm::append_range(
          found,
          TileSearch(*copy.formula, machine).run(copy.row, search.roughBest));
    rank(found);
    if (printCandidates)
      for (const Candidate &candidate : found)
        print(candidate);
    if (const Estimate &smallest = found.front().estimate; !smallest.fits)
      return emitError(function.getLoc())
             << "no tile fits the " << machine.name << ": the smallest needs "
             << smallest.sharedBytes << " bytes of shared memory and "
             << smallest.registers << " registers, of " << machine.sharedBytes
             << " and " << machine.getWideRegisters(1, false);

    shortlist(found, std::max(candidates.getValue(), 1U));

    OpBuilder b(function);
    b.setInsertionPointAfter(function);
    bool needsFallback = false;
    for (auto [place, candidate] : llvm::enumerate(found)) {
      KernelOp kernel = insert(candidate, Twine(place), b);
      kernel.setSpareRegisters(spare ? spare.getInt() : 0);
      needsFallback |= !kernel.collect<LoadOp>().empty() ||
                       !kernel.getRequirementsAttr().empty();
    }
    if (needsFallback) {
      Candidate slow = TileSearch(*found.front().formula, machine)
                           .runUnaligned(found.front().tiling)
                           .front();
      insert(slow, "fallback", b).setFallback(true);
    }
    function.eraseBody();
    function.setPrivate();
    return success();
  }
};

} // namespace
} // namespace raddle
