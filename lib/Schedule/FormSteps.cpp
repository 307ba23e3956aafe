//===- FormSteps.cpp - Groups a loop's operations into steps --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tile/Slice.h"
#include "Tile/TileOps.h"
#include "raddle/Cost/Cost.h"
#include "raddle/Schedule/Passes.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

#include <deque>

using namespace mlir;
using namespace raddle::tile;

namespace raddle {

#define GEN_PASS_DEF_FORMSTEPSPASS
#include "raddle/Schedule/Passes.h.inc"

namespace {

/// The least depth of a group that waits for a deposit, and so for the other
/// sub-tiles too.
constexpr int afterDeposits = 1 << 20;

struct Group {
  int64_t subtile = 0;
  /// Every input comes from a group of less depth.
  int depth = 0;
  StringRef kind;
  SmallVector<Operation *> ops;
  SetVector<Value> exported;
};

/// Whether `op` reads a tile from tensor memory that must be whole in registers
/// anyway. In a step of its own, it frees the slot soonest.
bool isWholeRead(Operation *op) {
  if (!isa<ReadOp>(op) || !isTensorTile(op->getOperand(0).getType()))
    return false;
  SetVector<Operation *> users(op->user_begin(), op->user_end());
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows.
  for (size_t next = 0; next < users.size(); ++next)
    if (!isa<DepositOp>(users[next]))
      users.insert_range(users[next]->getUsers());
  return llvm::any_of(users, llvm::IsaPred<ReduceOp>);
}

/// The `tile.unpack` that `op` only masks, or null. In a step of its own, the
/// mask would copy the tile on every trip.
Operation *findMaskedUnpack(Operation *op) {
  auto mask = dyn_cast<MaskOp>(op);
  return mask && mask.getValue().hasOneUse()
             ? mask.getValue().getDefiningOp<UnpackOp>()
             : nullptr;
}

/// Sorts one sub-tile's operations into groups.
class Grouping {
public:
  Grouping(LoopOp loop, int64_t subtile, ValueRange yielded)
      : loop(loop), subtile(subtile) {
    SetVector<Operation *> slice;
    auto reach = [&](Value value) {
      Operation *op = value.getDefiningOp();
      if (op && op->getParentOp() == loop &&
          (!isa<SharedType>(value.getType()) || isTensorTile(value.getType())))
        slice.insert(op);
    };
    llvm::for_each(yielded, reach);
    for (DepositOp deposit : loop.getOps<DepositOp>())
      if (deposit.getSubtile() == subtile)
        slice.insert(deposit);
    for (StoreOp store : loop.getOps<StoreOp>())
      if (store.getSubtile() == subtile)
        slice.insert(store);
    for (MultiplyOp product : loop.getOps<MultiplyOp>())
      if (Value sum = product.getAccumulator();
          sum && sum.getDefiningOp<AccumulatorOp>().getSubtile() == subtile)
        slice.insert(product);
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows.
    for (size_t next = 0; next < slice.size(); ++next)
      llvm::for_each(getInputs(slice[next]), reach);
    for (Operation *op : slice)
      if (auto product = dyn_cast<ProductOp>(op))
        for (Value operand :
             {Value(product.getLhs()), Value(product.getAccumulator())})
          if (operand && slice.contains(operand.getDefiningOp()))
            feeders.insert(operand.getDefiningOp());

    for (Operation *op : slice)
      if (Operation *unpack = findMaskedUnpack(op))
        feeders.insert(unpack);

    for (Operation &op : *loop.getBody())
      if (slice.contains(&op))
        place(&op);
    for (Value value : yielded)
      use(value, nullptr);
  }

  /// The loop's loads and tables that `group` reads, in its own operations or
  /// in those that it repeats.
  SetVector<Value> findSources(const Group &group) const {
    SetVector<Operation *> ops(llvm::from_range, group.ops);
    SetVector<Value> sources;
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows.
    for (size_t next = 0; next < ops.size(); ++next)
      for (Value input : getInputs(ops[next])) {
        Operation *op = input.getDefiningOp();
        if (!op || op->getParentOp() != loop || isa<TransposeOp, DepositOp>(op))
          continue;
        if (isa<LoadOp, TabulateOp>(op))
          sources.insert(input);
        else if (!groupOf.contains(op))
          ops.insert(op);
      }
    return sources;
  }

  std::deque<Group> groups;

private:
  bool standsAlone(Operation *op) const {
    return isa<ProductOp, MultiplyOp, DepositOp, StoreOp>(op) ||
           feeders.contains(op) || isFetchedAhead(op) || isWholeRead(op);
  }

  /// A broadcast costs nothing, so its users repeat it.
  Value skipBroadcasts(Value value) const {
    while (auto broadcast = value.getDefiningOp<BroadcastOp>()) {
      if (groupOf.contains(broadcast) || broadcast->getParentOp() != loop)
        break;
      value = broadcast.getSource();
    }
    return value;
  }

  void use(Value value, Group *user) {
    value = skipBroadcasts(value);
    if (Group *owner = groupOf.lookup(value.getDefiningOp());
        owner && owner != user)
      owner->exported.insert(value);
  }

