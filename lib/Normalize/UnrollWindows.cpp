//===- UnrollWindows.cpp - Writes out the terms of short windows ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// In a loop over a few taps, each trip reads its own shifted tile. Written out,
// the taps share aligned reads, and a thread has all of them in flight. Sums
// keep their order.
//
//===----------------------------------------------------------------------===//

#include "Formula/Affine.h"
#include "Formula/SumOfProducts.h"
#include "raddle/Normalize/Passes.h"

using namespace mlir;

namespace raddle::fuse {
#define GEN_PASS_DEF_UNROLLWINDOWS
#include "raddle/Normalize/Passes.h.inc"

/// The most reads that one reduction may become.
static constexpr int64_t kMostReads = 18;

/// Whether `index` moves a subscript of `read` along with one of `rows`.
static bool isTap(Value index, alg::ReadOp read, const alg::IndexSet &rows) {
  return llvm::any_of(read.getSubscripts(), [&](Value subscript) {
    Affine sum(subscript);
    return sum.getFactor(index) != 0 &&
           llvm::any_of(rows, [&](Value row) { return sum.getFactor(row); });
  });
}

/// Null for a reduction that is best left as it is.
static Value unroll(alg::ReduceOp op, alg::FreeIndices &free) {
  Value index = op.getIndices().front();
  auto taps = dyn_cast<IntegerAttr>(getSizeExpr(index));
  if (!taps || taps.getInt() < 1 || taps.getInt() > kMostReads ||
      op.getOperandType())
    return {};
  alg::IndexSet rows = free.get(op);
  int64_t reads = 0;
  bool isWindow = false;
  for (Value input : findInputs(op->getOperands())) {
    Operation *own = input.getDefiningOp();
    if (!own || !free.dependsOn(input, index))
      continue;
    if (!alg::getBoundIndices(own).empty())
      return {};
    if (auto read = dyn_cast<alg::ReadOp>(own)) {
      reads += taps.getInt();
      isWindow |= isTap(index, read, rows);
    }
  }
  if (!isWindow || reads > kMostReads || hasRowsAndColumns(op, free))
    return {};

  ScalarBuilder b(op);
  Value term =
      Mask(op.getMask())
          .apply(b, op.getValue(), getIdentity(b, op.getKind(), op.getType()));
  Value total;
  for (int64_t tap : llvm::seq(taps.getInt())) {
    Value next = substitute(b, free, term, {{index, b.integer(tap)}});
    total = total ? combine(b, op.getKind(), total, next) : next;
  }
  return total;
}

namespace {
struct UnrollWindows : impl::UnrollWindowsBase<UnrollWindows> {
  void runOnOperation() override {
    if (failed(rewriteFormula(getOperation(), rewrite)))
      signalPassFailure();
  }

  static void rewrite(func::FuncOp func) {
    for (alg::ReduceOp op : collect<alg::ReduceOp>(func))
      if (alg::FreeIndices free; Value total = unroll(op, free))
        op.replaceAllUsesWith(total);
    cleanUp(func);
  }
};
} // namespace
} // namespace raddle::fuse
