//===- PrintJson.cpp - Formulas for Python to read back -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Alg/AlgOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "raddle/Gradient/Passes.h"
#include "raddle/Support/Json.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
namespace json = llvm::json;

namespace raddle::gradient {
#define GEN_PASS_DEF_PRINTJSON
#include "raddle/Gradient/Passes.h.inc"

static json::Object describeAttributes(Operation *op) {
  json::Object attributes = toJson(op->getAttrDictionary());
  llvm::TypeSwitch<Operation *>(op)
      .Case<arith::CmpIOp, arith::CmpFOp>([&](auto compare) {
        attributes["predicate"] = stringifyEnum(compare.getPredicate());
      })
      .Case<alg::ReduceOp, alg::UpdateOp>(
          [&](auto own) { attributes["kind"] = stringifyEnum(own.getKind()); })
      .Case([&](arith::ConstantOp constant) {
        if (auto real = dyn_cast<FloatAttr>(constant.getValue()))
          attributes["value"] =
              llvm::formatv("{0}", llvm::format("%a", real.getValueAsDouble()))
                  .str();
      });
  return attributes;
}

static json::Object describe(func::FuncOp function) {
  json::Array arguments, operations;
  DenseMap<Value, int64_t> numbers;
  for (BlockArgument argument : function.getArguments()) {
    numbers[argument] = argument.getArgNumber();
    arguments.push_back(
        toJson(function.getArgAttrDict(argument.getArgNumber())));
  }
  for (Operation &op : function.front()) {
    json::Object entry{
        {"name", op.getName().getStringRef()},
        {"operands",
         json::Array(llvm::map_to_vector(
             op.getOperands(), [&](Value x) { return numbers.at(x); }))},
        {"attributes", describeAttributes(&op)},
        {"line", toJson(LocationAttr(op.getLoc()))}};
    for (Value result : op.getResults()) {
      entry["element"] = toJson(TypeAttr::get(getElementTypeOrSelf(result)));
      numbers.try_emplace(result, numbers.size());
    }
    operations.push_back(std::move(entry));
  }
  return json::Object{{"arguments", std::move(arguments)},
                      {"operations", std::move(operations)}};
}

namespace {
struct PrintJson : impl::PrintJsonBase<PrintJson> {
  void runOnOperation() override {
    json::Array functions;
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!function.isDeclaration())
        functions.push_back(describe(function));
    llvm::outs() << json::Value(std::move(functions)) << "\n";
    markAllAnalysesPreserved();
  }
};
} // namespace
} // namespace raddle::gradient
