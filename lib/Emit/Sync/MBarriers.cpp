//===- MBarriers.cpp - Rings that mbarriers guard -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "MBarriers.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace raddle::pipe;
using namespace raddle::tile;
using llvm::formatv;

namespace raddle::emit {

constexpr int64_t chunk = SharedLayout::chunkBytes;

static bool deposits(Operation *op) {
  auto fill = dyn_cast<FillOp>(op);
  return fill && !fill.getOps<DepositOp>().empty();
}

static SmallVector<LoadOp> getLoads(RingOp ring) {
  SmallVector<LoadOp> loads;
  for (Operation *user : ring->getUsers())
    if (auto fill = dyn_cast<FillOp>(user))
      llvm::append_range(loads, fill.getOps<LoadOp>());
  return loads;
}

/// Places all slots and then all barriers.
void MBarriers::reserve() {
  for (RingOp op : kernel.getOps<RingOp>()) {
    Ring &ring = rings[op];
    ring.depth = op.getDepth();
    for (Type tile : op.getType().getTiles())
      ring.slotSize += cast<SharedType>(tile).getFootprint(target) / chunk;
    ring.first = emitter.allocate(ring.depth * ring.slotSize * chunk) / chunk;
  }
  for (RingOp op : kernel.getOps<RingOp>()) {
    Ring &ring = rings[op];
    ring.full = emitter.allocate(ring.depth * barrierBytes);
    if (op.getReleases() > 0)
      ring.released = ring.empty = emitter.allocate(ring.depth * barrierBytes);
    if (llvm::any_of(op->getUsers(), llvm::IsaPred<AdvanceOp>))
      ring.base = b.makeVariable(b.getI32Type());
    if (llvm::any_of(op->getUsers(), deposits))
      ring.writers = warpgroupWarps;
    ring.isGeneric = llvm::any_of(op->getUsers(), [](Operation *user) {
      return !getSources<TabulateOp>(user).empty();
    });
    SmallVector<LoadOp> loads = getLoads(op);
    for (LoadOp load : loads)
      ring.sharers = std::max(ring.sharers, load.getSharers());
    ring.releasers = op.getReleases() * warpgroupWarps * ring.sharers;
    if (llvm::none_of(loads, [](LoadOp load) { return load.getSuspect(); }))
      continue;
    ring.landed = emitter.allocate(barrierBytes);
    ring.landedParity = b.makeVariable(b.getI32Type());
  }
  if (!kernel.collect<FinishOp>().empty() ||
      llvm::any_of(kernel.collect<RetireOp>(),
                   std::mem_fn(&RetireOp::getAfterWork)))
    idleBarrier = emitter.allocate(barrierBytes);
}

Value MBarriers::getSequence(Value ring, Value number) {
  Value base = rings.at(ring).base;
  return base ? b.add(LLVM::LoadOp::create(b, b.getI32Type(), base),
                      getScalar(number))
              : getScalar(number);
}

void MBarriers::emit(AdvanceOp op) {
  // Slots and parities repeat after two rounds, so the sum never overflows.
  const Ring &ring = rings.at(op.getRing());
  LLVM::StoreOp::create(
      b, b.rem(getSequence(op.getRing(), op.getCount()), 2 * ring.depth),
      ring.base);
}

void MBarriers::initializeBarrier(int64_t offset, int64_t arrivals) {
  b.ptx(
      formatv("mbarrier.init.shared::cta.b64 [$0+{0}], {1};", offset, arrivals),
      sharedBase);
}

void MBarriers::begin(Inner inner) {
  inner();
  if (rings.empty() && !idleBarrier)
    return;
  auto initialize = [&](int64_t first, int64_t count, int64_t arrivals) {
    for (int64_t slot : llvm::seq(count))
      initializeBarrier(first + slot * barrierBytes, arrivals);
  };
  b.when(b.equal(thread, 0), [&] {
    for (RingOp op : kernel.getOps<RingOp>()) {
      const Ring &ring = rings.at(op);
      initialize(ring.full, ring.depth, ring.writers);
      if (ring.empty != 0)
        initialize(ring.empty, ring.depth, ring.releasers);
      if (ring.landedParity)
        initializeBarrier(ring.landed, 1);
    }
    if (idleBarrier)
      initializeBarrier(*idleBarrier, 1);
    b.ptx(proxyFence);
    if (kernel.getCluster() > 1)
      b.ptx("fence.mbarrier_init.release.cluster;");
  });
  if (kernel.getCluster() == 1)
    NVVM::Barrier0Op::create(b);
  else
    b.ptx("barrier.cluster.arrive.relaxed.aligned;\n\t"
          "barrier.cluster.wait.aligned;");
}

Value MBarriers::getBarrier(int64_t first, const Ring &ring, Value sequence) {
  return b.add(
      b.add(sharedBase, b.mul(b.rem(sequence, ring.depth), barrierBytes)),
      first);
}

Value MBarriers::mapToBlock(Value address, Value rank) {
  Value theirs = b.purePtx("mapa.shared::cluster.u32 $0, $1, $2;",
                           {sharedBase, rank}, b.getI32Type());
  return b.add(theirs, b.sub(address, sharedBase));
}

Value MBarriers::getParity(const Ring &ring, Value sequence) {
  return b.rem(b.div(sequence, ring.depth), 2);
}

Values MBarriers::getTiles(Value ringValue, Value sequence) {
  const Ring &ring = rings.at(ringValue);
  Value slot = b.mul(b.rem(sequence, ring.depth), ring.slotSize);
  Values tiles;
  int64_t offset = ring.first;
  for (Type tile : cast<RingType>(ringValue.getType()).getTiles()) {
    tiles.push_back(b.add(slot, offset));
    offset += cast<SharedType>(tile).getFootprint(target) / chunk;
  }
  return tiles;
}

/// The retry loop stays inside the text, so that LLVM sees a trip as one block
/// and keeps its order.
void MBarriers::waitForPhase(Value barrier, Value parity) {
  b.ptx("{\n\t.reg .pred done;\n"
        "retry:\n"
        "\tmbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1;\n"
        "\t@!done bra.uni retry;\n\t}",
        {barrier, parity});
}

void MBarriers::waitUntilFull(const Ring &ring, Value sequence) {
  waitForPhase(getBarrier(ring.full, ring, sequence),
               getParity(ring, sequence));
}

/// On a new barrier the phase before the first counts as complete.
void MBarriers::waitUntilEmpty(const Ring &ring, Value sequence) {
  waitForPhase(
      getBarrier(ring.empty, ring, sequence),
      b.apply<arith::XOrIOp>(getParity(ring, sequence), ring.follows ? 0 : 1));
}

void MBarriers::publish(const Slot &slot) {
  if (!slot.ring.isGeneric)
    b.ptx(proxyFence);
  b.syncWarp();
  b.when(b.elect(),
         [&] { b.ptx("mbarrier.arrive.shared::cta.b64 _, [$0];", slot.full); });
}

void MBarriers::emit(WaitOp op) {
  const Ring &ring = rings.at(op.getRing());
  Value sequence = getSequence(op.getRing(), op.getSequence());
  waitUntilFull(ring, sequence);
  registers.spread(op.getTiles(), getTiles(op.getRing(), sequence));
}

void MBarriers::emit(ReleaseOp op) {
  const Ring &ring = rings.at(op.getRing());
  // The next write must follow every lane's reads; TMA's, across the proxies.
  if (op.getAfterRead()) {
    if (!ring.isGeneric)
      b.ptx(proxyFence);
    b.syncWarp();
  }
  Value empty =
      getBarrier(ring.empty, ring, getSequence(op.getRing(), op.getSequence()));
  Value arrives = b.compare(arith::CmpIPredicate::ult, lane, ring.sharers);
  // A narrow role arrives for as many warps as a wide one has.
  std::string count = op->getParentOfType<RoleOp>().getWarps() == 1
                          ? formatv(", {0};", warpgroupWarps).str()
                          : ";";
  if (ring.sharers == 1) {
    b.ptx("@$1 mbarrier.arrive.shared::cta.b64 _, [$0]" + count,
          {empty, arrives});
    return;
  }
  // One lane tells each block.
  b.ptx("@$1 mbarrier.arrive.shared::cluster.b64 _, [$0]" + count,
        {mapToBlock(empty, b.rem(lane, ring.sharers)), arrives});
}

void MBarriers::end(NamedAttrList &launch, Inner inner) {
  // No block may leave while another can still arrive on its barriers.
  if (int64_t cluster = kernel.getCluster(); cluster > 1) {
    b.ptx(clusterBarrier);
    launch.set("cluster", b.getI64IntegerAttr(cluster));
    emitter.function->setAttr(
        NVVM::NVVMDialect::getClusterDimAttrName(),
        b.getDenseI32ArrayAttr(static_cast<int32_t>(cluster)));
  }
  inner();
}

void MBarriers::endBasicBlock(Value one) {
  waitForPhase(b.add(sharedBase, idleBarrier.value_or(0)), one);
}

/// ptxas moves arithmetic down to the block that uses it, so a wait that ends
/// this block is made to use it. Only the launch knows that the mask is 0.
void MBarriers::emit(FinishOp op) {
  Value zero = arith::TruncIOp::create(
      b, b.getI32Type(), parameters.getHostValue(b.getI64IntegerAttr(0)));
  Values words = registers.getFactorWords(op.getFactor());
  // A masked tile has words that are 0, which would hide the others.
  if (op.getFactor().getDefiningOp<arith::SelectOp>())
    words = {llvm::accumulate(words, b.i32(0), [&](Value x, Value y) -> Value {
      return b.apply<arith::XOrIOp>(x, y);
    })};
  for (Value word : words)
    zero = b.both(zero, word);
  endBasicBlock(b.apply<arith::XOrIOp>(zero, 1));
}

void MBarriers::fill(FillOp op, function_ref<void(const Slot &)> write) {
  auto emitAll = [&] {
    const Ring &ring = rings.at(op.getRing());
    for (Operation &inner : op.getBody()->without_terminator())
      if (!isa<LoadOp, TransposeOp, TabulateOp, DepositOp>(inner))
        emitter.emitOp(&inner);
    Value sequence = getSequence(op.getRing(), op.getSequence());
    Slot slot = {ring, getTiles(op.getRing(), sequence),
                 getBarrier(ring.full, ring, sequence)};
    if (ring.empty != 0)
      waitUntilEmpty(ring, sequence);
    write(slot);
  };
  // One warp loads. Others could fall a whole phase behind, and then hang.
  if (op->getParentOfType<RoleOp>().getWarps() == 1 || deposits(op))
    return emitAll();
  b.when(b.equal(b.rem(warp, warpgroupWarps), 0), emitAll);
}

bool MBarriers::select(Operation *op) {
  bool isOwn = true;
  llvm::TypeSwitch<Operation *>(op)
      .Case<WaitOp, ReleaseOp, AdvanceOp, FinishOp>(
          [&](auto concrete) { emit(concrete); })
      .Default([&](Operation *) { isOwn = false; });
  return isOwn;
}

} // namespace raddle::emit
