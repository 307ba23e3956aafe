//===- Trials.h - Runs repairs on the values that break them ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_FUSE_TRIALS_H
#define RADDLE_FUSE_TRIALS_H

#include "Anchor.h"
#include "Moment.h"
#include "llvm/Support/Error.h"

namespace raddle::fuse {

/// Two conditions that must agree whenever `from` is an extreme of `term` and
/// more, and `to` an extreme of `from` and more.
struct TieLaw {
  alg::ReduceKind kind;
  mlir::Value term, from, to;
  mlir::Value atOnce, inSteps;
};

llvm::Error tryAnchor(ScalarBuilder &b, const Anchor &anchor);
llvm::Error tryTie(const TieLaw &law);
llvm::Error tryMoment(ScalarBuilder &b, const Moment &moment);
llvm::Error tryOffset(ScalarBuilder &b);

} // namespace raddle::fuse

#endif // RADDLE_FUSE_TRIALS_H
