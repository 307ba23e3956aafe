//===- SweepPlan.cpp - What one sweep accumulates -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "SweepPlan.h"

#include "Formula/Stages.h"
#include "Formula/SumOfProducts.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

Value SweepPlan::add(ScalarBuilder &b, Accumulator wanted) {
  auto same = [](const Operand &x, const Operand &y) {
    return x.value == y.value && x.mask.equals(y.mask);
  };
  for (const Accumulator &own : accumulators)
    if (own.kind == wanted.kind && own.operandType == wanted.operandType &&
        own.blockScale == wanted.blockScale && same(own.term, wanted.term) &&
        same(own.other, wanted.other))
      return own.placeholder;

  Mask mask = wanted.term.mask;
  mask.set_union(wanted.other.mask);
  Value term =
      b.mul(b.mul(wanted.term.value, wanted.other.value), wanted.blockScale);
  wanted.placeholder =
      alg::ReduceOp::create(b, wanted.kind, term, index, mask.build(b));
  wanted.before = b.unknown({wanted.placeholder, index}, term.getType());
  wanted.after = b.unknown({wanted.placeholder, index}, term.getType());
  wanted.repaired = wanted.before;
  return accumulators.emplace_back(std::move(wanted)).placeholder;
}

SweepPlan::Accumulator &SweepPlan::find(Value placeholder) {
  return *llvm::find_if(accumulators, [&](const Accumulator &accumulator) {
    return accumulator.placeholder == placeholder;
  });
}

Mask SweepPlan::getSharedMask(alg::FreeIndices &free) const {
  // A condition that needs a reduction would compute it twice, so it stays in
  // the body.
  auto needsReduction = [&](Value condition) {
    return llvm::any_of(findInputs(condition), [&](Value input) {
      return isa_and_present<alg::ReduceOp, alg::ContractOp>(
                 input.getDefiningOp()) &&
             free.dependsOn(input, index);
    });
  };
  Mask shared = accumulators.front().term.mask;
  shared.remove_if([&](Value part) {
    return needsReduction(part) ||
           llvm::any_of(accumulators, [&](const Accumulator &accumulator) {
             return !accumulator.term.mask.contains(part);
           });
  });
  return shared;
}

SweepPlan::Weight SweepPlan::add(ScalarBuilder &b,
                                 std::shared_ptr<Anchor> anchor,
                                 const Mask &mask) {
  Value extreme =
      add(b, {anchor->getKind(), {anchor->watch(b, anchor->x), mask}});
  for (const Weight &own : weights)
    if (own.extreme == extreme && own.anchor->absorb(*anchor))
      return own;
  SmallVector<Value> inputs = {anchor->x, extreme};
  if (Value slope = anchor->getSlope())
    inputs.push_back(slope);
  weights.push_back({std::move(anchor), extreme, b.unknown(inputs)});
  return weights.back();
}

namespace {

class SweepBuilder {
public:
  SweepBuilder(const SweepPlan &plan, ScalarBuilder &b, alg::FreeIndices &free)
      : plan(plan), b(b), free(free) {}

  SmallVector<Value> build() {
    shared = plan.getSharedMask(free);
    SmallVector<Value> inits;
    for (const SweepPlan::Accumulator &accumulator : plan.accumulators)
      inits.push_back(
          getIdentity(b, accumulator.kind, accumulator.term.value.getType()));
    for (const SweepPlan::Weight &weight : plan.weights) {
      raiseIntoRange(weight);
      inits.push_back(
          getAnchor(weight).locate(b, inits[getState(weight)]).level);
    }
    size = getSize(b, plan.index);
    sweep = alg::SweepOp::create(b, plan.index, shared.build(b), inits);

    if (plan.grain > 0)
      sweep->setAttr(alg::kGrainAttr, b.getI64IntegerAttr(plan.grain));
    buildBody();
    return catchUp();
  }

private:
  void buildBody() {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(sweep.getBody());
    // An anchor's extreme comes before every sum that uses its weight.
    SmallVector<Value> next(sweep.getNumResults());
    for (auto [state, accumulator] : llvm::enumerate(plan.accumulators)) {
      b.setLoc(accumulator.placeholder.getLoc());
      Value part = reduceBlock(accumulator);
      next[state] = advance(accumulator, sweep.getStates()[state], part);
      copies[accumulator.after] = next[state];
      for (auto [n, weight] : llvm::enumerate(plan.weights)) {
        size_t level = plan.accumulators.size() + n;
        if (getState(weight) == state)
          next[level] =
              move(weight, part, next[state], sweep.getStates()[level]);
      }
    }
    alg::YieldOp::create(b, next);
  }

