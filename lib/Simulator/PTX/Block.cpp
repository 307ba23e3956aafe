//===- Block.cpp - What the warps of a block share ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "PTX/Block.h"
#include "PTX/Warp.h"

using namespace raddle::sim;
using namespace raddle::sim::ptx;

/// The count that ptxas settles on for a kernel that uses setmaxnreg.
static unsigned getEntryRegisters(const Kernel &kernel, unsigned threads) {
  if (kernel.maxRegisters)
    return alignUp(*kernel.maxRegisters, 8);
  threads = std::max(threads, kernel.maxThreads.value_or(0));
  unsigned share =
      registerFileSize / alignUp(threads, warpSize) / kernel.minBlocks;
  return std::min(share, 256U) / 8 * 8;
}

Block::Block(const Kernel &kernel, const LaunchOptions &launch,
             GlobalMemory &global, uint64_t index)
    : kernel(kernel), launch(launch), index(index),
      threadCount(launch.block[0] * launch.block[1] * launch.block[2]),
      global(global),
      shared(sharedBase, kernel.dynamicSharedBase + launch.sharedBytes),
      scheduler(launch.seed, index),
      liveWarps(alignUp(threadCount, warpSize) / warpSize),
      entryRegisters(getEntryRegisters(kernel, threadCount)),
      agentCount(liveWarps) {
  for (unsigned id = 0; id < namedBarrierCount; ++id)
    namedBarriers.emplace_back(addAgent());
  warpgroups.resize(alignUp(liveWarps, warpgroupSize) / warpgroupSize);
  for (unsigned warp = 0; warp < liveWarps; ++warp)
    warps.push_back(std::make_unique<Warp>(*this, warp));
}

Block::~Block() = default;

PhaseBarrier &Block::getMbarrier(uint32_t address) {
  auto found = mbarriers.find(address);
  if (found == mbarriers.end())
    found = mbarriers.try_emplace(address, addAgent(), address).first;
  return found->second;
}

void Block::noteExit() {
  --liveWarps;
  for (CountingBarrier &barrier : namedBarriers)
    barrier.releaseIfComplete(liveWarps);
}

void Block::deferFault(const Fault &fault) {
  if (!deferredFault)
    deferredFault = fault;
}

void Block::checkExit() const {
  Clock known;
  for (const std::unique_ptr<Warp> &warp : warps) {
    known.join(warp->timeline.getKnowledge().done);
    const Warpgroup &group = warpgroups[warp->index / warpgroupSize];
    if (size_t done = group.progress[warp->index % warpgroupSize];
        done < group.steps.size())
      fail(FaultKind::Protocol, "warp ", warp->index, " skips line ",
           group.steps[done].line, ", which its whole warpgroup must execute");
  }
  for (const auto &[address, barrier] : mbarriers)
    barrier.checkCopiesAwaited(known, "the block exits");
}

void Block::run() {
  std::vector<Task *> tasks;
  tasks.reserve(warps.size());
  for (const std::unique_ptr<Warp> &warp : warps)
    tasks.push_back(warp.get());
  try {
    scheduler.run(tasks);
    checkExit();
  } catch (const Fault &fault) {
    if (!deferredFault || fault.kind == FaultKind::Race)
      throw;
  }
  if (deferredFault)
    throw Fault(*deferredFault);
}
