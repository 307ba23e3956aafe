//===- MatrixForm.cpp - Recurrences as matrix products --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Within a chunk, a readout at position u is the entering state's share plus a
// weighted sum of the values written at positions s. Both are matrix products,
// and so is the state's next value. Decays are never divided by, so 0 needs no
// care.
//
// A term that is removed is multiplied by 0. So a NaN spreads to the final
// state, which then has its row computed again step by step.
//
//===----------------------------------------------------------------------===//

#include "Formula/Mask.h"
#include "Formula/Stages.h"
#include "Formula/SumOfProducts.h"
#include "Halving.h"
#include "Methods.h"

using namespace mlir;

namespace raddle::fuse {
namespace {

/// A tile's rows, unless the states that are stored lie closer together.
int64_t chooseLength(const Recurrence &steps) {
  constexpr int64_t shortest = 16;
  int64_t length = 64;
  for (const Recurrence::Output &output : steps.outputs)
    length = std::gcd(length, output.period);
  return std::max(length, shortest);
}

/// `u` is the position that reads, and `s` the one that writes.
class MatrixForm {
public:
  MatrixForm(Expander &b, const Recurrence &steps, const StateSpace &space,
             bool isPrepared)
      : b(b), steps(steps), space(space), isPrepared(isPrepared),
        chunks(b, steps, chooseLength(steps)), u(chunks.addMember("out")),
        s(chunks.addMember("in")), r(chunks.addMember("via")),
        form{chunks.start(), 0, space.d}, state(form.fast.states.front().old),
        fadesKeys(b.free.dependsOn(space.decay, space.d)),
        fadesValues(b.free.dependsOn(space.decay, space.e)) {}

  Lowered run(StageWriter &writer) {
    if (!chunks.fitsPeriods())
      return {};
    if (fadesKeys || (fadesValues && !space.readouts.empty()))
      halving.emplace(chunks, space.decay, u, fadesKeys ? space.d : space.e);
    for (const StateSpace::Write &write : space.writes)
      values.push_back(at(write.value, s));
    SmallVector<Value> written = values;
    if (space.probe.query)
      written.front() = solve();

    auto [later, all] = fadesKeys
                            ? std::pair(Value(), getWholeDecay())
                            : multiplyDecays(getDecay(s), s, !steps.reverse);
    Value next = b.mul(state, all);
    // What a probe writes may be large, and cancel.
    for (auto [number, write, value] : llvm::enumerate(space.writes, written))
      next = addProduct(next, b.mul(value, later),
                        fadesKeys ? fade(write.key, halving->toEnd(), space.d)
                                  : at(write.key, s),
                        s, /*isFine=*/space.probe.query && number == 0);
    form.fast.states.front().next = next;
    return finish(writer);
  }

private:
  using Readout = StateSpace::Readout;

