//===- Affine.h - Integers as sums of multiples -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_FORMULA_AFFINE_H
#define RADDLE_FORMULA_AFFINE_H

#include "ScalarBuilder.h"
#include "llvm/ADT/MapVector.h"

namespace raddle::fuse {

/// The value of a constant that fits 32 bits.
std::optional<int64_t> getSmallConstant(mlir::Value value);

/// An integer as a constant plus multiples of *atoms*, which are any other
/// values. It equals that integer even where the arithmetic wraps.
struct Affine {
  Affine() = default;
  explicit Affine(mlir::Value value);

  int64_t getFactor(mlir::Value atom) const { return terms.lookup(atom); }
  /// Adds `factor` times `other`.
  Affine &add(const Affine &other, int64_t factor = 1);
  /// The least and greatest value, with each index in its range. Nothing if
  /// the sum may come near the limits of i64.
  std::optional<std::pair<int64_t, int64_t>> getRange() const;
  mlir::Value build(ScalarBuilder &b) const;

  /// No factor is 0.
  llvm::SmallMapVector<mlir::Value, int64_t, 4> terms;
  int64_t constant = 0;
  /// Whether some atom has dropped out on the way.
  bool hasCancelled = false;

private:
  void addAtom(mlir::Value atom, int64_t factor);
  void collect(mlir::Value value, int64_t factor, int &visits);
};

/// `value` without what cancels in it or what ranges decide, as (4g + m) // 4
/// is g. Its operands must be simplified already.
mlir::Value simplifyInteger(ScalarBuilder &b, mlir::Value value);

} // namespace raddle::fuse

#endif // RADDLE_FORMULA_AFFINE_H
