//===- CdnaThreads.cpp - AMD's threads ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CdnaThreads.h"

#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace raddle::pipe;
using namespace raddle::tile;

namespace raddle::emit {

/// Operands of `s_waitcnt` that drain one counter and ignore the others.
constexpr int64_t noLoadsLeft = 0x0f70, noSharedLeft = 0xc07f;

void CdnaThreads::begin(Inner inner) {
  inner();
  auto domain = LLVM::AliasScopeDomainAttr::get(
      b.getContext(), b.getStringAttr("shared"), nullptr);
  directScope = b.getArrayAttr(LLVM::AliasScopeAttr::get(
      b.getContext(), b.getStringAttr("direct loads"), domain, nullptr));
  OpBuilder outside(emitter.function);
  auto words = VectorType::get(vectorBytes / 4, b.getI32Type());
  zeros = LLVM::GlobalOp::create(
      outside, b.getLoc(), words, /*isConstant=*/true, LLVM::Linkage::Private,
      "zeros", b.getZeroAttr(words), vectorBytes, globalSpace);
}

void CdnaThreads::end(NamedAttrList &, Inner inner) {
  inner();
  LLVM::LLVMFuncOp function = emitter.function;
  int64_t threads = emitter.countThreads();
  constexpr int64_t registerPool = 512, mostWaves = 8;
  int64_t registers = (*kernel.getOps<RoleOp>().begin()).getRegisters();
  SmallVector<Attribute> attributes;
  auto set = [&](StringRef key, const std::string &value) {
    attributes.push_back(b.getStrArrayAttr({key, value}));
  };
  set("amdgpu-waves-per-eu",
      std::to_string(std::min(registerPool / registers, mostWaves)));
  // Accumulators stay where arithmetic can reach them.
  set("amdgpu-agpr-alloc", "0");

  function.setPassthroughAttr(b.getArrayAttr(attributes));
  function->setAttr("rocdl.kernel", b.getUnitAttr());
  function->setAttr("rocdl.flat_work_group_size",
                    b.getStringAttr(Twine(threads) + "," + Twine(threads)));
}

/// LLVM may chain the roles' code, so only a comment shows where each ends.
void CdnaThreads::emitRole(RoleOp role, Inner inner) {
  llvm::SaveAndRestore ownThread(thread), ownLane(lane);
  inner();
  mark("role " + Twine(role.getWarps()));
}

Value CdnaThreads::getThread() {
  return b.call("amdgcn.workitem.id.x", {}, b.getI32Type());
}

void CdnaThreads::holdOrder() { b.call("amdgcn.sched.barrier", b.i32(0)); }

static Operation *addAssembly(ThreadBuilder &b, const Twine &text,
                              ValueRange operands, StringRef constraints,
                              Type result = nullptr) {
  return LLVM::InlineAsmOp::create(
      b, result, operands, text.str(), constraints, /*has_side_effects=*/true,
      /*is_align_stack=*/false, LLVM::tailcallkind::TailCallKind::None, nullptr,
      nullptr);
}

void CdnaThreads::mark(const Twine &text) {
  addAssembly(b, "; raddle." + text, {}, "~{memory}");
}

void CdnaThreads::await(Value value) { addAssembly(b, "", value, "v"); }

void CdnaThreads::waitForLoads(int64_t leaving) {
  constexpr int64_t most = 63;
  leaving = std::min(leaving, most);
  b.call("amdgcn.s.waitcnt",
         b.i32(noLoadsLeft | leaving % 16 | leaving / 16 << 14));
}

/// The barrier itself waits for no memory.
void CdnaThreads::synchronizeRole() {
  holdOrder();
  b.call("amdgcn.s.waitcnt", b.i32(noSharedLeft));
  b.call("amdgcn.s.barrier", {});
  holdOrder();
}

/// One counter has the loads and the stores.
void CdnaThreads::meet() {
  waitForLoads(0);
  synchronizeRole();
}

/// Hides that the thread's number is the same as before. LLVM would hold every
/// piece of an address through a loop, for the code after it.
void CdnaThreads::renewThread() {
  thread = addAssembly(b, "", thread, "=v,0", thread.getType())->getResult(0);
  lane = b.rem(thread, waveLanes);
}

//===----------------------------------------------------------------------===//
// Registers
//===----------------------------------------------------------------------===//

/// Of each two runs of `distance` lanes, swaps the later one's `first` with the
/// earlier one's `second`.
std::array<Value, 2> CdnaThreads::swapLanes(Value first, Value second,
                                            int64_t distance) {
  Type i32 = b.getI32Type();
  Value no = b.constant(b.getI1Type(), 0);
  Value pair =
      b.call("amdgcn.permlane" + Twine(distance) + ".swap",
             {b.bitcast(first, i32), b.bitcast(second, i32), no, no},
             LLVM::LLVMStructType::getLiteral(b.getContext(), {i32, i32}));
  auto take = [&](int64_t place) {
    return b.bitcast(LLVM::ExtractValueOp::create(b, pair, place),
                     first.getType());
  };
  return {take(0), take(1)};
}

/// The first swap leaves each value to half of the lanes, and the last one
/// hands both back to all.
bool CdnaThreads::combineTwo(Value &first, Value &second, Combiner kind) {
  if (!target.swapsLanes || first.getType().getIntOrFloatBitWidth() != 32)
    return false;
  auto join = [&](std::array<Value, 2> pair) {
    return combine(b, b.getLoc(), kind, pair[0], pair[1]);
  };
  Value halves = join(swapLanes(first, second, 16));
  halves = join(swapLanes(halves, halves, 32));
  std::tie(first, second) = std::tuple_cat(swapLanes(halves, halves, 16));
  return true;
}

std::array<Value, 2> CdnaThreads::pairUp(Value word, int64_t mask) {
  Type i32 = b.getI32Type();
  Value no = b.constant(b.getI1Type(), 0);
  // Two permutations of each four lanes, and a rotation of each sixteen by 8.
  if (int64_t control = mask == 1   ? 0xb1
                        : mask == 2 ? 0x4e
                        : mask == 8 ? 0x128
                                    : 0)
    return {word,
            b.call("amdgcn.update.dpp",
                   {word, word, b.i32(control), b.i32(0xf), b.i32(0xf), no},
                   i32)};
  if (mask >= 16 && target.swapsLanes)
    return swapLanes(word, word, mask);
  if (mask < 32)
    return {word,
            b.call("amdgcn.ds.swizzle", {word, b.i32(mask << 10 | 0x1f)}, i32)};
  return {word, readAnyLane(word, b.apply<arith::XOrIOp>(lane, mask))};
}

Value CdnaThreads::readAnyLane(Value word, Value from) {
  return b.call("amdgcn.ds.bpermute", {b.mul(from, 4), word}, word.getType());
}

Value CdnaThreads::readLane(Value word, Value from) {
  return b.call("amdgcn.readlane", {word, from}, word.getType());
}

Value CdnaThreads::ballot(Value flag) {
  return arith::TruncIOp::create(b, b.getI32Type(),
                                 b.call("amdgcn.ballot", flag, b.getI64Type()));
}

Value CdnaThreads::vote(Value flag) {
  return b.compare(arith::CmpIPredicate::ne,
                   b.call("amdgcn.ballot", flag, b.getI64Type()), 0);
}

Value CdnaThreads::readFirstLane(Value word) {
  return b.call("amdgcn.readfirstlane", word, word.getType());
}

static StringRef getFloat8Name(Type type) {
  return isa<Float8E5M2Type, Float8E5M2FNUZType>(type) ? "bf8" : "fp8";
}

Value CdnaThreads::widenFloat8(Value code, Type from) {
  Value word = arith::ExtUIOp::create(b, b.getI32Type(), code);
  return b.call("amdgcn.cvt.f32." + getFloat8Name(from), {word, b.i32(0)},
                b.getF32Type());
}

/// The instruction does not saturate, and the median would lose a NaN.
Value CdnaThreads::narrowFloat8(Value single, Type to) {
  auto getLimit = [&](bool isNegative) -> Value {
    APFloat limit = APFloat::getLargest(cast<FloatType>(to).getFloatSemantics(),
                                        isNegative);
    return arith::ConstantOp::create(b,
                                     b.getF32FloatAttr(limit.convertToFloat()));
  };
  Value clamped =
      b.call("amdgcn.fmed3", {single, getLimit(true), getLimit(false)},
             b.getF32Type());
  single = b.select(
      arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, single, single),
      single, clamped);
  Value word = b.call("amdgcn.cvt.pk." + getFloat8Name(to) + ".f32",
                      {single, single, b.i32(0), b.constant(b.getI1Type(), 0)},
                      b.getI32Type());
  return arith::TruncIOp::create(b, b.getI8Type(), word);
}

