//===- Copy.cpp - cp.async and TMA ----------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The bytes move when a copy is issued, and only its completion is delayed. No
// correct program can tell, since any access in between is reported as a race.
//
//===----------------------------------------------------------------------===//

#include "PTX/Decoder.h"
#include "TensorMap.h"

using namespace raddle::sim;
using namespace raddle::sim::ptx;

using Piece = TiledTensor::Piece;
constexpr unsigned pieceBytes = TiledTensor::pieceBytes;

static Accessor until(Event completion, Accessor accessor) {
  accessor.completion = completion;
  return accessor;
}

/// Fills `size` shared bytes, with zeros after the valid ones.
static void copyIn(Block &block, const Piece &piece, unsigned size,
                   const Accessor &by) {
  std::byte bytes[pieceBytes] = {};
  if (piece.validBytes)
    block.global.read(piece.globalAddress, bytes, piece.validBytes, by);
  block.shared.write(piece.sharedAddress, bytes, size, by);
}

//===----------------------------------------------------------------------===//
// cp.async
//===----------------------------------------------------------------------===//

static Action decodeCopy(Decoder &decoder) {
  decoder.expectAny({"shared", "shared::cta"});
  decoder.expectAny({"global"});
  bool hasPolicy = decoder.takeCacheHints();
  Address to = decoder.address(Space::Shared);
  Address from = decoder.address(Space::Global);
  uint64_t size = decoder.literal();
  if (size != 4 && size != 8 && size != 16)
    Decoder::reject("it must copy 4, 8 or 16 bytes");
  Reg valid = decoder.countOperands() > size_t(hasPolicy)
                  ? decoder.source(u32)
                  : decoder.constant(size);
  if (hasPolicy)
    decoder.source(u64);

  return [=](Warp &warp) {
    bool isIgnoreFlag = warp.block.kernel.registers[valid].bits == 1;
    forEachLane(warp.getActive(), [&](unsigned lane) {
      uint64_t count = warp.use(valid)[lane];
      if (isIgnoreFlag)
        count = count ? 0 : size;
      if (count > size)
        fail(FaultKind::Protocol, "the source size exceeds the copy's size");
      Piece piece{warp.locateShared(to, lane), warp.locate(from, lane).address,
                  unsigned(count)};
      checkAligned(piece.sharedAddress, size, "the shared address");
      if (count)
        checkAligned(piece.globalAddress, size, "the global address");
      // Triton feeds wgmma from cp.async with no proxy fence, and that works.
      Event done = warp.getCopyQueues(lane).plain.issue(warp.getLine());
      copyIn(warp.block, piece, size,
             until(done, warp.asLane(lane, Proxy::Neutral)));
    });
  };
}

/// An action on the queues of each active lane.
template <typename Function>
static Action onQueues(Function f) {
  return [=](Warp &warp) {
    forEachLane(warp.getActive(), [&](unsigned lane) {
      f(warp.getCopyQueues(lane), warp.timeline);
    });
  };
}

static Action decodeCommit(Decoder &) {
  return onQueues(
      [](CopyQueues &queues, Timeline &) { queues.plain.commit(); });
}

static Action decodeWait(Decoder &decoder) {
  return onQueues(
      [allowed = decoder.literal()](CopyQueues &queues, Timeline &timeline) {
        queues.plain.wait(timeline, allowed);
      });
}

static Action decodeWaitAll(Decoder &) {
  return onQueues([](CopyQueues &queues, Timeline &timeline) {
    queues.plain.commit();
    queues.plain.wait(timeline, 0);
  });
}

//===----------------------------------------------------------------------===//
// Bulk copies
//===----------------------------------------------------------------------===//

namespace {
using Visitor = std::function<void(const Piece &)>;

/// Visits the pieces that one lane's copy moves.
using Enumerator = std::function<void(Warp &, unsigned lane, const Visitor &)>;
} // namespace

static TiledTensor loadTensorMap(Warp &warp, const Address &address,
                                 unsigned lane) {
  auto [space, at] = warp.locate(address, lane);
  checkAligned(at, 64, "the tensor map's address");
  if (space == Space::Shared || space == Space::Local)
    fail(FaultKind::Protocol, "a tensor map must be in parameter, constant or ",
         "global memory");
  TensorMap map;
  for (size_t i = 0; i < map.size(); i += pieceBytes)
    warp.load({space, at + i}, &map[i], pieceBytes, lane);
  return TiledTensor::decode(map);
}

static Enumerator decodeBox(Decoder &decoder, bool isLoad) {
  size_t rank = decoder.expectAny({"1d", "2d", "3d", "4d", "5d"}) + 1;
  decoder.take("tile");
  Address shared = isLoad ? decoder.address(Space::Shared) : Address();
  std::pair<Address, std::vector<Reg>> global = decoder.tensorAddress();
  if (!isLoad)
    shared = decoder.address(Space::Shared);
  if (global.second.size() != rank)
    Decoder::reject(concat("it needs ", rank, " coordinates"));

  return [=](Warp &warp, unsigned lane, const Visitor &visit) {
    const auto &[map, coordinates] = global;
    TiledTensor tensor = loadTensorMap(warp, map, lane);
    if (tensor.rank != rank)
      fail(FaultKind::Protocol, "the tensor map has rank ", tensor.rank);
    std::array<int32_t, 5> origin = {};
    for (size_t i = 0; i < rank; ++i) {
      origin[i] = int32_t(warp.use(coordinates[i])[lane]);
      if (!isLoad && origin[i] < 0)
        fail(FaultKind::OutOfBounds, "a store cannot start at the negative ",
             "coordinate ", origin[i]);
    }
    uint32_t at = warp.locateShared(shared, lane);
    checkAligned(at, 128, "the shared address");
    tensor.forEachPiece(origin, at, visit);
  };
}

