//===- Polynomial.cpp - Integer polynomials -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Polynomial.h"

#include <algorithm>

namespace raddle::importer {

Polynomial Polynomial::term(const Monomial &monomial, Coefficient factor) {
  Polynomial result;
  result.add(monomial, factor);
  return result;
}

void Polynomial::add(const Monomial &monomial, Coefficient factor) {
  Coefficient &sum = terms[monomial];
  sum += factor;
  if (sum == 0)
    terms.erase(monomial);
}

Polynomial::Coefficient Polynomial::getConstantTerm() const {
  auto found = terms.find({});
  return found == terms.end() ? 0 : found->second;
}

std::optional<int64_t> Polynomial::getConstant() const {
  if (!terms.empty() && !terms.rbegin()->first.empty())
    return std::nullopt;
  return static_cast<int64_t>(getConstantTerm());
}

std::optional<unsigned> Polynomial::getAtom() const {
  if (terms.size() != 1)
    return std::nullopt;
  const auto &[monomial, factor] = *terms.begin();
  if (monomial.size() != 1 || factor != 1)
    return std::nullopt;
  return monomial.front();
}

bool Polynomial::mentions(llvm::function_ref<bool(unsigned)> predicate) const {
  return llvm::any_of(terms, [&](const auto &entry) {
    return llvm::any_of(entry.first, predicate);
  });
}

Polynomial Polynomial::getPositivePart() const {
  Polynomial result = *this;
  std::erase_if(result.terms,
                [](const auto &entry) { return entry.second < 0; });
  return result;
}

std::pair<Polynomial, Polynomial>
Polynomial::divide(const Polynomial &divisor) const {
  const auto &[leading, leadingFactor] = *divisor.terms.rbegin();
  Polynomial quotient, remainder, rest = *this;
  while (!rest.terms.empty()) {
    auto [monomial, factor] = *rest.terms.rbegin();
    if (factor % leadingFactor != 0 ||
        !std::ranges::includes(monomial, leading, std::greater())) {
      remainder.add(monomial, factor);
      rest.terms.erase(monomial);
      continue;
    }
    Monomial others;
    std::ranges::set_difference(monomial, leading, std::back_inserter(others),
                                std::greater());
    quotient.add(others, factor / leadingFactor);
    rest = rest - term(others, factor / leadingFactor) * divisor;
  }
  return {quotient, remainder};
}

Polynomial operator+(Polynomial a, const Polynomial &b) {
  for (const auto &[monomial, factor] : b.terms)
    a.add(monomial, factor);
  return a;
}

Polynomial operator-(const Polynomial &a, const Polynomial &b) {
  return a + b * -1;
}

Polynomial operator*(const Polynomial &a, const Polynomial &b) {
  Polynomial result;
  for (const auto &[left, leftFactor] : a.terms)
    for (const auto &[right, rightFactor] : b.terms) {
      Polynomial::Monomial both;
      std::ranges::merge(left, right, std::back_inserter(both), std::greater());
      result.add(both, leftFactor * rightFactor);
    }
  return result;
}

Polynomial product(llvm::ArrayRef<Polynomial> factors) {
  Polynomial result = 1;
  for (const Polynomial &factor : factors)
    result = result * factor;
  return result;
}

Polynomial linearize(llvm::ArrayRef<Polynomial> subscripts,
                     llvm::ArrayRef<Polynomial> shape) {
  Polynomial position;
  for (auto [subscript, size] : llvm::zip_equal(subscripts, shape))
    if (size != 1)
      position = position * size + subscript;
  return position;
}

} // namespace raddle::importer
