//===- Expansion.cpp - What the passes that expand share ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Expansion.h"
#include "Formula/Bound.h"
#include "Formula/Inline.h"
#include "Formula/Requirements.h"
#include "Formula/Stages.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

void Expander::startAt(Operation *op) {
  // What sorting moves and pads is no part of the bound.
  if (!std::exchange(hasStarted, true) && !Bound::isReported(func))
    Bound{boundMemory(func, setting), boundProducts(func, setting)}.report(
        func);
  setInsertionPoint(op);
  setLoc(op->getLoc());
  free = {};
}

void Expander::requireUnder(Attribute count, int64_t limit, const Twine &what) {
  if (auto fixed = dyn_cast<IntegerAttr>(count);
      fixed && fixed.getInt() < limit)
    return;
  addRequirement(func, makeSize(alg::SizeOperator::AtMost, count, limit - 1),
                 "the " + what + " at " + describeLine(getLoc()) +
                     " must be fewer than " + Twine(limit));
}

bool Expander::reducesAlong(Value value, ValueRange indices) {
  return llvm::any_of(findInputs(value), [&](Value input) {
    return input.getDefiningOp<alg::ReduceOp>() &&
           llvm::any_of(indices, [&](Value index) {
             return free.dependsOn(input, index);
           });
  });
}

Value Expander::storeReductions(Value value, ValueRange indices,
                                Predicate mayEnter) {
  DenseMap<Value, Value> done;
  auto visit = [&](auto &self, Value x) -> Value {
    if (Value known = done.lookup(x))
      return known;
    if (isa<TensorType>(x.getType()) || !reducesAlong(x, indices))
      return x;
    Operation *op = x.getDefiningOp();
    SmallVector<Value> axes = orderAxes(func, free.get(x).getArrayRef());
    // A gather is far larger than its subscripts.
    bool enters = mayEnter(x) || isa<alg::ReadOp>(op) || !canStore(axes);
    Value result =
        enters ? remake(op, llvm::map_to_vector(op->getOperands(),
                                                [&](Value operand) {
                                                  return self(self, operand);
                                                }))
               : keep(x, axes);
    return done[x] = result;
  };
  return visit(visit, value);
}

Value Expander::store(Value value, ValueRange axes) {
  return scatter(
      value,
      empty(llvm::map_to_vector(axes, getSizeExpr), getStoredType(value)), axes,
      axes);
}

Value Expander::pin(Value value) {
  if (llvm::none_of(findInputs(value),
                    [](Value x) { return isSumOfFloats(x.getDefiningOp()); }))
    return value;
  SmallVector<Value> axes = orderAxes(func, free.get(value).getArrayRef());
  auto narrow = value.getDefiningOp<arith::ExtFOp>();
  Value element = read(store(narrow ? narrow.getIn() : value, axes), axes);
  return narrow ? widen(element) : element;
}

LogicalResult
fuse::expandFormulas(ModuleOp module, StringRef target, StringRef machineFile,
                     ArrayRef<std::string> typical,
                     function_ref<LogicalResult(Expander &)> expand) {
  FailureOr<Setting> setting =
      loadSetting(module.getContext(), target, machineFile, typical);
  if (failed(setting))
    return failure();
  for (auto func : module.getOps<func::FuncOp>()) {
    if (!isAsWritten(func))
      continue;
    Expander expander(func, *setting);
    if (failed(checkFormula(func)) || failed(expand(expander)))
      return failure();
  }
  return success();
}
