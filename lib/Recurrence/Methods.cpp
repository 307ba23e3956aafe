//===- Methods.cpp - The ways to run a recurrence -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Methods.h"

#include "Formula/Stages.h"

using namespace mlir;

namespace raddle::fuse {

/// What a way must gain, if it adds kernels and the memory between them.
constexpr double kWorthKernels = 1.15;

static void keepFaster(Lowered &best, Lowered other, double margin = 1) {
  if (other.cycles * margin < best.cycles)
    best = std::move(other);
}

Lowered Methods::lowerAsMatrix(const Recurrence &recurrence,
                               std::string &obstacle) {
  llvm::Expected<StateSpace> space = StateSpace::derive(b, recurrence);
  auto decline = [&](const Twine &why) {
    return obstacle = why.str(), Lowered();
  };
  if (!space)
    return decline(toString(space.takeError()));
  if (!space->operandType)
    return decline("its factors do not all come from 16-bit values, and no "
                   "`operands` type allows rounding them");
  auto columns = dyn_cast<IntegerAttr>(getSizeExpr(space->d));
  if (!columns || columns.getInt() > kLongestTile)
    return decline("index " + getName(space->d) +
                   " needs a fixed size of at most " + Twine(kLongestTile));
  if (space->probe.query && (b.free.dependsOn(space->decay, space->e) ||
                             b.free.dependsOn(space->gain, space->e)))
    return decline("its decay differs along an index that its probe keeps");

  // Multiplying out leaves sums that need no state.
  SmallVector<Value *> roots;
  for (Recurrence::Output &output : space->outputs)
    roots.push_back(&output.value);
  for (StateSpace::Write &write : space->writes)
    if (write.value)
      roots.push_back(&write.value);
  hoistReductions(b, roots, recurrence.index);

  Lowered lowered =
      lowerByProducts(b, writer, recurrence, *space, /*isPrepared=*/false);
  // Otherwise a chunk has just one product that needs no state.
  if (space->probe.query || b.free.dependsOn(space->decay, space->d))
    keepFaster(
        lowered,
        lowerByProducts(b, writer, recurrence, *space, /*isPrepared=*/true),
        kWorthKernels);

  obstacle = lowered ? "the chunk form is predicted to be slower"
                     : "no tile holds the chunk form";
  return lowered;
}

Lowered Methods::lowerOnChip(const Recurrence &recurrence) {
  Lowered best;
  std::string obstacle = "it has few steps";
  if (b.setting.getSize(recurrence.index) >= kFewestChunked) {
    best = lowerAsMatrix(recurrence, obstacle);
    if (std::optional<Line> step = Line::findStep(b, recurrence);
        step && !best) {
      best = lowerByPrefix(b, writer, recurrence, *step);
      if (best || recurrence.states.front().getAxes().size() < 2)
        obstacle = "composing its steps is predicted to be slower";
    }
  }
  keepFaster(best, writer.write({recurrence}, "serial",
                                "its states stay on chip, and take one step at "
                                "a time, because " +
                                    obstacle));
  return best;
}

/// The lengths of parts that would give the GPU enough to do: if a thread takes
/// a few elements of the state, if a block takes one, or a tile of them.
static SmallVector<int64_t> choosePartLengths(const Setting &setting,
                                              const Recurrence &recurrence) {
  constexpr double shortest = 256;
  double steps = setting.getSize(recurrence.index),
         elements = setting.count(recurrence.states.front().getAxes());
  llvm::SmallSetVector<int64_t, 4> lengths;
  for (double perMultiprocessor : {8, 4096, 16384}) {
    double parts = perMultiprocessor *
                   static_cast<double>(setting.machine.multiprocessors) /
                   elements;
    if (parts >= 2 && steps >= 8 * shortest)
      lengths.insert(static_cast<int64_t>(llvm::bit_ceil(
          static_cast<uint64_t>(std::max(steps / parts, shortest)))));
  }
  return {lengths.begin(), lengths.end()};
}

Lowered Methods::lower(Recurrence recurrence) {
  hoistReductions(b, recurrence.getRoots(), recurrence.index);
  Lowered best = lowerOnChip(recurrence), split;
  if (!best)
    return lowerStepwise(b, writer, recurrence);
  if (std::optional<Line> step = Line::findStep(b, recurrence))
    for (int64_t length : choosePartLengths(b.setting, recurrence))
      keepFaster(split, splitTime(b, *this, recurrence, *step, length));
  keepFaster(best, split, kWorthKernels);
  return best;
}

} // namespace raddle::fuse
