//===- Simplify.h - Rules that leave smaller scans --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_RECURRENCE_SIMPLIFY_H
#define RADDLE_LIB_RECURRENCE_SIMPLIFY_H

#include "Scans.h"

namespace raddle::fuse {

/// Makes a scan of a reduction whose results differ only in where it ends, or
/// only in where it starts.
void formPrefix(Expander &b, alg::ReduceOp reduce);

// Each of these returns whether it has changed anything.

/// Has the readers of a scan whose runs differ only in their bounds look up
/// its results, in tables that grow with its length and not with the square.
bool tabulateIntervals(Expander &b, alg::ScanOp scan);

/// Takes the first value out of a state that is only ever scaled.
bool factorStart(Expander &b, alg::ScanOp scan);

/// Makes a scan of its own of a readout whose weights are the same at all
/// steps.
bool carryReadout(Expander &b, alg::ScanOp scan);

} // namespace raddle::fuse

#endif // RADDLE_LIB_RECURRENCE_SIMPLIFY_H
