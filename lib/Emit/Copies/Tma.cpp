//===- Tma.cpp - Loads by TMA ---------------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tma.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace raddle::pipe;
using namespace raddle::tile;
using llvm::formatv;

namespace raddle::emit {

void Tma::copyBox(LoadOp load, Value address, Value barrier, bool isJoint) {
  SharedLayout layout = load.getType().getLayout();
  int64_t height = load.getBoxHeight(), sharers = load.getSharers();
  Values corner = registers.flatten(load.getBoxOrigin());
  Value map = parameters.getTensorMap(load.getTensor(), load.getType(), height,
                                      corner.size(), load.getRowAxis(),
                                      load.getRowStep());
  if (sharers > 1) {
    Value rank = b.rem(NVVM::BlockIdXOp::create(b, b.getI32Type()), sharers);
    Value &top = corner[load.getRowAxis()];
    top = b.add(top, b.mul(rank, height * load.getRowStep()));
    address = b.add(address, b.mul(rank, height * layout.swizzle));
  }
  for (int64_t slab : llvm::seq(layout.getNumSlabs())) {
    // TMA lists the contiguous axis first.
    Values origin(llvm::reverse(corner));
    origin[0] = b.add(origin[0],
                      slab * layout.swizzle / load.getType().getElementBytes());
    Values operands = {b.add(address, slab * layout.getSlabBytes()), map,
                       barrier};
    llvm::append_range(operands, origin);
    std::string mask;
    if (sharers > 1) {
      mask = ", " + listOperands(operands.size(), 1);
      operands.push_back(b.constant(b.getI16Type(), (1 << sharers) - 1));
    }
    // Without multicast, a copy that might go to another block is a system
    // call.
    b.ptx(
        formatv("cp.async.bulk.tensor.{0}d.shared::{4}.global."
                "mbarrier::complete_tx::bytes{1} [$0], [$1, {{{2}}], [$2]{3};",
                origin.size(),
                sharers > 1 ? ".multicast::cluster"
                : isJoint   ? ".cta_group::2"
                            : "",
                listOperands(3, origin.size()), mask,
                target.copy.multicasts ? "cluster" : "cta"),
        operands);
  }
}

void Tma::startCopies(ArrayRef<LoadOp> loads, ValueRange tiles, Value barrier,
                      bool isJoint) {
  if (isJoint)
    barrier = barriers.mapToBlock(barrier, b.i32(0));
  b.when(b.elect(), [&] {
    int64_t bytes = 0;
    for (LoadOp load : loads)
      bytes += load.getType().getBytes();
    b.ptx(formatv("mbarrier.arrive.expect_tx.shared::{0}.b64 _, [$0], {1};",
                  isJoint ? "cluster" : "cta", bytes),
          barrier);
    for (auto [load, tile] : llvm::zip(loads, tiles))
      if (LoadOp(load).getBoxes().empty())
        copyBox(load, shared.getAddress(tile), barrier, isJoint);
  });

  // Each lane looks up and copies boxes of its own.
  for (auto [op, tile] : llvm::zip(loads, tiles)) {
    LoadOp load = op;
    if (load.getBoxes().empty())
      continue;
    SharedLayout layout = load.getType().getLayout();
    int64_t height = load.getBoxHeight();
    b.syncWarp();
    b.loop(b.mul(lane, height), layout.rows, warpThreads * height,
           [&](Value row) {
             emitter.evaluate(load.getBoxes(), row);
             copyBox(load,
                     b.add(shared.getAddress(tile), b.mul(row, layout.swizzle)),
                     barrier, isJoint);
           });
    b.syncWarp();
  }
}

void Tma::fill(ArrayRef<LoadOp> loads, const MBarriers::Slot &slot) {
  Value suspect = b.constant(b.getI1Type(), 0);
  for (LoadOp load : loads)
    if (Value flag = load.getSuspect())
      suspect = b.apply<arith::OrIOp>(suspect, getScalar(flag));
  auto publishOnLanding = [&] {
    startCopies(loads, slot.tiles, slot.full, slot.ring.isJoint);
  };
  auto scrubAndPublish = [&] {
    Value landed = b.add(sharedBase, slot.ring.landed);
    Value parity =
        LLVM::LoadOp::create(b, b.getI32Type(), slot.ring.landedParity);
    LLVM::StoreOp::create(b, b.apply<arith::XOrIOp>(parity, 1),
                          slot.ring.landedParity);
    startCopies(loads, slot.tiles, landed);
    barriers.waitForPhase(landed, parity);
    for (auto [load, tile] : llvm::zip(loads, slot.tiles))
      if (LoadOp(load).getSuspect())
        shared.scrub(load, tile, lane, warpThreads);
    barriers.publish(slot);
  };
  if (slot.ring.landedParity)
    b.when(suspect, scrubAndPublish, publishOnLanding);
  else
    publishOnLanding();
}

bool Tma::select(Operation *op) {
  SmallVector<LoadOp> sources = getSources<LoadOp>(op);
  if (sources.empty())
    return false;
  barriers.fill(cast<FillOp>(op),
                [&](const MBarriers::Slot &slot) { fill(sources, slot); });
  return true;
}

} // namespace raddle::emit
