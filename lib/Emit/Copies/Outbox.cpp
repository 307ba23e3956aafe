//===- Outbox.cpp - Stores by stmatrix and TMA ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Outbox.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace raddle::pipe;
using namespace raddle::tile;
using llvm::formatv;

namespace raddle::emit {

void Outbox::reserve() {
  int64_t wideWarps = 0;
  for (RoleOp role : kernel.getOps<RoleOp>())
    wideWarps += role.getWarps() > 1 ? role.getWarps() : 0;
  outboxes = emitter.allocate(wideWarps * outboxBytes);
}

void Outbox::emitRole(RoleOp role, Inner inner) {
  inner();
  if (role.getWarps() > 1)
    waitForOutbox(0);
}

/// Whether TMA can write the result of `op` in this launch.
Value Outbox::canStoreBoxes(StoreOp op) {
  Value mappable = parameters.getHostValue(
      b.getArrayAttr({b.getStringAttr("mappable"), op.getTensorAttr()}));
  // TMA works in whole vectors, so none may straddle the end of a row.
  Value rest = b.rem(getScalar(op.getColumns()),
                     vectorBytes / op.getPiece().getElementBytes());
  return b.both(b.equal(mappable, 1), b.equal(rest, 0));
}

void Outbox::waitForOutbox(int64_t leaving) {
  b.ptx(formatv("cp.async.bulk.wait_group.read {0};", leaving));
}

void Outbox::finishStores() { b.ptx("cp.async.bulk.wait_group 0;"); }

void Outbox::storeBoxes(StoreOp op) {
  constexpr int64_t chunk = SharedLayout::chunkBytes;
  SharedType piece = op.getPiece();
  int64_t slots = outboxBytes / piece.getBytes();
  Value map = parameters.getTensorMap(op.getTensor(), piece, piece.getRows(),
                                      op.getOrigin().size(), op.getRowAxis(),
                                      /*rowStep=*/1, /*optional=*/true);
  Values origin = registers.flatten(op.getOrigin());
  Value &top = origin[op.getRowAxis()];
  auto [rows, columns] = getShape(op.getValue().getType());
  top = b.add(top, b.mul(b.rem(warp, warpgroupWarps), rows / warpgroupWarps));
  int64_t across = columns / piece.getColumns();
  Value own = b.add(b.mul(warp, outboxBytes / chunk), outboxes / chunk);

  Values pairs = registers.at(op.getValue());
  ArrayRef<Value> rest = pairs;
  for (int64_t number = 0; !rest.empty(); ++number) {
    if (number == 0 || number >= slots) {
      waitForOutbox(number == 0 ? 0 : slots - 1);
      b.syncWarp();
    }
    Value slot = b.add(own, number % slots * piece.getBytes() / chunk);
    int64_t count = piece.getBytes() / (4 * warpThreads);
    shared.storeMatrices(slot, piece, b.i32(0), rest.take_front(count));
    rest = rest.drop_front(count);
    b.ptx(proxyFence);
    b.syncWarp();
    Values corner = origin, operands = {shared.getAddress(slot), map};
    corner[op.getRowAxis()] = b.add(top, number / across * piece.getRows());
    corner.back() = b.add(corner.back(), number % across * piece.getColumns());
    // TMA lists the contiguous axis first.
    llvm::append_range(operands, llvm::reverse(corner));
    // The same lane is elected every time, so its waits cover all of these.
    b.when(b.elect(), [&] {
      b.ptx(formatv("cp.async.bulk.tensor.{0}d.global.shared::cta.bulk_group "
                    "[$1, {{{1}}], [$0];\n\tcp.async.bulk.commit_group;",
                    origin.size(), listOperands(2, origin.size())),
            operands);
    });
  }
}

bool Outbox::select(Operation *op) {
  auto store = dyn_cast<StoreOp>(op);
  if (!store || store.getOrigin().empty())
    return false;
  b.when(
      canStoreBoxes(store), [&] { storeBoxes(store); },
      [&] { global.storeByThreads(store, 1); });
  return true;
}

} // namespace raddle::emit