  /// A weight that is an operand of f16 or fp8 by itself uses the top of that
  /// range, so that few vanish. fp8 has no room for one above its place by
  /// chance, and so little range that it is taken anew for each block.
  void raiseIntoRange(const SweepPlan::Weight &weight) {
    std::optional<int> headroom;
    bool isPinned = false, isAlone = true;
    for (const SweepPlan::Accumulator &user : plan.accumulators) {
      auto uses = llvm::count(user.weights, weight.placeholder);
      isAlone &= uses <= 1;
      if (uses == 0 || !hasShortRange(user.operandType))
        continue;
      isPinned |= isFloat8(user.operandType);
      isAlone &= isOperand(weight, user);
      headroom =
          std::min(headroom.value_or(INT_MAX), getHeadroom(user.operandType));
    }
    if (!headroom)
      return;
    raised[weight.placeholder] =
        weight.anchor->raise(isAlone ? *headroom : 0, isPinned);
    if (isPinned && isAlone)
      following.insert(weight.placeholder);
  }

  static bool isOperand(const SweepPlan::Weight &weight,
                        const SweepPlan::Accumulator &user) {
    return llvm::is_contained({user.term.value, user.other.value},
                              weight.placeholder);
  }

  const Anchor &getAnchor(const SweepPlan::Weight &weight) const {
    auto found = raised.find(weight.placeholder);
    return found == raised.end() ? *weight.anchor : *found->second;
  }

  /// The totals as they would be if no anchor had strayed or been raised.
  SmallVector<Value> catchUp() {
    auto totals = llvm::to_vector_of<Value>(
        sweep.getResults().take_front(plan.accumulators.size()));
    for (auto [weight, level] : llvm::zip(
             plan.weights, sweep.getResults().drop_front(totals.size()))) {
      const Anchor &planned = *weight.anchor, &taken = getAnchor(weight);
      Value extreme = totals[getState(weight)], repair;
      Anchor::Position to = taken.locate(b, extreme), from = to;
      from.level = level;
      if (lagging.contains(weight.placeholder) ||
          following.contains(weight.placeholder))
        repair = taken.repair(b, from, to);
      if (&taken != &planned) {
        Value rest = taken.restore(b, to);
        repair =
            b.mul(repair,
                  b.div(rest, planned.restore(b, planned.locate(b, extreme))));
      }
      for (auto [total, accumulator] : llvm::zip(totals, plan.accumulators))
        for (Value used : accumulator.weights)
          if (used == weight.placeholder)
            total = b.mul(total, repair);
    }
    return totals;
  }

  /// Lagging pays where it spares a matrix product its repair. It makes weights
  /// larger, so no narrow operand may hold more than the weight itself.
  bool shouldLag(const SweepPlan::Weight &weight) const {
    bool pays = false;
    for (const SweepPlan::Accumulator &user : plan.accumulators) {
      auto uses = llvm::count(user.weights, weight.placeholder);
      if (uses > 1)
        return false;
      if (uses == 0 || !user.operandType)
        continue;
      if (hasShortRange(user.operandType) &&
          !(user.operandType.isF16() && isOperand(weight, user)))
        return false;
      pays = true;
    }
    return pays;
  }

  size_t getState(const SweepPlan::Weight &weight) const {
    return llvm::find_if(plan.accumulators,
                         [&](const SweepPlan::Accumulator &accumulator) {
                           return accumulator.placeholder == weight.extreme;
                         }) -
           plan.accumulators.begin();
  }

  /// `value`, with all of it that depends on the index computed in the body.
  Value inBody(Value value) {
    if (Value known = copies.lookup(value))
      return known;
    if (value == plan.index || !free.dependsOn(value, plan.index))
      return value;
    Operation *op = value.getDefiningOp();
    Value copy =
        b.remake(op, llvm::map_to_vector(op->getOperands(),
                                         [&](Value x) { return inBody(x); }));
    return copies[value] = copy;
  }

  Mask inBody(const Mask &mask) {
    Mask copy;
    for (Value part : mask)
      copy.insert(inBody(part));
    return copy;
  }

  /// `value` for the terms that are in range and kept, else `identity`.
  Value keep(Value value, const Mask &mask, Value identity) {
    if (mask.includes(shared))
      return b.select(
          sweep.getKept(),
          inBody(mask.without(shared)).apply(b, inBody(value), identity),
          identity);
    Mask own = inBody(mask);
    own.insert(b.less(plan.index, size));
    return own.apply(b, inBody(value), identity);
  }

