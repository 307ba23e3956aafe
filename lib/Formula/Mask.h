//===- Mask.h - The conditions that keep a term -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_FORMULA_MASK_H
#define RADDLE_FORMULA_MASK_H

#include "Formula.h"

namespace raddle::fuse {

/// A conjunction, held as the set of its conditions. Empty, it keeps all terms.
class Mask : public llvm::SmallSetVector<mlir::Value, 4> {
public:
  Mask() = default;
  explicit Mask(mlir::Value condition) { add(condition); }

  /// Adds each part of `condition`, which may be null.
  void add(mlir::Value condition);
  bool includes(const Mask &other) const;
  bool equals(const Mask &other) const {
    return size() == other.size() && includes(other);
  }
  Mask without(const Mask &other) const;

  /// If one branch of `select` is the identity, adds the condition of the
  /// other, and returns that; otherwise null.
  mlir::Value liftFrom(ScalarBuilder &b, mlir::arith::SelectOp select,
                       Predicate isIdentity);
  /// Adds the conditions under which the factors of `term` are not 0, and
  /// returns the term without them.
  mlir::Value liftFromFactors(ScalarBuilder &b, mlir::Value term);

  /// The conjunction as one value, or null if it is empty.
  mlir::Value build(ScalarBuilder &b) const;
  /// `value` where the mask holds, and `otherwise` elsewhere.
  mlir::Value apply(ScalarBuilder &b, mlir::Value value,
                    mlir::Value otherwise) const;

  /// The first and last values of `index` that its size and the conditions
  /// which bound it leave.
  std::pair<mlir::Value, mlir::Value>
  bound(ScalarBuilder &b, alg::FreeIndices &free, mlir::Value index) const;
  /// Where a side of a comparison wraps, as `j + w` may, which bounds on
  /// `index` do not follow. Null if none can.
  mlir::Value findWrap(ScalarBuilder &b, alg::FreeIndices &free,
                       mlir::Value index) const;
  /// How many values of `index` the mask keeps, without visiting them. Null
  /// unless every condition is a bound on the index, or ignores it.
  mlir::Value count(ScalarBuilder &b, alg::FreeIndices &free,
                    mlir::Value index) const;
  /// Whether the mask keeps any value of `index`. Where it cannot count them,
  /// it calls `reduceMax` to take a value's maximum under this mask.
  mlir::Value
  keepsAny(ScalarBuilder &b, alg::FreeIndices &free, mlir::Value index,
           llvm::function_ref<mlir::Value(mlir::Value)> reduceMax) const;
};

} // namespace raddle::fuse

#endif // RADDLE_FORMULA_MASK_H
