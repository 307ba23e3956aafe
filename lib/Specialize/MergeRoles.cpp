//===- MergeRoles.cpp - One program for roles that are alike --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Pipe/PipeOps.h"
#include "Tile/Unpacking.h"
#include "raddle/Specialize/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/RegionUtils.h"

#include <map>

using namespace mlir;
using namespace raddle::tile;
using namespace raddle::pipe;

namespace raddle {

#define GEN_PASS_DEF_MERGEROLESPASS
#include "raddle/Specialize/Passes.h.inc"

namespace {

/// The same thing in each role, from the first on.
template <typename Item>
using Each = SmallVector<Item, 3>;

template <typename Items>
auto forEach(const Items &items, auto get) {
  return llvm::map_to_vector<3>(items, get);
}

bool isTurn(Operation *op) { return isa<TakeTurnOp, PassTurnOp>(op); }

/// Whether `op` must have its like at the same place in every role. The others
/// are matched through their uses.
bool isAnchor(Operation *op) {
  return !isTurn(op) && (op->getNumResults() != 1 || op->getNumRegions() > 0 ||
                         !isMemoryEffectFree(op));
}

bool isScalar(Type type) { return type.isIntOrFloat(); }

bool isScalarArithmetic(Value value) {
  Operation *op = value.getDefiningOp();
  return op && !isAnchor(op) && isScalar(value.getType()) &&
         llvm::all_of(op->getOperandTypes(), isScalar);
}

/// But for their operands, regions and first rows. By now nothing asks for a
/// store's sub-tile or role.
bool areAlike(Operation *a, Operation *b) {
  auto getAttributes = [](Operation *op) {
    NamedAttrList attributes(op->getAttrDictionary());
    for (StringRef name : {"first_row", "subtile", "role"})
      attributes.erase(name);
    attributes.erase(anewAttr);
    return attributes;
  };
  return a && b && a->getName() == b->getName() &&
         llvm::equal(a->getOperandTypes(), b->getOperandTypes()) &&
         llvm::equal(a->getResultTypes(), b->getResultTypes()) &&
         getAttributes(a) == getAttributes(b);
}

/// Where the rows that `op` takes of its first operand begin, in bytes.
int64_t locateFirstRow(Operation *op) {
  auto locate = [&](int64_t row, bool isTransposed) -> int64_t {
    auto type = dyn_cast<SharedType>(op->getOperand(0).getType());
    if (!type)
      return 0;
    return isTransposed ? type.getLayout().getLinearOffset(
                              0, row * type.getElementBytes())
                        : type.getLayout().getLinearOffset(row, 0);
  };
  if (auto issue = dyn_cast<IssueOp>(op))
    return locate(issue.getFirstRow(), issue.getLhsTransposed());
  if (auto read = dyn_cast<ReadOp>(op))
    return locate(read.getFirstRow(), read.getTransposed());
  if (auto unpack = dyn_cast<UnpackOp>(op)) {
    SharedLayout layout = unpack.getSource().getType().getLayout();
    int64_t byte = CodePlaces(unpack).locate({unpack.getFirstRow(), 0}) / 8;
    return layout.getLinearOffset(byte / layout.rowBytes,
                                  byte % layout.rowBytes);
  }
  if (auto lookUp = dyn_cast<LookUpOp>(op))
    return lookUp.getFirstRow() * lookUp.getTable().getType().getElementBytes();
  return 0;
}

/// Rewrites the first of some roles, so that each member does what one did.
class Merger {
public:
  explicit Merger(ArrayRef<RoleOp> roles)
      : roles(roles), inFirst(roles.size()) {}

