//===- StateSpace.h - A state that outer products are added to --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_RECURRENCE_STATESPACE_H
#define RADDLE_LIB_RECURRENCE_STATESPACE_H

#include "Recurrence.h"
#include "llvm/Support/Error.h"

namespace raddle::fuse {

/// A recurrence in which a step takes the state S to
///
///   decay * S[d, e] + the sum of key[d] * value[e] over its writes,
///
/// and which is read only through sums over d. One write's value may also hold
/// `gain` times such a sum, the *probe*.
struct StateSpace {
  struct Write {
    mlir::Value key, value;
  };
  /// The sum over d of `query[d]` times the state, before a step or after it.
  struct Readout {
    mlir::Value query;
    bool isAfter = false;
    /// Whether the step's decay has acted. Only a probe has one without the
    /// other, and only of a decay along d.
    bool isDecayed = isAfter;
  };

  /// The error says why `recurrence` has no such form. A null `d` is chosen.
  static llvm::Expected<StateSpace>
  derive(Expander &b, const Recurrence &recurrence, mlir::Value d = nullptr);

  mlir::Value d, e, decay;
  /// With a probe, the first is the one that has it, and its value may be null.
  llvm::SmallVector<Write> writes;
  Readout probe;
  mlir::Value gain;
  /// The recurrence's, with each sum over d of the state among `readouts`.
  llvm::SmallVector<Recurrence::Output> outputs;
  llvm::MapVector<mlir::Value, Readout> readouts;
  /// The 16-bit type that factors come from or may be rounded to, or null.
  mlir::Type operandType;
};

} // namespace raddle::fuse

#endif // RADDLE_LIB_RECURRENCE_STATESPACE_H
