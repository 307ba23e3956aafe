//===- ShrinkStates.cpp - Takes axes off a state --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Formula/Mask.h"
#include "Formula/Stages.h"
#include "Linear.h"
#include "Simplify.h"
#include "llvm/ADT/SetOperations.h"

using namespace mlir;

namespace raddle::fuse {

/// A read of `scan` at its own indices, of the same kind as `like`.
static Value readLike(Expander &b, alg::ScanOp scan, const ScanRead &like) {
  return b.read(scan.getResult(like.kind), scan.getNext(0).getAxes().drop_front(
                                               like.kind == ScanRead::Final));
}

/// The step, if it takes a real state to a multiple of it plus a term, and has
/// no reset.
static std::optional<Line> findPlainStep(Expander &b,
                                         const Recurrence &recurrence) {
  std::optional<Line> step = Line::findStep(b, recurrence);
  return step && step->kind == alg::ReduceKind::Sum &&
                 step->scale.getType().isF32() &&
                 matchPattern(step->keeps, m_One())
             ? step
             : std::nullopt;
}

bool factorStart(Expander &b, alg::ScanOp scan) {
  Recurrence recurrence = ScanImporter(b, scan).recurrence;
  const Recurrence::State &state = recurrence.states.front();
  std::optional<Line> step = findPlainStep(b, recurrence);
  if (!step || (step->term && !isZero(step->term)))
    return false;
  auto axes = llvm::filter_to_vector(state.getAxes(), [&](Value axis) {
    return b.free.dependsOn(step->scale, axis);
  });
  if (axes.size() == state.getAxes().size())
    return false;
  alg::ScanOp product =
      makeScan(b, recurrence.index, axes, b.real(1), recurrence.reverse,
               [&](Value old) { return b.mul(old, step->scale); });
  for (ScanRead read : findReads(scan))
    read.replaceWith(b, b.mul(state.init, readLike(b, product, read)));
  return true;
}

namespace {
/// A product, parted into the factors that depend on an index and the others.
struct Parted {
  Parted(Expander &b, Value value, Value index) : b(b), index(index) {
    visit(value);
  }

  void visit(Value value) {
    Operation *op = value.getDefiningOp();
    if (!b.free.dependsOn(value, index)) {
      outside = b.mul(outside, value);
    } else if (isa<arith::MulFOp>(op)) {
      llvm::for_each(op->getOperands(), [&](Value x) { visit(x); });
    } else if (isa<arith::NegFOp>(op)) {
      outside = b.mul(outside, b.real(-1));
      visit(op->getOperand(0));
    } else if (auto select = dyn_cast<arith::SelectOp>(op);
               isMasking(op) &&
               !b.free.dependsOn(select.getCondition(), index)) {
      visit(mask.liftFrom(b, select, isZero));
    } else {
      inside = b.mul(inside, value);
    }
  }

  /// `x` in place of the factors that depend on the index.
  Value with(Value x) const {
    return mask.apply(b, b.mul(x, outside), b.real(0));
  }
  Value sum(Value weights) const {
    return with(b.reduce(alg::ReduceKind::Sum, b.mul(weights, inside), index));
  }

  Expander &b;
  Value index, inside, outside;
  Mask mask;
};
} // namespace

bool carryReadout(Expander &b, alg::ScanOp scan) {
  if (!isExpanded(scan, b.free))
    return false;
  Recurrence recurrence = ScanImporter(b, scan).recurrence;
  const Recurrence::State &state = recurrence.states.front();
  std::optional<Line> step = findPlainStep(b, recurrence);
  if (!step || !step->term)
    return false;
  alg::IndexSet axes(llvm::from_range, state.getAxes());
  for (ScanRead read : findReads(scan)) {
    if (read.kind == ScanRead::Final ||
        !llvm::all_of(llvm::zip(read.op.getSubscripts(), read.getAxes()),
                      [&](auto pair) {
                        auto [subscript, axis] = pair;
                        return subscript == axis ||
                               !b.free.dependsOn(state.old, axis);
                      }) ||
        !read.isRenaming())
      continue;
    for (alg::ReduceOp sum : collect<alg::ReduceOp>(b.func)) {
      Value e = sum.getIndices().front();
      if (!isSumOfFloats(sum) || sum->use_empty() ||
          sum.getIndices().size() != 1 || !axes.contains(e) ||
          b.free.dependsOn(step->scale, e))
        continue;
      std::optional<Line> line = Line::find(
          b, Mask(sum.getMask()).apply(b, sum.getValue(), b.real(0)), read.op);
      if (!line || !line->scale)
        continue;
      Parted weights(b, line->scale, e), written(b, step->term, e);
      if (!weights.inside || !written.inside ||
          !llvm::set_is_subset(b.free.get(weights.inside), axes) ||
          b.free.dependsOn(line->keeps, e))
        continue;

      axes.remove(e);
      alg::ScanOp own = makeScan(
          b, recurrence.index, axes.getArrayRef(),
          isZero(state.init) ? state.init
                             : b.reduce(alg::ReduceKind::Sum,
                                        b.mul(weights.inside, state.init), e),
          recurrence.reverse, [&](Value old) {
            return b.add(b.mul(old, step->scale), written.sum(weights.inside));
          });
      Value total = b.select(line->keeps, weights.with(readLike(b, own, read)),
                             b.real(0));
      if (line->term && !isZero(line->term))
        total = b.add(total, Parted(b, line->term, e).sum(nullptr));
      sum.replaceAllUsesWith(total);
      return true;
    }
  }
  return false;
}

} // namespace raddle::fuse
