//===- Interior.cpp - What the trips without masks run --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tile/Slice.h"
#include "raddle/Cost/Cost.h"

using namespace mlir;
using namespace raddle::tile;

namespace raddle {

bool isFetchedAhead(Operation *op) {
  constexpr int64_t mostRegisters = 32;
  auto loop = dyn_cast<LoopOp>(op->getParentOp());
  auto gather = dyn_cast<GatherOp>(op);
  if (!gather || !loop || countRegisters(gather.getType()) > mostRegisters)
    return gather && gather.getEarly();
  if (!llvm::is_contained(getInteriorOps(*loop.getBody()), op))
    return false;
  SetVector<Value> inputs = getInputs(op);
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows.
  for (size_t next = 0; next < inputs.size(); ++next) {
    Operation *source = inputs[next].getDefiningOp();
    if (loop.getVariable(inputs[next]) != inputs[next])
      return false;
    if (!source || source->getParentOp() != loop)
      continue;
    if (isa<GatherOp, LoadOp, ProductOp, MultiplyOp>(source))
      return false;
    inputs.set_union(getInputs(source));
  }
  return true;
}

SmallVector<Operation *> getInteriorOps(Block &block) {
  SmallVector<Operation *> ops;
  DenseSet<Value> needed;
  for (Operation &op : llvm::reverse(block)) {
    // A ring is filled on every trip.
    if (op.getNumResults() > 0 && !isLoop(&op) && !isa<LoadOp>(op) &&
        llvm::none_of(op.getResults(),
                      [&](Value v) { return needed.contains(v); }))
      continue;
    ops.push_back(&op);
    if (auto mask = dyn_cast<MaskOp>(op))
      needed.insert(mask.getValue());
    else if (auto load = dyn_cast<LoadOp>(op))
      needed.insert_range(load.getOrigin());
    else
      op.walk(
          [&](Operation *inner) { needed.insert_range(inner->getOperands()); });
  }
  std::ranges::reverse(ops);
  return ops;
}

int64_t countMaskRegisters(Block &block,
                           function_ref<bool(Operation *)> isOwn) {
  SmallVector<Operation *> interior = getInteriorOps(block);
  int64_t values = 0;
  for (GatherOp gather : block.getOps<GatherOp>())
    if (!llvm::is_contained(interior, gather) && (!isOwn || isOwn(gather)))
      values += countRegisters(gather.getType());
  // They are held beside their flags and their addresses.
  return values * 9 / 4;
}

} // namespace raddle
