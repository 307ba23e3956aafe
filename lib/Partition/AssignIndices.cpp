//===- AssignIndices.cpp - One index for each loop ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The name of a bound index means nothing, so this pass names each by the loop
// that it will be. In a stage, results share their axes of one size, and
// reductions share an index if they have one size and one depth of nesting.
// No two stages share an index. Numerics do not change.
//
//===----------------------------------------------------------------------===//

#include "Formula/Stages.h"
#include "Formula/SumOfProducts.h"
#include "raddle/Limits.h"
#include "raddle/Partition/Passes.h"
#include "llvm/ADT/SetOperations.h"

#include <map>

using namespace mlir;

namespace raddle::fuse {
#define GEN_PASS_DEF_ASSIGNINDICES
#include "raddle/Partition/Passes.h.inc"

/// Of the indices of a written form, which shares no loop.
static constexpr unsigned kWrittenDepth = 1 << 16;

namespace {
class Renamer {
public:
  Renamer(const Stage &stage, alg::FreeIndices &free)
      : stage(stage), free(free), b(stage.front()) {}

  /// Each depth of nesting has its own copy of all that lies within it. Once
  /// those are too many, what `run` returns is of no use.
  bool isPastLimit() const {
    return done.size() > 2 * limits::formula.operations ||
           reductions > 4 * limits::formula.reductions;
  }

  /// The new operands of each tensor.
  SmallVector<SmallVector<Value>> run() {
    findNestedIndices();
    Stage byRank = stage;
    llvm::stable_sort(byRank, [](alg::TensorOp x, alg::TensorOp y) {
      return x.getAxes().size() > y.getAxes().size();
    });
    DenseMap<Operation *, Names> names;
    for (alg::TensorOp tensor : byRank)
      names[tensor] = nameAxes(tensor);

    return llvm::map_to_vector(stage, [&](alg::TensorOp tensor) {
      b.setInsertionPoint(tensor);
      return llvm::to_vector_of<Value>(
          llvm::map_range(tensor->getOperands(),
                          [&](Value x) { return rename(x, names[tensor]); }));
    });
  }

private:
  using Names = llvm::SmallDenseMap<Value, Value, 8>;

  void findNestedIndices() {
    alg::IndexSet written;
    SmallVector<Value> values;
    for (alg::TensorOp tensor : stage) {
      written.insert_range(tensor.getAxes());
      values.push_back(tensor.getValue());
    }
    for (Value value : findInputs(values))
      if (auto reduce = value.getDefiningOp<alg::ReduceOp>();
          reduce && !llvm::set_is_subset(free.get(reduce), written))
        nested.insert_range(reduce.getIndices());
  }

  Value makeIndex(Value like, unsigned depth) {
    auto top = OpBuilder::atBlockBegin(stage.front()->getBlock());
    Value index = top.clone(*like.getDefiningOp())->getResult(0);
    depths[index] = depth;
    return index;
  }

  Names nameAxes(alg::TensorOp tensor) {
    Names names;
    DenseSet<Value> taken;
    for (Value axis : tensor.getAxes())
      if (Value known = axisOf.lookup(axis);
          known && taken.insert(known).second)
        names[axis] = known;
    for (Value axis : tensor.getAxes()) {
      if (names.contains(axis))
        continue;
      Value *alike = llvm::find_if(axes, [&](Value other) {
        return !taken.contains(other) &&
               getSizeExpr(other) == getSizeExpr(axis);
      });
      Value name =
          alike != axes.end() ? *alike : axes.emplace_back(makeIndex(axis, 0));
      taken.insert(name);
      axisOf.try_emplace(axis, name);
      names[axis] = name;
    }
    return names;
  }

  /// An index is deeper than all that are free in its reduction, so it captures
  /// none. Axes have depth 0, and swept indices 1.
  Value nameBound(alg::ReduceOp reduce, ArrayRef<Value> outer) {
    Value index = reduce.getIndices().front();
    unsigned depth = 1;
    for (Value other : outer)
      depth = std::max(depth, depths.lookup(other) + 1);

    // A tile spans a short index, so what the tile holds anyway is reduced
    // there, and not fetched again by a sweep.
    auto fixed = dyn_cast<IntegerAttr>(getSizeExpr(index));
    if (depth == 1 && fixed && fixed.getInt() <= kLongestTile) {
      Value axis = axisOf.lookup(index);
      if (axis && !llvm::is_contained(outer, axis) &&
          !isMatrixProduct(reduce, free) && !hasRowsAndColumns(reduce, free))
        return axis;
      if (nested.contains(index))
        depth = 2;
    }
    Value &name = bound[{getSizeExpr(index), depth}];
    if (!name)
      name = makeIndex(index, depth);
    return name;
  }

  Value rename(Value value, const Names &names) {
    Operation *op = value.getDefiningOp();
    if (isa_and_present<alg::IndexOp>(op))
      return names.lookup(value);
    if (!op || op->getNumOperands() == 0 || isa<alg::TensorOp>(op) ||
        isPastLimit())
      return value;
    SmallVector<Value> outer;
    SmallVector<const void *> key = {op};
    for (Value index : free.get(value))
      key.push_back(
          outer.emplace_back(names.lookup(index)).getAsOpaquePointer());
    Value &renamed = done[key];
    if (renamed)
      return renamed;

    Names inner = names;
    if (auto reduce = dyn_cast<alg::ReduceOp>(op)) {
      inner[reduce.getIndices().front()] = nameBound(reduce, outer);
      ++reductions;
    }
    if (auto reordered = dyn_cast<alg::ReorderedOp>(op))
      for (Value index : reordered.getIndices())
        inner[index] = makeIndex(index, kWrittenDepth);
    return renamed = b.remake(
               op, llvm::map_to_vector(op->getOperands(), [&](Value x) {
                 return rename(x, inner);
               }));
  }

  Stage stage;
  alg::FreeIndices &free;
  ScalarBuilder b;
  /// The old indices that are reduced inside another reduction.
  DenseSet<Value> nested;
  SmallVector<Value> axes;
  Names axisOf;
  size_t reductions = 0;
  DenseMap<Value, unsigned> depths;
  DenseMap<std::pair<Attribute, unsigned>, Value> bound;
  std::map<SmallVector<const void *>, Value> done;
};

struct AssignIndices : impl::AssignIndicesBase<AssignIndices> {
  void runOnOperation() override {
    if (failed(rewriteFormula(getOperation(),
                              [&](func::FuncOp func) { rewrite(func); })))
      signalPassFailure();
  }

  void rewrite(func::FuncOp func) {
    for (const Stage &stage : getStages(func)) {
      alg::FreeIndices free;
      Renamer renamer(stage, free);
      SmallVector<SmallVector<Value>> renamed = renamer.run();
      if (renamer.isPastLimit()) {
        emitError(stage.back()->getLoc(),
                  "the reductions behind this tensor are nested too deeply for "
                  "one formula");
        return signalPassFailure();
      }
      for (auto [tensor, operands] : llvm::zip_equal(stage, renamed))
        tensor->setOperands(operands);
    }
    cleanUp(func);
  }
};

} // namespace
} // namespace raddle::fuse
