//===- Growth.h - Integers that repeat, or rise evenly ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_FORMULA_GROWTH_H
#define RADDLE_FORMULA_GROWTH_H

#include "Affine.h"

namespace raddle::fuse {

/// How much `value` grows whenever `variable` grows by `step`, if that is
/// proved to be one number. It is 0 for a value of any type that repeats.
std::optional<int64_t> findGrowth(mlir::Value value, mlir::Value variable,
                                  int64_t step);
std::optional<int64_t> findGrowth(const Affine &sum, mlir::Value variable,
                                  int64_t step);

} // namespace raddle::fuse

#endif // RADDLE_FORMULA_GROWTH_H
