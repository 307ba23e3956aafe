//===- KeepWritten.cpp - The formula, to fall back on ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The later passes refactor sums as over the reals, and on rare data that gives
// an infinity or a NaN where the formula does not. This pass keeps a copy of
// each reduction that may meet that, and joins the two by an `alg.redo`. A
// finished tile is then tested, and only one that fails is computed as written.
//
//===----------------------------------------------------------------------===//

#include "Fill.h"
#include "Formula/Stages.h"
#include "ScaleOperands.h"
#include "raddle/Fuse/Passes.h"
#include "llvm/ADT/SetOperations.h"

#include <map>

using namespace mlir;

namespace raddle::fuse {
#define GEN_PASS_DEF_KEEPWRITTEN
#include "raddle/Fuse/Passes.h.inc"

/// The reductions that go into the terms and the mask of `op`.
static SmallVector<alg::ReduceOp> findReductions(alg::ReduceOp op) {
  SmallVector<alg::ReduceOp> found;
  for (Value input : findInputs(op->getOperands()))
    if (auto reduce = input.getDefiningOp<alg::ReduceOp>())
      found.push_back(reduce);
  return found;
}

/// Those of them that are computed anew for each term.
static SmallVector<alg::ReduceOp> findNested(alg::ReduceOp op,
                                             alg::FreeIndices &free) {
  alg::IndexSet bound(llvm::from_range, op.getIndices());
  SetVector<Value> reached(llvm::from_range, op->getOperands());
  SmallVector<alg::ReduceOp> nested;
  for (size_t next = 0; next < reached.size(); ++next) {
    if (llvm::set_intersection(free.get(reached[next]), bound).empty())
      continue;
    Operation *inner = reached[next].getDefiningOp();
    reached.insert_range(inner->getOperands());
    if (auto reduce = dyn_cast<alg::ReduceOp>(inner)) {
      nested.push_back(reduce);
      bound.insert_range(reduce.getIndices());
    }
  }
  return nested;
}

namespace {
/// Copies reductions onto indices that are as written.
class Copier {
public:
  explicit Copier(alg::FreeIndices &free, ArrayRef<Fill> fills = {})
      : free(free), fills(fills) {}

  Value copy(alg::ReduceOp op) {
    ScalarBuilder b(op);
    index = op.getIndices().front();
    done.clear();
    return rebuild(b, op, {});
  }

private:
  Value rebuild(ScalarBuilder &b, Operation *op, alg::IndexSet bound) {
    if (auto reduce = dyn_cast<alg::ReduceOp>(op))
      bound.insert_range(reduce.getIndices());
    auto operands = llvm::map_to_vector(
        op->getOperands(), [&](Value x) { return copy(b, x, bound); });
    b.setLoc(op->getLoc());
    return llvm::equal(operands, op->getOperands()) ? op->getResult(0)
                                                    : b.remake(op, operands);
  }

  /// `value`, in which the indices that are `bound` are replaced.
  Value copy(ScalarBuilder &b, Value value, const alg::IndexSet &bound) {
    Operation *op = value.getDefiningOp();
    if (!op || isa<alg::TensorOp>(op))
      return value;
    if (auto widen = dyn_cast<arith::ExtFOp>(op))
      if (auto cast = widen.getIn().getDefiningOp<arith::TruncFOp>();
          cast && cast->hasAttr(alg::kScaledCastAttr))
        return copy(b, cast.getIn(), bound);
    alg::IndexSet own = llvm::set_intersection(free.get(value), bound);
    if (auto name = dyn_cast<alg::IndexOp>(op))
      return own.empty() ? value : getTwin(name);
    if (auto reduce = dyn_cast<alg::ReduceOp>(op);
        reduce && own.empty() && !sharesRoundedTerms(reduce) &&
        llvm::none_of(fills,
                      [&](const Fill &fill) { return fill.reaches(value); }))
      return value;
    SmallVector<const void *> key = {op};
    for (Value x : own)
      key.push_back(x.getAsOpaquePointer());
    Value &known = done[key];
    return known ? known : known = rebuild(b, op, own);
  }

  /// Off the tensor cores an inner sum rounds otherwise, and would then not
  /// cancel against a maximum that was taken on them.
  bool sharesRoundedTerms(alg::ReduceOp other) {
    return other.getIndices().front() == index &&
           llvm::any_of(findNested(other, free), isSumOfFloats);
  }

  Value getTwin(alg::IndexOp op) {
    Value &twin = twins[op];
    if (!twin) {
      OpBuilder b(op);
      twin = alg::IndexOp::create(b, op.getLoc(), op.getName(), op.getSize(),
                                  /*as_written=*/true);
    }
    return twin;
  }

