//===- Shapes.cpp - Sizes, and what must hold of them ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Gives every tensor a shape in terms of the arguments' sizes. Where two sizes
// must agree, one is defined as the other. What cannot be said that way becomes
// a condition that is checked at launch.
//
//===----------------------------------------------------------------------===//

#include "Importer.h"
#include "Supported.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace raddle::importer {

//===----------------------------------------------------------------------===//
// Conditions
//===----------------------------------------------------------------------===//

std::string Importer::describe(const Polynomial &size) {
  return alg::spellSize(algebra.getAttribute(size, b));
}

void Importer::require(const Polynomial &margin, Operation *op,
                       const Twine &message) {
  if (algebra.proveAtMost(0, margin))
    return;
  if (algebra.proveAtMost(margin, -1))
    return fail(op->getLoc(), message);
  std::string where = op->getName().getStringRef().str();
  if (auto line = op->getLoc()->findInstanceOf<FileLineColLoc>())
    where += " at line " + std::to_string(line.getLine());
  requirements.try_emplace(margin, (message + " (" + where + ")").str());
}

/// A subscript matters only if none of the `extents` of its loops is 0.
void Importer::requireInside(const Polynomial &position, const Polynomial &size,
                             Subscripts extents, Operation *op) {
  if (!algebra.isSize(position))
    return;
  for (Polynomial margin : {position, size - 1 - position}) {
    if (llvm::any_of(extents, [&](const Polynomial &extent) {
          return algebra.proveAtMost(extent - 1, margin);
        }))
      continue;
    for (const Polynomial &extent : extents)
      if (!algebra.proveAtMost(1, extent))
        margin = algebra.max(margin, -extent);
    require(margin, op,
            "the subscript " + describe(position) +
                " must lie in an axis of size " + describe(size));
  }
}

void Importer::equate(const Polynomial &x, const Polynomial &y, Operation *op) {
  if (x == y || outcome != Outcome::Done)
    return;
  if (algebra.unify(x, y))
    outcome = Outcome::Again;
  else
    require(algebra.isZero(x - y) == 0 ? -1 : algebra.min(x - y, y - x), op,
            "the sizes " + describe(x) + " and " + describe(y) +
                " must be equal");
}

void Importer::equateShapes(Subscripts x, Subscripts y, Operation *op) {
  for (auto [first, second] : llvm::zip_equal(x, y))
    equate(first, second, op);
}

/// Whether `value` is computed from more than the shapes of the arguments.
static bool readsData(Value value) {
  SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size(); ++next) {
    Operation *op = sources[next].getDefiningOp();
    if (!op)
      return true;
    if (!isa<tensor::DimOp>(op))
      sources.insert_range(op->getOperands());
  }
  return false;
}

