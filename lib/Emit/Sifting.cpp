//===- Sifting.cpp - Lists that the lanes of a warp hold ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Sifting.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace raddle::tile;
using enum arith::CmpIPredicate;

namespace raddle::emit {

Value Sifting::countBits(Value word) { return math::CtPopOp::create(b, word); }

Value Sifting::findLane(Value flag) {
  Value first = math::CountTrailingZerosOp::create(b, threads.ballot(flag));
  return b.apply<arith::AndIOp>(first, SiftOp::batch - 1);
}

void Sifting::emit(SiftOp op) {
  enum State : uint8_t { Begin, End, Passed, Flags, Before, NumStates };
  Value count = getScalar(op.getCount());
  auto visit =
      scf::ForOp::create(b, b.i32(0), count, b.i32(SiftOp::batch),
                         Values(NumStates * op.getList().size(), b.i32(0)),
                         [](OpBuilder &, Location, Value, ValueRange) {});
  b.setInsertionPointToStart(visit.getBody());
  Value base = visit.getInductionVar(), number = b.add(base, lane);
  Value exists = b.compare(slt, number, count);
  Value isOwn = b.compare(eq, b.mul(lane, SiftOp::batch), base);
  Values next;
  for (Value flag : emitter.evaluate(op.getRegion(), number)) {
    ValueRange old = visit.getRegionIterArgs().slice(next.size(), NumStates);
    Value flags = threads.ballot(b.both(flag, exists));
    Value isNone = b.equal(flags, 0);
    Value first = b.add(base, math::CountTrailingZerosOp::create(b, flags));
    Value end = b.sub(b.add(base, SiftOp::batch),
                      math::CountLeadingZerosOp::create(b, flags));
    Value keepsBegin =
        b.apply<arith::OrIOp>(isNone, b.compare(ne, old[Passed], 0));
    next.append({b.select(keepsBegin, old[Begin], first),
                 b.select(isNone, old[End], end),
                 b.add(old[Passed], countBits(flags)),
                 b.select(isOwn, flags, old[Flags]),
                 b.select(isOwn, old[Passed], old[Before])});
  }
  scf::YieldOp::create(b, next);
  b.setInsertionPointAfter(visit);
  for (auto [test, list] : llvm::enumerate(op.getList())) {
    ValueRange last = visit.getResults().slice(test * NumStates, NumStates);
    // These become loop bounds, which must be known to be the same in a warp.
    registers[op.getBegin()[test]] = {threads.readFirstLane(last[Begin])};
    registers[op.getEnd()[test]] = {threads.readFirstLane(last[End])};
    registers[op.getPassed()[test]] = {threads.readFirstLane(last[Passed])};
    registers[list] = {
        b.bitcast(b.join(Values{last[Flags], last[Before]}), b.getI64Type())};
  }
}

void Sifting::emit(NthOp op) {
  Values words = b.split(getScalar(op.getList()), b.getI32Type());
  Value place = b.sub(getScalar(op.getPlace()), words[1]);
  Value owner = findLane(b.compare(ult, place, countBits(words[0])));
  Value flags = threads.readLane(words[0], owner);
  // Each lane counts the flags up to its own.
  Value rest = b.sub(b.i32(SiftOp::batch - 1), b.rem(lane, SiftOp::batch));
  Value upToOwn = countBits(b.apply<arith::ShLIOp>(flags, rest));
  Value within =
      findLane(b.compare(ugt, upToOwn, threads.readLane(place, owner)));
  registers[op] = {b.add(b.mul(owner, SiftOp::batch), within)};
}

bool Sifting::select(Operation *op) {
  bool isOwn = true;
  llvm::TypeSwitch<Operation *>(op)
      .Case<SiftOp, NthOp>([&](auto concrete) { emit(concrete); })
      .Default([&](Operation *) { isOwn = false; });
  return isOwn;
}

} // namespace raddle::emit
