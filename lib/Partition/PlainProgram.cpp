//===- PlainProgram.cpp - A program with nothing fused --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "PlainProgram.h"

#include "Formula/Forms.h"
#include "Formula/Inline.h"
#include "Formula/Rounding.h"
#include "Formula/Stages.h"
#include "Formula/SumOfProducts.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

/// The longest run of operations that each reader may repeat: of any kind on
/// arguments alone, and of the kinds that are nearly free.
static constexpr unsigned kLongestRepeat = 24, kLongestFreeRun = 64;
/// What one tensor may hold, so that its kernel stays within the limits.
static constexpr unsigned kMostOps = 1000, kMostReads = 64;

bool fuse::isResult(Value tensor) {
  return llvm::any_of(tensor.getUsers(), llvm::IsaPred<func::ReturnOp>);
}

Operation *fuse::addBody(func::FuncOp func) {
  auto b = OpBuilder::atBlockEnd(func.addEntryBlock());
  return func::ReturnOp::create(b, func.getLoc());
}

alg::ReduceOp fuse::findReduction(alg::TensorOp tensor) {
  for (Value input : findInputs(tensor.getValue()))
    if (auto reduce = input.getDefiningOp<alg::ReduceOp>())
      return reduce;
  return {};
}

/// Follows the read that has most of the axes. Any others come last, as the
/// columns of a product do.
static void orderLikeReads(Value value, SmallVector<Value> &axes) {
  alg::FreeIndices free;
  alg::IndexSet best;
  for (Value input : findInputs(value)) {
    auto read = input.getDefiningOp<alg::ReadOp>();
    if (!read)
      continue;
    alg::IndexSet own = free.get(read);
    own.remove_if(
        [&](Value index) { return !llvm::is_contained(axes, index); });
    if (own.size() > best.size())
      best = own;
  }
  best.insert_range(axes);
  axes.assign(best.begin(), best.end());
}

alg::TensorOp fuse::addTensor(ScalarBuilder &b, Value value,
                              SmallVector<Value> axes, bool areOrdered) {
  if (!areOrdered)
    orderLikeReads(value, axes);
  alg::TensorOp tensor = makeTensor(b, value, axes);
  if (value.getType().isF32())
    tensor->setAttr(alg::kSourcesAttr,
                    b.getTypeArrayAttr(findSourceTypes(value).getArrayRef()));
  return tensor;
}

alg::TensorOp fuse::addCopy(ScalarBuilder &b, Value tensor, ValueRange axes,
                            ValueRange subscripts) {
  alg::TensorOp copy = makeTensor(
      b,
      alg::ReadOp::create(b, alg::getReadType(tensor.getType()), tensor,
                          subscripts.empty() ? axes : subscripts),
      axes);
  copy.getResult().setType(copy.getType().clone(getElementTypeOrSelf(tensor)));
  if (Operation *original = tensor.getDefiningOp())
    copy->setAttrs(original->getAttrDictionary());
  return copy;
}

namespace {

/// Decides which forms are tensors. Going back from the results, a form belongs
/// to the one tensor that needs it, and is a tensor itself if several do.
class Owners {
public:
  Owners(func::FuncOp func, Forms &forms) : forms(forms) {
    study();
    for (Value result : func.front().getTerminator()->getOperands())
      addResult(result.getDefiningOp<alg::TensorOp>());
    for (const Form &form : llvm::reverse(forms.getAll()))
      if (uses[form.number].owner || uses[form.number].isTensor)
        visit(form);
  }

  bool isTensor(const Form &form) const { return uses[form.number].isTensor; }

  /// For each result, its form at the axes of that result.
  SmallVector<Instance> results;

private:
  struct Traits {
    bool reduces = false, isMasked = false;
    /// Whether it costs so little, or means so much to a sum, that every reader
    /// is to have its own.
    bool isRepeated = false;
    unsigned depth = 0, freeRun = 0;
  };

  struct Use {
    /// The first tensor that needs the form, and at which of its indices.
    const Form *owner = nullptr;
    SmallVector<Value> at;
    bool isShared = false, isUsedOnce = true, isTensor = false;
    /// For a tensor, what it holds so far.
    bool hasReduction = false;
    unsigned ops = 0, reads = 0;
  };

  void study() {
    for (const Form &form : forms.getAll()) {
      Operation *op = form.value.getDefiningOp();
      Traits own = {.reduces = isa_and_present<alg::ReduceOp>(op),
                    .isMasked = isMasking(op)};
      for (auto [place, operand] : llvm::enumerate(form.operands)) {
        const Traits &theirs = traits[operand.form->number];
        own.reduces |= theirs.reduces;
        own.isMasked |= theirs.isMasked && (place < getFactors(op).size() ||
                                            op->hasAttr(alg::kStorageAttr));
        own.depth = std::max(own.depth, theirs.depth + 1);
        own.freeRun = std::max(own.freeRun, theirs.freeRun + 1);
      }
      if (form.source.form)
        own.reduces |= traits[form.source.form->number].reduces;
      Type type = form.value.getType();
      bool isFree = !isa_and_present<alg::ReduceOp>(op) &&
                    (own.isMasked || type.isInteger() ||
                     isa_and_present<alg::ReadOp, arith::ExtFOp>(op));
      if (!isFree)
        own.freeRun = 0;
      own.isRepeated = (isFree && own.freeRun <= kLongestFreeRun) ||
                       (!own.reduces && own.depth <= kLongestRepeat);
      traits.push_back(own);
    }
    uses.resize(traits.size());
  }

