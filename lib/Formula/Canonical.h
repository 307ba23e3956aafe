//===- Canonical.h - One spelling of positions and conditions ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_FORMULA_CANONICAL_H
#define RADDLE_FORMULA_CANONICAL_H

#include "Affine.h"

namespace raddle::fuse {

/// An equal integer or bool, in the form that shows most to later analyses: a
/// position is made of sums, multiples and quotients, and a condition of `&`
/// and `|` over comparisons. Its operands must have that form already.
mlir::Value canonicalize(ScalarBuilder &b, mlir::Value value);

/// The sum that is at most 0 just where `condition` holds, unless it may wrap.
std::optional<Affine> getExcess(mlir::Value condition);

} // namespace raddle::fuse

#endif // RADDLE_FORMULA_CANONICAL_H
