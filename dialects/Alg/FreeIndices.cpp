//===- FreeIndices.cpp - The indices a value depends on -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Alg/FreeIndices.h"

#include "Alg/AlgOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace raddle::alg;

OperandRange raddle::alg::getBoundIndices(Operation *op) {
  return llvm::TypeSwitch<Operation *, OperandRange>(op)
      .Case<ReduceOp, ReorderedOp, UpdateOp>(
          [](auto op) { return op.getIndices(); })
      .Case([](NthOp nth) { return nth->getOperands().slice(1, 1); })
      .Case([](TensorOp tensor) { return tensor.getAxes(); })
      .Case([](ContractOp contract) {
        return contract->getOperands().take_back();
      })
      .Default(op->getOperands().take_front(0));
}

IndexSet FreeIndices::get(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  IndexSet indices = compute(value);
  known[value] = indices;
  return indices;
}

IndexSet FreeIndices::compute(Value value) {
  IndexSet indices;
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    auto sweep = dyn_cast<SweepOp>(argument.getOwner()->getParentOp());
    if (!sweep)
      return indices;
    if (argument != sweep.getKept()) {
      solve(sweep);
      return known.lookup(value);
    }
    if (sweep.getMask())
      indices = get(sweep.getMask());
    indices.insert(sweep.getIndex());
    return indices;
  }

  Operation *op = value.getDefiningOp();
  if (auto sweep = dyn_cast<SweepOp>(op))
    return get(sweep.getStates()[cast<OpResult>(value).getResultNumber()]);
  if (auto steps = dyn_cast<StepsOp>(op)) {
    indices = get(steps.getStates()[cast<OpResult>(value).getResultNumber()]);
    indices.remove(steps.getIndex());
    return indices;
  }
  if (auto rename = dyn_cast<RenameOp>(op)) {
    indices = get(rename.getValue());
    indices.set_subtract(rename.getFrom());
    for (Value position : rename.getTo())
      indices.set_union(get(position));
    return indices;
  }
  if (isa<IndexOp>(op))
    indices.insert(value);
  // A tensor has none, and all the program may lie behind it.
  for (Value operand : op->getOperands())
    if (!isa<TensorType>(operand.getType()))
      indices.set_union(get(operand));
  indices.set_subtract(getBoundIndices(op));
  if (auto prefix = dyn_cast<PrefixOp>(op); prefix && value == prefix.getLast())
    indices.remove(prefix.getIndex());
  return indices;
}

/// States feed each other, so their indices are a least fixed point.
void FreeIndices::solve(SweepOp sweep) {
  for (auto [state, init] : llvm::zip(sweep.getStates(), sweep.getInits())) {
    IndexSet indices = get(init);
    known[state] = indices;
  }
  for (bool grew = true; grew;) {
    grew = false;
    for (auto [state, next] :
         llvm::zip(sweep.getStates(), sweep.getYielded())) {
      IndexSet indices = get(next);
      grew |= known[state].set_union(indices);
    }
    sweep.getBody()->walk([&](Operation *op) {
      for (Value result : op->getResults())
        known.erase(result);
      if (auto inner = dyn_cast<SweepOp>(op))
        for (Value argument : inner.getBody()->getArguments())
          known.erase(argument);
    });
  }
}
