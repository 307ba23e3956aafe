//===- Selection.h - Combiners that keep one term ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A maximum, a minimum or its position can be spelled in many ways with
// comparisons and selects. Such a combiner sees only how a term compares with
// the accumulator, so running it on each outcome tells what it computes.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_IMPORT_SELECTION_H
#define RADDLE_IMPORT_SELECTION_H

#include "mlir/IR/Block.h"

namespace raddle::importer {

/// Whether `value` is computed from `argument` within the argument's block.
bool isComputedFrom(mlir::Value value, mlir::BlockArgument argument);

/// Which term a combiner keeps.
struct Selection {
  /// What is compared with the accumulator.
  mlir::Value term;
  bool isMax = false;
  bool isUnsigned = false;
  /// Whether a NaN term is passed over, and whether a term replaces a NaN.
  bool skipsNan = false, replacesNan = false;

  /// What a second accumulator records of the term that is kept, or null.
  mlir::Value payload;
  /// Which of several equal terms that is. `Lowest` has the lowest payload.
  enum Tie : uint8_t { First, Last, Lowest } tie = First;
};

/// Recognises `next` as the greater or lesser of `accumulator` and a term.
std::optional<Selection> matchExtreme(mlir::Value next,
                                      mlir::BlockArgument accumulator);

/// Recognises `nextRecord` as a payload that replaces `record` whenever the
/// term replaces `accumulator`.
std::optional<Selection> matchPosition(mlir::Value next,
                                       mlir::BlockArgument accumulator,
                                       mlir::Value nextRecord,
                                       mlir::BlockArgument record);

} // namespace raddle::importer

#endif // RADDLE_IMPORT_SELECTION_H
