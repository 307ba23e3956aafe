//===- Tiling.cpp - The choices that make one kernel ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tiling.h"

using namespace mlir;

namespace raddle::tile {

template <typename Item>
static int64_t findPlace(ArrayRef<Item> items, Item item) {
  return item ? llvm::find(items, item) - items.begin() : -1;
}

OwningOpRef<KernelOp> planKernel(Formula &formula, const Tiling &tiling) {
  func::FuncOp function = formula.function;
  OpBuilder b(function.getContext());
  const Arrangement &own = tiling.arrangement;
  const Tactics &tactics = tiling.tactics;
  auto kernel =
      KernelOp::create(b, function.getLoc(), (function.getName() + "_0").str(),
                       function.getName());
  kernel.setTarget(own.target->name);
  kernel.setTypicalAttr(formula.typical.toAttr(b.getContext()));
  kernel.setPlanAttr(b.getAttr<PlanAttr>(
      formula.regrouping, findPlace(formula.axes.getArrayRef(), tiling.row),
      findPlace(formula.axes.getArrayRef(), tiling.column),
      findPlace(ArrayRef(formula.loops), tiling.loop), tiling.otherLoops,
      tiling.subtiles, own.grid.rows, tiling.columns, own.grid.across,
      own.across, own.patch[0], own.patch[1], tiling.loopBlock, tiling.block,
      tiling.walksColumns, tiling.aligned, tiling.cacheBytes,
      tactics.persistence, tactics.cluster, tactics.residents,
      tactics.storesBoxes, tactics.polynomial));
  return kernel;
}

FailureOr<Tiling> readPlan(KernelOp kernel, Formula &formula) {
  PlanAttr plan = kernel.getPlanAttr();
  if (std::max(plan.getRow(), plan.getColumn()) >= std::ssize(formula.axes) ||
      plan.getLoop() >= std::ssize(formula.loops))
    return kernel.emitOpError(
        "plans for an index or a loop that its function lacks");
  auto getAxis = [&](int64_t place) {
    return place < 0 ? Value() : formula.axes[place];
  };
  const Architecture &target = kernel.getArchitecture();
  Tiling tiling = {
      .row = getAxis(plan.getRow()),
      .column = getAxis(plan.getColumn()),
      .loop = plan.getLoop() < 0 ? nullptr : formula.loops[plan.getLoop()],
      .otherLoops = plan.getOtherLoops(),
      .arrangement = {.target = &target,
                      .across = plan.getThreadsAcross(),
                      .patch = {plan.getPatchRows(), plan.getPatchColumns()},
                      .family = &formula.findFamily(target),
                      .grid = {plan.getRows(), plan.getWarpsAcross()}},
      .walksColumns = plan.getWalksColumns(),
      .aligned = plan.getAligned(),
      .subtiles = plan.getSubtiles(),
      .columns = plan.getColumns(),
      .loopBlock = plan.getLoopBlock(),
      .block = plan.getBlock(),
      .cacheBytes = plan.getCacheBytes(),
      .tactics = {plan.getPersistence(), plan.getCluster(), plan.getResidents(),
                  plan.getStoresBoxes(), plan.getPolynomial()}};
  int64_t quantum = tiling.arrangement.getQuantum();
  if (std::min({quantum, tiling.getRows(), tiling.columns, tiling.loopBlock,
                tiling.block, tiling.tactics.cluster,
                tiling.tactics.residents}) < 1 ||
      tiling.columns % quantum != 0)
    return kernel.emitOpError(
               "needs positive extents, and columns that are a multiple of ")
           << quantum;
  return tiling;
}

} // namespace raddle::tile