  /// After a failure the first role is spoilt.
  LogicalResult run() {
    RoleOp first = roles.front();
    auto b = OpBuilder::atBlockBegin(first.getBody());
    member = MemberOp::create(b, first.getLoc());
    if (!mergeBlocks(forEach(roles, [](RoleOp x) { return x.getBody(); })))
      return failure();
    IRRewriter rewriter(b);
    (void)runRegionDCE(rewriter, first.getRegion());
    DominanceInfo dominance;
    WalkResult usesEarly = first.walk([&](Operation *op) {
      bool isLate = llvm::any_of(op->getOperands(), [&](Value operand) {
        return !dominance.properlyDominates(operand, op);
      });
      return isLate ? WalkResult::interrupt() : WalkResult::advance();
    });
    return failure(usesEarly.wasInterrupted());
  }

private:
  /// An anchor, or a block's end, and the turns just before it.
  struct Segment {
    SmallVector<Operation *> turns;
    Operation *anchor = nullptr;
  };

  SmallVector<Segment> divide(Block *block) {
    SmallVector<Segment> segments(1);
    for (Operation &op : *block) {
      places[&op] = segments.size();
      if (isTurn(&op))
        segments.back().turns.push_back(&op);
      if (!isAnchor(&op))
        continue;
      segments.back().anchor = &op;
      segments.emplace_back();
    }
    return segments;
  }

  bool mergeBlocks(const Each<Block *> &blocks) {
    auto divided = forEach(blocks, [&](Block *x) { return divide(x); });
    if (!llvm::all_equal(forEach(divided, [](auto &x) { return x.size(); })))
      return false;
    for (auto [map, block] : llvm::zip(inFirst, blocks))
      map.map(block->getArguments(), blocks.front()->getArguments());
    for (size_t place : llvm::seq(divided.front().size())) {
      auto segments = forEach(divided, [&](auto &x) { return x[place]; });
      if (!mergeTurns(segments, blocks.front()) ||
          (segments.front().anchor &&
           !mergeAnchors(forEach(segments, [](auto &x) { return x.anchor; }))))
        return false;
    }
    return true;
  }

  bool mergeAnchors(const Each<Operation *> &ops) {
    // A role has one warp that fills, and one buffer to stage a factor in.
    auto issue = dyn_cast<IssueOp>(ops.front());
    if (isa<FillOp>(ops.front()) || (issue && issue.getStaging()))
      return false;
    return mergeInto(ops.front(), ops);
  }

  /// `merged` is the first of `ops`, or a copy of that.
  bool mergeInto(Operation *merged, const Each<Operation *> &ops) {
    if (!llvm::all_of(ops, [&](Operation *x) { return areAlike(merged, x); }))
      return false;
    ImplicitLocOpBuilder b(merged->getLoc(), merged);
    for (OpOperand &use : merged->getOpOperands()) {
      Value value = merge(b, forEach(ops, [&](Operation *op) {
                            return op->getOperand(use.getOperandNumber());
                          }));
      if (!value)
        return false;
      use.set(value);
    }
    if (!shiftRows(b, merged, forEach(ops, locateFirstRow)))
      return false;
    for (unsigned number : llvm::seq(merged->getNumRegions())) {
      auto blocks = forEach(ops, [&](Operation *op) {
        Region &region = op->getRegion(number);
        return region.empty() ? nullptr : &region.front();
      });
      if (!llvm::all_equal(blocks) &&
          (llvm::is_contained(blocks, nullptr) || !mergeBlocks(blocks)))
        return false;
    }
    if (isAnchor(merged))
      for (auto [map, op] : llvm::zip(inFirst, ops))
        map.map(op->getResults(), merged->getResults());
    return true;
  }

  bool shiftRows(ImplicitLocOpBuilder &b, Operation *merged,
                 const Each<int64_t> &starts) {
    if (llvm::all_equal(starts))
      return true;
    // A table has no swizzle to keep to.
    int64_t alignment = isa<LookUpOp>(merged) ? SharedLayout::chunkBytes
                                              : SharedLayout::alignment;
    if (llvm::any_of(starts, [&](int64_t x) { return x % alignment; }))
      return false;
    merged->setOperand(0, ShiftOp::create(b, merged->getOperand(0),
                                          selectDifference(b, starts)));
    return true;
  }

