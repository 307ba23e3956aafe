//===- Stepwise.cpp - A launch for each step ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each state has two slots in memory. A step reads one and writes the other, so
// its kernel is an ordinary one, and may mix the state in any way.
//
//===----------------------------------------------------------------------===//

#include "Formula/Stages.h"
#include "Methods.h"

using namespace mlir;

namespace raddle::fuse {

Lowered lowerStepwise(Expander &b, StageWriter &writer,
                      const Recurrence &recurrence) {
  Attribute count =
      alg::makeSize(alg::SizeOperator::Max, getSizeExpr(recurrence.index), 0);
  Value turn = b.size(b.getStringAttr(alg::kChunkNumber)), one = b.integer(1);
  Value position =
      recurrence.reverse ? b.minus(b.minus(b.size(count), one), turn) : turn;
  Value reading = b.remainder(turn, 2), writing = b.minus(one, reading);
  auto getPlaces = [](Value slot, ValueRange axes) {
    SmallVector<Value> places = {slot};
    llvm::append_range(places, axes);
    return places;
  };

  SmallVector<func::CallOp> calls;
  SmallVector<Value> slots;
  // `value` with the states that `slot` holds.
  auto readFrom = [&](Value slot, Value value, bool hasNext) {
    Mapper map(b, {{recurrence.index, position}}, [&](Value x) -> Value {
      auto rename = x.getDefiningOp<alg::RenameOp>();
      auto old =
          (rename ? rename.getValue() : x).getDefiningOp<alg::CarriedOp>();
      if (!old)
        return b.free.dependsOn(x, recurrence.index) ? nullptr : x;
      SmallVector<Value> places = getPlaces(slot, old.getAxes());
      for (auto [place, axis] :
           llvm::zip(llvm::drop_begin(places), old.getAxes()))
        if (rename)
          for (auto [from, to] :
               llvm::zip_equal(rename.getFrom(), rename.getTo()))
            place = axis == from ? map(to) : place;
      return b.read(slots[old.getNumber()], places);
    });
    for (auto [state, own] : llvm::zip_equal(recurrence.states, slots))
      if (hasNext && isStateful(state.next) && state.next != state.old)
        map.set(state.next, b.read(own, getPlaces(writing, state.getAxes())));
    return map(value);
  };

  Recurrence both;
  for (const Recurrence::State &state : recurrence.states) {
    both.addOutput(state.init, getPlaces(b.index("slot", 2), state.getAxes()));
    slots.push_back(
        calls.emplace_back(writer.write(both.outputs.back())).getResult(0));
  }
  for (auto [output, state, own] :
       llvm::zip_equal(both.outputs, recurrence.states, slots)) {
    output.value = readFrom(reading, state.next, /*hasNext=*/false);
    output.places.front() = writing;
    output.base = own;
  }
  slots = calls.emplace_back(writer.write(both.outputs, count)).getResults();

  SmallVector<Value> results(recurrence.outputs.size());
  for (bool isFinal : {false, true})
    for (auto [own, result] : llvm::zip_equal(recurrence.outputs, results)) {
      if (own.isFinal != isFinal)
        continue;
      Recurrence::Output output = own;
      Value slot = isFinal ? b.remainder(b.size(count), 2) : reading;
      for (Value *part : llvm::concat<Value *const>(
               SmallVector{&output.value, &output.mask},
               llvm::to_vector(llvm::make_pointer_range(output.places))))
        *part = readFrom(slot, *part, /*hasNext=*/!isFinal);
      result =
          calls.emplace_back(writer.write(output, isFinal ? nullptr : count))
              .getResult(0);
    }
  // The runtime would take the turns of a later stage for more of these.
  if (llvm::none_of(recurrence.outputs,
                    std::mem_fn(&Recurrence::Output::isFinal))) {
    both.addOutput(b.real(0), {});
    calls.push_back(writer.write(both.outputs.back()));
  }

  func::CallOp plan = writer.group(calls, results);
  report(SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(
             plan, plan.getCalleeAttr()),
         b.getLoc(), "scan over " + getName(recurrence.index), "stepwise",
         "each step is a launch, because no tile holds all of a state that is "
         "read elsewhere or summed");
  return {plan.getResults(), 0};
}

} // namespace raddle::fuse