void CdnaThreads::emit(RescaleOp op) {
  Value one = arith::ConstantOp::create(b, b.getF32FloatAttr(1)),
        moved = b.constant(b.getI1Type(), 0);
  for (Value factor : registers.getElements(op.getFactor()))
    moved = b.apply<arith::OrIOp>(
        moved, Value(arith::CmpFOp::create(b, arith::CmpFPredicate::UNE, factor,
                                           one)));
  Value isNeeded = vote(moved);
  Values elements = registers.getElements(op.getValue()),
         factors = registers.getElementsAs(op.getFactor(), op.getType());
  registers.unbundle(
      op.getResult(),
      b.update(isNeeded, registers.bundle(op.getType(), elements), [&] {
        Values scaled;
        for (auto [element, factor] : llvm::zip(elements, factors))
          scaled.push_back(arith::MulFOp::create(b, element, factor));
        return registers.bundle(op.getType(), scaled);
      }));
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

Value CdnaThreads::toPointer(Value address, unsigned space, int64_t offset) {
  auto type = b.getType<LLVM::LLVMPointerType>(space);
  Value pointer = LLVM::IntToPtrOp::create(b, type, address);
  return offset == 0 ? pointer
                     : LLVM::GEPOp::create(b, type, b.getI8Type(), pointer,
                                           b.i32(offset));
}

Type CdnaThreads::getBitsType(int64_t bytes) {
  return bytes <= 4 ? Type(b.getIntegerType(8 * bytes))
                    : VectorType::get(bytes / 4, b.getI32Type());
}

/// A branch round each load would keep them from being in flight together.
Value CdnaThreads::loadOrZero(Value address, int64_t bytes, Value valid) {
  Value pointer =
      LLVM::SelectOp::create(b, valid, toPointer(address, globalSpace),
                             LLVM::AddressOfOp::create(b, zeros));
  auto load = LLVM::LoadOp::create(b, getBitsType(bytes), pointer, bytes);
  load.setInvariant(true);
  return load;
}

Values CdnaThreads::loadGlobal(GatherOp op, Value address, int64_t offset,
                               Value valid) {
  Type held = getHeldType(op.getType());
  Value bits =
      loadOrZero(b.add(address, offset),
                 op.getVector() * held.getIntOrFloatBitWidth() / 8, valid);
  bits.getDefiningOp<LLVM::LoadOp>().setInvariant(!op.getOverwritten());
  return b.split(bits, held);
}

void CdnaThreads::storeGlobal(Value address, int64_t offset,
                              ArrayRef<Value> elements, Value valid) {
  int64_t bytes = std::ssize(elements) *
                  elements.front().getType().getIntOrFloatBitWidth() / 8;
  Value bits = b.bitcast(b.join(elements), getBitsType(bytes));
  b.when(valid, [&] {
    LLVM::StoreOp::create(b, bits, toPointer(address, globalSpace, offset),
                          bytes);
  });
}

void CdnaThreads::combineGlobal(Combiner kind, Value address, int64_t offset,
                                ArrayRef<Value> elements, Value valid) {
  LLVM::AtomicBinOp operation = kind == Combiner::Sum ? LLVM::AtomicBinOp::add
                                : kind == Combiner::Max
                                    ? LLVM::AtomicBinOp::max
                                    : LLVM::AtomicBinOp::min;
  b.when(valid, [&] {
    for (Value element : elements) {
      LLVM::AtomicRMWOp::create(
          b, operation, toPointer(address, globalSpace, offset), element,
          LLVM::AtomicOrdering::monotonic, "agent");
      offset += element.getType().getIntOrFloatBitWidth() / 8;
    }
  });
}

void CdnaThreads::storeShared(Value address, ValueRange words, Value valid) {
  auto store = [&] {
    size_t bytes =
        words.size() * words.front().getType().getIntOrFloatBitWidth() / 8;
    LLVM::StoreOp::create(b, b.join(words), toPointer(address, sharedSpace),
                          bytes)
        .setNoaliasScopesAttr(directScope);
  };
  valid ? b.when(valid, store) : store();
}

Value CdnaThreads::readShared(Value address, int64_t bytes) {
  auto load = LLVM::LoadOp::create(b, getBitsType(bytes),
                                   toPointer(address, sharedSpace), bytes);
  load.setNoaliasScopesAttr(directScope);
  return load;
}

Values CdnaThreads::loadShared(Value address, ValueRange otherwise,
                               Value valid) {
  return b.update(valid, otherwise, [&] {
    return b.split(readShared(address, 4 * std::ssize(otherwise)),
                   b.getI32Type());
  });
}

bool CdnaThreads::select(Operation *op) {
  bool isOwn = true;
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](RescaleOp concrete) { emit(concrete); })
      .Case([&](BlockOp block) {
        registers[block] = {
            b.call("amdgcn.workgroup.id.x", {}, b.getI32Type())};
      })
      .Default([&](Operation *) { isOwn = false; });
  return isOwn;
}

} // namespace raddle::emit