  /// Other tensors may read a result, unless they would rather compute it.
  void addResult(alg::TensorOp result) {
    Instance element = forms.get(result);
    if (size_t number = element.form->number;
        uses[number].isTensor || traits[number].isRepeated) {
      element = {&forms.addElement(result), result.getAxes()};
      traits.emplace_back();
      uses.emplace_back();
    }
    uses[element.form->number].isTensor = true;
    results.push_back(element);
  }

  bool needsTensor(const Form &form) {
    const Use &use = uses[form.number];
    const Traits &own = traits[form.number];
    const Use &owner = uses[use.owner->number];
    Operation *op = form.value.getDefiningOp();
    // The arithmetic on a reduction's result is its epilogue, if it has one
    // element for each of that's.
    bool joinsOwner = !use.isShared && use.isUsedOnce && !owner.hasReduction &&
                      std::ranges::is_permutation(use.at, use.owner->indices);
    if (isa_and_present<alg::ReduceOp>(op))
      return !joinsOwner;
    if (auto element = dyn_cast_if_present<alg::TensorOp>(op))
      if (!element->hasAttr(alg::kStorageAttr) ||
          (!own.isRepeated && own.reduces && !joinsOwner))
        return true;
    bool isFull = owner.ops >= kMostOps || owner.reads >= kMostReads;
    return !own.isRepeated && (use.isShared || isFull) &&
           canStore(form.indices);
  }

  void visit(const Form &form) {
    Use &use = uses[form.number];
    if (use.isTensor || needsTensor(form))
      use = {.owner = &form, .at = form.indices, .isTensor = true};
    Use &owner = uses[use.owner->number];
    Operation *op = form.value.getDefiningOp();
    owner.hasReduction |= isa_and_present<alg::ReduceOp>(op);
    ++owner.ops;
    if (form.source.form)
      uses[form.source.form->number].isTensor = true;
    for (const Instance &operand : form.operands) {
      Use &theirs = uses[operand.form->number];
      SmallVector<Value> at = rename(operand.indices, form.indices, use.at);
      if (!theirs.owner) {
        std::tie(theirs.owner, theirs.at) = std::tie(use.owner, at);
        owner.reads +=
            isa_and_present<alg::ReadOp, alg::ReduceOp, arith::ExtFOp>(
                operand.form->value.getDefiningOp())
                ? 1
                : 0;
      }
      theirs.isShared |= use.isShared || theirs.owner != use.owner;
      theirs.isUsedOnce &= use.isUsedOnce && theirs.at == at;
    }
  }

  Forms &forms;
  std::vector<Traits> traits;
  std::vector<Use> uses;
};

/// Writes each tensor out with operations of its own. Only indices are shared.
class Writer {
public:
  Writer(func::FuncOp func, const Forms &forms, const Owners &owners)
      : func(func), forms(forms), owners(owners),
        plain(func.cloneWithoutRegions()), b(addBody(*plain)) {
    copies.map(func.getArguments(), plain->getArguments());
    for (auto index : func.getOps<alg::IndexOp>())
      b.clone(*index, copies);
  }

  OwningOpRef<func::FuncOp> run() {
    DenseMap<const Form *, std::pair<alg::TensorOp, const Instance *>> returned;
    for (auto [result, element] : llvm::zip_equal(
             func.front().getTerminator()->getOperands(), owners.results))
      returned[element.form] = {result.getDefiningOp<alg::TensorOp>(),
                                &element};
    for (const Form &form : forms.getAll()) {
      if (!owners.isTensor(form))
        continue;
      if (!canStore(form.indices))
        return {};
      auto [result, element] = returned.lookup(&form);
      write(form, result,
            result ? rename(result.getAxes(), element->indices, form.indices)
                   : form.axes);
    }
    plain->front().getTerminator()->setOperands(llvm::map_to_vector(
        owners.results, [&](const Instance &element) -> Value {
          return tensors.at(element.form);
        }));
    return std::move(plain);
  }

private:
  using Indices = SmallVector<Value>;

  Indices getCopies(ValueRange indices) const {
    return llvm::map_to_vector(
        indices, [&](Value index) { return copies.lookup(index); });
  }

