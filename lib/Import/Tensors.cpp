//===- Tensors.cpp - Ops that move elements -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Importer.h"
#include "Supported.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace raddle::importer {

Scalar Importer::getElement(Value tensor, Subscripts at) {
  if (auto found = elements[tensor].find(at); found != elements[tensor].end())
    return found->second;
  Scalar element = guarded(tensor, [&] {
    auto own = kept.find(tensor);
    return own == kept.end() ? computeElement(tensor, at)
                             : readKept(own->second, at, /*isInRange=*/true);
  });
  return elements[tensor][at] = element;
}

Scalar Importer::computeElement(Value tensor, Subscripts at) {
  Type type = getElementTypeOrSelf(tensor);
  if (auto argument = dyn_cast<BlockArgument>(tensor))
    return read(formula.getArgument(argument.getArgNumber()), at);
  if (reorders(tensor.getDefiningOp()))
    return getReordered(cast<OpResult>(tensor), at);
  return llvm::TypeSwitch<Operation *, Scalar>(tensor.getDefiningOp())
      .Case([&](arith::ConstantOp op) {
        std::optional<Scalar> element =
            getConstantElement(b, cast<ElementsAttr>(op.getValue()), at);
        return element ? *element : getEmbedded(op, at);
      })
      .Case([&](tensor::EmptyOp) { return b.getZero(type); })
      .Case(
          [&](tensor::SplatOp op) { return evaluate(op.getInput(), function); })
      .Case([&](tensor::CastOp op) { return getElement(op.getSource(), at); })
      .Case([&](tensor::GenerateOp op) { return getGenerated(op, at); })
      .Case([&](tensor::FromElementsOp op) {
        if (op.getElements().empty())
          return b.getZero(type);
        return getListed(op.getElements(), linearize(at, getShape(op)));
      })
      .Case([&](tensor::InsertOp op) {
        Scalar isThere(1, true);
        for (auto [subscript, index] : llvm::zip_equal(at, op.getIndices()))
          isThere = b.both(
              isThere, b.isEqual(subscript, evaluateInteger(index, function)));
        return b.choose(
            isThere, [&] { return evaluate(op.getScalar(), function); },
            [&] { return getElement(op.getDest(), at); });
      })
      .Case<tensor::CollapseShapeOp, tensor::ExpandShapeOp, tensor::ReshapeOp>(
          [&](Operation *op) { return getReshaped(op, at); })
      .Case([&](tensor::ExtractSliceOp op) { return getSliced(op, at); })
      .Case([&](tensor::InsertSliceOp op) { return getInserted(op, at); })
      .Case([&](tensor::PadOp op) { return getPadded(op, at); })
      .Case([&](tensor::ConcatOp op) {
        return getConcatenated(op.getInputs(), op.getDim(), at);
      })
      .Case([&](linalg::PackOp op) { return getPacked(op, at); })
      .Case([&](linalg::UnPackOp op) { return getUnpacked(op, at); })
      .Case([&](linalg::SoftmaxOp op) { return getSoftmax(op, at); })
      .Case([&](linalg::LinalgOp op) {
        return getStructured(op, cast<OpResult>(tensor).getResultNumber(), at);
      })
      .Default([&](Operation *op) {
        return evaluateElementwise(op, [&](Value operand) {
          return shapes.contains(operand) ? getElement(operand, at)
                                          : evaluate(operand, function);
        });
      });
}

Scalar Importer::read(Value argument, Subscripts at) {
  auto subscripts = llvm::map_to_vector(
      at, [&](const Polynomial &subscript) { return b.get(subscript); });
  return widen(b.make<alg::ReadOp>(argument, subscripts));
}

