//===- Consumers.cpp - What a scan's kernel can compute for its readers ---===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Consumers.h"

#include "Formula/Affine.h"
#include "Formula/Mask.h"
#include "Formula/Stages.h"
#include "llvm/ADT/SetOperations.h"

using namespace mlir;

namespace raddle::fuse {

using Output = Recurrence::Output;

Consumers::Consumers(Expander &b, alg::ScanOp scan, bool storesAll)
    : b(b), scan(scan), importer(b, scan), isLarge(isExpanded(scan, b.free)) {
  SmallVector<Value> roots;
  for (Operation &op : b.func.front())
    if (isa<alg::StateOp, alg::ScanOp>(op))
      llvm::append_range(roots, op.getResults());
  pending = findDependents(b.func, roots);
  axis = findProbedAxis();

  SmallVector<Operation *> followed;
  for (Operation *op :
       llvm::to_vector(llvm::make_pointer_range(b.func.front())))
    if (std::optional<Source> source = follow(op)) {
      sources[op->getResult(0)] = *source;
      followed.push_back(op);
    }
  for (Operation *op : followed)
    for (Operation *user : llvm::to_vector(op->getUsers())) {
      auto tensor = dyn_cast<alg::TensorOp>(user);
      auto update = dyn_cast<alg::UpdateOp>(user);
      if (!taken.contains(user) &&
          ((tensor && takeTensor(tensor)) || (update && takeUpdate(update))))
        taken.insert(user);
    }
  takeNeeded(storesAll);
  if (leavesReaders && !storesAll)
    cutProbes();
  findNeededSteps();
}

Value Consumers::findProbedAxis() {
  for (const Recurrence::State &state : recurrence.states)
    for (Value input : findInputs(state.next))
      if (auto sum = input.getDefiningOp<alg::ReduceOp>();
          sum && isStateful(sum))
        return sum.getIndices().front();
  return nullptr;
}

/// From a reader's indices to the scan's, where they differ.
Replacements Consumers::getNames(const ScanRead &read) {
  Replacements names;
  for (auto [subscript, own] :
       llvm::zip_equal(alg::ReadOp(read.op).getSubscripts(), read.getAxes()))
    if (subscript != own && !isZero(subscript))
      names[subscript] = own;
  return names;
}

/// Nothing unless the kernel can compute `op` from the states.
std::optional<Consumers::Source> Consumers::follow(Operation *op) {
  if (op->getNumResults() != 1 || op->use_empty())
    return std::nullopt;
  if (std::optional<ScanRead> read = ScanRead::match(op->getResult(0));
      read && read->scan == scan) {
    if (read->isRenaming())
      return Source{*read, b.free.get(op->getResult(0))};
    return std::nullopt;
  }
  if (!op->hasTrait<OpTrait::Elementwise>() && !isa<alg::ReduceOp>(op))
    return std::nullopt;

  std::optional<Source> joined;
  for (Value operand : op->getOperands()) {
    auto own = sources.find(operand);
    if (own == sources.end()) {
      if (pending.contains(operand))
        return std::nullopt;
      continue;
    }
    const Source &source = own->second;
    auto isFinal = [](const Source &x) {
      return x.read.kind == ScanRead::Final;
    };
    if (joined && (isFinal(*joined) != isFinal(source) ||
                   getNames(joined->read) != getNames(source.read)))
      return std::nullopt;
    if (!joined || std::pair(joined->isNarrow, source.indices.size()) >
                       std::pair(source.isNarrow, joined->indices.size()))
      joined = source;
  }
  if (!joined)
    return std::nullopt;
  // Renaming must not make one index of two.
  Replacements names = getNames(joined->read);
  for (Value own : names.values())
    if (!names.contains(own) && findInputs(op->getOperands()).contains(own))
      return std::nullopt;
  auto sum = dyn_cast<alg::ReduceOp>(op);
  return !sum || narrow(sum, *joined) ? joined : std::nullopt;
}

/// Whether `sum` is a readout for this kernel.
bool Consumers::narrow(alg::ReduceOp sum, Source &source) {
  if (!isLarge || source.isNarrow || source.read.kind == ScanRead::Final ||
      sum.getIndices().size() != 1)
    return false;
  Value index = sum.getIndices().front();
  index = getNames(source.read).lookup_or(index, index);
  if (!llvm::is_contained(recurrence.states[source.read.state].getAxes(),
                          index) ||
      (axis && axis != index))
    return false;
  axis = index;
  source.isNarrow = true;
  source.indices = b.free.get(sum);
  return true;
}

bool Consumers::takeTensor(alg::TensorOp tensor) {
  const Source &source = sources.at(tensor.getValue());
  auto isStep = [&](Operation *user) {
    auto other = dyn_cast<alg::ScanOp>(user);
    return other && llvm::is_contained(other.getNexts(), tensor.getResult());
  };
  // It must not repeat the states' work along further indices.
  auto isOwn = [&](Value index) {
    return source.indices.contains(index) ||
           getSizeExpr(index) == b.getI64IntegerAttr(1);
  };
  if (!llvm::all_of(tensor.getAxes(), isOwn) ||
      llvm::any_of(tensor->getUsers(), isStep))
    return false;
  Replacements names = getNames(source.read);
  recurrence.outputs.push_back(
      {.value = importer.import(tensor.getValue(), names),
       .places = llvm::map_to_vector(tensor.getAxes(),
                                     [&](Value x) {
                                       return source.indices.contains(x)
                                                  ? names.lookup_or(x, x)
                                                  : b.integer(0);
                                     }),
       .shape = getShape(tensor),
       .element = tensor.getType().getElementType(),
       .isFinal = source.read.kind == ScanRead::Final});
  replacements.emplace_back(
      recurrence.outputs.size() - 1,
      [tensor](Value made) mutable { tensor.replaceAllUsesWith(made); });
  return true;
}

/// Whether each thread reads only what it then writes, and before its steps.
/// Only few steps are worth it, since a chunk form may need its start again.
bool Consumers::mayOverwrite(const Output &output) {
  SmallVector<Value> roots = {output.value};
  for (Value *root : recurrence.getRoots())
    roots.push_back(*root);
  alg::IndexSet own = {llvm::from_range, recurrence.states.front().getAxes()};
  own.insert(recurrence.index);
  bool isRead = false, isOwn = true;
  for (Value input : findInputs(roots)) {
    auto read = input.getDefiningOp<alg::ReadOp>();
    isOwn &= llvm::set_is_subset(b.free.get(input), own);
    if (!read || read.getTensor() != output.base)
      continue;
    isRead = true;
    isOwn &= llvm::equal(read.getSubscripts(), output.places);
  }
  return !isRead || (isOwn && output.isFinal && !output.mask &&
                     recurrence.states.size() == 1 &&
                     b.setting.getSize(recurrence.index) < kFewestChunked);
}

bool Consumers::takeUpdate(alg::UpdateOp update) {
  auto found = sources.find(update.getValue());
  if (found == sources.end() || !update.getUnique() ||
      update.getKind() != alg::UpdateKind::Set ||
      !std::ranges::is_permutation(SmallVector<Value>(update.getIndices()),
                                   found->second.indices) ||
      llvm::any_of(update->getOperands().drop_front(),
                   [&](Value x) { return pending.contains(x); }))
    return false;
  const Source &source = found->second;
  auto import = [&](Value x) {
    return importer.import(x, getNames(source.read));
  };
  Output output = {.value = import(update.getValue()),
                   .places =
                       llvm::map_to_vector(update.getSubscripts(), import),
                   .shape = getShape(update),
                   .element = update.getType().getElementType(),
                   .mask = import(update.getMask()),
                   .isFinal = source.read.kind == ScanRead::Final};
  if (!update.getBase().getDefiningOp<alg::EmptyOp>())
    output.base = update.getBase();
  if (output.base &&
      (!mayOverwrite(output) ||
       llvm::is_contained(
           llvm::map_range(recurrence.outputs, std::mem_fn(&Output::base)),
           output.base)))
    return false;
  recurrence.outputs.push_back(output);
  replacements.emplace_back(
      recurrence.outputs.size() - 1,
      [update](Value made) mutable { update.replaceAllUsesWith(made); });
  return true;
}

/// Stores a value of the steps, for all of its readers.
void Consumers::takeValue(Value value, const Replacements &names) {
  Value own = importer.import(value, names);
  if (!stored.contains(own))
    stored[own] = recurrence.addOutput(own, orderLike(b, b.free.get(own), own));
  recurrence.outputs[stored.at(own)].mayRound = true;
  SmallVector<Value> subscripts = recurrence.outputs[stored.at(own)].places;
  for (Value &subscript : subscripts)
    if (auto name =
            llvm::find_if(names, [&](auto x) { return x.second == subscript; });
        name != names.end())
      subscript = name->first;
  replacements.emplace_back(
      stored.at(own), [this, value, subscripts](Value made) mutable {
        value.replaceAllUsesWith(b.widen(b.read(made, subscripts)));
      });
}

/// Has `read` take the elements at `subscripts`, which go with the scan's axes,
/// from a tensor with the axes `order`.
static void redirect(Expander &b, const ScanRead &read, ValueRange subscripts,
                     Value tensor, ValueRange order) {
  Value exists;
  SmallVector<Value> moved(order.size());
  for (auto [axis, subscript] : llvm::zip_equal(read.getAxes(), subscripts))
    if (auto place = llvm::find(order, axis); place != order.end())
      moved[place - order.begin()] = subscript;
    else
      exists = b.both(exists, b.equal(subscript, b.integer(0)));
  Value element = b.read(tensor, moved);
  alg::ReadOp(read.op).replaceAllUsesWith(
      exists ? b.select(exists, element, b.zero(element.getType())) : element);
}

/// Stores all of the result that `read` reads.
void Consumers::takeResult(const ScanRead &read) {
  const Recurrence::State &state = recurrence.states[read.state];
  Value result = alg::ReadOp(read.op).getTensor();
  if (!stored.contains(result)) {
    alg::IndexSet axes = b.free.get(state.old);
    if (read.kind == ScanRead::Final)
      axes.remove(recurrence.index);
    stored[result] = recurrence.addOutput(
        read.kind == ScanRead::After ? state.next : state.old,
        orderLike(b, axes, state.next), read.kind == ScanRead::Final);
  }
  replacements.emplace_back(
      stored.at(result),
      [this, read,
       order = recurrence.outputs[stored.at(result)].places](Value made) {
        redirect(b, read, alg::ReadOp(read.op).getSubscripts(), made, order);
      });
}

/// Stores only the states between runs of steps, if those are all that it
/// reads.
bool Consumers::takeBorders(const ScanRead &read) {
  SmallVector<Value> subscripts = alg::ReadOp(read.op).getSubscripts();
  if (read.kind == ScanRead::Final || recurrence.reverse)
    return false;
  Affine position(subscripts.front());
  bool atEnd = read.kind == ScanRead::After;
  int64_t period =
      position.terms.size() == 1 ? position.terms.front().second : 0;
  if (period < 2 || (position.constant + (atEnd ? 1 : 0)) % period != 0)
    return false;
  SmallVector<Value> order = importer.addBorders(read.state, period, atEnd);
  order.front() = recurrence.index;
  subscripts.front() =
      simplifyInteger(b, b.quotient(subscripts.front(), period));
  replacements.emplace_back(
      recurrence.outputs.size() - 1,
      [=, this](Value made) { redirect(b, read, subscripts, made, order); });
  return true;
}

/// Takes what the ops that stay outside the kernel need of it.
void Consumers::takeNeeded(bool storesAll) {
  auto take = [&](const ScanRead &read) {
    if (takeBorders(read))
      return;
    if (storesAll || read.kind == ScanRead::Final ||
        !isExpanded(scan, read.state, b.free))
      takeResult(read);
    else
      leavesReaders = true;
  };
  for (ScanRead read : findReads(scan))
    if (!sources.contains(read.op))
      take(read);

  // Importing has left users of its own, which nothing needs.
  DenseSet<Operation *> live = {b.func.front().getTerminator()};
  for (Operation &op : llvm::reverse(b.func.front())) {
    if (taken.contains(&op) ||
        llvm::none_of(op.getUsers(), [&](Operation *user) {
          return live.contains(user) ||
                 (taken.contains(user) && !sources.contains(op.getResult(0)));
        }))
      continue;
    Value value = op.getResult(0);
    auto source = sources.find(value);
    if (source != sources.end() && source->second.isNarrow &&
        value.getType().getIntOrFloatBitWidth() >= 32 &&
        b.free.get(value).size() == source->second.indices.size())
      takeValue(value, getNames(source->second.read));
    else if (source != sources.end() && isa<alg::ReadOp>(op))
      take(source->second.read);
    else
      live.insert(&op);
  }
}

/// Later kernels take the step's sums as data, so that their rows do not mix.
void Consumers::cutProbes() {
  DenseSet<Value> stateful = findDependents(b.func, scan.getStates());
  for (auto sum : collect<alg::ReduceOp>(b.func)) {
    if (!stateful.contains(sum) || sum->use_empty())
      continue;
    // With all that is done to it alone, it can be a factor as it is stored.
    Value value = sum;
    while (value.hasOneUse()) {
      Operation *user = *value.user_begin();
      if (!user->hasTrait<OpTrait::Elementwise>() ||
          user->getResult(0).getType() != sum.getType() ||
          b.free.get(user->getResult(0)).size() > b.free.get(sum).size())
        break;
      value = user->getResult(0);
    }
    takeValue(value, Replacements());
  }
}

/// A step that leaves the states alone is needed only for what it stores.
void Consumers::findNeededSteps() {
  std::optional<Mask> changes;
  for (const Recurrence::State &state : recurrence.states) {
    auto select = state.next.getDefiningOp<arith::SelectOp>();
    Mask own(select && select.getFalseValue() == state.old
                 ? select.getCondition()
                 : nullptr);
    own.remove_if(isStateful);
    changes = changes ? changes->without(changes->without(own)) : own;
  }
  Value any = changes->build(b);
  bool isImplied = true;
  for (const Output &output : recurrence.outputs) {
    if (!any || output.isFinal || Mask(output.mask).includes(*changes))
      continue;
    any = output.mask ? b.make<arith::OrIOp>(any, output.mask) : nullptr;
    isImplied = false;
  }
  recurrence.needed = any;
  if (!any || isImplied)
    return;
  // An earlier kernel finds the last one.
  Value index = recurrence.index, other = b.index("step", getSizeExpr(index));
  Value last = b.reduce(alg::ReduceKind::Max, other, other,
                        moveTo(b, index, other)(any));
  recurrence.needed =
      b.negate(b.less(b.make<arith::MaxSIOp>(last, b.integer(-1)), index));
}

void Consumers::replace(ValueRange tensors) {
  for (auto &[output, replace] : replacements)
    replace(tensors[output]);
}

} // namespace raddle::fuse
