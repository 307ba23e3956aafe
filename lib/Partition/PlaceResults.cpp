//===- PlaceResults.cpp - Writes digits straight into a result ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A result that only copies a tensor over the digits of its axes needs no
// kernel of its own. The tensor's stage writes each element where it belongs.
//
//===----------------------------------------------------------------------===//

#include "Formula/Affine.h"
#include "Formula/Digits.h"
#include "Formula/Stages.h"
#include "raddle/Partition/Passes.h"

using namespace mlir;

namespace raddle::fuse {
#define GEN_PASS_DEF_PLACERESULTS
#include "raddle/Partition/Passes.h.inc"

/// Where the element of `source` that `read` takes lies along `axis`, in terms
/// of its own axes. It drops those from `unplaced`. Null if they do not tell.
static Value findPosition(ScalarBuilder &b, Value axis, alg::ReadOp read,
                          alg::TensorOp source, alg::IndexSet &unplaced) {
  auto take = [&](Attribute size, Predicate matches) -> Value {
    for (auto [own, subscript] :
         llvm::zip_equal(source.getAxes(), read.getSubscripts()))
      if (getSizeExpr(own) == size && matches(subscript) &&
          unplaced.remove(own))
        return own;
    return {};
  };
  if (Value own = take(getSizeExpr(axis), [&](Value x) { return x == axis; }))
    return own;
  for (Value subscript : read.getSubscripts()) {
    auto quotient = subscript.getDefiningOp<arith::FloorDivSIOp>();
    int64_t members = quotient && quotient.getLhs() == axis
                          ? getSmallConstant(quotient.getRhs()).value_or(0)
                          : 0;
    if (members < 2)
      continue;
    Value group = take(Digits::countGroups(getSizeExpr(axis), members),
                       [&](Value x) { return x == subscript; });
    Value member = take(b.getI64IntegerAttr(members), [&](Value x) {
      Affine rest =
          Affine(x).add(Affine(axis), -1).add(Affine(subscript), members);
      return rest.terms.empty() && rest.constant == 0;
    });
    if (group && member)
      return b.make<arith::AddIOp>(
          b.make<arith::MulIOp>(group, quotient.getRhs()), member);
  }
  return {};
}

static bool place(alg::TensorOp result) {
  auto read = result.getValue().getDefiningOp<alg::ReadOp>();
  auto source =
      read ? read.getTensor().getDefiningOp<alg::TensorOp>() : nullptr;
  if (!source || !source->hasOneUse() || !read->hasOneUse() ||
      source.getAxes().size() <= result.getAxes().size() ||
      source->getDiscardableAttrDictionary().size() > 1 ||
      result->getDiscardableAttrDictionary().size() > 1)
    return false;
  ScalarBuilder b(result);
  alg::IndexSet unplaced(llvm::from_range, source.getAxes());
  auto positions = llvm::map_to_vector(result.getAxes(), [&](Value axis) {
    return findPosition(b, axis, read, source, unplaced);
  });
  if (!unplaced.empty() || llvm::is_contained(positions, Value()))
    return false;
  for (auto [axis, position] :
       llvm::zip_equal(result.getAxesMutable(), positions)) {
    if (position.getDefiningOp<alg::IndexOp>()) {
      axis.set(position);
      continue;
    }
    auto placed =
        alg::IndexOp::create(b, getName(axis.get()), getSizeExpr(axis.get()));
    placed.getAtMutable().assign(position);
    axis.set(placed);
  }
  result.getValueMutable().set(source.getValue());
  setStageNumber(result, getStageNumber(source));
  read.erase();
  source.erase();
  return true;
}

namespace {
struct PlaceResults : impl::PlaceResultsBase<PlaceResults> {
  void runOnOperation() override {
    func::FuncOp func = getOperation();
    if (func.isExternal() || func->hasAttr(alg::kFusedAttr))
      return;
    bool hasPlaced = false;
    for (Value result : func.front().getTerminator()->getOperands())
      if (auto tensor = result.getDefiningOp<alg::TensorOp>())
        hasPlaced |= place(tensor);
    if (hasPlaced)
      eraseDeadOps(func);
  }
};
} // namespace
} // namespace raddle::fuse
