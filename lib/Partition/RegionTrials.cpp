//===- RegionTrials.cpp - Compiles regions as far as their time -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "RegionTrials.h"

#include "Formula/Stages.h"

#include "mlir/IR/Threading.h"
#include "raddle/Target/Types.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

double fuse::countGrowingBytes(ArrayAttr shape, Type type,
                               const Setting &setting) {
  if (!shape || llvm::all_of(shape, llvm::IsaPred<IntegerAttr>))
    return 0;
  return setting.countElements(shape) * static_cast<double>(getBits(type)) / 8;
}

/// All that decides what a function compiles to. Lines and the names of indices
/// and tensors do not, but `typical` knows a scalar by its name.
static std::vector<const void *> describe(func::FuncOp function) {
  std::vector<const void *> key;
  DenseMap<Value, uintptr_t> numbers;
  for (BlockArgument argument : function.getArguments()) {
    numbers.try_emplace(argument, numbers.size());
    NamedAttrList attributes(function.getArgAttrDict(argument.getArgNumber()));
    if (isa<TensorType>(argument.getType()))
      attributes.erase(alg::kNameAttr);
    key.push_back(
        attributes.getDictionary(function.getContext()).getAsOpaquePointer());
    key.push_back(argument.getType().getAsOpaquePointer());
  }
  for (Operation &op : function.front()) {
    auto index = dyn_cast<alg::IndexOp>(op);
    key.push_back(op.getName().getAsOpaquePointer());
    key.push_back((index ? index.getSize() : op.getAttrDictionary())
                      .getAsOpaquePointer());
    for (Value operand : op.getOperands())
      key.push_back(std::bit_cast<const void *>(numbers.at(operand)));
    for (Value result : op.getResults()) {
      numbers.try_emplace(result, numbers.size());
      key.push_back(result.getType().getAsOpaquePointer());
    }
  }
  return key;
}

size_t RegionTrial::countPieces() const {
  return llvm::count_if(stages, [](func::FuncOp stage) {
    return llvm::none_of(stage.getOps<alg::TensorOp>(), [](Operation *tensor) {
      return tensor->hasAttr(alg::kSummaryAttr);
    });
  });
}

RegionTrial &RegionTrials::add(func::FuncOp function) {
  RegionTrial &trial =
      trials.emplace_back(RegionTrial{ModuleOp::create(function.getLoc())});
  trial.module->push_back(function);
  return trial;
}

void RegionTrials::set(const TensorSet &region, func::FuncOp function) {
  function = function.clone();
  // Which stage may write in place is settled later.
  function.setAllArgAttrs(
      llvm::map_to_vector(function.getArguments(), describeArgument));
  byTensors[region] = &add(function);
}

RegionTrial &RegionTrials::get(const TensorSet &region) {
  RegionTrial *&trial = byTensors[region];
  if (trial)
    return *trial;
  OwningOpRef<func::FuncOp> function = program.outline(region).function;
  RegionTrial *&equal = byFunction[describe(*function)];
  if (!equal)
    equal = &add(function.release());
  return *(trial = equal);
}

void RegionTrials::forEach(ArrayRef<RegionTrial *> batch,
                           function_ref<bool(RegionTrial *)> isDue,
                           function_ref<void(RegionTrial &)> work) {
  SetVector<RegionTrial *> due(llvm::from_range,
                               llvm::make_filter_range(batch, isDue));
  if (due.empty())
    return;
  MLIRContext *context = due.front()->module->getContext();
  // A region that fails is not chosen, or fails again when it is compiled.
  ScopedDiagnosticHandler silence(context, [](Diagnostic &) {});
  progress.addSteps(due.size());
  parallelForEach(context, due, [&](RegionTrial *trial) {
    work(*trial);
    progress.step();
  });
}

void RegionTrials::fuse(RegionTrial &trial) const {
  trial.isFused = true;
  auto function = cast<func::FuncOp>(trial.module->getBody()->front());
  PassManager passes(function.getContext());
  static_cast<OpPassManager &>(passes) = fusion;
  passes.enableVerifier(false);
  if (failed(passes.run(*trial.module)))
    return;
  trial.bound = Bound::read(function);
  for (auto call : function.getOps<func::CallOp>()) {
    auto stage = trial.stages.emplace_back(
        trial.module->lookupSymbol<func::FuncOp>(call.getCallee()));
    for (OpResult result : call.getResults())
      if (llvm::none_of(result.getUsers(), llvm::IsaPred<func::ReturnOp>))
        trial.largestStored = std::max(
            trial.largestStored,
            countGrowingBytes(stage.getResultAttrOfType<ArrayAttr>(
                                  result.getResultNumber(), alg::kShapeAttr),
                              result.getType(), setting));
  }
  if (trial.stages.empty())
    trial.stages.push_back(function);
}

void RegionTrials::fuse(ArrayRef<RegionTrial *> batch) {
  forEach(
      batch, [](RegionTrial *trial) { return !trial->isFused; },
      [&](RegionTrial &trial) { fuse(trial); });
}

void RegionTrials::predict(ArrayRef<RegionTrial *> batch) {
  fuse(batch);
  forEach(
      batch, [](RegionTrial *trial) { return !trial->time; },
      [&](RegionTrial &trial) {
        tile::Prediction total;
        if (trial.stages.empty())
          total = {HUGE_VAL, HUGE_VAL};
        for (func::FuncOp stage : trial.stages)
          total += tile::predictStage(stage, setting.typical, setting.machine);
        trial.time = total;
      });
}
