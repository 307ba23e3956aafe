//===- Setting.cpp - A compile's machine and sizes ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Setting.h"

#include "Stages.h"
#include "raddle/Machine/Load.h"
#include "raddle/Target/Types.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

double Setting::getSize(Value index) const {
  return std::max(typical.evaluate(getSizeExpr(index)), 1.0);
}

double Setting::count(ValueRange indices) const {
  double elements = 1;
  for (Value index : indices)
    elements *= getSize(index);
  return elements;
}

double Setting::countElements(ArrayAttr shape) const {
  double elements = 1;
  if (shape)
    for (Attribute size : shape)
      elements *= std::max(typical.evaluate(size), 0.0);
  return elements;
}

double Setting::countBytes(Value tensor, double elements) const {
  return std::min(countElements(getShape(tensor)), elements) *
         static_cast<double>(std::max<int64_t>(getBits(tensor.getType()), 8)) /
         8;
}

FailureOr<Setting> fuse::loadSetting(MLIRContext *context, StringRef target,
                                     StringRef machineFile,
                                     ArrayRef<std::string> typical) {
  std::optional<Machine> machine = loadMachine(context, target, machineFile);
  if (!machine)
    return failure();
  FailureOr<alg::Typical> sizes = alg::Typical::parse(context, typical);
  if (failed(sizes))
    return failure();
  return Setting{*machine, *sizes};
}

LogicalResult
fuse::forEachFormula(ModuleOp module, StringRef target, StringRef machineFile,
                     ArrayRef<std::string> typical,
                     function_ref<void(func::FuncOp, const Setting &)> visit) {
  FailureOr<Setting> setting =
      loadSetting(module.getContext(), target, machineFile, typical);
  if (failed(setting))
    return failure();
  for (auto func : module.getOps<func::FuncOp>())
    if (failed(rewriteFormula(func,
                              [&](func::FuncOp own) { visit(own, *setting); })))
      return failure();
  return success();
}
