//===- OutlineStages.cpp - One function for each kernel -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Moves each stage of a fused function into a private function, and leaves a
// plan: calls, in an order in which each tensor is written before it is read.
// A function with one stage stays as it is. Numerics do not change.
//
//===----------------------------------------------------------------------===//

#include "Formula/Sample.h"
#include "Formula/Stages.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Transforms/RegionUtils.h"
#include "raddle/Partition/Passes.h"

using namespace mlir;

namespace raddle::fuse {
#define GEN_PASS_DEF_OUTLINESTAGES
#include "raddle/Partition/Passes.h.inc"

namespace {
/// What some tensors are computed by, and from.
struct Slice {
  explicit Slice(const Stage &stage) {
    ops.insert_range(stage);
    for (size_t next = 0; next < ops.size(); ++next) {
      SetVector<Value> used(llvm::from_range, ops[next]->getOperands());
      getUsedValuesDefinedAbove(ops[next]->getRegions(), used);
      for (Value value : used) {
        Operation *op = value.getDefiningOp();
        if (op && !isa<alg::TensorOp>(op))
          ops.insert(op);
        else
          inputs.insert(value);
      }
    }
  }

  SetVector<Operation *> ops;
  SetVector<Value> inputs;
};

/// Drops the states that only another stage needs. They may have its indices.
void eraseDeadStates(alg::SweepOp sweep) {
  SetVector<Value> live;
  for (auto [state, result] : llvm::zip(sweep.getStates(), sweep.getResults()))
    if (!result.use_empty())
      live.insert(state);
  for (size_t next = 0; next < live.size(); ++next) {
    if (auto *state = llvm::find(sweep.getStates(), live[next]);
        state != sweep.getStates().end())
      live.insert(sweep.getYielded()[state - sweep.getStates().begin()]);
    else if (Operation *op = live[next].getDefiningOp();
             op && op->getParentOp() == sweep)
      live.insert_range(op->getOperands());
  }
  BitVector dead;
  for (Value state : sweep.getStates())
    dead.push_back(!live.contains(state));
  if (dead.none())
    return;

  Block &body = *sweep.getBody();
  body.getTerminator()->eraseOperands(dead);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (op.use_empty() && !op.hasTrait<OpTrait::IsTerminator>())
      op.erase();
  for (int number = dead.find_last(); number >= 0;
       number = dead.find_prev(number)) {
    sweep.getInitsMutable().erase(number);
    body.eraseArgument(number + 1);
  }
  IRRewriter(sweep).eraseOpResults(sweep, dead);
}

class Outliner {
public:
  Outliner(func::FuncOp func, SymbolTable &symbols)
      : func(func), symbols(symbols), stages(getStages(func)),
        end(func.front().getTerminator()), b(end) {}

  void run() {
    auto formula = llvm::to_vector(
        llvm::make_pointer_range(func.front().without_terminator()));
    outlineChunked();
    for (const Stage &stage : stages)
      outline(stage);
    end->setOperands(results);
    for (Operation *op : llvm::reverse(formula))
      op->erase();
    func->setAttr(alg::kFusedAttr, b.getUnitAttr());
  }

private:
  static bool isChunked(const Stage &stage) {
    return stage.front()->hasAttr(alg::kChunksAttr);
  }

  /// The stages that take turns on chunks must follow each other.
  void outlineChunked() {
    auto chunked = llvm::filter_to_vector(stages, isChunked);
    for (const Stage &stage : chunked)
      for (const Stage &other : stages)
        if (Slice slice(stage);
            !isChunked(other) && llvm::any_of(other, [&](alg::TensorOp tensor) {
              return slice.inputs.contains(tensor);
            }))
          outline(other);
    for (const Stage &stage : chunked)
      outline(stage);
  }

  void outline(const Stage &stage) {
    if (written.contains(stage.front()->getResult(0)))
      return;
    Slice slice(stage);
    SmallVector<Value> inputs;
    for (Value argument : func.getArguments())
      if (slice.inputs.contains(argument))
        inputs.push_back(argument);
    for (const Stage &other : stages)
      for (alg::TensorOp tensor : other)
        if (slice.inputs.contains(tensor)) {
          outline(other);
          inputs.push_back(tensor);
        }

    // A tensor that the plan returns twice is written twice.
    SmallVector<Value> outputs;
    Stage ordered = stage;
    std::stable_partition(ordered.begin(), ordered.end(),
                          [](Operation *tensor) {
                            return !tensor->hasAttr(alg::kUnorderedAttr);
                          });
    for (alg::TensorOp tensor : ordered)
      outputs.append(
          std::max<size_t>(llvm::count(end->getOperands(), tensor.getResult()),
                           1),
          tensor);
    auto call = func::CallOp::create(b, stage.front()->getLoc(),
                                     makeFunction(slice, inputs, outputs),
                                     llvm::map_to_vector(inputs, [&](Value x) {
                                       return written.lookupOrDefault(x);
                                     }));
    for (auto [tensor, result] : llvm::zip_equal(outputs, call.getResults())) {
      written.map(tensor, result);
      if (Value *slot = llvm::find(results, tensor); slot != results.end())
        *slot = result;
    }
  }

