//===- IntegerRange.cpp - Bounds on integers ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "IntegerRange.h"

#include "Alg/AlgOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"

using namespace mlir;
using namespace raddle;

static constexpr unsigned kDeepestRange = 6;
/// Up to here, bf16 holds every integer.
static constexpr int64_t kLargestByte = 256;
/// No memory holds an axis of 2^48 elements.
static constexpr unsigned kPositionBits = 48;

/// A tile's lanes run past the end of an index, so what they compute has wider
/// bounds than what the formula does.
enum class Lanes : uint8_t { All, InRange };

/// Bounds on an integer, from its type in memory and the last few ops on it.
static ConstantIntRanges getRange(Value value, Lanes lanes = Lanes::All,
                                  unsigned depth = 0) {
  unsigned width = value.getType().getIntOrFloatBitWidth();
  ConstantIntRanges range = ConstantIntRanges::maxRange(width);
  if (auto read = value.getDefiningOp<alg::ReadOp>()) {
    Type element = read.getTensor().getType().getElementType();
    unsigned bits = element.getIntOrFloatBitWidth();
    if (element.isUnsignedInteger())
      return ConstantIntRanges::fromUnsigned(APInt::getZero(width),
                                             APInt::getLowBitsSet(width, bits));
    return ConstantIntRanges::fromSigned(
        APInt::getSignedMinValue(bits).sext(width),
        APInt::getSignedMaxValue(bits).sext(width));
  }
  if (auto index = value.getDefiningOp<alg::IndexOp>();
      index && lanes == Lanes::InRange)
    if (auto size = dyn_cast<IntegerAttr>(index.getSize());
        size && size.getInt() > 0)
      return ConstantIntRanges::fromSigned(APInt::getZero(width),
                                           APInt(width, size.getInt() - 1));
  if (isa_and_present<alg::IndexOp, alg::SizeOp>(value.getDefiningOp()))
    return ConstantIntRanges::fromSigned(
        lanes == Lanes::InRange && value.getDefiningOp<alg::IndexOp>()
            ? APInt::getZero(width)
            : APInt::getSignedMinValue(kPositionBits).sext(width),
        APInt::getSignedMaxValue(kPositionBits).sext(width));
  auto op = value.getDefiningOp<InferIntRangeInterface>();
  if (!op || depth == kDeepestRange ||
      !llvm::all_of(op->getOperandTypes(), llvm::IsaPred<IntegerType>))
    return range;
  op.inferResultRanges(
      llvm::map_to_vector<3>(
          op->getOperands(),
          [&](Value x) { return getRange(x, lanes, depth + 1); }),
      [&](Value, const ConstantIntRanges &found) { range = found; });
  return range;
}

std::pair<int64_t, int64_t> fuse::findRange(Value integer) {
  ConstantIntRanges range = getRange(integer, Lanes::InRange);
  return {range.smin().getSExtValue(), range.smax().getSExtValue()};
}

static bool isWithin(Value integer, int64_t bound) {
  ConstantIntRanges range = getRange(integer);
  return range.smin().sge(-bound) && range.smax().sle(bound);
}

bool fuse::isByte(Value integer) { return isWithin(integer, kLargestByte); }

bool fuse::isWord(Value integer) {
  return getRange(integer, Lanes::InRange).umax().isIntN(32);
}

IntegerType fuse::findByteType(Value integer) {
  if (!integer.getType().isInteger(64))
    return {};
  ConstantIntRanges range = getRange(integer);
  if (range.smin().isSignedIntN(8) && range.smax().isSignedIntN(8))
    return IntegerType::get(integer.getContext(), 8);
  return range.smin().isIntN(8) && range.smax().isIntN(8)
             ? IntegerType::get(integer.getContext(), 8, IntegerType::Unsigned)
             : IntegerType();
}

OpFoldResult fuse::foldByRange(Value integer) {
  auto rangeOf = [](Value x) { return getRange(x, Lanes::InRange); };
  APInt bits;
  if (auto quotient = integer.getDefiningOp<arith::FloorDivSIOp>()) {
    if (std::optional<APInt> only = rangeOf(quotient).getConstantValue())
      return IntegerAttr::get(integer.getType(), *only);
  } else if (auto mask = integer.getDefiningOp<arith::AndIOp>()) {
    if (matchPattern(mask.getRhs(), m_ConstantInt(&bits)) && bits.isMask() &&
        rangeOf(mask.getLhs()).umax().ule(bits))
      return mask.getLhs();
  } else if (auto back = integer.getDefiningOp<arith::ShRSIOp>()) {
    auto forth = back.getLhs().getDefiningOp<arith::ShLIOp>();
    if (!forth || forth.getRhs() != back.getRhs() ||
        !matchPattern(back.getRhs(), m_ConstantInt(&bits)))
      return {};
    ConstantIntRanges range = rangeOf(forth.getLhs());
    if (bits.ult(std::min(range.smin().getNumSignBits(),
                          range.smax().getNumSignBits())))
      return forth.getLhs();
  }
  return {};
}

bool fuse::mayBeVast(Value integer) { return !isWithin(integer, kVast); }
