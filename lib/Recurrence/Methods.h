//===- Methods.h - The ways to run a recurrence -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_RECURRENCE_METHODS_H
#define RADDLE_LIB_RECURRENCE_METHODS_H

#include "Chunks.h"
#include "Linear.h"
#include "StageWriter.h"
#include "StateSpace.h"

namespace raddle::fuse {

/// Writes the stages of each way that suits a recurrence, and takes the one
/// that is predicted fastest. The calls of the others are left unused.
class Methods {
public:
  Methods(Expander &b, StageWriter &writer) : b(b), writer(writer) {}

  /// There is always a way.
  Lowered lower(Recurrence recurrence);
  /// The fastest that keeps the states on chip, and does not split time.
  Lowered lowerOnChip(const Recurrence &recurrence);

private:
  Lowered lowerAsMatrix(const Recurrence &recurrence, std::string &obstacle);

  Expander &b;
  StageWriter &writer;
};

/// Threads compose the steps of an element-wise recurrence.
Lowered lowerByPrefix(Expander &b, StageWriter &writer,
                      const Recurrence &recurrence, const Line &step);

/// The chunk form: many steps at a time, as matrix products.
Lowered lowerByProducts(Expander &b, StageWriter &writer,
                        const Recurrence &recurrence, const StateSpace &space,
                        bool isPrepared);

/// Has `form` read the matrices that need neither its state nor the axis `kept`
/// from an earlier stage, whose tiles have `row` for their rows. Returns that
/// stage's cycles, which are infinite if there is none.
double prepareChunks(Expander &b, StageWriter &writer, Chunked &form,
                     mlir::Value row, mlir::Value kept);

/// Runs parts of `length` steps side by side, once from no state and once from
/// their true ones.
Lowered splitTime(Expander &b, Methods &methods, const Recurrence &recurrence,
                  const Line &step, int64_t length);

/// Keeps the states in memory, and launches a kernel for each step.
Lowered lowerStepwise(Expander &b, StageWriter &writer,
                      const Recurrence &recurrence);

} // namespace raddle::fuse

#endif // RADDLE_LIB_RECURRENCE_METHODS_H
