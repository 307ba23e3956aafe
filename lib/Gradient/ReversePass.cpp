//===- ReversePass.cpp - Reverse mode over a formula ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A value is a tensor over its free indices, and so is its cotangent. Where a
// user has more indices than its operand, the cotangent is summed over them.
//
//===----------------------------------------------------------------------===//

#include "ReversePass.h"

#include "Derivatives.h"
#include "Formula/Stages.h"
#include "Formula/Writers.h"
#include "Scatter.h"
#include "Stabilizers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::gradient;

/// Calls `visit` on each value and one that is computed from it, until none
/// returns that it has changed something.
static void forEachFlow(func::FuncOp func, bool backwards,
                        function_ref<bool(Value, Value)> visit) {
  SmallVector<std::pair<Value, Value>> flows;
  for (Operation &op : func.front().without_terminator()) {
    auto scan = dyn_cast<alg::ScanOp>(op);
    if (!scan) {
      for (Value operand : op.getOperands())
        flows.emplace_back(operand, op.getResult(0));
      continue;
    }
    for (auto [n, state] : llvm::enumerate(scan.getStates()))
      flows.append({{scan.getInits()[n], state},
                    {scan.getNexts()[n], state},
                    {state, scan.getBefore()[n]},
                    {state, scan.getAfter()[n]},
                    {state, scan.getFinal()[n]}});
  }
  if (backwards)
    std::ranges::reverse(flows);
  for (bool hasChanged = true; std::exchange(hasChanged, false);)
    for (auto [from, to] : flows)
      hasChanged |= visit(from, to);
}

DenseSet<Value> gradient::findActiveValues(func::FuncOp func,
                                           ValueRange inputs) {
  alg::FreeIndices free;
  DenseSet<Value> stabilizers = findStabilizers(func, free);
  DenseSet<Value> varied(llvm::from_range, inputs);
  forEachFlow(func, /*backwards=*/false, [&](Value from, Value to) {
    return varied.contains(from) && isa<FloatType>(getElementTypeOrSelf(to)) &&
           !isStepFunction(to.getDefiningOp()) && !stabilizers.contains(to) &&
           varied.insert(to).second;
  });
  DenseSet<Value> active;
  for (Value result : func.front().getTerminator()->getOperands())
    if (varied.contains(result))
      active.insert(result);
  forEachFlow(func, /*backwards=*/true, [&](Value from, Value to) {
    return active.contains(to) && varied.contains(from) &&
           active.insert(from).second;
  });
  return active;
}

void ReversePass::addStandIn(Value read, Value value) {
  standIns[value] = read;
  originals[read] = value;
  if (active.contains(value))
    active.insert(read);
}

void ReversePass::seed(alg::TensorOp result, Value cotangent) {
  if (active.contains(result))
    terms[result].push_back({cotangent});
}

void ReversePass::pass(Term term, alg::IndexSet from, Value to) {
  from.set_subtract(adjoints.free.get(to));
  terms[to].push_back(adjoints.sum(std::move(term), from.getArrayRef()));
}

ValueRange ReversePass::getAxes(Value tensor) {
  if (auto own = tensor.getDefiningOp<alg::TensorOp>())
    return own.getAxes();
  if (auto scan = tensor.getDefiningOp<alg::ScanOp>()) {
    size_t number = cast<OpResult>(tensor).getResultNumber(),
           count = scan.getStates().size();
    return scan.getNext(number % count)
        .getAxes()
        .drop_front(number >= 2 * count);
  }
  auto [entry, isNew] = updateAxes.try_emplace(tensor);
  if (isNew)
    entry->second = fuse::ProgramBuilder(tensor.getDefiningOp())
                        .indices(fuse::getShape(tensor).getValue());
  return entry->second;
}

void ReversePass::visitRead(alg::ReadOp read, const Term &term) {
  Value tensor = read.getTensor();
  if (isa<BlockArgument>(tensor))
    reads[tensor].emplace_back(read, term);
  else
    terms[tensor].push_back(
        scatter(adjoints, read, term, SmallVector<Value>(getAxes(tensor))));
}

/// A writer gathers the cotangent of its element, unless a later one sets that.
void ReversePass::visitUpdate(alg::UpdateOp update, const Term &term) {
  fuse::ProgramBuilder b(&*adjoints.b.getInsertionPoint());
  b.setLoc(update.getLoc());
  SmallVector<Value> axes = getAxes(update);
  fuse::Writers writers(update, adjoints.free);
  Value election = update.getKind() == alg::UpdateKind::Set
                       ? writers.elect(b, /*isWhole=*/true)
                       : nullptr;
  if (active.contains(update.getValue())) {
    Term own = {b.read(b.tensor(adjoints.buildMasked(term), axes),
                       update.getSubscripts())};
    own.mask.add(writers.isKept(b));
    if (election && !writers.areUnique())
      own.mask.add(writers.wins(b, election));
    pass(own, {llvm::from_range, update.getIndices()}, update.getValue());
  }
  if (active.contains(update.getBase())) {
    Term own = term;
    if (election)
      own.mask.add(b.negate(writers.reach(b, election, axes)));
    visitRead(b.read(update.getBase(), axes).getDefiningOp<alg::ReadOp>(), own);
  }
}

