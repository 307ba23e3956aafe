//===- Affine.cpp - Integers as sums of multiples -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Affine.h"

#include "IntegerRange.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

/// Bounds the work on expressions that share their operands many times over.
static constexpr int kMostVisits = 64;

std::optional<int64_t> fuse::getSmallConstant(Value value) {
  APInt constant;
  if (!matchPattern(value, m_ConstantInt(&constant)) ||
      !constant.isSignedIntN(32))
    return std::nullopt;
  return constant.getSExtValue();
}

static int64_t multiplyAdd(int64_t x, int64_t y, int64_t z) {
  return static_cast<int64_t>(static_cast<uint64_t>(x) * y + z);
}

Affine::Affine(Value value) {
  int visits = 0;
  collect(value, 1, visits);
}

void Affine::addAtom(Value atom, int64_t factor) {
  int64_t &own = terms[atom];
  own = multiplyAdd(factor, 1, own);
  if (own == 0) {
    terms.erase(atom);
    hasCancelled = true;
  }
}

void Affine::collect(Value value, int64_t factor, int &visits) {
  Operation *op = ++visits <= kMostVisits && llvm::isInt<32>(factor)
                      ? value.getDefiningOp()
                      : nullptr;
  if (std::optional<int64_t> number = getSmallConstant(value)) {
    constant = multiplyAdd(factor, *number, constant);
    return;
  }
  if (isa_and_present<arith::AddIOp, arith::SubIOp>(op)) {
    collect(op->getOperand(0), factor, visits);
    return collect(op->getOperand(1), isa<arith::SubIOp>(op) ? -factor : factor,
                   visits);
  }
  if (isa_and_present<arith::MulIOp>(op))
    for (unsigned side : {1, 0})
      if (std::optional<int64_t> by = getSmallConstant(op->getOperand(side)))
        return collect(op->getOperand(1 - side), factor * *by, visits);
  addAtom(value, factor);
}

Affine &Affine::add(const Affine &other, int64_t factor) {
  for (auto [atom, own] : other.terms)
    addAtom(atom, multiplyAdd(own, factor, 0));
  constant = multiplyAdd(other.constant, factor, constant);
  return *this;
}

std::optional<std::pair<int64_t, int64_t>> Affine::getRange() const {
  __int128 least = 0, most = 0;
  auto isVast = [&] { return least < -kVast || most > kVast; };
  auto include = [&](int64_t factor, std::pair<int64_t, int64_t> range) {
    if (isVast())
      return;
    least += __int128{factor} * (factor > 0 ? range.first : range.second);
    most += __int128{factor} * (factor > 0 ? range.second : range.first);
  };
  // A remainder has a far smaller range than its two terms.
  Affine rest = *this;
  for (Value atom : llvm::make_first_range(terms)) {
    auto quotient = atom.getDefiningOp<arith::FloorDivSIOp>();
    int64_t divisor =
        quotient ? getSmallConstant(quotient.getRhs()).value_or(0) : 0;
    if (divisor <= 1 || rest.getFactor(atom) % divisor != 0)
      continue;
    int64_t factor = -(rest.getFactor(atom) / divisor);
    Affine without = Affine(rest).add(Affine(quotient.getLhs()), -factor);
    without.terms.erase(atom);
    if (without.terms.size() + 1 < rest.terms.size()) {
      include(factor, {0, divisor - 1});
      rest = without;
    }
  }
  include(rest.constant, {1, 1});
  for (auto [atom, factor] : rest.terms)
    include(factor, findRange(atom));
  if (isVast())
    return std::nullopt;
  return std::pair<int64_t, int64_t>(least, most);
}

Value Affine::build(ScalarBuilder &b) const {
  Value sum = b.integer(0);
  for (bool isAdded : {true, false}) {
    for (auto [atom, factor] : terms) {
      if (isAdded != (factor > 0))
        continue;
      Value term = b.make<arith::MulIOp>(
          atom, b.integer(multiplyAdd(factor, isAdded ? 1 : -1, 0)));
      sum = isAdded ? b.make<arith::AddIOp>(sum, term)
                    : b.make<arith::SubIOp>(sum, term);
    }
  }
  return b.make<arith::AddIOp>(sum, b.integer(constant));
}

/// Takes the multiples of the divisor out of a quotient; or returns null.
static Value simplifyQuotient(ScalarBuilder &b, arith::FloorDivSIOp op) {
  int64_t divisor = getSmallConstant(op.getRhs()).value_or(0);
  Affine dividend(op.getLhs()), whole, rest;
  if (divisor <= 0 || !dividend.getRange())
    return {};
  rest.constant = dividend.constant;
  for (auto [atom, factor] : dividend.terms)
    if (factor % divisor == 0)
      whole.terms[atom] = factor / divisor;
    else
      rest.terms[atom] = factor;
  auto range = rest.getRange();
  if (!range || whole.terms.empty())
    return {};
  if (int64_t least = llvm::divideFloorSigned(range->first, divisor);
      least == llvm::divideFloorSigned(range->second, divisor))
    whole.constant = least;
  else
    whole.add(Affine(b.make<arith::FloorDivSIOp>(rest.build(b), op.getRhs())));
  return whole.build(b);
}

/// Decides a comparison by the range of the difference; or returns null.
static Value simplifyComparison(ScalarBuilder &b, arith::CmpIOp op) {
  using enum arith::CmpIPredicate;
  if (!op.getLhs().getType().isInteger(64) ||
      !llvm::is_contained({eq, ne, slt, sle, sgt, sge}, op.getPredicate()))
    return {};
  Affine difference(op.getLhs()), rhs(op.getRhs());
  if (!difference.getRange() || !rhs.getRange())
    return {};
  auto range = difference.add(rhs, -1).getRange();
  if (!range)
    return {};
  auto holds = [&](int64_t x) {
    return arith::applyCmpPredicate(op.getPredicate(), APInt(64, x, true),
                                    APInt::getZero(64));
  };
  auto [least, most] = *range;
  bool first = holds(least);
  return first == holds(most) &&
                 first == holds(std::clamp(int64_t{0}, least, most))
             ? b.boolean(first)
             : Value();
}

Value fuse::simplifyInteger(ScalarBuilder &b, Value value) {
  Operation *op = value.getDefiningOp();
  Value simpler;
  if (auto compare = dyn_cast_if_present<arith::CmpIOp>(op)) {
    simpler = simplifyComparison(b, compare);
  } else if (!op || !value.getType().isInteger(64)) {
    return value;
  } else if (OpFoldResult folded = foldByRange(value)) {
    auto number = dyn_cast<Attribute>(folded);
    simpler =
        number ? b.constant(cast<IntegerAttr>(number)) : cast<Value>(folded);
  } else if (auto quotient = dyn_cast<arith::FloorDivSIOp>(op)) {
    simpler = simplifyQuotient(b, quotient);
  } else if (isa<arith::AddIOp, arith::SubIOp>(op)) {
    if (Affine sum(value); sum.hasCancelled)
      simpler = sum.build(b);
  }
  return simpler ? simpler : value;
}
