//===- Plan.cpp - The stages of a function --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Plan.h"

#include "Alg/Attributes.h"
#include "Signature.h"
#include "raddle/Package/Attributes.h"

using namespace mlir;

namespace raddle {
namespace {

func::FuncOp calleeOf(func::CallOp call) {
  return SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(
      call, call.getCalleeAttr());
}

/// The result that is written over the operand at `position`, or null.
Value getOverwriter(func::CallOp call, size_t position) {
  auto number =
      calleeOf(call).getArgAttrOfType<IntegerAttr>(position, alg::kInPlaceAttr);
  return number ? call.getResult(number.getInt()) : nullptr;
}

bool isPlan(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return false;
  auto body = function.front().without_terminator();
  return !body.empty() && llvm::all_of(body, [](Operation &op) {
    auto call = dyn_cast<func::CallOp>(op);
    return call && calleeOf(call)->hasAttr(kKernelsAttr);
  });
}

/// Lists are joined. Otherwise what `plan` itself reports wins.
void mergeReport(func::FuncOp plan, func::FuncOp stage) {
  auto added = stage->getAttrOfType<DictionaryAttr>(kReportAttr);
  if (!added)
    return;
  NamedAttrList report(plan->getAttrOfType<DictionaryAttr>(kReportAttr));
  for (NamedAttribute section : added) {
    Attribute old = report.get(section.getName());
    auto first = dyn_cast_if_present<ArrayAttr>(old);
    auto second = dyn_cast<ArrayAttr>(section.getValue());
    if (!old)
      report.push_back(section);
    else if (first && second)
      report.set(
          section.getName(),
          ArrayAttr::get(plan.getContext(),
                         llvm::to_vector_of<Attribute>(
                             llvm::concat<const Attribute>(first, second))));
  }
  plan->setAttr(kReportAttr, report.getDictionary(plan.getContext()));
}

NamedAttrList describe(const Operand &tensor, Builder b) {
  return ArrayRef<NamedAttribute>{
      {"name", b.getStringAttr(tensor.name)},
      {"dtype", b.getStringAttr(StringRef(tensor.type->name))},
      {"shape", tensor.shape}};
}

void setPlan(func::FuncOp function, const Plan &plan) {
  Builder b(function);
  SmallVector<Attribute> stages;
  for (const Stage &stage : plan.stages) {
    NamedAttrList fields(
        ArrayRef<NamedAttribute>{{"function", stage.function},
                                 {"arguments", stage.arguments},
                                 {"results", stage.results}});
    if (stage.chunks)
      fields.set("chunks", stage.chunks);
    if (stage.unique)
      fields.set("unique", stage.unique);
    stages.push_back(fields.getDictionary(b.getContext()));
  }
  function->setAttr(kPlanAttr,
                    b.getDictionaryAttr({{"stages", b.getArrayAttr(stages)},
                                         {"workspace", plan.workspace},
                                         {"constants", plan.constants}}));
}

LogicalResult record(func::FuncOp plan, SetVector<Operation *> &callees) {
  Builder b(plan);
  DenseMap<Value, int64_t> numbers;
  int64_t next = 0;
  for (Value argument : plan.getArguments())
    numbers[argument] = next++;
  for (OpOperand &result : plan.front().getTerminator()->getOpOperands())
    if (!numbers.try_emplace(result.get(), next++).second)
      return emitError(plan.getLoc())
             << "no stage writes result " << result.getOperandNumber()
             << ", which repeats an argument or another result";
  // What a stage writes over has the number of what it becomes.
  auto calls = llvm::to_vector(plan.getOps<func::CallOp>());
  for (auto call : llvm::reverse(calls))
    for (auto [position, argument] : llvm::enumerate(call.getOperands()))
      if (Value result = getOverwriter(call, position);
          result && numbers.contains(result))
        numbers.try_emplace(argument, numbers.lookup(result));
  auto numbersOf = [&](ValueRange values) {
    return b.getI64ArrayAttr(llvm::map_to_vector(
        values, [&](Value value) { return numbers.lookup(value); }));
  };

  SmallVector<Stage> stages;
  SmallVector<Attribute> workspace;
  for (auto call : plan.getOps<func::CallOp>()) {
    func::FuncOp callee = calleeOf(call);
    FailureOr<Signature> signature = signatureOf(callee);
    if (failed(signature))
      return failure();
    for (auto [position, argument] : llvm::enumerate(call.getOperands()))
      if (Value result = getOverwriter(call, position))
        numbers.try_emplace(result, numbers.lookup(argument));
    for (auto [value, type] :
         llvm::zip(call.getResults(), signature->results)) {
      if (numbers.contains(value))
        continue;
      numbers[value] = next++;
      NamedAttrList entry = describe(type, b);
      // Several calls may share the stage, and so its names.
      entry.set("name", b.getStringAttr("stored" + Twine(workspace.size())));
      workspace.push_back(entry.getDictionary(b.getContext()));
    }
    auto unique = llvm::filter_to_vector(
        ValueRange(call.getResults()), [&](Value result) {
          return callee.getResultAttr(cast<OpResult>(result).getResultNumber(),
                                      alg::kUniqueAttr) != nullptr;
        });
    stages.push_back({callee.getSymNameAttr(), numbersOf(call.getOperands()),
                      numbersOf(call.getResults()),
                      callee->getAttr(alg::kChunksAttr),
                      unique.empty() ? nullptr : numbersOf(unique)});
    if (callees.insert(callee))
      mergeReport(plan, callee);
  }
  setPlan(plan, {stages, b.getArrayAttr(workspace), b.getArrayAttr({})});
  plan.eraseBody();
  plan.setPrivate();
  return success();
}

LogicalResult recordConstants(func::FuncOp function) {
  auto values = dyn_cast<ArrayAttr>(function->removeAttr(kConstantsAttr));
  FailureOr<Signature> signature = signatureOf(function);
  if (failed(signature))
    return failure();
  if (!values || values.size() > function.getNumArguments())
    return emitError(function.getLoc())
           << kConstantsAttr << " must list the values of the last arguments";
  if (!SymbolTable::symbolKnownUseEmpty(function, function->getParentOp()))
    return emitError(function.getLoc())
           << "a function with " << kConstantsAttr << " must have no callers";

  Builder b(function);
  int64_t count = std::ssize(values),
          first = function.getNumArguments() - count;
  SmallVector<Attribute> constants;
  for (auto [i, value] : llvm::enumerate(values)) {
    const Operand &operand = signature->arguments[first + i];
    auto type = dyn_cast<ShapedType>(function.getArgumentTypes()[first + i]);
    auto data = dyn_cast<StringAttr>(value);
    if (!type || !type.hasStaticShape() || !data ||
        std::ssize(data) != type.getNumElements() * operand.type->bytes)
      return emitError(function.getLoc())
             << "'" << operand.name
             << "' must be a tensor of fixed size, with its "
             << "bytes in " << kConstantsAttr;
    NamedAttrList entry = describe(operand, b);
    entry.set("data", data);
    constants.push_back(entry.getDictionary(b.getContext()));
  }

  Plan plan = planOf(function);
  plan.constants = b.getArrayAttr(constants);
  int64_t passedOver = function.getNumResults() + std::ssize(plan.workspace);
  auto renumber = [&](ArrayAttr &numbers) {
    SmallVector<int64_t> moved;
    for (auto number : numbers.getAsRange<IntegerAttr>()) {
      int64_t old = number.getInt();
      moved.push_back(old < first           ? old
                      : old < first + count ? old + passedOver
                                            : old - count);
    }
    numbers = b.getI64ArrayAttr(moved);
  };
  for (Stage &stage : plan.stages) {
    renumber(stage.arguments);
    renumber(stage.results);
    if (stage.unique)
      renumber(stage.unique);
  }
  setPlan(function, plan);
  BitVector erased(function.getNumArguments());
  return function.eraseArguments(erased.set(first, first + count));
}

} // namespace

FailureOr<SetVector<Operation *>> recordPlans(ModuleOp module) {
  SetVector<Operation *> stages;
  for (auto function : module.getOps<func::FuncOp>()) {
    bool isCompiled = isPlan(function) || function->hasAttr(kKernelsAttr);
    if (isPlan(function) && failed(record(function, stages)))
      return failure();
    if (isCompiled && function->hasAttr(kConstantsAttr) &&
        failed(recordConstants(function)))
      return failure();
  }
  return stages;
}

Plan planOf(func::FuncOp function) {
  Builder b(function);
  auto recorded = function->getAttrOfType<DictionaryAttr>(kPlanAttr);
  if (!recorded) {
    auto range = [&](int64_t first, int64_t count) {
      return b.getI64ArrayAttr(
          llvm::to_vector(llvm::seq(first, first + count)));
    };
    int64_t numArguments = function.getNumArguments();
    return {{{function.getSymNameAttr(), range(0, numArguments),
              range(numArguments, function.getNumResults())}},
            b.getArrayAttr({}),
            b.getArrayAttr({})};
  }
  // The attribute may have been edited as text. A damaged one has no stages.
  Plan plan{{},
            recorded.getAs<ArrayAttr>("workspace"),
            recorded.getAs<ArrayAttr>("constants")};
  auto stages = recorded.getAs<ArrayAttr>("stages");
  if (!stages || !plan.workspace || !plan.constants)
    return {};
  for (Attribute entry : stages) {
    auto fields = dyn_cast<DictionaryAttr>(entry);
    if (!fields)
      return {};
    Stage stage{fields.getAs<StringAttr>("function"),
                fields.getAs<ArrayAttr>("arguments"),
                fields.getAs<ArrayAttr>("results"), fields.get("chunks"),
                fields.getAs<ArrayAttr>("unique")};
    if (!stage.function || !stage.arguments || !stage.results)
      return {};
    plan.stages.push_back(stage);
  }
  return plan;
}

} // namespace raddle
