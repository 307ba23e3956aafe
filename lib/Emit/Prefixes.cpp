//===- Prefixes.cpp - Recurrences along a row -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The threads of a row hold it as *groups* of columns, with one run of each in
// every thread. A thread composes the steps of its run, and a butterfly tells
// it those of the runs before. It then takes its own steps from the true state.
//
//===----------------------------------------------------------------------===//

#include "Prefixes.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace raddle::tile;

namespace raddle::emit {

static Value scaleBy(ThreadBuilder &b, Combiner kind, Value x, Value scale) {
  if (kind != Combiner::Sum)
    return combine(b, b.getLoc(), Combiner::Sum, x, scale);
  return isa<FloatType>(x.getType()) ? b.apply<arith::MulFOp>(x, scale)
                                     : b.mul(x, scale);
}

Value Prefixes::apply(Span span, Value x) {
  if (span.scale && span.term && op.getKind() == Combiner::Sum &&
      isa<FloatType>(x.getType()))
    return math::FmaOp::create(b, x, span.scale, span.term);
  if (span.scale)
    x = scaleBy(b, op.getKind(), x, span.scale);
  return span.term ? combine(b, b.getLoc(), op.getKind(), x, span.term) : x;
}

Prefixes::Span Prefixes::compose(Span first, Span second) {
  return {first.scale ? scaleBy(b, op.getKind(), first.scale, second.scale)
                      : nullptr,
          first.term ? apply(second, first.term) : nullptr};
}

Prefixes::Span Prefixes::choose(Value condition, Span a, Span c) {
  return {a.scale ? b.select(condition, a.scale, c.scale) : nullptr,
          a.term ? b.select(condition, a.term, c.term) : nullptr};
}

Prefixes::Span Prefixes::getIdentity(Span like) {
  Type type = getElementTypeOrSelf(op.getInit());
  auto make = [&](Value wanted, double real, int64_t integer) -> Value {
    if (!wanted || !isa<FloatType>(type))
      return wanted ? b.constant(type, integer) : nullptr;
    return arith::ConstantOp::create(b, b.getFloatAttr(type, real));
  };
  if (op.getKind() == Combiner::Sum)
    return {make(like.scale, 1, 1), make(like.term, -0.0, 0)};
  return {make(like.scale, -0.0, 0),
          op.getKind() == Combiner::Max ? make(like.term, -HUGE_VAL, INT64_MIN)
                                        : make(like.term, HUGE_VAL, INT64_MAX)};
}

Prefixes::Span Prefixes::move(Span span, function_ref<Value(Value)> onWord) {
  for (Value *part : {&span.scale, &span.term})
    if (*part)
      *part = b.joinWords(
          llvm::map_to_vector(b.split(*part, b.getI32Type()), onWord),
          part->getType());
  return span;
}

Prefixes::Joined Prefixes::joinLanes(Span own, ArrayRef<int64_t> masks) {
  Joined joined = {getIdentity(own), own};
  for (int64_t mask : masks) {
    Span other = move(joined.all, [&](Value word) {
      auto [first, second] = threads.pairUp(word, mask);
      return first == word ? second
                           : b.apply<arith::XOrIOp>(
                                 b.apply<arith::XOrIOp>(first, second), word);
    });
    Value isLater = b.equal(b.both(lane, mask), op.getReverse() ? 0 : mask);
    joined.earlier = choose(
        isLater, mask == masks.front() ? other : compose(other, joined.earlier),
        joined.earlier);
    // Only a pair of a scale and a term depends on the order.
    joined.all = own.scale && own.term
                     ? compose(choose(isLater, other, joined.all),
                               choose(isLater, joined.all, other))
                     : compose(joined.all, other);
  }
  return joined;
}

/// Each warp leaves the steps of its lanes in shared memory, and all join
/// those.
void Prefixes::joinWarps(MutableArrayRef<Joined> groups) {
  constexpr int64_t wordBytes = 4;
  int64_t warps = kernel.getWarps(), words = 0;
  for (Joined &group : groups)
    move(group.all, [&](Value word) { return ++words, word; });
  Value base = b.add(sharedBase, emitter.allocate(words * warps * wordBytes));
  Value own = b.rem(warp, warps);
  auto nextSlot = [&](Value number) {
    return b.add(b.add(base, b.mul(number, wordBytes)),
                 words++ * warps * wordBytes);
  };

  words = 0;
  for (Joined &group : groups)
    move(group.all, [&](Value word) {
      threads.storeShared(nextSlot(own), word, b.equal(lane, 0));
      return word;
    });
  threads.synchronizeRole();
  words = 0;
  for (Joined &group : groups)
    group.all = move(group.all, [&](Value word) {
      return threads
          .loadShared(nextSlot(b.rem(lane, warps)), word,
                      b.constant(b.getI1Type(), 1))
          .front();
    });
  threads.synchronizeRole();

  SmallVector<int64_t> masks;
  for (int64_t mask = 1; mask < warps; mask *= 2)
    masks.push_back(mask);
  for (Joined &group : groups) {
    Joined joined = joinLanes(group.all, masks);
    Span earlier = move(joined.earlier, [&](Value word) {
      return threads.readLane(word, own);
    });
    group = {compose(earlier, group.earlier), joined.all};
  }
}

/// `places` are the row's registers, in the order of the steps.
void Prefixes::emitRow(ArrayRef<int64_t> places, Value &state,
                       const Values &scales, const Values &terms) {
  const RegisterLayout &layout = getLayout(op.getAfter().getType());
  size_t run = layout.getRun(1);
  auto getStep = [&](int64_t place) -> Span {
    return {scales.empty() ? nullptr : scales[place],
            terms.empty() ? nullptr : terms[place]};
  };

  SmallVector<Joined> groups;
  for (size_t first = 0; first < places.size(); first += run) {
    Span own = getStep(places[first]);
    for (int64_t place : places.slice(first + 1, run - 1))
      own = compose(own, getStep(place));
    groups.push_back(joinLanes(own, layout.getButterfly(layout.collapse(1))));
  }
  if (layout.splitsRows())
    joinWarps(groups);

  for (auto [number, group] : llvm::enumerate(groups)) {
    Value x = apply(group.earlier, state);
    for (int64_t place : places.slice(number * run, run)) {
      before[place] = x;
      after[place] = x = apply(getStep(place), x);
    }
    state = apply(group.all, state);
  }
}

bool Prefixes::select(Operation *any) {
  op = dyn_cast<PrefixOp>(any);
  if (!op)
    return false;
  Type type = op.getAfter().getType();
  const RegisterLayout &layout = getLayout(type);
  auto getElements = [&](Value x) {
    return x ? registers.getElements(x) : Values();
  };
  Values states = getElements(op.getInit()),
         scales = getElements(op.getScale()), terms = getElements(op.getTerm());
  before = after = Values(layout.getNumRegisters());

  // A row's registers go along its columns.
  SmallVector<SmallVector<int64_t>> rows(states.size());
  for (auto [place, row] : llvm::enumerate(project(type, layout.collapse(1))))
    rows[row].push_back(static_cast<int64_t>(place));
  for (auto [places, state] : llvm::zip_equal(rows, states)) {
    if (op.getReverse())
      std::ranges::reverse(places);
    emitRow(places, state, scales, terms);
  }
  registers.setElements(op.getBefore(), before);
  registers.setElements(op.getAfter(), after);
  registers.setElements(op.getLast(), states);
  return true;
}

} // namespace raddle::emit
