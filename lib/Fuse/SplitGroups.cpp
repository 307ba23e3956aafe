//===- SplitGroups.cpp - Finds the rows that share an operand -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Where one factor is read at h and the other at h // G, each G positions of h
// are the rows of a matrix product, but no index runs over just those. This
// pass computes such a result over a group and a member of it, with
// h = group * G + member, and copies it from there. Numerics change only in
// that the sums become matrix products.
//
//===----------------------------------------------------------------------===//

#include "Stages.h"
#include "SumOfProducts.h"
#include "mlir/IR/Matchers.h"
#include "raddle/Fuse/Passes.h"

using namespace mlir;

namespace raddle::fuse {
#define GEN_PASS_DEF_SPLITGROUPS
#include "raddle/Fuse/Passes.h.inc"

static Attribute countGroups(Builder &b, Attribute size, int64_t members) {
  if (auto fixed = dyn_cast<IntegerAttr>(size))
    return b.getI64IntegerAttr(llvm::divideCeilSigned(fixed.getInt(), members));
  IntegerAttr divisor = b.getI64IntegerAttr(members);
  if (auto parts = dyn_cast<ArrayAttr>(size);
      parts && parts[0] == b.getStringAttr("*") && parts[2] == divisor)
    return parts[1];
  Attribute padded = b.getArrayAttr(
      {b.getStringAttr("+"), size, b.getI64IntegerAttr(members - 1)});
  return b.getArrayAttr({b.getStringAttr("//"), padded, divisor});
}

static void splitGroups(func::FuncOp func, arith::FloorDivSIOp quotient) {
  Value index = quotient.getLhs();
  APInt constant;
  if (!index.getDefiningOp<alg::IndexOp>() ||
      !matchPattern(quotient.getRhs(), m_ConstantInt(&constant)) ||
      constant.sle(1) || constant.sgt(kLongestTile))
    return;
  int64_t members = constant.getSExtValue();

  ScalarBuilder b(index.getDefiningOp());
  Value group =
      alg::IndexOp::create(b, (getName(index) + "_group").str(),
                           countGroups(b, getSizeExpr(index), members));
  Value member = alg::IndexOp::create(b, (getName(index) + "_member").str(),
                                      b.getI64IntegerAttr(members));
  alg::FreeIndices free;
  int64_t stage = getNewStageNumber(func);
  for (Value value : func.front().getTerminator()->getOperands()) {
    auto result = value.getDefiningOp<alg::TensorOp>();
    if (!result || !free.dependsOn(result.getValue(), index))
      continue;
    b.setInsertionPoint(result);
    b.setLoc(result.getLoc());
    auto getFirst = [&](Value of) {
      return b.make<arith::MulIOp>(of, b.integer(members));
    };
    Value split =
        substitute(b, free, result.getValue(),
                   {{index, b.make<arith::AddIOp>(getFirst(group), member)},
                    {quotient, group}});

    SmallVector<Value> axes, subscripts;
    for (Value axis : result.getAxes()) {
      if (axis != index) {
        axes.push_back(axis);
        subscripts.push_back(axis);
        continue;
      }
      Value which = b.make<arith::FloorDivSIOp>(index, b.integer(members));
      axes.append({group, member});
      subscripts.append({which, b.make<arith::SubIOp>(index, getFirst(which))});
    }
    if (!canStore(axes) || countMatrixProducts(split, free) <=
                               countMatrixProducts(result.getValue(), free))
      continue;
    result.getValueMutable().set(b.make<alg::ReadOp>(
        split.getType(), store(b, split, axes, stage), subscripts));
  }
}

namespace {
struct SplitGroups : impl::SplitGroupsBase<SplitGroups> {
  void runOnOperation() override {
    func::FuncOp func = getOperation();
    if (!needsFusion(func))
      return;
    if (failed(checkReductions(func)))
      return signalPassFailure();
    for (arith::FloorDivSIOp quotient : collect<arith::FloorDivSIOp>(func))
      splitGroups(func, quotient);
    cleanUp(func);
  }
};
} // namespace
} // namespace raddle::fuse