/// A constant with no formula is one more argument, which the artifact holds.
Scalar Importer::getEmbedded(arith::ConstantOp op, Subscripts at) {
  Value &argument = embedded[op.getValue()];
  if (!argument) {
    auto elements = cast<ElementsAttr>(op.getValue());
    std::optional<std::string> bytes = getBytes(elements);
    if (!bytes) {
      fail(op.getLoc(), "this constant is elided or sparse; write out its "
                        "elements, or pass it as an argument");
      return {};
    }
    embeddedBytes.push_back(b.getStringAttr(*bytes));
    argument =
        formula.addArgument(elements.getShapedType().clone(
                                getEmbeddedType(elements.getElementType())),
                            op.getLoc());
  }
  Scalar element = read(argument, at);
  if (Type type = cast<ShapedType>(op.getType()).getElementType(); type.isF64())
    return b.make<arith::BitcastOp>(type, element.value);
  return element;
}

Scalar Importer::getGenerated(Operation *op, Subscripts at) {
  Point point{op, at};
  return evaluate(op->getRegion(0).front().getTerminator()->getOperand(0),
                  point);
}

Scalar Importer::getListed(ValueRange list, const Polynomial &position) {
  if (list.size() == 1)
    return evaluate(list.front(), function);
  int64_t half = std::ssize(list) / 2;
  return b.choose(
      b.isAtMost(position, half - 1),
      [&] { return getListed(list.take_front(half), position); },
      [&] { return getListed(list.drop_front(half), position - half); });
}

/// Axes are matched in the smallest groups with equal numbers of elements, so
/// that one which the reshape leaves alone keeps its subscript.
Scalar Importer::getReshaped(Operation *op, Subscripts at) {
  Polynomials fromShape = getShape(op->getOperand(0)),
              toShape = getShape(op->getResult(0)), subscripts;
  Subscripts from = fromShape, to = toShape;
  auto findGroup = [&]() -> std::pair<size_t, size_t> {
    for (size_t n = 1; n < from.size(); ++n)
      for (size_t m = 0; m <= to.size(); ++m)
        if (product(from.take_front(n)) == product(to.take_front(m)))
          return {n, m};
    return {from.size(), to.size()};
  };
  while (!from.empty()) {
    auto [n, m] = findGroup();
    llvm::append_range(
        subscripts,
        algebra.delinearize(linearize(at.take_front(m), to.take_front(m)),
                            from.take_front(n)));
    from = from.drop_front(n);
    to = to.drop_front(m);
    at = at.drop_front(m);
  }
  return getElement(op->getOperand(0), subscripts);
}

Scalar Importer::getSliced(tensor::ExtractSliceOp op, Subscripts at) {
  Polynomials subscripts = evaluateIntegers(op.getMixedOffsets());
  llvm::SmallBitVector dropped = op.getDroppedDims();
  for (auto [axis, stride] :
       llvm::enumerate(evaluateIntegers(op.getMixedStrides())))
    if (!dropped.test(axis))
      subscripts[axis] = subscripts[axis] + at.consume_front() * stride;
  return getElement(op.getSource(), subscripts);
}

std::pair<Scalar, Polynomial> Importer::invert(const Polynomial &position,
                                               const Polynomial &offset,
                                               const Polynomial &stride,
                                               const Polynomial &count) {
  if (count == 1)
    return {b.isEqual(position, offset), 0};
  if (algebra.proveAtMost(stride, -1))
    return invert(-position, -offset, -stride, count);
  if (!algebra.proveAtMost(0, stride))
    fail(b.getLoc(), "the sign of a stride must be known at compile time");
  Polynomial n = algebra.floorDiv(position - offset, stride);
  Scalar isInside = b.isInside(n, count);
  return {b.both(isInside, b.isEqual(n * stride + offset, position)), n};
}

