//===- PrefixForm.cpp - Element-wise recurrences, in parallel -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Formula/Stages.h"
#include "Methods.h"

using namespace mlir;

namespace raddle::fuse {

/// A state that is not finite once one of `values` has been NaN or, if those
/// are sums, infinite. A product of scales may overflow, and does not stop at a
/// reset.
static size_t watch(Expander &b, Recurrence &chunked, Value values,
                    Value member, alg::ReduceKind kind) {
  Value zero = b.real(0);
  Value flaw =
      kind == alg::ReduceKind::Sum
          ? b.select(b.less(b.abs(values), b.real(INFINITY)), zero, values)
          : b.select(b.make<arith::CmpFOp>(arith::CmpFPredicate::UNO, values,
                                           values),
                     values, zero);
  Recurrence::State &state = chunked.addState(
      b, SmallVector<Value>(chunked.states.front().getAxes()), zero);
  state.next = b.add(state.old, b.reduce(alg::ReduceKind::Sum, flaw, member));
  return chunked.states.size() - 1;
}

Lowered lowerByPrefix(Expander &b, StageWriter &writer,
                      const Recurrence &recurrence, const Line &step) {
  constexpr double longest = 2048, fillsBlock = 512;
  const Recurrence::State &state = recurrence.states.front();
  if (llvm::any_of(recurrence.outputs, [](const Recurrence::Output &output) {
        return llvm::any_of(findInputs(output.value), [](Value x) {
          return x.getDefiningOp<alg::ReduceOp>() && isStateful(x);
        });
      }))
    return {};
  double wanted = std::clamp(b.setting.getSize(recurrence.index),
                             state.getAxes().empty() ? fillsBlock : 1, longest);
  Chunks chunks(
      b, recurrence,
      static_cast<int64_t>(llvm::bit_ceil(static_cast<uint64_t>(wanted))));
  Value member = chunks.addMember("in");
  Type type = state.old.getType();

  Chunked form = {chunks.start()};
  Value unit = step.getUnit(b, type), scale, term;
  if (step.scale != unit)
    scale = chunks.at(step.scale, member, unit);
  if (step.term)
    term = chunks.at(step.term, member, getIdentity(b, step.kind, type));
  if (!scale && !term)
    return {};
  auto prefix = alg::PrefixOp::create(b, step.kind, form.fast.states[0].old,
                                      scale, term, member, recurrence.reverse);
  form.fast.states[0].next = prefix.getLast();
  if (scale && type.isF32())
    form.suspect = watch(b, form.fast, prefix.getAfter(), member, step.kind);

  Mapper map = moveTo(b, recurrence.index, chunks.getPosition(member));
  map.set(state.next, prefix.getAfter());
  map.set(state.old, prefix.getBefore());
  for (const Recurrence::Output &output : recurrence.outputs)
    form.fast.outputs.push_back(output.isFinal
                                    ? chunks.keepState(output, form.fast)
                                    : chunks.spread(output, member, map));
  return writer.write(
      form, "chunked",
      "its steps act on each element alone, and threads compose " +
          Twine(chunks.length) + " at a time",
      &recurrence);
}

} // namespace raddle::fuse
