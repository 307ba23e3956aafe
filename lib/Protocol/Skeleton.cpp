//===- Skeleton.cpp - From roles to flat programs -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Skeleton.h"
#include "Numbering.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

#include <numeric>

using namespace mlir;
using namespace raddle::pipe;

namespace raddle::protocol {
namespace {

using enum Instruction::Kind;
constexpr Cell never = 0, always = 1;

std::optional<int64_t> getConstant(Value value) {
  APInt constant;
  if (!matchPattern(value, m_ConstantInt(&constant)))
    return std::nullopt;
  return constant.getBitWidth() == 1 ? constant.getZExtValue()
                                     : constant.getSExtValue();
}

/// Whether `op` is arithmetic that keeps a count's distance from its bounds.
bool isCounting(Operation *op) {
  if (op->getNumOperands() != 2 || op->getNumResults() != 1)
    return false;
  if (isa<arith::AndIOp>(op))
    return op->getResultTypes()[0].isInteger(1);
  if (!op->getOperandTypes()[0].isInteger(32))
    return false;
  std::optional<int64_t> right = getConstant(op->getOperand(1));
  return isa<arith::SubIOp, arith::MinSIOp, arith::MaxSIOp, arith::CmpIOp>(
             op) ||
         (isa<arith::AddIOp>(op) &&
          (right || op->getOperand(1).getDefiningOp<arith::SubIOp>())) ||
         (isa<arith::RemUIOp>(op) && right > 0);
}

/// The values that `use` passes its own on to, through control flow.
SmallVector<Value> getSuccessors(OpOperand &use) {
  Operation *user = use.getOwner(), *parent = user->getParentOp();
  unsigned place = use.getOperandNumber();
  if (auto loop = dyn_cast<scf::WhileOp>(user))
    return {loop.getBeforeArguments()[place]};
  if (auto loop = dyn_cast<scf::WhileOp>(parent);
      loop && isa<scf::YieldOp>(user))
    return {loop.getBeforeArguments()[place]};
  if (isa<scf::ConditionOp>(user) && place > 0)
    return {cast<scf::WhileOp>(parent).getAfterArguments()[place - 1],
            parent->getResult(place - 1)};
  if (isa<scf::YieldOp>(user) && isa<scf::IfOp>(parent))
    return {parent->getResult(place)};
  return {};
}

class Extractor {
public:
  explicit Extractor(tile::KernelOp kernel) : kernel(kernel) {}

  FailureOr<Skeleton> run() {
    skeleton.usesBarriers = !kernel.getArchitecture().hasPartialBarriers;
    skeleton.hasRounds = addCell();
    for (RingOp ring : kernel.getOps<RingOp>()) {
      skeleton.ringNumbers[ring] = std::ssize(skeleton.rings);
      skeleton.rings.push_back({ring, ring.getDepth(), ring.getReleases()});
    }
    for (Ring &ring : skeleton.rings)
      if (RingOp partner = ring.op.getPartner())
        ring.partner = skeleton.ringNumbers.at(partner);
    findProducts();
    for (RoleOp role : kernel.getOps<RoleOp>()) {
      program = &skeleton.roles.emplace_back();
      addBlock(*role.getBody());
    }
    if (hasFailed)
      return failure();
    return std::move(skeleton);
  }

private:
  /// The values that may be a product in flight.
  void findProducts() {
    kernel.walk([&](IssueOp issue) { products.insert(issue); });
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows.
    for (size_t next = 0; next < products.size(); ++next)
      for (OpOperand &use : Value(products[next]).getUses())
        products.insert_range(getSuccessors(use));
  }

  Cell addCell(int64_t value = 0) {
    skeleton.cells.push_back(value);
    return skeleton.cells.size() - 1;
  }

  /// The cell that control flow or an operation writes `value` to.
  Cell getVariable(Value value) {
    Cell &cell = variables[value];
    return cell ? cell : cell = addCell();
  }

  static bool isCarriedCount(Value value) {
    auto argument = dyn_cast<BlockArgument>(value);
    Operation *owner =
        argument ? argument.getOwner()->getParentOp() : value.getDefiningOp();
    return isa<scf::WhileOp>(owner) && value.getType().isInteger(32) &&
           (argument ? argument.getArgNumber()
                     : cast<OpResult>(value).getResultNumber()) == 0;
  }

