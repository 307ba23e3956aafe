//===- KeyCode.cpp - Terms as keys that sort alike ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "KeyCode.h"
#include "Formula/IntegerRange.h"

using namespace mlir;
using namespace raddle::fuse;

static constexpr int64_t kSignBit = int64_t{1} << 31;

KeyCode::KeyCode(Value term, bool descends)
    : isFloat(term.getType().isF32()), descends(descends) {
  if (isFloat) {
    if (auto narrow = term.getDefiningOp<arith::ExtFOp>())
      dropped =
          24 -
          APFloat::semanticsPrecision(
              cast<FloatType>(narrow.getIn().getType()).getFloatSemantics());
    largest >>= dropped;
    return;
  }
  auto [low, high] = findRange(term);
  isWide = __int128{high} - low > UINT32_MAX;
  least = isWide ? INT64_MIN : low;
  largest = isWide ? largest : high - low;
}

Value KeyCode::encode(Expander &b, Value term, int64_t word) const {
  Value key;
  if (isFloat) {
    Value bits = b.make<arith::ExtSIOp>(
        b.getI64Type(), b.make<arith::BitcastOp>(b.getI32Type(), term));
    // Both zeros are one, and all NaNs are the greatest.
    key = b.select(b.less(term, b.real(0)), b.minus(b.integer(-1), bits),
                   b.make<arith::OrIOp>(bits, b.integer(kSignBit)));
    key = b.select(b.make<arith::CmpFOp>(arith::CmpFPredicate::UNO, term, term),
                   b.integer(UINT32_MAX), key);
  } else {
    key = b.minus(term, b.integer(least));
  }
  key = b.make<arith::AndIOp>(
      b.make<arith::ShRUIOp>(key, b.integer(dropped + 32 * word)),
      b.integer(UINT32_MAX >> dropped));
  return descends ? b.minus(b.integer(largest), key) : key;
}

Value KeyCode::decode(Expander &b, Value word) const {
  Value key = descends ? b.minus(b.integer(largest), word) : word;
  if (!isFloat)
    return b.plus(key, b.integer(least));
  int64_t unit = int64_t{1} << dropped;
  key = b.times(key, unit);
  Value bits =
      b.select(b.less(key, b.integer(kSignBit)), b.minus(b.integer(-unit), key),
               b.minus(key, b.integer(kSignBit)));
  return b.make<arith::BitcastOp>(
      b.getF32Type(), b.make<arith::TruncIOp>(b.getI32Type(), bits));
}
