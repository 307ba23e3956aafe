//===- PtxThreads.cpp - NVIDIA's threads ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "PtxThreads.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace raddle::pipe;
using namespace raddle::tile;
using llvm::formatv;

namespace raddle::emit {

void PtxThreads::begin(Inner inner) {
  inner();
  int64_t warps = 0, pool = 0;
  for (RoleOp role : kernel.getOps<RoleOp>()) {
    if (warps % warpgroupWarps == 0)
      pool += role.getRegisters() *
              llvm::divideCeilSigned(role.getWarps(), warpgroupWarps);
    warps += role.getWarps();
  }
  entryRegisters = pool / llvm::divideCeilSigned(warps, warpgroupWarps);
  batchesGathers = kernel.collect<MultiplyOp>().empty() &&
                   llvm::all_of(kernel.collect<IssueOp>(), [](IssueOp issue) {
                     return issue.getStaging().has_value();
                   });
}

void PtxThreads::end(NamedAttrList &, Inner inner) {
  inner();
  LLVM::LLVMFuncOp function = emitter.function;
  function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(),
                    b.getUnitAttr());
  function->setAttr(
      NVVM::NVVMDialect::getReqntidAttrName(),
      b.getDenseI32ArrayAttr(static_cast<int32_t>(emitter.countThreads())));
  function->setAttr(NVVM::NVVMDialect::getMaxnregAttrName(),
                    b.getI32IntegerAttr(static_cast<int32_t>(entryRegisters)));
}

void PtxThreads::emitRole(RoleOp role, Inner inner) {
  members = std::max<int64_t>(role.getWarps() / kernel.getWarps(), 1);
  inner();
  roleNumber += members;
}

Value PtxThreads::getThread() {
  return NVVM::ThreadIdXOp::create(b, b.getI32Type());
}

void PtxThreads::synchronizeRole() {
  // Turns count their named barriers up from 1, and roles down from the last.
  constexpr int64_t lastBarrier = 15;
  int64_t count = kernel.getWarps() * warpThreads;
  if (members > 1)
    b.ptx(llvm::formatv("bar.sync $0, {0};", count).str(),
          b.sub(b.i32(lastBarrier), b.div(getThread(), count)));
  else
    b.ptx(llvm::formatv("bar.sync {0}, {1};", lastBarrier - roleNumber, count));
}

bool PtxThreads::select(Operation *op) {
  if (auto narrowing = dyn_cast<arith::TruncFOp>(op);
      narrowing && getPacking(narrowing.getType()) == 4 &&
      isNativeFloat8(getElementTypeOrSelf(narrowing.getType())) &&
      getElementTypeOrSelf(narrowing.getIn()).isF32()) {
    narrowToFloat8(narrowing);
    return true;
  }
  if (auto narrowing = dyn_cast<arith::TruncFOp>(op);
      narrowing &&
      (isa_and_present<arith::SelectOp, MaskOp>(
           narrowing.getIn().getDefiningOp()) ||
       op->hasAttr(anewAttr) ||
       (llvm::any_of(op->getUsers(), llvm::IsaPred<arith::ExtFOp>) &&
        llvm::any_of(op->getUsers(), llvm::IsaPred<IssueOp>))) &&
      getPacking(narrowing.getType()) == 2 &&
      getElementTypeOrSelf(narrowing.getIn()).isF32() &&
      isa<Float16Type, BFloat16Type>(
          getElementTypeOrSelf(narrowing.getType()))) {
    narrowInPairs(narrowing);
    return true;
  }
  bool isOwn = true;
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](RescaleOp rescale) { emit(rescale); })
      .Case([&](BlockOp block) {
        registers[block] = {NVVM::BlockIdXOp::create(b, b.getI32Type())};
      })
      .Case([&](RankOp rank) {
        registers[rank] = {b.rem(NVVM::BlockIdXOp::create(b, b.getI32Type()),
                                 kernel.getCluster())};
      })
      .Case([&](PerLaneOp copy) {
        // No lane has lane 31 below it.
        Value zero = b.ptx("mov.u32 $0, %lanemask_lt;\n\tshr.u32 $0, $0, 31;",
                           {}, b.getI32Type())
                         .front();
        registers[copy] = {b.add(getScalar(copy.getValue()), b.widen(zero))};
      })
      .Case([&](GridOp grid) {
        registers[grid] = {NVVM::GridDimXOp::create(b, b.getI32Type())};
      })
      .Default([&](Operation *) { isOwn = false; });
  return isOwn;
}

