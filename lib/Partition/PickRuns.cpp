//===- PickRuns.cpp - One term of a sum over runs -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// In a sum over b under `start[b] <= i < start[b + 1]`, each i has one term if
// the starts are sorted. Where that term holds reductions, which could have no
// sweep inside the sum, an earlier stage finds its b and the sum goes. A row
// that has several terms is redone as written.
//
//===----------------------------------------------------------------------===//

#include "Formula/Canonical.h"
#include "Formula/Rounding.h"
#include "Formula/Stages.h"
#include "Formula/SumOfProducts.h"
#include "PlainProgram.h"
#include "raddle/Partition/Passes.h"

using namespace mlir;

namespace raddle::fuse {
#define GEN_PASS_DEF_PICKRUNS
#include "raddle/Partition/Passes.h.inc"

/// Whether one condition ends where another begins for the next position.
static bool keepsAdjacentRuns(alg::ReduceOp sum, alg::FreeIndices &free) {
  ScalarBuilder b(sum);
  Value index = sum.getIndices().front();
  Value next = b.make<arith::AddIOp>(index, b.integer(1));
  Mask mask(sum.getMask());
  return llvm::any_of(mask, [&](Value begins) {
    std::optional<Affine> later =
        free.dependsOn(begins, index)
            ? getExcess(substitute(b, free, begins, {{index, next}}))
            : std::nullopt;
    return later && llvm::any_of(mask, [&](Value ends) {
             std::optional<Affine> both = getExcess(ends);
             return both && both->add(*later).terms.empty() &&
                    both->constant == 1;
           });
  });
}

static bool holdsLongReduction(Value term, Value index,
                               alg::FreeIndices &free) {
  return llvm::any_of(findInputs(term), [&](Value input) {
    auto inner = input.getDefiningOp<alg::ReduceOp>();
    return inner && free.dependsOn(inner, index) &&
           !isShort(inner.getIndices().front());
  });
}

/// Null if the sum is best left as it is.
static Value pickRun(alg::ReduceOp sum, alg::FreeIndices &free) {
  Value index = sum.getIndices().front(), term = sum.getValue();
  if (!isSumOfFloats(sum) || !sum.getMask() ||
      !holdsLongReduction(term, index, free) || !keepsAdjacentRuns(sum, free) ||
      meetsOwnExtreme(term, index, free))
    return {};
  alg::IndexSet axes = free.get(sum.getMask());
  axes.remove(index);
  if (!canStore(axes.getArrayRef()))
    return {};

  ScalarBuilder b(sum);
  auto find = [&](alg::ReduceKind kind) {
    return b.make<alg::ReduceOp>(kind, index, index, sum.getMask());
  };
  Value first = find(alg::ReduceKind::Min), last = find(alg::ReduceKind::Max);
  // If each row picks a whole matrix, sweeping them keeps the tensor cores.
  if (countMatrixProducts(substitute(b, free, term, {{index, first}}), free) <
      countMatrixProducts(term, free))
    return {};
  int64_t stage = getNewStageNumber(sum->getParentOfType<func::FuncOp>());
  auto keep = [&](Value value) {
    alg::TensorOp tensor = store(b, value, axes.getArrayRef(), stage);
    return b.make<alg::ReadOp>(value.getType(), tensor, tensor.getAxes());
  };
  Value hasSeveral = keep(b.less(first, last));
  // With no term, the position is out of range.
  first = keep(b.make<arith::MinSIOp>(first, getSize(b, index)));
  Value only = b.select(b.less(first, getSize(b, index)),
                        substitute(b, free, term, {{index, first}}), b.real(0));
  Value written = b.select(sum.getMask(), term, b.real(0));
  Value one = b.real(1);
  return alg::ReorderedOp::create(b, only, one, hasSeveral,
                                  ValueRange{written, one}, index,
                                  b.getI64ArrayAttr({0, 1}));
}

static void pickRuns(func::FuncOp func, const Setting &setting) {
  bool hasPicked = false;
  for (alg::ReduceOp sum : collect<alg::ReduceOp>(func)) {
    alg::FreeIndices free;
    if (Value picked = pickRun(sum, free)) {
      sum.replaceAllUsesWith(picked);
      hasPicked = true;
    }
  }
  cleanUp(func);
  if (hasPicked)
    deriveTypicalData(func, setting);
}

namespace {
struct PickRuns : impl::PickRunsBase<PickRuns> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(forEachFormula(getOperation(), target, machineFile, typical,
                              pickRuns)))
      signalPassFailure();
  }
};
} // namespace
} // namespace raddle::fuse
