//===- SplitIndices.cpp - Finds products behind a quotient ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Writes an index as group * G + member, where that shows a matrix product:
//
// - In a sum whose scales are read at k // G, each group is a product.
// - In a sum of products of integers up to 256 that no byte holds, each group
//   of 256 is exact in f32.
// - An axis of a result is split if that gives it more matrix products, as when
//   one factor is read at h and the other at h // G; or if a reduction needs
//   only one of the digits, or reads along the last. The result is computed
//   over the digits, and `alg-place-results` puts each element in its place.
//
// Numerics change only in that the sums become matrix products.
//
//===----------------------------------------------------------------------===//

#include "Formula/ByteProduct.h"
#include "Formula/Digits.h"
#include "Formula/Stages.h"
#include "Formula/SumOfProducts.h"
#include "raddle/Normalize/Passes.h"

#include <map>

using namespace mlir;

namespace raddle::fuse {
#define GEN_PASS_DEF_SPLITINDICES
#include "raddle/Normalize/Passes.h.inc"

/// Sums `term` in place of the term of `op`, a group at a time. Returns null if
/// a group is no matrix product.
static Value sumByGroups(ScalarBuilder &b, alg::FreeIndices &free,
                         alg::ReduceOp op, Value term, int64_t members) {
  Value index = op.getIndices().front();
  Digits digits(index, members);
  Mask written(op.getMask()), inner, outer;
  if (!digits.isExact)
    written.add(b.less(index, getSize(b, index)));
  for (Value condition : written) {
    condition = digits.apply(b, free, condition);
    (free.dependsOn(condition, digits.member) ? inner : outer).add(condition);
  }
  term = digits.apply(b, free, term);
  auto product =
      alg::ReduceOp::create(b, alg::ReduceKind::Sum, term, digits.member,
                            inner.build(b), op.getOperandTypeAttr());
  if (!hasRowsAndColumns(product, free) ||
      SumOfProducts(product, free).operandType.isF32())
    return {};
  Value total = product;
  if (!op.getType().isF32())
    total = b.make<arith::FPToSIOp>(op.getType(), total);
  return b.make<alg::ReduceOp>(alg::ReduceKind::Sum, total, digits.group,
                               outer.build(b));
}

/// Whether a product's scales are better taken a group at a time. They are not
/// if it could share a sweep with a reduction that it depends on.
static bool hasGroupScales(alg::ReduceOp op, alg::FreeIndices &free) {
  return SumOfProducts(op, free).grain > 0 &&
         llvm::none_of(findInputs(op.getValue()), [&](Value input) {
           auto inner = input.getDefiningOp<alg::ReduceOp>();
           return inner && inner.getIndices() == op.getIndices();
         });
}

static Value splitSum(alg::ReduceOp op) {
  alg::FreeIndices free;
  ScalarBuilder b(op);
  Value term = op.getValue(), index = op.getIndices().front();
  if (op.getKind() != alg::ReduceKind::Sum || ByteProduct::match(op, free) ||
      (isMatrixProduct(op, free) &&
       !SumOfProducts(op, free).operandType.isF32() &&
       !hasGroupScales(op, free)))
    return {};
  if (auto product = term.getDefiningOp<arith::MulIOp>();
      product && llvm::all_of(product->getOperands(), isByte)) {
    Value left = b.make<arith::SIToFPOp>(b.getF32Type(), product.getLhs());
    Value right = b.make<arith::SIToFPOp>(b.getF32Type(), product.getRhs());
    auto fixed = dyn_cast<IntegerAttr>(getSizeExpr(index));
    int64_t size = fixed ? fixed.getInt() : kLongestTile;
    return size < kShortestProduct
               ? Value()
               : sumByGroups(b, free, op, b.mul(left, right),
                             std::min(size, kLongestTile));
  }
  for (int64_t members : findDivisors(term, index, kLongestTile))
    if (term.getType().isF32() && members >= kShortestProduct)
      if (Value total = sumByGroups(b, free, op, term, members))
        return total;
  return {};
}

/// Whether a reduction in `split` has one digit and not the other, or takes the
/// member for a coordinate of its own.
static bool separates(Value split, const Digits &digits,
                      alg::FreeIndices &free) {
  auto hasOnly = [&](Value value, Value digit, Value other) {
    return free.dependsOn(value, digit) && !free.dependsOn(value, other);
  };
  auto readsAlongMember = [&](Value value) {
    auto read = value.getDefiningOp<alg::ReadOp>();
    return read && llvm::any_of(read.getSubscripts(), [&](Value subscript) {
             return hasOnly(subscript, digits.member, digits.group);
           });
  };
  return llvm::any_of(findInputs(split), [&](Value input) {
    return input.getDefiningOp<alg::ReduceOp>() &&
           (hasOnly(input, digits.group, digits.member) ||
            llvm::any_of(findInputs(input), readsAlongMember));
  });
}

/// Reduces over the digits of the index, if a matrix product within the terms
/// has them apart. Otherwise null.
static Value splitAroundProducts(alg::ReduceOp op) {
  alg::FreeIndices free;
  ScalarBuilder b(op);
  Value index = op.getIndices().front();
  if (op.getMask() || hasRowsAndColumns(op, free))
    return {};
  for (int64_t members : findDivisors(op.getValue(), index)) {
    Digits digits(index, members);
    Value term = digits.apply(b, free, op.getValue());
    if (!digits.isExact || members < kShortestProduct ||
        !separates(term, digits, free) || countMatrixProducts(term, free) == 0)
      continue;
    for (Value digit : {digits.member, digits.group})
      term = b.make<alg::ReduceOp>(op.getKind(), term, digit, Value());
    return term;
  }
  return {};
}

/// `known` has the digits that other results took, to share their reductions.
static bool splitAxes(alg::TensorOp result, int64_t stage,
                      std::map<std::pair<void *, int64_t>, Digits> &known) {
  alg::FreeIndices free;
  ScalarBuilder b(result);
  Value value = result.getValue();
  SmallVector<Digits> chosen;
  for (Value axis : llvm::reverse(result.getAxes())) {
    if (result.getAxes().size() + chosen.size() == kMostAxes)
      break;
    const Digits *best = nullptr;
    unsigned most = countMatrixProducts(value, free);
    // A coarser quotient follows from a finer one.
    SmallVector<int64_t> divisors = findDivisors(value, axis);
    llvm::sort(divisors);
    for (int64_t members : divisors) {
      const Digits &digits =
          known.try_emplace({axis.getAsOpaquePointer(), members}, axis, members)
              .first->second;
      Value split = digits.apply(b, free, value);
      unsigned products = countMatrixProducts(split, free);
      if (free.dependsOn(split, digits.member) &&
          (products > most || (!best && separates(split, digits, free))))
        std::tie(best, most) = std::pair(&digits, products);
    }
    if (best) {
      value = best->apply(b, free, value);
      chosen.push_back(*best);
    }
  }
  alg::ReadOp read =
      chosen.empty() ? nullptr
                     : readByDigits(b, free, value, result.getAxes(), chosen);
  if (!read)
    return false;
  setStageNumber(read.getTensor().getDefiningOp<alg::TensorOp>(), stage);
  result.getValueMutable().set(read);
  return true;
}

namespace {
struct SplitIndices : impl::SplitIndicesBase<SplitIndices> {
  void runOnOperation() override {
    if (failed(rewriteFormula(getOperation(), rewrite)))
      signalPassFailure();
  }

  static void rewrite(func::FuncOp func) {
    for (alg::ReduceOp op : collect<alg::ReduceOp>(func))
      if (Value total = splitSum(op))
        op.replaceAllUsesWith(total);
      else if (Value nested = splitAroundProducts(op))
        op.replaceAllUsesWith(nested);
    cleanUp(func);

    std::map<std::pair<void *, int64_t>, Digits> known;
    int64_t stage = getNewStageNumber(func);
    auto results = llvm::filter_to_vector(
        collect<alg::TensorOp>(func),
        [](Operation *tensor) { return !tensor->hasAttr(alg::kStageAttr); });
    size_t all = results.size();
    llvm::erase_if(results, [&](alg::TensorOp result) {
      return splitAxes(result, stage, known);
    });
    // A result for each group can then share a grid with its members.
    for (alg::TensorOp result : results)
      if (results.size() < all && llvm::any_of(known, [&](auto &entry) {
            return llvm::is_contained(
                llvm::map_range(result.getAxes(), getSizeExpr),
                getSizeExpr(entry.second.group));
          }))
        setStageNumber(result, stage);
    cleanUp(func);
  }
};
} // namespace
} // namespace raddle::fuse
