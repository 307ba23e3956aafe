//===- TensorCore.h - The arithmetic of a matrix instruction ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_SIMULATOR_TENSORCORE_H
#define RADDLE_LIB_SIMULATOR_TENSORCORE_H

#include "Float.h"

namespace raddle::sim {

/// One warp's share of a product: c[rows][columns] += a[rows][depth] *
/// b[depth][columns]. Floats hold every input format exactly.
struct MatrixTile {
  static constexpr unsigned rows = 16, maxColumns = 256, maxDepth = 32;

  /// A multiple of 8.
  unsigned columns;
  unsigned depth;
  float a[rows][maxDepth];
  float b[maxDepth][maxColumns];
  float c[rows][maxColumns];
};

/// Adds as tensor cores do. The exact products and the accumulator are aligned
/// to the largest exponent among them and cut to `fractionBits` bits after the
/// point; their sum is then cut, not rounded, to a float.
void multiplyTruncating(MatrixTile &tile, const FloatFormat &aFormat,
                        const FloatFormat &bFormat, int fractionBits);

} // namespace raddle::sim

#endif // RADDLE_LIB_SIMULATOR_TENSORCORE_H
