//===- SplitSweep.h - A sweep in parts, and their merge ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_FUSE_SPLITSWEEP_H
#define RADDLE_FUSE_SPLITSWEEP_H

#include "SweepPlan.h"

namespace raddle::fuse {

/// Builds `plan` as one sweep for each position of the index `part`, whose
/// states stage `stage` stores. Returns each accumulator merged over the parts.
///
/// A merge is the sweep's own step, with a part's states for the old ones and
/// no new terms: each is repaired to where the merged states stand, and folded.
llvm::SmallVector<mlir::Value> buildInParts(ScalarBuilder &b,
                                            alg::FreeIndices &free,
                                            SweepPlan plan, mlir::Value part,
                                            int64_t stage);

} // namespace raddle::fuse

#endif // RADDLE_FUSE_SPLITSWEEP_H
