//===- Linear.cpp - Values that are linear in a state ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Linear.h"

#include "Fuse/Prover.h"

using namespace mlir;

namespace raddle::fuse {

using enum alg::ReduceKind;

Value Line::times(ScalarBuilder &b, Value x, Value by) const {
  if (kind != Sum)
    return combine(b, Sum, x, by);
  return isa<FloatType>(x.getType()) ? b.mul(x, by)
                                     : b.make<arith::MulIOp>(x, by);
}

Value Line::getUnit(ScalarBuilder &b, Type type) const {
  if (!isa<FloatType>(type))
    return b.integer(kind == Sum ? 1 : 0);
  return b.real(kind == Sum ? 1 : -0.F);
}

namespace {

class LineFinder {
public:
  LineFinder(ScalarBuilder &b, Value x, alg::ReduceKind kind)
      : b(b), x(x), kind(kind), isFloat(isa<FloatType>(x.getType())) {}

  std::optional<Line> find(Value value) {
    if (auto found = known.find(value); found != known.end())
      return found->second;
    std::optional<Line> line = compute(value);
    return known[value] = line;
  }

private:
  std::optional<Line> compute(Value value) {
    Line line = {kind};
    if (value == x)
      return Line{kind, line.getUnit(b, x.getType()), nullptr, b.boolean(true)};
    Operation *op = value.getDefiningOp();
    SmallVector<Line> parts;
    if (op && !isa<alg::ReduceOp>(op) && !isa<TensorType>(value.getType()))
      for (Value operand : op->getOperands()) {
        std::optional<Line> part = find(operand);
        if (!part)
          return std::nullopt;
        parts.push_back(*part);
      }
    if (llvm::none_of(parts, [](Line &part) { return part.scale; }))
      return Line{kind, nullptr, value};

    // An integer has no -inf for a scale, and its sums wrap past its extremes.
    if (isa<arith::SelectOp>(op) && !parts[0].scale && (isFloat || kind == Sum))
      return choose(parts[0].term, parts[1], parts[2]);
    if (kind == Sum)
      return computeSum(op, parts);
    if (kind == Max ? isa<arith::MaximumFOp, arith::MaxSIOp>(op)
                    : isa<arith::MinimumFOp, arith::MinSIOp>(op))
      return add(parts[0], parts[1]);
    if (isa<arith::SubFOp>(op) && !parts[1].scale)
      return multiply(parts[0], {kind, nullptr, b.neg(parts[1].term)});
    return isa<arith::AddFOp>(op) ? multiply(parts[0], parts[1]) : std::nullopt;
  }

  std::optional<Line> computeSum(Operation *op, ArrayRef<Line> parts) {
    auto negate = [&](const Line &line) {
      return scale(line, isFloat ? b.real(-1) : b.integer(-1));
    };
    if (isa<arith::AddFOp, arith::AddIOp>(op))
      return add(parts[0], parts[1]);
    if (isa<arith::SubFOp, arith::SubIOp>(op))
      return add(parts[0], negate(parts[1]));
    if (isa<arith::NegFOp>(op))
      return negate(parts[0]);
    if (isa<arith::DivFOp>(op) && !parts[1].scale)
      return scale(parts[0], b.div(nullptr, parts[1].term));
    return isa<arith::MulFOp, arith::MulIOp>(op) ? multiply(parts[0], parts[1])
                                                 : std::nullopt;
  }

  Line add(const Line &p, const Line &q) {
    auto join = [&](Value one, Value other) {
      return one && other ? combine(b, kind, one, other) : one ? one : other;
    };
    return {kind, join(p.scale, q.scale), join(p.term, q.term),
            p.keeps && q.keeps ? b.make<arith::OrIOp>(p.keeps, q.keeps)
            : p.keeps          ? p.keeps
                               : q.keeps};
  }

  Line scale(Line line, Value by) {
    for (Value *part : {&line.scale, &line.term})
      if (*part)
        *part = line.times(b, *part, by);
    return line;
  }

  std::optional<Line> multiply(const Line &p, const Line &q) {
    if (p.scale && q.scale)
      return std::nullopt;
    return p.scale ? scale(p, q.term) : scale(q, p.term);
  }

  Line choose(Value condition, const Line &p, const Line &q) {
    auto pick = [&](Value one, Value other, Value none) -> Value {
      if (!one && !other)
        return nullptr;
      return b.select(condition, one ? one : none, other ? other : none);
    };
    Value zero = getIdentity(b, kind, x.getType());
    return {kind, pick(p.scale, q.scale, zero), pick(p.term, q.term, zero),
            pick(p.keeps, q.keeps, b.boolean(false))};
  }

  ScalarBuilder &b;
  Value x;
  alg::ReduceKind kind;
  bool isFloat;
  DenseMap<Value, std::optional<Line>> known;
};

} // namespace

std::optional<Line> Line::find(ScalarBuilder &b, Value value, Value x,
                               alg::ReduceKind kind) {
  return LineFinder(b, x, kind).find(value);
}

std::optional<Line> Line::findStep(ScalarBuilder &b,
                                   const Recurrence &recurrence) {
  if (recurrence.states.size() != 1)
    return std::nullopt;
  const Recurrence::State &state = recurrence.states.front();
  for (alg::ReduceKind kind : {Sum, Max, Min}) {
    std::optional<Line> line = find(b, state.next, state.old, kind);
    if (!line || !line->scale || isStateful(line->scale) ||
        (line->term && isStateful(line->term)))
      continue;
    // The prover knows only sums of reals.
    if (kind != Sum || !state.old.getType().isF32())
      return line;
    Value derived = b.mul(state.old, line->scale);
    if (proveStep(state.next,
                  line->term ? b.add(derived, line->term) : derived))
      return line;
  }
  return std::nullopt;
}

bool proveStep(Value written, Value derived) {
  SmallVector<Value> atoms;
  for (Value input : findInputs({written, derived})) {
    Operation *op = input.getDefiningOp();
    if (input.getType().isInteger(1) ||
        (op && !isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp,
                    arith::NegFOp, arith::SelectOp, arith::ConstantOp>(op)))
      atoms.push_back(input);
  }
  return proveEqual(written, derived, atoms);
}

} // namespace raddle::fuse