  /// Where all roles take and pass alike, the first's turns serve for all.
  bool mergeTurns(const Each<Segment> &segments, Block *block) {
    auto kinds = forEach(segments, [](const Segment &segment) {
      return llvm::map_to_vector(segment.turns, llvm::IsaPred<TakeTurnOp>);
    });
    if (llvm::all_equal(kinds))
      return llvm::all_of(llvm::seq(kinds.front().size()), [&](size_t place) {
        auto ops = forEach(segments, [&](auto &x) { return x.turns[place]; });
        return kinds.front()[place] ? mergeTurn<TakeTurnOp>(ops)
                                    : mergeTurn<PassTurnOp>(ops);
      });
    ImplicitLocOpBuilder b(block->getParentOp()->getLoc(), block, block->end());
    if (Operation *anchor = segments.front().anchor)
      b.setInsertionPoint(anchor);
    for (auto [number, segment] : llvm::enumerate(segments))
      for (Operation *op : segment.turns)
        if (!(isa<TakeTurnOp>(op) ? copyTurn(b, cast<TakeTurnOp>(op), number)
                                  : copyTurn(b, cast<PassTurnOp>(op), number)))
          return false;
    for (Operation *op : segments.front().turns)
      op->erase();
    return true;
  }

  template <typename TurnOp>
  bool mergeTurn(const Each<Operation *> &ops) {
    auto turns = forEach(ops, llvm::CastTo<TurnOp>);
    TurnOp first = turns.front();
    ImplicitLocOpBuilder b(first.getLoc(), first);
    if (llvm::any_of(turns, std::mem_fn(&TurnOp::getCondition))) {
      Each<Value> conditions;
      for (auto [number, turn] : llvm::enumerate(turns))
        conditions.push_back(getCondition(b, turn, number));
      if (llvm::is_contained(conditions, nullptr))
        return false;
      first.getConditionMutable().assign(select(b, conditions));
    }
    first.getOffsetMutable().assign(selectDifference(
        b, forEach(turns, [](TurnOp x) { return x.getTurn(); })));
    return true;
  }

  /// Has only that member take or pass the turn.
  template <typename TurnOp>
  bool copyTurn(ImplicitLocOpBuilder &b, TurnOp turn, size_t number) {
    Value condition = getCondition(b, turn, number);
    if (condition)
      TurnOp::create(b, turn.getTurn(),
                     arith::AndIOp::create(b, isMember(b, number), condition));
    return bool(condition);
  }

  Value getCondition(ImplicitLocOpBuilder &b, auto turn, size_t number) {
    return turn.getCondition() ? translate(b, turn.getCondition(), number)
                               : arith::ConstantIntOp::create(b, 1, 1);
  }

  /// What each member has in place of its one of `values`, or null.
  Value merge(ImplicitLocOpBuilder &b, const Each<Value> &values) {
    Value first = values.front();
    if (llvm::all_of(llvm::enumerate(values), [&](auto entry) {
          return isSame(first, entry.value(), entry.index());
        }))
      return first;
    if (llvm::any_of(values, isScalarArithmetic)) {
      Each<Value> own;
      for (auto [number, value] : llvm::enumerate(values))
        own.push_back(translate(b, value, number));
      return llvm::is_contained(own, nullptr) ? nullptr : select(b, own);
    }
    auto ops = forEach(values, [](Value x) { return x.getDefiningOp(); });
    if (!ops.front() || isAnchor(ops.front()) || !keepsSchedule(ops))
      return nullptr;
    auto [entry, isNew] = copies.try_emplace(ops);
    if (isNew) {
      Operation *copy = OpBuilder(ops.front()).clone(*ops.front());
      entry->second = mergeInto(copy, ops) ? copy->getResult(0) : Value();
    }
    return entry->second;
  }

  /// Arithmetic must stay between the same products and waits.
  bool keepsSchedule(const Each<Operation *> &ops) {
    return !ops.front()->hasTrait<OpTrait::Elementwise>() ||
           !isa<FloatType>(getElementTypeOrSelf(ops.front()->getResult(0))) ||
           llvm::all_equal(
               forEach(ops, [&](Operation *op) { return places.lookup(op); }));
  }