static Enumerator decodeRange(Decoder &decoder, bool isLoad) {
  Address to = decoder.address(isLoad ? Space::Shared : Space::Global);
  Address from = decoder.address(isLoad ? Space::Global : Space::Shared);
  Reg size = decoder.source(u32);
  return [=](Warp &warp, unsigned lane, const Visitor &visit) {
    uint64_t shared = warp.locateShared(isLoad ? to : from, lane);
    uint64_t global = warp.locate(isLoad ? from : to, lane).address;
    uint64_t bytes = warp.use(size)[lane];
    checkAligned(shared, pieceBytes, "the shared address");
    checkAligned(global, pieceBytes, "the global address");
    checkAligned(bytes, pieceBytes, "the size");
    for (uint64_t i = 0; i < bytes; i += pieceBytes)
      visit({shared + i, global + i, pieceBytes});
  };
}

static Action bulkLoad(const Enumerator &enumerate, Address mbarrier) {
  return [=](Warp &warp) {
    Block &block = warp.block;
    forEachLane(warp.getActive(), [&](unsigned lane) {
      PhaseBarrier &barrier = warp.useMbarrier(mbarrier, lane);
      Accessor by =
          until(barrier.getCompletion(), warp.asLane(lane, Proxy::Async));
      barrier.startCopy(warp.timeline, warp.getLine());
      uint32_t bytes = 0;
      enumerate(warp, lane, [&](const Piece &piece) {
        copyIn(block, piece, pieceBytes, by);
        bytes += pieceBytes;
      });
      block.scheduler.completeLater(
          [&barrier, bytes] { barrier.finishCopy(bytes); });
    });
  };
}

static Action bulkStore(const Enumerator &enumerate) {
  return [=](Warp &warp) {
    forEachLane(warp.getActive(), [&](unsigned lane) {
      CopyQueues &queues = warp.getCopyQueues(lane);
      Accessor by = warp.asLane(lane, Proxy::Async);
      Accessor reader = until(queues.bulkReads.issue(by.line), by);
      Accessor writer = until(queues.bulkWrites.issue(by.line), by);
      enumerate(warp, lane, [&](const Piece &piece) {
        std::byte bytes[pieceBytes];
        uint16_t undefined = warp.block.shared.read(piece.sharedAddress, bytes,
                                                    pieceBytes, reader);
        if (undefined & lowBits(piece.validBytes))
          warp.deferUninitialized(concat("it stores uninitialized data from ",
                                         "shared address ",
                                         Hex{piece.sharedAddress}));
        if (piece.validBytes)
          warp.block.global.write(piece.globalAddress, bytes, piece.validBytes,
                                  writer);
      });
    });
  };
}

static Action decodeBulkCopy(Decoder &decoder) {
  bool isLoad =
      decoder.expectAny({"bulk_group", "mbarrier::complete_tx::bytes"});
  decoder.expectAny({"shared::cta", "shared::cluster"});
  decoder.expectAny({"global"});
  bool hasPolicy = decoder.takeCacheHints();
  Enumerator enumerate = decoder.take("tensor") ? decodeBox(decoder, isLoad)
                                                : decodeRange(decoder, isLoad);
  Action action = isLoad ? bulkLoad(enumerate, decoder.address(Space::Shared))
                         : bulkStore(enumerate);
  if (hasPolicy)
    decoder.source(u64);
  return action;
}

static Action decodeBulkCommit(Decoder &) {
  return onQueues([](CopyQueues &queues, Timeline &) {
    queues.bulkReads.commit();
    queues.bulkWrites.commit();
  });
}

static Action decodeBulkWait(Decoder &decoder) {
  bool coversWrites = !decoder.take("read");
  return onQueues(
      [=, allowed = decoder.literal()](CopyQueues &queues, Timeline &timeline) {
        queues.bulkReads.wait(timeline, allowed);
        if (coversWrites)
          queues.bulkWrites.wait(timeline, allowed);
      });
}

static Action decodePrefetchTensorMap(Decoder &decoder) {
  Space space = decoder.takeSpace();
  return [map = decoder.address(space)](Warp &warp) {
    forEachLane(warp.getActive(),
                [&](unsigned lane) { loadTensorMap(warp, map, lane); });
  };
}

void raddle::sim::ptx::addCopyInstructions(InstructionTable &table) {
  table["cp.async.ca"] = table["cp.async.cg"] = decodeCopy;
  table["cp.async.commit_group"] = decodeCommit;
  table["cp.async.wait_group"] = decodeWait;
  table["cp.async.wait_all"] = decodeWaitAll;
  table["cp.async.bulk"] = decodeBulkCopy;
  table["cp.async.bulk.commit_group"] = decodeBulkCommit;
  table["cp.async.bulk.wait_group"] = decodeBulkWait;
  table["prefetch.tensormap"] = table["prefetch.param.tensormap"] =
      table["prefetch.const.tensormap"] = decodePrefetchTensorMap;
}
