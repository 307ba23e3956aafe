//===- Separation.cpp - Splits g(x, r) into G(x) * H(r) -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Separation.h"

#include "Formula/Evaluate.h"
#include "Prover.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

static llvm::Error decline(Value at, const Twine &reason) {
  return llvm::createStringError(
      "the " + at.getDefiningOp()->getName().stripDialect() + " at " +
      describeLine(at.getLoc()) + " " + reason);
}

/// The written exponent, with `extreme` in place of x. Built by the very ops of
/// the formula, it cancels exactly wherever the formula does.
static Value getExponentAt(ScalarBuilder &b, const Separation::Anchored &part,
                           Value extreme) {
  Value value = extreme;
  if (part.flipped)
    value = b.select(part.flipped, b.neg(extreme), extreme);
  for (OpOperand *step : llvm::reverse(part.path)) {
    if (isa<arith::SelectOp>(step->getOwner()))
      continue;
    SmallVector<Value> operands = step->getOwner()->getOperands();
    operands[step->getOperandNumber()] = value;
    value = b.remake(step->getOwner(), operands);
  }
  return value;
}

/// If the exponent is a multiple of x minus an extreme of x itself, and that
/// takes all terms which `mask` keeps: its own mask.
static std::optional<Mask> findOwnExtreme(ScalarBuilder &b,
                                          const Separation::Anchored &part,
                                          Value x, alg::ReduceKind kind,
                                          const Mask &mask) {
  auto users = llvm::to_vector(x.getUsers());
  auto *found = llvm::find_if(users, [&](Operation *user) {
    auto extreme = dyn_cast<alg::ReduceOp>(user);
    if (!extreme || extreme.getKind() != kind || extreme.use_empty() ||
        !extreme->isBeforeInBlock(&*b.getInsertionPoint()) ||
        !mask.includes(Mask(extreme.getMask())))
      return false;
    Value exponent = getExponentAt(b, part, extreme);
    while (auto scaling = matchScaling(exponent))
      exponent = scaling->first;
    auto difference = exponent.getDefiningOp<arith::SubFOp>();
    return difference && difference.getLhs() == difference.getRhs();
  });
  if (found == users.end())
    return std::nullopt;
  return Mask(cast<alg::ReduceOp>(*found).getMask());
}

