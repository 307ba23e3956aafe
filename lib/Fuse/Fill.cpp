//===- Fill.cpp - A finite stand-in for a removed score -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Fill.h"

#include "Formula/Mask.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

/// Usual scores are far above this.
static constexpr float kHighestFill = -1000;

static Operation *getOnlyUser(Value value) {
  return value.hasOneUse() ? *value.user_begin() : nullptr;
}

std::optional<Fill> Fill::match(arith::SelectOp select,
                                alg::FreeIndices &free) {
  Fill found;
  found.select = select;
  for (OpOperand &branch : select->getOpOperands().drop_front())
    if (float number = getReal(branch.get()).value_or(0);
        number <= kHighestFill && std::isfinite(number))
      found.fill = &branch;
  // Data may well fill a whole row, as padding does, and each such is redone.
  if (!found.fill ||
      llvm::any_of(findInputs(select.getCondition()), [](Value input) {
        return isa_and_present<alg::ReadOp, alg::ReduceOp>(
            input.getDefiningOp());
      }))
    return std::nullopt;

  arith::SubFOp shifted;
  for (Operation *user : select->getUsers())
    if (auto reduce = dyn_cast<alg::ReduceOp>(user);
        reduce && reduce.getKind() == alg::ReduceKind::Max)
      found.maximum = reduce;
    else
      shifted = dyn_cast<arith::SubFOp>(user);
  if (!select.getResult().hasNUses(2) || !found.maximum || !shifted ||
      getOnlyUser(found.maximum) != shifted || shifted.getLhs() != select)
    return std::nullopt;
  Value index = found.maximum.getIndices().front(), exponent = shifted;
  Operation *next = getOnlyUser(exponent);
  for (; next && !isa<math::Exp2Op>(next); next = getOnlyUser(exponent)) {
    exponent = next->getResult(0);
    if (auto scaling = matchScaling(exponent); !scaling || scaling->second)
      return std::nullopt;
  }
  if (!next || !free.dependsOn(select.getCondition(), index))
    return std::nullopt;
  found.weight = next->getResult(0);

  // Only sums over the index may take the weights, since those can be redone.
  found.reached.insert(select);
  for (size_t place = 0; place < found.reached.size(); ++place)
    for (Operation *user : found.reached[place].getUsers()) {
      auto reduce = dyn_cast<alg::ReduceOp>(user);
      if (free.dependsOn(found.reached[place], index) &&
          (isa<alg::TensorOp>(user) ||
           (reduce && reduce.getIndices().front() != index)))
        return std::nullopt;
      if (!isa<alg::TensorOp>(user))
        found.reached.insert(user->getResult(0));
    }
  return found;
}

Value Fill::buildTest(ScalarBuilder &b) const {
  Value own = replace(b, weight, {{arith::SelectOp(select), fill->get()}});
  return b.make<arith::CmpFOp>(arith::CmpFPredicate::UNE, own, b.real(0));
}

void Fill::remove() {
  ScalarBuilder b(maximum);
  Value removed = b.real(-kInfinity);
  fill->set(removed);
  Mask mask(maximum.getMask());
  maximum.getValueMutable().set(
      mask.liftFrom(b, select, [&](Value x) { return x == removed; }));
  maximum.getMaskMutable().assign(mask.build(b));
}
