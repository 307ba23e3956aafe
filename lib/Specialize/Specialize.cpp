//===- Specialize.cpp - Splits a scheduled kernel into roles --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "LoopWriter.h"
#include "Tile/Slice.h"
#include "raddle/Specialize/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/RegionUtils.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace raddle::tile;
using namespace raddle::pipe;

namespace raddle {

#define GEN_PASS_DEF_SPECIALIZEPASS
#include "raddle/Specialize/Passes.h.inc"

namespace {

/// For each pipelined loop. With fewer trips than stages, a prologue would
/// start trips that do not exist.
using MinTrips = DenseMap<Operation *, int64_t>;

/// What one role does of a kernel.
struct Part {
  Slice slice;
  llvm::MapVector<Operation *, Timetable> tables;
  /// Whether it makes the loads outside the pipelined loop.
  bool isLoader = false;
  /// The sums in tensor memory that it adds to, and those that it takes.
  SmallVector<AccumulatorOp> adds, takes;

  bool reads(LoadOp load) const { return slice.contains(load.getResult()); }
};

bool isRepeated(Operation *op) { return !isa<KernelOp>(op->getParentOp()); }

SmallVector<LoadOp> getSerialLoads(KernelOp kernel) {
  return llvm::filter_to_vector(kernel.collect<LoadOp>(), [](LoadOp load) {
    return !load->getParentOfType<LoopOp>();
  });
}

/// Whether ptxas is to leave the order around `product` as it is. In a long
/// chain, the overlap that it would find costs more registers than there are.
bool keepsOrder(ProductOp product) {
  constexpr size_t longChain = 8;
  return product.isAsync() && product->hasAttr(anewAttr) &&
         llvm::range_size(product->getBlock()->getOps<ProductOp>()) >=
             longChain * product->getParentOfType<KernelOp>().getNumSubtiles();
}

/// Whether `op` narrows a factor there that the next product does not take.
bool isHeldFactor(Operation *op) {
  if (!isa<arith::TruncFOp>(op) || op->use_empty() ||
      !llvm::all_of(op->getUsers(), [&](Operation *user) {
        return isa<ProductOp>(user) && user->getBlock() == op->getBlock() &&
               keepsOrder(cast<ProductOp>(user));
      }))
    return false;
  Operation *next = op;
  while (!isa<ProductOp>(next))
    next = next->getNextNode();
  return !llvm::is_contained(next->getOperands(), op->getResult(0));
}

/// Whether `op` joins a product there to earlier ones, and so frees its sum.
bool joinsProduct(Operation *op) {
  auto isOrdered = [](Value operand) {
    auto product = operand.getDefiningOp<ProductOp>();
    return product && keepsOrder(product);
  };
  return isa<arith::SelectOp>(op) &&
         llvm::any_of(op->getOperands(), isOrdered) &&
         llvm::all_of(op->getUsers(), llvm::IsaPred<arith::SelectOp>);
}

/// Copies a role's part in program order, and borrows each loaded tile from its
/// first use to its last. All roles go through the loads in the same order, so
/// none can wait for what another has yet to reach.
class RoleWriter {
public:
  RoleWriter(RoleOp role, const Part &part, const Rings &rings,
             const MinTrips &minTrips)
      : b(ImplicitLocOpBuilder::atBlockEnd(role.getLoc(), role.getBody())),
        part(part), rings(rings), minTrips(minTrips) {}

  void run(KernelOp kernel) {
    SmallVector<Action> actions;
    for (const Timetable &table : llvm::make_second_range(part.tables))
      llvm::append_range(actions, table.actions);
    for (const Action &action : actions)
      if (action.pass && action.pass->wraps)
        PassTurnOp::create(b, action.pass->number, nullptr);
    writeBlock(*kernel.getBody());
    for (const Action &action : actions)
      if (action.take && action.take->wraps)
        TakeTurnOp::create(b, action.take->number, nullptr);
  }

private:
  Value constant(int64_t value) {
    return arith::ConstantIntOp::create(b, value, 32);
  }

