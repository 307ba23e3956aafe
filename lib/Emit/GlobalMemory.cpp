//===- GlobalMemory.cpp - Loads and stores made by threads ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emitter.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace raddle::tile;
using llvm::formatv;

namespace raddle::emit {

/// PTX has no register narrower than 16 bits.
static IntegerType getRegisterFor(PtxBuilder &b, unsigned bits) {
  return b.getIntegerType(std::max(bits, 16U));
}

void Emitter::emit(GatherOp op) {
  Type held = getHeldType(op.getType());
  unsigned bits = held.getIntOrFloatBitWidth();
  IntegerType reg = getRegisterFor(b, bits);
  std::string text =
      formatv("mov.b{0} $0, 0;\n\t@$2 ld.global.nc.u{1} $0, [$1];",
              reg.getWidth(), bits);
  Value base = parameters.getPointer(op.getTensor());
  Values elements;
  for (auto [offset, valid] :
       llvm::zip(getElements(op.getOffsets()), getElements(op.getValid()))) {
    Value loaded =
        b.purePtx(text, {b.add(base, b.mul(offset, bits / 8)), valid}, reg);
    if (bits < reg.getWidth())
      loaded = arith::TruncIOp::create(b, held, loaded);
    elements.push_back(b.bitcast(loaded, held));
  }
  setElements(op, elements);
}

void Emitter::emit(StoreOp op) {
  Type type = op.getValue().getType();
  const RegisterLayout &layout = getLayout(type);
  unsigned bits = getHeldType(type).getIntOrFloatBitWidth();
  Value stride = getScalar(op.getStride()),
        columns = getScalar(op.getColumns());
  Value first = getThreadOffset(layout, 1), isHolder = isFirstHolder(layout);
  Value base = b.add(parameters.getPointer(op.getTensor()),
                     b.mul(b.mul(b.widen(first), stride), bits / 8));

  // For each register, its row's address and how many columns this thread has.
  Values addresses, counts;
  for (auto [offset, valid] : llvm::zip(getElementsAs(op.getOffsets(), type),
                                        getElementsAs(op.getValid(), type))) {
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

  auto storeSingly = [&] {
    for (auto [reg, element] : llvm::zip(llvm::seq(layout.getNumRegisters()),
                                         getElements(op.getValue()))) {
      Value value = b.bitcast(element, b.getIntegerType(bits));
      if (bits == 8)
        value = arith::ExtUIOp::create(b, getRegisterFor(b, bits), value);
      b.ptx(formatv("@$2 st.global.u{0} [$0], $1;", bits),
            {b.add(addresses[reg], b.mul(stride, getColumn(reg) * bits / 8)),
             value, isInside(reg)});
    }
  };
  if ((bits != 16 && bits != 32) || layout.registers.empty() ||
      layout.registers.front() != Digit{2, {0, 1}})
    return storeSingly();

  auto storePairs = [&] {
    Values held = registers.at(op.getValue());
    for (int64_t reg = 0; reg < layout.getNumRegisters(); reg += 2) {
      int64_t offset = getColumn(reg) * bits / 8;
      if (bits == 16)
        b.ptx(formatv("@$2 st.global.b32 [$0+{0}], $1;", offset),
              {addresses[reg], held[reg / 2], isInside(reg)});
      else
        b.ptx(formatv("@$3 st.global.v2.b32 [$0+{0}], {{$1, $2};", offset),
              {addresses[reg], held[reg], held[reg + 1], isInside(reg)});
    }
  };
  Value canPair = b.both(b.equal(stride, 1), b.equal(b.rem(columns, 2), 0));
  for (Value address : addresses)
    canPair = b.both(canPair, b.equal(b.rem(address, bits / 4), 0));
  b.when(canPair, storePairs, storeSingly);
}

} // namespace raddle::emit
