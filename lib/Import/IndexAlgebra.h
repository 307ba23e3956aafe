//===- IndexAlgebra.h - Exact sizes and subscripts --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Sizes and subscripts are polynomials, and what is not a sum or a product is
// an atom of its own. Knowing the range of each index, the algebra finds that
// (b * H + h) // H is b, so a reshape and its inverse leave no trace.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_IMPORT_INDEXALGEBRA_H
#define RADDLE_IMPORT_INDEXALGEBRA_H

#include "Polynomial.h"
#include "mlir/IR/Builders.h"

#include <deque>

namespace raddle::importer {

struct Atom {
  enum Kind : uint8_t {
    /// A run-time size, which is not negative.
    Size,
    /// Ranges over 0 .. a - 1.
    Index,
    /// Any integer, such as one read from a tensor.
    Unknown,
    /// a // b, where b is not negative.
    FloorDiv,
    Min,
    Max,
    /// 1 if a >= 0, and otherwise 0.
    IsNonNegative,
    /// 1 if a == 0, and otherwise 0.
    IsZero,
  };

  Kind kind;
  Polynomial a, b;
  std::string name;
  /// Whether it is known before launch.
  bool isSize = false;
  /// A bound on the magnitude.
  double limit = 0;
  /// How many atoms it takes to write it out.
  double length = 1;
  bool isCapped = false;
};

class IndexAlgebra {
public:
  Polynomial size(llvm::StringRef name);
  Polynomial newIndex(const Polynomial &extent);
  Polynomial newUnknown();
  const Atom &getAtom(unsigned number) const { return atoms[number]; }

  /// Of a divisor that is not negative. Any result will do where it is 0.
  Polynomial floorDiv(const Polynomial &a, const Polynomial &b);
  Polynomial mod(const Polynomial &a, const Polynomial &b) {
    return a - b * floorDiv(a, b);
  }
  Polynomial min(const Polynomial &a, const Polynomial &b);
  Polynomial max(const Polynomial &a, const Polynomial &b);
  /// These give 1 or 0.
  Polynomial isNonNegative(const Polynomial &a);
  Polynomial isZero(const Polynomial &a);
  /// The inverse of `linearize`.
  Polynomials delinearize(Polynomial position,
                          llvm::ArrayRef<Polynomial> shape);

  /// True only if `low <= high` for all values of the atoms.
  bool proveAtMost(const Polynomial &low, const Polynomial &high) const;
  /// Whether `a` is known before launch.
  bool isSize(const Polynomial &a) const;
  /// Whether `a` is far enough from the limits of i64 not to have wrapped,
  /// and short enough to work with.
  bool isModerate(const Polynomial &a) const;

  /// Makes `a` and `b` equal by defining one run-time size in terms of others,
  /// if it can. Polynomials made earlier do not show the definition.
  bool unify(const Polynomial &a, const Polynomial &b);

  /// If `a` is a run-time size or an index over one, takes that size to be at
  /// most `kCap` from now on. Then masks written in i32 provably do not wrap.
  void cap(const Polynomial &a);
  /// The sizes for which the launch must check that.
  Polynomials getCappedSizes();
  static constexpr int64_t kCap = 1 << 30;

  /// A size as an `alg` size expression.
  mlir::Attribute getAttribute(const Polynomial &size, mlir::Builder &b) const;

private:
  Polynomial intern(Atom::Kind kind, const Polynomial &a,
                    const Polynomial &b = 0);
  Polynomial append(Atom atom);
  /// `a` with every definition applied.
  Polynomial resolve(const Polynomial &a);
  Polynomial resolveAtom(unsigned number);
  bool dependsOn(const Polynomial &a, unsigned number) const;
  double getLimit(const Polynomial &a) const;
  double getLength(const Polynomial &a) const;
  bool proveNonNegative(const Polynomial &a, int &fuel) const;
  bool proveByLowerBound(const Atom &atom, const Polynomial &factor,
                         const Polynomial &rest, int &fuel) const;
  bool proveByUpperBound(const Atom &atom, const Polynomial &factor,
                         const Polynomial &rest, int &fuel) const;

  /// An atom refers only to earlier ones.
  std::deque<Atom> atoms;
  std::map<std::tuple<Atom::Kind, Polynomial, Polynomial>, Polynomial> interned;
  std::map<std::string, Polynomial> sizes;
  std::map<unsigned, Polynomial> definitions;
};

} // namespace raddle::importer

#endif // RADDLE_IMPORT_INDEXALGEBRA_H