  DictionaryAttr describe(Value value) {
    if (auto argument = dyn_cast<BlockArgument>(value))
      return describeArgument(argument);
    NamedAttrList attributes;
    size_t position =
        llvm::find(end->getOperands(), value) - end->getOperands().begin();
    if (position < end->getNumOperands()) {
      attributes.append(func.getResultAttrDict(position)
                            ? func.getResultAttrDict(position).getValue()
                            : ArrayRef<NamedAttribute>());
      if (!attributes.get(alg::kNameAttr))
        attributes.set(alg::kNameAttr,
                       b.getStringAttr(end->getNumOperands() == 1
                                           ? "out"
                                           : "out" + std::to_string(position)));
    } else {
      size_t number = stored.try_emplace(value, stored.size()).first->second;
      attributes.set(alg::kNameAttr, b.getStringAttr("stored" + Twine(number)));
      if (DenseIntElementsAttr data = getTypicalData(value))
        attributes.set(alg::kTypicalAttr, data);
    }
    if (!attributes.get(alg::kShapeAttr))
      attributes.set(alg::kShapeAttr, getShape(value));
    return attributes.getDictionary(b.getContext());
  }

  func::FuncOp makeFunction(const Slice &slice, ValueRange inputs,
                            ValueRange outputs) {
    auto callee = func::FuncOp::create(
        func.getLoc(), (func.getName() + "_stage" + Twine(count++)).str(),
        b.getFunctionType(inputs.getTypes(), outputs.getTypes()));
    callee.setPrivate();
    callee->setAttr(alg::kFusedAttr, b.getUnitAttr());
    auto describeAll = [&](ValueRange values) {
      return llvm::map_to_vector(values, [&](Value x) { return describe(x); });
    };
    callee.setAllArgAttrs(describeAll(inputs));
    callee.setAllResultAttrs(describeAll(outputs));
    if (Attribute count =
            outputs.front().getDefiningOp()->getAttr(alg::kChunksAttr))
      callee->setAttr(alg::kChunksAttr, count);
    for (auto [position, input] : llvm::enumerate(inputs))
      if (Operation *tensor = input.getDefiningOp();
          tensor && tensor->hasAttr(alg::kInPlaceAttr))
        callee.setArgAttr(position, alg::kInPlaceAttr,
                          b.getI64IntegerAttr(std::ssize(outputs) - 1));
    symbols.insert(callee, func->getIterator());

    auto body = OpBuilder::atBlockEnd(callee.addEntryBlock());
    IRMapping mapping;
    mapping.map(inputs, callee.getArguments());
    for (Operation &op : func.front())
      if (slice.ops.contains(&op))
        body.clone(op, mapping)->removeAttr(alg::kStageAttr);
    func::ReturnOp::create(body, end->getLoc(),
                           llvm::map_to_vector(outputs, [&](Value x) {
                             return mapping.lookup(x);
                           }));
    for (Operation &op :
         llvm::make_early_inc_range(llvm::reverse(callee.front()))) {
      if (op.use_empty() && !op.hasTrait<OpTrait::IsTerminator>())
        op.erase();
      else if (auto sweep = dyn_cast<alg::SweepOp>(op))
        eraseDeadStates(sweep);
    }
    return callee;
  }

  func::FuncOp func;
  SymbolTable &symbols;
  SmallVector<Stage> stages;
  Operation *end;
  OpBuilder b;
  SmallVector<Value> results = end->getOperands();
  /// From each tensor to the result of the call that writes it.
  IRMapping written;
  DenseMap<Value, size_t> stored;
  unsigned count = 0;
};
} // namespace

/// A stage without a sweep, such as a merge, can give its values straight to
/// the results that would only copy them.
static void skipCopies(func::FuncOp func) {
  bool changed = false;
  for (const Stage &stage : getStages(func)) {
    if (!llvm::all_of(stage, isOnlyCopied) ||
        stage.back()->hasAttr(alg::kUnorderedAttr) ||
        llvm::any_of(Slice(stage).ops, llvm::IsaPred<alg::SweepOp>))
      continue;
    alg::FreeIndices free;
    for (alg::TensorOp tensor : stage)
      for (Operation *user : llvm::to_vector(tensor->getUsers()))
        user->getResult(0).replaceAllUsesWith(
            inlineRead(cast<alg::ReadOp>(user), free));
    changed = true;
  }
  if (changed)
    eraseDeadOps(func);
}

namespace {
struct OutlineStages : impl::OutlineStagesBase<OutlineStages> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto func : llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      if (func.isExternal())
        continue;
      skipCopies(func);
      if (getStages(func).size() > 1) {
        llvm::for_each(collect<alg::TensorOp>(func), storeAsBits);
        Outliner(func, symbols).run();
      }
      for (auto tensor : func.getOps<alg::TensorOp>())
        tensor->removeAttr(alg::kStageAttr);
    }
  }
};
} // namespace
} // namespace raddle::fuse
