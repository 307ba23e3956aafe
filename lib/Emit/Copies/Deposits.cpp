//===- Deposits.cpp - From registers to a ring ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Deposits.h"

using namespace mlir;
using namespace raddle::pipe;
using namespace raddle::tile;

namespace raddle::emit {

void Deposits::deposit(DepositOp op, ValueRange tiles) {
  Values pairs = registers.at(op.getSource());
  size_t each = pairs.size() / tiles.size();
  for (auto [number, tile] : llvm::enumerate(tiles))
    shared.storeMatrices(tile, cast<SharedType>(op.getType(0)),
                         b.mul(b.rem(warp, warpgroupWarps), 16),
                         ArrayRef(pairs).slice(number * each, each));
}

bool Deposits::select(Operation *op) {
  SmallVector<DepositOp> sources = getSources<DepositOp>(op);
  if (sources.empty())
    return false;
  barriers.fill(cast<FillOp>(op), [&](const MBarriers::Slot &slot) {
    deposit(sources.front(), slot.tiles);
    barriers.publish(slot);
  });
  return true;
}

} // namespace raddle::emit
