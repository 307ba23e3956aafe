//===- Reorder.cpp - Imports torch-mlir's scatters, sorts and scans -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
#include "Importer.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

#include "Supported.h"

using namespace mlir;

namespace raddle::importer {

// The ops are known by name, since their dialect may be the real one or not.
static bool isNamed(Operation *op, StringRef name) {
  return op->getName().getStringRef() == name;
}

bool reorders(StringRef name) {
  return llvm::is_contained({"tm_tensor.scan", "tm_tensor.scatter",
                             "tm_tensor.sort", "tm_tensor.topk"},
                            name);
}

static int64_t getRank(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getRank();
}

/// What the body of `op` yields for two elements like those of `tensor`, or
/// null.
static Value getYielded(Operation *op, Value tensor) {
  if (op->getNumRegions() != 1 || !op->getRegion(0).hasOneBlock())
    return {};
  Block &body = op->getRegion(0).front();
  Type element = getElementTypeOrSelf(tensor);
  bool fits = body.getNumArguments() >= 2 &&
              body.getArgument(0).getType() == element &&
              body.getArgument(1).getType() == element && !body.empty() &&
              body.back().getNumOperands() == 1;
  return fits ? body.back().getOperand(0) : nullptr;
}

/// Each result is made from the operand that stands as far from the end.
void Importer::inferReordering(Operation *op) {
  if (op->getNumResults() == 0 || op->getNumResults() > op->getNumOperands() ||
      !llvm::all_of(op->getOperandTypes(), llvm::IsaPred<RankedTensorType>) ||
      !llvm::equal(
          op->getResultTypes(),
          op->getOperands().take_back(op->getNumResults()).getTypes()) ||
      !getYielded(op, op->getOperand(0)))
    return fail(op->getLoc(), "this op needs an 'outs' tensor for each result, "
                              "and a body that takes two elements");
  if (!llvm::all_of(op->getOperandTypes(), isPassable))
    return fail(op->getLoc(), "only f32, f16, bf16, fp8, i1, i8, i32 and i64 "
                              "can be scattered, sorted or scanned");
  for (auto [result, start] :
       llvm::zip_equal(op->getResults(),
                       op->getOperands().take_back(op->getNumResults()))) {
    Polynomials shape = getShape(start);
    shapes[result] = shape;
  }
  if (isNamed(op, "tm_tensor.scatter"))
    checkScatter(op);
  else if (isNamed(op, "tm_tensor.scan"))
    checkScan(op);
  else
    checkSort(op);
}

Scalar Importer::getReordered(OpResult result, Subscripts at) {
  Operation *op = result.getOwner();
  if (!reordered.contains(result))
    isNamed(op, "tm_tensor.scatter") ? buildScatter(op)
    : isNamed(op, "tm_tensor.scan")  ? buildScan(op)
                                     : buildSort(op);
  return outcome == Outcome::Done ? read(reordered.at(result), at) : Scalar();
}

//===----------------------------------------------------------------------===//
// Scatters
//===----------------------------------------------------------------------===//

static DenseI64ArrayAttr getKeyAxes(Operation *op) {
  return op->getAttrOfType<DenseI64ArrayAttr>("dimension_map");
}

void Importer::checkScatter(Operation *op) {
  DenseI64ArrayAttr map = getKeyAxes(op);
  if (op->getNumOperands() != 3 || op->getNumResults() != 1 || !map ||
      map.empty() || op->getRegion(0).getNumArguments() != 2)
    return fail(
        op->getLoc(),
        "a scatter takes updates, indices, a tensor and a dimension_map");
  Value updates = op->getOperand(0), keys = op->getOperand(1),
        original = op->getOperand(2);
  int64_t rank = getRank(original);
  Type element = getElementTypeOrSelf(original);
  if (getRank(keys) != 2 || getShape(keys)[1] != map.size() ||
      getRank(updates) < 1 || getRank(updates) > rank + 1 ||
      getElementTypeOrSelf(updates) != element ||
      getYielded(op, updates).getType() != element ||
      !getElementTypeOrSelf(keys).isIntOrIndex() ||
      getElementTypeOrSelf(keys).isInteger(1) ||
      llvm::any_of(map.asArrayRef(),
                   [&](int64_t axis) { return axis < 0 || axis >= rank; }))
    return fail(op->getLoc(), "the updates, indices and dimension_map of this "
                              "scatter do not fit its tensor");
  equate(getShape(keys)[0], getShape(updates)[0], op);
}

/// How a scatter's body combines the `old` element with a term, and that term.
static std::optional<std::pair<alg::UpdateKind, Value>>
matchCombiner(Value next, BlockArgument old) {
  using enum alg::UpdateKind;
  if (!isComputedFrom(next, old))
    return std::pair(Set, next);
  Operation *op = next.getDefiningOp();
  if (isa_and_present<arith::AddFOp, arith::AddIOp>(op) &&
      !next.getType().isInteger(1))
    for (unsigned side : {0, 1})
      if (op->getOperand(side) == old &&
          !isComputedFrom(op->getOperand(1 - side), old))
        return std::pair(Add, op->getOperand(1 - side));
  std::optional<Selection> extreme = matchExtreme(next, old);
  if (extreme && !extreme->isUnsigned && !extreme->skipsNan &&
      !extreme->replacesNan && !next.getType().isInteger(1))
    return std::pair(extreme->isMax ? Max : Min, extreme->term);
  return std::nullopt;
}

/// PyTorch does not keep the promise of unique indices that it is exported
/// with, and counts a negative one from the end.
void Importer::buildScatter(Operation *op) {
  Value updates = op->getOperand(0), keys = op->getOperand(1),
        original = op->getOperand(2);
  Block &body = op->getRegion(0).front();
  auto combiner = matchCombiner(getYielded(op, updates), body.getArgument(1));
  if (!combiner)
    return fail(op->getLoc(), "a scatter can replace an element, add to it, or "
                              "take a maximum or minimum that keeps NaN");
  Value base =
      isa<BlockArgument>(original)
          ? formula.getArgument(cast<BlockArgument>(original).getArgNumber())
          : reordered.lookup(original);
  base = base ? base : buildResult(original);

  Polynomials shape = getShape(original), at;
  std::vector<Polynomials> digits;
  for (const Polynomial &size : getShape(updates))
    digits.push_back(size == 1 ? Polynomials() : Polynomials{size});
  SmallVector<Value> indices;
  splitIndices(digits, [&] {
    at = bindDigits(digits, /*depth=*/1, indices, /*areAxes=*/true);
    return std::pair(b.get(getElement(keys, {at.front(), 0})), indices);
  });
  Polynomials places(shape.size() + 1 - at.size());
  places.insert(places.end(), at.begin() + 1, at.end());
  for (auto [column, axis] : llvm::enumerate(getKeyAxes(op).asArrayRef())) {
    Polynomial key = b.getExact(
        getElement(keys, {at.front(), static_cast<int64_t>(column)}));
    places[axis] = places[axis] + b.getExact(b.select(b.isAtMost(0, key), key,
                                                      key + shape[axis]));
  }

  Point point(op);
  point.values[body.getArgument(0)] = getElement(updates, at);
  Value value = b.get(evaluate(combiner->second, point));
  if (Type stored = alg::getReadType(base.getType());
      combiner->first == alg::UpdateKind::Set && value.getType() != stored)
    value = b.make<arith::TruncFOp>(stored, value);
  auto subscripts = llvm::map_to_vector(
      places, [&](const Polynomial &place) { return b.get(place); });
  if (outcome == Outcome::Done)
    reordered[op->getResult(0)] =
        alg::UpdateOp::create(b, combiner->first, value, base, subscripts,
                              indices, /*mask=*/nullptr, /*unique=*/false);
}

//===----------------------------------------------------------------------===//
// Sorts
//===----------------------------------------------------------------------===//

static int64_t getDimension(Operation *op) {
  auto axis = op->getAttrOfType<IntegerAttr>("dimension");
  return axis ? axis.getValue().trySExtValue().value_or(-1) : -1;
}

/// Nothing unless the body only compares its first two arguments.
static std::optional<bool> descends(Operation *op) {
  Operation *test = getYielded(op, op->getOperand(0)).getDefiningOp();
  auto arguments = op->getRegion(0).getArguments().take_front(2);
  if (!isa_and_present<arith::CmpFOp, arith::CmpIOp>(test) ||
      !std::is_permutation(arguments.begin(), arguments.end(),
                           test->operand_begin()))
    return std::nullopt;
  auto real = dyn_cast<arith::CmpFOp>(test);
  StringRef name =
      real ? stringifyEnum(real.getPredicate())
           : stringifyEnum(cast<arith::CmpIOp>(test).getPredicate());
  if (name.size() != 3 || (name[1] != 'g' && name[1] != 'l') ||
      (!real && (name[0] == 'u' || arguments[0].getType().isInteger(1))))
    return std::nullopt;
  return (name[1] == 'g') == (test->getOperand(0) == arguments[0]);
}

void Importer::checkSort(Operation *op) {
  Value keys = op->getOperand(0);
  int64_t axis = getDimension(op);
  size_t inputs = op->getNumOperands() - op->getNumResults();
  bool isWhole = isNamed(op, "tm_tensor.sort");
  if (axis < 0 || axis >= getRank(keys) ||
      (isWhole ? inputs != 0
               : inputs < 1 || inputs > 2 || op->getNumResults() != 2 ||
                     getElementTypeOrSelf(keys) !=
                         getElementTypeOrSelf(op->getResult(0)) ||
                     !llvm::all_of(
                         op->getOperands().drop_front(),
                         [&](Value x) {
                           return x == op->getOperand(inputs) ||
                                  getElementTypeOrSelf(x).isInteger(32);
                         })) ||
      llvm::any_of(
          op->getOperands(),
          [&](Value x) { return getRank(x) != getRank(keys); }))
    return fail(
        op->getLoc(),
        "the tensors and the dimension of this sort do not fit each other");
  if (!descends(op))
    return fail(op->getLoc(), "a sort can only compare its first tensor's "
                              "elements, as floats or signed integers");
  for (auto [number, operand] : llvm::enumerate(op->getOperands())) {
    Polynomials shape = getShape(keys);
    if (!isWhole && number >= inputs)
      shape[axis] = getShape(op->getResult(0))[axis];
    equateShapes(getShape(operand), shape, op);
  }
  require(getShape(keys)[axis] - getShape(op->getResult(0))[axis], op,
          "there must be as many terms as are selected");
}

/// The ranks along `axis` that the users of a sort can read, if they are known.
static std::optional<int64_t> countUsedRanks(Operation *op, int64_t axis) {
  int64_t count = 0;
  for (Operation *user : op->getUsers()) {
    auto slice = dyn_cast<tensor::ExtractSliceOp>(user);
    if (isa<tensor::DimOp>(user))
      continue;
    if (!slice || slice.getStaticOffsets()[axis] != 0 ||
        slice.getStaticStrides()[axis] != 1 || slice.isDynamicSize(axis))
      return std::nullopt;
    count = std::max(count, slice.getStaticSize(axis));
  }
  return count;
}

/// As in PyTorch, NaN is the greatest, and equal terms keep their order.
void Importer::buildSort(Operation *op) {
  Value keys = op->getOperand(0);
  int64_t axis = getDimension(op);
  bool isDescending = descends(op).value_or(false);
  OperandRange inputs =
      op->getOperands().drop_back(isNamed(op, "tm_tensor.sort") ? 0 : 2);
  Polynomials shape = getShape(op->getResult(0));
  if (std::optional<int64_t> count = countUsedRanks(op, axis))
    shape[axis] = *count;
  std::vector<Polynomials> digits;
  for (const Polynomial &size : shape)
    digits.push_back({size});
  SmallVector<Value> axes;
  Polynomials at = bindDigits(digits, /*depth=*/1, axes, /*areAxes=*/true);

  if (inputs.size() < op->getNumOperands()) {
    Value start = b.get(getElement(op->getOperand(inputs.size()), at));
    APInt number;
    bool isLast =
        matchPattern(start, m_ConstantInt(&number))
            ? number.trunc(getWidth(getElementTypeOrSelf(keys))) ==
                  (isDescending ? APInt::getSignedMinValue
                                : APInt::getSignedMaxValue)(
                      getWidth(getElementTypeOrSelf(keys)))
            : getReal(start) == (isDescending ? -HUGE_VALF : HUGE_VALF);
    if (!isLast)
      return fail(op->getLoc(), "the 'outs' of a top-k must be filled with the "
                                "value that comes last");
  }

  at[axis] = b.getIndex(getShape(keys)[axis], /*depth=*/2, /*ordinal=*/0,
                        /*isAxis=*/false);
  Value index = b.get(at[axis]), term = b.get(getElement(keys, at));
  if (outcome != Outcome::Done)
    return;
  auto find = [&](bool isPosition) -> Value {
    return alg::NthOp::create(b, term, index, axes[axis], /*mask=*/nullptr,
                              algebra.getAttribute(shape[axis], b),
                              isDescending, isPosition);
  };
  Value position = find(/*isPosition=*/true);
  at[axis] = b.getExact(position);
  for (OpResult result : op->getResults()) {
    unsigned number = result.getResultNumber();
    Value value = number == 0 ? find(/*isPosition=*/false)
                  : number < inputs.size()
                      ? b.get(getElement(inputs[number], at))
                      : position;
    reordered[result] =
        buildTensor(getTensorType(result.getType(), shape), value, axes);
  }
}

//===----------------------------------------------------------------------===//
// Scans
//===----------------------------------------------------------------------===//

void Importer::checkScan(Operation *op) {
  Value input = op->getOperand(0);
  int64_t axis = getDimension(op);
  Type element = getElementTypeOrSelf(input);
  if (op->getNumOperands() != 3 || op->getNumResults() != 2 || axis < 0 ||
      axis >= getRank(input) || getRank(op->getOperand(1)) != getRank(input) ||
      getRank(op->getOperand(2)) != getRank(input) - 1 ||
      !op->getAttrOfType<BoolAttr>("inclusive") ||
      op->getRegion(0).getNumArguments() != 2 || element.isInteger(1) ||
      getYielded(op, input).getType() != element ||
      llvm::any_of(
          op->getResults(),
          [&](Value x) { return getElementTypeOrSelf(x) != element; }))
    return fail(op->getLoc(),
                "a scan takes a dimension, an input and an output of one type "
                "of number, and an accumulator that lacks that dimension");
  Polynomials shape = getShape(input);
  equateShapes(getShape(op->getOperand(1)), shape, op);
  shape.erase(shape.begin() + axis);
  equateShapes(getShape(op->getOperand(2)), shape, op);
}

/// The element that `next` leaves the other argument of `body` unchanged with.
static std::optional<TypedAttr> findNeutral(Value next, Block &body) {
  Operation *op = next.getDefiningOp();
  if (!isa_and_present<arith::AddFOp, arith::AddIOp, arith::MulFOp,
                       arith::MulIOp>(op) ||
      !std::ranges::is_permutation(SmallVector<Value>(op->getOperands()),
                                   SmallVector<Value>(body.getArguments())))
    return std::nullopt;
  return arith::getNeutralElement(op);
}

/// An inclusive scan starts as its first input, and any other as its
/// accumulator. That ends as the last output, if the body has run.
void Importer::buildScan(Operation *op) {
  Value input = op->getOperand(0);
  int64_t axis = getDimension(op);
  bool isInclusive = op->getAttrOfType<BoolAttr>("inclusive").getValue();
  Polynomials shape = getShape(input);
  std::vector<Polynomials> digits;
  for (const Polynomial &size : shape)
    digits.push_back({size});
  SmallVector<Value> axes;
  Polynomials at = bindDigits(digits, /*depth=*/1, axes, /*areAxes=*/true);
  auto moveFirst = [&](auto all) {
    std::rotate(all.begin(), all.begin() + axis, all.begin() + axis + 1);
    return all;
  };
  Polynomials sizes = moveFirst(shape), own = moveFirst(at);
  SmallVector<Value> order = moveFirst(axes);
  ValueRange others = ArrayRef(order).drop_front();
  Type element = getElementTypeOrSelf(input),
       held = isa<FloatType>(element) ? b.getF32Type() : Type(b.getI64Type());
  Value state = alg::StateOp::create(b, getTensorType(held, sizes),
                                     cast<ArrayAttr>(getShapeAttribute(sizes)));

  Block &body = op->getRegion(0).front();
  Point point(op);
  Scalar term = getElement(input, at),
         accumulator =
             getElement(op->getOperand(2), ArrayRef(own).drop_front());
  point.values[body.getArgument(0)] = read(state, own);
  point.values[body.getArgument(1)] = term;
  Scalar next = evaluate(getYielded(op, input), point), init = accumulator;
  if (auto neutral = findNeutral(getYielded(op, input), body);
      isInclusive && neutral)
    init = getConstant(b, *neutral);
  else if (isInclusive)
    next = b.select(b.isEqual(at[axis], 0), term, next);
  if (outcome != Outcome::Done)
    return;
  Value first = buildTensor(getTensorType(held, ArrayRef(sizes).drop_front()),
                            b.get(init), others);
  auto scan = alg::ScanOp::create(
      b, state, first,
      buildTensor(getTensorType(held, sizes), b.get(next), order),
      /*reverse=*/false);

  Value states = (isInclusive ? scan.getAfter() : scan.getBefore()).front();
  reordered[op->getResult(0)] = buildTensor(getTensorType(element, shape),
                                            b.get(read(states, own)), axes);
  own.front() = shape[axis] - 1;
  Scalar last =
      b.select(b.isAtMost(2, shape[axis]), read(states, own), accumulator);
  reordered[op->getResult(1)] =
      buildTensor(getTensorType(element, ArrayRef(sizes).drop_front()),
                  b.get(last), others);
}

} // namespace raddle::importer
