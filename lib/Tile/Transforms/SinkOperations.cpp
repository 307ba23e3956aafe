//===- SinkOperations.cpp - Computes values where they are used -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tile/Slice.h"
#include "Transforms.h"
#include "raddle/Tile/Passes.h"

using namespace mlir;

namespace raddle::tile {

/// Moves each operation down to its first use, so that nothing of an epilogue
/// is held in registers across a loop.
static void sink(Block &block) {
  SmallVector<Operation *> ops(llvm::make_pointer_range(block));
  DenseMap<Operation *, size_t> anchors;
  size_t nextStore = ops.size();
  // An operation goes with the first that stays and needs it, and those that go
  // to one place keep their order.
  for (size_t place = ops.size(); place-- > 0;) {
    Operation *op = ops[place];
    for (Region &region : op->getRegions())
      for (Block &inner : region)
        sink(inner);
    size_t anchor = place;
    // A trip's adds come last, when its own products need no more registers.
    if (isa<StoreOp>(op) && isa<LoopOp>(op->getParentOp()))
      anchor = ops.size() - 1;
    if (op->getNumResults() > 0 && !isLoop(op)) {
      anchor = ops.size();
      for (Operation *user : op->getUsers())
        anchor =
            std::min(anchor, anchors.at(block.findAncestorOpInBlock(*user)));
      // An accumulator is tested before it is stored, and so is then free.
      auto gather = dyn_cast<GatherOp>(op);
      if (anchor < ops.size() &&
          (isa<IfAnyOp>(ops[anchor]) ||
           (gather && (gather.getOverwritten() || gather.getBatched()))))
        anchor = std::min(anchor, nextStore);
    }
    if (isa<StoreOp>(op))
      nextStore = anchor;
    if (anchor == ops.size())
      std::exchange(ops[place], nullptr)->erase();
    else
      anchors[op] = anchor;
  }
  for (Operation *op : ops)
    if (op && ops[anchors.at(op)] != op)
      op->moveBefore(ops[anchors.at(op)]);
}

void sinkOperations(KernelOp kernel) { sink(*kernel.getBody()); }

} // namespace raddle::tile

namespace raddle {
#define GEN_PASS_DEF_SINKOPERATIONSPASS
#include "raddle/Tile/Passes.h.inc"

namespace {
struct SinkOperationsPass : impl::SinkOperationsPassBase<SinkOperationsPass> {
  void runOnOperation() override { tile::sinkOperations(getOperation()); }
};
} // namespace
} // namespace raddle
