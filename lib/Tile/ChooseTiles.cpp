//===- ChooseTiles.cpp - Searches for the best tilings --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Regroup.h"
#include "Search.h"
#include "raddle/Tile/Passes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/StringSet.h"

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
    add("loop", getBoundIndex(tiling.loop), tiling.block);
  return report.getDictionary(b.getContext());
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
    if (failed(parseTypical()))
      return signalPassFailure();
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!function.isDeclaration() &&
          function.getOps<func::CallOp>().empty() &&
          failed(tileFunction(function, *machine)))
        return signalPassFailure();
  }

private:
  LogicalResult parseTypical() {
    llvm::StringSet<> known;
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (ArrayAttr arguments = function.getArgAttrsAttr())
        arguments.walk([&](DictionaryAttr argument) {
          for (NamedAttribute entry : argument)
            entry.getValue().walk([&](StringAttr name) { known.insert(name); });
        });
    for (StringRef entry : typical) {
      auto [name, text] = entry.split('=');
      double &value = typicalValues[name];
      Location nowhere = UnknownLoc::get(&getContext());
      if (text.getAsDouble(value) || !std::isfinite(value))
        return emitError(nowhere)
               << "typical takes NAME=NUMBER, not '" << entry << "'";
      if (!known.contains(name))
        return emitError(nowhere)
               << "typical names '" << name
               << "', which is neither a size nor an argument";
    }
    return success();
  }

  static KernelOp insert(const Candidate &candidate, const Twine &suffix,
                         OpBuilder &b) {
    KernelOp kernel =
        Lowering(*candidate.formula, candidate.tiling).run().release();
    b.insert(kernel);
    kernel.setSymName((kernel.getFunction() + "_" + suffix).str());
    kernel.setCyclesAttr(b.getF64FloatAttr(candidate.estimate.cycles));
    kernel.setTripsAttr(b.getF64FloatAttr(candidate.estimate.trips));
    kernel.setIntervalAttr(b.getF64FloatAttr(candidate.estimate.interval));
    kernel.addToReport("tiles", describe(candidate, kernel));
    return kernel;
  }

  LogicalResult tileFunction(func::FuncOp function, Machine machine) {
    auto spare = function->getAttrOfType<IntegerAttr>(spareRegistersAttr);
    machine.roles.reservedRegisters += spare ? spare.getInt() : 0;
    if (failed(Formula::verify(function)))
      return failure();
    Formula formula(function, typicalValues);
    TileSearch search(formula, machine);
    std::vector<Candidate> found = search.run();
    std::vector<Regrouped> copies;
    if (const Tiling &best = found.front().tiling;
        search.hasProducts &&
        (!best.arrangement.isAccumulator() ||
         formula.getTypicalSize(best.row) < 2 * subtileRows))
      copies = regroup(formula);
    for (Regrouped &copy : copies)
      llvm::append_range(found,
                         TileSearch(*copy.formula, machine).run(copy.row));
    rank(found);
    if (const Estimate &smallest = found.front().estimate; !smallest.fits)
      return emitError(function.getLoc())
             << "no tile fits the " << machine.name << ": the smallest needs "
             << smallest.sharedBytes << " bytes of shared memory and "
             << smallest.registers << " registers, of " << machine.sharedBytes
             << " and " << machine.getWideRegisters(1, false);

    // The scheduler may find that no fast candidate fits after all.
    llvm::erase_if(found, [](const Candidate &c) { return !c.estimate.fits; });
    Candidate leanest = *llvm::min_element(found, [](auto &a, auto &b) {
      return a.estimate.registers < b.estimate.registers;
    });
    if (found.size() > candidates) {
      found.resize(std::max(candidates.getValue(), 1U));
      if (candidates > 1)
        found.back() = leanest;
    }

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

  llvm::StringMap<double> typicalValues;
};

} // namespace
} // namespace raddle
