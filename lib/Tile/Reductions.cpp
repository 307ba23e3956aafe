//===- Reductions.cpp - Lowers reductions and sweeps to loops -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"
#include "raddle/Tile/Cost.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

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

static int64_t padToProduct(int64_t size) {
  return static_cast<int64_t>(llvm::alignTo(size, productDepth));
}

Point Lowering::getShapeIn(Value value, Scope &scope) {
  Point shape = {1, 1};
  for (Value index : formula.free.get(value))
    for (unsigned dim : {0, 1})
      shape[dim] = std::max(
          shape[dim], getShape(scope.find(index)->position.getType())[dim]);
  return shape;
}

/// Whether the reduction's index can lie along columns: no value in its term
/// may span that and other columns, unless it is a factor in shared memory.
bool Lowering::canTile(Operation *reduction, Scope &home) {
  auto reduce = dyn_cast<alg::ReduceOp>(reduction);
  if (home.divergent || (reduce && reduce.isArg()))
    return false;
  Value index = getBoundIndex(reduction);
  SmallVector<Value> otherColumns;
  for (Value result : reduction->getResults())
    for (Value other : formula.free.get(result))
      if (home.find(other)->alongColumns())
        otherColumns.push_back(other);

  // Only the kind of this binding matters, so any value stands for its origin.
  Scope trial = home.nest(*home.builder);
  trial.indices[index] = {.position = index, .origin = index};
  trial.sweep = dyn_cast<alg::SweepOp>(reduction);
  bool isPipelined = reduction == tiling.sweep && !home.parent;
  const Binding *outer = home.find(index);
  trial.unpipelined |=
      !isPipelined && (!Formula::isShort(index) || (outer && !outer->whole));

  SetVector<Value> term;
  auto addOperands = [&](Operation *op) {
    auto contract = dyn_cast<alg::ContractOp>(op);
    std::optional<Factors> factors;
    if (contract && contract.getIndex() == index)
      factors = matchFactors(contract, trial);
    if (factors)
      term.insert(factors->lhs);
    else
      term.insert_range(op->getOperands());
  };
  addOperands(reduction);
  if (trial.sweep)
    term.insert_range(trial.sweep.getYielded());
  for (size_t next = 0; next < term.size(); ++next) {
    Value value = term[next];
    alg::IndexSet free = formula.free.get(value);
    bool onIndex = free.contains(index);
    if (onIndex && llvm::any_of(otherColumns, [&](Value other) {
          return free.contains(other);
        }))
      return false;
    if (value.getDefiningOp() &&
        (onIndex || (trial.sweep && formula.carriesState(value, trial.sweep))))
      addOperands(value.getDefiningOp());
  }
  return true;
}

/// Runs `body` on each block of the reduction's index, without pipelining.
Lowering::Values Lowering::forEachBlock(Operation *reduction, Scope &home,
                                        ValueRange inits, BlockBody body) {
  TileBuilder &b = *home.builder;
  Value index = getBoundIndex(reduction);
  bool tiled = canTile(reduction, home);
  if (tiled && Formula::isShort(index)) {
    Scope scope = home.nest(b);
    const Binding *outer = home.find(index);
    if (!outer || !outer->whole) {
      // At the root, all reductions over the index share loads and values.
      Scope &owner = outer ? scope : home.getRoot();
      owner.indices[index] =
          bindColumns(index, owner.builder->i64(0),
                      padToProduct(Formula::getFixedSize(index).value_or(0)),
                      *owner.builder);
      scope.unpipelined |= outer != nullptr;
    }
    return body(scope, inits);
  }

  int64_t extent = tiled ? tiling.block : 1;
  Range range = {b.i64(0), getSize(index, b)};
  if (auto sweep = dyn_cast<alg::SweepOp>(reduction))
    range = getKeptRangesOfTile(sweep, home).first;
  auto blocks =
      scf::ForOp::create(b, range.begin, range.end, b.i64(extent), inits,
                         [](OpBuilder &, Location, Value, ValueRange) {});
  blocks->setAttr(
      typicalTripsAttr,
      b.getF64FloatAttr(
          std::ceil(std::max(1.0, formula.getTypical(Formula::getSize(index))) /
                    static_cast<double>(extent))));
  TileBuilder inner(b.getLoc(), blocks.getBody(), blocks.getBody()->end());
  Scope scope = home.nest(inner);
  scope.unpipelined = true;
  Value origin = blocks.getInductionVar();
  scope.indices[index] =
      tiled ? bindColumns(index, origin, extent, inner) : Binding{origin};
  scope.indices[index].whole = false;

  // What the body hoists to this scope must come before the loop.
  b.setInsertionPoint(blocks);
  scf::YieldOp::create(inner, body(scope, blocks.getRegionIterArgs()));
  b.setInsertionPointAfter(blocks);
  return blocks.getResults();
}

