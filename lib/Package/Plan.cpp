//===- Plan.cpp - The stages of a function --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Plan.h"

#include "Signature.h"

using namespace mlir;

namespace raddle {
namespace {

constexpr StringLiteral planAttrName = "raddle.plan";
constexpr StringLiteral reportAttrName = "raddle.report";

func::FuncOp calleeOf(func::CallOp call) {
  return SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(
      call, call.getCalleeAttr());
}

bool isPlan(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return false;
  auto body = function.front().without_terminator();
  return !body.empty() && llvm::all_of(body, [](Operation &op) {
    auto call = dyn_cast<func::CallOp>(op);
    return call && calleeOf(call)->hasAttr(kernelsAttrName);
  });
}

/// Lists are joined. Otherwise what `plan` itself reports wins.
void mergeReport(func::FuncOp plan, func::FuncOp stage) {
  auto added = stage->getAttrOfType<DictionaryAttr>(reportAttrName);
  if (!added)
    return;
  NamedAttrList report(plan->getAttrOfType<DictionaryAttr>(reportAttrName));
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
  plan->setAttr(reportAttrName, report.getDictionary(plan.getContext()));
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
  auto numbersOf = [&](ValueRange values) {
    return b.getI64ArrayAttr(llvm::map_to_vector(
        values, [&](Value value) { return numbers.lookup(value); }));
  };

  SmallVector<Attribute> stages, workspace;
  for (auto call : plan.getOps<func::CallOp>()) {
    func::FuncOp callee = calleeOf(call);
    FailureOr<Signature> signature = signatureOf(callee);
    if (failed(signature))
      return failure();
    for (auto [value, type] :
         llvm::zip(call.getResults(), signature->results)) {
      if (numbers.contains(value))
        continue;
      numbers[value] = next++;
      workspace.push_back(b.getDictionaryAttr(
          {{"name", b.getStringAttr(type.name)},
           {"dtype", b.getStringAttr(StringRef(type.type->name))},
           {"shape", type.shape}}));
    }
    stages.push_back(
        b.getDictionaryAttr({{"function", callee.getSymNameAttr()},
                             {"arguments", numbersOf(call.getOperands())},
                             {"results", numbersOf(call.getResults())}}));
    callees.insert(callee);
    mergeReport(plan, callee);
  }
  plan->setAttr(planAttrName, b.getDictionaryAttr(
                                  {{"stages", b.getArrayAttr(stages)},
                                   {"workspace", b.getArrayAttr(workspace)}}));
  plan.eraseBody();
  plan.setPrivate();
  return success();
}

} // namespace

FailureOr<SetVector<Operation *>> recordPlans(ModuleOp module) {
  SetVector<Operation *> stages;
  for (auto function : module.getOps<func::FuncOp>())
    if (isPlan(function) && failed(record(function, stages)))
      return failure();
  return stages;
}

Plan planOf(func::FuncOp function) {
  Builder b(function);
  auto recorded = function->getAttrOfType<DictionaryAttr>(planAttrName);
  if (!recorded) {
    auto range = [&](int64_t first, int64_t count) {
      return b.getI64ArrayAttr(
          llvm::to_vector(llvm::seq(first, first + count)));
    };
    int64_t numArguments = function.getNumArguments();
    return {{{function.getSymNameAttr(), range(0, numArguments),
              range(numArguments, function.getNumResults())}},
            b.getArrayAttr({})};
  }
  // The attribute may have been edited as text. A damaged one has no stages.
  Plan plan{{}, recorded.getAs<ArrayAttr>("workspace")};
  auto stages = recorded.getAs<ArrayAttr>("stages");
  if (!stages || !plan.workspace)
    return {};
  for (Attribute entry : stages) {
    auto fields = dyn_cast<DictionaryAttr>(entry);
    if (!fields)
      return {};
    Stage stage{fields.getAs<StringAttr>("function"),
                fields.getAs<ArrayAttr>("arguments"),
                fields.getAs<ArrayAttr>("results")};
    if (!stage.function || !stage.arguments || !stage.results)
      return {};
    plan.stages.push_back(stage);
  }
  return plan;
}

} // namespace raddle
