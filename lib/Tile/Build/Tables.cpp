//===- Tables.cpp - Values for each column, made by a loader --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// In an accumulator a thread has a quarter of the columns, so values that
// differ from column to column take it many registers and loads on every trip.
// A warp of the loading role can compute each once, and leave it in shared
// memory. The same goes for a function of the distance from row to column, such
// as a relative bias, which a tile has only once for each diagonal.
//
//===----------------------------------------------------------------------===//

#include "Tables.h"

#include "Formula/Affine.h"
#include "Formula/Formula.h"
#include "Formula/IntegerRange.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace raddle::tile {

/// Whether `op` costs an element more than a table's entry does.
static bool isDear(Operation *op) {
  return isa<alg::ReadOp, arith::DivFOp>(op) ||
         (isa<math::MathDialect>(op->getDialect()) &&
          !isa<math::AbsFOp, math::AbsIOp, math::FmaOp>(op));
}

/// Whether so many steps mix the bits of `index` into `value`, as in a hash.
static bool mixesBits(Value value, Value index, alg::FreeIndices &free) {
  constexpr int64_t fewest = 6;
  return value.getType().isInteger(64) && fuse::isWord(value) &&
         llvm::count_if(fuse::findInputs(value), [&](Value input) {
           return isa_and_present<arith::MulIOp, arith::XOrIOp, arith::ShRSIOp>(
                      input.getDefiningOp()) &&
                  free.dependsOn(input, index);
         }) >= fewest;
}

/// Other integers are computed where they are used, often in fewer bits. A
/// value that has a `row` may be a 16-bit factor.
static bool suitsTable(Value value, Value row) {
  Type type = value.getType();
  return type.isF32() || type.isInteger(1) ||
         (type.isInteger() && value.getDefiningOp<alg::ReadOp>()) ||
         (row && isa<Float16Type, BFloat16Type>(type));
}

/// Each word of a value has a table of its own.
static int64_t countWords(Value value) {
  auto read = value.getDefiningOp<alg::ReadOp>();
  return read && getElementTypeOrSelf(read.getTensor()).isInteger(64) ? 2 : 1;
}

static Value toWord(Value value, int64_t word, TileBuilder &b) {
  if (value.getType().isF32())
    return value;
  if (isa<FloatType>(value.getType()))
    return b.convert<arith::ExtFOp>(value, b.getF32Type());
  if (word > 0)
    value = b.apply<arith::ShRSIOp>(value, b.i64(32));
  value = value.getType().isInteger(1)
              ? b.convert<arith::ExtUIOp>(value, b.getI32Type())
              : b.narrow(value);
  return b.convert<arith::BitcastOp>(value, b.getF32Type());
}

static Value fromWords(ArrayRef<Value> words, Value value, TileBuilder &b) {
  Type type = value.getType();
  if (type.isF32())
    return words[0];
  if (isa<FloatType>(type))
    return b.convert<arith::TruncFOp>(words[0], type);
  Value high = b.convert<arith::BitcastOp>(words.back(), b.getI32Type());
  if (words.size() == 1)
    return type.isInteger(1)     ? b.less(b.i32(0), high)
           : fuse::isWord(value) ? b.convert<arith::ExtUIOp>(high, type)
                                 : b.widen(high);
  Value low = b.convert<arith::BitcastOp>(words[0], b.getI32Type());
  return b.apply<arith::OrIOp>(b.apply<arith::ShLIOp>(b.widen(high), b.i64(32)),
                               b.convert<arith::ExtUIOp>(low, type));
}

/// Whether `read` takes one element for each position of the pipelined loop.
bool Tables::isReadPerColumn(alg::ReadOp read) {
  return llvm::is_contained(read.getSubscripts(),
                            getBoundIndex(lowering.pipelined)) &&
         !formula.free.dependsOn(read, tiling.row) &&
         !formula.free.dependsOn(read, tiling.column);
}

