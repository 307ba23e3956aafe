//===- MatrixForms.cpp - Recurrences as matrix products -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Within a chunk, a readout at position u is the entering state's share plus a
// weighted sum of the values written at positions s. Both are matrix products,
// and so is the state's next value. Decays are only ever multiplied, so 0 and
// negative ones need no care.
//
// A term that is removed is multiplied by 0. So a NaN spreads to the final
// state, which then has its row computed again step by step.
//
//===----------------------------------------------------------------------===//

#include "Formula/Mask.h"
#include "Formula/Stages.h"
#include "Formula/SumOfProducts.h"
#include "Methods.h"

using namespace mlir;

namespace raddle::fuse {
namespace {

/// What both forms share. `u` is the position that reads, and `s` the one that
/// writes.
class MatrixForm {
public:
  MatrixForm(Expander &b, const Recurrence &steps, const StateSpace &space,
             int64_t length)
      : b(b), steps(steps), space(space), chunks(b, steps, length),
        u(chunks.addMember("out")), s(chunks.addMember("in")),
        form{chunks.start(), 0, space.d}, state(form.fast.states.front().old) {}

protected:
  /// `x` as a sum of bf16, of which a second has 8 more bits.
  SmallVector<Value> cut(Value x, bool isFine) {
    Value high = roundTo(b, x, b.getBF16Type());
    if (!isFine || b.widen(high) == x)
      return {high};
    return {high, roundTo(b, b.sub(x, b.widen(high)), b.getBF16Type())};
  }

  /// `total`, which may be null, plus the sum over `index` of `left * right`.
  /// What is computed from f16 may not fit f16, so it takes two bf16.
  Value addProduct(Value total, Value left, Value right, Value index,
                   bool isFine = false) {
    auto add = [&](Value x, Value y) {
      Value product = b.make<alg::ContractOp>(x, y, index);
      total = total ? b.add(total, product) : product;
    };
    auto isHalf = [&](Value x) {
      auto widening = x.getDefiningOp<arith::ExtFOp>();
      return widening && widening.getIn().getType().isF16();
    };
    if (isHalf(left) && isHalf(right))
      return add(toHalf(left), toHalf(right)), total;
    isFine |= space.operandType.isF16();
    SmallVector<Value> lefts = cut(left, isFine), rights = cut(right, isFine);
    for (Value part : lefts)
      add(part, rights.front());
    for (Value part : llvm::drop_begin(rights))
      add(lefts.front(), part);
    return total;
  }

  Value toHalf(Value x) { return roundTo(b, x, b.getF16Type()); }
  Value rename(Value x, ValueRange from, ValueRange to) {
    return b.make<alg::RenameOp>(x, from, to);
  }
  Value at(Value factor, Value member) {
    return factor ? chunks.at(factor, member, b.real(0)) : nullptr;
  }
  Value plus(Value x, Value y) { return x ? b.add(x, y) : y; }

  /// Null if it is 1. A product of larger ones could overflow unseen, so they
  /// count as NaN.
  Value getDecay(Value member) {
    constexpr float largest = 2;
    if (equals(space.decay, 1))
      return nullptr;
    Value decay = chunks.at(space.decay, member, b.real(1));
    return b.select(b.less(b.real(largest), b.abs(decay)), b.real(NAN), decay);
  }

  Lowered finish(StageWriter &writer, Value next, const Twine &how,
                 function_ref<Value(const StateSpace::Readout &)> read) {
    if (!chunks.fitsPeriods())
      return {};
    form.fast.states.front().next = next;
    form.fast.mayOverrun =
        llvm::all_of(steps.outputs,
                     [](const Recurrence::Output &x) { return x.period == 0; });
    Mapper map = moveTo(b, steps.index, chunks.getPosition(u));
    for (auto [sum, readout] : space.readouts)
      map.set(sum, read(readout));
    for (const Recurrence::Output &output : space.outputs)
      form.fast.outputs.push_back(output.isFinal || output.period > 0
                                      ? chunks.keepState(output, form.fast)
                                      : chunks.spread(output, u, map));
    Recurrence written = steps;
    for (Recurrence *own : {&form.fast, &written})
      for (Recurrence::Output &output : own->outputs)
        if (output.mayRound && output.element.isF32() &&
            space.operandType.isBF16()) {
          output.value = roundTo(b, output.value, space.operandType);
          output.element = space.operandType;
        }
    return writer.write(form, "chunked",
                        "it takes " + Twine(chunks.length) +
                            " steps at a time as matrix products; " + how,
                        &written);
  }

