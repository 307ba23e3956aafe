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
      Weight behind;
      for (Operation *source : findSources(&op)) {
        behind.depth = std::max(behind.depth, weights.at(source).depth);
        behind.products += weights.at(source).products;
      }
      int own = isa<ProductOp>(op) ? 1 : 0;
      weights[&op] = {behind.depth + own, behind.products + own};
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
  /// The products that end in an op: the longest chain, and those of its tree.
  struct Weight {
    auto operator<=>(const Weight &) const = default;

    int depth = 0;
    double products = 0;
  };

  /// The ops of the block that `op` takes, the heaviest first.
  SmallVector<Operation *> findSources(Operation *op) {
    SmallVector<Operation *> sources;
    for (Value input : getInputs(op))
      if (weights.contains(input.getDefiningOp()))
        sources.push_back(input.getDefiningOp());
    std::ranges::stable_sort(sources, [&](Operation *x, Operation *y) {
      return weights.at(x) > weights.at(y);
    });
    return sources;
  }

  bool followsProduct(Operation *op) { return weights.at(op).depth > 0; }

  /// Whether it is held anyway, or frees registers.
  bool isUrgent(Operation *op) {
    auto isFreed = [&](Operation *source) {
      return followsProduct(source) && source->hasOneUse();
    };
    return isa<ProductOp, PrefixOp>(op) ||
           (followsProduct(op) && !op->hasOneUse()) ||
           (isa<arith::TruncFOp>(op) && op->getOperand(0).hasOneUse()) ||
           llvm::count_if(findSources(op), isFreed) > 1;
  }

  /// Places the products behind `op`. Other arithmetic waits for its user.
  void prepare(Operation *op) {
    if (isUrgent(op))
      place(op);
    else if (prepared.insert(op).second)
      llvm::for_each(findSources(op), [&](Operation *x) { prepare(x); });
  }

  void place(Operation *op) {
    constexpr int64_t mostHeld = 32;
    if (!weights.contains(op) || placed.contains(op))
      return;
    SmallVector<Operation *> sources = findSources(op);
    llvm::for_each(sources, [&](Operation *x) { prepare(x); });
    llvm::for_each(sources, [&](Operation *x) { place(x); });
    if (!placed.insert(op).second)
      return;
    op->moveBefore(block.getTerminator());
    if (followsProduct(op) && op->getNumResults() == 1 && !op->hasOneUse() &&
        countRegisters(op->getResult(0).getType()) > mostHeld)
      placeUsers(op);
  }

  /// Places all that follows from `op` and waits for no other product.
  void placeUsers(Operation *op) {
    for (Operation *user : llvm::to_vector(op->getUsers()))
      if (weights.contains(user) && !waitsForProduct(user) &&
          followed.insert(user).second) {
        place(user);
        placeUsers(user);
      }
  }

  bool waitsForProduct(Operation *op) {
    return llvm::any_of(findSources(op), [&](Operation *x) {
      return followsProduct(x) && !placed.contains(x) &&
             (isa<ProductOp>(x) || waitsForProduct(x));
    });
  }

  Block &block;
  DenseMap<Operation *, Weight> weights;
  DenseSet<Operation *> prepared, placed, followed;
};
} // namespace

/// Has each user of a tile that many scale read it from shared memory again,
/// since no role has the registers to hold it.
static void repeatReads(Block &block) {
  constexpr unsigned mostUsers = 2;
  for (auto wide : llvm::to_vector(block.getOps<arith::ExtFOp>())) {
    auto read = wide.getIn().getDefiningOp<ReadOp>();
    if (!read || !wide.getResult().hasNUsesOrMore(mostUsers + 1))
      continue;
    for (OpOperand &use :
         llvm::make_early_inc_range(llvm::drop_begin(wide->getUses()))) {
      OpBuilder b(use.getOwner());
      Operation *again = b.clone(*read), *own = b.clone(*wide);
      own->setOperand(0, again->getResult(0));
      use.set(own->getResult(0));
    }
  }
}

/// Sub-tiles must not share tiles, or the later ones would lose their order.
static void keepApart(Block &block) {
  constexpr int64_t fewestRegisters = 8;
  for (auto [number, op] : llvm::enumerate(block))
    if (op.getNumResults() == 1 && isRegisterTile(op.getResult(0).getType()) &&
        countRegisters(op.getResult(0).getType()) >= fewestRegisters)
      op.setAttr(anewAttr, Builder(&op).getI64IntegerAttr(number));
}

void orderChains(KernelOp kernel) {
  for (scf::ForOp loop : kernel.collect<scf::ForOp>())
    if (loop->hasAttr(stepsAttr) && !loop.getOps<ProductOp>().empty()) {
      repeatReads(*loop.getBody());
      ChainOrder(*loop.getBody()).run();
      keepApart(*loop.getBody());
    }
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