  Value reduceBlock(const SweepPlan::Accumulator &accumulator) {
    alg::ReduceKind kind = accumulator.kind;
    const SweepPlan::Operand &term = accumulator.term,
                             &other = accumulator.other;
    Type operandType = accumulator.operandType;
    Value identity = getIdentity(b, kind, term.value.getType());
    bool vanishes =
        kind == alg::ReduceKind::Sum && term.mask.empty() &&
        other.mask.empty() && vanishesOutOfRange(term.value, plan.index) &&
        (!other.value || vanishesOutOfRange(other.value, plan.index));
    auto getOperand = [&](const SweepPlan::Operand &operand) {
      return vanishes || operand.masksItself
                 ? inBody(operand.value)
                 : keep(operand.value, operand.mask, identity);
    };
    if (!other.value)
      return b.make<alg::ReduceOp>(kind, getOperand(term), plan.index);

    // What the tiler puts in shared memory may use `kept` only in a last
    // select. Unless the right operand is a plain read, that may be either.
    Value left = roundTo(b, inBody(term.value), operandType);
    Value right = roundTo(b, inBody(other.value), operandType);
    auto isRead = [](Value x) { return bool(alg::getPlainRead(x)); };
    auto keepLast = [&](const SweepPlan::Operand &operand, Value rounded) {
      return vanishes || operand.masksItself || !shared.equals(operand.mask)
                 ? roundTo(b, getOperand(operand), operandType)
                 : b.select(sweep.getKept(), rounded, b.zero(operandType));
    };
    left = isRead(left) || (!isRead(right) && accumulator.weights.empty())
               ? keepLast(term, left)
               : roundTo(b, getOperand(term), operandType);
    // The tiler zeroes what no term keeps of an operand that is a plain read.
    if (!isRead(right) || !shared.includes(other.mask))
      right = keepLast(other, right);
    return b.make<alg::ContractOp>(left, right, plan.index);
  }

  Value advance(const SweepPlan::Accumulator &accumulator, Value old,
                Value part) {
    Value repair;
    for (Value weight : accumulator.weights)
      repair = b.mul(repair, repairs.lookup(weight));
    Value repaired = copies[accumulator.before] = b.mul(old, repair);
    auto lags = [&](Value weight) { return lagging.contains(weight); };
    if (repair && accumulator.operandType &&
        llvm::all_of(accumulator.weights, lags))
      repaired.getDefiningOp()->setAttr(alg::kSeldomAttr, b.getUnitAttr());
    if (accumulator.blockScale)
      return b.make<math::FmaOp>(part, getBlockScale(accumulator),
                                 inBody(accumulator.repaired));
    return combine(b, accumulator.kind, inBody(accumulator.repaired), part);
  }

  /// The one value that the scale has in this block; 0 if no term is kept.
  Value getBlockScale(const SweepPlan::Accumulator &accumulator) {
    Mask mask = accumulator.term.mask;
    mask.set_union(accumulator.other.mask);
    Value none = b.real(-kInfinity);
    Value scale = b.make<alg::ReduceOp>(
        alg::ReduceKind::Max,
        keep(b.atLeast(accumulator.blockScale, -kLargest), mask, none),
        plan.index);
    return b.select(b.less(scale, b.real(-kLargest)), b.real(0), scale);
  }

  /// Moves an anchor, given the `block`'s extreme and the running one. Returns
  /// its new level.
  Value move(const SweepPlan::Weight &weight, Value block, Value extreme,
             Value oldLevel) {
    const Anchor &anchor = getAnchor(weight);
    size_t state = getState(weight);
    Anchor::Position from = anchor.locate(b, sweep.getStates()[state]);
    from.level = oldLevel;
    if (following.contains(weight.placeholder))
      extreme = anchor.follow(b, block, extreme);
    Anchor::Position to = anchor.locate(b, extreme);
    if (shouldLag(weight)) {
      to.level = anchor.lag(b, oldLevel, to);
      lagging.insert(weight.placeholder);
    }
    repairs[weight.placeholder] = anchor.repair(b, from, to);

    Value x = anchor.weighsIdentityAsZero()
                  ? keep(anchor.x, plan.accumulators[state].term.mask,
                         getIdentity(b, anchor.getKind(), b.getF32Type()))
                  : inBody(anchor.x);
    copies[weight.placeholder] = anchor.weigh(b, x, to);
    return to.level;
  }

  const SweepPlan &plan;
  ScalarBuilder &b;
  alg::FreeIndices &free;
  alg::SweepOp sweep;
  Mask shared;
  Value size;
  DenseMap<Value, Value> copies, repairs;
  DenseSet<Value> lagging, following;
  DenseMap<Value, std::unique_ptr<Anchor>> raised;
};

} // namespace

SmallVector<Value> SweepPlan::build(ScalarBuilder &b,
                                    alg::FreeIndices &free) const {
  b.setLoc(accumulators.back().placeholder.getLoc());
  return SweepBuilder(*this, b, free).build();
}