//===----------------------------------------------------------------------===//
// Registers
//===----------------------------------------------------------------------===//

Value PtxThreads::shuffle(Value word, NVVM::ShflKind kind, int64_t operand) {
  Value everyone = b.i32(-1), distance = b.i32(operand),
        last = b.i32(warpThreads - 1);
  return NVVM::ShflOp::create(b, word.getType(), everyone, word, distance, last,
                              kind, nullptr);
}

std::array<Value, 2> PtxThreads::pairUp(Value word, int64_t mask) {
  return {word, shuffle(word, NVVM::ShflKind::bfly, mask)};
}

Value PtxThreads::readLane(Value word, Value from) {
  Value everyone = b.i32(-1), last = b.i32(warpThreads - 1);
  return NVVM::ShflOp::create(b, word.getType(), everyone, word, from, last,
                              NVVM::ShflKind::idx, nullptr);
}

Value PtxThreads::readFirstLane(Value word) {
  return shuffle(word, NVVM::ShflKind::idx, 0);
}

Value PtxThreads::ballot(Value flag) {
  return b.ptx("vote.sync.ballot.b32 $0, $1, -1;", flag, b.getI32Type())
      .front();
}

Value PtxThreads::vote(Value flag) {
  return b.ptx("vote.sync.any.pred $0, $1, -1;", flag, b.getI1Type()).front();
}

static std::string getPairConversion(StringRef rounding, Type float8) {
  return ("cvt." + rounding +
          (isa<Float8E5M2Type>(float8) ? ".e5m2x2" : ".e4m3x2"))
      .str();
}

Value PtxThreads::widenFloat8Pair(Value codes, Type from) {
  return b.purePtx(getPairConversion("rn.f16x2", from) + " $0, $1;", codes,
                   b.getI32Type());
}

Value PtxThreads::widenFloat8(Value code, Type from) {
  Value pair =
      widenFloat8Pair(arith::ExtUIOp::create(b, b.getI16Type(), code), from);
  return arith::ExtFOp::create(b, b.getF32Type(),
                               b.split(pair, b.getF16Type()).front());
}

Value PtxThreads::narrowFloat8(Value single, Type to) {
  return arith::TruncIOp::create(
      b, b.getI8Type(),
      b.purePtx(getPairConversion("rn.satfinite", to) + ".f32 $0, $1, $1;",
                single, b.getI16Type()));
}

Value PtxThreads::roundToTf32(Value single) {
  return b.bitcast(
      b.purePtx("cvt.rna.tf32.f32 $0, $1;", single, b.getI32Type()),
      single.getType());
}

void PtxThreads::narrowToFloat8(arith::TruncFOp op) {
  std::string convert =
      "\t" +
      getPairConversion("rn.satfinite", getElementTypeOrSelf(op.getType()));
  std::string text = "{\n\t.reg .b16 low, high;\n" + convert +
                     ".f32 low, $2, $1;\n" + convert +
                     ".f32 high, $4, $3;\n\tmov.b32 $0, {low, high};\n\t}";
  Values wide = registers.reorderFloat8(registers.getElements(op.getIn())),
         words;
  for (size_t first = 0; first < wide.size(); first += 4)
    words.push_back(
        b.purePtx(text, ArrayRef(wide).slice(first, 4), b.getI32Type()));
  registers[op] = words;
}

static StringRef getNarrowing(Type half) {
  return half.isF16() ? "cvt.rn.f16x2.f32 $0, $2, $1;"
                      : "cvt.rn.bf16x2.f32 $0, $2, $1;";
}

