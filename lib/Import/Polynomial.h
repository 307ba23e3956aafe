//===- Polynomial.h - Integer polynomials -----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_IMPORT_POLYNOMIAL_H
#define RADDLE_IMPORT_POLYNOMIAL_H

#include "llvm/ADT/ArrayRef.h"

#include <map>
#include <optional>
#include <vector>

namespace raddle::importer {

/// A polynomial in numbered variables, the *atoms*. Equal polynomials have
/// equal terms.
class Polynomial {
public:
  /// Holds the product of any two i64.
  using Coefficient = __int128;
  /// The atoms of a product, highest first.
  using Monomial = std::vector<unsigned>;
  using Terms = std::map<Monomial, Coefficient>;

  Polynomial(Coefficient constant = 0) { add({}, constant); }
  static Polynomial term(const Monomial &monomial, Coefficient factor = 1);

  /// The constant comes first, and the terms with the highest atom last.
  const Terms &getTerms() const { return terms; }
  Coefficient getConstantTerm() const;
  std::optional<int64_t> getConstant() const;
  /// The atom, if that is all there is.
  std::optional<unsigned> getAtom() const;
  /// Whether `predicate` holds of some atom.
  bool mentions(llvm::function_ref<bool(unsigned)> predicate) const;

  /// The terms with a positive coefficient.
  Polynomial getPositivePart() const;
  /// A quotient and a remainder, none of whose terms is a multiple of the last
  /// term of `divisor`. That must not be 0.
  std::pair<Polynomial, Polynomial> divide(const Polynomial &divisor) const;

  friend Polynomial operator+(Polynomial a, const Polynomial &b);
  friend Polynomial operator-(const Polynomial &a, const Polynomial &b);
  friend Polynomial operator*(const Polynomial &a, const Polynomial &b);
  Polynomial operator-() const { return 0 - *this; }
  bool operator==(const Polynomial &) const = default;
  bool operator<(const Polynomial &other) const { return terms < other.terms; }

private:
  void add(const Monomial &monomial, Coefficient factor);

  Terms terms;
};

/// One size or subscript for each axis.
using Polynomials = std::vector<Polynomial>;

Polynomial product(llvm::ArrayRef<Polynomial> factors);

/// The row-major position of `subscripts` in `shape`.
Polynomial linearize(llvm::ArrayRef<Polynomial> subscripts,
                     llvm::ArrayRef<Polynomial> shape);

} // namespace raddle::importer

#endif // RADDLE_IMPORT_POLYNOMIAL_H