LogicalResult ReversePass::visit(Operation *op, const Term &term) {
  Value result = op->getResult(0);
  alg::IndexSet indices = adjoints.free.get(result);
  if (Value original = originals.lookup(result)) {
    pass(term, indices, original);
  } else if (auto tensor = dyn_cast<alg::TensorOp>(op)) {
    pass(term, {llvm::from_range, tensor.getAxes()}, tensor.getValue());
  } else if (auto cast = dyn_cast<arith::TruncFOp>(op)) {
    pass(term, indices, getCastSource(cast));
  } else if (auto read = dyn_cast<alg::ReadOp>(op)) {
    visitRead(read, term);
  } else if (auto update = dyn_cast<alg::UpdateOp>(op)) {
    visitUpdate(update, term);
  } else {
    if (auto reduce = dyn_cast<alg::ReduceOp>(op))
      indices.insert_range(reduce.getIndices());
    for (OpOperand &operand : op->getOpOperands()) {
      if (!active.contains(operand.get()))
        continue;
      Term share = term;
      if (failed(applyChainRule(adjoints, operand,
                                standIns.lookup_or(result, result), share)))
        return failure();
      pass(std::move(share), indices, operand.get());
    }
  }
  return success();
}

LogicalResult ReversePass::run(ArrayRef<Operation *> formula) {
  for (Operation *op : llvm::reverse(formula)) {
    if (auto scan = dyn_cast<alg::ScanOp>(op)) {
      if (failed(visitScan(scan)))
        return failure();
      continue;
    }
    auto found = terms.find(op->getResult(0));
    if (found == terms.end())
      continue;
    adjoints.b.setLoc(op->getLoc());
    if (failed(visit(op, adjoints.add(found->second))))
      return failure();
  }
  return success();
}

/// An index for each axis. Those of a read are kept where they fit, so that
/// gradients share what they compute.
static FailureOr<SmallVector<Value>>
makeAxes(ScalarBuilder &b, BlockArgument argument, alg::ReadOp read) {
  SmallVector<Value> axes;
  auto type = dyn_cast<RankedTensorType>(argument.getType());
  if (!type)
    return axes;
  ArrayAttr shape = fuse::getShape(argument);
  if (!shape && !type.hasStaticShape())
    return emitError(argument.getLoc(),
                     "an argument with run-time sizes needs ")
           << alg::kShapeAttr << " to have a gradient";
  for (auto [axis, size] :
       llvm::enumerate(shape ? shape : b.getI64ArrayAttr(type.getShape()))) {
    auto index = read ? read.getSubscripts()[axis].getDefiningOp<alg::IndexOp>()
                      : nullptr;
    if (!index || index.getSize() != size ||
        llvm::is_contained(axes, index.getResult()))
      index = alg::IndexOp::create(b, ("axis" + Twine(axis)).str(), size);
    axes.push_back(index);
  }
  return axes;
}

FailureOr<Value> ReversePass::buildGradient(BlockArgument argument) {
  ScalarBuilder &b = adjoints.b;
  b.setLoc(argument.getLoc());
  ArrayRef<std::pair<alg::ReadOp, Term>> own = reads[argument];
  FailureOr<SmallVector<Value>> axes =
      makeAxes(b, argument, own.empty() ? nullptr : own.back().first);
  if (failed(axes))
    return failure();
  SmallVector<Term, 1> all = terms.lookup(argument);
  for (auto [read, term] : own) {
    b.setLoc(read.getLoc());
    all.push_back(scatter(adjoints, read, term, *axes));
  }

  Value value =
      all.empty() ? b.real(0) : adjoints.buildMasked(adjoints.add(all));
  auto element = cast<FloatType>(getElementTypeOrSelf(argument));
  if (element.getWidth() == 8) {
    float largest =
        APFloat::getLargest(element.getFloatSemantics()).convertToFloat();
    value = b.atMost(b.atLeast(value, -largest), largest);
  }
  if (!element.isF32())
    value = b.makeUnfolded<arith::TruncFOp>(element, value);
  return fuse::makeTensor(b, value, *axes).getResult();
}
