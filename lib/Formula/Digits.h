//===- Digits.h - An index as a group and a member --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_FORMULA_DIGITS_H
#define RADDLE_FORMULA_DIGITS_H

#include "Formula.h"

namespace raddle::fuse {

/// Two new indices, such that `index` is group * `members` + member.
struct Digits {
  Digits(mlir::Value index, int64_t members);

  /// The groups that a `size` has.
  static mlir::Attribute countGroups(mlir::Attribute size, int64_t members);

  /// The index, from its digits.
  mlir::Value getPosition(ScalarBuilder &b) const;
  /// The digits, from the index.
  mlir::Value getQuotient(ScalarBuilder &b) const;
  mlir::Value getRemainder(ScalarBuilder &b) const;
  /// The index and both of those, in terms of the digits.
  llvm::SmallDenseMap<mlir::Value, mlir::Value>
  getReplacements(ScalarBuilder &b) const;
  /// `value` in terms of the digits.
  mlir::Value apply(ScalarBuilder &b, alg::FreeIndices &free,
                    mlir::Value value) const;

  mlir::Value index, group, member;
  int64_t members;
  /// Whether the last group is known to be full.
  bool isExact;
};

/// A tensor of `value`, which has the digits of `all` in place of their
/// indices, and its element at `axes`. A digit may have digits too. Null if it
/// would have too many axes.
alg::ReadOp readByDigits(ScalarBuilder &b, alg::FreeIndices &free,
                         mlir::Value value, mlir::ValueRange axes,
                         llvm::ArrayRef<Digits> all);

/// `value` with a group in place of each index of which it needs only a
/// quotient, and the digits of those indices.
std::pair<mlir::Value, llvm::SmallVector<Digits>>
findGroups(ScalarBuilder &b, alg::FreeIndices &free, mlir::Value value);

/// The constants above 1 that `index`, or a sum with it, is divided by on the
/// way to `values`.
llvm::SmallVector<int64_t> findDivisors(mlir::ValueRange values,
                                        mlir::Value index,
                                        int64_t largest = INT64_MAX);

} // namespace raddle::fuse

#endif // RADDLE_FORMULA_DIGITS_H
