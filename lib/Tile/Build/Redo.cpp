//===- Redo.cpp - The written form, where the fast one fails --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A finished tile is tested, and a warp that finds a suspect element computes
// all of its own again: in the same arrangement, from global memory and off the
// tensor cores. It needs no other role, so the pipeline does not know of it.
//
// Joining two forms of a whole accumulator would cost copies and spills on the
// common path. So where it only goes into results, the redo is late: the fast
// form is tested and stored, and a warp that redoes stores over that.
//
//===----------------------------------------------------------------------===//

#include "Redo.h"

#include "Grid.h"
#include "Loops.h"
#include "Ranges.h"
#include "Stores.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

#include <numeric>

using namespace mlir;

namespace raddle::tile {

using arith::CmpFPredicate;

static Value getReal(float value, TileBuilder &b) {
  return arith::ConstantOp::create(b, b.getF32FloatAttr(value));
}

static bool isIdentity(Value value, alg::ReduceKind kind) {
  if (kind == alg::ReduceKind::Sum)
    return matchPattern(value, m_AnyZeroFloat());
  return kind == alg::ReduceKind::Max ? matchPattern(value, m_NegInfFloat())
                                      : matchPattern(value, m_PosInfFloat());
}

/// Whether the zeros that are read past the end of `index` could make a NaN.
static bool mayDivideByPadding(Formula &formula, Value index) {
  return formula.function
      .walk([&](Operation *op) {
        bool isSingular =
            isa<arith::DivFOp, arith::RemFOp, math::RsqrtOp, math::SqrtOp,
                math::LogOp, math::Log2Op, math::PowFOp>(op) &&
            formula.free.dependsOn(op->getOperands()[isa<arith::DivFOp>(op)],
                                   index);
        return isSingular ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

/// `tile`, with 0 past the end of the columns of `source` if that matters.
Value Redo::hidePadding(Value tile, Value source, Scope &scope) {
  TileBuilder &b = *scope.builder;
  Value column = findIndexAlong(1, source, scope);
  Type element = getElementTypeOrSelf(tile);
  if (!column || getShape(tile.getType())[1] == 1 ||
      (element.isF32() && !mayDivideByPadding(formula, column)))
    return tile;
  Value inRange = get<Ranges>().isInRange(column, scope);
  return inRange ? b.select(inRange, tile, b.zero(element)) : tile;
}

/// What `build` gives, in the warps that have a true flag at a place where
/// `source` exists. With no `otherwise` it gives nothing.
Value Redo::ifAny(Values flags, Value source, Value otherwise, Scope &scope,
                  function_ref<Value(Scope &)> build) {
  TileBuilder &b = *scope.builder;
  Value among = arith::ConstantIntOp::create(b, 1, 1);
  if (Value row = findIndexAlong(0, source, scope))
    among = b.less(scope.find(row)->position, getSize(row, b));
  for (Value &tile : flags)
    tile = hidePadding(tile, source, scope);
  Values results(otherwise ? 1 : 0, otherwise);
  auto op = IfAnyOp::create(b, otherwise ? otherwise.getType() : Type(), flags,
                            among, otherwise);
  TileBuilder inner = b.within(&op.getRegion().emplaceBlock());
  Scope own = scope.nest(inner);
  own.canLoad = own.canMultiply = false;
  // What the region hoists to this scope must come before it.
  b.setInsertionPoint(op);
  if (Value built = lowering.isSketch ? nullptr : build(own))
    results = {inner.broadcast(built, getShape(otherwise.getType()))};
  YieldOp::create(inner, results);
  b.setInsertionPointAfter(op);
  return op.getResult();
}

void Redo::rewriteIf(Value suspect, Scope &scope,
                     function_ref<void(Scope &)> build) {
  ifAny({lower(suspect, scope)}, suspect, nullptr, scope, [&](Scope &own) {
    // Other warps may have stored what this one is about to.
    cast<IfAnyOp>(own.builder->getBlock()->getParentOp()).setMeet(true);
    own.isRewrite = true;
    // What it shares with the first loop would hold registers throughout that.
    own.indices = scope.indices;
    build(own);
    return Value();
  });
}

/// A bound on the magnitudes in each row of `tile`: from above by a `Sum`, or
/// from below by a `Min`. It reads the tile's factors, since a scaled copy
/// beside an accumulator would spill.
Value Redo::boundRows(Value tile, Combiner kind, Value source, Scope &scope) {
  TileBuilder &b = *scope.builder;
  auto [rows, columns] = getShape(tile.getType());
  // Elsewhere, a row's threads are too many to meet for this.
  if (columns == 1 || !b.arrangement.isAccumulator() ||
      b.arrangement.grid.across > 1)
    return math::AbsFOp::create(b, tile);
  Operation *op = tile.getDefiningOp();
  auto bound = [&](unsigned operand) {
    return boundRows(op->getOperand(operand), kind, source, scope);
  };
  if (isa_and_present<BroadcastOp>(op))
    return bound(0);
  if (isa_and_present<arith::MulFOp>(op)) {
    Value left = bound(0);
    return b.apply<arith::MulFOp>(left, bound(1));
  }
  Value sizes = math::AbsFOp::create(b, tile);
  if (kind == Combiner::Sum)
    sizes = hidePadding(sizes, source, scope);
  return ReduceOp::create(b, b.typeOf({rows, 1}, b.getF32Type()), kind, sizes);
}

/// Whether a large scale meets a `sum` so small that terms may have been lost.
Value Redo::findUnderflow(Value sum, alg::RedoOp redo, Scope &home) {
  TileBuilder &b = *home.builder;
  Value size = math::AbsFOp::create(b, lower(redo.getScale(), home));
  Value isLarge = b.apply<arith::CmpFOp>(size, getReal(alg::kLargeScale, b),
                                         CmpFPredicate::OGT);
  Value least =
      b.select(isLarge, b.apply<arith::MulFOp>(size, getReal(alg::kTinySum, b)),
               getReal(0, b));
  return b.apply<arith::CmpFOp>(boundRows(sum, Combiner::Min, redo, home),
                                least, CmpFPredicate::OLT);
}

/// Flags for `tile.if_any`, which show where the fast form may have failed.
Values Redo::findSuspects(alg::RedoOp redo, Scope &home) {
  TileBuilder &b = *home.builder;
  Value fast = lower(redo.getFast(), home);
  Values flags;
  if (std::optional<APFloat> empty = redo.getEmpty())
    flags.push_back(b.apply<arith::CmpFOp>(
        fast, getReal(-empty->convertToFloat(), b), CmpFPredicate::UEQ));
  else if (redo.getType().isF32() && !redo.getTrustsNan())
    flags.push_back(boundRows(fast, Combiner::Sum, redo, home));
  if (redo.getScale())
    flags.push_back(findUnderflow(fast, redo, home));
  if (redo.getCondition())
    flags.push_back(lower(redo.getCondition(), home));
  return flags;
}

void Redo::enterRedo(Value fast, Scope &scope) {
  const Arrangement &arrangement = scope.builder->arrangement;
  scope.isRedo = true;
  // Warps that share a row cannot meet, unless they all come here.
  scope.divergent |=
      isRegisterTile(fast.getType()) &&
      arrangement.getLayout(arrangement.getQuantum()).splitsRows();
}

Value Redo::lowerRedo(alg::RedoOp redo, Scope &home) {
  bool isLate = afterLateRedos.contains(redo);
  Value value =
      lower(isLate && home.isRedo ? redo.getWritten() : redo.getFast(), home);
  value = home.builder->broadcast(value, getShapeIn(redo, home));
  if (isLate)
    return value;
  Values flags = findSuspects(redo, home);
  return ifAny(flags, redo, value, home, [&](Scope &own) {
    enterRedo(value, own);
    Value written = lower(redo.getWritten(), own);
    // A sound normaliser must stay, or it would not match the fast sums that it
    // divides. Only an accumulator is too large to keep meanwhile.
    TileBuilder &b = *own.builder;
    if (b.arrangement.isAccumulator() && getShape(value.getType())[1] > 1)
      return written;
    for (Value flag : flags) {
      if (getElementTypeOrSelf(flag).isF32())
        flag = b.apply<arith::CmpFOp>(flag, getReal(INFINITY, b),
                                      CmpFPredicate::UEQ);
      value = b.select(flag, written, value);
    }
    return value;
  });
}

bool Redo::isRedone(Value value) const {
  return formula.isAsWritten(value) || afterLateRedos.contains(value);
}

/// A redo is late if only arithmetic leads from it to the results, and no store
/// adds to what is there.
void Redo::findLateRedos() {
  func::FuncOp function = formula.function;
  bool isInPlace = formula.readsOverwritten ||
                   llvm::any_of(formula.results, [](Operation *result) {
                     return result->hasAttr(alg::kAtomicAttr);
                   });
  // What the loop adds is not among the results that are stored at the end.
  if (!tiling.arrangement.isAccumulator() || !tiling.column ||
      (isInPlace && !formula.added))
    return;
  for (auto redo : function.getOps<alg::RedoOp>()) {
    SetVector<Value> reached;
    reached.insert(redo);
    bool isLate = formula.free.dependsOn(redo, tiling.column);
    for (size_t next = 0; isLate && next < reached.size(); ++next)
      for (Operation *user : reached[next].getUsers()) {
        isLate &=
            user->hasTrait<OpTrait::Elementwise>() || isa<alg::TensorOp>(user);
        if (!isa<alg::TensorOp>(user))
          reached.insert_range(user->getResults());
      }
    if (isLate) {
      lateRedos.push_back(redo);
      afterLateRedos.insert_range(reached);
    }
  }
}

/// Stores those results, and then again where a late redo finds them suspect.
/// That takes a few columns at a time, since the reads for all of them would
/// not fit the registers.
void Redo::storeAndRedo(ArrayRef<size_t> places, Scope &scope) {
  auto redone = llvm::filter_to_vector(places, [&](size_t place) {
    return afterLateRedos.contains(formula.results[place].getValue());
  });
  Values flags;
  if (!redone.empty())
    for (alg::RedoOp redo : lateRedos)
      llvm::append_range(flags, findSuspects(redo, scope));
  get<Stores>().store(places, scope);
  if (redone.empty())
    return;

  alg::RedoOp redo = lateRedos.front();
  Value fast = lower(redo, scope);
  ifAny(flags, redo, nullptr, scope, [&](Scope &own) -> Value {
    TileBuilder &b = *own.builder;
    enterRedo(fast, own);
    const Binding all = *own.find(tiling.column);
    int64_t width = std::gcd(all.extent, 2 * b.arrangement.getQuantum());
    // Warps that share rows hold a band of any tile each, and must keep to the
    // columns that they had.
    int64_t across = b.arrangement.grid.across;
    Value band = b.apply<arith::RemUIOp>(WarpOp::create(b), b.i32(across));
    Value first = b.add(
        all.origin, b.mul(b.widen(band), b.i64((all.extent - width) / across)));
    Value end = b.min(b.add(first, b.i64(all.extent / across)),
                      getSize(tiling.column, b));
    get<Loops>().repeat(own, {first, end}, width / across, 1, {},
                        [&](Scopes parts, Value origin, ValueRange) {
                          Scope &part = parts.front();
                          Binding &columns = part.indices[tiling.column] =
                              get<Grid>().bindColumns(tiling.column, origin,
                                                      width, *part.builder);
                          columns.whole = columns.isAligned = false;
                          get<Stores>().store(redone, part);
                          return Values();
                        });
    return nullptr;
  });
}

/// `addBlock`, unless the block can change no element of `total`: a NaN stays,
/// and so does all that the mask removes. Data that is full of NaNs is thus
/// redone quickly.
Value Redo::skipSettled(alg::ReduceOp reduce, Value total, Scope &scope,
                        function_ref<Value(Scope &)> addBlock) {
  TileBuilder &b = *scope.builder;
  const Binding &binding = *scope.find(getBoundIndex(reduce));
  if (!reduce.getType().isF32() ||
      (binding.origin && getLayout(binding.position.getType()).splitsRows()))
    return addBlock(scope);
  Value isOpen = b.apply<arith::CmpFOp>(total, total, CmpFPredicate::ORD);
  if (auto select = reduce.getValue().getDefiningOp<arith::SelectOp>();
      select && isIdentity(select.getFalseValue(), reduce.getKind()))
    isOpen = b.both(isOpen, lower(select.getCondition(), scope));
  return ifAny({isOpen}, reduce, total, scope, [&](Scope &own) {
    own.indices = scope.indices;
    return addBlock(own);
  });
}

} // namespace raddle::tile