  /// Computes a count where it is needed, since little of a role's arithmetic
  /// is.
  Cell getCount(Value value) {
    if (!value)
      return always;
    if (std::optional<int64_t> constant = getConstant(value))
      return addCell(*constant);
    if (isCarriedCount(value))
      return getVariable(value);
    Operation *op = value.getDefiningOp();
    if (!op || !isCounting(op)) {
      Cell &cell = bounds[numbering.get(value)];
      auto marked = dyn_cast_if_present<BoundOp>(op);
      if (!cell)
        skeleton.bounds[marked ? marked.getLoop() : 0].push_back(cell =
                                                                     addCell());
      return cell;
    }
    if (Cell known = computed.lookup(value))
      return known;

    Instruction step = {getKind(op), addCell(), getCount(op->getOperand(0)),
                        getCount(op->getOperand(1))};
    if (auto compare = dyn_cast<arith::CmpIOp>(op);
        compare && llvm::is_contained(
                       {arith::CmpIPredicate::sgt, arith::CmpIPredicate::sge},
                       compare.getPredicate()))
      std::swap(step.first, step.second);
    for (Value operand : op->getOperands())
      if (std::optional<int64_t> constant = getConstant(operand);
          constant && step.kind <= Subtract)
        skeleton.reach = std::max(skeleton.reach, std::abs(*constant));
      else if (constant && step.kind == Remainder)
        skeleton.stride = std::lcm(skeleton.stride, *constant);
      else if (constant)
        skeleton.limits.insert(*constant);
    program->push_back(step);
    return computed[value] = step.result;
  }

  Instruction::Kind getKind(Operation *op) {
    using enum arith::CmpIPredicate;
    return llvm::TypeSwitch<Operation *, Instruction::Kind>(op)
        .Case([](arith::AddIOp) { return Add; })
        .Case([](arith::SubIOp) { return Subtract; })
        .Case([](arith::MinSIOp) { return Least; })
        .Case([](arith::MaxSIOp) { return Greatest; })
        .Case([](arith::RemUIOp) { return Remainder; })
        .Case([](arith::AndIOp) { return Both; })
        .Case([&](arith::CmpIOp compare) {
          arith::CmpIPredicate predicate = compare.getPredicate();
          if (predicate >= ult)
            refuse(op, "cannot be followed by the protocol check");
          return predicate == eq                        ? Equal
                 : predicate == ne                      ? Differ
                 : predicate == slt || predicate == sgt ? Less
                                                        : AtMost;
        });
  }

  void refuse(Operation *op, const Twine &why) {
    if (!std::exchange(hasFailed, true))
      op->emitOpError(why);
  }

  size_t add(Instruction instruction, Operation *op) {
    instruction.op = op;
    program->push_back(instruction);
    return program->size() - 1;
  }

  void land(size_t jump) { (*program)[jump].number = std::ssize(*program); }

  /// Copies what `op` passes on, all at once.
  void forward(Operation *op) {
    SmallVector<std::pair<Cell, Cell>> copies;
    for (OpOperand &use : op->getOpOperands())
      for (Value next : getSuccessors(use))
        if (isCarriedCount(next) || products.contains(next)) {
          Cell source = isCarriedCount(next) ? getCount(use.get())
                                             : getProduct(use.get());
          copies.emplace_back(getVariable(next), addCell());
          add({Add, copies.back().second, source}, op);
        }
    for (auto [to, from] : copies)
      add({Add, to, from}, op);
  }

  Cell getProduct(Value value) {
    return products.contains(value) ? getVariable(value) : never;
  }

  static bool synchronises(Operation *op) {
    return op
        ->walk([](Operation *inner) {
          return isa<PipeDialect>(inner->getDialect()) ||
                         isa<tile::ReadOp, tile::UnpackOp, tile::LookUpOp,
                             tile::MultiplyOp>(inner)
                     ? WalkResult::interrupt()
                     : WalkResult::advance();
        })
        .wasInterrupted();
  }

  void addBlock(Block &block) {
    // What a nested block computes is not there on paths that skip it.
    llvm::SaveAndRestore outer(computed);
    for (Operation &op : block)
      if (auto condition = dyn_cast<scf::ConditionOp>(op)) {
        addCondition(condition);
      } else {
        addOp(&op);
        if (isa<scf::YieldOp>(op))
          forward(&op);
      }
  }

