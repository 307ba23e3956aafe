//===- IntegerRange.h - Bounds on integers ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_FORMULA_INTEGERRANGE_H
#define RADDLE_FORMULA_INTEGERRANGE_H

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/OpDefinition.h"

namespace raddle::fuse {

/// Whether an integer is known to lie where f16 and bf16 hold every one.
bool isByte(mlir::Value integer);

/// Whether an integer is known to fit 32 bits without a sign.
bool isWord(mlir::Value integer);

/// i8 or ui8, if one is known to hold an integer; otherwise null.
mlir::IntegerType findByteType(mlir::Value integer);

/// Its least and greatest value, with each index in its range.
std::pair<int64_t, int64_t> findRange(mlir::Value integer);

/// What `integer` comes to, if it is a quotient that has only one value or a
/// narrowing that loses nothing; otherwise null.
mlir::OpFoldResult foldByRange(mlir::Value integer);

/// Far beyond any position, and far from overflow.
inline constexpr int64_t kVast = int64_t{1} << 60;

/// Whether an integer may lie so near the limits of i64 that adding a position
/// to it could wrap.
bool mayBeVast(mlir::Value integer);

} // namespace raddle::fuse

#endif // RADDLE_FORMULA_INTEGERRANGE_H