/// Folds the positions that `scope` has for the reduction's index.
Value Lowering::foldBlock(Operation *reduction, Scope &scope) {
  TileBuilder &b = *scope.builder;
  Value term;
  if (auto contract = dyn_cast<alg::ContractOp>(reduction)) {
    if (std::optional<Factors> factors = matchFactors(contract, scope))
      return multiply(contract, *factors, scope, nullptr);
    slowProducts.insert(contract);
    auto widen = [&](Value factor) {
      return b.convert<arith::ExtFOp>(lower(factor, scope), b.getF32Type());
    };
    Value lhs = widen(contract.getLhs());
    term = b.apply<arith::MulFOp>(lhs, widen(contract.getRhs()));
    // The factor that is not masked may hold a NaN.
    if (foldsBlock(contract) && scope.sweep.getMask())
      term = b.select(lower(scope.sweep.getKept(), scope), term,
                      b.zero(b.getF32Type()));
  } else {
    term = lower(reduction->getOperand(0), scope);
  }

  Value index = getBoundIndex(reduction);
  const Binding binding = *scope.find(index);
  if (!binding.origin)
    return term;
  Combiner kind = getCombiner(reduction);
  Type element = getElementTypeOrSelf(term);
  // A sweep's body has removed the overhang already.
  if (Value inRange = foldsBlock(reduction) ? nullptr : isInRange(index, scope))
    term = b.select(inRange, term, getIdentity(kind, element, b));
  int64_t rows = getShape(term.getType())[0];
  return ReduceOp::create(b, TileBuilder::typeOf({rows, 1}, element), kind,
                          b.broadcast(term, {rows, binding.extent}));
}

Value Lowering::lowerReduction(Operation *reduction, Scope &home) {
  if (auto reduce = dyn_cast<alg::ReduceOp>(reduction);
      reduce && reduce.isArg())
    return lowerArgReduction(reduce, home);
  if (foldsBlock(reduction))
    return foldBlock(reduction, home);

  TileBuilder &b = *home.builder;
  Value result = reduction->getResult(0);
  Combiner kind = getCombiner(reduction);
  Value init = b.broadcast(getIdentity(kind, result.getType(), b),
                           getShapeIn(result, home));
  auto addBlock = [&](Scope &scope, ValueRange total) -> Values {
    Value part = scope.builder->broadcast(foldBlock(reduction, scope),
                                          getShape(init.getType()));
    if (total[0] == init)
      return {part};
    return {combine(*scope.builder, reduction->getLoc(), kind, total[0], part)};
  };
  return forEachBlock(reduction, home, init, addBlock)[0];
}

Value Lowering::lowerArgReduction(alg::ReduceOp reduce, Scope &home) {
  Point shape = getShapeIn(reduce, home);
  Combiner kind = getCombiner(reduce);
  Type type = reduce.getValue().getType();
  Values inits = {home.builder->broadcast(home.builder->zero(type), shape),
                  home.builder->broadcast(home.builder->i64(-1), shape)};
  auto visit = [&](Scope &scope, ValueRange best) -> Values {
    TileBuilder &b = *scope.builder;
    Value term = b.broadcast(lower(reduce.getValue(), scope), shape);
    Value extreme = combine(b, b.getLoc(), kind, best[0], term);
    // Of NaNs, and of equal terms, the first stays.
    Value improves =
        isa<FloatType>(type)
            ? b.both(b.apply<arith::CmpFOp>(best[0], extreme,
                                            arith::CmpFPredicate::UNE),
                     b.apply<arith::CmpFOp>(best[0], best[0],
                                            arith::CmpFPredicate::ORD))
            : b.apply<arith::CmpIOp>(best[0], extreme,
                                     arith::CmpIPredicate::ne);
    Value wins = b.apply<arith::OrIOp>(improves, b.less(best[1], b.i64(0)));
    return {b.select(wins, term, best[0]),
            b.select(wins, lower(getBoundIndex(reduce), scope), best[1])};
  };
  return forEachBlock(reduce, home, inits, visit)[1];
}

