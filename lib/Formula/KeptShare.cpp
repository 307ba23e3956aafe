//===- KeptShare.cpp - How much a mask keeps ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "KeptShare.h"

#include "Formula.h"
#include "Sample.h"
#include "Stages.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

static constexpr int64_t kSamples = 8192;

double fuse::estimateKeptShare(const Mask &mask, alg::FreeIndices &free,
                               const alg::Typical &typical) {
  alg::IndexSet indices;
  for (Value condition : mask)
    indices.set_union(free.get(condition));
  auto getSize = [&](Value index) {
    return std::max(typical.evaluate(getSizeExpr(index)), 1.0);
  };

  SmallVector<Value> plain;
  llvm::MapVector<Value, int> bounds;
  Sample sample(&typical);
  sample.scatter(indices.getArrayRef(), 0);
  for (Value condition : mask) {
    auto compare = condition.getDefiningOp<arith::CmpIOp>();
    if (sample.evaluate(condition)) {
      plain.push_back(condition);
      continue;
    }
    alg::IndexSet own = free.get(condition);
    if (!compare || own.size() < 2)
      continue;
    // An index that both sides have, as a batch is, bounds nothing.
    own.remove_if([&](Value index) {
      return free.dependsOn(compare.getLhs(), index) &&
             free.dependsOn(compare.getRhs(), index);
    });
    if (own.empty())
      continue;
    Value shortest = *llvm::min_element(
        own, [&](Value x, Value y) { return getSize(x) < getSize(y); });
    bounds[shortest] +=
        compare.getPredicate() == arith::CmpIPredicate::eq ? 2 : 1;
  }
  double share = 1;
  for (auto [index, count] : bounds)
    if (count >= 2 && getSize(index) <= kLongestTile)
      share /= getSize(index);
  if (plain.empty())
    return share;

  int64_t kept = llvm::count_if(llvm::seq(kSamples), [&](int64_t number) {
    sample.scatter(indices.getArrayRef(), number);
    return llvm::none_of(plain, [&](Value condition) {
      return sample.evaluate(condition) == 0;
    });
  });
  return share * static_cast<double>(kept) / kSamples;
}
