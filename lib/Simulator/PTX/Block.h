//===- Block.h - What the warps of a block share ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_SIMULATOR_PTX_BLOCK_H
#define RADDLE_LIB_SIMULATOR_PTX_BLOCK_H

#include "Barriers.h"
#include "Memory.h"
#include "PTX/Kernel.h"
#include "Scheduler.h"

#include <map>

namespace raddle::sim::ptx {

constexpr unsigned warpgroupSize = 4;
constexpr unsigned namedBarrierCount = 16;
constexpr unsigned registerFileSize = 65536;

/// Checks that four warps execute the same warpgroup instructions.
struct Warpgroup {
  struct Step {
    uint32_t line;
    std::array<uint64_t, 2> operands;
  };

  std::vector<Step> steps;
  /// How many of them each warp has executed.
  std::array<size_t, warpgroupSize> progress = {};
};

class Block {
public:
  Block(const Kernel &kernel, const LaunchOptions &launch, GlobalMemory &global,
        uint64_t index);
  ~Block();

  void run();

  Agent addAgent() { return agentCount++; }
  PhaseBarrier &getMbarrier(uint32_t address);
  void noteExit();

  /// Uninitialised data is often the symptom of a race that has yet to show, so
  /// the block runs on and reports this only if it finds no race.
  void deferFault(const Fault &fault);

  const Kernel &kernel;
  const LaunchOptions &launch;
  const uint64_t index;
  const unsigned threadCount;
  GlobalMemory &global;
  SharedMemory shared;
  Scheduler scheduler;
  std::vector<CountingBarrier> namedBarriers;
  std::vector<Warpgroup> warpgroups;
  unsigned liveWarps;
  /// Per thread, at entry; and per lane, given up by setmaxnreg.
  unsigned entryRegisters, spareRegisters = 0;

private:
  void checkExit() const;

  Agent agentCount;
  std::vector<std::unique_ptr<Warp>> warps;
  std::map<uint32_t, PhaseBarrier> mbarriers;
  std::optional<Fault> deferredFault;
};

} // namespace raddle::sim::ptx

#endif // RADDLE_LIB_SIMULATOR_PTX_BLOCK_H
