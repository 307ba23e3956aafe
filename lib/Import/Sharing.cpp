//===- Sharing.cpp - Which tensors an import keeps ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Sharing.h"
#include "Supported.h"

#include "FormulaBuilder.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace raddle::importer {

/// The most operations of an element that is written out, counted as a tree.
constexpr int64_t kMostWeight = 768;

static bool isZero(Value value) {
  if (auto fill = value.getDefiningOp<linalg::FillOp>())
    value = fill.getInputs().front();
  return matchPattern(value, m_PosZeroFloat()) || matchPattern(value, m_Zero());
}

Value getZeroPadded(Operation *op) {
  if (auto pad = dyn_cast<tensor::PadOp>(op))
    if (Value padding = pad.getConstantPaddingValue();
        padding && isZero(padding))
      return pad.getSource();
  if (auto insert = dyn_cast<tensor::InsertSliceOp>(op))
    if (llvm::all_of(insert.getStaticStrides(),
                     [](int64_t stride) { return stride > 0; }) &&
        insert.getDroppedDims().none() && isZero(insert.getDest()))
      return insert.getSource();
  return {};
}

static bool isReduction(Operation *op) {
  auto loops = dyn_cast<linalg::LinalgOp>(op);
  return isa<linalg::SoftmaxOp>(op) ||
         (loops && loops.getNumReductionLoops() > 0);
}

/// Whether `op` is a reduction, and no product.
static bool isStatistic(Operation *op) {
  auto loops = dyn_cast<linalg::LinalgOp>(op);
  return isReduction(op) && !(loops && loops.getNumDpsInputs() > 1);
}

static bool joinsTensors(Operation *op) {
  return isa<tensor::PadOp, tensor::ConcatOp, tensor::InsertSliceOp>(op);
}

/// Whether an element of the result is more than a copy, perhaps widened.
static bool computes(Operation *op) {
  auto isArithmetic = [](Operation *inner) {
    return inner->hasTrait<OpTrait::Elementwise>() &&
           !isa<arith::ExtFOp>(inner) &&
           !getElementTypeOrSelf(inner->getResult(0)).isIndex();
  };
  return isReduction(op) || op->walk([&](Operation *inner) {
                                return isArithmetic(inner)
                                           ? WalkResult::interrupt()
                                           : WalkResult::advance();
                              }).wasInterrupted();
}

/// Whether `op` splits or merges axes of more than one position.
static bool reshapes(Operation *op) {
  auto getLongAxes = [](Value tensor) {
    return llvm::filter_to_vector(cast<ShapedType>(tensor.getType()).getShape(),
                                  [](int64_t size) { return size != 1; });
  };
  return isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp, tensor::ReshapeOp>(
             op) &&
         getLongAxes(op->getOperand(0)) != getLongAxes(op->getResult(0));
}

/// Whether `use` reads its tensor at subscripts that it computes otherwise.
static bool shifts(OpOperand &use) {
  Operation *op = use.getOwner();
  if (auto loops = dyn_cast<linalg::LinalgOp>(op))
    return !loops.getMatchingIndexingMap(&use).isProjectedPermutation(
        /*allowZeroInResults=*/true);
  return isa<tensor::ExtractSliceOp, tensor::ExtractOp, tensor::PadOp,
             linalg::PackOp, linalg::UnPackOp>(op) ||
         getZeroPadded(op) == use.get();
}

static bool readsElements(OpOperand &use) {
  Operation *op = use.getOwner();
  auto loops = dyn_cast<linalg::LinalgOp>(op);
  return !isa<tensor::DimOp, tensor::RankOp>(op) &&
         (!loops || loops.payloadUsesValueFromOperand(&use));
}

namespace {
/// The ops that compute from a tensor, directly or through copies.
struct Readers {
  void add(Operation *reader) {
    areSeveral |= first && first != reader;
    first = reader;
  }

  Operation *first = nullptr;
  bool areSeveral = false, reshape = false, shift = false, join = false;
  bool gather = false, summarize = false;
};

/// What an element would be if it were written out.
struct Element {
  int64_t weight = 1;
  bool readsFloats = false, followsReduction = false;
  /// Since the last tensors that are kept. A statistic is no product.
  bool hasReduction = false, hasStatistic = false;
  /// Whether it has an extreme that passes over NaN, and no product after that.
  bool skipsNan = false;
};
} // namespace