  Expander &b;
  const Recurrence &steps;
  const StateSpace &space;
  Chunks chunks;
  Value u, s;
  Chunked form;
  Value state;
  /// What each write brings, at `s`.
  SmallVector<Value> values;
};

/// The decay leaves the sum over d, so the weights are products of queries and
/// keys, times a table of running products.
class ScoreForm : MatrixForm {
public:
  ScoreForm(Expander &b, const Recurrence &steps, const StateSpace &space)
      : MatrixForm(b, steps, space, /*length=*/64) {}

  Lowered run(StageWriter &writer) {
    for (const StateSpace::Write &write : space.writes)
      values.push_back(at(write.value, s));
    SmallVector<Value> written = values;
    if (space.probe)
      written.front() = solve();
    auto [later, all] = multiplyDecays(getDecay(s), s, !steps.reverse);
    Value next = b.mul(state, all);
    // What a probe writes may be large, and cancel.
    for (auto [number, write, value] : llvm::enumerate(space.writes, written))
      next = addProduct(next, b.mul(value, later), at(write.key, s), s,
                        /*isFine=*/space.probe && number == 0);
    return finish(
        writer, next,
        space.probe ? "a triangular solve settles its probe"
                    : "its decay is the same along " + getName(space.d).str(),
        [&](const StateSpace::Readout &readout) { return read(readout); });
  }

private:
  /// The products of those before each position, and of all. Null stands for 1.
  std::pair<Value, Value> multiplyDecays(Value decay, Value member,
                                         bool reverse) {
    if (!decay)
      return {};
    auto [entry, isNew] = products.try_emplace(decay);
    if (isNew)
      entry->second = alg::PrefixOp::create(b, alg::ReduceKind::Sum, b.real(1),
                                            decay, nullptr, member, reverse);
    return {entry->second.getBefore(), entry->second.getLast()};
  }

  Value isSeen(bool isAfter) {
    return isAfter ? b.negate(chunks.precedes(u, s)) : chunks.precedes(s, u);
  }

  /// What is left at `u` of the write at `s`, and of the entering state.
  std::pair<Value, Value> getFading(bool isAfter) {
    Value decay = getDecay(s);
    return multiplyDecays(decay ? b.select(isSeen(isAfter), decay, b.real(1))
                                : decay,
                          s, !steps.reverse);
  }

  Value getWeights(Value query, Value key, bool isAfter, Value gain = nullptr) {
    Value scores = addProduct(nullptr, at(query, u), at(key, s), space.d);
    return b.select(isSeen(isAfter),
                    b.mul(b.mul(scores, getFading(isAfter).first), gain),
                    b.real(0));
  }

  Value read(const StateSpace::Readout &readout) {
    Value total =
        b.mul(addProduct(nullptr, at(readout.query, u), state, space.d),
              getFading(readout.isAfter).second);
    for (auto [number, write, value] : llvm::enumerate(space.writes, values)) {
      Value weights = getWeights(readout.query, write.key, readout.isAfter);
      if (space.probe && number == 0)
        weights = multiplyScaled(weights, s, [&](Value half) {
          return b.make<alg::ContractOp>(rename(half, s, r),
                                         rename(inverse, u, r), r);
        });
      total = addProduct(total, weights, value, s);
    }
    return total;
  }

  /// `multiply` of `x` in f16, whose range each row along `index` is scaled to.
  Value multiplyScaled(Value x, Value index,
                       function_ref<Value(Value)> multiply) {
    constexpr float tiny = 0x1p-100F;
    Value largest =
        b.atLeast(b.reduce(alg::ReduceKind::Max, b.abs(x), index), tiny);
    return b.mul(multiply(toHalf(b.mul(x, b.div(nullptr, largest)))), largest);
  }

