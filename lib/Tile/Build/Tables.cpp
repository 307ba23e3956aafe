//===- Tables.cpp - Values for each column, made by a loader --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// In an accumulator a thread has a quarter of the columns, so values that
// differ from column to column take it many registers and loads on every trip.
// A warp of the loading role can compute each once, and leave it in shared
// memory.
//
//===----------------------------------------------------------------------===//

#include "Tables.h"

using namespace mlir;

namespace raddle::tile {

/// Whether `value` is an f32, or a read of something that 32 bits hold.
static bool fitsWord(Value value) {
  auto read = value.getDefiningOp<alg::ReadOp>();
  Type stored = read ? getElementTypeOrSelf(read.getTensor()) : Type();
  return value.getType().isF32() ||
         (read && stored.isInteger() && stored.getIntOrFloatBitWidth() <= 32);
}

static Value toWord(Value value, TileBuilder &b) {
  if (value.getType().isF32())
    return value;
  value = value.getType().isInteger(1)
              ? b.convert<arith::ExtUIOp>(value, b.getI32Type())
              : b.narrow(value);
  return b.convert<arith::BitcastOp>(value, b.getF32Type());
}

static Value fromWord(Value word, Type type, TileBuilder &b) {
  if (type.isF32())
    return word;
  word = b.convert<arith::BitcastOp>(word, b.getI32Type());
  return type.isInteger(1) ? b.less(b.i32(0), word) : b.widen(word);
}

/// Whether `read` takes one element for each position of the pipelined loop.
bool Tables::isReadPerColumn(alg::ReadOp read) {
  return llvm::is_contained(read.getSubscripts(),
                            getBoundIndex(lowering.pipelined)) &&
         !formula.free.dependsOn(read, tiling.row) &&
         !formula.free.dependsOn(read, tiling.column);
}

bool Tables::isWorthTabulating(Value value, Scope &home) {
  if (!target.copy.isBulk || !home.inPipeline || !home.canLoad ||
      home.builder->getBlock() != loop.getBody() ||
      !home.builder->arrangement.isAccumulator() || !fitsWord(value) ||
      formula.involvesReduction(value) ||
      (home.sweep && formula.carriesState(value, home.sweep)) ||
      findIndexAlong(0, value, home))
    return false;
  Value index = getBoundIndex(lowering.pipelined);
  if (!home.find(index)->origin ||
      llvm::any_of(formula.free.get(value), [&](Value other) {
        return other != index && home.find(other)->origin;
      }))
    return false;
  SetVector<Value> inputs;
  inputs.insert(value);
  for (size_t next = 0; next < inputs.size(); ++next)
    if (Operation *op = inputs[next].getDefiningOp())
      inputs.insert_range(op->getOperands());
  return llvm::any_of(inputs, [&](Value input) {
    auto read = input.getDefiningOp<alg::ReadOp>();
    return read && isReadPerColumn(read);
  });
}

/// Returns null for a value that each thread had better compute.
Value Tables::readFromTable(Value value, Scope &home) {
  if (!isWorthTabulating(value, home))
    return nullptr;
  TileBuilder &b = *home.builder;
  Value index = getBoundIndex(lowering.pipelined);
  const Binding binding = *home.find(index);
  std::pair key(loop.getOperation(), value);
  if (!tables.contains(key)) {
    auto op = TabulateOp::create(
        b, b.getType<SharedType>(1, binding.extent, b.getF32Type()));
    Block &body = op.getRegion().emplaceBlock();
    TileBuilder inner = b.within(&body);
    Scope point = home.nest(inner);
    point.canLoad = false;
    point.divergent = true;
    point.indices[index] = {
        inner.add(binding.origin,
                  inner.widen(body.addArgument(b.getI32Type(), b.getLoc())))};
    // What the body hoists to this scope must come before it.
    b.setInsertionPoint(op);
    YieldOp::create(inner, toWord(lower(value, point), inner));
    b.setInsertionPointAfter(op);
    tables[key] = op;
  }
  Value words = LookUpOp::create(
      b, b.typeOf({1, binding.extent}, b.getF32Type()), tables.at(key));
  return fromWord(words, value.getType(), b);
}

} // namespace raddle::tile
