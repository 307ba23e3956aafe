//===- GlobalMemory.cpp - What threads read and write ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "GlobalMemory.h"
#include "Tile/ColumnSets.h"

#include "mlir/IR/Matchers.h"

#include "llvm/ADT/TypeSwitch.h"
#include <numeric>

using namespace mlir;
using namespace raddle::tile;

namespace raddle::emit {

void GlobalMemory::reserve() {
  for (KeepOp keep : kernel.collect<KeepOp>())
    if (!caches.contains(keep.getCache()))
      caches[keep.getCache()] =
          emitter.allocate(static_cast<int64_t>(llvm::alignTo(
              keep.getSlots() * countRegisters(keep.getValue().getType()) * 4 *
                  kernel.getWarps() * target.lanes,
              SharedLayout::alignment)));
}

/// Takes the constant terms out of a sum. What is left is then the same for all
/// of a thread's elements in a row, and so takes one address in registers.
static std::pair<Value, int64_t> splitConstant(ThreadBuilder &b, Value sum,
                                               int depth = 0) {
  // An instruction's own offset has 24 bits with its sign.
  constexpr int64_t largest = 1 << 16, deepest = 6;
  APInt number;
  if (matchPattern(sum, m_ConstantInt(&number)) && number.abs().ult(largest))
    return {b.constant(sum.getType(), 0), number.getSExtValue()};
  auto add = sum.getDefiningOp<arith::AddIOp>();
  if (!add || depth == deepest)
    return {sum, 0};
  auto [left, ofLeft] = splitConstant(b, add.getLhs(), depth + 1);
  auto [right, ofRight] = splitConstant(b, add.getRhs(), depth + 1);
  if (ofLeft == 0 && ofRight == 0)
    return {sum, 0};
  return {b.add(left, right), ofLeft + ofRight};
}

void GlobalMemory::emit(GatherOp op) {
  int64_t bytes = getHeldType(op.getType()).getIntOrFloatBitWidth() / 8;
  int64_t vector = op.getVector();
  Value base = threads.getInput(op.getTensor());
  Values offsets = registers.getElements(op.getOffsets()),
         flags = registers.getElements(op.getValid());

  Values elements(offsets.size());
  // From a register to the one that holds its neighbour.
  size_t distance = 1;
  if (vector > 1)
    for (const Digit &digit : getLayout(op.getType()).registers) {
      if (digit.step[op.getContiguous().value_or(1)] == 1)
        break;
      distance *= digit.radix;
    }
  for (size_t reg : llvm::seq(elements.size())) {
    if (elements[reg])
      continue;
    auto [offset, constant] = splitConstant(b, offsets[reg]);
    Values loaded = threads.loadGlobal(op, b.add(base, b.mul(offset, bytes)),
                                       constant * bytes, flags[reg]);
    for (int64_t position : llvm::seq(vector))
      elements[reg + position * distance] = loaded[position];
  }
  threads.finishLoads(op);
  registers.setElements(op, elements);
}

void GlobalMemory::storeByThreads(StoreOp op, int64_t vector) {
  Type type = op.getValue().getType();
  const RegisterLayout &layout = getLayout(type);
  unsigned bits = getHeldType(type).getIntOrFloatBitWidth();
  Value stride = getScalar(op.getStride()),
        columns = getScalar(op.getColumns());
  Value first = threads.getThreadOffset(layout, 1),
        isHolder = threads.isFirstHolder(layout);
  Value base =
      b.add(parameters.getPointer(op.getTensor()),
            b.mul(op.getRun() ? b.widen(first) : b.mul(b.widen(first), stride),
                  bits / 8));

  // For each register, its row's address and how many columns this thread has.
  Values addresses, counts;
  for (auto [offset, valid] :
       llvm::zip(registers.getElementsAs(op.getOffsets(), type),
                 registers.getElementsAs(op.getValid(), type))) {
    addresses.push_back(b.add(base, b.mul(offset, bits / 8)));
    counts.push_back(arith::SelectOp::create(b, b.both(valid, isHolder),
                                             b.sub(columns, first), b.i32(0)));
  }
  auto getColumn = [&](int64_t reg) {
    return locate(layout.registers, reg)[1];
  };
  auto isInside = [&](int64_t reg) {
    return b.compare(arith::CmpIPredicate::sgt, counts[reg], getColumn(reg));
  };

  auto write = [&](auto... access) {
    if (std::optional<Combiner> kind = op.getAtomic())
      return threads.combineGlobal(*kind, access...);
    threads.storeGlobal(access...);
  };

  if (std::optional<int64_t> run = op.getRun()) {
    Values elements = registers.getElements(op.getValue());
    for (int64_t reg = 0; reg < layout.getNumRegisters(); reg += vector)
      write(b.add(addresses[reg],
                  b.mul(stride, getColumn(reg) / *run * bits / 8)),
            0, ArrayRef(elements).slice(reg, vector), isInside(reg));
    return;
  }

  auto storeSingly = [&] {
    for (auto [reg, element] : llvm::zip(llvm::seq(layout.getNumRegisters()),
                                         registers.getElements(op.getValue())))
      write(b.add(addresses[reg], b.mul(stride, getColumn(reg) * bits / 8)), 0,
            element, isInside(reg));
  };
  if (vector == 1 || vector * bits < 32)
    return storeSingly();

  auto storeVectors = [&] {
    Values elements = registers.getElements(op.getValue());
    for (int64_t reg = 0; reg < layout.getNumRegisters(); reg += vector)
      write(addresses[reg], getColumn(reg) * bits / 8,
            ArrayRef(elements).slice(reg, vector), isInside(reg));
  };
  // Of two runs that lie `setStride` apart, an even lane takes the first with
  // its neighbour's, and an odd lane the second.
  Value isOdd = b.equal(b.rem(lane, 2), 1);
  Value moved = b.select(isOdd, b.i32(setStride - setRun), b.i32(0));
  auto storeSwapped = [&] {
    Values words = b.toWords(registers.getElements(op.getValue()));
    DenseMap<std::pair<int64_t, int64_t>, int64_t> wordAt;
    for (int64_t word : llvm::seq(std::ssize(words))) {
      auto [row, column] = locate(layout.registers, word * setRun);
      wordAt[{row, column}] = word;
    }
    for (int64_t word : llvm::seq(std::ssize(words))) {
      int64_t reg = word * setRun;
      auto [row, column] = locate(layout.registers, reg);
      if (column % (2 * setStride) != 0)
        continue;
      Value near = words[word],
            far = words[wordAt.at({row, column + setStride})];
      Value theirs = threads.pairUp(b.select(isOdd, near, far), 1)[1];
      threads.storeGlobal(
          b.add(addresses[reg], b.widen(b.mul(moved, bits / 8))),
          column * bits / 8,
          {b.select(isOdd, theirs, near), b.select(isOdd, far, theirs)},
          b.compare(arith::CmpIPredicate::sgt, b.sub(counts[reg], moved),
                    column));
    }
  };
  bool swaps = op.swapsVectors();
  int64_t whole = swaps ? 2 * vector : vector;
  Value isAligned =
      b.both(b.equal(stride, 1), b.equal(b.rem(columns, whole), 0));
  for (Value address : addresses)
    isAligned = b.both(
        isAligned,
        b.equal(b.rem(swaps ? b.add(address, b.widen(b.mul(moved, bits / 8)))
                            : address,
                      whole * bits / 8),
                0));
  if (swaps)
    b.when(threads.vote(b.equal(isAligned, 0)), storeSingly, storeSwapped);
  else
    b.when(isAligned, storeVectors, storeSingly);
}

/// The threads' pieces lie side by side, so no access has a bank conflict.
void GlobalMemory::forEachKept(
    KeepOp keep, Value tile, Value slot,
    function_ref<void(ValueRange, Value, Value)> access) {
  Values words = b.toWords(registers.getElements(tile));
  int64_t count = std::gcd(std::ssize(words), vectorBytes / 4);
  int64_t holders = kernel.getWarps() * target.lanes;
  Value exists = b.compare(arith::CmpIPredicate::ult, slot, keep.getSlots());
  Value start = b.mul(arith::TruncIOp::create(b, b.getI32Type(), slot),
                      std::ssize(words) * 4 * holders);
  start = b.add(b.add(start, b.mul(thread, count * 4)), sharedBase);
  for (int64_t first = 0; first < std::ssize(words); first += count)
    access(ArrayRef(words).slice(first, count),
           b.add(start, caches.at(keep.getCache()) + first * 4 * holders),
           exists);
}

void GlobalMemory::emit(KeepOp op) {
  forEachKept(op, op.getValue(), getScalar(op.getSlot()),
              [&](ValueRange words, Value address, Value exists) {
                threads.storeShared(address, words, exists);
              });
}

void GlobalMemory::emit(RecallOp op) {
  Values recalled;
  forEachKept(op.getKeep(), op.getOtherwise(), getScalar(op.getSlot()),
              [&](ValueRange words, Value address, Value exists) {
                llvm::append_range(recalled,
                                   threads.loadShared(address, words, exists));
              });
  registers.setElements(op, b.fromWords(recalled, getHeldType(op.getType())));
}

bool GlobalMemory::select(Operation *op) {
  bool isOwn = true;
  llvm::TypeSwitch<Operation *>(op)
      .Case<GatherOp, KeepOp, RecallOp>([&](auto concrete) { emit(concrete); })
      .Case([&](StoreOp store) { storeByThreads(store, store.getVector()); })
      .Default([&](Operation *) { isOwn = false; });
  return isOwn;
}

} // namespace raddle::emit