  void writeBlock(Block &block) {
    SmallVector<LoadOp> loads(block.getOps<LoadOp>());
    DenseMap<Operation *, SmallVector<LoadOp>> firstUses, lastUses;
    for (LoadOp load : loads) {
      SmallVector<Operation *> users;
      for (Operation *user : load->getUsers())
        if (isOwn(user))
          users.push_back(block.findAncestorOpInBlock(*user));
      if (users.empty())
        continue;
      auto [first, last] =
          std::ranges::minmax(users, std::mem_fn(&Operation::isBeforeInBlock));
      firstUses[first].push_back(load);
      lastUses[last].push_back(load);
    }

    for (Operation &op : block) {
      b.setLoc(op.getLoc());
      for (LoadOp load : firstUses.lookup(&op))
        borrow(load);
      if (part.slice.contains(&op))
        write(&op);
      if (isa<LoopOp>(op))
        handOverSums();
      for (LoadOp load : lastUses.lookup(&op))
        if (isRepeated(load))
          release(load);
    }
    for (LoadOp load : loads)
      if (isRepeated(load) && (part.isLoader || part.reads(load)))
        AdvanceOp::create(b, rings.at(load), constant(1));
    // A sum is read piece by piece, as its uses need it.
    for (AccumulatorOp sum : block.getOps<AccumulatorOp>()) {
      if (isRepeated(sum) && llvm::is_contained(part.takes, sum))
        ReleaseOp::create(b, rings.at(sum), constant(0), /*after_read=*/true,
                          false);
      if (isRepeated(sum) && part.slice.contains(sum.getOperation()))
        AdvanceOp::create(b, rings.at(sum), constant(1));
    }
  }

  template <typename Op = WaitOp>
  void borrow(Operation *source) {
    mapping.map(source->getResults(), Op::create(b, source->getResultTypes(),
                                                 rings.at(source), constant(0))
                                          .getResults());
  }

  void release(LoadOp load) {
    bool byThreads = false, byProducts = false;
    for (Operation *user : load->getUsers())
      if (isOwn(user)) {
        byProducts |= isa<MultiplyOp>(user);
        byThreads |= isa<ReadOp, UnpackOp>(user) ||
                     (isa<ProductOp>(user) &&
                      !cast<ProductOp>(user).getAtom().family->isAsync);
      }
    ReleaseOp::create(b, rings.at(load), constant(0), byThreads, byProducts);
  }

  void handOverSums() {
    for (AccumulatorOp sum : part.adds)
      CommitOp::create(b, rings.at(sum), constant(0));
    for (AccumulatorOp sum : part.takes)
      borrow(sum);
  }

  bool isOwn(Operation *op) const {
    auto step = op->getParentOfType<StepOp>();
    return part.slice.contains(op) ||
           (step && part.slice.contains(step.getOperation()));
  }

  void write(Operation *op) {
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](LoadOp load) {
          auto fill = FillOp::create(b, rings.at(load), constant(0), nullptr);
          auto inner = OpBuilder::atBlockEnd(&fill.getRegion().emplaceBlock());
          IRMapping local = mapping;
          YieldOp::create(inner, load.getLoc(),
                          inner.clone(*load, local)->getResults());
        })
        .Case([&](ProductOp product) {
          Value sum = runProduct(b, product, mapping);
          sum.getDefiningOp<RetireOp>().setAfterWork(keepsOrder(product));
          mapping.map(product.getResult(), sum);
        })
        .Case([&](AccumulatorOp sum) {
          if (llvm::is_contained(part.adds, sum))
            borrow<ClaimOp>(sum);
          else if (llvm::any_of(sum->getUsers(), llvm::IsaPred<DepositOp>))
            borrow<PeekOp>(sum);
        })
        .Case([&](LoopOp loop) {
          const auto *entry = part.tables.find(loop);
          LoopWriter(loop, entry->second, entry - part.tables.begin(), rings,
                     mapping, b)
              .write(minTrips.at(loop));
        })
        .Case([&](scf::ForOp loop) { writeSerialLoop(loop); })
        .Default([&](Operation *op) {
          Operation *copy = b.clone(*op, mapping);
          if (isHeldFactor(op) || joinsProduct(op))
            FinishOp::create(b, copy->getResult(0));
        });
  }

  void writeSerialLoop(scf::ForOp loop) {
    SmallVector<State> states;
    for (unsigned number : llvm::seq(loop.getNumResults()))
      if (part.slice.contains(loop.getResult(number)))
        states.push_back(getState(loop, number));
    auto lookUp = [&](OpOperand *State::*member) {
      return llvm::map_to_vector(states, [&](const State &state) {
        return mapping.lookup((state.*member)->get());
      });
    };
    auto copy = scf::ForOp::create(
        b, mapping.lookup(loop.getLowerBound()),
        mapping.lookup(loop.getUpperBound()), mapping.lookup(loop.getStep()),
        lookUp(&State::init), [](OpBuilder &, Location, Value, ValueRange) {});
    mapping.map(loop.getInductionVar(), copy.getInductionVar());
    for (auto [state, argument, result] :
         llvm::zip(states, copy.getRegionIterArgs(), copy.getResults())) {
      mapping.map(state.argument, argument);
      mapping.map(state.result, result);
    }
    b.setInsertionPointToStart(copy.getBody());
    writeBlock(*loop.getBody());
    scf::YieldOp::create(b, lookUp(&State::next));
    b.setInsertionPointAfter(copy);
  }

  ImplicitLocOpBuilder b;
  const Part &part;
  const Rings &rings;
  const MinTrips &minTrips;
  IRMapping mapping;
};

