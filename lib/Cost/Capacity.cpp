//===- Capacity.cpp - Whether a kernel fits a multiprocessor --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Capacity.h"

#include "raddle/Cost/Cost.h"

using namespace mlir;
using namespace raddle::tile;

namespace raddle {

int64_t countSlotBytes(Operation *loop) {
  int64_t bytes = 0;
  for (Operation &op : *cast<LoopOp>(loop).getBody())
    for (Type type : op.getResultTypes())
      if (auto tile = dyn_cast<SharedType>(type))
        bytes += tile.getFootprint(getArchitecture(loop));
  return bytes;
}

int64_t getRingCapacity(Operation *kernel, const Machine &machine) {
  // The barriers, and a word for each warp to share, take one aligned piece.
  const Architecture &target = *machine.target;
  int64_t bytes = machine.sharedBytes;
  if (target.copy.isBulk || cast<KernelOp>(kernel).getLoops().empty())
    bytes -= SharedLayout::alignment;
  auto storesBoxes = [](StoreOp store) { return !store.getOrigin().empty(); };
  if (auto own = cast<KernelOp>(kernel);
      llvm::any_of(own.collect<StoreOp>(), storesBoxes))
    bytes -= own.getNumSubtiles() * warpgroupWarps * outboxBytes;
  llvm::SmallDenseMap<int64_t, int64_t> staged;
  kernel->walk([&](Operation *op) {
    if (auto load = dyn_cast<LoadOp>(op);
        load && !op->getParentOfType<LoopOp>())
      bytes -= load.getDepth() * load.getType().getFootprint(target);
    if (auto product = dyn_cast<ProductOp>(op); product && product.getStaging())
      staged[*product.getStaging()] =
          std::max(staged[*product.getStaging()],
                   product.getRhsTile().getFootprint(target));
    if (auto keep = dyn_cast<KeepOp>(op))
      bytes -= keep.getSlots() * countSharedBytes(keep.getValue().getType());
  });
  return bytes - llvm::sum_of(staged.values());
}

int64_t getTensorCapacity(Operation *op) {
  auto kernel = cast<KernelOp>(op);
  int64_t columns = kernel.getArchitecture().tensorColumns;
  for (AccumulatorOp sum : kernel.collect<AccumulatorOp>())
    columns -= sum.getDepth() * sum.getType().getTensorColumns();
  return columns;
}

bool fitsRegisters(KernelOp kernel, int64_t registers, const Machine &machine) {
  int64_t wide = kernel.getNumSubtiles() * kernel.getWarps() / warpgroupWarps;
  // A loading role is worth having if it costs few registers. Without a
  // pipelined loop there is always one.
  bool hasLoader =
      (machine.target->tradesRegisters || kernel.getLoops().empty()) &&
      !kernel.collect<LoadOp>().empty();
  return registers <= machine.getWideRegisters(wide, hasLoader) &&
         countEntryRegisters(kernel) <=
             machine.getEntryRegisters(wide + (hasLoader ? 1 : 0));
}

bool fitsTensorMemory(KernelOp kernel, LoopOp loop) {
  SmallVector<int64_t> sizes;
  for (Operation &op : *loop.getBody())
    if (op.getNumResults() > 0 && isTensorTile(op.getResultTypes()[0]))
      sizes.push_back(
          cast<SharedType>(op.getResultTypes()[0]).getTensorColumns());
  llvm::sort(sizes, std::greater());
  int64_t left = getTensorCapacity(kernel);
  for (size_t place = 0; place < sizes.size(); place += 2)
    left -= sizes[place];
  return left >= 0;
}

} // namespace raddle
