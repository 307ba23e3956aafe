//===- Plan.cpp - The calls of a plan, and their order --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Plan.h"
#include "Formula/ProgramBuilder.h"
#include "Formula/Stages.h"
#include "PlainProgram.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

Plan::Plan(func::FuncOp func, SymbolTable &symbols)
    : func(func), symbols(symbols) {
  if (func.getOps<alg::TensorOp>().empty())
    return;
  func::CallOp call = addCall(func.getResultTypes(), func.getLoc());
  func::FuncOp stage = getStage(call);
  call->remove();
  stage.getBody().takeBody(func.getBody());
  stage.setType(func.getFunctionType());
  Operation *end = addBody(func);
  OpBuilder(end).insert(call);
  end->setOperands(call.getResults());
  call->setOperands(func.getArguments());
  stage.setAllArgAttrs(llvm::map_to_vector(
      func.getArguments(), [&](Value x) { return describe(x); }));
  for (OpOperand &result : stage.front().getTerminator()->getOpOperands())
    stage.setResultAttr(result.getOperandNumber(), alg::kShapeAttr,
                        fuse::getShape(result.get()));
  func->setAttr(alg::kFusedAttr, UnitAttr::get(func.getContext()));
}

Plan::Trial::Trial(Plan &plan, func::CallOp call)
    : call(call), stage(call.getCalleeAttr()), operands(call.getNumOperands()) {
  plan.owned.remove(plan.getStage(call));
  plan.ownStage(call);
}

Plan::Trial::~Trial() {
  if (isKept)
    return;
  call.setCalleeAttr(stage);
  call->eraseOperands(operands, call.getNumOperands() - operands);
}

ArrayAttr Plan::getShape(Value tensor) const {
  auto empty = tensor.getDefiningOp<alg::EmptyOp>();
  return empty ? empty.getShape()
               : describe(tensor).getAs<ArrayAttr>(alg::kShapeAttr);
}

func::FuncOp Plan::getStage(func::CallOp call) const {
  return symbols.lookup<func::FuncOp>(call.getCallee());
}

OpOperand *Plan::getOverwritten(Value result) const {
  auto call = result.getDefiningOp<func::CallOp>();
  for (OpOperand &operand :
       call ? call->getOpOperands() : MutableArrayRef<OpOperand>())
    if (auto number = getStage(call).getArgAttrOfType<IntegerAttr>(
            operand.getOperandNumber(), alg::kInPlaceAttr);
        number && call.getResult(number.getInt()) == result)
      return &operand;
  return nullptr;
}

/// The calls that take turns on chunks with `op`, and so must stay together.
SmallVector<Operation *> Plan::getRun(Operation *op) const {
  auto isChunked = [&](Operation *x) {
    auto call = dyn_cast_if_present<func::CallOp>(x);
    return call && getStage(call)->hasAttr(alg::kChunksAttr);
  };
  while (isChunked(op) && isChunked(op->getPrevNode()))
    op = op->getPrevNode();
  SmallVector<Operation *> run = {op};
  while (isChunked(op) && isChunked(op->getNextNode()))
    run.push_back(op = op->getNextNode());
  return run;
}

SmallVector<Operation *> Plan::getEarlier(Operation *op) const {
  SmallVector<Operation *> all = getRun(op);
  for (Operation *member : getRun(op)) {
    llvm::append_range(all, earlier.lookup(member));
    for (Value operand : member->getOperands())
      if (Operation *source = operand.getDefiningOp())
        all.push_back(source);
  }

  return all;
}

bool Plan::follows(Operation *op, Operation *other) const {
  SetVector<Operation *> reached;
  reached.insert(op);
  for (size_t next = 0; next < reached.size(); ++next)
    reached.insert_range(getEarlier(reached[next]));
  return reached.contains(other);
}

func::CallOp Plan::addCall(TypeRange results, Location loc) {
  // After all others, it parts no run of chunks.
  OpBuilder b(func.front().getTerminator());
  auto stage = func::FuncOp::create(loc, (func.getName() + "_stage").str(),
                                    b.getFunctionType({}, {}));
  stage.setPrivate();
  stage->setAttr(alg::kFusedAttr, b.getUnitAttr());
  addBody(stage);
  symbols.insert(stage, func->getIterator());
  owned.insert(stage);
  return func::CallOp::create(b, loc, stage.getName(), results);
}

func::FuncOp Plan::ownStage(func::CallOp call) {
  func::FuncOp stage = getStage(call);
  if (owned.contains(stage))
    return stage;
  left.insert(stage);
  stage = stage.clone();
  call.setCallee(symbols.insert(stage, func->getIterator()));
  owned.insert(stage);
  return stage;
}

