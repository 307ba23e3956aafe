//===- RegisterUse.cpp - Counts the registers that a sub-tile holds -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Element-wise operations run a few elements at a time, so a tile counts only
// where it is whole: at a product, a reduction, a loop or a memory access.
//
//===----------------------------------------------------------------------===//

#include "raddle/Cost/Cost.h"

#include "Tile/Slice.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace raddle::tile;

namespace raddle {
namespace {

using Live = DenseSet<Value>;

/// Flags, addresses and repeated values are recomputed where they are used.
int64_t countHeld(Value value) {
  Type type = value.getType();
  if (!isRegisterTile(type) ||
      isa_and_present<BroadcastOp, IotaOp, PatternOp, arith::ConstantOp>(
          value.getDefiningOp()))
    return 0;
  Operation *op = value.getDefiningOp();
  bool isComputed = op && !isLoop(op) && !isa<GatherOp, ProductOp, ReadOp>(op);
  return isComputed && getShape(type)[1] > 1 &&
                 isa<IntegerType>(getElementTypeOrSelf(type))
             ? 0
             : countRegisters(type);
}

int64_t countHeld(const Live &live) {
  int64_t count = 0;
  for (Value value : live)
    count += countHeld(value);
  return count;
}

class RegisterCounter {
public:
  RegisterCounter(KernelOp kernel, int64_t subtile)
      : subtiles(kernel.getNumSubtiles()),
        streamsGathers(!kernel.collect<ProductOp>().empty() ||
                       !kernel.collect<MultiplyOp>().empty()) {
    slice.addSubtile(kernel, subtile);
    visit(*kernel.getBody(), {});
  }

  RegisterUse use;

private:
  void measure(const Live &live, int64_t scratch = 0) {
    use.peak =
        std::max(use.peak, countHeld(live) + scratch + forMasks + forLoads);
  }

  void add(Value value, Live &live) {
    while (isa_and_present<BroadcastOp, arith::ExtSIOp, arith::TruncIOp>(
        value.getDefiningOp()))
      value = value.getDefiningOp()->getOperand(0);
    live.insert(value);
  }

  /// `live` is what is needed at the end of the block.
  void visit(Block &block, Live live) {
    for (Operation &op : llvm::reverse(block)) {
      if (!slice.contains(&op))
        continue;
      if (isa<ReduceOp, PrefixOp, ProductOp, IfAnyOp>(op) ||
          (isa<GatherOp>(op) && !streamsGathers))
        measure(live);
      for (Value result : op.getResults())
        live.erase(result);
      if (isLoop(&op)) {
        visitLoop(&op, live);
        continue;
      }
      for (Value input : getInputs(&op))
        add(input, live);
      if (auto deposit = dyn_cast<DepositOp>(op);
          isa<StoreOp>(op) || (deposit && isTensorTile(deposit.getType(0))))
        measure(live);
      if (auto product = dyn_cast<ProductOp>(op)) {
        Live during = live;
        // A staged factor has left its registers by then.
        if (product.getStaging() && product.getRhs().hasOneUse() &&
            product.isAsync()) {
          measure(live);
          during.erase(product.getRhs());
        }
        during.insert(product.getAccumulator() ? product.getAccumulator()
                                               : product.getResult());
        measure(during, countFragmentRegisters(product));
      }
    }
  }

  void visitLoop(Operation *loop, Live &live) {
    Region &region = loop->getRegion(0);
    region.walk([&](Operation *op) {
      if (slice.contains(op))
        for (Value operand : op->getOperands())
          if (!region.isAncestor(operand.getParentRegion()) &&
              slice.contains(operand))
            add(operand, live);
    });
    // A slice takes steps whole. The reserve covers what they need for each
    // row.
    for (StepOp step : region.getOps<StepOp>())
      for (Value input : step.getInputs())
        if (slice.contains(step.getOperation()) &&
            !region.isAncestor(input.getParentRegion()) &&
            getShape(input.getType())[1] > 1)
          add(input, live);
    if (isa<LoopOp>(loop))
      use.resident[loop] = countHeld(live);
    Live atEnd = live;
    for (unsigned number : llvm::seq(loop->getNumResults()))
      if (State state = getState(loop, number); slice.contains(state.result)) {
        add(state.next->get(), atEnd);
        add(state.init->get(), live);
      }
    measure(atEnd);
    llvm::SaveAndRestore outer(forMasks);
    // Roles divide the loads among them.
    llvm::SaveAndRestore outerLoads(forLoads);
    for (LoadOp load : region.getOps<LoadOp>())
      forLoads += countTransitRegisters(load) / subtiles;
    if (isa<LoopOp>(loop))
      forMasks = countMaskRegisters(
          region.front(), [&](Operation *op) { return slice.contains(op); });
    visit(region.front(), atEnd);
  }

  Slice slice;
  int64_t subtiles, forMasks = 0, forLoads = 0;
  /// Beside an accumulator there is no room to have a whole tile in flight.
  bool streamsGathers;
};

} // namespace

RegisterUse estimateRegisters(Operation *kernel, int64_t subtile) {
  return RegisterCounter(cast<KernelOp>(kernel), subtile).use;
}

int64_t countFragmentRegisters(Operation *op) {
  constexpr int64_t perFragment = vectorBytes / 4, streamed = 4;
  auto product = cast<ProductOp>(op);
  const ProductAtom &atom = product.getAtom();
  const RegisterLayout &layout = getLayout(product.getType());
  if (atom.family->isAsync)
    return 0;
  if (!atom.family->usesTensorCores())
    return perFragment * (streamed + layout.collapse(1).getNumRegisters());
  bool readsBoth = isa<SharedType>(product.getLhs().getType());
  auto [down, across] = atom.family->getBlocks(layout).value_or(Point());
  // One step's fragments of the left factor stay, and the next are on the way.
  if (atom.family->fragments == ProductFamily::OfWarps)
    return perFragment * (streamed + (readsBoth ? 2 * down : 0));
  // The fragments of the shorter side stay, and the others pass by.
  bool isLong = product.getDepth() > atom.getDepth();
  return perFragment *
         (streamed +
          (readsBoth ? std::min(down, across) * (isLong ? 2 : 1) : streamed));
}

int64_t countTransitRegisters(Operation *op) {
  auto load = cast<LoadOp>(op);
  const Architecture &target = getArchitecture(op);
  return load.passesThroughRegisters() ? load.getType().getFootprint(target) /
                                             (4 * warpgroupWarps * target.lanes)
                                       : 0;
}

int64_t limitRegisters(int64_t estimated) {
  return std::max<int64_t>(llvm::divideCeilSigned(estimated * 3 / 2, 8) * 8,
                           64);
}

int64_t countEntryRegisters(Operation *kernel) {
  constexpr int64_t besideAccumulator = 32;
  int64_t most = 0;
  kernel->walk([&](ProductOp product) {
    if (product.isAsync())
      most =
          std::max(most, countRegisters(product.getType()) + besideAccumulator);
  });
  return most;
}

} // namespace raddle
