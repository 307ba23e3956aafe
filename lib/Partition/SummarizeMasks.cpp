//===- SummarizeMasks.cpp - Bounds on the data of a mask ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A mask such as `label[i] == label[j]` reads data at every position of a long
// sweep, and every tile would have to look at all of it to find its blocks. An
// earlier stage stores the least and the greatest of each run instead; or
// of each square, if the data differs from row to row.
//
//===----------------------------------------------------------------------===//

#include "Formula/Digits.h"
#include "Formula/Mask.h"
#include "Formula/Setting.h"
#include "Formula/Stages.h"
#include "raddle/Partition/Passes.h"

using namespace mlir;

namespace raddle::fuse {
#define GEN_PASS_DEF_SUMMARIZEMASKS
#include "raddle/Partition/Passes.h.inc"

static constexpr int64_t kRun = 64;
/// Among so many positions, a tile first finds its place by longer runs.
static constexpr int64_t kLongRun = 1024, kManyPositions = 16 * kLongRun;
/// A shorter sweep has too few blocks to skip any.
static constexpr double kLeastPositions = 256;
/// The results of a usual tile, and the positions that it reads at a time.
static constexpr double kTileResults = 128 * 128, kBatch = 32;
/// How often the sweep must use each element of a mask with rows, to be worth
/// another pass over it.
static constexpr double kLeastUses = 128;

/// The least and greatest of `read` over each `run` of the `summed` indices,
/// from tensors of `stage`.
static std::array<Value, 2> summarize(ScalarBuilder &b, alg::ReadOp read,
                                      ValueRange summed, int64_t run,
                                      int64_t stage) {
  alg::FreeIndices free;
  int64_t members = summed.size() == 1 ? run : run * run;
  Value member =
      alg::IndexOp::create(b, "member", b.getI64IntegerAttr(members));
  Value radix = b.integer(run);
  SmallVector<Value> digits = {member};
  if (summed.size() > 1)
    digits = {b.remainder(member, run), b.quotient(member, run)};

  llvm::SmallDenseMap<Value, Value> positions;
  SmallVector<Value> axes, subscripts;
  Mask exists;
  Value count = b.integer(1);
  for (Value index : SetVector<Value>(llvm::from_range, read.getSubscripts())) {
    bool isSummed = llvm::is_contained(summed, index);
    // No two stages share an index.
    Value axis = axes.emplace_back(alg::IndexOp::create(
        b, getName(index),
        isSummed ? Digits::countGroups(getSizeExpr(index), run)
                 : getSizeExpr(index)));
    subscripts.push_back(isSummed ? b.make<arith::FloorDivSIOp>(index, radix)
                                  : index);
    positions[index] = axis;
    if (!isSummed)
      continue;
    Value first = b.make<arith::MulIOp>(axis, radix), size = getSize(b, index);
    positions[index] = b.make<arith::AddIOp>(first, digits.pop_back_val());
    exists.add(b.less(positions[index], size));
    count = b.make<arith::MulIOp>(
        count,
        b.make<arith::MinSIOp>(b.make<arith::SubIOp>(size, first), radix));
  }

  Value own = substitute(b, free, read, positions);
  auto reduce = [&](alg::ReduceKind kind, Value term) {
    return b.make<alg::ReduceOp>(kind, term, member, Value());
  };
  auto keep = [&](Value bound) {
    alg::TensorOp tensor = store(b, bound, axes, stage);
    tensor->setAttr(alg::kSummaryAttr, b.getUnitAttr());
    return b.make<alg::ReadOp>(read.getType(), tensor, subscripts);
  };
  if (read.getType().isInteger(1)) {
    // One count gives both.
    exists.add(own);
    Value set = b.make<arith::FPToSIOp>(
        b.getI64Type(),
        reduce(alg::ReduceKind::Sum, exists.apply(b, b.real(1), b.real(0))));
    return {keep(b.make<arith::CmpIOp>(arith::CmpIPredicate::eq, set, count)),
            keep(b.less(b.integer(0), set))};
  }
  auto orElse = [&](int64_t identity) {
    return b.make<arith::SelectOp>(exists.build(b), own, b.integer(identity));
  };
  return {keep(reduce(alg::ReduceKind::Min, orElse(INT64_MAX))),
          keep(reduce(alg::ReduceKind::Max, orElse(INT64_MIN)))};
}

/// Those of `indices` that only one factor of some product has.
static SmallVector<Value> findRows(alg::SweepOp sweep,
                                   const alg::IndexSet &indices,
                                   alg::FreeIndices &free) {
  return llvm::filter_to_vector(indices, [&](Value index) {
    return llvm::any_of(sweep.getOps<alg::ContractOp>(),
                        [&](alg::ContractOp product) {
                          return free.dependsOn(product.getLhs(), index) !=
                                 free.dependsOn(product.getRhs(), index);
                        });
  });
}

/// Whether tiles that read a whole row of data for themselves would wait longer
/// than a launch or two takes.
static bool isWorthLaunch(Value index, const alg::IndexSet &outer,
                          const Setting &setting) {
  const Machine &machine = setting.machine;
  double waves = std::ceil(setting.count(outer.getArrayRef()) / kTileResults /
                           static_cast<double>(machine.multiprocessors));
  return setting.getSize(index) >= kLeastPositions &&
         waves * setting.getSize(index) / kBatch *
                 static_cast<double>(machine.latencies.loadMin) >
             2 * static_cast<double>(machine.latencies.launch);
}

static void summarizeMasks(func::FuncOp func, const Setting &setting) {
  DenseMap<std::pair<Value, Value>, Value> bounded;
  for (alg::SweepOp sweep : collect<alg::SweepOp>(func)) {
    Value index = sweep.getIndex();
    alg::FreeIndices free;
    alg::IndexSet outer;
    for (Value result : sweep.getResults())
      outer.set_union(free.get(result));
    // A tile has rows and columns.
    if (!sweep.getMask() || findRows(sweep, outer, free).size() < 2 ||
        !isWorthLaunch(index, outer, setting))
      continue;

    ScalarBuilder b(sweep);
    llvm::SmallDenseMap<Value, Value> replacements;
    for (Value input : findInputs(sweep.getMask())) {
      auto read = input.getDefiningOp<alg::ReadOp>();
      if (!read || !read.getType().isInteger() ||
          !llvm::is_contained(read.getSubscripts(), index) ||
          !llvm::all_of(
              read.getSubscripts(),
              [](Value x) { return x.getDefiningOp<alg::IndexOp>(); }) ||
          !canStore(read.getSubscripts()))
        continue;
      alg::IndexSet own = free.get(read), others = outer;
      others.set_subtract(own);
      own.remove(index);
      SmallVector<Value> summed = findRows(sweep, own, free);
      if (summed.size() > 1 ||
          (!summed.empty() && setting.count(others.getArrayRef()) < kLeastUses))
        continue;
      summed.push_back(index);
      Value &known = bounded[{read, summed.front()}];
      auto bound = [&](Value value, int64_t run) {
        auto [least, greatest] =
            summarize(b, read, summed, run, getNewStageNumber(func));
        return alg::BoundedOp::create(b, value, least, greatest);
      };
      if (!known) {
        known = bound(read, kRun);
        if (summed.size() == 1 && setting.getSize(index) >= kManyPositions)
          known = bound(known, kLongRun);
      }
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
