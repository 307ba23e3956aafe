//===- Program.cpp - A plain program as a graph of tensors ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Program.h"

#include "Formula/Affine.h"
#include "Formula/Stages.h"
#include "PlainProgram.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

/// The search for stages within a region is cubic in its reductions.
static constexpr int64_t kMostReductions = 16;
/// Written out, a region may grow to this many operations or by this factor.
static constexpr double kMostOps = 2000, kMostGrowth = 2;
/// A reduction is not worth trying inside a window that repeats it more often.
static constexpr double kMostRepeats = 2.2;

RankedTensorType Program::Tensor::getStoredType() const {
  RankedTensorType type = alg::TensorOp(op).getType();
  auto storage = op->getAttrOfType<TypeAttr>(alg::kStorageAttr);
  return storage ? type.clone(storage.getValue()) : type;
}

/// Whether it is a renaming once some indices are split into digits.
static bool readsGroups(alg::ReadOp read) {
  return read.getTensor().getDefiningOp() &&
         llvm::all_of(read.getSubscripts(), [](Value subscript) {
           if (auto quotient = subscript.getDefiningOp<arith::FloorDivSIOp>();
               quotient && getSmallConstant(quotient.getRhs()))
             subscript = quotient.getLhs();
           return subscript.getDefiningOp<alg::IndexOp>();
         });
}

/// As they stand, but each after all that it waits for.
static SetVector<alg::TensorOp> orderTensors(func::FuncOp plain,
                                             const Program::Awaited &awaited) {
  SetVector<alg::TensorOp> ordered;
  auto add = [&](auto &self, alg::TensorOp op) -> void {
    if (ordered.contains(op))
      return;
    for (Value input :
         awaited.empty() ? SetVector<Value>() : findInputs(op.getValue())) {
      for (Value tensor : awaited.lookup(input))
        self(self, tensor.getDefiningOp<alg::TensorOp>());
      if (auto tensor = input.getDefiningOp<alg::TensorOp>())
        self(self, tensor);
    }
    ordered.insert(op);
  };
  for (auto op : plain.getOps<alg::TensorOp>())
    add(add, op);
  return ordered;
}

Program::Program(func::FuncOp plain, const Setting &setting,
                 const Awaited &awaited)
    : plain(plain) {
  alg::FreeIndices free;
  for (alg::TensorOp op : orderTensors(plain, awaited)) {
    unsigned number = numbers[op] = size();
    Tensor &tensor =
        tensors.emplace_back(Tensor{.op = op,
                                    .ops = {op},
                                    .isResult = fuse::isResult(op),
                                    .elements = setting.count(op.getAxes())});
    for (Value input : findInputs(op->getOperands())) {
      Operation *own = input.getDefiningOp();
      if (!own || isa<alg::TensorOp>(own))
        continue;
      tensor.ops.push_back(own);
      if (auto reduce = dyn_cast<alg::ReduceOp>(own))
        tensor.reduction = reduce;
      if (auto read = dyn_cast<alg::ReadOp>(own))
        tensor.reads.push_back({read.getTensor(),
                                isRenaming(read) || readsGroups(read),
                                setting.count(free.get(read).getArrayRef())});
    }
    tensor.terms =
        tensor.elements *
        (tensor.reduction ? setting.count(tensor.reduction.getIndices()) : 1);
    // Indices stand far from their uses, in no order that equal regions share.
    llvm::stable_sort(tensor.ops, [](Operation *x, Operation *y) {
      if (isa<alg::IndexOp>(x) || isa<alg::IndexOp>(y))
        return !isa<alg::IndexOp>(y);
      return x->isBeforeInBlock(y);
    });
    for (const Read &read : tensor.reads) {
      double all = setting.countElements(getShape(read.tensor));
      tensor.elementsRead =
          std::max(tensor.elementsRead, std::min(all, read.positions));
      if (auto input = numbers.find(read.tensor); input != numbers.end())
        tensor.inputs.insert(input->second);
      for (Value source : awaited.lookup(read.tensor))
        tensor.inputs.insert(tensor.awaited.emplace_back(numbers.at(source)));
    }
    for (unsigned input : tensor.inputs)
      tensors[input].readers.insert(number);
  }
}

bool Program::isReadOutside(unsigned number, const TensorSet &region) const {
  return llvm::any_of(tensors[number].readers, [&](unsigned reader) {
    return !contains(region, reader);
  });
}

bool Program::canFuse(const TensorSet &region) const {
  return llvm::count_if(region,
                        [&](unsigned n) { return tensors[n].reduction; }) <=
             kMostReductions &&
         llvm::none_of(region,
                       [&](unsigned n) {
                         return llvm::any_of(tensors[n].awaited,
                                             [&](unsigned other) {
                                               return contains(region, other);
                                             });
                       }) &&
         staysSmall(region) && keepsAgreement(region);
}

/// A tensor is written out once more for each read at computed subscripts.
bool Program::staysSmall(const TensorSet &region) const {
  struct Demand {
    /// Copies of its code, and how often each element is computed.
    double copies = 0, repeats = 0;
  };
  DenseMap<Value, Demand> renamed, moved;
  double written = 0, plainOps = 0;
  for (unsigned number : llvm::reverse(region)) {
    const Tensor &tensor = tensors[number];
    Value own = tensor.op->getResult(0);
    double copies = std::max(renamed[own].copies + moved[own].copies, 1.0);
    double repeats = std::max(
        renamed[own].repeats + moved[own].repeats / tensor.elements, 1.0);
    if (tensor.reduction && repeats > kMostRepeats)
      return false;
    for (const Read &read : tensor.reads) {
      Demand &theirs = (read.isRenaming ? renamed : moved)[read.tensor];
      theirs = read.isRenaming
                   ? Demand{std::max(theirs.copies, copies),
                            std::max(theirs.repeats, repeats)}
                   : Demand{theirs.copies + copies,
                            theirs.repeats + repeats * read.positions};
    }
    plainOps += static_cast<double>(tensor.ops.size());
    written += copies * static_cast<double>(tensor.ops.size());
  }
  return written <= std::max(kMostOps, kMostGrowth * plainOps);
}

