//===- StateSpace.cpp - A state that outer products are added to ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The step is multiplied out, but only as far as it takes to part what depends
// on d from what depends on e. A sum over d is then one factor, so the delta
// rule stays one write.
//
//===----------------------------------------------------------------------===//

#include "StateSpace.h"

#include "Formula/Mask.h"
#include "Formula/Stages.h"
#include "Formula/SumOfProducts.h"
#include "Linear.h"

using namespace mlir;

namespace raddle::fuse {
namespace {

/// A product of the state or not, of factors that depend on d, and of others.
struct Term {
  Value state, key, value;
  Mask keyMask, valueMask;
};
using Terms = SmallVector<Term, 2>;

class Deriver {
public:
  Deriver(Expander &b, const Recurrence &recurrence, Value d, Value e)
      : b(b), recurrence(recurrence), state(recurrence.states.front()),
        space{.d = d, .e = e},
        normalize(b, [this](Value x) { return normalizeSum(x); }) {}

  llvm::Expected<StateSpace> run() {
    deriveStep();
    for (const Recurrence::Output &output : recurrence.outputs)
      space.outputs.push_back(deriveOutput(output));
    if (!obstacle.empty())
      return llvm::createStringError(obstacle);
    chooseOperandType();
    return space;
  }

private:
  void fail(StringRef why) { obstacle = obstacle.empty() ? why : obstacle; }
  bool varies(Value value, Value index) {
    return value && b.free.dependsOn(value, index);
  }

  Terms multiply(const Terms &left, const Terms &right) {
    constexpr size_t mostTerms = 32;
    Terms all;
    for (const Term &x : left)
      for (Term y : right) {
        if ((x.state && y.state) || all.size() == mostTerms)
          return fail("the step is not linear in the state"), Terms();
        y.keyMask.set_union(x.keyMask);
        y.valueMask.set_union(x.valueMask);
        all.push_back({x.state ? x.state : y.state, b.mul(x.key, y.key),
                       b.mul(x.value, y.value), y.keyMask, y.valueMask});
      }
    return all;
  }

  Terms where(Value condition) {
    if (isStateful(condition))
      fail("the step is not linear in the state");
    if (varies(condition, space.d) && varies(condition, space.e))
      fail("what it adds to the state is no outer product");
    Term term;
    (varies(condition, space.d) ? term.keyMask : term.valueMask).add(condition);
    return {term};
  }

  Terms expand(Value value) {
    if (value == state.old || (value == state.next && !isInStep))
      return {{.state = value}};
    if (isZero(value) || !obstacle.empty())
      return {};
    if (!varies(value, space.d))
      return {{.value = normalize(value)}};

    Operation *op = value.getDefiningOp();
    auto part = [&](unsigned number) { return expand(op->getOperand(number)); };
    auto negate = [&](const Terms &x) {
      return multiply(x, {{.value = b.real(-1)}});
    };
    if (isa<arith::MulFOp>(op)) {
      Terms left = part(0);
      return multiply(left, part(1));
    }
    if (isa<arith::NegFOp>(op))
      return negate(part(0));
    if (isa<arith::DivFOp>(op) && !equals(op->getOperand(0), 1)) {
      Terms left = part(0);
      return multiply(left, expand(b.div(nullptr, op->getOperand(1))));
    }
    bool isKey = !isStateful(value) && !varies(value, space.e);
    if (auto select = dyn_cast<arith::SelectOp>(op);
        select && (!isKey || isMasking(op))) {
      Terms all = multiply(part(1), where(select.getCondition()));
      Terms others = part(2);
      all.append(multiply(others, where(b.negate(select.getCondition()))));
      return all;
    }
    if (isKey)
      return {{.key = value}};
    if (isa<arith::AddFOp, arith::SubFOp>(op)) {
      Terms all = part(0);
      all.append(isa<arith::AddFOp>(op) ? part(1) : negate(part(1)));
      return all;
    }
    fail(isStateful(value) ? "the step is not linear in the state"
                           : "its decay or what it adds is no outer product");
    return {};
  }

