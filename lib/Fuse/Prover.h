//===- Prover.h - Checks what fusion derives --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The checks read the ops that will be emitted, not a description of them.
// Each leaves some dead ops behind.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_FUSE_PROVER_H
#define RADDLE_FUSE_PROVER_H

#include "Anchor.h"
#include "Moment.h"
#include "Offset.h"
#include "Tie.h"
#include "llvm/Support/Error.h"

namespace raddle::fuse {

/// Whether Z3 proves, within a fixed amount of work, that `a` and `b` are equal
/// over the reals wherever no divisor is 0 and all of `assumed` hold. Each of
/// `atoms`, and any op that it does not know, stands for an arbitrary number.
/// A select is followed both ways if its condition is among them.
bool proveEqual(mlir::Value a, mlir::Value b,
                llvm::ArrayRef<mlir::Value> atoms = {},
                llvm::ArrayRef<mlir::Value> assumed = {});

/// Proves that the repair moves a sum of weights from any position to any
/// other. The reals miss what breaks in practice, so it then runs the guarded
/// steps in f32 on every short sequence of removed, zero, ordinary, huge,
/// infinite and NaN terms, as one sweep and as two that are merged, and
/// compares them with the formula as written.
llvm::Error checkAnchor(ScalarBuilder &b, const Anchor &anchor);

/// Proves that a term passes the test at a later extreme exactly if it passed
/// at an earlier one and that one passes too. Then tries the same in f32.
llvm::Error checkTie(ScalarBuilder &b, const Tie &tie);

/// Proves that the shift moves any sum of terms from any centres to any others,
/// and in the end gives `written`. Then tries it in f32, as for an anchor.
llvm::Error checkMoment(ScalarBuilder &b, const Moment &moment,
                        mlir::Value written);

/// Proves that the factor is its weight plus its rest at any extremes, and that
/// the shift turns one weight into any other. Then tries the steps in f32.
llvm::Error checkOffset(ScalarBuilder &b, const Offset &offset);

} // namespace raddle::fuse

#endif // RADDLE_FUSE_PROVER_H
