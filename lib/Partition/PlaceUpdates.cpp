//===- PlaceUpdates.cpp - Gives each update a stage that stores it --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An update whose writers each take one element of a stage's result is stored
// by that stage, in place of the result. Any other gets a stage of its own.
//
//===----------------------------------------------------------------------===//

#include "Detached.h"
#include "Formula/ProgramBuilder.h"
#include "Formula/Stages.h"
#include "Overwrites.h"
#include "raddle/Partition/Passes.h"

using namespace mlir;

namespace raddle::fuse {
#define GEN_PASS_DEF_PLACEUPDATES
#include "raddle/Partition/Passes.h.inc"

namespace {
class UpdatePlacer {
public:
  UpdatePlacer(Plan &plan, alg::UpdateOp update, DenseSet<Value> &placed)
      : plan(plan), placed(placed), update(update), inputs(update) {}

  void run() {
    if (llvm::none_of(inputs.ops, [&](Operation *op) {
          return placeInMaker(dyn_cast<alg::ReadOp>(op));
        }))
      placeAlone();
    update.erase();
    for (Operation *op : llvm::reverse(inputs.ops))
      if (op->use_empty())
        op->erase();
  }

private:
  void placeAlone() {
    func::CallOp call = plan.addCall(update.getType(), update.getLoc());
    IRMapping values;
    replaceBy(call, 0, writeInto(call, 0, values, nullptr));
  }

  void replaceBy(func::CallOp call, unsigned number, alg::TensorOp written) {
    update.replaceAllUsesWith(plan.setResult(call, number, written));
    placed.insert(call.getResult(number));
    func::FuncOp stage = plan.getStage(call);
    // A tile that is redone is stored twice.
    if (update.getUnique() && stage.getOps<alg::RedoOp>().empty() &&
        llvm::any_of(findInputs(update.getSubscripts()),
                     [](Value x) { return isa<TensorType>(x.getType()); }))
      stage.setResultAttr(number, alg::kUniqueAttr,
                          UnitAttr::get(stage.getContext()));
    eraseDeadOps(stage);
  }

  /// Whether `read` takes each element of a result once, and nothing else does.
  bool takesAllOf(alg::ReadOp read, alg::TensorOp result) {
    return std::ranges::is_permutation(
               SmallVector<Value>(read.getSubscripts()),
               SmallVector<Value>(update.getIndices())) &&
           read.getTensor().hasOneUse() && result->hasOneUse() &&
           result->getDiscardableAttrs().empty() &&
           llvm::equal(llvm::map_range(read.getSubscripts(), getSizeExpr),
                       getShape(result));
  }

  bool placeInMaker(alg::ReadOp read) {
    auto call = read ? read.getTensor().getDefiningOp<func::CallOp>() : nullptr;
    if (!call || placed.contains(read.getTensor()))
      return false;
    unsigned number = cast<OpResult>(read.getTensor()).getResultNumber();
    auto getResult = [&] {
      return plan.getStage(call)
          .front()
          .getTerminator()
          ->getOperand(number)
          .getDefiningOp<alg::TensorOp>();
    };
    if (!canOverwrite(plan, read.getTensor()) ||
        !takesAllOf(read, getResult()) ||
        llvm::any_of(inputs.arguments, [&](Value other) {
          return other != read.getTensor() && other.getDefiningOp() &&
                 plan.follows(other.getDefiningOp(), call);
        }))
      return false;

    // A copy is tried, since the stage may turn out to read the base elsewhere.
    Plan::Trial trial(plan, call);
    alg::TensorOp result = getResult();
    ProgramBuilder b(plan.getStage(call).front().getTerminator());
    IRMapping values;
    Value exists;
    for (auto [index, axis] :
         llvm::zip_equal(read.getSubscripts(), result.getAxes())) {
      Value at = axis.getDefiningOp<alg::IndexOp>().getAt();
      values.map(index, at ? at : axis);
      exists = at ? b.both(exists, b.less(at, getSize(b, axis))) : exists;
    }
    values.map(read.getResult(), truncate(b, result.getValue(),
                                          result.getType().getElementType()));
    alg::TensorOp written = writeInto(call, number, values, exists);
    if (Value base = values.lookupOrNull(update.getBase());
        base && !readsOnlyWhatItWrites(base, written))
      return false;
    trial.keep();
    replaceBy(call, number, written);
    return true;
  }

  /// The update as a tensor in the stage of `call`, to be its result `number`.
  alg::TensorOp writeInto(func::CallOp call, unsigned number, IRMapping &values,
                          Value exists) {
    func::FuncOp stage = plan.ownStage(call);
    ProgramBuilder b(stage.front().getTerminator());
    b.setLoc(update.getLoc());
    auto take = [&](Value value) {
      if (!values.contains(value))
        values.map(value, plan.pass(value, call));
      return values.lookup(value);
    };
    for (Operation *op : inputs.ops)
      if (Value own = op->getResult(0); !values.contains(own))
        values.map(own, isa<alg::IndexOp>(op)
                            ? b.clone(*op)->getResult(0)
                            : b.remake(op, llvm::map_to_vector(
                                               op->getOperands(), take)));
    if (!update.getBase().getDefiningOp<alg::EmptyOp>())
      stage.setArgAttr(
          cast<BlockArgument>(take(update.getBase())).getArgNumber(),
          alg::kInPlaceAttr, b.getI64IntegerAttr(number));

    SmallVector<Value> axes = llvm::map_to_vector(update.getSubscripts(), take);
    if (Value kept =
            b.both(exists, update.getMask() ? take(update.getMask()) : nullptr))
      axes.front() = b.select(kept, axes.front(), b.integer(-1));
    DenseSet<Value> plain;
    for (auto [axis, size] : llvm::zip_equal(axes, shape)) {
      auto index = axis.getDefiningOp<alg::IndexOp>();
      if (index && index.getSize() == size && plain.insert(axis).second)
        continue;
      Value position = std::exchange(axis, b.index("place", size));
      axis.getDefiningOp<alg::IndexOp>().getAtMutable().assign(position);
    }
    Value tensor = b.tensor(take(update.getValue()), axes,
                            update.getType().getElementType());
    if (update.getKind() != alg::UpdateKind::Set)
      tensor.getDefiningOp()->setAttr(
          alg::kAtomicAttr, b.getStringAttr(stringifyEnum(update.getKind())));
    return tensor.getDefiningOp<alg::TensorOp>();
  }

  Plan &plan;
  /// The results that are updates, and so may skip elements.
  DenseSet<Value> &placed;
  alg::UpdateOp update;
  UpdateInputs inputs;
  ArrayAttr shape = plan.getShape(update.getBase());
};

struct PlaceUpdates : impl::PlaceUpdatesBase<PlaceUpdates> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto func : llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      if (func.isExternal() || func.isPrivate() ||
          (!Detached::isNeeded(func) && !hasInPlace(func)))
        continue;
      Plan plan(func, symbols);
      DenseSet<Value> placed;
      for (alg::UpdateOp update : collect<alg::UpdateOp>(func))
        UpdatePlacer(plan, update, placed).run();
      for (alg::EmptyOp empty : collect<alg::EmptyOp>(func))
        empty.erase();
      orderOverwrites(plan);
      plan.finish();
    }
  }
};
} // namespace
} // namespace raddle::fuse
