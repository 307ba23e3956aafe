//===- MBarriers.h - Rings that mbarriers guard -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each slot has a `full` barrier, which its loader arms with the bytes to
// expect, and an `empty` one, on which each reading warp arrives. Use n of a
// ring of depth d is phase n / d of both.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_EMIT_SYNC_MBARRIERS_H
#define RADDLE_LIB_EMIT_SYNC_MBARRIERS_H

#include "Ptx/PtxThreads.h"

namespace raddle::emit {

constexpr int64_t barrierBytes = 8;
constexpr llvm::StringLiteral clusterBarrier =
    "barrier.cluster.arrive;\n\tbarrier.cluster.wait;";

/// What a `pipe.fill` puts into its slot, if that is made by a `Source`.
template <typename Source>
llvm::SmallVector<Source> getSources(mlir::Operation *op) {
  auto fill = mlir::dyn_cast<pipe::FillOp>(op);
  if (!fill)
    return {};
  llvm::SetVector<Source> sources;
  for (mlir::Value tile : fill.getBody()->getTerminator()->getOperands())
    if (auto source = tile.getDefiningOp<Source>())
      sources.insert(source);
  return llvm::to_vector(sources);
}

class MBarriers final : public Selector, Part<PtxThreads> {
public:
  using Part::Part;

  struct Ring {
    int64_t depth = 1;
    /// The first slot, and the way to the next, in the units that name a tile.
    int64_t first = 0, slotSize = 0;
    /// Where its barriers are in shared memory, and those that it releases to.
    int64_t full = 0, empty = 0, released = 0;
    /// The barrier for loads that the loader inspects before it publishes them.
    int64_t landed = 0;
    /// A variable for the parity of that barrier's next phase.
    mlir::Value landedParity;
    /// A variable for what this role adds to its sequence numbers, if any does.
    mlir::Value base;
    /// The blocks that load into each slot, and so must all see it released.
    int64_t sharers = 1;
    /// The arrivals that make a slot full, and those that make it empty.
    int64_t writers = 1, releasers = 0;
    /// Whether even its first use must wait for a release.
    bool follows = false;
    /// Whether a pair's first block waits for the slots of both.
    bool isJoint = false;
    /// Whether only threads read and write its slots, which need no fence then.
    bool isGeneric = false;
  };

  /// An empty slot, and the barrier that says when it is full.
  struct Slot {
    const Ring &ring;
    Values tiles;
    mlir::Value full;
  };

  void reserve() override;
  void begin(Inner inner) override;
  void end(mlir::NamedAttrList &launch, Inner inner) override;
  bool select(mlir::Operation *op) override;

  mlir::Value getSequence(mlir::Value ring, mlir::Value number);
  void initializeBarrier(int64_t offset, int64_t arrivals);
  /// The same address in block `rank` of the cluster.
  mlir::Value mapToBlock(mlir::Value address, mlir::Value rank);
  mlir::Value getBarrier(int64_t first, const Ring &ring, mlir::Value sequence);
  Values getTiles(mlir::Value ring, mlir::Value sequence);
  void waitForPhase(mlir::Value barrier, mlir::Value parity);
  void waitUntilFull(const Ring &ring, mlir::Value sequence);
  void waitUntilEmpty(const Ring &ring, mlir::Value sequence);
  /// Has the warps that fill the slot wait for it, and then `write` it.
  void fill(pipe::FillOp op, llvm::function_ref<void(const Slot &)> write);
  /// Marks a slot that this warp's own stores have filled.
  void publish(const Slot &slot);
  /// The cheapest end of a basic block that ptxas cannot remove: a wait that
  /// never blocks. It takes a 1, which must be computed first.
  void endBasicBlock(mlir::Value one);

  llvm::DenseMap<mlir::Value, Ring> rings;

private:
  mlir::Value getParity(const Ring &ring, mlir::Value sequence);
  void emit(pipe::WaitOp op);
  void emit(pipe::ReleaseOp op);
  void emit(pipe::AdvanceOp op);
  void emit(pipe::FinishOp op);

  /// A barrier on which nothing arrives.
  std::optional<int64_t> idleBarrier;
};

} // namespace raddle::emit

#endif // RADDLE_LIB_EMIT_SYNC_MBARRIERS_H
