//===- Precision.h - How many digits a float needs --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_FORMULA_PRECISION_H
#define RADDLE_FORMULA_PRECISION_H

#include "mlir/IR/Value.h"

namespace raddle::fuse {

/// Bounds on the finite numbers that a float can be.
struct Precision {
  /// Those of f32, unless the way that it is computed shows fewer.
  static Precision of(mlir::Value value);
  static Precision of(mlir::Type type);
  static Precision ofIntegers(int64_t least, int64_t most);
  static Precision ofNumber(float number);

  Precision operator*(const Precision &other) const;
  /// Whether rounding to `type` changes none of them. As anywhere, what is
  /// under 2^-126 may be lost.
  bool fits(mlir::Type type) const;

  /// Each has at most so many binary digits, is a multiple of `unit`, and is at
  /// most `largest` in size.
  int digits = 1;
  double unit = 1, largest = 1;
};

} // namespace raddle::fuse

#endif // RADDLE_FORMULA_PRECISION_H
