//===- Traffic.cpp - What reaches DRAM ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A tensor crosses the bus once for each loop that goes through it, and again
// as far as what tiles share does not fit the L2 cache.
//
//===----------------------------------------------------------------------===//

#include "Traffic.h"

#include "Alg/AlgOps.h"
#include "Alg/Typical.h"
#include "raddle/Cost/Cost.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace raddle::tile;

namespace raddle {

/// The share of L2 that keeps what blocks read again. It is in two halves, and
/// each has its own copy.
constexpr double usefulL2 = 0.5;

/// The bytes that DRAM could move in the time that it loses on each run. It is
/// fitted.
constexpr double runOverhead = 128;

/// Whether threads take a piece of several rows now, and the next piece only a
/// trip later. Elsewhere, neighbouring pieces are asked for together.
static bool walksRows(Operation *access) {
  auto gather = dyn_cast<GatherOp>(access);
  return gather && gather.getContiguous() == 1 &&
         getShape(gather.getType())[0] > 1 &&
         isa<scf::ForOp>(gather->getParentOp()) &&
         !gather->getParentOfType<KernelOp>().getPersistent() &&
         countTrips(gather->getParentOp()) > 1;
}

double countTrips(Operation *loop) {
  auto trips = loop->getAttrOfType<FloatAttr>(typicalTripsAttr);
  return trips ? trips.getValueAsDouble() * countTrips(loop->getParentOp()) : 1;
}

static double countTensorBytes(func::FuncOp function, int64_t tensor,
                               const alg::Typical &typical) {
  int64_t result = tensor - function.getNumArguments();
  Type type = result < 0 ? function.getArgumentTypes()[tensor]
                         : function.getResultTypes()[result];
  auto shape =
      result < 0
          ? function.getArgAttrOfType<ArrayAttr>(tensor, alg::kShapeAttr)
          : function.getResultAttrOfType<ArrayAttr>(result, alg::kShapeAttr);
  double bytes = std::max(static_cast<double>(getBits(type)) / 8, 1.0);
  for (Attribute extent : shape ? shape.getValue() : ArrayRef<Attribute>())
    bytes *= std::max(typical.evaluate(extent), 0.0);
  return bytes;
}

namespace {
/// The bytes that one block asks for, and the most that differ among all
/// blocks.
struct Request {
  double each = 0, distinct = 0;
  /// How much longer it takes for coming in short runs.
  double slowdown = 1;
};
} // namespace

/// For each tensor in each loop.
static llvm::MapVector<std::pair<int64_t, Block *>, Request>
countRequests(KernelOp kernel) {
  llvm::MapVector<std::pair<int64_t, Block *>, Request> requests;
  auto add = [&](auto access, Point shape, Type type) {
    Request &request = requests[{access.getTensor(), access->getBlock()}];
    double bytes = static_cast<double>(getBits(type)) / 8;
    request.each += static_cast<double>(shape[0] * shape[1]) * bytes *
                    countTrips(access->getParentOp());
    auto elements =
        access->template getAttrOfType<FloatAttr>(typicalElementsAttr);
    if (walksRows(access))
      request.slowdown =
          1 + runOverhead / (static_cast<double>(shape[1]) * bytes);
    request.distinct +=
        elements ? elements.getValueAsDouble() * bytes : HUGE_VAL;
  };
  for (LoadOp load : kernel.collect<LoadOp>())
    add(load, load.getType().getShape(false), load.getType().getElementType());
  for (GatherOp gather : kernel.collect<GatherOp>())
    if (llvm::none_of(gather->getUsers(), llvm::IsaPred<RecallOp>))
      add(gather, getShape(gather.getType()), gather.getType());
  for (StoreOp store : kernel.collect<StoreOp>())
    add(store, getShape(store.getValue().getType()),
        store.getValue().getType());
  return requests;
}

double countDramBytes(KernelOp kernel, func::FuncOp function, double blocks,
                      const Machine &machine) {
  auto typical = alg::Typical::fromAttr(kernel.getTypicalAttr());
  double once = 0, reused = 0, again = 0;
  // Tiles that run together lie in a square, and share its rows and columns.
  double sharers = std::sqrt(static_cast<double>(machine.multiprocessors));
  for (auto [place, request] : countRequests(kernel)) {
    double asked = blocks * request.each,
           size = std::min({countTensorBytes(function, place.first, typical),
                            asked, request.distinct});
    once += size * request.slowdown;
    reused += asked > 2 * size ? size : 0;
    again += std::max(asked / sharers - size, 0.0);
  }
  // Tiles that have only rows to differ in all run together.
  ArrayRef<double> tiles = {};
  if (auto plane = kernel->getAttrOfType<DenseF64ArrayAttr>(typicalTilesAttr))
    tiles = plane;
  if (tiles.size() != 2 || std::min(tiles[0], tiles[1]) <= 1)
    return once;
  double held = reused * tiles[0] * tiles[1] / blocks;
  double missed =
      1 - usefulL2 * static_cast<double>(machine.l2Bytes) / std::max(held, 1.0);
  return once + std::max(missed, 0.0) * again;
}

} // namespace raddle