  /// (I - N)^-1, by elimination. Each round joins neighbouring blocks of
  /// the diagonal, so every intermediate is the solution for a block. A series
  /// in N would lose all bits on nearly equal keys.
  Value invert(Value matrix) {
    for (int64_t size = 1; size < chunks.length; size *= 2) {
      // The block that comes before the row's own, if that is the later of two.
      Value pair = b.times(b.quotient(u, 2 * size), 2 * size),
            own = b.times(b.quotient(u, size), size);
      Value begin = steps.reverse ? b.plus(own, b.integer(size)) : pair,
            end = steps.reverse ? b.plus(pair, b.integer(2 * size)) : own;
      Value joins = b.both(b.negate(b.less(s, begin)), b.less(s, end));
      Value left = toHalf(b.select(joins, matrix, b.real(0)));
      matrix = b.add(matrix,
                     b.make<alg::ContractOp>(rename(left, s, r),
                                             rename(toHalf(matrix), u, r), r));
    }
    // Where steps amplify each other more, f16 is too coarse.
    constexpr float mostEnergy = 5;
    Value energy = b.reduce(alg::ReduceKind::Sum, b.mul(matrix, matrix), s);
    Value one =
        b.select(b.less(energy, b.real(mostEnergy)), b.real(1), b.real(NAN));
    return toHalf(b.select(b.equal(u, s), one, matrix));
  }

  /// The first write's values, each of which needs the earlier ones. Readouts
  /// take them as they would be alone, and the inverse with their weights.
  Value solve() {
    Value gain = at(space.gain, u);
    Value seen =
        b.mul(addProduct(nullptr, state, at(space.probe, u), space.d),
              b.mul(gain, multiplyDecays(getDecay(u), u, steps.reverse).first));
    for (auto [write, value] :
         llvm::drop_begin(llvm::zip_equal(space.writes, values)))
      seen = addProduct(seen, value,
                        getWeights(space.probe, write.key, false, gain), s);
    values.front() =
        rename(plus(at(space.writes.front().value, u), seen), u, s);
    inverse =
        invert(getWeights(space.probe, space.writes.front().key, false, gain));
    Value solved = multiplyScaled(values.front(), s, [&](Value half) {
      return b.make<alg::ContractOp>(half, inverse, s);
    });
    return rename(solved, u, s);
  }

  /// A third position, and the solve's matrix in f16.
  Value r = chunks.addMember("via"), inverse;
  DenseMap<Value, alg::PrefixOp> products;
};

/// The recurrence is linear in what is written. So run on a chunk with a unit
/// impulse at each position in place of its values, it gives the weights
/// itself, in f32 and with any probe solved. That costs a chunk's length for
/// each step, so chunks are short.
class ResponseForm : MatrixForm {
public:
  ResponseForm(Expander &b, const Recurrence &steps, const StateSpace &space)
      : MatrixForm(b, steps, space, /*length=*/16),
        step(chunks.addMember("step", /*isWhole=*/false)),
        source(chunks.addMember("source", /*isWhole=*/false)),
        responses{.index = step, .reverse = steps.reverse} {}

