//===- Subscripts.cpp - How a subscript moves with an index ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Subscripts.h"

#include "Formula/Affine.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace raddle::tile {
namespace {

class TrendFinder {
public:
  TrendFinder(Formula &formula, Value index, int64_t group)
      : formula(formula), index(index), group(group) {}

  Trend get(Value value) {
    if (auto found = known.find(value); found != known.end())
      return found->second;
    Trend trend = compute(value);
    if (trend.is(Trend::Unknown) && isConstant(value))
      trend = {Trend::Constant};
    trend.aligned |= group == 1;
    return known[value] = trend;
  }

  Trend get(const fuse::Affine &sum) {
    Trend total = {Trend::Constant, sum.constant % group == 0};
    for (auto [atom, factor] : sum.terms) {
      Trend own = get(atom);
      if (!own.is(Trend::Constant) &&
          (!own.is(Trend::Rising) || factor != 1 ||
           std::exchange(total.kind, own.kind) == own.kind))
        return {};
      total.aligned &= own.aligned || factor % group == 0;
    }
    return total;
  }

private:
  static std::optional<int64_t> getConstant(Value value) {
    APInt constant;
    if (!matchPattern(value, m_ConstantInt(&constant)))
      return std::nullopt;
    return constant.getSExtValue();
  }

  bool isConstant(Value value) {
    Operation *op = value.getDefiningOp();
    if (group == 1 || !formula.free.dependsOn(value, index))
      return true;
    return op && !getBoundIndex(op) &&
           llvm::all_of(op->getOperands(), [&](Value operand) {
             return get(operand).is(Trend::Constant);
           });
  }

  Trend compute(Value value) {
    if (value == index)
      return {Trend::Rising, true};
    if (std::optional<int64_t> constant = getConstant(value))
      return {Trend::Constant, *constant % group == 0};
    Operation *op = value.getDefiningOp();
    if (!op || !op->hasTrait<OpTrait::Elementwise>())
      return {};
    if (value.getType().isInteger(64))
      if (fuse::Affine sum(value); !sum.terms.contains(value))
        return get(sum);
    if (auto select = dyn_cast<arith::SelectOp>(op)) {
      Trend a = get(select.getTrueValue()), b = get(select.getFalseValue());
      if (!get(select.getCondition()).is(Trend::Constant) || a.kind != b.kind)
        return {};
      return {a.kind, a.aligned && b.aligned};
    }
    if (op->getNumOperands() != 2 || !op->getOperand(0).getType().isInteger(64))
      return {};
    return combine(op, get(op->getOperand(0)), get(op->getOperand(1)));
  }

  Trend combine(Operation *op, Trend a, Trend b) {
    if (op->hasTrait<OpTrait::IsCommutative>() && a.is(Trend::Constant))
      std::swap(a, b);
    if (a.is(Trend::Unknown) || !b.is(Trend::Constant))
      return {};
    if (isa<arith::MulIOp>(op) && a.is(Trend::Constant))
      return {a.kind, a.aligned || b.aligned};
    if (!a.risesAligned())
      return {};

    // A group never straddles a multiple of its size.
    std::optional<int64_t> right = getConstant(op->getOperand(1));
    auto when = [](bool holds, Trend trend) { return holds ? trend : Trend(); };
    return llvm::TypeSwitch<Operation *, Trend>(op)
        .Case([&](arith::FloorDivSIOp) {
          return when(b.aligned && right > 0, {Trend::Constant});
        })
        .Case([&](arith::ShRSIOp) {
          return when(right >= llvm::Log2_64(group), {Trend::Constant});
        })
        .Case<arith::XOrIOp, arith::OrIOp>(
            [&](auto) { return when(b.aligned, a); })
        .Case([&](arith::AndIOp) {
          return when(right && (~*right & (group - 1)) == 0, a);
        })
        .Case([&](arith::CmpIOp compare) {
          return when(b.aligned &&
                          llvm::is_contained({arith::CmpIPredicate::slt,
                                              arith::CmpIPredicate::sge},
                                             compare.getPredicate()),
                      {Trend::Constant});
        })
        .Default([](Operation *) { return Trend(); });
  }

  Formula &formula;
  Value index;
  int64_t group;
  DenseMap<Value, Trend> known;
};

} // namespace

Trend findTrend(Formula &formula, Value value, Value index, int64_t group) {
  return TrendFinder(formula, index, group).get(value);
}

Trend findTrend(Formula &formula, const fuse::Affine &sum, Value index,
                int64_t group) {
  return TrendFinder(formula, index, group).get(sum);
}

std::optional<int64_t> findSlope(Formula &formula, const fuse::Affine &sum,
                                 Value index, int64_t group) {
  TrendFinder finder(formula, index, group);
  int64_t slope = 0;
  for (auto [atom, factor] : sum.terms) {
    Trend trend = finder.get(atom);
    if (trend.is(Trend::Unknown) ||
        (trend.is(Trend::Rising) && llvm::AddOverflow(slope, factor, slope)))
      return std::nullopt;
  }
  return slope;
}

} // namespace raddle::tile
