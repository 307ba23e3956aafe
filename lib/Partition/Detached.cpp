//===- Detached.cpp - A program without its updates -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Detached.h"
#include "Formula/ProgramBuilder.h"
#include "Formula/Stages.h"
#include "Formula/SumOfProducts.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

UpdateInputs::UpdateInputs(Operation *update) {
  for (Value input : findInputs(update->getOperands()))
    if (isa<BlockArgument>(input) || isa<TensorType>(input.getType()))
      arguments.insert(input);
    else
      ops.push_back(input.getDefiningOp());
  llvm::sort(ops,
             [](Operation *x, Operation *y) { return x->isBeforeInBlock(y); });
}

static bool isDetached(Operation *op) {
  return isa_and_present<alg::UpdateOp>(op) || callsSteps(op);
}

bool Detached::isNeeded(func::FuncOp func) {
  return llvm::any_of(llvm::make_pointer_range(func.front()), isDetached);
}

/// The 16-bit types behind a tensor of f32 that the compiler has made, or null.
static ArrayAttr findSources(Value tensor) {
  auto update = tensor.getDefiningOp<alg::UpdateOp>();
  if (!update)
    return findStoredSources(tensor);
  if (!update.getValue().getType().isF32() ||
      !update.getBase().getDefiningOp<alg::EmptyOp>())
    return {};
  return Builder(update).getTypeArrayAttr(
      findSourceTypes(update.getValue()).getArrayRef());
}

/// Whether `value` only renames the elements of an update, which then is that.
static Value findCopied(alg::TensorOp tensor) {
  Value value = tensor.getValue();
  if (auto cast = value.getDefiningOp<arith::TruncFOp>())
    if (auto widen = cast.getIn().getDefiningOp<arith::ExtFOp>())
      value = widen.getIn();
  auto read = value.getDefiningOp<alg::ReadOp>();
  Value source = read ? read.getTensor() : nullptr;
  return source && isDetached(source.getDefiningOp()) &&
                 source.getType() == tensor.getType() &&
                 getShape(source) == getShape(tensor) &&
                 llvm::equal(read.getSubscripts(), tensor.getAxes())
             ? source
             : nullptr;
}

/// Stores the floats and reductions that `update` needs, and what it reads of
/// the tensor that it writes over.
static void storeOperands(alg::UpdateOp update) {
  ProgramBuilder b(update);
  alg::FreeIndices free;
  auto needsKernel = [&](Value value) {
    return llvm::any_of(findInputs(value), [&](Value input) {
      return input == update.getBase() ||
             input.getDefiningOp<alg::ReduceOp>() ||
             isa<FloatType>(input.getType());
    });
  };
  DenseMap<Value, Value> stored;
  auto store = [&](auto &self, Value value) -> Value {
    if (Value known = stored.lookup(value))
      return known;
    if (!needsKernel(value))
      return value;
    // A tensor of a part of the place may serve several subscripts.
    Operation *op = value.getDefiningOp();
    if (value != update.getValue() && op &&
        !isa<alg::AlgDialect>(op->getDialect()) &&
        llvm::count_if(op->getOperands(), needsKernel) == 1 &&
        llvm::all_of(op->getOperandTypes(),
                     [](Type x) { return x.isInteger(64) || x.isInteger(1); }))
      return stored[value] = b.remake(
                 op, llvm::map_to_vector(op->getOperands(), [&](Value x) {
                   return self(self, x);
                 }));
    // The value's axes follow the elements that it goes to.
    alg::IndexSet axes;
    for (Value subscript : update.getSubscripts())
      for (Value index : update.getIndices())
        if (index != update.getSubscripts().back() &&
            free.dependsOn(subscript, index))
          axes.insert(index);
    axes.insert_range(update.getIndices());
    if (value != update.getValue())
      axes.remove_if(
          [&](Value index) { return !free.dependsOn(value, index); });
    return stored[value] = b.keep(value, axes.getArrayRef());
  };
  auto operands = llvm::map_to_vector(update->getOperands(), [&](Value x) {
    return isa<TensorType>(x.getType()) ? x : store(store, x);
  });
  update->setOperands(operands);
}

