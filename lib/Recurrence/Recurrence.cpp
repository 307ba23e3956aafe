//===- Recurrence.cpp - A scan, with what is taken from it ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Recurrence.h"

#include "Formula/Affine.h"
#include "Formula/Stages.h"

using namespace mlir;

namespace raddle::fuse {

Recurrence::State &Recurrence::addState(Expander &b, ValueRange axes,
                                        Value init) {
  Value old =
      b.make<alg::CarriedOp>(init.getType(), states.size(), index, axes);
  return states.emplace_back(old, init, old);
}

size_t Recurrence::addOutput(Value value, ValueRange axes, bool isFinal) {
  outputs.push_back(
      {.value = value,
       .places = axes,
       .shape = ArrayAttr::get(value.getContext(),
                               llvm::map_to_vector(axes, getSizeExpr)),
       .element = value.getType(),
       .isFinal = isFinal});
  return outputs.size() - 1;
}

SmallVector<Value *> Recurrence::getRoots() {
  SmallVector<Value *> roots = {&needed};
  for (State &state : states)
    roots.append({&state.init, &state.next});
  for (Output &output : outputs) {
    roots.append({&output.value, &output.mask});
    llvm::append_range(roots, llvm::make_pointer_range(output.places));
  }
  llvm::erase_if(roots, [](Value *root) { return !*root; });
  return roots;
}

Value Mapper::operator()(Value value) {
  if (Value found = known.lookup(value); found || !value)
    return found;
  Operation *op = value.getDefiningOp();
  if (!op || isa<TensorType>(value.getType()))
    return value;
  Value result = hook ? hook(value) : nullptr;
  if (!result) {
    auto operands = llvm::map_to_vector(op->getOperands(), std::ref(*this));
    result = llvm::equal(operands, op->getOperands()) ? value
                                                      : b.remake(op, operands);
  }
  return known[value] = result;
}

Mapper moveTo(Expander &b, Value index, Value position) {
  return {b, {{index, position}}, [&b, index](Value value) {
            return b.free.dependsOn(value, index) ? nullptr : value;
          }};
}

bool isStateful(Value value) {
  return llvm::any_of(findInputs(value), [](Value input) {
    return input.getDefiningOp<alg::CarriedOp>();
  });
}

SmallVector<Value> orderLike(Expander &b, alg::IndexSet indices,
                             ValueRange like) {
  alg::IndexSet best;
  for (Value input : findInputs(like))
    if (auto read = input.getDefiningOp<alg::ReadOp>()) {
      alg::IndexSet own = b.free.get(input);
      own.remove_if([&](Value index) { return !indices.contains(index); });
      if (own.size() > best.size())
        best = own;
    }
  indices.set_subtract(best);
  indices.set_union(best);
  return {indices.begin(), indices.end()};
}

bool equals(Value value, int number) {
  return getSmallConstant(value) == number ||
         getReal(value) == static_cast<float>(number);
}

} // namespace raddle::fuse