  /// Whether `first` serves as it is for `value` of that role.
  bool isSame(Value first, Value value, size_t number) {
    if (inFirst[number].lookupOrDefault(value) == first)
      return true;
    if (!isScalarArithmetic(first) || !isScalarArithmetic(value))
      return false;
    if (auto known = same.find({first, value}); known != same.end())
      return known->second;
    Operation *a = first.getDefiningOp(), *b = value.getDefiningOp();
    bool result =
        areAlike(a, b) && llvm::all_of_zip(a->getOperands(), b->getOperands(),
                                           [&](Value x, Value y) {
                                             return isSame(x, y, number);
                                           });
    return same[{first, value}] = result;
  }

  /// Computes a scalar of that role in the first, or returns null.
  Value translate(OpBuilder &b, Value value, size_t number) {
    IRMapping mapping;
    return translate(b, value, number, mapping);
  }

  Value translate(OpBuilder &b, Value value, size_t number, IRMapping &known) {
    if (isa<KernelOp>(value.getParentBlock()->getParentOp()))
      return value;
    for (const IRMapping *mapping : {&inFirst[number], &known})
      if (Value found = mapping->lookupOrNull(value))
        return found;
    if (!isScalarArithmetic(value))
      return nullptr;
    for (Value operand : value.getDefiningOp()->getOperands()) {
      Value own = translate(b, operand, number, known);
      if (!own)
        return nullptr;
      known.map(operand, own);
    }
    return b.clone(*value.getDefiningOp(), known)->getResult(0);
  }

  Value isMember(ImplicitLocOpBuilder &b, size_t number) {
    return arith::CmpIOp::create(
        b, arith::CmpIPredicate::eq, member,
        arith::ConstantIntOp::create(b, static_cast<int64_t>(number), 32));
  }

  Value select(ImplicitLocOpBuilder &b, const Each<Value> &values) {
    Value chosen = values.front();
    for (size_t number : llvm::seq<size_t>(1, values.size()))
      chosen = arith::SelectOp::create(b, isMember(b, number), values[number],
                                       chosen);
    return chosen;
  }

  /// The member's number less the first's.
  Value selectDifference(ImplicitLocOpBuilder &b,
                         const Each<int64_t> &numbers) {
    return select(b, forEach(numbers, [&](int64_t number) -> Value {
                    return arith::ConstantIntOp::create(
                        b, number - numbers.front(), 32);
                  }));
  }

  ArrayRef<RoleOp> roles;
  Value member;
  /// For each role, from its arguments and anchors to those of the first.
  Each<IRMapping> inFirst;
  /// The segment of each operation in its block.
  DenseMap<Operation *, size_t> places;
  DenseMap<std::pair<Value, Value>, bool> same;
  std::map<Each<Operation *>, Value> copies;
};

struct MergeRolesPass : impl::MergeRolesPassBase<MergeRolesPass> {
  void runOnOperation() override {
    KernelOp kernel = getOperation();
    auto roles = llvm::filter_to_vector(
        kernel.getOps<RoleOp>(), [](RoleOp x) { return x.getWarps() > 1; });
    // Without TMA, the roles share the loads and each has other ones.
    if (roles.size() < 2 || !kernel.getArchitecture().copy.isBulk ||
        !llvm::all_equal(
            forEach(roles, [](RoleOp x) { return x.getRegisters(); })))
      return;
    IRRewriter b(roles.front());
    RoleOp first = roles.front(), merged = cast<RoleOp>(b.clone(*first));
    roles.front() = merged;
    if (failed(Merger(roles).run())) {
      merged->dropAllReferences();
      return merged.erase();
    }
    merged.setWarps(std::ssize(roles) * kernel.getWarps());
    roles.front() = first;
    for (RoleOp role : roles)
      role.erase();
    DominanceInfo dominance;
    eliminateCommonSubExpressions(b, dominance, merged);
  }
};

} // namespace
} // namespace raddle