  void addCondition(scf::ConditionOp op) {
    Cell goesOn = addCell();
    add({Add, goesOn, getCount(op.getCondition())}, op);
    forward(op);
    exits.push_back(add({JumpUnless, 0, goesOn}, op));
  }

  /// Only the next issue, control flow and a wait may take a product in flight.
  void addUses(Operation *op) {
    op->walk([&](Operation *inner) {
      auto issue = dyn_cast<IssueOp>(inner);
      for (OpOperand &use : inner->getOpOperands()) {
        if (products.contains(use.get()) && getSuccessors(use).empty() &&
            !(issue && use.get() == issue.getAccumulator()))
          add({RequireRetired, 0, getProduct(use.get())}, inner);
        if (auto wait = use.get().getDefiningOp<WaitOp>())
          add({issue                          ? Multiply
               : isa<tile::MultiplyOp>(inner) ? ReadFactor
                                              : Read,
               0, getVariable(wait.getResult(0)), always,
               getRing(wait.getRing(), wait)},
              inner);
      }
    });
  }

  /// All who count a ring's uses, or the barriers, must go round the same
  /// loops.
  void requireSameLoops(Value counted, Operation *op) {
    unsigned loops = numbering.getLoops(op->getParentOfType<scf::ForOp>());
    if (loopsOf.try_emplace(counted, loops).first->second != loops)
      refuse(op, "is not in the same serial loops as its partners");
  }

  int64_t getRing(Value ring, Operation *op) {
    requireSameLoops(ring, op);
    int64_t number = skeleton.ringNumbers.at(ring);
    skeleton.rings[number].loops = loopsOf.at(ring);
    return number;
  }

  void addTurn(Instruction::Kind kind, auto op) {
    if (skeleton.usesBarriers)
      return refuse(op, "needs barriers that the target lacks");
    // A turn that goes from round to round is also passed before the first.
    if (op->template getParentOfType<scf::ForOp>())
      requireSameLoops(Value(), op);
    add({kind, 0, 0, getCount(op.getCondition()), op.getTurn()}, op);
  }

  /// The ring that `tile` is a slot of, or null.
  static Value findRing(Value tile) {
    Operation *op = tile ? tile.getDefiningOp() : nullptr;
    return isa_and_present<WaitOp, ClaimOp, PeekOp>(op) ? op->getOperand(0)
                                                        : nullptr;
  }

  void addMultiply(tile::MultiplyOp op) {
    auto claim = op.getAccumulator()
                     ? op.getAccumulator().getDefiningOp<ClaimOp>()
                     : nullptr;
    if (!claim)
      return refuse(op, "writes a slot that its role has not claimed");
    addUses(op);
    add({WriteSum, 0, getVariable(claim.getResult(0)), always,
         getRing(claim.getRing(), claim)},
        op);
  }

  /// No product is adding to a sum while the only slot of its factors is empty.
  void checkRescale(tile::DepositOp deposit, FillOp fill) {
    Value sum = findRing(deposit.getAccumulator());
    auto isSingle = [](Value ring) {
      return ring && ring.getDefiningOp<RingOp>().getDepth() == 1;
    };
    auto mayOverlap = [&](tile::MultiplyOp product) {
      return findRing(product.getAccumulator()) == sum &&
             findRing(product.getLhs()) != fill.getRing();
    };
    if (!isSingle(sum) || !isSingle(fill.getRing()) ||
        llvm::any_of(kernel.collect<tile::MultiplyOp>(), mayOverlap))
      refuse(deposit, "may rescale a sum while a product adds to it");
  }

  void addFill(FillOp op) {
    addUses(op);
    for (tile::DepositOp deposit : op.getOps<tile::DepositOp>())
      if (deposit.getAccumulator())
        checkRescale(deposit, op);
    int64_t ring = getRing(op.getRing(), op);
    for (tile::LoadOp load : op.getOps<tile::LoadOp>())
      skeleton.rings[ring].passesThroughRegisters |=
          load.passesThroughRegisters();
    add({Fill, 0, getCount(op.getSequence()), getCount(op.getNeeded()), ring},
        op);
  }