  Value getKey(const Term &term) {
    return term.keyMask.apply(b, term.key ? term.key : b.real(1), b.real(0));
  }
  /// `x`, which may be null, times the factors that lack d.
  Value finish(const Term &term, Value x) {
    x = b.mul(x, term.value);
    return term.valueMask.apply(b, x ? x : b.real(1), b.real(0));
  }
  void addTo(Value &total, Value x) { total = total ? b.add(total, x) : x; }

  /// A sum over d of the state, as readouts and what needs no state.
  Value normalizeSum(Value value) {
    if (!isStateful(value))
      return value;
    auto sum = value.getDefiningOp<alg::ReduceOp>();
    if (!sum) {
      if (isa<alg::CarriedOp, alg::RenameOp>(value.getDefiningOp()))
        fail("the state is read other than by a sum over one of its indices");
      return nullptr;
    }
    if (!isSumOfFloats(sum) || sum.getIndices().size() != 1 ||
        sum.getIndices().front() != space.d)
      return fail("the state is read other than by a sum over one of its "
                  "indices"),
             value;
    if (std::optional<FloatType> own = sum.getOperandType())
      asked = *own;

    Value total;
    for (const Term &term :
         expand(Mask(sum.getMask()).apply(b, sum.getValue(), b.real(0)))) {
      Value query = getKey(term);
      Value own =
          b.reduce(alg::ReduceKind::Sum, b.mul(query, term.state), space.d);
      if (term.state && !varies(query, space.d))
        fail("a sum of the state has no weights");
      if (term.state)
        space.readouts[own] = {query, term.state != state.old};
      addTo(total, finish(term, own));
    }
    return total ? total : b.real(0);
  }

  void deriveStep() {
    Value step = state.next, taken = b.boolean(true);
    if (auto select = step.getDefiningOp<arith::SelectOp>();
        select && select.getFalseValue() == state.old &&
        !isStateful(select.getCondition()) &&
        !varies(select.getCondition(), space.d)) {
      step = select.getTrueValue();
      taken = select.getCondition();
    }
    llvm::MapVector<Value, Value> writes;
    for (const Term &term : expand(step))
      if (term.state)
        addTo(space.decay, finish(term, getKey(term)));
      else
        addTo(writes[getKey(term)], finish(term, nullptr));
    isInStep = false;
    if (!space.decay || isStateful(space.decay))
      return fail("the step is not linear in the state");
    if (varies(space.decay, space.d) &&
        (varies(space.decay, space.e) || varies(taken, space.e)))
      fail("its decay differs for each element of the state");

    Value derived = b.mul(space.decay, state.old);
    for (auto [key, value] : writes) {
      if (!varies(key, space.d) || !varies(value, space.e))
        fail("its decay or what it adds is no outer product");
      derived = b.add(derived, b.mul(key, value));
      space.writes.push_back({key, value});
    }
    if (writes.empty())
      fail("it adds nothing to the state");
    if (obstacle.empty() && !proveStep(cutSums(step), derived))
      fail("Z3 did not prove the step equal to its linear form");
    if (!space.readouts.empty())
      separateProbe();

    // A step that is removed keeps all, and writes nothing.
    space.decay = b.select(taken, space.decay, b.real(1));
    auto remove = [&](Value &x) { x = x ? b.select(taken, x, b.real(0)) : x; };
    for (StateSpace::Write &write : space.writes)
      remove(write.value);
    remove(space.gain);
  }

  /// `value`, with each sum of the state as it has been normalised.
  Value cutSums(Value value) {
    return Mapper(b, [&](Value x) {
      return x.getDefiningOp<alg::ReduceOp>() ? normalize(x) : nullptr;
    })(value);
  }

