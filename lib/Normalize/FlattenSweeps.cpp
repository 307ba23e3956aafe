//===- FlattenSweeps.cpp - One index for a softmax over several -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Only the reductions over one index can share a sweep. Where a matrix product
// over several depends on other reductions over the same ones, as under a
// softmax, they all get one index whose digits those are. Sums are reordered.
//
//===----------------------------------------------------------------------===//

#include "Formula/SumOfProducts.h"
#include "raddle/Normalize/Passes.h"

using namespace mlir;
using enum raddle::alg::SizeOperator;

namespace raddle::fuse {
#define GEN_PASS_DEF_FLATTENSWEEPS
#include "raddle/Normalize/Passes.h.inc"

/// The reductions over the same indices that go into `product`, and itself, in
/// order.
static SmallVector<alg::ReduceOp> findFamily(alg::ReduceOp product) {
  SmallVector<alg::ReduceOp> family;
  for (Value input : findInputs(product.getResult()))
    if (auto other = input.getDefiningOp<alg::ReduceOp>();
        other &&
        std::ranges::is_permutation(llvm::to_vector(other.getIndices()),
                                    llvm::to_vector(product.getIndices())))
      family.push_back(other);
  llvm::sort(family,
             [](Operation *x, Operation *y) { return x->isBeforeInBlock(y); });
  return family;
}

static void flatten(ArrayRef<alg::ReduceOp> family, Value slow, Value fast,
                    int64_t members) {
  auto top = OpBuilder::atBlockBegin(family.front()->getBlock());
  Value flat = alg::IndexOp::create(
      top, fast.getLoc(), (getName(slow) + "," + getName(fast)).str(),
      makeSize(Multiply, getSizeExpr(slow), members));
  for (alg::ReduceOp op : family) {
    ScalarBuilder b(op);
    alg::FreeIndices free;
    Value high = b.make<arith::FloorDivSIOp>(flat, b.integer(members));
    Value low = b.make<arith::SubIOp>(
        flat, b.make<arith::MulIOp>(high, b.integer(members)));
    auto apply = [&](Value x) {
      return substitute(b, free, x, {{slow, high}, {fast, low}});
    };
    op.getValueMutable().set(apply(op.getValue()));
    if (op.getMask())
      op.getMaskMutable().assign(apply(op.getMask()));
    op.getIndicesMutable().assign(flat);
  }
}

namespace {
struct FlattenSweeps : impl::FlattenSweepsBase<FlattenSweeps> {
  void runOnOperation() override {
    func::FuncOp func = getOperation();
    if (!needsFusion(func))
      return;
    bool hasFlattened = false;
    for (alg::ReduceOp op : collect<alg::ReduceOp>(func)) {
      alg::FreeIndices free;
      if (op.getIndices().size() != 2 || !hasRowsAndColumns(op, free))
        continue;
      // A block must lie within one position of the slow index.
      Value slow = op.getIndices()[0], fast = op.getIndices()[1];
      auto members = dyn_cast<IntegerAttr>(getSizeExpr(fast));
      SmallVector<alg::ReduceOp> family = findFamily(op);
      if (family.size() > 1 && members && members.getInt() > 0 &&
          members.getInt() % kShortestProduct == 0) {
        flatten(family, slow, fast, members.getInt());
        hasFlattened = true;
      }
    }
    if (hasFlattened)
      cleanUp(func);
  }
};
} // namespace
} // namespace raddle::fuse