static DenseMap<Value, Readers> findReaders(Block &body) {
  DenseMap<Value, Readers> all;
  for (Operation &op : llvm::reverse(body.without_terminator()))
    for (Value value : op.getResults()) {
      Readers own;
      for (OpOperand &use :
           llvm::make_filter_range(value.getUses(), readsElements)) {
        Operation *user = body.findAncestorOpInBlock(*use.getOwner());
        if (user != body.getTerminator() &&
            llvm::none_of(user->getResults(),
                          [&](Value x) { return all.lookup(x).first; }))
          continue;
        own.reshape |= reshapes(user);
        own.shift |= isa<TensorType>(value.getType()) && shifts(use);
        own.join |= joinsTensors(user);
        own.gather |= isa<tensor::ExtractOp>(use.getOwner());
        own.summarize |= isStatistic(user);
        if (user->getNumResults() != 1 || computes(user) || reorders(user) ||
            joinsTensors(user)) {
          own.add(user);
          continue;
        }
        Readers further = all.lookup(user->getResult(0));
        own.add(further.first);
        own.areSeveral |= further.areSeveral;
        own.reshape |= further.reshape;
        own.shift |= further.shift;
        own.join |= further.join;
        own.gather |= further.gather;
        own.summarize |= further.summarize;
      }
      all[value] = own;
    }
  return all;
}

static Element findElement(Operation *op,
                           const DenseMap<Value, Element> &known) {
  SetVector<Value> inputs;
  for (OpOperand &use : op->getOpOperands())
    if (readsElements(use))
      inputs.insert(use.get());
  getUsedValuesDefinedAbove(op->getRegions(), inputs);
  bool reduces = isReduction(op), isProduct = reduces && !isStatistic(op);
  Element own = {.weight = 0,
                 .followsReduction = reduces,
                 .hasReduction = reduces,
                 .hasStatistic = reduces && !isProduct};
  op->walk([&](Operation *inner) {
    ++own.weight;
    own.skipsNan |= reduces && isa<arith::MaxNumFOp, arith::MinNumFOp>(inner);
  });
  // A softmax reads its input three times.
  int64_t copies = isa<linalg::SoftmaxOp>(op) ? 3 : 1;
  for (Value input : inputs) {
    Element theirs = known.lookup(input);
    own.weight = std::min(own.weight + copies * theirs.weight, 2 * kMostWeight);
    own.readsFloats |= theirs.readsFloats;
    own.followsReduction |= theirs.followsReduction;
    own.hasReduction |= theirs.hasReduction;
    own.hasStatistic |= theirs.hasStatistic;
    own.skipsNan |= theirs.skipsNan && !isProduct;
  }
  return own;
}

static bool isWorthKeeping(Type type, const Element &element,
                           const Readers &readers) {
  // A softmax stays in one piece, in which `NanSkipping` can see it.
  bool moves = readers.shift || (readers.reshape && !element.skipsNan);
  if (element.hasReduction && (moves || readers.join))
    return true;
  if (!isa<FloatType>(type) || !element.readsFloats)
    return false;
  if (moves)
    return is16Bit(type) || element.followsReduction || readers.areSeveral;
  // Such a tensor is likely to be stored, and only here is its type known.
  return (readers.areSeveral || readers.summarize) && is16Bit(type) &&
         element.followsReduction && !element.hasStatistic;
}

llvm::MapVector<Value, Keep> findKeptTensors(func::FuncOp function) {
  DenseMap<Value, Readers> readers = findReaders(function.front());
  DenseMap<Value, Element> elements;
  for (Value argument : function.getArguments())
    elements[argument].readsFloats =
        isa<FloatType>(getElementTypeOrSelf(argument));
  llvm::MapVector<Value, Keep> kept;
  for (Operation &op : function.front().without_terminator()) {
    Element own = findElement(&op, elements);
    // What is in memory reads as 0 outside its shape.
    Value padded = getZeroPadded(&op);
    bool isCopy = padded ? isa<BlockArgument>(padded) || kept.contains(padded)
                         : !computes(&op) && !joinsTensors(&op);
    for (Value value : op.getResults()) {
      Element &element = elements[value] = own;
      auto type = dyn_cast<RankedTensorType>(value.getType());
      const Readers &users = readers.at(value);
      bool isHeavy = own.weight > kMostWeight;
      if (reorders(&op))
        element = {.readsFloats = own.readsFloats};
      if (!type || !users.first || isCopy || reorders(&op) ||
          !(isHeavy || isWorthKeeping(type.getElementType(), own, users)))
        continue;
      // Written out, a statistic would be found again for each gathered
      // element.
      kept[value] = isHeavy || (users.gather && own.hasStatistic)
                        ? Keep::Always
                        : Keep::IfPossible;
      element = {.readsFloats = own.readsFloats,
                 .followsReduction = own.followsReduction};
    }
  }
  return kept;
}

} // namespace raddle::importer
