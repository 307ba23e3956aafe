//===- MergeLoads.cpp - Copies a tile once --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms.h"
#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "raddle/Tile/Passes.h"

using namespace mlir;

namespace raddle::tile {

/// Whether two scalars are computed alike, as far as a short look shows.
static bool isSameNumber(Value a, Value b, unsigned depth = 0) {
  constexpr unsigned deepest = 4;
  Operation *first = a.getDefiningOp(), *second = b.getDefiningOp();
  return a == b || (first && second && depth < deepest &&
                    isa<arith::ArithDialect>(first->getDialect()) &&
                    OperationEquivalence::isEquivalentTo(
                        first, second,
                        [&](Value x, Value y) {
                          return success(isSameNumber(x, y, depth + 1));
                        },
                        nullptr, OperationEquivalence::IgnoreLocations));
}

/// Copies a tile once, though the formula reads it under two sets of indices.
/// Scrubbing in a sweep, which is a loop with states, changes only terms that
/// it removes, so such a copy serves all.
void mergeLoads(KernelOp kernel) {
  SmallVector<LoadOp> all = kernel.collect<LoadOp>(), kept;
  std::stable_partition(all.begin(), all.end(),
                        [](LoadOp load) { return load.getSuspect(); });
  auto describe = [](LoadOp load) {
    return std::tuple(load->getBlock(), load.getType(), load.getTensor(),
                      load.getRowAxis(), load.getRowStep(),
                      load.getTransposed(), load.getInterleaved(),
                      load.getMayUnderrun());
  };
  for (LoadOp load : all) {
    LoadOp *twin = llvm::find_if(kept, [&](LoadOp other) {
      return describe(other) == describe(load) &&
             (!other.getSuspect() ||
              other->getParentOp()->getNumResults() > 0) &&
             !load.getSuspect() &&
             llvm::equal(load.getOrigin(), other.getOrigin(),
                         [](Value a, Value b) { return isSameNumber(a, b); });
    });
    if (twin == kept.end() || load.getBoxRows()) {
      kept.push_back(load);
      continue;
    }
    load.replaceAllUsesWith(twin->getResult());
    load.erase();
    sortTopologically((*twin)->getBlock());
  }
}

} // namespace raddle::tile

namespace raddle {
#define GEN_PASS_DEF_MERGELOADSPASS
#include "raddle/Tile/Passes.h.inc"

namespace {
struct MergeLoadsPass : impl::MergeLoadsPassBase<MergeLoadsPass> {
  void runOnOperation() override { tile::mergeLoads(getOperation()); }
};
} // namespace
} // namespace raddle
