//===- ChooseTiles.cpp - Searches for the best tilings --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Estimate.h"
#include "raddle/Tile/Passes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace raddle::tile;

namespace raddle {

#define GEN_PASS_DEF_CHOOSETILESPASS
#include "raddle/Tile/Passes.h.inc"

namespace {

struct Candidate {
  Tiling tiling;
  Estimate estimate;
};

class TileSearch {
public:
  TileSearch(Formula &formula, const Machine &machine)
      : formula(formula), machine(machine) {}

  /// The tilings that fit, fastest first. If none does, the smallest alone.
  std::vector<Candidate> run() {
    Tiling tiling = chooseIndices();
    std::vector<Candidate> found;
    int64_t mostSubtiles = tiling.row ? machine.roles.maxWide : 1;
    for (tiling.subtiles = 1; tiling.subtiles <= mostSubtiles;
         ++tiling.subtiles)
      for (int64_t columns : getExtents(tiling.column))
        for (int64_t block : getBlocks(tiling)) {
          tiling.columns = columns;
          tiling.block = block;
          Candidate candidate = evaluate(tiling);
          if (found.empty() || candidate.estimate.fits)
            found.push_back(candidate);
          if (!candidate.estimate.fits)
            break;
        }
    llvm::stable_sort(found, [](const Candidate &a, const Candidate &b) {
      return std::pair(!a.estimate.fits, a.estimate.cycles) <
             std::pair(!b.estimate.fits, b.estimate.cycles);
    });
    return found;
  }

private:
  Candidate evaluate(const Tiling &tiling) {
    return {tiling, estimateKernel(*Lowering(formula, tiling).run(), tiling,
                                   formula, machine)};
  }

  /// The extents worth trying for `index`, smallest first.
  static SmallVector<int64_t> getExtents(Value index) {
    int64_t size = index ? Formula::getFixedSize(index).value_or(maxExtent) : 0;
    SmallVector<int64_t> extents = {productDepth};
    while (extents.back() < std::min(size, maxExtent))
      extents.push_back(extents.back() + productDepth);
    return extents;
  }

  static SmallVector<int64_t> getBlocks(Tiling tiling) {
    if (tiling.sweep)
      return getExtents(tiling.sweep.getIndex());
    return {16, 32, 64};
  }

  /// Compares the uses of the indices under one middling tile shape.
  Tiling chooseIndices() {
    // Later axes come first, and so win ties: they are contiguous in memory.
    SmallVector<Value> axes(llvm::reverse(formula.axes));
    axes.push_back(nullptr);
    SmallVector<alg::SweepOp> sweeps(formula.function.getOps<alg::SweepOp>());
    sweeps.push_back(nullptr);

    std::optional<Candidate> best;
    for (Value column : axes)
      for (Value row : axes)
        for (alg::SweepOp sweep : sweeps) {
          if (row == column && row)
            continue;
          Candidate candidate = evaluate(
              {row, column, sweep, 1, getExtents(column).back(), subtileRows});
          if (!best || candidate.estimate.cycles < best->estimate.cycles)
            best = candidate;
        }
    return best ? best->tiling : Tiling{};
  }

  Formula &formula;
  const Machine &machine;
};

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
    add("loop", tiling.sweep.getIndex(), tiling.block);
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
      if (!function.isDeclaration() && failed(tileFunction(function, *machine)))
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

  LogicalResult tileFunction(func::FuncOp function, const Machine &machine) {
    if (failed(Formula::verify(function)))
      return failure();
    Formula formula(function, typicalValues);
    std::vector<Candidate> found = TileSearch(formula, machine).run();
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
    for (auto [rank, candidate] : llvm::enumerate(found)) {
      KernelOp kernel = Lowering(formula, candidate.tiling).run().release();
      b.insert(kernel);
      kernel.setSymName((function.getName() + "_" + Twine(rank)).str());
      kernel.setCyclesAttr(b.getF64FloatAttr(candidate.estimate.cycles));
      kernel.setTripsAttr(b.getF64FloatAttr(candidate.estimate.trips));
      kernel.setIntervalAttr(b.getF64FloatAttr(candidate.estimate.interval));
      kernel.addToReport("tiles", describe(candidate, kernel));
    }
    function.eraseBody();
    function.setPrivate();
    return success();
  }

  llvm::StringMap<double> typicalValues;
};

} // namespace
} // namespace raddle
