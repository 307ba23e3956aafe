//===- FoldUnitIndices.cpp - Puts 0 for each index of size 1 --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
#include "Formula/Stages.h"
#include "raddle/Normalize/Passes.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace raddle::fuse {
#define GEN_PASS_DEF_FOLDUNITINDICES
#include "raddle/Normalize/Passes.h.inc"

/// Whether `use` says what a tensor or a reduction ranges over.
static bool binds(OpOperand &use) {
  OperandRange bound = alg::getBoundIndices(use.getOwner());
  return !bound.empty() &&
         use.getOperandNumber() - bound.getBeginOperandIndex() < bound.size();
}

static bool isUnit(Value index) {
  auto size = dyn_cast<IntegerAttr>(getSizeExpr(index));
  return size && size.getInt() == 1;
}

/// Its reads then only rename it.
static void dropUnitAxes(alg::TensorOp tensor) {
  for (size_t axis : llvm::reverse(llvm::seq(tensor.getAxes().size()))) {
    if (!isUnit(tensor.getAxes()[axis]) ||
        !llvm::all_of(tensor->getUsers(), [&](Operation *user) {
          auto read = dyn_cast<alg::ReadOp>(user);
          return read && matchPattern(read.getSubscripts()[axis], m_Zero());
        }))
      continue;
    for (Operation *user : llvm::to_vector(tensor->getUsers()))
      cast<alg::ReadOp>(user).getSubscriptsMutable().erase(axis);
    tensor.getAxesMutable().erase(axis);
    RankedTensorType type =
        RankedTensorType::Builder(tensor.getType()).dropDim(axis);
    tensor.getResult().setType(type);
  }
}

namespace {
struct FoldUnitIndices : impl::FoldUnitIndicesBase<FoldUnitIndices> {
  void runOnOperation() override {
    func::FuncOp func = getOperation();
    if (!isAsWritten(func))
      return;
    auto units =
        llvm::filter_to_vector(collect<alg::IndexOp>(func), [](alg::IndexOp x) {
          return isUnit(x) && !x.getAt();
        });
    if (units.empty())
      return;
    for (alg::IndexOp index : units)
      index.getResult().replaceUsesWithIf(ScalarBuilder(index).integer(0),
                                          std::not_fn(binds));
    for (alg::UpdateOp update : func.getOps<alg::UpdateOp>())
      update.getIndicesMutable().assign(
          llvm::filter_to_vector(update.getIndices(), std::not_fn(isUnit)));
    eraseDeadOps(func);
    llvm::for_each(func.getOps<alg::TensorOp>(), dropUnitAxes);
  }
};
} // namespace
} // namespace raddle::fuse