/// Two loops of a region may round a sum differently. So it must not hand out
/// both the sum's extreme and its terms, which others could compare.
bool Program::keepsAgreement(const TensorSet &region) const {
  auto handedOut = llvm::filter_to_vector(
      region, [&](unsigned n) { return isReadOutside(n, region); });
  if (handedOut.size() < 2)
    return true;
  for (unsigned sum : region) {
    if (!isSumOfFloats(tensors[sum].reduction))
      continue;
    SetVector<unsigned> after;
    after.insert(sum);
    for (size_t next = 0; next < after.size(); ++next)
      for (unsigned reader : tensors[after[next]].readers)
        if (contains(region, reader))
          after.insert(reader);
    auto isExtreme = [&](unsigned n) {
      alg::ReduceOp reduce = tensors[n].reduction;
      return reduce && reduce.getKind() != alg::ReduceKind::Sum;
    };
    auto hasTerms = [&](unsigned n) {
      return after.contains(n) && tensors[n].elements >= tensors[sum].elements;
    };
    if (llvm::any_of(after, isExtreme) && llvm::any_of(handedOut, hasTerms))
      return false;
  }
  return true;
}

DictionaryAttr Program::describe(Value value) const {
  if (auto argument = dyn_cast<BlockArgument>(value))
    return describeArgument(argument);
  Builder b(value.getContext());
  return b.getDictionaryAttr(
      {{alg::kNameAttr, b.getStringAttr("tensor" + Twine(numbers.at(value)))},
       {alg::kShapeAttr, getShape(value)}});
}

Program::Outline Program::outline(const TensorSet &region) const {
  Outline outline;
  SetVector<Value> inputs;
  SmallVector<Type> inputTypes, outputTypes;
  SmallVector<DictionaryAttr> inputAttrs, outputAttrs;
  for (unsigned number : region) {
    for (Operation *op : tensors[number].ops)
      for (Value operand : op->getOperands())
        if (isa<BlockArgument>(operand) ||
            (numbers.contains(operand) &&
             !contains(region, numbers.at(operand))))
          inputs.insert(operand);
    if (isOutput(number, region)) {
      Value output =
          outline.outputs.emplace_back(tensors[number].op->getResult(0));
      outputTypes.push_back(tensors[number].getStoredType());
      outputAttrs.push_back(describe(output));
    }
  }
  for (Value input : inputs) {
    Operation *tensor = input.getDefiningOp();
    Type type = inputTypes.emplace_back(
        tensor ? tensors[numbers.at(input)].getStoredType() : input.getType());
    NamedAttrList attributes(describe(input));
    if (Attribute sources =
            tensor ? tensor->getAttr(alg::kSourcesAttr) : nullptr;
        sources && type == input.getType())
      attributes.set(alg::kSourcesAttr, sources);
    if (Attribute data = tensor ? tensor->getAttr(alg::kTypicalAttr) : nullptr)
      attributes.set(alg::kTypicalAttr, data);
    inputAttrs.push_back(attributes.getDictionary(input.getContext()));
  }
  outline.inputs = inputs.takeVector();

  Location loc = tensors[region.back()].op->getLoc();
  func::FuncOp function =
      *(outline.function = func::FuncOp::create(
            loc, "region",
            FunctionType::get(loc.getContext(), inputTypes, outputTypes)));
  function.setPrivate();
  function.setAllArgAttrs(inputAttrs);
  function.setAllResultAttrs(outputAttrs);
  Operation *end = addBody(function);
  OpBuilder b(end);
  IRMapping copies;
  copies.map(outline.inputs, function.getArguments());
  for (unsigned number : region)
    for (Operation *op : tensors[number].ops) {
      if (copies.contains(op))
        continue;
      Operation *copy = b.clone(*op, copies);
      Value result = copy->getResult(0);
      // Inside the region too, a stored value is read as it was rounded.
      if (auto read = dyn_cast<alg::ReadOp>(copy);
          read &&
          alg::getReadType(read.getTensor().getType()) != read.getType()) {
        result.setType(alg::getReadType(read.getTensor().getType()));
        copies.map(
            op->getResult(0),
            arith::ExtFOp::create(b, op->getLoc(), b.getF32Type(), result)
                .getResult());
      }
      if (!isa<alg::TensorOp>(copy))
        continue;
      copy->removeAttr(alg::kSourcesAttr);
      copy->removeAttr(alg::kTypicalAttr);
      if (copy->removeAttr(alg::kStorageAttr) && isOutput(number, region)) {
        RankedTensorType type = tensors[number].getStoredType();
        OpBuilder before(copy);
        copy->setOperand(0, arith::TruncFOp::create(before, op->getLoc(),
                                                    type.getElementType(),
                                                    copy->getOperand(0)));
        result.setType(type);
      }
    }
  end->setOperands(llvm::map_to_vector(
      outline.outputs, [&](Value x) { return copies.lookup(x); }));
  return outline;
}