Detached::Detached(func::FuncOp func) : original(func.clone()) {
  for (alg::TensorOp tensor : collect<alg::TensorOp>(*original))
    if (Value update = findCopied(tensor))
      tensor.replaceAllUsesWith(update);
  eraseDeadOps(*original);
  for (Operation &op : original->front())
    if (isDetached(&op))
      llvm::append_range(updates, op.getResults());
  auto sources = llvm::map_to_vector(updates, findSources);
  llvm::for_each(collect<alg::UpdateOp>(*original), storeOperands);

  SetVector<Value> needed(llvm::from_range,
                          original->front().getTerminator()->getOperands());
  for (Value update : updates)
    needed.set_union(UpdateInputs(update.getDefiningOp()).arguments);
  llvm::copy_if(needed, std::back_inserter(returned),
                [](Value x) { return x.getDefiningOp<alg::TensorOp>(); });

  IRMapping copies;
  formula = original->clone(copies);
  Builder b(func);
  for (auto [number, update, types] : llvm::enumerate(updates, sources)) {
    NamedAttrList attributes;
    attributes.set(alg::kNameAttr, b.getStringAttr("updated" + Twine(number)));
    attributes.set(alg::kShapeAttr, getShape(update));
    if (Attribute data = update.getDefiningOp()->getAttr(alg::kTypicalAttr))
      attributes.set(alg::kTypicalAttr, data);
    if (types)
      attributes.set(alg::kSourcesAttr, types);
    (void)formula->insertArgument(formula->getNumArguments(), update.getType(),
                                  attributes.getDictionary(b.getContext()),
                                  update.getLoc());
    copies.lookup(update).replaceAllUsesWith(formula->getArguments().back());
  }
  Operation *end = formula->front().getTerminator();
  end->setOperands(
      llvm::map_to_vector(returned, [&](Value x) { return copies.lookup(x); }));
  formula->removeResAttrsAttr();
  formula->setType(
      b.getFunctionType(formula->getArgumentTypes(), end->getOperandTypes()));

  for (func::CallOp call : collect<func::CallOp>(*formula))
    call.erase();
  eraseDeadOps(*formula);
}

Program::Awaited Detached::findAwaited(func::FuncOp plain) const {
  Program::Awaited awaited;
  auto getArgument = [&](Value update) -> Value {
    return plain.getArguments().take_back(
        updates.size())[llvm::find(updates, update) - updates.begin()];
  };
  for (Value update : updates) {
    SetVector<Value> tensors;
    for (Value input : UpdateInputs(update.getDefiningOp()).arguments)
      if (isDetached(input.getDefiningOp()))
        tensors.set_union(awaited.lookup(getArgument(input)));
      else if (input.getDefiningOp<alg::TensorOp>())
        tensors.insert(plain.front().getTerminator()->getOperand(
            llvm::find(returned, input) - returned.begin()));
    awaited[getArgument(update)] = tensors;
  }
  return awaited;
}

Value Detached::copy(Value own, func::FuncOp plain, IRMapping &values,
                     OpBuilder &b) const {
  if (auto argument = dyn_cast<BlockArgument>(own))
    return values.lookup(plain.getArgument(argument.getArgNumber()));
  Operation *op = own.getDefiningOp();
  if (isa<alg::TensorOp>(op))
    return values.lookup(plain.front().getTerminator()->getOperand(
        llvm::find(returned, own) - returned.begin()));
  if (Value known = values.lookupOrNull(own))
    return known;
  // Each update has scalars of its own.
  IRMapping scalars;
  if (isDetached(op)) {
    UpdateInputs inputs(op);
    for (Value argument : inputs.arguments)
      scalars.map(argument, copy(argument, plain, values, b));
    for (Operation *scalar : inputs.ops)
      b.clone(*scalar, scalars);
  }
  values.map(op->getResults(), b.clone(*op, scalars)->getResults());
  return values.lookup(own);
}

Value Detached::lookUp(Value value, func::FuncOp plain, IRMapping &values,
                       OpBuilder &b) const {
  if (Value known = values.lookupOrNull(value))
    return known;
  size_t fromEnd =
      plain.getNumArguments() - cast<BlockArgument>(value).getArgNumber();
  return copy(updates[updates.size() - fromEnd], plain, values, b);
}

SmallVector<Value> Detached::lookUpResults(func::FuncOp plain,
                                           IRMapping &values,
                                           OpBuilder &b) const {
  return llvm::map_to_vector(
      original.get().front().getTerminator()->getOperands(),
      [&](Value result) { return copy(result, plain, values, b); });
}