Lowering::Values Lowering::lowerInits(alg::SweepOp sweep, Scope &home) {
  Values inits;
  for (auto [init, result] : llvm::zip(sweep.getInits(), sweep.getResults()))
    inits.push_back(
        home.builder->broadcast(lower(init, home), getShapeIn(result, home)));
  return inits;
}

Lowering::Values Lowering::lowerBody(alg::SweepOp sweep, Scope &scope,
                                     ValueRange states) {
  scope.sweep = sweep;
  for (auto [state, value] : llvm::zip(sweep.getStates(), states))
    scope.values[state] = value;
  Values next;
  for (auto [yielded, state] : llvm::zip(sweep.getYielded(), states))
    next.push_back(scope.builder->broadcast(lower(yielded, scope),
                                            getShape(state.getType())));
  return next;
}

void Lowering::lowerSweep(alg::SweepOp sweep, Scope &home) {
  if (sweep == tiling.sweep && !home.parent && canTile(sweep, home))
    return lowerPipelinedSweep();
  Values results = forEachBlock(sweep, home, lowerInits(sweep, home),
                                [&](Scope &scope, ValueRange states) {
                                  return lowerBody(sweep, scope, states);
                                });
  for (auto [result, value] : llvm::zip(sweep.getResults(), results))
    home.values[result] = value;
}

/// Builds the one loop that all sub-tiles share.
void Lowering::lowerPipelinedSweep() {
  TileBuilder &b = builder;
  alg::SweepOp sweep = tiling.sweep;
  Value index = sweep.getIndex(), zero = b.i64(0);
  auto [some, all] = getKeptRangesOfTile(sweep, roots.front());

  // TMA needs an aligned start. With nothing to do, padding trips read nothing.
  Value isEmpty =
      b.apply<arith::CmpIOp>(some.end, some.begin, arith::CmpIPredicate::sle);
  Value first = b.select(isEmpty, b.add(getSize(index, b), b.i64(productDepth)),
                         some.begin);
  first = b.apply<arith::AndIOp>(first, b.i64(-productDepth));
  auto sinceFirst = [&](Value position) {
    return b.narrow(b.max(b.sub(position, first), zero));
  };
  Value trips = b.ceilDiv(sinceFirst(some.end), tiling.block);
  Value interiorBegin = b.i32(0);
  if (llvm::any_of(getMaskParts(sweep).limits, std::mem_fn(&Limit::isLower)))
    interiorBegin = b.ceilDiv(sinceFirst(all.begin), tiling.block);
  Value interiorEnd =
      b.apply<arith::DivUIOp>(sinceFirst(all.end), b.i32(tiling.block));

  Values inits;
  for (Scope &root : roots)
    llvm::append_range(inits, lowerInits(sweep, root));
  loop = LoopOp::create(b, ValueRange(inits).getTypes(), trips, interiorBegin,
                        interiorEnd, inits, nullptr);
  Block &body = loop.getRegion().emplaceBlock();
  body.addArgument(b.getI32Type(), b.getLoc());
  for (Value init : inits)
    body.addArgument(init.getType(), b.getLoc());

  b.setInsertionPoint(loop);
  TileBuilder inner(b.getLoc(), &body, body.end());
  Value origin = inner.widen(inner.add(
      b.narrow(first), inner.mul(loop.getTrip(), b.i32(tiling.block))));
  Binding binding = bindColumns(index, origin, tiling.block, inner);
  binding.whole = false;
  Values next;
  for (Scope &root : roots) {
    size_t offset = next.size(), count = sweep.getNumResults();
    Scope scope = root.nest(inner);
    scope.indices[index] = binding;
    llvm::append_range(
        next, lowerBody(sweep, scope, loop.getStates().slice(offset, count)));
    for (auto [result, value] :
         llvm::zip(sweep.getResults(), loop.getResults().slice(offset, count)))
      root.values[result] = value;
  }
  YieldOp::create(inner, next);
  b.setInsertionPointAfter(loop);
}

} // namespace raddle::tile
