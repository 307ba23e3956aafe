//===- Writers.cpp - Who writes each element of an update -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Writers.h"
#include "Affine.h"
#include "IntegerRange.h"
#include "Mask.h"
#include "Stages.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

Writers::Writers(alg::UpdateOp update, alg::FreeIndices &free)
    : rivals(update.getIndices()), update(update), free(free),
      shape(getShape(update.getBase())) {
  SmallVector<Value> place = update.getSubscripts();
  if (update.getMask())
    place.push_back(update.getMask());
  for (auto [subscript, size] :
       llvm::zip_equal(update.getSubscripts(), shape)) {
    auto needsIt = [&](Value other) {
      return free.dependsOn(other, subscript);
    };
    bool isSlice = llvm::is_contained(rivals, subscript) &&
                   llvm::count_if(place, needsIt) == 1;
    slices.push_back(isSlice);
    if (isSlice) {
      llvm::erase(rivals, subscript);
      continue;
    }
    keys.push_back(subscript);
    keySizes.push_back(size);
  }
}

/// Whether `sum` tells each of the `unknown` atoms, as a number does its
/// digits.
static bool tellsDigits(const Affine &sum, SmallVector<Value> unknown) {
  auto getWeight = [&](Value atom) { return std::abs(sum.getFactor(atom)); };
  if (unknown.size() == 1 && getWeight(unknown.front()) == 1)
    return true;
  if (!sum.getRange())
    return false;
  llvm::sort(unknown,
             [&](Value x, Value y) { return getWeight(x) < getWeight(y); });
  __int128 spanned = 0;
  for (Value atom : unknown) {
    if (getWeight(atom) <= spanned)
      return false;
    auto [least, most] = findRange(atom);
    spanned += (__int128{most} - least) * getWeight(atom);
  }
  return true;
}

bool Writers::areUnique() const {
  auto isUsed = [&](Value index) {
    return llvm::any_of(
               keys, [&](Value key) { return free.dependsOn(key, index); }) ||
           (update.getMask() && free.dependsOn(update.getMask(), index));
  };
  // A store cannot range over an index that its place lacks.
  if (!llvm::all_of(rivals, isUsed))
    return false;
  if (update.getUnique())
    return true;

  // What an element's position tells of its writer.
  DenseSet<Value> told;
  auto isTold = [&](Value atom) {
    return told.contains(atom) ||
           llvm::all_of(free.get(atom),
                        [&](Value index) { return told.contains(index); });
  };
  for (size_t before = -1; std::exchange(before, told.size()) != told.size();)
    for (Value key : keys) {
      Affine sum(key);
      auto unknown = llvm::filter_to_vector(llvm::make_first_range(sum.terms),
                                            std::not_fn(isTold));
      if (tellsDigits(sum, unknown))
        told.insert_range(unknown);
    }
  return llvm::all_of(rivals, isTold);
}

Value Writers::isKept(ProgramBuilder &b) const {
  Value kept = b.both(b.boolean(true), update.getMask());
  for (auto [subscript, size] : llvm::zip_equal(update.getSubscripts(), shape))
    kept = b.both(kept, b.isInside(subscript, size));
  return kept;
}

Value Writers::elect(ProgramBuilder &b, bool isWhole) const {
  auto offer = [&](alg::UpdateKind kind, Value number, Value base) -> Value {
    return alg::UpdateOp::create(b, kind, number, base, keys, rivals,
                                 update.getMask(), /*unique=*/false);
  };
  Value none = b.integer(-1);
  Value start = isWhole ? b.filled(keySizes, none)
                        : offer(alg::UpdateKind::Min, none,
                                b.empty(keySizes, b.getI64Type()));
  return offer(alg::UpdateKind::Max, Flattened(b, rivals).getNumber(b), start);
}

Value Writers::wins(ProgramBuilder &b, Value election) const {
  return b.equal(b.read(election, keys), Flattened(b, rivals).getNumber(b));
}

Value Writers::reach(ProgramBuilder &b, Value election, ValueRange axes) const {
  SmallVector<Value> place;
  Value inSlices;
  for (auto [axis, index, subscript] :
       llvm::enumerate(axes, update.getSubscripts()))
    if (isSlice(axis))
      inSlices = b.both(inSlices, b.isInside(index, getSizeExpr(subscript)));
    else
      place.push_back(index);
  return b.both(b.less(b.integer(-1), b.read(election, place)), inSlices);
}

alg::ReduceKind Writers::getReduction() const {
  alg::UpdateKind kind = update.getKind();
  return kind == alg::UpdateKind::Add   ? alg::ReduceKind::Sum
         : kind == alg::UpdateKind::Max ? alg::ReduceKind::Max
                                        : alg::ReduceKind::Min;
}

Value Writers::getTerm(ProgramBuilder &b) const {
  Type element = update.getType().getElementType();
  return isa<FloatType>(element) || update.getKind() == alg::UpdateKind::Add
             ? update.getValue()
             : b.widen(b.convert(update.getValue(), element));
}

Value Writers::buildAsReduction(ProgramBuilder &b) const {
  SmallVector<Value> axes = b.indices(shape.getValue());
  Replacements atAxes;
  Mask meets, kept(update.getMask());
  Value inSlices;
  for (auto [axis, index, subscript] :
       llvm::enumerate(axes, update.getSubscripts()))
    if (!isSlice(axis)) {
      meets.add(b.equal(subscript, index));
    } else if (getSizeExpr(subscript) == shape[axis]) {
      index = subscript;
    } else {
      atAxes[subscript] = index;
      inSlices = b.both(inSlices, b.less(index, getSize(b, subscript)));
    }
  kept.set_union(meets);
  kept.add(inSlices);
  Type element = update.getType().getElementType();
  Value old = b.read(update.getBase(), axes);

  if (update.getKind() == alg::UpdateKind::Set) {
    Flattened order(b, rivals);
    Value last = b.reduce(alg::ReduceKind::Max, order.getNumber(b), rivals,
                          kept.build(b));
    atAxes.insert_range(order.getDigits(b, last));
    Value value = substitute(b, free, update.getValue(), atAxes);
    return b.tensor(b.convert(b.select(b.less(last, b.integer(0)), b.widen(old),
                                       b.widen(value)),
                              element),
                    axes, element);
  }

  Value term = substitute(b, free, getTerm(b), atAxes);
  // As a factor too, the condition makes a matrix product, which rounds nothing
  // here.
  if (auto exact = term.getDefiningOp<arith::ExtFOp>();
      exact && update.getKind() == alg::UpdateKind::Add && !meets.empty())
    term = b.mul(term, b.make<arith::UIToFPOp>(b.getF32Type(), meets.build(b)));
  Value brought = b.reduce(getReduction(), term, rivals, kept.build(b));
  return b.tensor(
      b.convert(combine(b, getReduction(), b.widen(old), brought), element),
      axes, element);
}
