//===- Scans.cpp - Facts about scans --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Scans.h"

#include "Formula/Digits.h"
#include "Formula/Stages.h"

using namespace mlir;

namespace raddle::fuse {

static bool isUnit(Value index) {
  auto size = dyn_cast<IntegerAttr>(getSizeExpr(index));
  return size && size.getInt() == 1;
}

static SmallVector<Value> dropUnits(ValueRange axes) {
  return llvm::filter_to_vector(axes, std::not_fn(isUnit));
}

bool isExpanded(alg::ScanOp scan, size_t state, alg::FreeIndices &free) {
  alg::TensorOp next = scan.getNext(state);
  SmallVector<Value> axes = dropUnits(next.getAxes());
  auto fills = [&](Value input) {
    auto read = input.getDefiningOp<alg::ReadOp>();
    return (read ? !read.getTensor().getDefiningOp<alg::StateOp>()
                 : bool(input.getDefiningOp<alg::ReduceOp>())) &&
           llvm::all_of(
               axes, [&](Value axis) { return free.dependsOn(input, axis); });
  };
  return axes.size() > 1 && llvm::none_of(findInputs(next.getValue()), fills);
}

bool isExpanded(alg::ScanOp scan, alg::FreeIndices &free) {
  return llvm::any_of(llvm::seq(scan.getStates().size()), [&](size_t state) {
    return isExpanded(scan, state, free);
  });
}

bool isReady(alg::ScanOp scan) {
  SetVector<Operation *> reached;
  reached.insert(scan);
  for (size_t next = 0; next < reached.size(); ++next)
    for (Value operand : reached[next]->getOperands())
      if (Operation *op = operand.getDefiningOp())
        reached.insert(op);
  return llvm::count_if(reached, llvm::IsaPred<alg::ScanOp>) == 1;
}

std::optional<ScanRead> ScanRead::match(Value value) {
  auto read = value.getDefiningOp<alg::ReadOp>();
  auto scan = read ? read.getTensor().getDefiningOp<alg::ScanOp>() : nullptr;
  if (!scan)
    return std::nullopt;
  size_t number = cast<OpResult>(read.getTensor()).getResultNumber(),
         count = scan.getStates().size();
  return ScanRead{read, scan, number % count,
                  static_cast<Kind>(number / count)};
}

ValueRange ScanRead::getAxes() const {
  return alg::ScanOp(scan).getNext(state).getAxes().drop_front(kind == Final);
}

bool ScanRead::isRenaming() const {
  alg::IndexSet seen;
  return llvm::all_of(
      llvm::zip_equal(getAxes(), alg::ReadOp(op).getSubscripts()),
      [&](auto pair) {
        auto [axis, subscript] = pair;
        return isUnit(axis)
                   ? isZero(subscript)
                   : subscript.template getDefiningOp<alg::IndexOp>() &&
                         getSizeExpr(subscript) == getSizeExpr(axis) &&
                         seen.insert(subscript);
      });
}

void ScanRead::replaceWith(Expander &b, Value value) {
  Replacements places;
  Value exists;
  for (auto [axis, subscript] :
       llvm::zip_equal(getAxes(), op.getSubscripts())) {
    if (subscript != axis)
      places[axis] = subscript;
    if (!isRenaming())
      exists = b.both(exists, b.isInside(subscript, getSizeExpr(axis)));
  }
  value = b.substitute(value, places);
  op.replaceAllUsesWith(
      exists ? b.select(exists, value, b.zero(value.getType())) : value);
}

SmallVector<ScanRead> findReads(alg::ScanOp scan) {
  SmallVector<ScanRead> reads;
  for (Operation *user : scan->getUsers())
    if (!user->use_empty())
      reads.push_back(*ScanRead::match(user->getResult(0)));
  return reads;
}

alg::ScanOp makeScan(ProgramBuilder &b, Value index, ValueRange axes,
                     Value init, bool reverse,
                     function_ref<Value(Value)> step) {
  SmallVector<Value> all = {index};
  llvm::append_range(all, axes);
  auto shape = llvm::map_to_vector(all, getSizeExpr);
  Type type = init.getType();
  Value state = alg::StateOp::create(b, getTensorType(shape, type),
                                     b.getArrayAttr(shape));
  Value first = b.tensor(init, axes, type);
  Value next = b.tensor(step(b.read(state, all)), all, type);
  return alg::ScanOp::create(b, state, first, next, reverse);
}

ScanImporter::ScanImporter(Expander &b, alg::ScanOp scan)
    : recurrence{.index = scan.getIndex(), .reverse = scan.getReverse()}, b(b),
      scan(scan), stateful(findDependents(b.func, scan.getStates())) {
  for (auto [number, init] : llvm::enumerate(scan.getInits())) {
    ValueRange axes = scan.getNext(number).getAxes().drop_front();
    auto subscripts = llvm::map_to_vector(
        axes, [&](Value axis) { return isUnit(axis) ? b.integer(0) : axis; });
    recurrence.addState(b, dropUnits(axes), import(b.read(init, subscripts)));
  }
  for (auto [number, state] : llvm::enumerate(recurrence.states))
    state.next = import(scan.getNext(number).getValue());
}

/// Whether the tensor is only arithmetic, which a step can repeat.
static bool isCheap(alg::TensorOp tensor) {
  constexpr size_t mostOps = 64;
  SetVector<Value> inputs = findInputs(tensor.getValue());
  return inputs.size() <= mostOps && llvm::none_of(inputs, [](Value input) {
           return input.getDefiningOp<alg::ReduceOp>();
         });
}

Value ScanImporter::importRead(alg::ReadOp read, Mapper &map) {
  Value tensor = read.getTensor();
  if (auto own = tensor.getDefiningOp<alg::TensorOp>();
      own && (stateful.contains(tensor) || isCheap(own)))
    return map(inlineRead(read, b.free));
  if (std::optional<ScanRead> own = ScanRead::match(read);
      own && own->scan == scan) {
    const Recurrence::State &state = recurrence.states[own->state];
    return own->kind == ScanRead::After ? state.next : state.old;
  }
  size_t number =
      llvm::find(scan.getStates(), tensor) - scan.getStates().begin();
  if (number == scan.getStates().size())
    return nullptr;

  SmallVector<Value> from, to;
  Value exists;
  for (auto [axis, subscript] : llvm::drop_begin(llvm::zip_equal(
           scan.getNext(number).getAxes(), read.getSubscripts())))
    if (isUnit(axis)) {
      exists = b.both(exists, b.equal(map(subscript), b.integer(0)));
    } else if (map(subscript) != axis) {
      from.push_back(axis);
      to.push_back(map(subscript));
    }
  Value value = recurrence.states[number].old;
  if (!from.empty())
    value = b.make<alg::RenameOp>(value, from, to);
  return exists ? b.select(exists, value, b.zero(value.getType())) : value;
}

Value ScanImporter::import(Value value, const Replacements &names) {
  Mapper map(b, names, [&](Value part) {
    auto read = part.getDefiningOp<alg::ReadOp>();
    return read ? importRead(read, map) : nullptr;
  });
  return map(value);
}

SmallVector<Value> ScanImporter::addBorders(size_t state, int64_t period,
                                            bool atEnd) {
  using enum alg::SizeOperator;
  const Recurrence::State &own = recurrence.states[state];
  Value index = recurrence.index;
  Attribute size = getSizeExpr(index);
  SmallVector<Value> axes = {
      b.index("period", atEnd ? makeSize(FloorDiv, size, period)
                              : Digits::countGroups(size, period))};
  llvm::append_range(axes, own.getAxes());

  recurrence.addOutput(atEnd ? own.next : own.old, axes);
  Recurrence::Output &output = recurrence.outputs.back();
  output.period = period;
  output.places.front() = b.quotient(index, period);
  output.mask =
      b.equal(b.remainder(index, period),
              b.integer(atEnd == recurrence.reverse ? 0 : period - 1));
  if (recurrence.reverse)
    output.mask = b.make<arith::OrIOp>(
        output.mask, b.equal(b.plus(index, b.integer(1)), b.size(size)));
  return axes;
}

} // namespace raddle::fuse