  void write(const Form &form, alg::TensorOp result, const Indices &axes) {
    done.clear();
    Value value = compute(form, getCopies(form.indices));
    b.setLoc(result ? result.getLoc() : form.value.getLoc());
    alg::TensorOp tensor = addTensor(
        b, value, getCopies(axes.empty() ? form.indices : axes), !axes.empty());
    if (auto written =
            result ? result : form.value.getDefiningOp<alg::TensorOp>()) {
      tensor.getResult().setType(
          tensor.getType().clone(written.getType().getElementType()));
      if (Attribute storage = written->getAttr(alg::kStorageAttr);
          storage && !result)
        tensor->setAttr(alg::kStorageAttr, storage);
    }
    tensors[&form] = tensor;
  }

  /// `subscripts` correspond to the form's indices.
  alg::ReadOp read(const Form &form, ValueRange subscripts, Location loc) {
    alg::TensorOp tensor = tensors.at(&form);
    return alg::ReadOp::create(
        b, loc, alg::getReadType(tensor.getType()), tensor,
        rename(tensor.getAxes(), getCopies(form.indices), subscripts));
  }

  Value get(const Form &form, const Indices &at) {
    SmallVector<const void *, 5> key = {&form};
    for (Value index : at)
      key.push_back(index.getAsOpaquePointer());
    Value &value = done[key];
    if (!value)
      value = owners.isTensor(form) ? read(form, at, form.value.getLoc())
                                    : compute(form, at);
    return value;
  }

  Value compute(const Form &form, Indices at) {
    Operation *op = form.value.getDefiningOp();
    if (!op)
      return copies.lookup(form.value);
    if (isa<alg::IndexOp>(op))
      return at.front();

    Indices names = form.indices;
    if (!isa<alg::TensorOp>(op))
      for (Value index : alg::getBoundIndices(op)) {
        Value own = copies.lookup(index);
        names.push_back(index);
        at.push_back(llvm::is_contained(at, own)
                         ? b.clone(*own.getDefiningOp())->getResult(0)
                         : own);
      }
    auto operands =
        llvm::map_to_vector(form.operands, [&](const Instance &operand) {
          return get(*operand.form, rename(operand.indices, names, at));
        });
    if (isa<alg::TensorOp>(op))
      return operands.front();
    if (form.source.form) {
      ValueRange axes =
          op->getOperand(0).getDefiningOp<alg::TensorOp>().getAxes();
      alg::ReadOp own =
          read(*form.source.form, rename(form.source.indices, axes, operands),
               op->getLoc());
      own->setAttrs(op->getAttrDictionary());
      return own;
    }
    if (isa<alg::ReadOp>(op))
      operands.insert(operands.begin(), copies.lookup(op->getOperand(0)));
    Operation *copy = b.clone(*op);
    copy->setOperands(operands);
    return copy->getResult(0);
  }

  func::FuncOp func;
  const Forms &forms;
  const Owners &owners;
  OwningOpRef<func::FuncOp> plain;
  ScalarBuilder b;
  /// Of the arguments and indices.
  IRMapping copies;
  DenseMap<const Form *, alg::TensorOp> tensors;
  std::map<SmallVector<const void *, 5>, Value> done;
};

} // namespace

/// Whether `tensor` only gives another order to elements that are in memory.
static bool isView(Value tensor) {
  Value value = tensor.getDefiningOp<alg::TensorOp>().getValue();
  while (isa_and_present<arith::ExtFOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  Operation *op = value.getDefiningOp();
  return !tensor.getDefiningOp()->hasAttr(alg::kStorageAttr) &&
         (!op || op->getNumOperands() == 0 || isa<alg::ReadOp>(op));
}

/// The count in a mean is worth no kernel.
static void multiplyCounts(func::FuncOp func) {
  for (alg::ReduceOp sum : collect<alg::ReduceOp>(func)) {
    if (sum.getKind() != alg::ReduceKind::Sum || sum.getMask() ||
        !sum.getType().isInteger(64) || !matchPattern(sum.getValue(), m_One()))
      continue;
    ScalarBuilder b(sum);
    Value count = b.integer(1);
    for (Value index : sum.getIndices())
      count = b.make<arith::MulIOp>(
          count, b.make<arith::MaxSIOp>(getSize(b, index), b.integer(0)));
    sum.replaceAllUsesWith(count);
  }
}

OwningOpRef<func::FuncOp> fuse::makePlainProgram(func::FuncOp func) {
  OwningOpRef<func::FuncOp> source = func.clone();
  if (failed(inlineReads(*source, isView)))
    return {};
  eraseDeadOps(*source);
  multiplyCounts(*source);
  simplifyIntegers(*source);
  eraseDeadOps(*source);
  // A quotient and what rounds it may end up in different regions.
  markExactOps(*source);
  Forms forms(*source);
  Owners owners(*source, forms);
  OwningOpRef<func::FuncOp> plain = Writer(*source, forms, owners).run();
  if (plain)
    llvm::for_each(collect<alg::TensorOp>(*plain), storeAsBits);
  return plain;
}