  void addOp(Operation *op) {
    if (!synchronises(op)) {
      if (llvm::any_of(op->getResults(),
                       [&](Value result) { return products.contains(result); }))
        refuse(op, "carries a product in flight, and nothing else");
      return addUses(op);
    }
    if (!skeleton.usesBarriers && isa<PublishOp, BarrierOp, DrainOp>(op))
      return refuse(op, "is only for targets whose threads load");
    auto onRing = [&](Instruction::Kind kind, Value ring, Value number,
                      Cell result = 0) {
      add({kind, result, getCount(number), always, getRing(ring, op)}, op);
    };
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](FillOp fill) { addFill(fill); })
        .Case([&](PublishOp publish) {
          onRing(Publish, publish.getRing(), publish.getSequence());
        })
        .Case([&](ClaimOp claim) {
          onRing(Claim, claim.getRing(), claim.getSequence(),
                 getVariable(claim.getResult(0)));
        })
        .Case([&](CommitOp commit) {
          onRing(Commit, commit.getRing(), commit.getSequence());
        })
        .Case([&](tile::MultiplyOp product) { addMultiply(product); })
        .Case([&](WaitOp wait) {
          onRing(Wait, wait.getRing(), wait.getSequence(),
                 getVariable(wait.getResult(0)));
        })
        .Case([&](ReleaseOp release) {
          onRing(Release, release.getRing(), release.getSequence());
        })
        .Case([&](AdvanceOp advance) {
          onRing(Advance, advance.getRing(), advance.getCount());
        })
        .Case([&](IssueOp issue) {
          addUses(issue);
          add({Issue, getVariable(issue), 0, 0,
               issue.getStaging().value_or(-1)},
              op);
        })
        .Case([&](RetireOp retire) {
          add({Retire, 0, 0, 0, retire.getLeaving()}, op);
          for (Value product : retire.getProducts())
            add({RequireDone, 0, getProduct(product)}, op);
        })
        .Case([&](TakeTurnOp turn) { addTurn(TakeTurn, turn); })
        .Case([&](PassTurnOp turn) { addTurn(PassTurn, turn); })
        .Case([&](BarrierOp) {
          requireSameLoops(Value(), op);
          add({Barrier}, op);
        })
        .Case([&](DrainOp) { add({Drain}, op); })
        .Case([&](scf::IfOp branch) {
          size_t skip =
              add({JumpUnless, 0, getCount(branch.getCondition())}, op);
          addBlock(*branch.thenBlock());
          size_t leave = add({JumpUnless, 0, never}, op);
          land(skip);
          if (branch.elseBlock())
            addBlock(*branch.elseBlock());
          land(leave);
        })
        .Case([&](scf::WhileOp loop) {
          forward(loop);
          if (std::optional<int64_t> first =
                  getConstant(loop.getInits().front()))
            skeleton.limits.insert(*first);
          int64_t top = std::ssize(*program);
          addBlock(*loop.getBeforeBody());
          addBlock(*loop.getAfterBody());
          add({JumpUnless, 0, never, 0, top}, op);
          land(exits.pop_back_val());
        })
        .Case([&](scf::ForOp loop) {
          for (Value init : loop.getInitArgs())
            add({RequireRetired, 0, getProduct(init)}, op);
          size_t skip = add({JumpUnless, 0, skeleton.hasRounds}, op);
          add({EnterRound}, op);
          addBlock(*loop.getBody());
          add({LeaveRound, 0, 0, 0, numbering.getLoops(loop)}, op);
          land(skip);
        })
        .Default([&](Operation *op) {
          if (op->getNumRegions() > 0)
            return refuse(op, "cannot be followed by the protocol check");
          addUses(op);
        });
  }

  tile::KernelOp kernel;
  Skeleton skeleton;
  Numbering numbering;
  std::vector<Instruction> *program = nullptr;
  SetVector<Value> products;
  DenseMap<Value, Cell> variables, computed;
  /// By the number of the value.
  DenseMap<unsigned, Cell> bounds;
  /// By ring, and for the barriers or turns under null.
  DenseMap<Value, unsigned> loopsOf;
  /// The jumps out of the loops that are being added.
  SmallVector<size_t> exits;
  bool hasFailed = false;
};

} // namespace

FailureOr<Skeleton> Skeleton::extract(tile::KernelOp kernel) {
  return Extractor(kernel).run();
}

} // namespace raddle::protocol
