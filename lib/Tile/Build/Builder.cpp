//===- Builder.cpp - Builds tile arithmetic with broadcasting -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Builder.h"

#include <map>

using namespace mlir;

namespace raddle::tile {

int64_t Arrangement::getQuantum() const {
  if (!isAccumulator())
    return across * patch[1];
  if (holdsRuns)
    return WaveTile::lanesAcross;
  return std::max({family->columnMultiple, WaveTile::lanesAcross * run,
                   WaveTile::blockRows * grid.across});
}

RegisterLayout Arrangement::getLayout(int64_t columns) const {
  if (!isAccumulator())
    return RegisterLayout::getBlocked(patch, across, getThreads(),
                                      target->lanes, columns);
  if (holdsRuns)
    return WarpTile{{grid.rows, WarpTile::blockSide}}.getLayoutOfRuns(columns);
  return family->getLayout(grid, columns, run);
}

Type TileBuilder::typeOf(Point shape, Type element) const {
  if (shape == Point{1, 1})
    return element;
  RegisterLayout layout =
      arrangement.getLayout(std::max(shape[1], arrangement.getQuantum()));
  for (unsigned dim : {0, 1})
    if (shape[dim] == 1)
      layout = layout.collapse(dim);
  return getTileType(layout, element);
}

Point TileBuilder::getCommonShape(ValueRange values) {
  Point common = {1, 1};
  for (Type type : values.getTypes())
    for (unsigned dim : {0, 1})
      common[dim] = std::max(common[dim], getShape(type)[dim]);
  return common;
}

Value TileBuilder::broadcast(Value value, Point shape) {
  if (getShape(value.getType()) == shape)
    return value;
  return BroadcastOp::create(*this, typeOf(shape, getElementTypeOrSelf(value)),
                             value);
}

SmallVector<Value> TileBuilder::broadcastTogether(ValueRange values) {
  Point shape = getCommonShape(values);
  return llvm::map_to_vector(values,
                             [&](Value v) { return broadcast(v, shape); });
}

Value TileBuilder::i64(int64_t value) {
  return arith::ConstantIntOp::create(*this, value, 64);
}
Value TileBuilder::i32(int64_t value) {
  return arith::ConstantIntOp::create(*this, value, 32);
}
Value TileBuilder::zero(Type element) {
  return arith::ConstantOp::create(*this, getZeroAttr(element));
}
Value TileBuilder::add(Value a, Value b) { return apply<arith::AddIOp>(a, b); }
Value TileBuilder::sub(Value a, Value b) { return apply<arith::SubIOp>(a, b); }
Value TileBuilder::mul(Value a, Value b) { return apply<arith::MulIOp>(a, b); }
Value TileBuilder::min(Value a, Value b) { return apply<arith::MinSIOp>(a, b); }
Value TileBuilder::max(Value a, Value b) { return apply<arith::MaxSIOp>(a, b); }
Value TileBuilder::less(Value a, Value b) {
  return apply<arith::CmpIOp>(a, b, arith::CmpIPredicate::slt);
}
Value TileBuilder::equal(Value a, Value b) {
  return apply<arith::CmpIOp>(a, b, arith::CmpIPredicate::eq);
}
Value TileBuilder::both(Value a, Value b) {
  if (!a || !b)
    return a ? a : b;
  return apply<arith::AndIOp>(a, b);
}
static Value foldByShape(TileBuilder &b, ValueRange terms, Value total,
                         Value (TileBuilder::*combine)(Value, Value)) {
  std::map<Point, Value> parts;
  for (Value term : terms) {
    Value &part = parts[getShape(term.getType())];
    part = part ? (b.*combine)(part, term) : term;
  }
  for (Value part : llvm::make_second_range(parts))
    total = (b.*combine)(total, part);
  return total;
}

Value TileBuilder::sum(ValueRange terms) {
  return foldByShape(*this, terms, i64(0), &TileBuilder::add);
}

Value TileBuilder::all(ValueRange flags) {
  return foldByShape(*this, flags, arith::ConstantIntOp::create(*this, 1, 1),
                     &TileBuilder::both);
}

Value TileBuilder::isInside(Value position, Value size) {
  return apply<arith::CmpIOp>(position, size, arith::CmpIPredicate::ult);
}

Value TileBuilder::select(Value condition, Value a, Value b) {
  SmallVector<Value> operands = broadcastTogether({condition, a, b});
  return arith::SelectOp::create(*this, operands[0], operands[1], operands[2]);
}
Value TileBuilder::narrow(Value value) {
  return convert<arith::TruncIOp>(value, getI32Type());
}
Value TileBuilder::widen(Value value) {
  return convert<arith::ExtSIOp>(value, getI64Type());
}

Value TileBuilder::clamp(Value value, int64_t least, int64_t most) {
  Value above = max(value, i64(least));
  return min(above, i64(most));
}

Value TileBuilder::ceilDiv(Value nonNegative, int64_t divisor) {
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIntOp::create(*this, nonNegative.getType(), value);
  };
  return apply<arith::DivUIOp>(add(nonNegative, constant(divisor - 1)),
                               constant(divisor));
}

Value TileBuilder::iota(unsigned dim, int64_t extent) {
  Point shape = {1, 1};
  shape[dim] = extent;
  if (extent == 1)
    return i64(0);
  return IotaOp::create(*this, typeOf(shape, getI64Type()), dim);
}

Value TileBuilder::parameter(Attribute expr) {
  if (auto fixed = dyn_cast<IntegerAttr>(expr))
    return i64(fixed.getInt());
  return ParameterOp::create(*this, expr);
}

Value TileBuilder::stride(int64_t tensor, int64_t axis) {
  return parameter(alg::getStrideExpr(getContext(), tensor, axis));
}

Value widenFactor(Value factor, Type element, bool isUnsigned, TileBuilder &b) {
  Type own = getElementTypeOrSelf(factor);
  if (own == element)
    return factor;
  if (isa<FloatType>(own))
    return b.convert<arith::ExtFOp>(factor, element);
  Type wide = isa<FloatType>(element) ? b.getI32Type() : element;
  factor = isUnsigned ? b.convert<arith::ExtUIOp>(factor, wide)
                      : b.convert<arith::ExtSIOp>(factor, wide);
  return wide == element
             ? factor
             : b.convert<arith::TruncFOp>(
                   b.convert<arith::SIToFPOp>(factor, b.getF32Type()), element);
}

} // namespace raddle::tile