Scalar Importer::getInserted(tensor::InsertSliceOp op, Subscripts at) {
  Polynomials subscripts;
  if (getZeroPadded(op)) {
    Scalar isHit(1, true);
    for (auto [position, offset, stride] :
         llvm::zip_equal(at, evaluateIntegers(op.getMixedOffsets()),
                         op.getStaticStrides())) {
      subscripts.push_back(algebra.floorDiv(position - offset, stride));
      isHit = b.both(isHit,
                     b.isEqual(subscripts.back() * stride + offset, position));
    }
    if (std::optional<Scalar> element =
            readPadded(op.getSource(), std::exchange(subscripts, {})))
      return b.choose(
          isHit, [&] { return *element; },
          [&] { return getElement(op.getDest(), at); });
  }
  Scalar isInside(1, true);
  llvm::SmallBitVector dropped = op.getDroppedDims();
  for (auto [axis, position, offset, size, stride] :
       llvm::enumerate(at, evaluateIntegers(op.getMixedOffsets()),
                       evaluateIntegers(op.getMixedSizes()),
                       evaluateIntegers(op.getMixedStrides()))) {
    auto [isHit, subscript] = invert(position, offset, stride, size);
    isInside = b.both(isInside, isHit);
    if (!dropped.test(axis))
      subscripts.push_back(subscript);
  }
  return b.choose(
      isInside, [&] { return getElement(op.getSource(), subscripts); },
      [&] { return getElement(op.getDest(), at); });
}

Scalar Importer::getPadded(tensor::PadOp op, Subscripts at) {
  Scalar isInside(1, true);
  Polynomials subscripts;
  for (auto [position, low, size, padded] :
       llvm::zip_equal(at, evaluateIntegers(op.getMixedLowPad()),
                       getShape(op.getSource()), getShape(op.getResult()))) {
    subscripts.push_back(position - low);
    if (low != 0 || size != padded)
      isInside = b.both(isInside, b.isInside(subscripts.back(), size));
  }
  if (getZeroPadded(op))
    if (std::optional<Scalar> element = readPadded(op.getSource(), subscripts))
      return *element;
  return b.choose(
      isInside, [&] { return getElement(op.getSource(), subscripts); },
      [&] { return getGenerated(op, at); });
}

Scalar Importer::getPacked(linalg::PackOp op, Subscripts at) {
  Polynomials shape = getShape(op.getSource()), subscripts(shape.size());
  ArrayRef<int64_t> order = op.getOuterDimsPerm();
  for (size_t axis : llvm::seq(shape.size()))
    subscripts[order.empty() ? axis : order[axis]] = at[axis];
  Scalar isInside(1, true);
  for (auto [axis, size, within] : llvm::zip_equal(
           op.getInnerDimsPos(), evaluateIntegers(op.getMixedTiles()),
           at.drop_front(shape.size()))) {
    subscripts[axis] = subscripts[axis] * size + within;
    if (op.getPaddingValue())
      isInside =
          b.both(isInside, b.isAtMost(subscripts[axis], shape[axis] - 1));
  }
  return b.choose(
      isInside, [&] { return getElement(op.getSource(), subscripts); },
      [&] { return evaluate(op.getPaddingValue(), function); });
}

Scalar Importer::getUnpacked(linalg::UnPackOp op, Subscripts at) {
  Polynomials outer = at, inner, subscripts;
  for (auto [axis, size] : llvm::zip_equal(
           op.getInnerDimsPos(), evaluateIntegers(op.getMixedTiles()))) {
    outer[axis] = algebra.floorDiv(at[axis], size);
    inner.push_back(algebra.mod(at[axis], size));
  }
  ArrayRef<int64_t> order = op.getOuterDimsPerm();
  for (size_t axis : llvm::seq(at.size()))
    subscripts.push_back(outer[order.empty() ? axis : order[axis]]);
  llvm::append_range(subscripts, inner);
  return getElement(op.getSource(), subscripts);
}

Scalar Importer::getConcatenated(ValueRange parts, unsigned axis,
                                 Subscripts at) {
  if (parts.size() == 1)
    return getElement(parts.front(), at);
  ValueRange first = parts.take_front(parts.size() / 2);
  Polynomials later = at;
  for (Value part : first)
    later[axis] = later[axis] - getShape(part)[axis];
  return b.choose(
      b.isAtMost(later[axis], -1),
      [&] { return getConcatenated(first, axis, at); },
      [&] {
        return getConcatenated(parts.drop_front(first.size()), axis, later);
      });
}

} // namespace raddle::importer
