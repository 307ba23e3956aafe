//===- ShareLoads.cpp - One copy for the blocks of a cluster --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tile/Slice.h"
#include "Transforms.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "raddle/Tile/Passes.h"

using namespace mlir;

namespace raddle::tile {

/// Marks the loop's loads that all blocks of a cluster make, on the same trips.
static void markMulticasts(KernelOp kernel, LoopOp loop) {
  // A loader that scrubs waits for its own copies, on a barrier of its own.
  if (llvm::any_of(loop.getOps<LoadOp>(),
                   [](LoadOp load) { return load.getSuspect(); }))
    return;
  SmallVector<RankOp> ranks = kernel.collect<RankOp>();
  for (LoadOp load : loop.getOps<LoadOp>()) {
    Slice needs;
    needs.add(load);
    load.setMulticast(
        !load.getBoxRows() &&
        llvm::none_of(ranks, [&](Value rank) { return needs.contains(rank); }));
  }
}

/// Whether only the tensor cores read the tile, and all as they do in `use`.
static bool isOnlyFactor(OpOperand &use) {
  auto first = cast<MultiplyOp>(use.getOwner());
  return llvm::all_of(use.get().getUses(), [&](OpOperand &other) {
    auto multiply = dyn_cast<MultiplyOp>(other.getOwner());
    return multiply && other.getOperandNumber() == use.getOperandNumber() &&
           (multiply.getLhs() == use.get() ||
            multiply.getRhsTransposed() == first.getRhsTransposed());
  });
}

/// Has each block of a cluster load only half of the right factors that both
/// need. Returns false if some product cannot be shared.
static bool pairBlocks(KernelOp kernel) {
  SmallVector<MultiplyOp> products = kernel.collect<MultiplyOp>();
  if (products.empty())
    return true;
  llvm::MapVector<LoadOp, bool> halved;
  for (MultiplyOp product : products) {
    auto lhs = product.getLhs().getDefiningOp<LoadOp>();
    auto rhs = product.getRhs().getDefiningOp<LoadOp>();
    if (!rhs || !rhs.getMulticast() || (lhs && lhs.getSuspect()) ||
        !isOnlyFactor(product.getLhsMutable()) ||
        !isOnlyFactor(product.getRhsMutable()))
      return false;
    halved[rhs] = product.getRhsTransposed();
  }
  kernel.setPaired(true);
  for (auto [load, byRows] : halved) {
    ImplicitLocOpBuilder b(load.getLoc(), load);
    Point shape = load.getType().getShape(false);
    int64_t half = shape[byRows ? 0 : 1] /= 2;
    OpOperand &first =
        load.getOriginMutable()[byRows ? load.getRowAxis()
                                       : load.getOrigin().size() - 1];
    Value rank = RankOp::create(b);
    Value offset = arith::MulIOp::create(
        b, rank,
        arith::ConstantIntOp::create(
            b, byRows ? half * load.getRowStep() : half, 32));
    first.set(arith::AddIOp::create(b, first.get(), offset));
    load.setMulticast(false);
    load.getResult().setType(b.getType<SharedType>(
        shape[0], shape[1], load.getType().getElementType()));
  }
  return true;
}

LogicalResult shareLoads(KernelOp kernel) {
  if (kernel.getCluster() == 1)
    return success();
  for (LoopOp loop : kernel.getLoops())
    markMulticasts(kernel, loop);
  return success(pairBlocks(kernel));
}

} // namespace raddle::tile

namespace raddle {
#define GEN_PASS_DEF_SHARELOADSPASS
#include "raddle/Tile/Passes.h.inc"

namespace {
struct ShareLoadsPass : impl::ShareLoadsPassBase<ShareLoadsPass> {
  void runOnOperation() override {
    if (succeeded(tile::shareLoads(getOperation())))
      return;
    getOperation().emitOpError(
        "is in a cluster, but its blocks cannot multiply as a pair");
    signalPassFailure();
  }
};
} // namespace
} // namespace raddle
