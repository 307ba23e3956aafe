//===- Chunks.cpp - Steps taken many at a time ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Chunks.h"

#include "Formula/Affine.h"
#include "Formula/Digits.h"
#include "Formula/Mask.h"

using namespace mlir;

namespace raddle::fuse {

Chunks::Chunks(Expander &b, const Recurrence &steps, int64_t length,
               const Twine &name)
    : b(b), steps(steps), length(length),
      number(b.index(getName(steps.index) + "_" + name,
                     Digits::countGroups(getSizeExpr(steps.index), length))) {}

Value Chunks::addMember(const Twine &suffix, bool isWhole) {
  Value member = b.index(getName(steps.index) + "_" + suffix, length);
  if (isWhole)
    member.getDefiningOp()->setAttr(alg::kWholeAttr, b.getUnitAttr());
  return member;
}

Value Chunks::getPosition(Value member) {
  return b.plus(b.times(number, length), member);
}

Value Chunks::exists(Value member) {
  return simplifyInteger(b,
                         b.less(getPosition(member), getSize(b, steps.index)));
}

Value Chunks::at(Value value, Value member) {
  return moveTo(b, steps.index, getPosition(member))(value);
}

Value Chunks::at(Value value, Value member, Value otherwise) {
  if (isZero(otherwise) && vanishesOutOfRange(value, steps.index))
    return at(value, member);
  return b.select(exists(member), at(value, member), otherwise);
}

Value Chunks::precedes(Value first, Value second) {
  return steps.reverse ? b.less(second, first) : b.less(first, second);
}

Value Chunks::isInLaterHalf(Value member, int64_t size) {
  return b.equal(b.remainder(b.quotient(member, size), 2),
                 b.integer(steps.reverse ? 0 : 1));
}

Value Chunks::follows(Value member, Value earlier, int64_t size) {
  return b.both(isInLaterHalf(member, size),
                b.equal(b.quotient(member, size),
                        b.plus(b.quotient(earlier, size),
                               b.integer(steps.reverse ? -1 : 1))));
}

/// For a comparison that is linear in `index`: whether later positions pass it
/// more easily.
static std::optional<bool> findDirection(Expander &b, Value condition,
                                         Value index) {
  using enum arith::CmpIPredicate;
  auto compare = condition.getDefiningOp<arith::CmpIOp>();
  if (!compare ||
      !llvm::is_contained({slt, sle, sgt, sge}, compare.getPredicate()))
    return std::nullopt;
  Affine gap = Affine(compare.getLhs()).add(Affine(compare.getRhs()), -1);
  if (llvm::any_of(gap.terms.keys(), [&](Value atom) {
        return atom != index && b.free.dependsOn(atom, index);
      }))
    return std::nullopt;
  return (gap.getFactor(index) > 0) ==
         llvm::is_contained({sgt, sge}, compare.getPredicate());
}

Recurrence Chunks::start() {
  Recurrence chunked = {.index = number, .reverse = steps.reverse};
  for (Value condition : Mask(steps.needed))
    if (std::optional<bool> rises = findDirection(b, condition, steps.index))
      chunked.needed = b.both(
          chunked.needed, at(condition, b.integer(*rises ? length - 1 : 0)));
  const Recurrence::State &state = steps.states.front();
  chunked.addState(b, state.getAxes(), state.init);
  return chunked;
}

Recurrence::Output Chunks::spread(Recurrence::Output output, Value member,
                                  Mapper &map) {
  output.value = map(output.value);
  output.mask = map(output.mask);
  if (!llvm::is_contained(llvm::zip(output.places, output.shape),
                          std::tuple(steps.index, getSizeExpr(steps.index))))
    output.mask = b.both(output.mask, exists(member));
  for (Value &place : output.places)
    place = map(place);
  return output;
}

Recurrence::Output Chunks::keepState(Recurrence::Output output,
                                     const Recurrence &chunked) {
  const Recurrence::State &own = chunked.states.front(),
                          &state = steps.states.front();
  bool isAfter = output.value == state.next;
  Value position =
      getPosition(b.integer(isAfter == steps.reverse ? 0 : length - 1));
  // Backwards, the last chunk starts wherever the steps end.
  if (steps.reverse)
    position = b.make<arith::MinSIOp>(
        position, b.minus(getSize(b, steps.index), b.integer(1)));
  Mapper map = moveTo(b, steps.index, position);
  map.set(state.next, own.next);
  map.set(state.old, own.old);
  output.value = map(output.value);
  output.mask = map(output.mask);
  for (Value &place : output.places)
    place = map(place);
  return output;
}

bool Chunks::fitsPeriods() const {
  return llvm::all_of(steps.outputs, [&](const Recurrence::Output &output) {
    return output.period % length == 0;
  });
}

} // namespace raddle::fuse
