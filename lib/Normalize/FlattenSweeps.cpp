//===- FlattenSweeps.cpp - One index for a sweep over several -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Only the reductions over one index can share a sweep. Where a reduction over
// several depends on others over the same ones, as under a softmax or in a
// variance, they all get one index whose digits those are. Sums are reordered.
//
//===----------------------------------------------------------------------===//

#include "Formula/SumOfProducts.h"
#include "raddle/Normalize/Passes.h"

using namespace mlir;
using enum raddle::alg::SizeOperator;

namespace raddle::fuse {
#define GEN_PASS_DEF_FLATTENSWEEPS
#include "raddle/Normalize/Passes.h.inc"

static constexpr size_t kMostDigits = 4;

/// The reductions over the same indices as `op`, in order, if one of them goes
/// into `op`.
static SmallVector<alg::ReduceOp> findFamily(alg::ReduceOp op) {
  auto isKin = [&](Operation *other) {
    auto reduce = dyn_cast_if_present<alg::ReduceOp>(other);
    return reduce &&
           std::ranges::is_permutation(llvm::to_vector(reduce.getIndices()),
                                       llvm::to_vector(op.getIndices()));
  };
  if (llvm::none_of(findInputs(op.getValue()),
                    [&](Value x) { return isKin(x.getDefiningOp()); }))
    return {};
  return llvm::filter_to_vector(
      collect<alg::ReduceOp>(op->getParentOfType<func::FuncOp>()), isKin);
}

/// The indices as the read with most of them has them in memory.
static SmallVector<Value> orderByMemory(alg::ReduceOp op,
                                        alg::FreeIndices &free) {
  alg::IndexSet best;
  for (Value input : findInputs(op.getValue()))
    if (auto read = input.getDefiningOp<alg::ReadOp>()) {
      alg::IndexSet own;
      for (Value subscript : read.getSubscripts())
        own.insert_range(
            llvm::make_filter_range(free.get(subscript), [&](Value x) {
              return llvm::is_contained(op.getIndices(), x);
            }));
      best = own.size() > best.size() ? own : best;
    }
  best.insert_range(op.getIndices());
  return llvm::to_vector(best);
}

static int64_t getFixedSize(Value index) {
  auto size = dyn_cast<IntegerAttr>(getSizeExpr(index));
  return size && llvm::isUInt<20>(size.getInt()) ? size.getInt() : 0;
}

/// Whether some subscript or comparison has both `digit` and an index of the
/// result.
static bool meetsRow(Value digit, alg::ReduceOp op, alg::FreeIndices &free) {
  alg::IndexSet rows = free.get(op);
  auto hasBoth = [&](Value value) {
    return free.dependsOn(value, digit) && llvm::any_of(rows, [&](Value row) {
             return free.dependsOn(value, row);
           });
  };
  return llvm::any_of(findInputs(op.getOperands()), [&](Value input) {
    auto read = input.getDefiningOp<alg::ReadOp>();
    return read ? llvm::any_of(read.getSubscripts(), hasBoth)
                : input.getDefiningOp<arith::CmpIOp>() && hasBoth(input);
  });
}

/// A block must lie within one position of the slower indices, unless they span
/// a window, which `alg-tile-windows` cuts anew.
static bool canFlatten(ArrayRef<Value> digits, bool isWindow) {
  return digits.size() <= kMostDigits &&
         llvm::all_of(digits.drop_front(), getFixedSize) &&
         (isWindow || getFixedSize(digits.back()) % kShortestProduct == 0);
}

/// `digits` has the slowest first.
static void flatten(ArrayRef<alg::ReduceOp> family, ArrayRef<Value> digits) {
  Attribute size = getSizeExpr(digits.front());
  for (Value digit : digits.drop_front())
    size = makeSize(Multiply, size, getFixedSize(digit));
  auto top = OpBuilder::atBlockBegin(family.front()->getBlock());
  Value flat = alg::IndexOp::create(
      top, digits.back().getLoc(),
      llvm::join(llvm::map_to_vector(digits, getName), ","), size);
  for (alg::ReduceOp op : family) {
    ScalarBuilder b(op);
    alg::FreeIndices free;
    llvm::SmallDenseMap<Value, Value> positions;
    Value rest = flat;
    for (Value digit : llvm::reverse(digits.drop_front())) {
      Value radix = b.integer(getFixedSize(digit)), all = rest;
      rest = b.make<arith::FloorDivSIOp>(all, radix);
      positions[digit] =
          b.make<arith::SubIOp>(all, b.make<arith::MulIOp>(rest, radix));
    }
    positions[digits.front()] = rest;
    op.getValueMutable().set(substitute(b, free, op.getValue(), positions));
    if (op.getMask())
      op.getMaskMutable().assign(substitute(b, free, op.getMask(), positions));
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
    SmallVector<alg::ReduceOp> reductions = collect<alg::ReduceOp>(func);
    for (alg::ReduceOp op : llvm::reverse(reductions)) {
      if (op.getIndices().size() < 2)
        continue;
      alg::FreeIndices free;
      SmallVector<alg::ReduceOp> family = findFamily(op);
      SmallVector<Value> digits = hasRowsAndColumns(op, free)
                                      ? llvm::to_vector(op.getIndices())
                                      : orderByMemory(op, free);
      bool isWindow =
          digits.size() == 2 && llvm::all_of(digits, [&](Value digit) {
            return meetsRow(digit, op, free);
          });
      if (!family.empty() && canFlatten(digits, isWindow)) {
        flatten(family, digits);
        hasFlattened = true;
      }
    }
    if (hasFlattened)
      cleanUp(func);
  }
};
} // namespace
} // namespace raddle::fuse
