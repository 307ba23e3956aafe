//===- LowerScans.cpp - Turns scans into calls of stages ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A scan's kernel stores what its readers need, and seldom the states. So a
// scan may run several times, for the readers that are ready and that suit one
// kernel.
//
//===----------------------------------------------------------------------===//

#include "Consumers.h"
#include "Pairing.h"
#include "mlir/Analysis/TopologicalSortUtils.h"
#include "raddle/Fuse/Passes.h"
#include "raddle/Normalize/Passes.h"
#include "raddle/Recurrence/Passes.h"
#include "raddle/Tile/Passes.h"

using namespace mlir;

namespace raddle::fuse {
#define GEN_PASS_DEF_LOWERSCANS
#include "raddle/Recurrence/Passes.h.inc"

/// Runs one scan for some of its readers. Returns whether any was ready.
static bool lowerSome(Expander &b, Methods &methods, bool storesAll) {
  for (alg::ScanOp scan : collect<alg::ScanOp>(b.func)) {
    if (!isReady(scan))
      continue;
    b.setLoc(scan.getLoc());
    Consumers consumers(b, scan, storesAll);
    if (consumers.getRecurrence().outputs.empty())
      continue;
    consumers.replace(methods.lower(consumers.getRecurrence()).tensors);
    return true;
  }
  return false;
}

namespace {
class LowerScans : public impl::LowerScansBase<LowerScans> {
public:
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    createPlanTilesPass()->getDependentDialects(registry);
  }

  void runOnOperation() override {
    if (failed(expandFormulas(getOperation(), target, machineFile, typical,
                              [&](Expander &b) { return lowerAll(b); })))
      signalPassFailure();
  }

private:
  LogicalResult lowerAll(Expander &b) {
    if (b.func.getOps<alg::ScanOp>().empty())
      return success();
    // States lack the axes of size 1, so no kernel would bind those.
    OpPassManager folding(func::FuncOp::getOperationName());
    folding.addPass(createFoldUnitIndices());
    if (failed(runPipeline(folding, b.func)))
      return failure();
    b.free = {};

    OpPassManager fusion(func::FuncOp::getOperationName());
    fusion.addPass(createSimplify());
    fusion.addPass(createLiftMasks());
    fusion.addPass(createLowerWholeReductions());
    fusion.addPass(createFormFma());
    auto finish = [&](func::FuncOp stage) {
      return runPipeline(fusion, stage);
    };
    SymbolTable symbols(getOperation());
    StageWriter writer(b, symbols, finish);
    Methods methods(b, writer);

    while (!b.func.getOps<alg::ScanOp>().empty()) {
      b.startAt(b.func.front().getTerminator());
      if (!lowerSome(b, methods, /*storesAll=*/false) &&
          !expandPairing(b, methods) &&
          !lowerSome(b, methods, /*storesAll=*/true))
        return b.func.emitError(
            "has scans that need each other; run -alg-order-states");
      if (writer.hasFailed)
        return failure();
      sortTopologically(&b.func.front());
      writer.eraseUnused();
      cleanUp(b.func);
    }
    return success();
  }
};
} // namespace
} // namespace raddle::fuse