Rings createRings(KernelOp kernel, ArrayRef<Part> parts, OpBuilder &b) {
  Rings rings;
  auto create = [&](Operation *loader, int64_t depth, int64_t releases) {
    auto type = b.getType<RingType>(llvm::to_vector(loader->getResultTypes()));
    auto step = dyn_cast<StepOp>(loader);
    Value under = step ? rings.lookup(step.getUnderlying()) : nullptr;
    rings[loader] =
        RingOp::create(b, loader->getLoc(), type, depth, releases, under);
  };
  for (AccumulatorOp sum : kernel.collect<AccumulatorOp>())
    create(sum, sum.getDepth(), isRepeated(sum) ? 1 : 0);
  for (LoadOp load : getSerialLoads(kernel))
    create(load, load.getDepth(), llvm::count_if(parts, [&](const Part &part) {
             return isRepeated(load) && part.reads(load);
           }));
  SmallVector<StepOp> steps = kernel.collect<StepOp>();
  for (StepOp step : steps)
    if (step.fillsRing())
      create(step, step.getDepthAttr().getInt(),
             llvm::count_if(steps, [&](StepOp reader) {
               return reader.getSources().contains(step);
             }));
  return rings;
}

LogicalResult verifyScheduled(KernelOp kernel) {
  auto hasRole = [](StoreOp store) { return store.getRole().has_value(); };
  if (!kernel.getRegisters() ||
      !llvm::all_of(kernel.collect<StoreOp>(), hasRole))
    return kernel.emitOpError("has no roles; run -raddle-solve-schedule first");
  for (LoopOp loop : kernel.getLoops())
    if (failed(loop.verifySteps()) ||
        llvm::any_of(loop.getOps<StepOp>(), [](StepOp step) {
          return failed(step.verifyScheduled());
        }))
      return failure();
  return success();
}

void specialize(KernelOp kernel) {
  SmallVector<Operation *> originals(
      llvm::make_pointer_range(*kernel.getBody()));
  ArrayRef<int64_t> registers = kernel.getRegistersAttr();
  std::vector<Part> parts(registers.size());
  size_t numWide = 0;
  DenseMap<int64_t, Part *> owners;
  for (StoreOp store : kernel.collect<StoreOp>()) {
    size_t role = store.getRoleAttr().getInt();
    numWide = std::max(numWide, role + 1);
    parts[role].slice.addSubtile(kernel, store.getSubtile());
    owners[store.getSubtile()] = &parts[role];
  }
  Part &loader = parts[numWide < parts.size() ? numWide : 0];
  loader.isLoader = true;
  for (LoadOp load : getSerialLoads(kernel))
    loader.slice.add(load);

  MinTrips minTrips;
  int64_t numTurns = 0;
  for (LoopOp loop : kernel.getLoops()) {
    // The first trip sets a sum in tensor memory.
    int64_t &least = minTrips[loop] =
        kernel.collect<AccumulatorOp>().empty() ? 0 : 1;
    for (auto [part, table] :
         llvm::zip(parts, makeTimetables(loop, parts.size(), numTurns))) {
      part.tables[loop] = table;
      least = std::max(least, table.lastStage - table.firstStage);
      for (const Action &action : table.actions)
        part.slice.add(action.step);
    }
  }
  for (AccumulatorOp sum : kernel.collect<AccumulatorOp>()) {
    owners.at(sum.getSubtile())->takes.push_back(sum);
    owners.at(sum.getSubtile())->slice.add(sum);
    for (Operation *user : sum->getUsers())
      if (auto step = dyn_cast<StepOp>(user->getParentOp());
          step && step.getMultiply()) {
        Part &adder = parts[step.getRoleAttr().getInt()];
        adder.adds.push_back(sum);
        adder.slice.add(sum);
      }
  }

  auto b = OpBuilder::atBlockEnd(kernel.getBody());
  Rings rings = createRings(kernel, parts, b);
  for (auto [number, part] : llvm::enumerate(parts)) {
    auto role = RoleOp::create(b, kernel.getLoc(),
                               number < numWide
                                   ? kernel.getWarps()
                                   : kernel.getArchitecture().getLoaderWarps(),
                               registers[number]);
    role.getRegion().emplaceBlock();
    RoleWriter(role, part, rings, minTrips).run(kernel);
  }
  for (Operation *op : llvm::reverse(originals))
    op->erase();
  kernel.removeRegistersAttr();
}

struct SpecializePass : impl::SpecializePassBase<SpecializePass> {
  void runOnOperation() override {
    for (KernelOp kernel : getOperation().getOps<KernelOp>()) {
      if (failed(verifyScheduled(kernel)))
        return signalPassFailure();
      specialize(kernel);
    }
  }
};

} // namespace
} // namespace raddle
