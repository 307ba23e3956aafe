//===- ScatterSums.cpp - Sums whose terms each have one place -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A sum over t that is masked by f(t) == v visits every term for each v. Here
// each term is visited once, and added to position f(t) of a total.
//
//===----------------------------------------------------------------------===//

#include "Formula/Formula.h"
#include "Formula/Mask.h"
#include "Formula/Nest.h"
#include "Formula/Stages.h"
#include "Unordered.h"
#include "llvm/ADT/SetOperations.h"

using namespace mlir;

namespace raddle::fuse {

namespace {
/// A condition `position == axis`.
struct Pick {
  Value condition, position, axis;
};
} // namespace

/// One tile spans a shorter axis, and blocks would queue for its few totals.
static std::optional<Pick> findPick(const Nest &nest, alg::FreeIndices &free,
                                    const Setting &setting) {
  for (Value condition : nest.mask) {
    auto equal = condition.getDefiningOp<arith::CmpIOp>();
    if (!equal || equal.getPredicate() != arith::CmpIPredicate::eq)
      continue;
    for (unsigned side : {0, 1}) {
      Value axis = equal.getOperand(side),
            position = equal.getOperand(1 - side);
      if (free.get(nest.outermost->getResult(0)).contains(axis) &&
          !free.dependsOn(position, axis) &&
          setting.getSize(axis) > kLongestTile &&
          !llvm::set_intersection(free.get(position), nest.indices).empty())
        return Pick{condition, position, axis};
    }
  }
  return std::nullopt;
}

static void scatter(func::FuncOp func, const Nest &nest, Pick pick,
                    alg::FreeIndices &free) {
  alg::ReduceOp sum = nest.outermost;
  report(sum, "unordered",
         "each term is added at its own " + getName(pick.axis) +
             ", in no fixed order");
  ScalarBuilder b(sum);
  SmallVector<Value> axes = orderAxes(func, free.get(sum).getArrayRef());
  // The new stage has indices of its own, since none of them is swept there.
  llvm::SmallDenseMap<Value, Value> fresh;
  for (Value index : llvm::concat<const Value>(axes, nest.indices))
    fresh[index] = b.clone(*index.getDefiningOp())->getResult(0);
  auto atPosition = [&](Value value) {
    value = substitute(b, free, value, {{pick.axis, pick.position}});
    return substitute(b, free, value, fresh);
  };

  Mask others;
  for (Value condition : nest.mask.without(Mask(pick.condition)))
    others.add(atPosition(condition));
  Value position = others.apply(b, atPosition(pick.position), b.integer(-1));
  Value picked = b.makeUnfolded<arith::CmpIOp>(arith::CmpIPredicate::eq,
                                               position, fresh.at(pick.axis));
  Value total = b.select(picked, atPosition(nest.term), b.real(0));
  for (Value index : llvm::reverse(nest.indices))
    total = b.make<alg::ReduceOp>(alg::ReduceKind::Sum, total, fresh.at(index));
  alg::TensorOp stored = storeUnordered(
      b, total,
      llvm::map_to_vector(axes, [&](Value axis) { return fresh.at(axis); }),
      getNewStageNumber(func));
  sum.replaceAllUsesWith(b.make<alg::ReadOp>(b.getF32Type(), stored, axes));
}

void scatterSums(func::FuncOp func, const Setting &setting) {
  for (const Stage &stage : getStages(func)) {
    if (stage.front()->hasAttr(alg::kChunksAttr))
      continue;
    for (Value input : findStageInputs(stage)) {
      alg::FreeIndices free;
      auto sum = input.getDefiningOp<alg::ReduceOp>();
      if (!isSumOfFloats(sum) ||
          !llvm::set_is_subset(free.get(sum), getAxes(stage)) ||
          !canStore(free.get(sum).getArrayRef()))
        continue;
      Nest nest(sum);
      std::optional<Pick> pick = findPick(nest, free, setting);
      // The total may be as large as a result, and no larger.
      if (pick && llvm::any_of(stage, [&](alg::TensorOp tensor) {
            return findInputs(tensor.getValue()).contains(sum) &&
                   llvm::set_is_subset(
                       free.get(sum),
                       alg::IndexSet(llvm::from_range, tensor.getAxes()));
          }))
        scatter(func, nest, *pick, free);
    }
  }
}

} // namespace raddle::fuse
