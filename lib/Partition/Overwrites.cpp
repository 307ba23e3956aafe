//===- Overwrites.cpp - Stages that write over a tensor -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Overwrites.h"
#include "Formula/Affine.h"
#include "Formula/Stages.h"

#include "llvm/ADT/SetOperations.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

bool fuse::hasInPlace(func::FuncOp func) {
  return llvm::any_of(llvm::seq(func.getNumArguments()), [&](unsigned number) {
    return func.getArgAttr(number, alg::kInPlaceAttr) != nullptr;
  });
}

bool fuse::canOverwrite(const Plan &plan, Value result) {
  func::FuncOp stage = plan.getStage(result.getDefiningOp<func::CallOp>());
  return !plan.getOverwritten(result) && !stage->hasAttr(alg::kChunksAttr) &&
         !callsSteps(result.getDefiningOp()) &&
         llvm::none_of(stage.getOps<alg::TensorOp>(), [](Operation *tensor) {
           return tensor->hasAttr(alg::kUnorderedAttr);
         });
}

static Value getPosition(Value axis) {
  Value at = axis.getDefiningOp<alg::IndexOp>().getAt();
  return at ? at : axis;
}

bool fuse::readsOnlyWhatItWrites(Value argument, alg::TensorOp result) {
  if (argument.use_empty())
    return true;
  alg::FreeIndices free;
  alg::IndexSet own;
  for (Value axis : result.getAxes())
    own.set_union(free.get(getPosition(axis)));
  auto isOwn = [&](Operation *user) {
    return llvm::equal(
        cast<alg::ReadOp>(user).getSubscripts(), result.getAxes(),
        [](Value subscript, Value axis) {
          Affine difference =
              Affine(subscript).add(Affine(getPosition(axis)), -1);
          return difference.terms.empty() && difference.constant == 0;
        });
  };
  // A tile needs a plain axis for its columns, since some of its threads would
  // otherwise hold copies.
  if (result.getAxes().empty() || result->hasAttr(alg::kAtomicAttr) ||
      llvm::count_if(result.getAxes(),
                     [&](Value axis) {
                       return free.dependsOn(getPosition(axis),
                                             result.getAxes().back());
                     }) != 1 ||
      !llvm::all_of(argument.getUsers(), isOwn))
    return false;
  // A reduction along an axis, or a result with more of them, spreads an
  // element over threads.
  return !result->getParentOp()
              ->walk([&](Operation *op) {
                auto spreads = [&](Value index) {
                  return isa<alg::TensorOp>(op)
                             ? !llvm::set_is_subset(
                                   free.get(getPosition(index)), own)
                             : own.contains(index);
                };
                auto sweep = dyn_cast<alg::SweepOp>(op);
                return llvm::any_of(alg::getBoundIndices(op), spreads) ||
                               (sweep && spreads(sweep.getIndex()))
                           ? WalkResult::interrupt()
                           : WalkResult::advance();
              })
              .wasInterrupted();
}

namespace {
class OverwriteOrderer {
public:
  explicit OverwriteOrderer(Plan &plan)
      : plan(plan), end(plan.func.front().getTerminator()) {}

  void run() {
    // Two results cannot be one tensor.
    for (OpOperand &result : end->getOpOperands())
      if (llvm::is_contained(
              end->getOperands().take_front(result.getOperandNumber()),
              result.get()))
        result.set(copy(result.get()));

    for (func::CallOp call : collect<func::CallOp>(plan.func))
      for (Value result : call.getResults())
        if (OpOperand *old = plan.getOverwritten(result)) {
          if (!mayOverwrite(*old))
            old->set(copy(old->get()));
          protectReaders(*old);
        }
    for (BlockArgument argument : plan.func.getArguments())
      if (Value result = getResultIn(argument);
          result && findStart(result) != argument)
        moveInto(argument);
  }

private:
  OpOperand *getSlot(BlockArgument argument) {
    auto number = plan.func.getArgAttrOfType<IntegerAttr>(
        argument.getArgNumber(), alg::kInPlaceAttr);
    return number ? &end->getOpOperand(number.getInt()) : nullptr;
  }

  Value getResultIn(BlockArgument argument) {
    OpOperand *slot = getSlot(argument);
    return slot ? slot->get() : nullptr;
  }

  /// The first tensor in the memory of `tensor`.
  Value findStart(Value tensor) {
    while (OpOperand *old = plan.getOverwritten(tensor))
      tensor = old->get();
    return tensor;
  }

  Value copy(Value tensor) { return plan.addCopy(tensor).getResult(0); }

  bool overwrites(OpOperand &use) {
    return llvm::any_of(use.getOwner()->getResults(), [&](Value result) {
      return plan.getOverwritten(result) == &use;
    });
  }

  /// A result must stay, and an argument is written only on the way to its own.
  bool mayOverwrite(OpOperand &old) {
    if (llvm::is_contained(end->getOperands(), old.get()))
      return false;
    auto argument = dyn_cast<BlockArgument>(findStart(old.get()));
    if (!argument)
      return true;
    Value result = getResultIn(argument);
    OpOperand *link = result ? plan.getOverwritten(result) : nullptr;
    while (link && link != &old)
      link = plan.getOverwritten(link->get());
    return link != nullptr;
  }

  /// A reader that needs the new tensor too takes a copy of the old one.
  void protectReaders(OpOperand &old) {
    Value tensor = old.get();
    Operation *call = old.getOwner();
    Value saved;
    for (OpOperand *use :
         llvm::to_vector(llvm::make_pointer_range(tensor.getUses()))) {
      if (use == &old)
        continue;
      if (!overwrites(*use) && !plan.follows(use->getOwner(), call)) {
        plan.order(use->getOwner(), call);
        continue;
      }
      if (!saved)
        plan.order((saved = copy(tensor)).getDefiningOp(), call);
      use->set(overwrites(*use) ? copy(saved) : saved);
    }
  }

  /// Has the stage that starts the memory of an in-place result write into its
  /// argument, or else a copy of the result.
  void moveInto(BlockArgument argument) {
    OpOperand &slot = *getSlot(argument);
    auto start = cast<OpResult>(findStart(slot.get()));
    if (!suits(start, argument))
      slot.set(start = cast<OpResult>(copy(slot.get())));
    auto call = start.getDefiningOp<func::CallOp>();
    unsigned number = plan.pass(argument, call).getArgNumber();
    plan.getStage(call).setArgAttr(
        number, alg::kInPlaceAttr,
        Builder(call).getI64IntegerAttr(start.getResultNumber()));
    protectReaders(call->getOpOperand(number));
  }

  bool suits(OpResult start, BlockArgument argument) {
    auto call = start.getDefiningOp<func::CallOp>();
    func::FuncOp stage = plan.getStage(call);
    auto tensor = stage.front()
                      .getTerminator()
                      ->getOperand(start.getResultNumber())
                      .getDefiningOp<alg::TensorOp>();
    return canOverwrite(plan, start) &&
           llvm::all_of(argument.getUses(), [&](OpOperand &use) {
             return use.getOwner() == call
                        ? readsOnlyWhatItWrites(
                              stage.getArgument(use.getOperandNumber()), tensor)
                        : !plan.follows(use.getOwner(), call);
           });
  }

  Plan &plan;
  Operation *end;
};
} // namespace

void fuse::orderOverwrites(Plan &plan) { OverwriteOrderer(plan).run(); }
