//===- Hoist.cpp - Takes reductions out of a step -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Formula/Stages.h"
#include "Formula/SumOfProducts.h"
#include "Recurrence.h"
#include "llvm/ADT/SetOperations.h"

using namespace mlir;

namespace raddle::fuse {

/// Whether `sum` is short, and far larger than all that it reads, as the scores
/// of attention are.
static bool isCheaperInStep(Expander &b, alg::ReduceOp sum) {
  constexpr double farLarger = 8;
  double largest = 0;
  for (Value input : findInputs(sum.getResult()))
    if (input.getDefiningOp<alg::ReadOp>())
      largest =
          std::max(largest, b.setting.count(b.free.get(input).getArrayRef()));
  return b.setting.count(sum.getIndices()) <= kLongestTile &&
         b.setting.count(b.free.get(sum).getArrayRef()) > farLarger * largest;
}

/// If `index` and others enter `value` only through one computed subscript, as
/// the steps of packed sequences do: that, and the size of its axis.
static std::pair<Value, Attribute> findPosition(Expander &b, Value value,
                                                Value index) {
  for (Value input : findInputs(value))
    if (auto read = input.getDefiningOp<alg::ReadOp>())
      for (auto [subscript, size] :
           llvm::zip_equal(read.getSubscripts(), getShape(read.getTensor()))) {
        if (subscript == index || !b.free.dependsOn(subscript, index))
          continue;
        auto isOnlySubscript = [&](Value part) {
          auto other = part.getDefiningOp<alg::ReadOp>();
          Operation *op = part.getDefiningOp();
          if (!op || !llvm::is_contained(op->getOperands(), subscript))
            return true;
          return other &&
                 llvm::all_of(llvm::zip(other.getSubscripts(),
                                        getShape(other.getTensor())),
                              [&](auto pair) {
                                return std::get<0>(pair) != subscript ||
                                       std::get<1>(pair) == size;
                              });
        };
        if (llvm::all_of(findInputs(value), isOnlySubscript) &&
            llvm::set_intersection(
                b.free.get(Mapper(b, {{subscript, b.integer(0)}})(value)),
                b.free.get(subscript))
                .empty())
          return {subscript, size};
      }
  return {};
}

Value storeForAllSteps(Expander &b, Value value, Value index) {
  Value own, picked;
  if (auto [position, size] = findPosition(b, value, index); position) {
    // One more element stands for all positions that are out of range.
    own = b.index("position", alg::makeSize(alg::SizeOperator::Add, size, 1));
    picked = b.select(b.isInside(position, size), position, b.size(size));
    value = Mapper(b, {{position, own}})(value);
  }
  SmallVector<Value> axes = orderLike(b, b.free.get(value), value);
  auto widening = value.getDefiningOp<arith::ExtFOp>();
  Value tensor = b.tensor(widening ? widening.getIn() : value, axes);
  llvm::replace(axes, own, picked);
  Value element = b.read(tensor, axes);
  return widening ? b.widen(element) : element;
}

void hoistReductions(Expander &b, ArrayRef<Value *> roots, Value index) {
  Mapper hoist(b, [&](Value value) -> Value {
    alg::IndexSet indices = b.free.get(value);
    auto fills = [&](Value input) {
      auto sum = input.getDefiningOp<alg::ReduceOp>();
      return sum && llvm::set_is_subset(indices, b.free.get(sum)) &&
             !isCheaperInStep(b, sum);
    };
    // A gather is far larger than its subscripts.
    Operation *op = value.getDefiningOp();
    if (isa<alg::ReadOp>(op) || isStateful(value) ||
        !canStore(indices.getArrayRef()) ||
        llvm::none_of(findInputs(value), fills))
      return nullptr;
    return storeForAllSteps(b, value, index);
  });
  for (Value *root : roots)
    *root = hoist(*root);
}

} // namespace raddle::fuse
