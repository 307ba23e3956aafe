//===- ControlFlow.cpp - Loops and branches over tiles --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ControlFlow.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace raddle::pipe;
using namespace raddle::tile;

namespace raddle::emit {

/// Keeps a loop that runs seldom small, and its work inside it. What LLVM
/// hoisted would hold registers through the loops that matter.
static void markCold(Operation *loop) {
  MLIRContext *context = loop->getContext();
  auto yes = BoolAttr::get(context, true);
  loop->setAttr(
      "loop_annotation",
      LLVM::LoopAnnotationAttr::get(
          context, {}, {}, {},
          LLVM::LoopUnrollAttr::get(context, yes, {}, {}, {}, {}, {}, {}), {},
          LLVM::LoopLICMAttr::get(context, yes, {}), {}, {}, {}, {}, {}, {}, {},
          {}, {}));
}

/// Floats are added up first, which takes one instruction for each.
Value ControlFlow::holdsAny(Value flags, Value among) {
  constexpr size_t chains = 2;
  Type type = flags.getType();
  bool areFloats = getElementTypeOrSelf(type).isF32();
  Values elements = registers.getElements(flags);
  Values valid = getShape(type)[0] > 1
                     ? registers.getElementsAs(among, type)
                     : Values(elements.size(), b.constant(b.getI1Type(), 1));
  llvm::MapVector<std::pair<Value, size_t>, Value> groups;
  for (auto [place, element, counts] : llvm::enumerate(elements, valid)) {
    Value &all = groups[{counts, place % chains}];
    all = !all        ? element
          : areFloats ? b.apply<arith::AddFOp>(all, element)
                      : b.apply<arith::OrIOp>(all, element);
  }
  Value any = b.constant(b.getI1Type(), 0);
  for (auto [key, all] : groups) {
    Value isTrue = all;
    if (areFloats)
      isTrue = arith::CmpFOp::create(
          b, arith::CmpFPredicate::UEQ, math::AbsFOp::create(b, all),
          arith::ConstantOp::create(b, b.getF32FloatAttr(HUGE_VALF)));
    any = b.apply<arith::OrIOp>(any, b.both(key.first, isTrue));
  }
  return any;
}

/// The region is a loop of at most one trip, since only that can be marked.
void ControlFlow::emit(IfAnyOp op) {
  Value any = b.constant(b.getI1Type(), 0);
  for (Value flags : op.getFlags())
    any = b.apply<arith::OrIOp>(any, holdsAny(flags, op.getAmong()));
  if (llvm::any_of(op.getFlags().getTypes(), isRegisterTile))
    any = threads.vote(any);

  if (op.getMeet())
    threads.meet();

  auto bundleAll = [&](ArrayRef<Value> words) {
    return op.getResult() ? registers.bundle(op.getResult().getType(), words)
                          : Values();
  };
  auto once =
      scf::ForOp::create(b, b.i32(0), b.select(any, b.i32(1), 0), b.i32(1),
                         bundleAll(registers.flatten(
                             op.getOperands().take_back(op->getNumResults()))),
                         [](OpBuilder &, Location, Value, ValueRange) {});
  markCold(once);
  b.setInsertionPointToStart(once.getBody());
  if (!isMemoryEffectFree(op))
    emitter.finishStores();
  scf::YieldOp::create(b, bundleAll(emitter.evaluate(op.getRegion(), {})));
  b.setInsertionPointAfter(once);
  registers.unbundle(op->getResults(), once.getResults());
}

/// Rebuilds an `scf` operation with each tile in place of its registers.
void ControlFlow::emitControlFlow(Operation *op) {
  auto getTypes = [&](TypeRange tiles) {
    SmallVector<Type> types;
    for (Type tile : tiles) {
      SmallVector<Type> own = getRegisterTypes(tile);
      int64_t size = getBundle(tile);
      types.append(own.size() / size,
                   size > 1 ? VectorType::get(size, own.front()) : own.front());
    }
    return types;
  };
  Values operands;
  for (Value operand : op->getOperands())
    llvm::append_range(
        operands, registers.bundle(operand.getType(), registers.at(operand)));
  OperationState state(op->getLoc(), op->getName(), operands,
                       getTypes(op->getResultTypes()));
  for (size_t count = op->getNumRegions(); count > 0; --count)
    state.addRegion();
  Operation *flat = b.create(state);
  if (isa<scf::ForOp>(op) && op->getParentOfType<IfAnyOp>())
    markCold(flat);

  for (auto [from, to] : llvm::zip(op->getRegions(), flat->getRegions()))
    for (Block &block : from) {
      // A target may make these anew within the block.
      llvm::SaveAndRestore outerThread(thread), outerLane(lane);
      OpBuilder::InsertionGuard guard(b);
      SmallVector<Type> types = getTypes(block.getArgumentTypes());
      Block *body = b.createBlock(
          &to, {}, types, SmallVector<Location>(types.size(), op->getLoc()));
      registers.unbundle(block.getArguments(), body->getArguments());
      emitter.emitBlock(block);
    }
  registers.unbundle(op->getResults(), flat->getResults());
}

bool ControlFlow::select(Operation *op) {
  bool isOwn = true;
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](IfAnyOp concrete) { emit(concrete); })
      .Case<scf::IfOp, scf::ForOp, scf::WhileOp, scf::YieldOp,
            scf::ConditionOp>([&](Operation *) { emitControlFlow(op); })
      .Case([&](BoundOp bound) {
        registers[bound] = {getScalar(bound.getValue())};
      })
      // A product that keeps its role busy is done once it is issued.
      .Case([&](RetireOp retire) {
        registers.spread(retire.getResults(),
                         registers.flatten(retire.getProducts()));
      })
      .Default([&](Operation *) { isOwn = false; });
  return isOwn;
}

} // namespace raddle::emit
