//===- ProgramBuilder.cpp - Builds formulas of several tensors ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ProgramBuilder.h"
#include "Affine.h"
#include "Mask.h"
#include "Stages.h"
#include "SumOfProducts.h"

using namespace mlir;
using namespace raddle::fuse;
using enum raddle::alg::SizeOperator;

Value ProgramBuilder::index(const Twine &name, Attribute size) {
  return alg::IndexOp::create(*this, name.str(), size);
}

SmallVector<Value> ProgramBuilder::indices(ArrayRef<Attribute> shape) {
  SmallVector<Value> axes;
  for (Attribute size : shape)
    axes.push_back(index("axis" + Twine(axes.size()), size));
  return axes;
}

Value ProgramBuilder::both(Value p, Value q) {
  if (!p || !q)
    return p ? p : q;
  return make<arith::AndIOp>(p, q);
}

Value ProgramBuilder::isInside(Value position, Attribute length) {
  if (auto index = position.getDefiningOp<alg::IndexOp>();
      index && index.getSize() == length)
    return boolean(true);
  Value begun = simplifyInteger(*this, less(integer(-1), position));
  return both(begun, simplifyInteger(*this, less(position, size(length))));
}

Value ProgramBuilder::reduce(alg::ReduceKind kind, Value term, ValueRange over,
                             Value mask) {
  if (over.empty())
    return Mask(mask).apply(*this, term,
                            getIdentity(*this, kind, term.getType()));
  return make<alg::ReduceOp>(kind, term, over, Mask(mask).build(*this));
}

Value ProgramBuilder::read(Value tensor, ValueRange subscripts) {
  return make<alg::ReadOp>(alg::getReadType(tensor.getType()), tensor,
                           subscripts);
}

Value ProgramBuilder::tensor(Value value, ValueRange axes, Type element) {
  Value made = makeTensor(*this, value, axes);
  if (element)
    made.setType(cast<ShapedType>(made.getType()).clone(element));
  return made;
}

Value ProgramBuilder::empty(ArrayRef<Attribute> shape, Type element) {
  return alg::EmptyOp::create(*this, getTensorType(shape, element),
                              getArrayAttr(shape));
}

Value ProgramBuilder::scatter(Value value, Value base, ValueRange subscripts,
                              ValueRange over, Value mask) {
  return alg::UpdateOp::create(*this, alg::UpdateKind::Set, value, base,
                               subscripts, over, Mask(mask).build(*this),
                               /*unique=*/true);
}

Value ProgramBuilder::widen(Value element) {
  Type type = element.getType();
  if (type.isInteger(1))
    return make<arith::ExtUIOp>(getI64Type(), element);
  return type.getIntOrFloatBitWidth() < 32
             ? make<arith::ExtFOp>(getF32Type(), element)
             : element;
}

Value ProgramBuilder::convert(Value wide, Type element) {
  if (element.isInteger(1))
    return negate(equal(wide, integer(0)));
  if (isa<IntegerType>(element) || wide.getType() == element)
    return truncate(*this, wide, element);
  if (isFloat8(element)) {
    float largest =
        APFloat::getLargest(cast<FloatType>(element).getFloatSemantics())
            .convertToFloat();
    wide = atMost(atLeast(wide, -largest), largest);
  }
  return makeUnfolded<arith::TruncFOp>(element, wide);
}

/// Only a computed size can be negative.
static Attribute countPositions(Value index) {
  Attribute size = getSizeExpr(index);
  return isa<StringAttr>(size) ? size : makeSize(Max, size, 0);
}

Flattened::Flattened(ProgramBuilder &b, ValueRange indices)
    : indices(indices), size(b.getI64IntegerAttr(1)) {
  for (auto [place, index] : llvm::enumerate(indices))
    size = place == 0 ? countPositions(index)
                      : makeSize(Multiply, size, countPositions(index));
}

Value Flattened::getNumber(ProgramBuilder &b) const {
  Value number = b.integer(0);
  for (Value index : indices)
    number = b.plus(b.make<arith::MulIOp>(number, getSize(b, index)), index);
  return number;
}

Replacements Flattened::getDigits(ProgramBuilder &b, Value number) const {
  Replacements digits;
  for (Value index : llvm::reverse(indices)) {
    if (index == indices.front()) {
      digits[index] = number;
      break;
    }
    Value radix = b.make<arith::MaxSIOp>(getSize(b, index), b.integer(1));
    Value rest = b.make<arith::FloorDivSIOp>(number, radix);
    digits[index] = b.minus(number, b.make<arith::MulIOp>(rest, radix));
    number = rest;
  }
  return digits;
}
