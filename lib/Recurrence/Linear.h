//===- Linear.h - Values that are linear in a state -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_RECURRENCE_LINEAR_H
#define RADDLE_LIB_RECURRENCE_LINEAR_H

#include "Recurrence.h"

namespace raddle::fuse {

/// A value as `x * scale + term`. For `Max` or `Min` it is that extreme of
/// `x + scale` and `term`.
struct Line {
  /// Nothing unless `value` is such a function of `x`. A reduction of `x` is
  /// another value, so `term` and `scale` may hold one.
  static std::optional<Line> find(ScalarBuilder &b, mlir::Value value,
                                  mlir::Value x,
                                  alg::ReduceKind kind = alg::ReduceKind::Sum);
  /// The step of a recurrence of one state, if no other part of it needs that.
  static std::optional<Line> findStep(ScalarBuilder &b,
                                      const Recurrence &recurrence);

  /// `x` under a scale, and the scale that leaves it as it is.
  mlir::Value times(ScalarBuilder &b, mlir::Value x, mlir::Value by) const;
  mlir::Value getUnit(ScalarBuilder &b, mlir::Type type) const;

  alg::ReduceKind kind = alg::ReduceKind::Sum;
  /// Null for no such part.
  mlir::Value scale, term;
  /// False where a select leaves `x` out, so that even a NaN is gone.
  mlir::Value keeps;
};

/// Whether Z3 proves `written` and `derived` equal over the reals. It follows
/// sums, products and selects, and takes all else for arbitrary numbers.
bool proveStep(mlir::Value written, mlir::Value derived);

} // namespace raddle::fuse

#endif // RADDLE_LIB_RECURRENCE_LINEAR_H