DictionaryAttr Plan::describe(Value value) const {
  if (auto argument = dyn_cast<BlockArgument>(value))
    return describeArgument(argument);
  NamedAttrList attributes(
      getStage(value.getDefiningOp<func::CallOp>())
          .getResultAttrDict(cast<OpResult>(value).getResultNumber()));
  attributes.erase(alg::kUniqueAttr);
  return attributes.getDictionary(value.getContext());
}

BlockArgument Plan::pass(Value value, func::CallOp call) {
  func::FuncOp stage = ownStage(call);
  unsigned number =
      llvm::find(call.getOperands(), value) - call.getOperands().begin();
  if (number == call.getNumOperands()) {
    (void)stage.insertArgument(number, value.getType(), describe(value),
                               value.getLoc());
    call.getOperandsMutable().append(value);
  }
  return stage.getArgument(number);
}

Value Plan::setResult(func::CallOp call, unsigned number,
                      alg::TensorOp tensor) {
  func::FuncOp stage = ownStage(call);
  Operation *end = stage.front().getTerminator();
  end->setOperands(number, number < end->getNumOperands() ? 1 : 0,
                   tensor.getResult());
  SmallVector<DictionaryAttr> attributes;
  stage.getAllResultAttrs(attributes);
  attributes.resize(end->getNumOperands());
  Builder b(call);
  attributes[number] =
      b.getDictionaryAttr({{alg::kShapeAttr, fuse::getShape(tensor)}});
  stage.setType(
      b.getFunctionType(stage.getArgumentTypes(), end->getOperandTypes()));
  stage.setAllResultAttrs(attributes);
  call.getResult(number).setType(tensor.getType());
  return call.getResult(number);
}

func::CallOp Plan::addCopy(Value tensor) {
  func::CallOp call = addCall(tensor.getType(), tensor.getLoc());
  Value source = pass(tensor, call);
  ProgramBuilder b(getStage(call).front().getTerminator());
  setResult(call, 0,
            fuse::addCopy(b, source, b.indices(getShape(tensor).getValue())));
  return call;
}

void Plan::sort() {
  SetVector<Operation *> sorted;
  DenseSet<Operation *> entered;
  auto visit = [&](auto &self, Operation *op) -> void {
    SmallVector<Operation *> run = getRun(op);
    if (!entered.insert(run.front()).second)
      return;
    for (Operation *other : getEarlier(op))
      self(self, other);
    sorted.insert_range(run);
  };
  for (Operation &op : func.front().without_terminator())
    visit(visit, &op);
  for (Operation *op : sorted)
    op->moveBefore(func.front().getTerminator());
}

/// Equal layers then share their kernels again.
void Plan::mergeStages() {
  auto describeAll = [](func::FuncOp stage) {
    SmallVector<DictionaryAttr> all;
    stage.getAllArgAttrs(all);
    stage.getAllResultAttrs(all);
    return llvm::map_to_vector(all, [&](NamedAttrList own) {
      own.erase(alg::kNameAttr);
      return own.getDictionary(stage.getContext());
    });
  };
  SmallVector<func::FuncOp> distinct;
  for (auto call : func.getOps<func::CallOp>()) {
    func::FuncOp stage = getStage(call);
    if (!owned.contains(stage))
      continue;
    func::FuncOp *equal = llvm::find_if(distinct, [&](func::FuncOp other) {
      return other.getFunctionType() == stage.getFunctionType() &&
             describeAll(other) == describeAll(stage) &&
             OperationEquivalence::isRegionEquivalentTo(
                 &other.getBody(), &stage.getBody(),
                 OperationEquivalence::IgnoreLocations);
    });
    if (equal == distinct.end())
      distinct.push_back(stage);
    else
      call.setCallee(equal->getName());
  }
  left.set_union(owned);
  for (auto call : func.getOps<func::CallOp>())
    left.remove(getStage(call));
  for (func::FuncOp stage : left)
    symbols.erase(stage);
}

void Plan::finish() {
  sort();
  mergeStages();
  numberStages(func, symbols);
}

void fuse::numberStages(func::FuncOp plan, SymbolTable &symbols) {
  llvm::MapVector<func::FuncOp, SmallVector<func::CallOp>> stages;
  for (auto call : plan.getOps<func::CallOp>())
    stages[symbols.lookup<func::FuncOp>(call.getCallee())].push_back(call);
  for (func::FuncOp stage : stages.keys()) {
    symbols.remove(stage);
    stage->remove();
  }
  for (auto [number, entry] : llvm::enumerate(stages)) {
    entry.first.setName((plan.getName() + "_stage" + Twine(number)).str());
    StringAttr name = symbols.insert(entry.first, plan->getIterator());
    for (func::CallOp call : entry.second)
      call.setCallee(name);
  }
}
