//===- SplitTime.cpp - Parts of a sequence, side by side ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A part takes the state that enters it to that times the product of its
// scales, plus what it makes of no state. Those two are found for all parts at
// once. A short recurrence over the parts then gives each its true state to
// start from.
//
//===----------------------------------------------------------------------===//

#include "Methods.h"

using namespace mlir;

namespace raddle::fuse {

Lowered splitTime(Expander &b, Methods &methods, const Recurrence &recurrence,
                  const Line &step, int64_t length) {
  const Recurrence::State &state = recurrence.states.front();
  Type type = state.old.getType();
  Chunks parts(b, recurrence, length, "part");
  if (!parts.fitsPeriods())
    return {};
  Value member = parts.addMember("in_part", /*isWhole=*/false);
  Value zero = getIdentity(b, step.kind, type), unit = step.getUnit(b, type);
  double cycles = 0;

  // The axes of a value for each part, in the order of the state's.
  auto getAxes = [&](Value like) {
    SmallVector<Value> axes = {parts.number};
    llvm::copy_if(state.getAxes(), std::back_inserter(axes),
                  [&](Value axis) { return b.free.dependsOn(like, axis); });
    return axes;
  };
  auto startPart = [&](Value like, Value init) {
    Recurrence own = {.index = member, .reverse = recurrence.reverse};
    own.needed =
        b.both(parts.at(recurrence.needed, member), parts.exists(member));
    own.addState(b, getAxes(like), init);
    return own;
  };
  auto run = [&](Recurrence own) {
    hoistReductions(b, own.getRoots(), own.index);
    Lowered lowered = methods.lowerOnChip(own);
    cycles += lowered.cycles;
    return lowered.tensors;
  };
  auto runToEnd = [&](Recurrence own) -> Value {
    ValueRange axes = own.states[0].getAxes();
    own.addOutput(own.states[0].old, axes, /*isFinal=*/true);
    SmallVector<Value> tensors = run(own);
    return tensors.empty() ? zero : b.read(tensors.front(), axes);
  };
  // Returns the mapper from the values of the whole to those of a part.
  auto copyStep = [&](Recurrence &own) {
    Recurrence::State &copy = own.states[0];
    Mapper map = moveTo(b, recurrence.index, parts.getPosition(member));
    map.set(state.old, copy.old);
    copy.next = b.select(parts.exists(member), map(state.next), copy.old);
    Mapper outputs = moveTo(b, recurrence.index, parts.getPosition(member));
    outputs.set(state.old, copy.old);
    outputs.set(state.next, copy.next);
    return outputs;
  };

  Recurrence merge = parts.start();
  merge.needed = nullptr;
  Value entering = merge.states[0].old, passed = entering;
  if (step.scale != unit) {
    Recurrence scales = startPart(step.scale, unit);
    scales.needed = nullptr;
    scales.states[0].next =
        step.times(b, scales.states[0].old, parts.at(step.scale, member, unit));
    // The product may have overflowed, and a reset must also stop a NaN.
    Value kept =
        b.reduce(alg::ReduceKind::Min,
                 b.select(parts.at(step.keeps, member, b.boolean(true)),
                          b.integer(1), b.integer(0)),
                 member);
    Value isLeft = matchPattern(step.keeps, m_One())
                       ? nullptr
                       : b.less(b.integer(0), kept);
    if (type.isF32())
      isLeft = b.both(isLeft, b.make<arith::CmpFOp>(arith::CmpFPredicate::UNE,
                                                    entering, zero));
    passed = step.times(b, entering, runToEnd(scales));
    passed = isLeft ? b.select(isLeft, passed, zero) : passed;
  }
  Recurrence alone = startPart(state.old, zero);
  copyStep(alone);
  merge.states[0].next = combine(b, step.kind, passed, runToEnd(alone));

  SmallVector<Value> axes = getAxes(state.old);
  merge.addOutput(entering, axes);
  for (const Recurrence::Output &output : recurrence.outputs)
    if (output.isFinal)
      merge.outputs.push_back(parts.keepState(output, merge));
  SmallVector<Value> merged = run(merge), stepped;
  if (!std::isfinite(cycles))
    return {};

  Recurrence again = startPart(state.old, b.read(merged.front(), axes));
  Mapper map = copyStep(again);
  for (const Recurrence::Output &output : recurrence.outputs)
    if (!output.isFinal)
      again.outputs.push_back(parts.spread(output, member, map));
  if (!again.outputs.empty())
    stepped = run(again);
  if (!std::isfinite(cycles))
    return {};

  Lowered lowered = {.cycles = cycles};
  const Value *ofMerge = merged.begin() + 1, *ofSteps = stepped.begin();
  for (const Recurrence::Output &output : recurrence.outputs)
    lowered.tensors.push_back(output.isFinal ? *ofMerge++ : *ofSteps++);
  return lowered;
}

} // namespace raddle::fuse
