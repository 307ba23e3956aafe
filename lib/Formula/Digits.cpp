//===- Digits.cpp - An index as a group and a member ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Digits.h"

#include "Affine.h"
#include "Stages.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using enum raddle::alg::SizeOperator;
using namespace raddle;
using namespace raddle::fuse;

Attribute Digits::countGroups(Attribute size, int64_t members) {
  Attribute radix = Builder(size.getContext()).getI64IntegerAttr(members);
  std::optional<alg::BinarySize> product = alg::BinarySize::match(size);
  return product && product->op == Multiply && product->rhs == radix
             ? product->lhs
             : makeSize(FloorDiv, makeSize(Add, size, members - 1), radix);
}

Digits::Digits(Value index, int64_t members) : index(index), members(members) {
  ScalarBuilder b(index.getDefiningOp());
  Attribute size = getSizeExpr(index), groups = countGroups(size, members);
  isExact = makeSize(Multiply, groups, members) == size;
  group = alg::IndexOp::create(b, (getName(index) + "_group").str(), groups);
  member = alg::IndexOp::create(b, (getName(index) + "_member").str(),
                                b.getI64IntegerAttr(members));
}

Value Digits::getPosition(ScalarBuilder &b) const {
  return b.plus(b.times(group, members), member);
}

Value Digits::getQuotient(ScalarBuilder &b) const {
  return b.quotient(index, members);
}

Value Digits::getRemainder(ScalarBuilder &b) const {
  return b.remainder(index, members);
}

llvm::SmallDenseMap<Value, Value>
Digits::getReplacements(ScalarBuilder &b) const {
  return {{index, getPosition(b)},
          {getQuotient(b), group},
          {getRemainder(b), member}};
}

Value Digits::apply(ScalarBuilder &b, alg::FreeIndices &free,
                    Value value) const {
  return substitute(b, free, value, getReplacements(b));
}

alg::ReadOp fuse::readByDigits(ScalarBuilder &b, alg::FreeIndices &free,
                               Value value, ValueRange axes,
                               ArrayRef<Digits> all) {
  SmallVector<Value> own, subscripts;
  auto add = [&](auto &self, Value axis, Value subscript) -> void {
    const Digits *digits =
        llvm::find_if(all, [&](const Digits &x) { return x.index == axis; });
    if (digits == all.end()) {
      own.push_back(axis);
      subscripts.push_back(subscript);
      return;
    }
    self(self, digits->group, b.quotient(subscript, digits->members));
    if (free.dependsOn(value, digits->member) ||
        llvm::any_of(
            all, [&](const Digits &x) { return x.index == digits->member; }))
      self(self, digits->member, b.remainder(subscript, digits->members));
  };
  for (Value axis : axes)
    add(add, axis, axis);
  if (!canStore(own))
    return {};
  auto read = alg::ReadOp::create(b, value.getType(), makeTensor(b, value, own),
                                  subscripts);
  read->setAttr(alg::kInRangeAttr, b.getUnitAttr());
  return read;
}

std::pair<Value, SmallVector<Digits>>
fuse::findGroups(ScalarBuilder &b, alg::FreeIndices &free, Value value) {
  SmallVector<Digits> groups;
  for (Value index : alg::IndexSet(free.get(value))) {
    // Any other use of the index would be one of the member.
    auto divisors = findDivisors(value, index);
    if (divisors.empty())
      continue;
    Digits digits(index, *llvm::min_element(divisors));
    if (Value split = digits.apply(b, free, value);
        !free.dependsOn(split, digits.member)) {
      value = split;
      groups.push_back(digits);
    }
  }
  return {value, groups};
}

SmallVector<int64_t> fuse::findDivisors(ValueRange values, Value index,
                                        int64_t largest) {
  llvm::SmallSetVector<int64_t, 2> divisors;
  for (Value input : findInputs(values)) {
    auto quotient = input.getDefiningOp<arith::FloorDivSIOp>();
    if (APInt constant;
        quotient && std::abs(Affine(quotient.getLhs()).getFactor(index)) == 1 &&
        matchPattern(quotient.getRhs(), m_ConstantInt(&constant)) &&
        constant.sgt(1) && constant.sle(largest))
      divisors.insert(constant.getSExtValue());
  }
  return llvm::to_vector(divisors);
}