  /// `product` without its factor `by`, or null.
  Value divide(Value product, Value by) {
    auto mul = product.getDefiningOp<arith::MulFOp>();
    for (unsigned side : llvm::seq(mul && varies(by, space.d) ? 2U : 0U)) {
      Value own = mul.getOperand(side), other = mul.getOperand(1 - side);
      if (own == by)
        return other;
      if (Value rest = divide(own, by))
        return b.mul(rest, other);
    }
    return nullptr;
  }

  void separateProbe() {
    auto isProbed = [](const StateSpace::Write &x) {
      return isStateful(x.value);
    };
    if (space.readouts.size() > 1 ||
        llvm::count_if(space.writes, isProbed) != 1)
      return fail(
          "the step has several probes of the state, or one in several writes");
    std::ranges::stable_partition(space.writes, isProbed);
    auto [sum, readout] = space.readouts.front();
    std::optional<Line> line = Line::find(b, space.writes.front().value, sum);
    if (!line || varies(line->scale, space.e))
      return fail(
          "the step is not linear in its probe, with one gain for all rows");
    space.probe = readout;
    if (Value rest = divide(readout.query, space.decay))
      space.probe = {.query = rest, .isDecayed = true};
    space.gain = line->scale;
    space.writes.front().value = line->term;
  }

  Recurrence::Output deriveOutput(Recurrence::Output output) {
    if (!output.isFinal && output.period == 0)
      output.value = normalize(output.value);
    return output;
  }

  /// As for any product, both sides must come from 16-bit values.
  void chooseOperandType() {
    if (asked) {
      space.operandType = asked.isBF16() || asked.isF16() ? asked : Type();
      return;
    }
    llvm::SmallSetVector<Type, 2> all;
    SmallVector<Value> factors = {space.probe.query};
    for (auto [key, value] : space.writes)
      factors.append({key, value});
    for (auto &entry : space.readouts)
      factors.push_back(entry.second.query);
    llvm::erase(factors, Value());
    for (Value factor : factors) {
      auto own = findSourceTypes(factor);
      if (own.empty())
        return;
      all.set_union(own);
    }
    // The pieces of f16 serve bf16 too.
    space.operandType = all.size() == 1 ? all.front() : b.getF16Type();
  }

  Expander &b;
  const Recurrence &recurrence;
  const Recurrence::State &state;
  StateSpace space;
  Mapper normalize;
  Type asked;
  StringRef obstacle;
  bool isInStep = true;
};

} // namespace

llvm::Expected<StateSpace>
StateSpace::derive(Expander &b, const Recurrence &recurrence, Value d) {
  const Recurrence::State &state = recurrence.states.front();
  if (recurrence.states.size() > 1 || !state.old.getType().isF32())
    return llvm::createStringError(
        "its states feed each other, or are integers");
  SmallVector<Value> roots = {state.next};
  for (const Recurrence::Output &output : recurrence.outputs)
    roots.push_back(output.value);
  for (Value input : findInputs(roots))
    if (auto sum = input.getDefiningOp<alg::ReduceOp>();
        sum && !d && isStateful(sum))
      d = sum.getIndices().front();

  // Rows are best long, and columns must be short.
  SmallVector<Value> axes =
      llvm::to_vector_of<Value>(llvm::reverse(state.getAxes()));
  std::ranges::stable_sort(axes, [&](Value x, Value y) {
    return b.setting.getSize(x) > b.setting.getSize(y);
  });
  std::string why = "the step is not linear in the state";
  bool isFirst = true;
  for (Value e : axes)
    for (Value column : axes) {
      if (column == e || (d && column != d))
        continue;
      llvm::Expected<StateSpace> space =
          Deriver(b, recurrence, column, e).run();
      if (space)
        return space;
      std::string own = toString(space.takeError());
      why = std::exchange(isFirst, false) ? own : why;
    }
  return llvm::createStringError(why);
}

} // namespace raddle::fuse