  void place(Operation *op) {
    bool alone = standsAlone(op), anchored = alone || isa<ReadOp, UnpackOp>(op);
    if (isa<BroadcastOp>(op) && !alone)
      return;
    if (Group *group = groupOf.lookup(findMaskedUnpack(op));
        group &&
        llvm::count_if(op->getOperands(), [&](Value input) {
          return groupOf.contains(skipBroadcasts(input).getDefiningOp());
        }) == 1) {
      group->ops.push_back(op);
      groupOf[op] = group;
      return;
    }
    int depth = 0;
    for (Value input : getInputs(op)) {
      Value source = skipBroadcasts(input);
      anchored |= loop.getVariable(source) != source;
      if (source.getDefiningOp<DepositOp>() && !isTensorTile(source.getType()))
        depth = std::max(depth, afterDeposits);
      Group *owner = groupOf.lookup(source.getDefiningOp());
      if (!owner)
        continue;
      anchored = true;
      // Work on whole tiles either side of a reduction uses different units.
      bool spreads = reduced.contains(source.getDefiningOp()) &&
                     getShape(source.getType())[1] == 1 &&
                     getShape(input.getType())[1] >= productDepth;
      bool cuts = alone || spreads || standsAlone(source.getDefiningOp());
      depth = std::max(depth, owner->depth + (cuts ? 1 : 0));
    }
    if (!anchored)
      return;

    // All fetches go together, under a depth that nothing else has.
    bool isFetch = isFetchedAhead(op);
    int key = isFetch ? -1 : depth;
    Group *group = alone && !isFetch ? nullptr : atDepth.lookup(key);
    if (!group) {
      StringRef kind = isa<ProductOp, MultiplyOp>(op) ? "product"
                       : isa<DepositOp>(op)           ? "deposit"
                       : isa<StoreOp>(op)             ? "add"
                       : isFetch                      ? "fetch"
                       : isWholeRead(op)              ? "read"
                       : alone                        ? "operand"
                                                      : "compute";
      group = &groups.emplace_back(Group{subtile, depth, kind});
      if (!alone || isFetch)
        atDepth[key] = group;
    }
    if (isa<DepositOp>(op))
      group->exported.insert_range(op->getResults());
    if (isa<ReduceOp>(op))
      reduced.insert(op);
    for (Value input : getInputs(op)) {
      use(input, group);
      if (Operation *source = skipBroadcasts(input).getDefiningOp();
          reduced.contains(source) && groupOf.at(source) == group)
        reduced.insert(op);
    }
    group->ops.push_back(op);
    groupOf[op] = group;
  }

  LoopOp loop;
  int64_t subtile;
  DenseSet<Operation *> feeders;
  /// The operations that wait for a reduction in their own group.
  DenseSet<Operation *> reduced;
  DenseMap<Operation *, Group *> groupOf;
  DenseMap<int, Group *> atDepth;
};

/// Rebuilds a loop's body as steps, after its present operations.
class StepWriter {
public:
  explicit StepWriter(LoopOp loop)
      : loop(loop), builder(loop.getBody()->getTerminator()) {}

  void run() {
    SmallVector<Operation *> originals(
        llvm::make_pointer_range(loop.getBody()->without_terminator()));
    int64_t subtiles = loop->getParentOfType<KernelOp>().getNumSubtiles();
    size_t states = loop.getNumResults() / subtiles;
    std::deque<Grouping> groupings;
    for (int64_t subtile = 0; subtile < subtiles; ++subtile)
      groupings.emplace_back(loop, subtile,
                             loop.getYielded().slice(subtile * states, states));
    writeLoads(groupings);
    std::vector<IRMapping> written(subtiles, loaded);
    for (int64_t subtile : llvm::seq(subtiles))
      writeGroups(subtile, groupings[subtile], written[subtile], false);
    for (int64_t subtile : llvm::seq(subtiles)) {
      for (Value part : deposited)
        written[subtile].map(part, loaded.lookup(part));
      writeGroups(subtile, groupings[subtile], written[subtile], true);
      writeStates(subtile, written[subtile],
                  loop.getBody()->getTerminator()->getOpOperands().slice(
                      subtile * states, states));
    }
    for (Operation *op : llvm::reverse(originals))
      op->erase();
  }

private:
  /// Makes a step that computes `results`, or else has that `effect`, given
  /// what `written` has already.
  StepOp write(StringRef kind, std::optional<int64_t> subtile,
               ArrayRef<Value> results, IRMapping &written,
               Operation *effect = nullptr) {
    std::string label = (kind + Twine(counts[{kind, subtile}]++)).str();
    if (subtile)
      label += "." + std::to_string(*subtile);
    auto step = StepOp::create(
        builder, effect ? effect->getLoc() : results.front().getLoc(),
        ValueRange(results).getTypes(), label,
        subtile ? builder.getI64IntegerAttr(*subtile) : nullptr, nullptr,
        nullptr, nullptr, nullptr, nullptr);
    auto inner = OpBuilder::atBlockEnd(&step.getRegion().emplaceBlock());
    IRMapping local = written;
    if (effect) {
      for (Value operand : effect->getOperands())
        materialize(operand, inner, local);
      inner.clone(*effect, local);
    }
    YieldOp::create(inner, step.getLoc(),
                    llvm::map_to_vector(results, [&](Value result) {
                      return materialize(result, inner, local);
                    }));
    if (step.getMultiply())
      step.removeSubtileAttr();
    return step;
  }

