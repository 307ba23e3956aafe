//===- Halving.cpp - Decays that differ along the state -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Halving.h"

#include "Formula/SumOfProducts.h"

using namespace mlir;

namespace raddle::fuse {

Halving::Halving(Chunks &chunks, Value decay, Value member, Value along)
    : chunks(chunks), b(chunks.b), member(member),
      term(chunks.addMember("passed")),
      weight(b.select(chunks.exists(b.integer(0)), b.real(1), b.real(0))) {
  if (auto select = decay.getDefiningOp<arith::SelectOp>();
      select && equals(select.getFalseValue(), 1) &&
      !b.free.dependsOn(select.getCondition(), along)) {
    decay = select.getTrueValue();
    weight =
        b.select(chunks.at(select.getCondition(), term), weight, b.real(0));
  }
  // Its exponential is 0, and its product with 0 is too.
  constexpr float least = -256;
  Value own = b.atLeast(b.make<math::Log2Op>(decay), least);
  own = b.select(b.less(b.real(1), decay), b.real(NAN), own);
  Value stored = storeForAllSteps(b, b.widen(roundTo(b, own, b.getF16Type())),
                                  chunks.steps.index);
  logarithm = roundTo(b, chunks.at(stored, term, b.real(0)), b.getF16Type());
}

Value Halving::multiply(Value condition, Value row) {
  Value ones = b.select(condition, weight, b.real(0));
  if (row)
    ones = b.make<alg::RenameOp>(ones, row, row);
  return b.exp2(b.make<alg::ContractOp>(roundTo(b, ones, b.getF16Type()),
                                        logarithm, term));
}

Value Halving::isPassed(bool withOwn) {
  return withOwn ? b.negate(chunks.precedes(member, term))
                 : chunks.precedes(term, member);
}

Value Halving::toBorder(int64_t size, bool withOwn) {
  return multiply(
      b.both(b.equal(b.quotient(member, size), b.quotient(term, size)),
             b.select(chunks.isInLaterHalf(member, size), isPassed(withOwn),
                      chunks.precedes(member, term))));
}

Value Halving::fromStart(bool withOwn) { return multiply(isPassed(withOwn)); }

Value Halving::toEnd() { return multiply(chunks.precedes(member, term)); }

Value Halving::getWhole(Value row) { return multiply(b.boolean(true), row); }

} // namespace raddle::fuse
