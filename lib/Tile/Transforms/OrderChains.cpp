//===- OrderChains.cpp - Orders the products of a step --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// As in Sethi and Ullman's order for trees, the longest chain of products
// behind each op goes first, so that little else is held across it.
//
//===----------------------------------------------------------------------===//

#include "Tile/Slice.h"
#include "Transforms.h"
#include "raddle/Tile/Passes.h"

using namespace mlir;

namespace raddle::tile {
namespace {
class ChainOrder {
public:
  explicit ChainOrder(Block &block) : block(block) {
    for (Operation &op : block.without_terminator()) {
      SmallVector<Operation *> sources = findSources(&op);
      int behind = sources.empty() ? 0 : depths.at(sources.front());
      depths[&op] = behind + (isa<ProductOp>(op) ? 1 : 0);
    }
  }

  void run() {
    SmallVector<Operation *> all(
        llvm::make_pointer_range(block.without_terminator()));
    // Small reads go first, to be in flight together.
    for (Operation *op : all)
      if (isa<GatherOp>(op) && countRegisters(op->getResult(0).getType()) <= 2)
        place(op);
    for (Operation *op : all)
      if (op->use_empty())
        place(op);
    // A state is updated in place, so last.
    for (Value next : block.getTerminator()->getOperands())
      place(next.getDefiningOp());
  }

private:
  /// The ops of the block that `op` takes, the deepest first.
  SmallVector<Operation *> findSources(Operation *op) {
    SmallVector<Operation *> sources;
    for (Value input : getInputs(op))
      if (depths.contains(input.getDefiningOp()))
        sources.push_back(input.getDefiningOp());
    llvm::stable_sort(sources, [&](Operation *x, Operation *y) {
      return depths.at(x) > depths.at(y);
    });
    return sources;
  }

  /// Places the products behind `op`. Arithmetic waits for its user, unless it
  /// frees registers or is held anyway.
  void prepare(Operation *op) {
    if (isa<ProductOp, PrefixOp>(op) ||
        (depths.at(op) > 0 && !op->hasOneUse()) ||
        (isa<arith::TruncFOp>(op) && op->getOperand(0).hasOneUse()))
      place(op);
    else if (prepared.insert(op).second)
      llvm::for_each(findSources(op), [&](Operation *x) { prepare(x); });
  }

  void place(Operation *op) {
    if (!depths.contains(op) || !placed.insert(op).second)
      return;
    SmallVector<Operation *> sources = findSources(op);
    llvm::for_each(sources, [&](Operation *x) { prepare(x); });
    llvm::for_each(sources, [&](Operation *x) { place(x); });
    op->moveBefore(block.getTerminator());
  }

  Block &block;
  /// The longest chain of products that ends in each op.
  DenseMap<Operation *, int> depths;
  DenseSet<Operation *> prepared, placed;
};
} // namespace

void orderChains(KernelOp kernel) {
  for (scf::ForOp loop : kernel.collect<scf::ForOp>())
    if (loop->hasAttr(stepsAttr) && !loop.getOps<ProductOp>().empty())
      ChainOrder(*loop.getBody()).run();
}

} // namespace raddle::tile

namespace raddle {
#define GEN_PASS_DEF_ORDERCHAINSPASS
#include "raddle/Tile/Passes.h.inc"

namespace {
struct OrderChainsPass : impl::OrderChainsPassBase<OrderChainsPass> {
  void runOnOperation() override { tile::orderChains(getOperation()); }
};
} // namespace
} // namespace raddle
