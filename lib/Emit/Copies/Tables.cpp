//===- Tables.cpp - A row of values in shared memory ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tables.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace raddle::pipe;
using namespace raddle::tile;

namespace raddle::emit {

constexpr int64_t entryBytes = 4;

/// Every value is computed before any is stored, so their loads are in flight
/// together.
void Tables::tabulate(ArrayRef<TabulateOp> tables, ValueRange tiles) {
  SmallVector<std::array<Value, 3>> stores;
  for (auto [table, tile] : llvm::zip_equal(tables, tiles)) {
    TabulateOp op = table;
    int64_t columns = op.getType().getColumns();
    for (int64_t first = 0; first < columns; first += warpThreads) {
      Value column = b.add(lane, first);
      stores.push_back(
          {b.add(shared.getAddress(tile), b.mul(column, entryBytes)),
           b.bitcast(emitter.evaluate(op.getRegion(), column).front(),
                     b.getI32Type()),
           first + warpThreads <= columns
               ? Value()
               : b.compare(arith::CmpIPredicate::ult, column, columns)});
    }
  }
  for (auto [address, word, valid] : stores)
    threads.storeShared(address, word, valid);
}

/// Rows 8 apart share most of their entries, and each is read once.
void Tables::lookUpDiagonals(LookUpOp op) {
  const RegisterLayout &layout = getLayout(op.getType());
  Value own = b.apply<arith::SubIOp>(threads.getThreadOffset(layout, 0),
                                     threads.getThreadOffset(layout, 1));
  Value address = b.add(shared.getAddress(getScalar(op.getTable())),
                        b.mul(own, entryBytes));
  int64_t corner = op.getFirstRow() + getShape(op.getType())[1] - 1;
  DenseMap<int64_t, Value> entries;
  Values elements;
  for (int64_t reg : llvm::seq(layout.getNumRegisters())) {
    auto [row, column] = locate(layout.registers, reg);
    Value &entry = entries[row - column];
    if (!entry)
      entry = b.ptx(llvm::formatv("ld.shared.f32 $0, [$1+{0}];",
                                  (corner + row - column) * entryBytes),
                    address, b.getF32Type())
                  .front();
    elements.push_back(entry);
  }
  registers.setElements(op, elements);
}

void Tables::emit(LookUpOp op) {
  if (op.takesDiagonals())
    return lookUpDiagonals(op);
  const RegisterLayout &layout = getLayout(op.getType());
  Value address = b.add(shared.getAddress(getScalar(op.getTable())),
                        b.mul(threads.getThreadOffset(layout, 1), entryBytes));
  Values elements;
  for (int64_t reg = 0; reg < layout.getNumRegisters(); reg += 2)
    llvm::append_range(
        elements,
        b.ptx(llvm::formatv("ld.shared.v2.f32 {{$0, $1}, [$2+{0}];",
                            locate(layout.registers, reg)[1] * entryBytes),
              address, {b.getF32Type(), b.getF32Type()}));
  registers.setElements(op, elements);
}

bool Tables::select(Operation *op) {
  if (auto lookUp = dyn_cast<LookUpOp>(op)) {
    emit(lookUp);
    return true;
  }
  SmallVector<TabulateOp> sources = getSources<TabulateOp>(op);
  if (sources.empty())
    return false;
  barriers.fill(cast<FillOp>(op), [&](const MBarriers::Slot &slot) {
    tabulate(sources, slot.tiles);
    barriers.publish(slot);
  });
  return true;
}

} // namespace raddle::emit