/// Whether `value` stays the same as both indices grow alike.
bool Tables::followsDiagonals(Value value, Value row, Value column) {
  if (!formula.free.dependsOn(value, row) &&
      !formula.free.dependsOn(value, column))
    return true;
  if (auto known = diagonal.find({value, column}); known != diagonal.end())
    return known->second;
  auto follows = [&](Value x) { return followsDiagonals(x, row, column); };
  auto cancels = [&](const fuse::Affine &sum) {
    return sum.getFactor(row) == -sum.getFactor(column) &&
           llvm::all_of(llvm::make_first_range(sum.terms), [&](Value atom) {
             return atom == row || atom == column || follows(atom);
           });
  };
  auto decide = [&] {
    Operation *op = value.getDefiningOp();
    if (!op || isa<alg::IndexOp>(op))
      return false;
    if (auto compare = dyn_cast<arith::CmpIOp>(op);
        compare && compare.getLhs().getType().isInteger(64) &&
        compare.getPredicate() <= arith::CmpIPredicate::sge)
      if (fuse::Affine left(compare.getLhs()), right(compare.getRhs());
          left.getRange() && right.getRange())
        return cancels(left.add(right, -1));
    if (value.getType().isInteger(64))
      if (fuse::Affine sum(value); !sum.terms.contains(value))
        return cancels(sum);
    return llvm::all_of(op->getOperands(), follows);
  };
  bool result = decide();
  return diagonal[{value, column}] = result;
}

bool Tables::isWorthTabulating(Value value, Value row, Scope &home) {
  if (!target.copy.isBulk || !home.inPipeline || !home.canLoad ||
      home.builder->getBlock() != loop.getBody() ||
      !home.builder->arrangement.isAccumulator() ||
      formula.involvesReduction(value) ||
      (home.sweep && formula.carriesState(value, home.sweep)))
    return false;
  Value index = getBoundIndex(lowering.pipelined);
  if (!home.find(index)->origin ||
      llvm::any_of(formula.free.get(value),
                   [&](Value other) {
                     return other != index && other != row &&
                            home.find(other)->origin;
                   }) ||
      (row && !followsDiagonals(value, row, index)))
    return false;
  if (!row && mixesBits(value, index, formula.free))
    return true;
  return suitsTable(value, row) &&
         llvm::any_of(fuse::findInputs(value), [&](Value input) {
           Operation *op = input.getDefiningOp();
           if (row)
             return op && isDear(op) && formula.free.dependsOn(input, row);
           auto read = dyn_cast_if_present<alg::ReadOp>(op);
           return read && isReadPerColumn(read);
         });
}

/// With a `row`, an entry for each diagonal of the block's tile, and otherwise
/// for each column.
Value Tables::tabulate(Value value, int64_t word, Value row, Scope &home) {
  TileBuilder &b = *home.builder;
  Value index = getBoundIndex(lowering.pipelined);
  const Binding columns = *home.find(index);
  int64_t entries = columns.extent + (row ? home.find(row)->extent : 0);
  auto op =
      TabulateOp::create(b, b.getType<SharedType>(1, entries, b.getF32Type()));
  Block &body = op.getRegion().emplaceBlock();
  TileBuilder inner = b.within(&body);
  Scope point = home.nest(inner);
  point.canLoad = false;
  point.divergent = true;
  Value entry = inner.widen(body.addArgument(b.getI32Type(), b.getLoc()));
  point.indices[index] = {
      inner.add(columns.origin, row ? inner.i64(columns.extent - 1) : entry)};
  if (row)
    point.indices[row] = {inner.add(home.find(row)->origin, entry)};
  // What the body hoists to this scope must come before it.
  b.setInsertionPoint(op);
  YieldOp::create(inner, toWord(lower(value, point), word, inner));
  b.setInsertionPointAfter(op);
  return op;
}

/// Returns null for a value that each thread had better compute.
Value Tables::readFromTable(Value value, Scope &home) {
  Value row = home.inPipeline ? findIndexAlong(0, value, home) : nullptr;
  if (!isWorthTabulating(value, row, home))
    return nullptr;
  std::pair key(loop.getOperation(), value);
  if (!tables.contains(key)) {
    Values made;
    for (int64_t word : llvm::seq(countWords(value)))
      made.push_back(tabulate(value, word, row, home));
    tables[key] = made;
  }
  TileBuilder &b = *home.builder;
  Values words;
  for (Value table : tables.at(key))
    words.push_back(LookUpOp::create(
        b, b.typeOf(getShapeIn(value, home), b.getF32Type()), table,
        row ? home.subtile * b.arrangement.grid.rows : 0));
  return fromWords(words, value, b);
}

} // namespace raddle::tile