Value PtxThreads::narrowPair(ArrayRef<Value> singles, Type half) {
  return b.purePtx(getNarrowing(half), singles, b.getI32Type());
}

/// LLVM would move a select behind the conversion, and unpack each pair for it.
void PtxThreads::narrowInPairs(arith::TruncFOp op) {
  Type half = getElementTypeOrSelf(op.getType());
  Values wide = registers.getElementsAs(op.getIn(), op.getType()), words;
  for (size_t first = 0; first < wide.size(); first += 2) {
    ArrayRef pair = ArrayRef(wide).slice(first, 2);
    words.push_back(
        op->hasAttr(anewAttr)
            ? b.ptx(getNarrowing(half), pair, b.getI32Type()).front()
            : narrowPair(pair, half));
  }
  registers[op] = words;
}

/// The branch is inside the text, so the registers stay in place on both ways.
void PtxThreads::emit(RescaleOp op) {
  Values operands = registers.getElements(op.getValue());
  Values factors = registers.getElements(op.getFactor());
  size_t count = operands.size();
  auto getOperand = [&](Value factor) {
    return 2 * count + (llvm::find(factors, factor) - factors.begin());
  };
  std::string text = "{\n\t.reg .pred moved;\n";
  for (size_t row : llvm::seq(factors.size()))
    text += llvm::formatv("\tsetp.neu{0}.f32 moved, ${1}, 0f3F800000{2};\n",
                          row > 0 ? ".or" : "", 2 * count + row,
                          row > 0 ? ", moved" : "");
  text += "\tvote.sync.any.pred moved, moved, -1;\n\t@!moved bra.uni kept;\n";
  for (auto [reg, factor] :
       llvm::enumerate(registers.getElementsAs(op.getFactor(), op.getType())))
    text += llvm::formatv("\tmul.rn.f32 ${0}, ${0}, ${1};\n", reg,
                          getOperand(factor));
  llvm::append_range(operands, factors);
  registers[op] = b.ptx(text + "kept:\n\t}", operands,
                        getRegisterTypes(op.getType()), count);
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

/// PTX has no register narrower than 16 bits.
static IntegerType getRegisterFor(PtxBuilder &b, unsigned bits) {
  return b.getIntegerType(std::max(bits, 16U));
}

/// LLVM may move a load anywhere that its address is known.
Value PtxThreads::getInput(int64_t tensor) {
  Value pointer = parameters.getPointer(tensor);
  return afterEarlier ? b.add(pointer, afterEarlier) : pointer;
}

Values PtxThreads::loadGlobal(GatherOp op, Value address, int64_t offset,
                              Value valid) {
  // A non-coherent load promises that nothing writes while the kernel runs.
  StringRef space =
      afterEarlier || op.getOverwritten() ? "global" : "global.nc";
  Type held = getHeldType(op.getType());
  unsigned bits = held.getIntOrFloatBitWidth();
  int64_t vector = op.getVector();
  auto load = [&](const Twine &text, ArrayRef<Type> results) {
    return (batchesGathers && vector > 1) || op.getEarly() ||
                   op.getOverwritten()
               ? b.ptx(text, {address, valid}, results)
               : b.purePtx(text, {address, valid}, results);
  };
  if (vector == 1) {
    IntegerType type = getRegisterFor(b, bits);
    Value loaded =
        load(formatv("mov.b{0} $0, 0;\n\t@$2 ld.{1}.u{2} $0, [$1+{3}];",
                     type.getWidth(), space, bits, offset),
             type)
            .front();
    if (bits < type.getWidth())
      loaded = arith::TruncIOp::create(b, held, loaded);
    return {b.bitcast(loaded, held)};
  }
  size_t count = llvm::divideCeil(vector * bits, 32);
  std::string text;
  for (size_t word : llvm::seq(count))
    text += formatv("mov.b32 ${0}, 0;\n\t", word);
  text += formatv("@${0} ld.{1}{2} {3}, [${4}+{5}];", count + 1, space,
                  vector * bits < 32 ? ".u16" : getWordSuffix(count),
                  listWords(0, count), count, offset);
  return b.fromWords(load(text, SmallVector<Type>(count, b.getI32Type())),
                     held);
}

/// Only an infinity or a NaN times 0 is NaN. Two chains hide the latency.
Values PtxThreads::foldSpecial(Values words, Type element) {
  if (!isa<Float16Type, BFloat16Type>(element))
    return words;
  Value zero = b.i32(0);
  Values sums(2, zero);
  for (auto [place, word] : llvm::enumerate(words))
    sums[place % 2] = b.purePtx(
        formatv("fma.rn.{0}f16x2 $0, $1, $2, $3;", element.isBF16() ? "b" : ""),
        {word, zero, sums[place % 2]}, b.getI32Type());
  return sums;
}

/// ptxas would sink each load to its use, and wait for them one by one. A pin
/// before the block's last gather would keep that from rising.
void PtxThreads::finishLoads(GatherOp op) {
  auto isLater = [&](GatherOp other) {
    return other.getVector() > 1 && op->isBeforeInBlock(other);
  };
  if (batchesGathers && op.getVector() > 1 &&
      llvm::none_of(op->getBlock()->getOps<GatherOp>(), isLater))
    b.pinOrder();
}

void PtxThreads::storeGlobal(Value address, int64_t offset,
                             ArrayRef<Value> elements, Value valid) {
  Values operands = {address, valid};
  if (elements.size() > 1) {
    Values words = b.toWords(elements);
    llvm::append_range(operands, words);
    b.ptx(formatv("@$1 st.global{0} [$0+{1}], {2};",
                  getWordSuffix(words.size()), offset,
                  listWords(2, words.size())),
          operands);
    return;
  }
  unsigned bits = elements.front().getType().getIntOrFloatBitWidth();
  Value value = b.bitcast(elements.front(), b.getIntegerType(bits));
  operands.push_back(
      bits == 8 ? arith::ExtUIOp::create(b, getRegisterFor(b, bits), value)
                : value);
  b.ptx(formatv("@$1 st.global.u{0} [$0+{1}], $2;", bits, offset), operands);
}

void PtxThreads::combineGlobal(Combiner kind, Value address, int64_t offset,
                               ArrayRef<Value> elements, Value valid) {
  Type type = elements.front().getType();
  unsigned bits = type.getIntOrFloatBitWidth();
  if (elements.size() > 1 && !(type.isF32() && target.addsVectors)) {
    for (int64_t place : llvm::seq(std::ssize(elements)))
      combineGlobal(kind, address, offset + bits / 8 * place, elements[place],
                    valid);
    return;
  }
  Values operands = {address, valid};
  llvm::append_range(operands, elements);
  size_t count = elements.size();
  bool adds = kind == Combiner::Sum;
  b.ptx(formatv("@$1 red.relaxed.gpu.global.{0}{1}.{2}{3} [$0+{4}], {5};",
                adds ? "add" : stringifyEnum(kind),
                count > 1 ? ".v" + std::to_string(count) : "",
                type.isF32() ? 'f'
                : adds       ? 'u'
                             : 's',
                bits, offset, listWords(2, count)),
        operands);
}

void PtxThreads::storeShared(Value address, ValueRange words, Value valid) {
  Values operands = {address};
  llvm::append_range(operands, words);
  std::string text =
      formatv("st.shared{0} [$0], {1};", getWordSuffix(words.size()),
              listWords(1, words.size()));
  if (valid) {
    text = formatv("@${0} {1}", operands.size(), text);
    operands.push_back(valid);
  }
  b.ptx(text, operands);
}

Values PtxThreads::loadShared(Value address, ValueRange otherwise,
                              Value valid) {
  size_t count = otherwise.size();
  Values operands = otherwise;
  operands.append({address, valid});
  return b.ptx(formatv("@${0} ld.shared{1} {2}, [${3}];", 2 * count + 1,
                       getWordSuffix(count), listWords(0, count), 2 * count),
               operands, SmallVector<Type>(count, b.getI32Type()), count);
}

} // namespace raddle::emit
