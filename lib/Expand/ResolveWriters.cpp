//===- ResolveWriters.cpp - Updates that need no order --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Leaves two kinds of update: a `set` that is `unique`, and one that combines
// integers, which comes out the same in any order. Any other first elects the
// last writer of each element, or reduces all of them.
//
//===----------------------------------------------------------------------===//

#include "Formula/Stages.h"
#include "Formula/Writers.h"
#include "Grouping.h"
#include "raddle/Expand/Passes.h"

using namespace mlir;

namespace raddle::fuse {
#define GEN_PASS_DEF_RESOLVEWRITERS
#include "raddle/Expand/Passes.h.inc"

/// So few elements each look at all writers, who would otherwise queue for
/// them.
static constexpr double kFewKeys = 64;

/// Whether `tensor` is an argument that may be written, or an update of one.
static bool isInPlace(Value tensor) {
  while (auto update = tensor.getDefiningOp<alg::UpdateOp>())
    tensor = update.getBase();
  auto argument = dyn_cast<BlockArgument>(tensor);
  return argument &&
         cast<func::FuncOp>(argument.getOwner()->getParentOp())
             .getArgAttr(argument.getArgNumber(), alg::kInPlaceAttr);
}

/// The element at `subscripts`, once it has been `brought` something.
static Value combineWithBase(Expander &b, alg::UpdateOp update,
                             alg::ReduceKind kind, ValueRange subscripts,
                             Value brought) {
  Value old = b.widen(b.read(update.getBase(), subscripts));
  return b.convert(combine(b, kind, old, brought),
                   update.getType().getElementType());
}

/// The writers that differ only in indices which the subscripts lack are
/// reduced first.
static Value combineAtomically(Expander &b, alg::UpdateOp update,
                               const Writers &writers) {
  SmallVector<Value> placed, absent;
  for (Value index : update.getIndices())
    (llvm::any_of(update.getSubscripts(),
                  [&](Value x) { return b.free.dependsOn(x, index); })
         ? placed
         : absent)
        .push_back(index);
  Value term = writers.getTerm(b), mask = update.getMask();
  if (!absent.empty()) {
    Value any = b.reduce(alg::ReduceKind::Max, b.integer(1), absent, mask);
    term = b.reduce(writers.getReduction(), term, absent, mask);
    mask = b.less(b.integer(0), any);
  }
  return alg::UpdateOp::create(b, update.getKind(), term, update.getBase(),
                               update.getSubscripts(), placed, mask,
                               /*unique=*/false);
}

/// The first writer of each element reduces all, so the others are not touched.
static Value reduceByGroups(Expander &b, alg::UpdateOp update,
                            const Writers &writers) {
  Grouping grouping(b, {writers.keys, writers.keySizes, update.getMask()},
                    writers.rivals, /*isAskedForAll=*/false);
  Value position = b.index("position", grouping.terms.size),
        group = grouping.getGroup(position);
  Value isFirst = b.both(b.less(group, b.size(grouping.count)),
                         b.equal(grouping.findRun(group).first, position));
  Value term =
      b.storeReductions(writers.getTerm(b), writers.rivals, [](Value x) {
        return bool(x.getDefiningOp<arith::ExtFOp>());
      });
  Value brought = grouping.reduce(writers.getReduction(), term,
                                  b.select(isFirst, group, b.integer(-1)));

  SmallVector<Value> axes = b.indices(writers.keySizes), over = {position};
  Replacements digits =
      Flattened(b, axes).getDigits(b, b.select(isFirst, group, b.integer(-1)));
  SmallVector<Value> subscripts;
  const Value *axis = axes.begin();
  for (auto [number, subscript] : llvm::enumerate(update.getSubscripts()))
    subscripts.push_back(writers.isSlice(number) ? over.emplace_back(subscript)
                                                 : digits.at(*axis++));
  return b.scatter(
      combineWithBase(b, update, writers.getReduction(), subscripts, brought),
      update.getBase(), subscripts, over);
}

static double countKeys(Expander &b, const Writers &writers) {
  return b.setting.countElements(b.getArrayAttr(writers.keySizes));
}

static Value resolve(Expander &b, alg::UpdateOp update) {
  Writers writers(update, b.free);
  bool sets = update.getKind() == alg::UpdateKind::Set;
  OperandRange subscripts = update.getSubscripts();
  auto scatter = [&](Value value, Value mask) {
    return b.scatter(value, update.getBase(), subscripts, update.getIndices(),
                     mask);
  };
  if (subscripts.empty())
    return writers.buildAsReduction(b);
  // An empty base has nothing to combine with.
  if (writers.areUnique() &&
      (sets || !update.getBase().getDefiningOp<alg::EmptyOp>()))
    return scatter(sets ? update.getValue()
                        : combineWithBase(b, update, writers.getReduction(),
                                          subscripts, writers.getTerm(b)),
                   update.getMask());

  if (sets) {
    // The election and the store must see the same keys.
    for (OpOperand &operand : update->getOpOperands())
      if (llvm::is_contained(writers.keys, operand.get()) ||
          operand.get() == update.getMask())
        operand.set(b.pin(operand.get()));
    b.free = {};
    Writers pinned(update, b.free);
    Value election =
        pinned.elect(b, /*isWhole=*/countKeys(b, pinned) <= kFewKeys);
    return scatter(update.getValue(),
                   b.both(update.getMask(), pinned.wins(b, election)));
  }

  Type element = update.getType().getElementType();
  double keys = countKeys(b, writers);
  if ((element.isInteger(32) || element.isInteger(64)) && keys > kFewKeys)
    return combineAtomically(b, update, writers);
  return isInPlace(update.getBase()) && !writers.keys.empty() &&
                 b.setting.count(writers.rivals) < keys
             ? reduceByGroups(b, update, writers)
             : writers.buildAsReduction(b);
}

static LogicalResult resolveWriters(Expander &b) {
  if (b.func.getOps<alg::UpdateOp>().empty())
    return success();
  cleanUp(b.func);
  // A set comes first, since its election is made of the other kinds.
  for (bool sets : {true, false}) {
    for (alg::UpdateOp update : collect<alg::UpdateOp>(b.func))
      if (sets == (update.getKind() == alg::UpdateKind::Set)) {
        b.startAt(update);
        update.replaceAllUsesWith(resolve(b, update));
      }
    cleanUp(b.func);
  }
  return success();
}

namespace {
struct ResolveWriters : impl::ResolveWritersBase<ResolveWriters> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(expandFormulas(getOperation(), target, machineFile, typical,
                              resolveWriters)))
      signalPassFailure();
  }
};
} // namespace
} // namespace raddle::fuse
