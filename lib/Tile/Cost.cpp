//===- Cost.cpp - What tile operations cost on a machine ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "raddle/Tile/Cost.h"

#include "Tile/TileOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace raddle::tile;

namespace raddle {

void Cost::add(const Cost &other, double times) {
  for (auto [mine, theirs] : llvm::zip(demand, other.demand))
    mine += theirs * times;
  stall += other.stall * times;
}

Unit Cost::getBusiestUnit() const {
  return static_cast<Unit>(llvm::max_element(demand) - demand.begin());
}

namespace {

/// Instructions per element.
struct Mix {
  double fma = 0, alu = 0, exponential = 0;
};

Mix getMix(Operation *op) {
  return llvm::TypeSwitch<Operation *, Mix>(op)
      .Case<arith::NegFOp, math::AbsFOp, arith::BitcastOp, BroadcastOp>(
          [](auto) { return Mix{}; })
      .Case<arith::AddFOp, arith::SubFOp, arith::MulFOp, math::FmaOp>(
          [](auto) { return Mix{.fma = 1}; })
      .Case<math::Exp2Op, math::Log2Op, math::RsqrtOp, math::SqrtOp>(
          [](auto) { return Mix{.exponential = 1}; })
      .Case<arith::DivFOp, math::LogOp, math::ExpOp>(
          [](auto) { return Mix{.fma = 2, .exponential = 1}; })
      .Case<math::TanhOp, math::ErfOp, math::SinOp, math::CosOp, math::PowFOp,
            arith::RemFOp>(
          [](auto) { return Mix{.fma = 10, .alu = 3, .exponential = 1}; })
      .Case([](arith::TruncFOp) { return Mix{.alu = 0.5}; })
      .Default([](Operation *op) {
        bool isWide = getElementTypeOrSelf(op->getResult(0)).isInteger(64);
        return Mix{.alu = isWide ? 2.0 : 1.0};
      });
}

class CostCounter {
public:
  explicit CostCounter(const Machine &machine) : machine(machine) {}

  void count(Operation *op) {
    llvm::TypeSwitch<Operation *>(op)
        .Case<LoadOp, ProductOp, ReadOp, ReduceOp, GatherOp, StoreOp,
              scf::ForOp>([&](auto concrete) { countOne(concrete); })
        .Case<LoopOp, MaskOp>([](auto) {})
        .Default([&](Operation *op) {
          if (op->getNumResults() == 1)
            run(getMix(op), countElements(op->getResult(0).getType()));
        });
  }

  Cost cost;

private:
  static double countElements(Type type) {
    return static_cast<double>(
        isRegisterTile(type) ? getLayout(type).getNumRegisters() : 1);
  }

  void use(Unit unit, double work) {
    cost[unit] += work / machine.getRate(unit);
  }

  /// Every thread of the role runs `count` instructions on `unit`.
  void run(Unit unit, double count) {
    use(unit, count * warpgroupThreads);
    if (unit != Unit::Issue)
      use(Unit::Issue, count * warpgroupThreads);
  }

  void run(Mix mix, double elements) {
    run(Unit::Fma, mix.fma * elements);
    run(Unit::Alu, mix.alu * elements);
    run(Unit::Exponential, mix.exponential * elements);
    // A few elements cannot hide the latency of the instruction before.
    if (mix.fma + mix.alu + mix.exponential > 0)
      cost.stall +=
          std::max(0.0, static_cast<double>(machine.latencies.arithmetic) -
                            elements) /
          2;
  }

  void countOne(LoadOp load) {
    SharedLayout layout = load.getType().getLayout();
    auto bytes = static_cast<double>(load.getType().getBytes());
    use(Unit::Shared, bytes);
    // A request for less than 64 bytes takes as long as one for 64.
    use(Unit::L2, layout.swizzle < 64 ? 2 * bytes : bytes);
    cost.stall += static_cast<double>(layout.getNumSlabs() *
                                      machine.issueCycles.copyInstruction);
  }

  void countOne(ProductOp product) {
    auto [rows, columns] = getShape(product.getType());
    int64_t depth = product.getDepth();
    bool lhsIsShared = isa<SharedType>(product.getLhs().getType());
    use(Unit::Tensor, static_cast<double>(2 * rows * columns * depth));
    use(Unit::Shared,
        static_cast<double>(((lhsIsShared ? rows : 0) + columns) * depth *
                            product.getRhs().getType().getElementBytes()));
    int64_t instructions = depth / productDepth;
    cost[Unit::Issue] += static_cast<double>(
        instructions * machine.issueCycles.productInstruction);
  }

  void countOne(ReadOp read) {
    auto registers = static_cast<double>(countRegisters(read.getType()));
    use(Unit::Shared, registers * 4 * warpgroupThreads);
    run(Unit::Issue, registers / 2);
    cost.stall += static_cast<double>(machine.latencies.shared);
  }

  void countOne(ReduceOp reduce) {
    const RegisterLayout &source = getLayout(reduce.getSource().getType());
    auto shuffles = static_cast<double>(
        source.getButterfly(reduce.getResultLayout()).size());
    double results = countElements(reduce.getType());
    run(reduce.getKind() == Combiner::Sum ? Unit::Fma : Unit::Alu,
        countElements(reduce.getSource().getType()) + (shuffles - 1) * results);
    run(Unit::Shuffle, shuffles * results);
    cost.stall += shuffles * static_cast<double>(machine.latencies.shuffle);
  }

  void moveGlobal(Type type) {
    auto [rows, columns] = getShape(type);
    // Each instruction touches a 32-byte sector for 8 columns of a row.
    use(Unit::L2,
        static_cast<double>(rows * llvm::divideCeilSigned(columns, 8)) * 32);
    run(Unit::Alu, 2 * countElements(type));
  }

  void countOne(GatherOp gather) {
    moveGlobal(gather.getType());
    if (!std::exchange(waitsForMemory, true))
      cost.stall += static_cast<double>(machine.latencies.loadMin);
  }

  void countOne(StoreOp store) { moveGlobal(store.getValue().getType()); }

  void countOne(scf::ForOp loop) {
    auto trips = loop->getAttrOfType<FloatAttr>(typicalTripsAttr);
    cost.add(estimateCost(*loop.getBody(), machine),
             trips ? trips.getValueAsDouble() : 1);
  }

  const Machine &machine;
  bool waitsForMemory = false;
};

} // namespace

SmallVector<Operation *> getInteriorOps(Block &block) {
  SmallVector<Operation *> ops;
  DenseSet<Value> needed;
  for (Operation &op : llvm::reverse(block)) {
    if (op.getNumResults() > 0 && llvm::none_of(op.getResults(), [&](Value v) {
          return needed.contains(v);
        }))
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

Cost estimateCost(Block &block, const Machine &machine) {
  CostCounter counter(machine);
  for (Operation *op : getInteriorOps(block))
    counter.count(op);
  return counter.cost;
}

int64_t getRingCapacity(Operation *kernel, const Machine &machine) {
  // The barriers take one aligned piece.
  int64_t bytes = machine.sharedBytes - SharedLayout::alignment;
  for (LoadOp load : cast<KernelOp>(kernel).getOps<LoadOp>())
    bytes -= load.getType().getLayout().getFootprint();
  return bytes;
}

} // namespace raddle
