//===- Prepare.cpp - Chunks' matrices, ahead of the steps -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The products of a chunk that need no state can be made for all chunks at
// once, by an earlier kernel. That costs memory traffic, and saves the steps
// time and registers. Nor are they then repeated for each tile of the state.
//
//===----------------------------------------------------------------------===//

#include "Formula/Stages.h"
#include "Formula/SumOfProducts.h"
#include "Methods.h"

using namespace mlir;

namespace raddle::fuse {
namespace {

class Preparer {
public:
  Preparer(Expander &b, Chunked &form, Value row, Value kept)
      : b(b), form(form), row(row), kept(kept) {}

  double run(StageWriter &writer) {
    Mapper find(b, [&](Value x) { return isEarly(x) ? add(x), x : Value(); });
    for (Value *root : form.fast.getRoots())
      find(*root);
    if (early.outputs.empty() || isMostlyUnused())
      return HUGE_VAL;
    // With more to a block, ptxas would hoist and spill their constant
    // matrices.
    Chunks groups(b, form.fast, /*length=*/1, "group");
    early.index = groups.addMember("in_group", /*isWhole=*/false);
    Mapper inGroup =
        moveTo(b, form.fast.index, groups.getPosition(early.index));
    for (Recurrence::Output &output : early.outputs)
      output = groups.spread(output, early.index, inGroup);
    Lowered stored = writer.write({.fast = early, .columns = form.columns},
                                  /*outcome=*/"", /*detail=*/"");
    if (!stored)
      return HUGE_VAL;
    Mapper read(b);
    for (auto &[value, place] : places)
      read.set(value, b.read(stored.tensors[place.output], place.subscripts));
    for (Value *root : form.fast.getRoots())
      *root = read(*root);
    return stored.cycles;
  }

private:
  struct Place {
    size_t output;
    SmallVector<Value> subscripts;
  };

  /// As for packed sequences, each of which might have all of the chunks.
  bool isMostlyUnused() {
    constexpr double mostGrowth = 4;
    double largest = 0;
    for (const Recurrence::Output &output : early.outputs)
      for (Value input : findInputs(output.value))
        if (auto read = input.getDefiningOp<alg::ReadOp>())
          largest = std::max(
              largest, b.setting.countElements(getShape(read.getTensor())));
    return llvm::any_of(early.outputs, [&](const Recurrence::Output &output) {
      return b.setting.countElements(output.shape) > mostGrowth * largest;
    });
  }

  bool isInTile(Value index) {
    return index == form.columns ||
           index.getDefiningOp()->hasAttr(alg::kWholeAttr);
  }

  /// A matrix, or one row that a renaming takes from it.
  bool isEarly(Value value) {
    auto inTile = [&](Value index) { return isInTile(index); };
    return (value.getDefiningOp<alg::RenameOp>() ||
            llvm::count_if(b.free.get(value), inTile) == 2) &&
           !value.getDefiningOp<arith::ExtFOp>() && !isStateful(value) &&
           !b.free.dependsOn(value, kept) &&
           llvm::any_of(findInputs(value), [](Value input) {
             return input.getDefiningOp<alg::ContractOp>();
           });
  }

  /// `value` with the indices that it is computed at, and their new `names`.
  Value peelRenames(Value value, Replacements &names) {
    if (auto narrowing = value.getDefiningOp<arith::TruncFOp>())
      return roundTo(b, peelRenames(narrowing.getIn(), names), value.getType());
    auto rename = value.getDefiningOp<alg::RenameOp>();
    if (!rename)
      return value;
    for (auto [from, to] : llvm::zip_equal(rename.getFrom(), rename.getTo()))
      names[from] = to;
    return rename.getValue();
  }

  void add(Value value) {
    Replacements names;
    Value own = peelRenames(value, names);
    SmallVector<Value> axes = orderLike(b, b.free.get(own), own);
    // A chunk's matrix lies in one piece.
    std::ranges::stable_sort(axes, std::less(), [&](Value index) {
      return index == row      ? 2
             : isInTile(index) ? 3
                               : int{index == form.fast.index};
    });
    Value onlyRow = names.lookup(row);
    if (onlyRow && !onlyRow.getDefiningOp<alg::IndexOp>())
      llvm::erase(axes, row);
    size_t output = early.addOutput(own, axes);
    if (!llvm::is_contained(axes, row) && onlyRow)
      early.outputs.back().mask = b.equal(row, onlyRow);
    for (Value &axis : axes)
      axis = names.lookup_or(axis, axis);
    places[value] = {output, axes};
  }

  Expander &b;
  Chunked &form;
  Value row, kept;
  Recurrence early;
  llvm::MapVector<Value, Place> places;
};

} // namespace

double prepareChunks(Expander &b, StageWriter &writer, Chunked &form, Value row,
                     Value kept) {
  return Preparer(b, form, row, kept).run(writer);
}

} // namespace raddle::fuse