  alg::FreeIndices &free;
  ArrayRef<Fill> fills;
  Value index;
  DenseMap<Value, Value> twins;
  std::map<SmallVector<const void *>, Value> done;
};

/// How a reduction's fast form may differ from the written one.
struct Hazards {
  /// A removed term is multiplied by 0, which does not remove an infinity.
  bool leaks = false;
  /// A scale is taken out of a matrix product, which may then overflow.
  bool unscales = false;
  /// Factors that may leave the sum, if they may leave it tiny.
  Value scale;
  /// A byte as a factor cannot take a product much further towards 0.
  bool hasByte = false;
};
} // namespace

static Hazards findHazards(alg::ReduceOp op, alg::FreeIndices &free) {
  if (!isSumOfFloats(op))
    return {};
  SumOfProducts sum(op, free);
  // Products of f16 and of bytes lie far inside the range of f32.
  bool isWide =
      !hasShortRange(sum.operandType) &&
      !(sum.operandType && sum.holdsByte(Left) && sum.holdsByte(Right));

  Hazards found;
  found.hasByte =
      sum.operandType && (sum.holdsByte(Left) || sum.holdsByte(Right));
  bool hasWeight = false;
  // The parts of a split are a mask too, and may lie along a tile's rows.
  bool isSplit =
      op.getIndices().front().getDefiningOp()->hasAttr(alg::kPartsAttr);
  found.leaks =
      sum.operandType && (isSplit || !sum.masks[Left].equals(sum.masks[Right]));
  for (const Factor &factor : sum.factors) {
    hasWeight |= factor.varies && factor.value.getDefiningOp<math::Exp2Op>();
    float size = std::abs(getReal(factor.value).value_or(kInfinity));
    found.unscales |= sum.operandType && factor.place >= Outside && size != 1 &&
                      (isWide || !std::isfinite(size));
  }
  ScalarBuilder b(op);
  Value scale = sum.multiply(b, [](const Factor &factor) {
    return factor.varies ? Value() : factor.value;
  });
  // The largest of a weight that can lose its scale is 1.
  if (scale && isWide && !(hasWeight && !findReductions(op).empty()) &&
      std::abs(getReal(scale).value_or(kInfinity)) > alg::kLargeScale)
    found.scale = scale;
  return found;
}

using HazardMap = DenseMap<Operation *, Hazards>;

/// The factors of `scale` that depend on `index`, and the others.
static std::pair<Value, Value> splitScale(ScalarBuilder &b, Value scale,
                                          Value index, alg::FreeIndices &free,
                                          unsigned depth = 0) {
  constexpr unsigned deepest = 4;
  if (!free.dependsOn(scale, index))
    return {nullptr, scale};
  auto product = scale.getDefiningOp<arith::MulFOp>();
  if (!product || depth == deepest)
    return {scale, nullptr};
  auto left = splitScale(b, product.getLhs(), index, free, depth + 1);
  auto right = splitScale(b, product.getRhs(), index, free, depth + 1);
  Value varying = b.mul(left.first, right.first);
  return {varying, b.mul(left.second, right.second)};
}

/// The largest magnitude of a scale that leaves a sum inside the terms of `op`,
/// or null. Those sums are not tested, since they stand in a loop.
static Value findInnerScale(ScalarBuilder &b, alg::ReduceOp op,
                            const HazardMap &hazards, alg::FreeIndices &free) {
  Value index = op.getIndices().front(), largest;
  // The loop compares only what changes from term to term.
  auto add = [&](Value scale) {
    if (!scale)
      return;
    auto [varying, size] = splitScale(b, scale, index, free);
    size = size ? b.abs(size) : size;
    if (varying)
      size = b.mul(size,
                   b.make<alg::ReduceOp>(alg::ReduceKind::Max, b.abs(varying),
                                         index, op.getMask()));
    largest = largest ? b.make<arith::MaximumFOp>(largest, size) : size;
  };
  SetVector<Value> reached;
  reached.insert(op.getValue());
  for (size_t next = 0; next < reached.size(); ++next) {
    if (!free.dependsOn(reached[next], index))
      continue;
    auto inner = reached[next].getDefiningOp<alg::ReduceOp>();
    if (!inner) {
      reached.insert_range(reached[next].getDefiningOp()->getOperands());
      continue;
    }
    if (Hazards own = hazards.lookup(inner); own.scale && !own.hasByte)
      add(own.scale);
    add(findInnerScale(b, inner, hazards, free));
  }
  return largest;
}

static Value multiply(ScalarBuilder &b, ValueRange factors, Attribute order) {
  auto pair = dyn_cast<ArrayAttr>(order);
  if (!pair)
    return factors[cast<IntegerAttr>(order).getInt()];
  Value left = multiply(b, factors, pair[0]);
  return b.mul(left, multiply(b, factors, pair[1]));
}

/// The written form takes far too long to be tried on every NaN. Only large
/// factors can make the orders differ.
static void keepWrittenOrder(alg::ReorderedOp op) {
  ScalarBuilder b(op);
  Value sum = multiply(b, op.getFactors(), op.getOrder());
  for (Value index : llvm::reverse(op.getIndices()))
    sum = alg::ReduceOp::create(b, alg::ReduceKind::Sum, sum, index, Value());
  alg::FreeIndices free;
  Value written = Copier(free).copy(sum.getDefiningOp<alg::ReduceOp>());
  op.replaceAllUsesWith(
      alg::RedoOp::create(b, op.getFast(), written, op.getScale(),
                          op.getCondition(), nullptr,
                          /*tentative=*/false, /*trusts_nan=*/true)
          .getResult());
}

namespace {
struct KeepWritten : impl::KeepWrittenBase<KeepWritten> {
  void runOnOperation() override {
    if (failed(rewriteFormula(getOperation(), rewrite)))
      signalPassFailure();
  }

