//===- NanSkipping.h - Extremes that pass over NaN --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_IMPORT_NANSKIPPING_H
#define RADDLE_IMPORT_NANSKIPPING_H

#include "Alg/AlgOps.h"

namespace raddle::importer {

/// An extreme that passes over NaN, as `maxnumf` does.
struct NanSkippingExtreme {
  mlir::Value exact;
  /// The cheaper value that keeps NaN, and the reduction in it. It is the same
  /// unless a term is NaN or there are no terms.
  mlir::Value plain;
  alg::ReduceOp reduction;
};

/// Uses the plain extreme if no result of `formula` can tell the difference, as
/// in a softmax, where one NaN makes the whole row NaN anyway.
void simplify(NanSkippingExtreme extreme, mlir::Block &formula);

} // namespace raddle::importer

#endif // RADDLE_IMPORT_NANSKIPPING_H
