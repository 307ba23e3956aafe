//===- StorePartials.cpp - Reduces in two steps ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A reduction over several indices that has few results cannot fill the GPU. It
// gets a tensor of partial results, which keeps the slower indices. Sums are
// reordered.
//
//===----------------------------------------------------------------------===//

#include "Formula/Stages.h"
#include "Formula/SumOfProducts.h"
#include "PlainProgram.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

/// Results that keep a multiprocessor busy, and terms that are worth a kernel.
static constexpr double kEnoughResults = 256, kEnoughTerms = 1 << 20;
/// The terms of a partial result, so that storing it costs little.
static constexpr double kLeastPartial = 48;
/// A shorter last axis is better shared among threads than summed by them.
static constexpr double kLeastRun = 32;

/// The indices that the first step takes, from the fastest axis on.
static SmallVector<Value> chooseFirst(alg::ReduceOp op, const Setting &setting,
                                      alg::FreeIndices &free) {
  alg::ReadOp widest;
  for (Value input : findInputs(op.getValue()))
    if (auto read = input.getDefiningOp<alg::ReadOp>();
        read && (!widest || free.get(read).size() > free.get(widest).size()))
      widest = read;
  alg::IndexSet first;
  if (!widest)
    return {};
  for (auto [place, subscript] :
       llvm::enumerate(llvm::reverse(widest.getSubscripts())))
    for (Value index : free.get(subscript))
      if (llvm::is_contained(op.getIndices(), index) &&
          setting.count(first.getArrayRef()) < kLeastPartial &&
          (place > 0 || setting.getSize(index) >= kLeastRun))
        first.insert(index);
  return llvm::to_vector(first);
}

void fuse::storePartials(func::FuncOp plain, const Setting &setting) {
  for (alg::ReduceOp op : collect<alg::ReduceOp>(plain)) {
    alg::FreeIndices free;
    double results = setting.count(free.get(op).getArrayRef());
    if (op.getIndices().size() < 2 || op.getMask() || op.getOperandType() ||
        hasMaskedFactor(op.getValue()) || hasRowsAndColumns(op, free) ||
        results >= kEnoughResults *
                       static_cast<double>(setting.machine.multiprocessors) ||
        results * setting.count(op.getIndices()) < kEnoughTerms)
      continue;
    SmallVector<Value> first = chooseFirst(op, setting, free);
    auto rest = llvm::filter_to_vector(op.getIndices(), [&](Value x) {
      return !llvm::is_contained(first, x);
    });
    SmallVector<Value> axes = llvm::to_vector(free.get(op));
    axes.append(rest);
    if (setting.count(first) < kLeastPartial || setting.count(rest) < 2 ||
        !canStore(axes))
      continue;
    ScalarBuilder b(op);
    Value partial =
        b.make<alg::ReduceOp>(op.getKind(), op.getValue(), first, Value());
    alg::TensorOp tensor = addTensor(b, partial, axes, /*areOrdered=*/false);
    op.getValueMutable().set(
        alg::ReadOp::create(b, partial.getType(), tensor, tensor.getAxes()));
    op.getIndicesMutable().assign(rest);
    storeAsBits(tensor);
  }
}