  static void rewrite(func::FuncOp func) {
    if (auto all = collect<alg::ReorderedOp>(func); !all.empty()) {
      llvm::for_each(all, keepWrittenOrder);
      eraseDeadOps(func);
    }
    alg::FreeIndices free;
    alg::IndexSet axes = findAxes(func), whole = findWholeIndices(func, free);
    SmallVector<alg::ReduceOp> reductions = collect<alg::ReduceOp>(func);
    HazardMap hazards;
    for (alg::ReduceOp op : reductions)
      hazards[op] = findHazards(op, free);

    SmallVector<Fill> fills;
    for (arith::SelectOp select : collect<arith::SelectOp>(func))
      if (std::optional<Fill> fill = Fill::match(select, free);
          fill && !whole.contains(fill->maximum.getIndices().front()))
        fills.push_back(*fill);

    Copier copier(free, fills);
    SmallVector<alg::RedoOp> redos;
    for (alg::ReduceOp op : reductions) {
      if (op->hasAttr(alg::kPlacingAttr) ||
          alg::isAsWritten(op.getIndices().front()))
        continue;
      // What overflows shows in the outermost reduction, where the test is not
      // in a loop. A leaked NaN could be hidden by then.
      Hazards own = hazards.lookup(op);
      bool isOutermost =
          op.getType().isF32() && llvm::set_is_subset(free.get(op), axes);
      bool isNeeded =
          own.leaks ||
          (isOutermost &&
           (own.unscales ||
            llvm::any_of(findNested(op, free), [&](Operation *inner) {
              return hazards.lookup(inner).unscales;
            })));
      ScalarBuilder b(op);
      Value fails = Mask(op.getMask()).findWrap(b, free, op.getIndices()[0]);
      auto failsIf = [&](Value more) {
        fails = fails ? b.make<arith::OrIOp>(fails, more) : more;
      };
      if (Value scale =
              isOutermost ? findInnerScale(b, op, hazards, free) : nullptr)
        // A NaN hides the others from the maximum.
        failsIf(b.make<arith::CmpFOp>(arith::CmpFPredicate::UGT, scale,
                                      b.real(alg::kLargeScale)));
      for (Fill &fill : fills)
        if (fill.reaches(op) && op != fill.maximum &&
            op.getIndices() == fill.maximum.getIndices())
          failsIf(fill.buildTest(b));
      bool mayBeNeeded = isSumOfFloats(op) &&
                         !whole.contains(op.getIndices().front()) &&
                         !findReductions(op).empty();
      if (!isNeeded && !fails && !mayBeNeeded)
        continue;

      Value written = copier.copy(op);
      b.setInsertionPointAfter(op);
      FloatAttr empty;
      if (op.getKind() != alg::ReduceKind::Sum)
        matchPattern(getIdentity(b, op.getKind(), op.getType()),
                     m_Constant(&empty));
      redos.push_back(alg::RedoOp::create(b, op, written, own.scale, fails,
                                          empty, !isNeeded && !fails,
                                          /*trusts_nan=*/false));
    }
    for (alg::RedoOp redo : redos)
      redo.getFast().replaceAllUsesExcept(redo, redo);
    for (Fill &fill : fills)
      fill.remove();
    cleanUp(func);
  }
};
} // namespace
} // namespace raddle::fuse
