//===- DeriveTypical.cpp - Typical data of computed tensors ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Formula/Sample.h"
#include "Formula/Stages.h"
#include "PlainProgram.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

/// A tensor that takes more terms is not worth evaluating.
static constexpr double kMostTerms = 1 << 21;

static DenseElementsAttr evaluate(alg::TensorOp tensor,
                                  const Setting &setting) {
  auto shape = llvm::map_to_vector(tensor.getAxes(), [&](Value axis) {
    return static_cast<int64_t>(setting.getSize(axis));
  });
  Sample sample(&setting.typical);
  SmallVector<int64_t> elements;
  for (int64_t place : llvm::seq(ShapedType::getNumElements(shape))) {
    for (auto [axis, size] :
         llvm::reverse(llvm::zip(tensor.getAxes(), shape))) {
      sample.set(axis, place % size);
      place /= size;
    }
    std::optional<int64_t> element = sample.evaluate(tensor.getValue());
    if (!element)
      return {};
    elements.push_back(*element);
  }
  return DenseElementsAttr::get(
      RankedTensorType::get(shape, IntegerType::get(tensor.getContext(), 64)),
      ArrayRef(elements));
}

void fuse::deriveTypicalData(func::FuncOp plain, const Setting &setting) {
  for (auto tensor : plain.getOps<alg::TensorOp>()) {
    alg::ReduceOp reduce = findReduction(tensor);
    if (isResult(tensor) && tensor->hasOneUse())
      continue;
    if (tensor.getValue().getType().isInteger() &&
        setting.count(tensor.getAxes()) *
                (reduce ? setting.count(reduce.getIndices()) : 1) <=
            kMostTerms)
      if (DenseElementsAttr data = evaluate(tensor, setting))
        tensor->setAttr(alg::kTypicalAttr, data);
  }
}
