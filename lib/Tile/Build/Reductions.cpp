//===- Reductions.cpp - What one trip of a reduction does -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Reductions.h"

#include "Loops.h"
#include "Products.h"
#include "Ranges.h"
#include "Redo.h"
#include "UnorderedAdds.h"
using namespace mlir;

namespace raddle::tile {

static Combiner getCombiner(Operation *reduction) {
  auto reduce = dyn_cast<alg::ReduceOp>(reduction);
  if (!reduce || reduce.getKind() == alg::ReduceKind::Sum)
    return Combiner::Sum;
  return reduce.getKind() == alg::ReduceKind::Max ||
                 reduce.getKind() == alg::ReduceKind::ArgMax
             ? Combiner::Max
             : Combiner::Min;
}

static Value getIdentity(Combiner kind, Type type, TileBuilder &b) {
  if (kind == Combiner::Sum)
    return b.zero(type);
  if (auto real = dyn_cast<FloatType>(type))
    return arith::ConstantFloatOp::create(
        b, real,
        APFloat::getInf(real.getFloatSemantics(), kind == Combiner::Max));
  return b.i64(kind == Combiner::Max ? INT64_MIN : INT64_MAX);
}

/// The first or last position of a block at which a condition holds, found
/// among 32-bit columns. Null unless `reduce` has that form.
Value Reductions::foldPositions(alg::ReduceOp reduce, Scope &scope) {
  TileBuilder &b = *scope.builder;
  Value index = getBoundIndex(reduce);
  const Binding binding = *scope.find(index);
  Combiner kind = getCombiner(reduce);
  auto select = reduce.getValue().getDefiningOp<arith::SelectOp>();
  // A sweep's own mask may come on top of the condition.
  auto inner =
      select ? select.getTrueValue().getDefiningOp<arith::SelectOp>() : nullptr;
  bool isMasked = inner && scope.sweep &&
                  select.getCondition() == scope.sweep.getKept() &&
                  inner.getFalseValue() == select.getFalseValue();
  if (isMasked)
    select = inner;
  APInt otherwise;
  if (!foldsBlock(reduce) || !binding.origin || !select ||
      select.getTrueValue() != index ||
      !matchPattern(select.getFalseValue(), m_ConstantInt(&otherwise)) ||
      !(kind == Combiner::Min
            ? otherwise.isMaxSignedValue()
            : kind == Combiner::Max && otherwise.isNegative()))
    return nullptr;
  Value none = b.i32(kind == Combiner::Min ? INT32_MAX : -1);
  Value columns = b.select(lower(select.getCondition(), scope),
                           b.narrow(b.iota(1, binding.extent)), none);
  if (isMasked)
    columns = get<Ranges>().selectKept(columns, none, scope);
  Value column = ReduceOp::create(
      b, b.typeOf({getShape(columns.getType())[0], 1}, b.getI32Type()), kind,
      columns);
  return b.select(b.equal(column, none), lower(select.getFalseValue(), scope),
                  b.add(binding.origin, b.widen(column)));
}

/// Folds the positions that `scope` has for the reduction's index into `total`,
/// which may be null.
Value Reductions::foldBlock(Operation *reduction, Scope &scope, Value total) {
  TileBuilder &b = *scope.builder;
  Value term;
  if (auto contract = dyn_cast<alg::ContractOp>(reduction)) {
    if (std::optional<Factors> factors =
            get<Products>().matchFactors(contract, scope))
      return get<Products>().multiply(contract, *factors, scope, total);
    if (!scope.isSeldom()) {
      slowProducts.insert(contract);
      decline(
          contract.getLoc(),
          "sum over " + Formula::getName(contract.getIndex()) +
              " is taken term by term",
          !b.arrangement.isAccumulator() ? "every tile that suits a matrix "
                                           "product is predicted to be slower"
          : !scope.canMultiply
              ? "it is a loop inside the pipelined one"
              : "its factors do not lie along this tile's rows and columns");
    }
    auto widen = [&](Value factor, bool isUnsigned) {
      return widenFactor(lower(factor, scope), contract.getType(), isUnsigned,
                         b);
    };
    Value lhs = widen(contract.getLhs(), contract.getLhsUnsigned());
    Value rhs = widen(contract.getRhs(), contract.getRhsUnsigned());
    term = contract.getType().isF32() ? b.apply<arith::MulFOp>(lhs, rhs)
                                      : b.mul(lhs, rhs);
    // The factor that is not masked may hold a NaN.
    if (foldsBlock(contract) && scope.sweep.getMask())
      term = b.select(lower(scope.sweep.getKept(), scope), term,
                      b.zero(contract.getType()));
  } else if (Value position =
                 foldPositions(cast<alg::ReduceOp>(reduction), scope)) {
    return position;
  } else {
    term = lower(reduction->getOperand(0), scope);
  }

  Value index = getBoundIndex(reduction);
  const Binding binding = *scope.find(index);
  Combiner kind = getCombiner(reduction);
  if (binding.origin) {
    Type element = getElementTypeOrSelf(term);
    // A sweep's body has removed the overhang already.
    if (Value inRange = foldsBlock(reduction)
                            ? nullptr
                            : get<Ranges>().isInRange(index, scope))
      term = b.select(inRange, term, getIdentity(kind, element, b));
    int64_t rows = getShape(term.getType())[0];
    term = ReduceOp::create(b, nameByIndex(reduction),
                            b.typeOf({rows, 1}, element), kind,
                            b.broadcast(term, {rows, binding.extent}));
  }
  return total ? combine(b, reduction->getLoc(), kind, total,
                         b.broadcast(term, getShape(total.getType())))
               : term;
}

Value Reductions::lowerReduction(Operation *reduction, Scope &home) {
  if (foldsBlock(reduction))
    return foldBlock(reduction, home, nullptr);
  Value result = reduction->getResult(0);
  Point shape = getShapeIn(result, home);
  auto inits = [&](Scope &scope) -> Values {
    TileBuilder &b = *scope.builder;
    return {b.broadcast(
        getIdentity(getCombiner(reduction), result.getType(), b), shape)};
  };
  auto addBlock = [&](Scope &scope, ValueRange total) -> Values {
    bool isOnly = scope.find(getBoundIndex(reduction))->whole;
    auto add = [&](Scope &own) {
      return own.builder->broadcast(
          foldBlock(reduction, own, isOnly ? nullptr : total[0]), shape);
    };
    // A reduction inside another's term is part of that one's trip.
    bool isOutermost =
        alg::isAsWritten(getBoundIndex(reduction)) &&
        llvm::none_of(formula.free.get(result), alg::isAsWritten);
    return {isOutermost
                ? get<Redo>().skipSettled(cast<alg::ReduceOp>(reduction),
                                          total[0], scope, add)
                : add(scope)};
  };
  if (auto reduce = dyn_cast<alg::ReduceOp>(reduction);
      reduce && reduce.isArg())
    lowerArgReduction(reduce, home);
  else
    get<Loops>().fold(reduction, home, inits, addBlock);
  return home.values.lookup(result);
}

void Reductions::lowerArgReduction(alg::ReduceOp reduce, Scope &home) {
  Point shape = getShapeIn(reduce, home);
  Combiner kind = getCombiner(reduce);
  Type type = reduce.getValue().getType();
  auto inits = [&](Scope &scope) -> Values {
    TileBuilder &b = *scope.builder;
    return {b.broadcast(b.i64(-1), shape), b.broadcast(b.zero(type), shape)};
  };
  auto visit = [&](Scope &scope, ValueRange states) -> Values {
    TileBuilder &b = *scope.builder;
    Value where = states[0], best = states[1];
    Value term = b.broadcast(lower(reduce.getValue(), scope), shape);
    Value extreme = combine(b, b.getLoc(), kind, best, term);
    // Of NaNs, and of equal terms, the first stays.
    Value improves =
        isa<FloatType>(type)
            ? b.both(
                  b.apply<arith::CmpFOp>(best, extreme,
                                         arith::CmpFPredicate::UNE),
                  b.apply<arith::CmpFOp>(best, best, arith::CmpFPredicate::ORD))
            : b.apply<arith::CmpIOp>(best, extreme, arith::CmpIPredicate::ne);
    Value wins = b.apply<arith::OrIOp>(improves, b.less(where, b.i64(0)));
    return {b.select(wins, lower(getBoundIndex(reduce), scope), where),
            b.select(wins, term, best)};
  };
  get<Loops>().fold(reduce, home, inits, visit);
}

void Reductions::lowerSweep(alg::SweepOp sweep, Scope &home) {
  auto inits = [&](Scope &scope) {
    Values states;
    for (auto [init, result] : llvm::zip(sweep.getInits(), sweep.getResults()))
      states.push_back(scope.builder->broadcast(lower(init, scope),
                                                getShapeIn(result, scope)));
    return states;
  };
  bool adds = !home.isRedo && get<UnorderedAdds>().addsUnordered(sweep);
  get<Loops>().fold(sweep, home, inits, [&](Scope &scope, ValueRange states) {
    scope.sweep = sweep;
    for (auto [state, value] : llvm::zip(sweep.getStates(), states))
      scope.values[state] = value;
    Values next;
    for (auto [yielded, state] : llvm::zip(sweep.getYielded(), states))
      next.push_back(scope.builder->broadcast(lower(yielded, scope),
                                              getShape(state.getType())));
    if (adds)
      get<UnorderedAdds>().addUnordered(scope);
    return next;
  });
}

} // namespace raddle::tile