void Importer::checkAssertion(Operation *op) {
  auto assertion = cast<cf::AssertOp>(op);
  Scalar condition = evaluate(assertion.getArg(), function);
  if (!condition.exact) {
    if (readsData(assertion.getArg()))
      uncheckedAssertions.push_back(op->getLoc());
    return;
  }
  // A product is a conjunction.
  if (const auto &terms = condition.exact->getTerms(); terms.size() == 1)
    for (unsigned number : terms.begin()->first)
      if (const Atom &atom = algebra.getAtom(number);
          atom.kind == Atom::IsZero && outcome == Outcome::Done &&
          algebra.unify(atom.a, 0))
        outcome = Outcome::Again;
  require(*condition.exact - 1, op, assertion.getMsg());
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

std::optional<std::pair<Polynomial, unsigned>>
Importer::matchBroadcast(Operation *op) {
  auto select = dyn_cast<arith::SelectOp>(op);
  if (!select || !matchPattern(select.getTrueValue(), m_Zero()))
    return std::nullopt;
  auto index = select.getFalseValue().getDefiningOp<linalg::IndexOp>();
  auto test = select.getCondition().getDefiningOp<arith::CmpIOp>();
  if (!index || !test || test.getPredicate() != arith::CmpIPredicate::eq ||
      !matchPattern(test.getRhs(), m_One()))
    return std::nullopt;
  Value size = test.getLhs();
  if (size.getParentRegion() != &source.getBody() &&
      !size.getDefiningOp<tensor::DimOp>())
    return std::nullopt;
  Point body{index->getParentOp(),
             Polynomials(loopExtents.at(index->getParentOp()).size())};
  Polynomial extent = evaluateInteger(size, body);
  if (!algebra.isSize(extent))
    return std::nullopt;
  return std::pair(extent, index.getDim());
}

/// Whether `tensor`, perhaps reshaped, is a factor of a matrix product.
static bool feedsProduct(Value tensor) {
  return llvm::any_of(tensor.getUsers(), [](Operation *user) {
    if (auto op = dyn_cast<linalg::LinalgOp>(user))
      return linalg::isaContractionOpInterface(op);
    return isa<tensor::ReshapeOp, tensor::CollapseShapeOp,
               tensor::ExpandShapeOp, tensor::CastOp>(user) &&
           feedsProduct(user->getResult(0));
  });
}

void Importer::inferLoops(linalg::LinalgOp op) {
  auto getOperandShape = [&](OpOperand &operand) {
    return shapes.lookup(operand.get());
  };
  std::vector<std::optional<Polynomial>> found(op.getNumLoops());
  for (OpOperand &operand : op->getOpOperands())
    for (auto [expr, size] :
         llvm::zip(op.getMatchingIndexingMap(&operand).getResults(),
                   getOperandShape(operand)))
      if (auto loop = dyn_cast<AffineDimExpr>(expr)) {
        std::optional<Polynomial> &extent = found[loop.getPosition()];
        equate(extent.value_or(size), size, op);
        extent = extent.value_or(size);
      }
  Polynomials extents, last;
  for (const std::optional<Polynomial> &extent : found) {
    if (!extent)
      return fail(op.getLoc(), "each loop must be the whole subscript of some "
                               "operand, which gives its extent");
    extents.push_back(*extent);
    last.push_back(*extent - 1);
  }
  loopExtents[op] = extents;

  // A window, such as a convolution's, must stay inside its operand.
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    for (const Polynomials &corner : {Polynomials(last.size()), last})
      for (auto [expr, position, size] :
           llvm::zip(map.getResults(), applyMap(map, corner, op.getLoc()),
                     getOperandShape(operand)))
        if (!isa<AffineDimExpr>(expr))
          requireInside(position, size, extents, op);
  }

  // torch-mlir lets any dynamic size of 1 broadcast. A factor that may do so
  // cannot be loaded in tiles, and torch.export rules it out anyway.
  for (Operation &inner : *op.getBlock())
    if (auto broadcast = matchBroadcast(&inner)) {
      const auto &[size, loop] = *broadcast;
      if (!size.getConstant() && llvm::any_of(op->getResults(), feedsProduct))
        equate(size, extents[loop], op);
    }
}

//===----------------------------------------------------------------------===//
// Shapes
//===----------------------------------------------------------------------===//

Polynomials Importer::inferSlice(OffsetSizeAndStrideOpInterface op, Value whole,
                                 const llvm::SmallBitVector &dropped) {
  Polynomials shape;
  for (auto [axis, offset, size, stride, extent] : llvm::enumerate(
           evaluateIntegers(op.getMixedOffsets()),
           evaluateIntegers(op.getMixedSizes()),
           evaluateIntegers(op.getMixedStrides()), getShape(whole))) {
    if (algebra.isSize(size))
      for (const Polynomial &end : {offset, offset + (size - 1) * stride})
        requireInside(end, extent, size, op);
    if (!dropped.test(axis))
      shape.push_back(size);
  }
  return shape;
}

Polynomials Importer::inferReshape(Operation *op) {
  Polynomials from = getShape(op->getOperand(0)), to;
  auto multiply = [&](Subscripts shape, const ReassociationIndices &group) {
    // MLIR's verifier reads only the low 32 bits of an axis.
    if (!group.empty() &&
        llvm::all_of(group, [&](uint64_t axis) { return axis < shape.size(); }))
      return product(shape.slice(group.front(), group.size()));
    fail(op->getLoc(), "each group must list axes of the tensor");
    return Polynomial(1);
  };
  if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op)) {
    for (const ReassociationIndices &group : collapse.getReassociationIndices())
      to.push_back(multiply(from, group));
  } else if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op)) {
    to = evaluateIntegers(expand.getMixedOutputShape());
    if (algebra.isSize(product(to)))
      for (auto [size, group] :
           llvm::zip(from, expand.getReassociationIndices()))
        equate(size, multiply(to, group), op);
  } else {
    int64_t rank = cast<RankedTensorType>(op->getResult(0).getType()).getRank();
    for (int64_t axis = 0; axis < rank; ++axis)
      to.push_back(b.getExact(getElement(op->getOperand(1), Polynomial(axis))));
  }
  if (algebra.isSize(product(to)))
    equate(product(from), product(to), op);
  return to;
}

/// The tiles of `packed` must be as many as it takes to cover `plain`.
template <typename Op>
void Importer::inferPacking(Op op, Value plain, Value packed) {
  Polynomials outer = getShape(plain), shape = getShape(packed),
              tiles = evaluateIntegers(op.getMixedTiles());
  for (auto [axis, size] : llvm::zip_equal(op.getInnerDimsPos(), tiles)) {
    if (!algebra.isSize(size) || algebra.proveAtMost(size, 0))
      return fail(
          op.getLoc(),
          "the size of a tile must be positive, and known before launch");
    require(size - 1, op, "the size of a tile must be positive");
    outer[axis] = algebra.floorDiv(outer[axis] + size - 1, size);
  }
  ArrayRef<int64_t> order = op.getOuterDimsPerm();
  for (size_t axis : llvm::seq(outer.size()))
    equate(shape[axis], outer[order.empty() ? axis : order[axis]], op);
  equateShapes(Subscripts(shape).drop_front(outer.size()), tiles, op);
}

