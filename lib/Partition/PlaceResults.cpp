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

static bool areEqual(Affine x, const Affine &y) {
  return x.add(y, -1).terms.empty() && x.constant == 0;
}

/// What `wanted`, which takes `size` values, is for the element of `source`
/// that `read` takes, in terms of its own axes. It drops those from `unplaced`.
/// Null if they do not tell. If it `isBounded`, no element may lie past `size`.
static Value findPosition(ScalarBuilder &b, const Affine &wanted,
                          Attribute size, bool isBounded, alg::ReadOp read,
                          alg::TensorOp source, alg::IndexSet &unplaced) {
  for (auto [own, subscript] :
       llvm::zip_equal(source.getAxes(), read.getSubscripts()))
    if (getSizeExpr(own) == size && areEqual(Affine(subscript), wanted) &&
        unplaced.remove(own))
      return own;
  for (Value input : findInputs(read.getSubscripts())) {
    auto quotient = input.getDefiningOp<arith::FloorDivSIOp>();
    int64_t members = quotient && areEqual(Affine(quotient.getLhs()), wanted)
                          ? getSmallConstant(quotient.getRhs()).value_or(0)
                          : 0;
    if (members < 2)
      continue;
    Attribute groups = Digits::countGroups(size, members);
    if (isBounded &&
        makeSize(alg::SizeOperator::Multiply, groups, members) != size)
      continue;
    Value group = findPosition(b, Affine(input), groups, isBounded, read,
                               source, unplaced);
    Value member = findPosition(b, Affine(wanted).add(Affine(input), -members),
                                b.getI64IntegerAttr(members),
                                /*isBounded=*/true, read, source, unplaced);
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
    return findPosition(b, Affine(axis), getSizeExpr(axis), /*isBounded=*/false,
                        read, source, unplaced);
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
