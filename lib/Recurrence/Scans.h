//===- Scans.h - Facts about scans ------------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_RECURRENCE_SCANS_H
#define RADDLE_LIB_RECURRENCE_SCANS_H

#include "Formula/States.h"
#include "Recurrence.h"

namespace raddle::fuse {

/// Whether the state has more elements than any read or sum in its step, as
/// a sum of outer products does. It is then too large to store for each step.
bool isExpanded(alg::ScanOp scan, size_t state, alg::FreeIndices &free);
bool isExpanded(alg::ScanOp scan, alg::FreeIndices &free);

/// Whether the step needs no other scan.
bool isReady(alg::ScanOp scan);

/// A read of a result of a scan.
struct ScanRead {
  enum Kind : uint8_t { Before, After, Final };

  /// Nothing for any other value.
  static std::optional<ScanRead> match(mlir::Value value);
  /// The axes of the result, as the scan names them.
  mlir::ValueRange getAxes() const;
  /// Whether it takes each element once, under indices of the same sizes.
  bool isRenaming() const;
  /// Has its users take `value`, which is in terms of the scan's own indices.
  void replaceWith(Expander &b, mlir::Value value);

  alg::ReadOp op;
  alg::ScanOp scan;
  size_t state = 0;
  Kind kind = Before;
};

/// Those that have users.
llvm::SmallVector<ScanRead> findReads(alg::ScanOp scan);

/// Makes a scan of one state, and returns it. `step` maps the state to the
/// next.
alg::ScanOp makeScan(ProgramBuilder &b, mlir::Value index,
                     mlir::ValueRange axes, mlir::Value init, bool reverse,
                     llvm::function_ref<mlir::Value(mlir::Value)> step);

/// Takes a scan's step, and values that read its results, into a recurrence.
class ScanImporter {
public:
  ScanImporter(Expander &b, alg::ScanOp scan);

  /// `value` in terms of the recurrence, with some indices renamed.
  mlir::Value import(mlir::Value value,
                     const Replacements &names = Replacements());
  /// Adds an output for the state at the start of each `period` steps, or at
  /// their end. Returns its axes, of which the first counts the periods.
  llvm::SmallVector<mlir::Value> addBorders(size_t state, int64_t period,
                                            bool atEnd);

  Recurrence recurrence;

private:
  mlir::Value importRead(alg::ReadOp read, Mapper &map);

  Expander &b;
  alg::ScanOp scan;
  llvm::DenseSet<mlir::Value> stateful;
};

} // namespace raddle::fuse

#endif // RADDLE_LIB_RECURRENCE_SCANS_H
