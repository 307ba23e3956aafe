//===- InlineTensors.cpp - Leave one flat formula -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Rejects a function that is not a formula, and replaces each read of an
// `alg.tensor` by the tensor's value at those subscripts. Afterwards only
// arguments and stored tensors are read, and every index is defined at the top.
// Numerics do not change.
//
//===----------------------------------------------------------------------===//

#include "Formula/Inline.h"
#include "Formula/Rounding.h"
#include "Formula/Stages.h"
#include "Formula/SumOfProducts.h"
#include "raddle/Import/Input.h"
#include "raddle/Normalize/Passes.h"
#include "llvm/ADT/SetOperations.h"

using namespace mlir;

namespace raddle::fuse {
#define GEN_PASS_DEF_INLINETENSORS
#include "raddle/Normalize/Passes.h.inc"

/// Whether `value` is, but for a scale, a long sum of products of which one
/// factor comes from a product.
static bool chainsProducts(Value value, alg::FreeIndices &free) {
  return llvm::any_of(findInputs(value), [&](Value input) {
    auto sum = input.getDefiningOp<alg::ReduceOp>();
    if (!sum || sum.getIndices().size() > 1 ||
        !llvm::set_is_subset(free.get(value), free.get(sum)))
      return false;
    auto fixed = dyn_cast<IntegerAttr>(getSizeExpr(sum.getIndices().front()));
    return (!fixed || fixed.getInt() > kLongestTile) &&
           hasRowsAndColumns(sum, free) && countMatrixProducts(sum, free) > 1;
  });
}

/// Stores the chains of products that are only added up a few at a time, as a
/// group's heads are. Inside that sum they would have no sweep of their own.
static void keepSummedTensors(func::FuncOp func) {
  alg::FreeIndices free;
  auto isShortSum = [](Operation *user) {
    auto sum = dyn_cast<alg::ReduceOp>(user);
    return sum && llvm::all_of(sum.getIndices(), [](Value index) {
             auto fixed = dyn_cast<IntegerAttr>(getSizeExpr(index));
             return fixed && fixed.getInt() <= kLongestTile;
           });
  };
  for (auto tensor : func.getOps<alg::TensorOp>())
    if (llvm::all_of(tensor->getUsers(),
                     [&](Operation *user) {
                       return isa<alg::ReadOp>(user) &&
                              llvm::all_of(user->getUsers(), isShortSum);
                     }) &&
        canStore(tensor.getAxes()) && chainsProducts(tensor.getValue(), free))
      // With one number they share their indices, and so can share a kernel.
      setStageNumber(tensor, 0);
}

/// Stores a softmax of sums that is read at a computed position.
static void keepPickedWeights(func::FuncOp func) {
  alg::FreeIndices free;
  for (auto read : func.getOps<alg::ReadOp>()) {
    auto tensor = read.getTensor().getDefiningOp<alg::TensorOp>();
    if (!tensor || !canStore(tensor.getAxes()))
      continue;
    for (auto [axis, subscript] :
         llvm::zip_equal(tensor.getAxes(), read.getSubscripts()))
      if (!subscript.getDefiningOp<alg::IndexOp>() &&
          meetsOwnExtreme(tensor.getValue(), axis, free))
        setStageNumber(tensor, 0);
  }
}

namespace {
struct InlineTensors : impl::InlineTensorsBase<InlineTensors> {
  void runOnOperation() override {
    func::FuncOp func = getOperation();
    if (!needsFusion(func))
      return;
    if (failed(checkFormula(func)))
      return signalPassFailure();
    cleanUp(func);
    keepSummedTensors(func);
    auto isFree = [](Value tensor) {
      return !tensor.getDefiningOp()->hasAttr(alg::kStageAttr);
    };
    // First those that would hide a softmax from `keepPickedWeights`.
    DenseSet<Value> picked = findGatheredTensors(func);
    if (failed(inlineReads(func, [&](Value tensor) {
          return isFree(tensor) && !picked.contains(tensor);
        })))
      return signalPassFailure();
    cleanUp(func);
    keepPickedWeights(func);
    if (failed(inlineReads(func, isFree)))
      return signalPassFailure();
    // These have served, and would keep equal reads apart.
    for (auto read : func.getOps<alg::ReadOp>())
      read->removeAttr(alg::kInRangeAttr);
    SmallVector<alg::IndexOp> indices = collect<alg::IndexOp>(func);
    for (alg::IndexOp index : llvm::reverse(indices))
      index->moveBefore(&func.front(), func.front().begin());
    cleanUp(func);
    if (failed(checkLimits(func, limits::formula)))
      signalPassFailure();
  }
};
} // namespace
} // namespace raddle::fuse