llvm::Error Separation::anchorExponential(ScalarBuilder &b,
                                          const Factor &factor,
                                          Predicate varies,
                                          Predicate isPending) {
  auto exponential = factor.value.getDefiningOp<math::Exp2Op>();
  if (!exponential || factor.divides)
    return decline(factor.value,
                   "mixes each term with an unfinished reduction, "
                   "and is neither a product nor an exponential");

  // Walk down the exponent, and write it as slope * x + offset.
  Anchored part{nullptr, factor.place, factor.value};
  Value x = exponential.getOperand(), slope = b.real(1);
  while (true) {
    Operation *op = x.getDefiningOp();
    if (auto select = dyn_cast<arith::SelectOp>(op)) {
      std::optional<float> fixed = evaluateConstant(slope);
      std::optional<float> otherwise = getReal(select.getFalseValue());
      Value condition = select.getCondition();
      if (fixed && otherwise && *fixed * *otherwise == -kInfinity &&
          varies(select.getTrueValue()) && !isPending(condition)) {
        for (Value conjunct : Mask(condition))
          if (failed(sum.addCondition(conjunct)))
            return decline(x, "ties the rows of a product to its columns");
        assumed.push_back(condition);
        part.path.push_back(&select.getTrueValueMutable());
        x = select.getTrueValue();
        continue;
      }
    }
    if (!isPending(x) && !matchScaling(x))
      break;

    auto varying =
        llvm::to_vector(llvm::make_pointer_range(op->getOpOperands()));
    llvm::erase_if(varying,
                   [&](OpOperand *use) { return !varies(use->get()); });
    bool second = varying.front()->getOperandNumber() == 1;
    if (varying.size() > 1 || (isa<arith::DivFOp>(op) && second) ||
        !isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp,
             arith::NegFOp>(op))
      return decline(x, "keeps an exponent from being one term plus an offset");
    if (isa<arith::MulFOp, arith::DivFOp>(op)) {
      Value scale = op->getOperand(second ? 0 : 1);
      if (isPending(scale))
        return decline(x, "scales an exponent by an unfinished reduction");
      slope = isa<arith::MulFOp>(op)
                  ? b.makeUnfolded<arith::MulFOp>(slope, scale)
                  : b.makeUnfolded<arith::DivFOp>(slope, scale);
    } else if (isa<arith::NegFOp>(op) || (isa<arith::SubFOp>(op) && second)) {
      slope = b.makeUnfolded<arith::NegFOp>(slope);
    }
    part.path.push_back(varying.front());
    x = varying.front()->get();
  }

  bool offsetCancels = false;
  if (std::optional<float> fixed = evaluateConstant(slope)) {
    std::optional<Mask> own = findOwnExtreme(
        b, part, x, *fixed > 0 ? alg::ReduceKind::Max : alg::ReduceKind::Min,
        sum.masks[part.side]);
    // Weights that are small beside a removed one are so as written, but a
    // type of little range would lose them. Only a product is sure to be redone
    // where a removed term spoils the anchor.
    if (own && !own->equals(sum.masks[part.side]) && sum.operandType &&
        !sum.isNarrowed(part.side))
      part.widerMask = own;
    offsetCancels =
        own && (part.widerMask || own->equals(sum.masks[part.side]));
  } else {
    // The sign of the slope is known only at run time, so move it onto x.
    part.flipped = b.less(slope, b.real(0));
    x = b.select(part.flipped, b.neg(x), x);
    slope = b.abs(slope);
  }
  part.anchor = makeExponentialAnchor(x, slope, offsetCancels);
  anchored.push_back(std::move(part));
  return llvm::Error::success();
}

/// Without its divisor, a power of a factor can leave the range of f32, and any
/// computed operand that of f16 or fp8.
llvm::Error Separation::anchorMagnitudes(ScalarBuilder &b,
                                         std::array<bool, 2> hasLostScale) {
  auto isBare = [&](const Factor &factor) {
    return factor.varies && !find(factor);
  };
  for (const Factor &factor : sum.factors) {
    auto isSame = [&](const Factor &other) {
      return other.value == factor.value && other.divides == factor.divides;
    };
    if (defers && isBare(factor) && llvm::count_if(sum.factors, isSame) > 1) {
      if (factor.divides)
        return decline(factor.value, "could leave its range as a divisor");
      anchored.push_back(
          {makeMagnitudeAnchor(factor.value), factor.place, factor.value});
    }
  }

  for (Place side : {Left, Right}) {
    bool hasAnchor = llvm::any_of(
        anchored, [&](const Anchored &part) { return part.side == side; });
    if (!sum.isNarrowed(side) ||
        !(sum.needsScale(side) || hasLostScale[side] || hasAnchor))
      continue;
    for (Factor &factor : sum.factors) {
      if (factor.place != side)
        continue;
      if (!factor.varies)
        factor.place = Outside;
      else if (hasAnchor && isBare(factor))
        return decline(factor.value, "could take an operand out of its type's "
                                     "range before it is normalised");
    }
    if (!hasAnchor)
      anchored.push_back({makeMagnitudeAnchor(sum.multiply(b, side)), side});
  }
  return llvm::Error::success();
}

const Separation::Anchored *Separation::find(const Factor &factor) const {
  const auto *found = llvm::find_if(anchored, [&](const Anchored &part) {
    return part.factor == factor.value && !factor.divides;
  });
  return found == anchored.end() ? nullptr : found;
}

unsigned Separation::countUses(const Anchored &part) const {
  if (!part.factor)
    return 1;
  return llvm::count_if(
      sum.factors, [&](const Factor &factor) { return find(factor) == &part; });
}

