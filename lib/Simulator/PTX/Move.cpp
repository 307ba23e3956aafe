//===- Move.cpp - Moves between registers and between lanes ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "PTX/Decoder.h"

using namespace raddle::sim;
using namespace raddle::sim::ptx;

static Action decodeMov(Decoder &decoder) {
  Type type = decoder.takeType();
  std::vector<Reg> results = decoder.destinations();
  std::vector<Reg> sources = decoder.sources(type);
  size_t parts = results.size() * sources.size();
  if (parts == 1)
    return [to = results[0], from = sources[0]](Warp &warp) {
      warp.copy(to, from);
    };
  if (std::min(results.size(), sources.size()) > 1 || type.bits % parts)
    Decoder::reject("it must pack or unpack equal parts");

  unsigned bits = type.bits / parts;
  return [=](Warp &warp) {
    Lanes whole = {};
    LaneMask undefined = 0;
    for (size_t i = 0; i < sources.size(); ++i) {
      const Register &part = warp.read(sources[i]);
      uint64_t mask = lowBits(type.bits / sources.size());
      undefined |= part.undefined;
      for (unsigned lane = 0; lane < warpSize; ++lane)
        whole[lane] |= (part.values[lane] & mask) << i * bits;
    }
    const Register &first = warp.read(sources[0]);
    LaneMask lowHalf = sources.size() == 2   ? ~first.undefined
                       : results.size() == 2 ? first.lowHalfDefined
                                             : 0;
    for (size_t i = 0; i < results.size(); ++i) {
      bool isLowHalf = i == 0 && results.size() == 2;
      warp.write(results[i], whole,
                 isLowHalf ? undefined & ~lowHalf : undefined);
      for (uint64_t &value : whole)
        value >>= bits;
    }
    if (sources.size() == 2)
      warp.markLowHalfDefined(results[0], lowHalf);
  };
}

static Action decodeSelp(Decoder &decoder) {
  Type type = decoder.takeType();
  Reg result = decoder.destination();
  Reg a = decoder.source(type), b = decoder.source(type);
  Reg condition = decoder.source(pred);
  return [=](Warp &warp) {
    const Register &x = warp.read(a), &y = warp.read(b),
                   &picks = warp.read(condition);
    Lanes values;
    LaneMask first = 0;
    for (unsigned lane = 0; lane < warpSize; ++lane) {
      values[lane] = picks.values[lane] ? x.values[lane] : y.values[lane];
      first |= LaneMask(picks.values[lane]) << lane;
    }
    warp.write(result, values,
               picks.undefined | (x.undefined & first) |
                   (y.undefined & ~first));
  };
}

static Action decodeShfl(Decoder &decoder) {
  enum Mode : uint8_t { Up, Down, Butterfly, Index };
  auto mode = Mode(decoder.expectAny({"up", "down", "bfly", "idx"}));
  decoder.expectAny({"b32"});
  Reg result = decoder.destination();
  std::optional<Reg> inRange = decoder.secondDestination();
  Reg source = decoder.source(u32), selector = decoder.source(u32);
  Reg limits = decoder.source(u32), members = decoder.source(u32);

  return among(members, [=](Warp &warp) {
    const Register &data = warp.read(source);
    const Lanes &selectors = warp.use(selector), &packed = warp.use(limits);
    Lanes values = {};
    LaneMask valid = 0, undefined = 0;
    forEachLane(warp.getActive(), [&](int lane) {
      int b = int(selectors[lane] & 31), segment = int(packed[lane] >> 8 & 31);
      int first = lane & segment;
      int bound = first | (int(packed[lane] & 31) & ~segment);
      int from = std::array{lane - b, lane + b, lane ^ b,
                            first | (b & ~segment)}[mode];
      bool isValid = mode == Up ? from >= bound : from <= bound;
      from = isValid ? from : lane;
      values[lane] = data.values[from];
      valid |= LaneMask(isValid) << lane;
      undefined |= ((data.undefined | ~warp.getActive()) >> from & 1) << lane;
    });
    warp.write(result, values, undefined);
    if (inRange)
      warp.writeMask(*inRange, valid);
  });
}

static Action decodeVote(Decoder &decoder) {
  size_t mode = decoder.expectAny({"all", "any", "uni", "ballot"});
  decoder.takeType();
  Reg result = decoder.destination();
  Predicate condition = decoder.predicate();
  Reg members = decoder.source(u32);
  return among(members, [=](Warp &warp) {
    LaneMask votes = warp.use(condition);
    Lanes values = warp.use(members);
    for (uint64_t &value : values) {
      LaneMask voters = value & warp.getActive(), yes = votes & voters;
      value = std::array<LaneMask, 4>{yes == voters, yes != 0,
                                      yes == voters || yes == 0, yes}[mode];
    }
    warp.write(result, values);
  });
}

static Action decodeElect(Decoder &decoder) {
  Reg leader = decoder.destination(), isLeader = decoder.destination();
  Reg members = decoder.source(u32);
  return among(members, [=](Warp &warp) {
    Lanes leaders = warp.use(members);
    LaneMask elected = 0;
    forEachLane(warp.getActive(), [&](unsigned lane) {
      leaders[lane] = std::countr_zero(leaders[lane] & warp.getActive());
      elected |= LaneMask(leaders[lane] == lane) << lane;
    });
    warp.write(leader, leaders);
    warp.writeMask(isLeader, elected);
  });
}

static Action decodeRedux(Decoder &decoder) {
  size_t mode = decoder.expectAny({"add", "min", "max", "and", "or", "xor"});
  Type type = decoder.takeType();
  if (type.format || type.bits != 32)
    Decoder::reject("it is simulated only for 32-bit integers");
  Reg result = decoder.destination(), source = decoder.source(type);
  Reg members = decoder.source(u32);
  return among(members, [=](Warp &warp) {
    warp.useUniform(members);
    const Register &data = warp.read(source);
    std::optional<int64_t> total;
    forEachLane(warp.getActive(), [&](unsigned lane) {
      auto b = int64_t(type.extend(data.values[lane])), a = total.value_or(b);
      total = total ? std::array{a + b, std::min(a, b), std::max(a, b),
                                 a & b, a | b,          a ^ b}[mode]
                    : b;
    });
    Lanes values;
    values.fill(total.value_or(0));
    warp.write(result, values,
               data.undefined & warp.getActive() ? allLanes : 0);
  });
}

static Action decodeActivemask(Decoder &decoder) {
  decoder.expectAny({"b32"});
  return [result = decoder.destination()](Warp &warp) {
    Lanes values;
    values.fill(warp.getActive());
    warp.write(result, values);
  };
}

void raddle::sim::ptx::addMoveInstructions(InstructionTable &table) {
  table["mov"] = decodeMov;
  table["selp"] = decodeSelp;
  table["shfl.sync"] = decodeShfl;
  table["vote.sync"] = decodeVote;
  table["elect.sync"] = decodeElect;
  table["redux.sync"] = decodeRedux;
  table["activemask"] = decodeActivemask;
}