  Value materialize(Value value, OpBuilder &inner, IRMapping &local) {
    Operation *op = value.getDefiningOp();
    if (!local.contains(value) && op && op->getParentOp() == loop) {
      for (Value input : getInputs(op))
        materialize(input, inner, local);
      inner.clone(*op, local);
    }
    return local.lookupOrDefault(value);
  }

  void writeLoads(const std::deque<Grouping> &groupings) {
    llvm::MapVector<Value, SmallVector<const Group *>> readers;
    for (const Grouping &grouping : groupings)
      for (const Group &group : grouping.groups)
        for (Value source : grouping.findSources(group))
          readers[source].push_back(&group);
    // A transposition is a reader too, and like no other.
    auto transpositions = llvm::to_vector(loop.getOps<TransposeOp>());
    std::deque<Group> standIns;
    for (TransposeOp op : transpositions)
      readers[op.getSource()].push_back(&standIns.emplace_back());
    for (auto &[first, groups] : readers) {
      if (loaded.contains(first))
        continue;
      // Loads that keep their role busy stay apart, for roles to divide.
      SmallVector<Value> bundle;
      for (auto &[other, theirs] : readers)
        if (getArchitecture(loop).copy.isBulk
                ? theirs == groups && other.getDefiningOp()->getName() ==
                                          first.getDefiningOp()->getName()
                : other == first)
          bundle.push_back(other);
      StringRef kind = first.getDefiningOp<LoadOp>() ? "load" : "table";
      loaded.map(bundle,
                 write(kind, std::nullopt, bundle, loaded).getResults());
    }
    for (Value tile : transpositions)
      loaded.map(tile,
                 write("transpose", std::nullopt, tile, loaded).getResult(0));
  }

  /// Writes those that wait for a deposit, or else the others.
  void writeGroups(int64_t subtile, Grouping &grouping, IRMapping &written,
                   bool waiting) {
    SmallVector<Group *> order(llvm::make_pointer_range(grouping.groups));
    // The solver pairs the sub-tiles' steps by their place, and operations that
    // they share would otherwise move a step ahead in all but the first.
    llvm::stable_sort(order, [](Group *a, Group *b) {
      return std::tie(a->depth, a->kind) < std::tie(b->depth, b->kind);
    });
    for (Group *group : order) {
      if ((group->depth >= afterDeposits) != waiting)
        continue;
      ArrayRef<Value> results = group->exported.getArrayRef();
      StepOp step = write(group->kind, subtile, results, written,
                          results.empty() ? group->ops.front() : nullptr);
      if (group->kind == "fetch")
        for (GatherOp gather : step.getOps<GatherOp>())
          gather.setEarly(true);
      written.map(results, step.getResults());
      if (step.fillsRing() && !isTensorTile(results.front().getType())) {
        loaded.map(results, step.getResults());
        llvm::append_range(deposited, results);
      }
    }
  }

  void writeStates(int64_t subtile, IRMapping &written,
                   MutableArrayRef<OpOperand> yields) {
    DenseSet<Value> taken;
    for (OpOperand &yield : yields) {
      Value next = written.lookupOrNull(yield.get());
      if (!next || !taken.insert(next).second)
        next = write("compute", subtile, yield.get(), written).getResult(0);
      yield.set(next);
    }

    // A state's next value takes its registers, so later readers need a copy.
    OpBuilder::InsertionGuard guard(builder);
    for (OpOperand &yield : yields) {
      Value state = loop.getStates()[yield.getOperandNumber()];
      auto isLate = [&](OpOperand &use) {
        auto reader = use.getOwner()->getParentOfType<StepOp>();
        return reader && yield.get().getDefiningOp()->isBeforeInBlock(reader);
      };
      if (llvm::none_of(state.getUses(), isLate))
        continue;
      builder.setInsertionPoint(
          *llvm::find_if(loop.getOps<StepOp>(), [&](StepOp step) {
            return step.getSubtile() == subtile;
          }));
      state.replaceUsesWithIf(
          write("copy", subtile, state, written).getResult(0), isLate);
    }
  }

  LoopOp loop;
  OpBuilder builder;
  IRMapping loaded;
  SmallVector<Value> deposited;
  std::map<std::pair<StringRef, std::optional<int64_t>>, int> counts;
};

struct FormStepsPass : impl::FormStepsPassBase<FormStepsPass> {
  void runOnOperation() override {
    getOperation()->walk([](LoopOp loop) {
      if (loop.getOps<StepOp>().empty())
        StepWriter(loop).run();
    });
  }
};

} // namespace
} // namespace raddle