bool Separation::masksItself(Place side) const {
  bool any = false;
  for (const Factor &factor : sum.factors) {
    if (factor.place != side)
      continue;
    const Anchored *part = find(factor);
    if (!part || part->widerMask || !part->anchor->weighsIdentityAsZero())
      return false;
    any = true;
  }
  return any;
}

std::array<Value, 3> Separation::assemble(ScalarBuilder &b,
                                          ArrayRef<Outcome> outcomes) const {
  auto getRest = [&](const Anchored &part, const Outcome &outcome) {
    Value rest = part.anchor->restore(b, outcome.position);
    if (!part.anchor->getSlope())
      return rest;
    return b.mul(rest, b.exp2(getExponentAt(b, part, outcome.extreme)));
  };

  std::array<Value, 3> parts;
  for (Place place : {Left, Right, Outside}) {
    parts[place] = sum.multiply(b, [&](const Factor &factor) -> Value {
      const Anchored *part = find(factor);
      if (!part)
        return factor.place == place ? factor.value : Value();
      const Outcome &outcome = outcomes[part - anchored.begin()];
      if (place == Outside)
        return getRest(*part, outcome);
      return factor.place == place ? outcome.weight : Value();
    });
  }
  for (auto [part, outcome] : llvm::zip_equal(anchored, outcomes)) {
    if (part.factor)
      continue;
    parts[part.side] = outcome.weight;
    parts[Outside] = b.mul(parts[Outside], getRest(part, outcome));
  }
  return parts;
}

llvm::Error Separation::prove(ScalarBuilder &b, Value written) const {
  if (anchored.empty() && !defers)
    return llvm::Error::success();
  SmallVector<Value> atoms;
  SmallVector<Outcome> outcomes;
  for (const Factor &factor : sum.factors)
    if (const Anchored *part = find(factor);
        factor.varies && !(part && part->anchor->getSlope()))
      atoms.push_back(factor.value);
  for (const Anchored &part : anchored) {
    if (llvm::Error error = checkAnchor(b, *part.anchor))
      return error;
    // A product may have been taken apart into factors as well.
    if (!part.path.empty() && !isa<arith::MulFOp, arith::DivFOp>(
                                  part.path.back()->get().getDefiningOp()))
      atoms.push_back(part.path.back()->get());
    Value extreme = b.unknown();
    Anchor::Position anywhere = part.anchor->locateAnywhere(b, extreme);
    outcomes.push_back(
        {part.anchor->weigh(b, part.anchor->x, anywhere), extreme, anywhere});
  }
  auto [left, right, outside] = assemble(b, outcomes);
  outside = b.mul(outside, sum.multiply(b, PerBlock));
  if (!proveEqual(written, b.mul(b.mul(left, right), outside), atoms, assumed))
    return llvm::createStringError(
        "Z3 did not prove the separated term equal to the written one");
  return llvm::Error::success();
}

llvm::Expected<Separation> Separation::derive(ScalarBuilder &b,
                                              alg::ReduceOp op,
                                              alg::FreeIndices &free,
                                              Predicate isPending) {
  auto varies = [&](Value value) {
    return free.dependsOn(value, op.getIndices().front());
  };
  Separation result(op, free);
  for (Value condition : Mask(op.getMask())) {
    if (!isPending(condition))
      continue;
    if (varies(condition))
      return llvm::createStringError(kPendingMask);
    // It keeps all of the terms or none, so it can select the result.
    result.sum.masks[Left].remove(condition);
    result.sum.masks[Right].remove(condition);
    result.sum.masks[Outside].insert(condition);
  }

  std::array<bool, 2> hasLostScale = {};
  for (Factor &factor : result.sum.factors) {
    if (!isPending(factor.value) || result.find(factor))
      continue;
    if (!factor.varies) {
      if (factor.place != Outside)
        hasLostScale[factor.place] = true;
      factor.place = Outside;
      result.defers = true;
    } else if (llvm::Error error =
                   result.anchorExponential(b, factor, varies, isPending)) {
      return error;
    }
  }
  if (llvm::Error error = result.anchorMagnitudes(b, hasLostScale))
    return error;
  return result;
}
