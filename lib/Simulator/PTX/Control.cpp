//===- Control.cpp - Branches and exits -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "PTX/Decoder.h"

using namespace raddle::sim;
using namespace raddle::sim::ptx;

static Action jumpTo(uint32_t target) {
  return [=](Warp &warp) { warp.jump(warp.getActive(), target); };
}

static Action decodeBra(Decoder &decoder) {
  decoder.take("uni");
  return jumpTo(decoder.label());
}

static Action decodeExit(Decoder &decoder) {
  decoder.take("uni");
  return jumpTo(decoder.exit());
}

static Action decodeBrx(Decoder &decoder) {
  decoder.take("uni");
  Reg index = decoder.source(u32);
  return [=, targets = decoder.labelList()](Warp &warp) {
    const Lanes &indices = warp.use(index);
    forEachLane(warp.getActive(), [&](unsigned lane) {
      if (indices[lane] >= targets.size())
        fail(FaultKind::OutOfBounds, "the index is ", indices[lane],
             ", but there are ", targets.size(), " targets");
      warp.jump(LaneMask(1) << lane, targets[indices[lane]]);
    });
  };
}

static Action decodeTrap(Decoder &) {
  return [](Warp &) { fail(FaultKind::Protocol, "the kernel traps"); };
}

static Action decodeNanosleep(Decoder &decoder) {
  decoder.expectAny({"u32"});
  return [duration = decoder.source(u32)](Warp &warp) { warp.use(duration); };
}

/// Only a profiler sees these events.
static Action decodePmevent(Decoder &decoder) {
  decoder.take("mask");
  decoder.literal();
  return [](Warp &) {};
}

void raddle::sim::ptx::addControlInstructions(InstructionTable &table) {
  table["bra"] = decodeBra;
  table["brx.idx"] = decodeBrx;
  table["ret"] = table["exit"] = decodeExit;
  table["pmevent"] = decodePmevent;
  table["trap"] = decodeTrap;
  table["nanosleep"] = decodeNanosleep;
}
