//===- Residuals.cpp - What a forward pass saves --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Residuals.h"

#include "Formula/Stages.h"
#include "Formula/States.h"
#include "Product.h"
#include "llvm/ADT/SetOperations.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::gradient;

/// Whether the backward pass would look for the terms that equal `reduction`,
/// and might round them otherwise than the forward pass did.
static bool isSought(alg::ReduceOp reduction, Predicate isDifferentiated) {
  if (reduction.getKind() == alg::ReduceKind::Sum ||
      !reduction.getType().isF32())
    return false;
  auto comparesWithTerms = [](Operation *user) {
    return isa<arith::CmpFOp>(user) &&
           llvm::none_of(user->getOperands(), fuse::getReal);
  };
  return (isDifferentiated(reduction) ||
          llvm::any_of(reduction->getUsers(), comparesWithTerms)) &&
         !skipCasts(reduction.getValue()).getDefiningOp<alg::ReadOp>();
}

/// Whether `reduction` is no larger than a result, or has fewer indices than a
/// tensor that it reads. One that reads nothing is as quick to compute again.
static bool isSmall(alg::ReduceOp reduction, ValueRange results,
                    alg::FreeIndices &free) {
  alg::IndexSet indices = free.get(reduction);
  bool reads = false;
  for (Value input : fuse::findInputs(reduction.getResult())) {
    if (!input.getDefiningOp<alg::ReadOp>())
      continue;
    reads = true;
    alg::IndexSet theirs = free.get(input);
    if (indices.size() < theirs.size() && llvm::set_is_subset(indices, theirs))
      return true;
  }
  return reads && llvm::any_of(results, [&](Value result) {
           ValueRange axes = result.getDefiningOp<alg::TensorOp>().getAxes();
           return llvm::set_is_subset(indices,
                                      alg::IndexSet(llvm::from_range, axes));
         });
}

SmallVector<Residual> gradient::findResiduals(func::FuncOp func,
                                              alg::FreeIndices &free,
                                              Predicate isDifferentiated) {
  ValueRange results = func.front().getTerminator()->getOperands();
  DenseSet<Value> inSteps;
  for (auto scan : func.getOps<alg::ScanOp>())
    inSteps.insert_range(fuse::findDependents(func, scan.getStates()));
  SmallVector<Residual> residuals;
  for (auto reduction : func.getOps<alg::ReduceOp>()) {
    SmallVector<Value> axes =
        fuse::orderAxes(func, free.get(reduction).getArrayRef());
    if (!inSteps.contains(reduction) && !reduction.getType().isF64() &&
        fuse::canStore(axes) && isSmall(reduction, results, free) &&
        !isSought(reduction, isDifferentiated))
      residuals.push_back({reduction, axes});
  }
  return residuals;
}