  /// `x` as a sum of bf16, of which a second has 8 more bits.
  SmallVector<Value> cut(Value x, bool isFine) {
    // A matrix changes its rows on its way through shared memory.
    if (auto moved = x.getDefiningOp<alg::RenameOp>();
        isFine && moved && moved.getFrom().size() == 2)
      return llvm::map_to_vector(cut(moved.getValue(), true), [&](Value part) {
        return rename(part, moved.getFrom(), moved.getTo());
      });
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
    bool areFine = space.operandType.isF16();
    SmallVector<Value> lefts = cut(left, isFine || areFine),
                       rights = cut(right, areFine);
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

  /// What a chunk leaves of the state, along d.
  Value getWholeDecay() {
    if (!isPrepared)
      return halving->getWhole(space.e);
    Value last = b.integer(steps.reverse ? 0 : chunks.length - 1);
    return b.select(chunks.exists(b.integer(0)),
                    rename(halving->fromStart(/*withOwn=*/true), u, last),
                    b.real(1));
  }

  Lowered finish(StageWriter &writer) {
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
    std::string how =
        fadesKeys || fadesValues
            ? "its decay differs along " +
                  getName(fadesKeys ? space.d : space.e).str()
            : "its decay is the same along " + getName(space.d).str();
    if (space.probe.query)
      how += ", and a triangular solve settles its probe";
    double before = 0;
    if (isPrepared) {
      how += "; an earlier kernel makes the matrices that need no state";
      before = prepareChunks(b, writer, form, u, space.e);
    }
    if (std::isinf(before))
      return {};
    Lowered lowered =
        writer.write(form, "chunked",
                     "it takes " + Twine(chunks.length) +
                         " steps at a time as matrix products; " + how,
                     &written);
    lowered.cycles += before;
    return lowered;
  }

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

  /// What is left at `u` of the write at `s`, and of the entering state, under
  /// a decay that is the same for all of it.
  std::pair<Value, Value> getFading(const Readout &readout) {
    Value decay = getDecay(s);
    return multiplyDecays(
        decay ? b.select(isSeen(readout.isAfter), decay, b.real(1)) : decay, s,
        !steps.reverse);
  }

  /// A factor at `s` along `index`, times a `table` that is at `u`.
  Value fade(Value factor, Value table, Value index) {
    return rename(b.mul(at(factor, u), table), {u, index}, {s, index});
  }

  /// The entering state's readout. With a `gain` it is a probe, and has e for
  /// its rows.
  Value readEntering(const Readout &readout, Value gain) {
    Value query = at(readout.query, u);
    if (fadesKeys)
      query = b.mul(query, halving->fromStart(readout.isDecayed));
    Value fading = fadesKeys     ? nullptr
                   : fadesValues ? halving->fromStart(readout.isDecayed)
                   : gain ? multiplyDecays(getDecay(u), u, steps.reverse).first
                          : getFading(readout).second;
    return gain ? b.mul(addProduct(nullptr, state, query, space.d),
                        b.mul(gain, fading))
                : b.mul(addProduct(nullptr, query, state, space.d), fading);
  }

  Value getScores(const Readout &readout, Value key) {
    return addProduct(nullptr, at(readout.query, u), at(key, s), space.d);
  }

  Value getWeights(const Readout &readout, Value key, Value gain = nullptr) {
    Value zero = b.real(0);
    if (!fadesKeys)
      return b.select(
          isSeen(readout.isAfter),
          b.mul(b.mul(getScores(readout, key), getFading(readout).first), gain),
          zero);
    Value weights = zero;
    for (int64_t size = 1; size < chunks.length; size *= 2) {
      Value table = halving->toBorder(size, readout.isDecayed);
      Value scores = addProduct(nullptr, b.mul(at(readout.query, u), table),
                                fade(key, table, space.d), space.d);
      weights = b.select(chunks.follows(u, s, size), scores, weights);
    }
    if (readout.isAfter)
      weights = b.select(b.equal(u, s), getScores(readout, key), weights);
    return b.mul(weights, gain);
  }

  /// A write's share of a readout, where each of its values fades in its own
  /// way.
  Value addFaded(Value total, const Readout &readout,
                 const StateSpace::Write &write) {
    Value scores = getScores(readout, write.key);
    auto take = [&](Value condition) {
      return b.select(condition, scores, b.real(0));
    };
    if (readout.isAfter)
      total = addProduct(total, take(b.equal(u, s)), at(write.value, s), s);
    for (int64_t size = 1; size < chunks.length; size *= 2) {
      Value table = halving->toBorder(size, readout.isDecayed);
      total = b.make<math::FmaOp>(
          addProduct(nullptr, take(chunks.follows(u, s, size)),
                     fade(write.value, table, space.e), s),
          table, total);
    }
    return total;
  }

  Value read(const Readout &readout) {
    Value total = readEntering(readout, nullptr);
    for (auto [number, write, value] : llvm::enumerate(space.writes, values)) {
      if (fadesValues) {
        total = addFaded(total, readout, write);
        continue;
      }
      Value weights = getWeights(readout, write.key);
      if (space.probe.query && number == 0)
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
      Value left =
          toHalf(b.select(chunks.follows(u, s, size), matrix, b.real(0)));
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
    Value seen = readEntering(space.probe, gain);
    for (auto [write, value] :
         llvm::drop_begin(llvm::zip_equal(space.writes, values)))
      seen =
          addProduct(seen, value, getWeights(space.probe, write.key, gain), s);
    values.front() =
        rename(plus(at(space.writes.front().value, u), seen), u, s);
    inverse = invert(getWeights(space.probe, space.writes.front().key, gain));
    Value solved = multiplyScaled(values.front(), s, [&](Value half) {
      return b.make<alg::ContractOp>(half, inverse, s);
    });
    return rename(solved, u, s);
  }

  Expander &b;
  const Recurrence &steps;
  const StateSpace &space;
  bool isPrepared;
  Chunks chunks;
  /// `r` is a third position, for the solve.
  Value u, s, r;
  Chunked form;
  Value state;
  /// Whether the decay differs along d, and along e.
  bool fadesKeys, fadesValues;
  std::optional<Halving> halving;
  /// What each write brings, at `s`.
  SmallVector<Value> values;
  /// The solve's matrix, in f16.
  Value inverse;
  DenseMap<Value, alg::PrefixOp> products;
};

} // namespace

Lowered lowerByProducts(Expander &b, StageWriter &writer,
                        const Recurrence &recurrence, const StateSpace &space,
                        bool isPrepared) {
  return MatrixForm(b, recurrence, space, isPrepared).run(writer);
}

} // namespace raddle::fuse
