//===- ColumnBits.cpp - Sets of columns as words --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ColumnBits.h"

#include "Tile/ColumnSets.h"

using namespace mlir;
using namespace raddle::tile;

namespace raddle::emit {

static int64_t countColumns(Type type) {
  return getLayout(type).collapse(0).getNumRegisters();
}

/// For each register, which of the thread's rows it is in.
static SmallVector<int64_t> findRows(Type type) {
  return project(type, getLayout(type).collapse(1));
}

static int64_t findBit(Type type, int64_t reg) {
  int64_t column = locate(getLayout(type).registers, reg)[1];
  return column / setStride * setRun + column % setStride;
}

static int32_t getMask(int64_t bit) {
  return static_cast<int32_t>(1U << bit % setWordBits);
}

/// Bits past the thread's last column are 0.
Values ColumnBits::getBitsBefore(Value end, Type type) {
  int64_t columns = countColumns(type);
  Value first = threads.getThreadOffset(getLayout(type), 1);
  end =
      b.apply<arith::MinSIOp>(b.sub(b.apply<arith::MaxSIOp>(end, first), first),
                              columns / setRun * setStride);
  Value count = b.add(b.mul(b.div(end, setStride), setRun),
                      b.apply<arith::MinUIOp>(b.rem(end, setStride), setRun));
  Values words;
  // PTX's shift saturates, and LLVM cannot make comparisons of it again.
  for (int64_t bit = 0; bit < columns; bit += setWordBits)
    words.push_back(b.apply<arith::XOrIOp>(
        b.purePtx("shl.b32 $0, -1, $1;",
                  bit == 0 ? count
                           : b.apply<arith::MaxSIOp>(b.sub(count, bit), 0),
                  b.getI32Type()),
        -1));
  return words;
}

ColumnBits::Rows ColumnBits::makeRows(ColumnsOp op) {
  Type type = op.getType();
  Values ends = registers.getElementsAs(op.getEnd(), type);
  Values begins =
      op.getBegin() ? registers.getElementsAs(op.getBegin(), type) : Values();
  auto getBefore = [&](Value end) {
    std::optional<int64_t> period = op.getPeriod();
    if (!period)
      return getBitsBefore(end, type);
    // A product repeats the bits of the first period.
    Value pattern =
        getBitsBefore(b.apply<arith::MinSIOp>(end, *period), type).front();
    int64_t each = *period / setStride * setRun;
    Values words;
    for (int64_t left = countColumns(type); left > 0; left -= setWordBits)
      words.push_back(
          b.mul(pattern,
                static_cast<int32_t>(llvm::maskTrailingOnes<uint32_t>(
                                         std::min(left, setWordBits)) /
                                     llvm::maskTrailingOnes<uint32_t>(each))));
    return words;
  };
  Rows rows(getLayout(type).collapse(1).getNumRegisters());
  for (auto [reg, row] : llvm::enumerate(findRows(type))) {
    if (!rows[row].empty())
      continue;
    rows[row] = getBefore(ends[reg]);
    if (!begins.empty())
      for (auto [word, before] :
           llvm::zip_equal(rows[row], getBefore(begins[reg])))
        word = b.both(word, b.apply<arith::XOrIOp>(before, -1));
  }
  return rows;
}

ColumnBits::Rows ColumnBits::getRows(Value flags) {
  if (isColumnSet(flags))
    return sets.at(flags);
  Type type = flags.getType();
  Rows rows(
      getLayout(type).collapse(1).getNumRegisters(),
      Values(llvm::divideCeil(countColumns(type), setWordBits), b.i32(0)));
  for (auto [reg, row, flag] :
       llvm::enumerate(findRows(type), registers.getElements(flags))) {
    int64_t bit = findBit(type, static_cast<int64_t>(reg));
    Value &word = rows[row][bit / setWordBits];
    word = b.apply<arith::OrIOp>(word, b.select(flag, b.i32(getMask(bit)), 0));
  }
  // LLVM would take the words apart again.
  for (Values &words : rows)
    for (Value &word : words)
      word = b.purePtx("mov.b32 $0, $1;", word, b.getI32Type());
  return rows;
}

ColumnBits::Rows ColumnBits::combineRows(Operation *op) {
  Rows rows = getRows(op->getOperand(0));
  if (isa<BroadcastOp>(op)) {
    Type type = op->getResult(0).getType();
    rows.resize(getLayout(type).collapse(1).getNumRegisters(),
                Values(rows.front()));
    return rows;
  }
  for (auto [own, other] : llvm::zip_equal(rows, getRows(op->getOperand(1))))
    for (auto [word, more] : llvm::zip_equal(own, other))
      word = isa<arith::AndIOp>(op) ? b.both(word, more)
                                    : b.apply<arith::OrIOp>(word, more);
  return rows;
}

/// A row's first element says whether the set has any of the thread's columns,
/// and the others whether it has all.
void ColumnBits::chooseByAny(Operation *op) {
  Type type = op->getResult(0).getType();
  SmallVector<std::array<Value, 2>> tests;
  for (const Values &words : sets.at(op->getOperand(0))) {
    Value any = b.i32(0), all = b.constant(b.getI1Type(), 1);
    int64_t left = countColumns(type);
    for (Value word : words) {
      any = b.apply<arith::OrIOp>(any, word);
      auto full = llvm::maskTrailingOnes<uint32_t>(std::min(left, setWordBits));
      all = b.both(all, b.equal(word, static_cast<int32_t>(full)));
      left -= setWordBits;
    }
    tests.push_back({b.compare(arith::CmpIPredicate::ne, any, 0), all});
  }
  Values kept = registers.getElements(op->getOperand(1)),
         otherwise = registers.getElements(op->getOperand(2)), elements;
  for (auto [reg, row] : llvm::enumerate(findRows(type)))
    elements.push_back(
        b.select(tests[row][findBit(type, static_cast<int64_t>(reg)) > 0],
                 kept[reg], otherwise[reg]));
  registers.setElements(op->getResult(0), elements);
}

bool ColumnBits::select(Operation *op) {
  if (asksWhetherAny(op)) {
    chooseByAny(op);
    return true;
  }
  if (op->getNumResults() != 1 || !isColumnSet(op->getResult(0)))
    return false;
  auto columns = dyn_cast<ColumnsOp>(op);
  Rows rows = columns ? makeRows(columns) : combineRows(op);
  Value flags = op->getResult(0);
  Values elements;
  for (auto [reg, row] : llvm::enumerate(findRows(flags.getType()))) {
    int64_t bit = findBit(flags.getType(), static_cast<int64_t>(reg));
    Value own = b.both(rows[row][bit / setWordBits], getMask(bit));
    elements.push_back(b.compare(arith::CmpIPredicate::ne, own, 0));
  }
  registers.setElements(flags, elements);
  sets[flags] = rows;
  return true;
}

} // namespace raddle::emit
