//===- SummarizeMasks.cpp - Bounds on the data of a mask ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A mask such as `label[i] == label[j]` reads data at every position of a long
// sweep, and every tile would have to look at all of it to find its blocks. An
// earlier stage stores the least and the greatest of each run instead.
//
//===----------------------------------------------------------------------===//

#include "Formula/Digits.h"
#include "Formula/Setting.h"
#include "Formula/Stages.h"
#include "raddle/Partition/Passes.h"

using namespace mlir;

namespace raddle::fuse {
#define GEN_PASS_DEF_SUMMARIZEMASKS
#include "raddle/Partition/Passes.h.inc"

static constexpr int64_t kRun = 64;
/// The positions of a sweep, and the rows that share the data, from which
/// a summary is worth its launch.
static constexpr double kLeastPositions = 1024, kLeastRows = 512;

/// `read` with its bounds, from tensors of `stage`.
static Value summarize(ScalarBuilder &b, alg::ReadOp read, Value index,
                       int64_t stage, SmallVector<Value> axes,
                       llvm::SmallDenseMap<Value, Value> &renamed) {
  alg::FreeIndices free;
  SmallVector<Value> subscripts = axes;
  for (Value &axis : axes)
    axis = renamed.lookup_or(axis, axis);
  Digits runs(index, kRun);
  // Past the end a read gives 0, which would widen the last run's bounds.
  Value last = b.make<arith::SubIOp>(getSize(b, index), b.integer(1));
  renamed[index] = b.make<arith::MinSIOp>(runs.getPosition(b), last);
  Value own = substitute(b, free, read, renamed);
  axes.push_back(runs.group);
  subscripts.push_back(runs.getQuotient(b));
  bool isBool = read.getType().isInteger(1);
  auto bound = [&](alg::ReduceKind kind) -> Value {
    Value extreme = b.make<alg::ReduceOp>(
        kind, isBool ? b.make<arith::ExtUIOp>(b.getI64Type(), own) : own,
        runs.member, Value());
    if (isBool)
      extreme = b.less(b.integer(0), extreme);
    alg::TensorOp tensor = store(b, extreme, axes, stage);
    tensor->setAttr(alg::kSummaryAttr, b.getUnitAttr());
    return b.make<alg::ReadOp>(read.getType(), tensor, subscripts);
  };
  Value least = bound(alg::ReduceKind::Min);
  return alg::BoundedOp::create(b, read, least, bound(alg::ReduceKind::Max));
}

static void summarizeMasks(func::FuncOp func, const Setting &setting) {
  DenseMap<Value, Value> bounded;
  for (alg::SweepOp sweep : collect<alg::SweepOp>(func)) {
    Value index = sweep.getIndex();
    if (!sweep.getMask() || sweep.getOps<alg::ContractOp>().empty() ||
        setting.getSize(index) < kLeastPositions)
      continue;
    alg::FreeIndices free;
    alg::IndexSet outer;
    for (Value result : sweep.getResults())
      outer.set_union(free.get(result));
    ScalarBuilder b(sweep);
    llvm::SmallDenseMap<Value, Value> replacements;
    for (Value input : findInputs(sweep.getMask())) {
      auto read = input.getDefiningOp<alg::ReadOp>();
      if (!read || !read.getType().isInteger() ||
          !llvm::is_contained(read.getSubscripts(), index) ||
          !llvm::all_of(read.getSubscripts(), [](Value x) {
            return x.getDefiningOp<alg::IndexOp>();
          }))
        continue;
      alg::IndexSet own = free.get(read), others = outer;
      others.set_subtract(own);
      own.remove(index);
      // A mask with data for each row has no runs worth storing.
      bool isShared = llvm::any_of(
          others, [&](Value x) { return setting.getSize(x) >= kLeastRows; });
      if (!isShared || !canStore(read.getSubscripts()))
        continue;
      // No two stages share an index.
      llvm::SmallDenseMap<Value, Value> renamed;
      for (Value other : own)
        renamed[other] =
            alg::IndexOp::create(b, getName(other), getSizeExpr(other));
      Value &known = bounded[read];
      if (!known)
        known = summarize(b, read, index, getNewStageNumber(func),
                          llvm::to_vector(own), renamed);
      replacements[read] = known;
    }
    if (!replacements.empty())
      sweep.getMaskMutable().assign(replace(b, sweep.getMask(), replacements));
  }
}

namespace {
struct SummarizeMasks : impl::SummarizeMasksBase<SummarizeMasks> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Setting> setting =
        loadSetting(&getContext(), target, machineFile, *typical);
    if (failed(setting))
      return signalPassFailure();
    for (auto func : getOperation().getOps<func::FuncOp>())
      if (!func.isExternal() && !func->hasAttr(alg::kFusedAttr))
        summarizeMasks(func, *setting);
  }
};
} // namespace
} // namespace raddle::fuse
