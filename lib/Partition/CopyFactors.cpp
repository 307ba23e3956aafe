//===- CopyFactors.cpp - Dense copies of factors --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Tiles fetch single rows slowly, and each widens fp8 for itself. A copy does
// either once. The search merges it into its readers unless that is slower.
// Copies are exact, so numerics do not change.
//
//===----------------------------------------------------------------------===//

#include "Formula/Digits.h"
#include "Formula/Forms.h"
#include "Formula/Stages.h"
#include "Formula/SumOfProducts.h"
#include "PlainProgram.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

/// A copy is tried if each element is used so often, and if it is at most so
/// many times the size of its source.
static constexpr double kLeastUses = 512, kMostGrowth = 16;

/// Whether data says where each single row of `read` lies.
static bool gathersRows(alg::ReadOp read, alg::FreeIndices &free) {
  return llvm::any_of(findInputs(read.getSubscripts()), [&](Value input) {
    auto table = input.getDefiningOp<alg::ReadOp>();
    if (!table || table.getSubscripts().empty())
      return false;
    Value row = table.getSubscripts().back();
    return row.getDefiningOp<alg::IndexOp>() &&
           !free.dependsOn(read.getSubscripts().back(), row);
  });
}

namespace {
class FactorCopier {
public:
  FactorCopier(func::FuncOp plain, const Setting &setting)
      : forms(plain), setting(setting) {}

  void visit(alg::ReduceOp sum) {
    if (!isSumOfFloats(sum))
      return;
    SumOfProducts product(sum, free);
    for (const Factor &factor : product.factors) {
      auto widen = factor.value.getDefiningOp<arith::ExtFOp>();
      auto read = widen ? widen.getIn().getDefiningOp<alg::ReadOp>() : nullptr;
      if (!read || !factor.varies)
        continue;
      bool isWidened = isFloat8(read.getType());
      Type type = isWidened ? product.operandType : read.getType();
      if (isa_and_present<Float16Type, BFloat16Type>(type) &&
          (isWidened || gathersRows(read, free)))
        if (Value dense = readCopy(widen, read, type, sum))
          replacements.insert({widen, dense});
    }
  }

  void replaceFactors() {
    for (auto [factor, dense] : replacements)
      factor.replaceAllUsesWith(dense);
  }

private:
  /// Null if a copy would not pay.
  Value readCopy(arith::ExtFOp factor, alg::ReadOp read, Type type,
                 alg::ReduceOp sum) {
    ScalarBuilder b(factor->getNextNode());
    b.setLoc(read.getLoc());
    const Instance &own = forms.get(factor);
    auto &[first, known] = copies[{own.form, type}];
    if (known) {
      llvm::SmallDenseMap<Value, Value> names;
      for (auto [theirs, mine] : llvm::zip_equal(first->indices, own.indices))
        names[theirs] = mine;
      return substitute(b, free, known, names);
    }

    auto [value, groups] = findGroups(b, free, factor);
    double elements = setting.count(free.get(value).getArrayRef());
    if (elements * kLeastUses >
            setting.count(free.get(sum.getValue()).getArrayRef()) ||
        elements >
            kMostGrowth * setting.countElements(getShape(read.getTensor())))
      return {};
    // The axis that the read runs along stays the last.
    SmallVector<Value> axes = llvm::to_vector(free.get(read));
    std::stable_partition(axes.begin(), axes.end(), [&](Value index) {
      return !free.dependsOn(read.getSubscripts().back(), index);
    });
    // The factor itself is about to be replaced.
    value = b.clone(*value.getDefiningOp())->getResult(0);
    alg::ReadOp dense = readByDigits(b, free, value, axes, groups);
    if (!dense)
      return {};
    Operation *tensor = dense.getTensor().getDefiningOp();
    tensor->setAttr(alg::kStorageAttr, TypeAttr::get(type));
    tensor->setAttr(alg::kSourcesAttr, b.getTypeArrayAttr(type));
    first = &own;
    return known = dense;
  }

  Forms forms;
  const Setting &setting;
  alg::FreeIndices free;
  /// For equal factors: the first, and its read of their copy.
  DenseMap<std::pair<const Form *, Type>, std::pair<const Instance *, Value>>
      copies;
  llvm::MapVector<Value, Value> replacements;
};
} // namespace

void fuse::copyFactors(func::FuncOp plain, const Setting &setting) {
  FactorCopier copier(plain, setting);
  for (alg::ReduceOp sum : collect<alg::ReduceOp>(plain))
    copier.visit(sum);
  copier.replaceFactors();
}
