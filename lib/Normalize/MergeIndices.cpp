//===- MergeIndices.cpp - One index for nested sums of a product ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A product that is summed over several indices, as a convolution is, becomes
// one over a single index whose digits those are. One loop then takes all of
// its terms. The fastest digit is a run of the longest index, so that a block
// of terms is one box of each factor. Sums are reordered.
//
//===----------------------------------------------------------------------===//

#include "Formula/Setting.h"
#include "Formula/Stages.h"
#include "Formula/SumOfProducts.h"
#include "raddle/Normalize/Passes.h"
#include "llvm/ADT/SetOperations.h"

using namespace mlir;
using enum raddle::alg::SizeOperator;

namespace raddle::fuse {
#define GEN_PASS_DEF_MERGEINDICES
#include "raddle/Normalize/Passes.h.inc"

/// An index that is shorter than this is not padded to a run.
static constexpr double kDenseSize = 12;
/// The least run, which any product can take as a block; and the run of an
/// index whose size is not fixed.
static constexpr int64_t kShortestRun = 32, kUsualRun = 64;

/// Whether `outer` can join the indices of `inner`. What depends on it alone
/// would no longer be applied once to each inner sum.
static bool canMerge(alg::ReduceOp inner, Value outer, alg::FreeIndices &free) {
  Value index = inner.getIndices().front();
  return llvm::none_of(findInputs(inner.getValue()), [&](Value input) {
    Operation *op = input.getDefiningOp();
    return op && free.dependsOn(input, outer) &&
           (isa<alg::ReduceOp>(op) ||
            (isa<FloatType>(input.getType()) && !free.dependsOn(input, index)));
  });
}

/// Sums `term` over one index in place of `indices`, the outermost first.
/// Those in `counts` end there.
static alg::ReduceOp merge(alg::ReduceOp inner, SmallVector<Value> indices,
                           const llvm::SmallDenseMap<Value, Value> &counts,
                           const Setting &setting, ScalarBuilder &b) {
  alg::FreeIndices free;
  auto number = [&](int64_t value) { return b.getI64IntegerAttr(value); };
  auto getCount = [&](Value index) {
    Attribute size = getSizeExpr(index);
    return isa<StringAttr>(size) ? size : makeSize(Max, size, number(0));
  };
  std::string name = llvm::join(llvm::map_to_vector(indices, getName), ",");
  Value longest = indices.back();
  if (setting.getSize(longest) < kDenseSize)
    longest = *llvm::max_element(llvm::reverse(indices), [&](Value x, Value y) {
      return setting.getSize(x) < setting.getSize(y);
    });
  if (counts.contains(longest))
    return {};
  llvm::erase(indices, longest);

  auto fixed = dyn_cast<IntegerAttr>(getCount(longest));
  Type operand = SumOfProducts(inner, free).operandType;
  int64_t shortest = isa_and_present<Float16Type, BFloat16Type>(operand) &&
                             fixed && fixed.getInt() == kShortestProduct
                         ? kShortestProduct
                         : kShortestRun;
  int64_t run =
      setting.getSize(longest) < kDenseSize ? 1
      : !fixed                              ? kUsualRun
               : std::gcd(llvm::divideCeilSigned(fixed.getInt(), shortest) *
                              shortest,
                          kLongestTile);
  Attribute size = makeSize(
      FloorDiv, makeSize(Add, getCount(longest), number(run - 1)), number(run));
  Value end = b.make<alg::SizeOp>(makeSize(Multiply, size, number(run)));
  for (Value index : indices) {
    size = makeSize(Multiply, size, getCount(index));
    end = b.make<arith::MulIOp>(
        end, counts.lookup_or(index, b.make<alg::SizeOp>(getCount(index))));
  }
  auto top = OpBuilder::atBlockBegin(inner->getBlock());
  auto merged = alg::IndexOp::create(top, longest.getLoc(), name,
                                     makeSize(Multiply, size, number(run)));
  if (run > 1)
    merged.setGrain(run);

  Value rest = merged;
  auto takeDigit = [&](Value radix) {
    Value all = rest;
    rest = b.make<arith::FloorDivSIOp>(all, radix);
    return b.make<arith::SubIOp>(all, b.make<arith::MulIOp>(rest, radix));
  };
  // Neighbouring trips then read overlapping parts of a convolution's input.
  Value member = takeDigit(b.integer(run));
  llvm::SmallDenseMap<Value, Value> digits;
  for (Value index : llvm::reverse(indices))
    digits[index] = takeDigit(b.make<arith::MaxSIOp>(
        counts.lookup_or(index, getSize(b, index)), b.integer(1)));
  Value position = digits[longest] = b.make<arith::AddIOp>(
      b.make<arith::MulIOp>(rest, b.integer(run)), member);

  bool isPadded = run > 1 && !(fixed && fixed.getInt() % run == 0);
  Mask mask(counts.empty() ? Value() : b.less(merged, end));
  if (isPadded && !vanishesOutOfRange(inner.getValue(), longest))
    mask.add(b.less(position, getSize(b, longest)));
  auto sum = alg::ReduceOp::create(
      b, alg::ReduceKind::Sum, substitute(b, free, inner.getValue(), digits),
      merged.getResult(), mask.build(b));
  sum.setOperandTypeAttr(inner.getOperandTypeAttr());
  return sum;
}

/// Where a mask of the form `index < end` ends the sum; otherwise null. Every
/// factor will depend on the indices of `end`, so no tile may want to span one.
static Value findEnd(alg::ReduceOp op, alg::FreeIndices &free) {
  auto bound = op.getMask().getDefiningOp<arith::CmpIOp>();
  Value index = op.getIndices().front();
  if (!bound || bound.getPredicate() != arith::CmpIPredicate::slt ||
      bound.getLhs() != index)
    return {};
  Value end = bound.getRhs();
  if (!isShort(index) || !llvm::all_of(free.get(end), isShort))
    return {};
  ScalarBuilder b(bound);
  return b.make<arith::MinSIOp>(b.make<arith::MaxSIOp>(end, b.integer(0)),
                                getSize(b, index));
}

static void mergeIndices(func::FuncOp func, const Setting &setting) {
  auto isPlainSum = [](alg::ReduceOp op) {
    return op && op.getKind() == alg::ReduceKind::Sum;
  };
  SmallVector<alg::ReduceOp> reductions = collect<alg::ReduceOp>(func);
  DenseSet<Operation *> absorbed;
  for (alg::ReduceOp outer : llvm::reverse(reductions)) {
    if (!isPlainSum(outer) || absorbed.contains(outer))
      continue;
    SmallVector<alg::ReduceOp> nest = {outer};
    for (alg::ReduceOp next;
         isPlainSum(
             next = nest.back().getValue().getDefiningOp<alg::ReduceOp>()) &&
         next->hasOneUse();)
      nest.push_back(next);
    auto indices = llvm::map_to_vector(nest, [](alg::ReduceOp op) -> Value {
      return op.getIndices().front();
    });
    alg::FreeIndices free;
    if (nest.size() == 1 ||
        alg::IndexSet(llvm::from_range, indices).size() < nest.size() ||
        !llvm::all_of(indices, [&](Value index) {
          return canMerge(nest.back(), index, free);
        }))
      continue;
    llvm::SmallDenseMap<Value, Value> counts;
    auto hasEnd = [&](alg::ReduceOp op) {
      Value end = isSumOfFloats(op) ? findEnd(op, free) : nullptr;
      counts[op.getIndices().front()] = end;
      return end && llvm::set_is_subset(free.get(end), free.get(outer));
    };
    if (llvm::any_of(nest, [&](alg::ReduceOp op) {
          return op.getMask() && !hasEnd(op);
        }))
      continue;
    ScalarBuilder b(outer);
    b.setLoc(nest.back().getLoc());
    if (alg::ReduceOp sum = merge(nest.back(), indices, counts, setting, b);
        sum && hasRowsAndColumns(sum, free)) {
      outer.replaceAllUsesWith(sum.getResult());
      absorbed.insert_range(nest);
    }
  }
  cleanUp(func);
}

namespace {
struct MergeIndices : impl::MergeIndicesBase<MergeIndices> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(forEachFormula(getOperation(), target, machineFile, typical,
                              mergeIndices)))
      signalPassFailure();
  }
};
} // namespace
} // namespace raddle::fuse