Polynomials Importer::inferShape(Operation *op) {
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  auto fill = [&](ValueRange dynamic) {
    return evaluateIntegers(getMixedValues(type.getShape(), dynamic, b));
  };
  return llvm::TypeSwitch<Operation *, Polynomials>(op)
      .Case<arith::ConstantOp, tensor::FromElementsOp>(
          [&](Operation *) { return fill({}); })
      .Case<tensor::EmptyOp, tensor::GenerateOp>(
          [&](Operation *) { return fill(op->getOperands()); })
      .Case(
          [&](tensor::SplatOp splat) { return fill(splat.getDynamicSizes()); })
      .Case([&](tensor::CastOp cast) { return getShape(cast.getSource()); })
      .Case([&](tensor::InsertOp insert) { return getShape(insert.getDest()); })
      .Case<tensor::CollapseShapeOp, tensor::ExpandShapeOp, tensor::ReshapeOp>(
          [&](Operation *) { return inferReshape(op); })
      .Case([&](tensor::ExtractSliceOp slice) {
        return inferSlice(slice, slice.getSource(), slice.getDroppedDims());
      })
      .Case([&](tensor::InsertSliceOp slice) {
        Polynomials part =
            inferSlice(slice, slice.getDest(), slice.getDroppedDims());
        if (!algebra.isSize(product(part)))
          return part;
        equateShapes(getShape(slice.getSource()), part, op);
        return getShape(slice.getDest());
      })
      .Case([&](tensor::PadOp pad) {
        Polynomials shape = getShape(pad.getSource());
        for (auto [size, low, high] :
             llvm::zip_equal(shape, evaluateIntegers(pad.getMixedLowPad()),
                             evaluateIntegers(pad.getMixedHighPad())))
          size = low + size + high;
        return shape;
      })
      .Case([&](linalg::PackOp pack) {
        inferPacking(pack, pack.getSource(), pack.getDest());
        return getShape(pack.getDest());
      })
      .Case([&](linalg::UnPackOp unpack) {
        inferPacking(unpack, unpack.getDest(), unpack.getSource());
        return getShape(unpack.getDest());
      })
      .Case([&](tensor::ConcatOp concat) {
        Polynomials shape = getShape(concat.getInputs().front());
        for (Value part : concat.getInputs().drop_front())
          for (auto [axis, size] : llvm::enumerate(getShape(part))) {
            if (axis == concat.getDim())
              shape[axis] = shape[axis] + size;
            else
              equate(shape[axis], size, op);
          }
        return shape;
      })
      .Default([&](Operation *) {
        if (!isa<linalg::SoftmaxOp>(op) &&
            !op->hasTrait<OpTrait::Elementwise>()) {
          reject(op);
          return Polynomials(type.getRank());
        }
        Polynomials shape = getShape(op->getOperands().back());
        for (Value operand : op->getOperands())
          if (shapes.contains(operand))
            equateShapes(getShape(operand), shape, op);
        return shape;
      });
}

void Importer::inferShapes(Operation *op) {
  if (isa<cf::AssertOp>(op))
    return checkAssertion(op);
  if (reorders(op))
    return inferReordering(op);
  if (auto structured = dyn_cast<linalg::LinalgOp>(op)) {
    for (auto [result, start] :
         llvm::zip(op->getResults(), structured.getDpsInits())) {
      Polynomials shape = getShape(start);
      shapes[result] = shape;
    }
    return inferLoops(structured);
  }
  if (llvm::none_of(op->getResultTypes(), llvm::IsaPred<RankedTensorType>))
    return;
  if (op->getNumResults() != 1 ||
      !isa<RankedTensorType>(op->getResult(0).getType()))
    return reject(op);

  Polynomials shape = inferShape(op);
  if (!llvm::all_of(shape, [&](const Polynomial &size) {
        return algebra.isSize(size) && algebra.isModerate(size);
      }))
    return fail(op->getLoc(),
                "this shape is not known before launch; compute sizes from "
                "tensor.dim and constants in index or i64, not from data or "
                "scalar arguments, and keep them simple");
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  for (auto [size, extent] : llvm::zip(shape, type.getShape())) {
    if (!ShapedType::isDynamic(extent)) {
      equate(size, extent, op);
      size = extent;
    }
    require(size, op, "the size " + describe(size) + " must not be negative");
  }
  shapes[op->getResult(0)] = shape;
}

} // namespace raddle::importer