  Lowered run(StageWriter &writer) {
    addStates();
    // The number of each query's output; those of its weights follow.
    DenseMap<std::pair<Value, int>, size_t> firsts;
    for (auto [query, isAfter] : llvm::make_second_range(space.readouts)) {
      auto pick = [&](const Recurrence::State &x) {
        return isAfter ? x.next : x.old;
      };
      Value own = at(query, step);
      firsts[{query, isAfter}] =
          addFactor(b.mul(own, pick(responses.states[0])), {step, space.d});
      for (const Recurrence::State &impulse :
           llvm::drop_begin(responses.states))
        addFactor(
            b.reduce(alg::ReduceKind::Sum, b.mul(own, pick(impulse)), space.d),
            {step, source});
    }
    size_t finals =
        responses.addOutput(responses.states[0].old,
                            getAxes(responses.states[0].old, {space.d}), true);
    for (const Recurrence::State &impulse : llvm::drop_begin(responses.states))
      addFactor(impulse.old, {source, space.d}, /*isFinal=*/true);
    first = writer.write(
        {responses}, "serial",
        "it finds how each step of a chunk answers to the earlier ones");
    if (!first)
      return {};

    for (const StateSpace::Write &write : space.writes)
      values.push_back(at(write.value, s));
    if (space.probe)
      values.front() = plus(
          values.front(),
          b.mul(addProduct(nullptr, state,
                           fetch(firsts.at({space.probe, false}), s), space.d),
                at(space.gain, s)));
    Value next = b.mul(state, b.select(chunks.exists(b.integer(0)),
                                       fetch(finals, u), b.real(1)));
    for (auto [number, value] : llvm::enumerate(values))
      next = addProduct(next, value, fetch(finals + 1 + number, u), s);

    Lowered second =
        finish(writer, next, "its decay differs along " + getName(space.d),
               [&](const StateSpace::Readout &readout) {
                 size_t own = firsts.at({readout.query, readout.isAfter});
                 Value total =
                     addProduct(nullptr, fetch(own, u), state, space.d);
                 for (Value value : values)
                   total = addProduct(total, fetch(++own, u), value, s);
                 return total;
               });
    second.cycles += first.cycles;
    return second;
  }

private:
  /// The indices of `value` that a grid divides, and then `last`.
  SmallVector<Value> getAxes(Value value, ArrayRef<Value> last) {
    alg::IndexSet axes = b.free.get(value);
    axes.set_subtract(SmallVector{step, source, space.d, chunks.number});
    axes.insert(chunks.number);
    axes.insert_range(last);
    return {axes.begin(), axes.end()};
  }

  /// The first state is what is left of the entering one.
  void addStates() {
    Value decay = getDecay(step), all = b.mul(decay, at(space.probe, step));
    all = b.mul(all, at(space.gain, step));
    for (const StateSpace::Write &write : space.writes)
      all = b.mul(all, at(write.key, step));
    Recurrence::State &left =
        responses.addState(b, getAxes(decay, {space.d}), b.real(1));
    left.next = b.mul(left.old, decay);

    for (const StateSpace::Write &write : space.writes) {
      Recurrence::State &own =
          responses.addState(b, getAxes(all, {source, space.d}), b.real(0));
      own.next = b.select(b.equal(step, source), at(write.key, step),
                          b.mul(own.old, decay));
      if (!space.probe)
        continue;
      Value seen = b.reduce(alg::ReduceKind::Sum,
                            b.mul(at(space.probe, step), own.old), space.d);
      own.next = b.add(own.next, b.mul(at(space.writes.front().key, step),
                                       b.mul(seen, at(space.gain, step))));
    }
  }

  size_t addFactor(Value value, ArrayRef<Value> last, bool isFinal = false) {
    SmallVector<Value> axes = getAxes(value, last);
    if (space.operandType.isBF16())
      value = roundTo(b, value, space.operandType);
    return responses.addOutput(value, axes, isFinal);
  }

  /// An output of the first kernel, with `member` for its step.
  Value fetch(size_t output, Value member) {
    SmallVector<Value> places = responses.outputs[output].places;
    llvm::replace(places, step, member);
    llvm::replace(places, source, s);
    return b.widen(b.read(first.tensors[output], places));
  }

  Value step, source;
  Recurrence responses;
  Lowered first;
};

} // namespace

Lowered lowerByScores(Expander &b, StageWriter &writer,
                      const Recurrence &recurrence, const StateSpace &space) {
  return ScoreForm(b, recurrence, space).run(writer);
}

Lowered lowerByResponses(Expander &b, StageWriter &writer,
                         const Recurrence &recurrence,
                         const StateSpace &space) {
  return ResponseForm(b, recurrence, space).run(writer);
}

} // namespace raddle::fuse
