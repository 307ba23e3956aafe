//===- Importer.cpp - The signature, and scalars --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Importer.h"
#include "raddle/Limits.h"

#include "Advice.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "raddle/Package/Attributes.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace raddle::importer {

/// Much of what is built is dead by the end, when the limit itself is checked.
constexpr size_t kMostOps = 2 * limits::program.operations;

Importer::Importer(func::FuncOp source, IndexAlgebra &algebra,
                   Roundings &roundings)
    : source(source), algebra(algebra), roundings(roundings), formula(source),
      b(source.getLoc(), formula.emplaceBlock(), algebra), function{source} {}

void Importer::fail(Location loc, const Twine &message) {
  if (outcome != Outcome::Done)
    return;
  emitError(loc, message);
  outcome = Outcome::Failed;
}

void Importer::reject(Operation *op) {
  fail(op->getLoc(), describeUnsupported(op->getName()));
}

Importer::Outcome Importer::run() {
  roundings.clear();
  declareArguments();
  for (Operation &op : source.front().without_terminator()) {
    if (outcome != Outcome::Done)
      return outcome;
    b.setLoc(op.getLoc());
    inferShapes(&op);
  }
  if (outcome != Outcome::Done)
    return outcome;

  SmallVector<Value> results, axes;
  Operation *terminator = source.front().getTerminator();
  b.setLoc(terminator->getLoc());
  // The results' axes get the first names, by which tilings know them.
  for (Value result : terminator->getOperands())
    bindAxes(result, axes);
  for (auto [tensor, need] : findKeptTensors(source))
    keep(tensor, need);
  b.setLoc(terminator->getLoc());
  for (Value result : terminator->getOperands())
    if (outcome == Outcome::Done)
      results.push_back(buildResult(result));
  if (outcome != Outcome::Done)
    return outcome;
  if (roundings.decide(formula.front(), results,
                       [&](Operation *site) { return getOriginals(site); }))
    return Outcome::Again;
  replaceBody(results);
  return outcome;
}

//===----------------------------------------------------------------------===//
// The signature
//===----------------------------------------------------------------------===//

static Type getStoredType(Type sourceType) {
  Type element = getElementTypeOrSelf(sourceType);
  return element.isIndex() ? IntegerType::get(element.getContext(), 64)
                           : element;
}

RankedTensorType Importer::getTensorType(Type sourceType, Subscripts shape) {
  auto extents = llvm::map_to_vector(shape, [](const Polynomial &size) {
    return size.getConstant().value_or(ShapedType::kDynamic);
  });
  return RankedTensorType::get(extents, getStoredType(sourceType));
}

Attribute Importer::getShapeAttribute(Subscripts shape) {
  return b.getArrayAttr(llvm::map_to_vector(shape, [&](const Polynomial &size) {
    return algebra.getAttribute(size, b);
  }));
}

static std::string getArgumentName(func::FuncOp function, unsigned number) {
  auto name = function.getArgAttrOfType<StringAttr>(number, alg::kNameAttr);
  return name ? name.str() : "arg" + std::to_string(number);
}

void Importer::declareArguments() {
  for (BlockArgument argument : source.getArguments()) {
    unsigned number = argument.getArgNumber();
    auto type = dyn_cast<RankedTensorType>(argument.getType());
    if (!type) {
      Value stored = formula.addArgument(getStoredType(argument.getType()),
                                         argument.getLoc());
      function.values[argument] = widen(stored);
      continue;
    }
    auto given = source.getArgAttrOfType<ArrayAttr>(number, alg::kShapeAttr);
    Polynomials shape;
    for (auto [axis, extent] : llvm::enumerate(type.getShape())) {
      auto name = given ? dyn_cast<StringAttr>(given[axis]) : nullptr;
      if (given && isa<ArrayAttr>(given[axis]))
        fail(source.getLoc(), "in an imported function, alg.shape may hold "
                              "only names and integers");
      if (!ShapedType::isDynamic(extent))
        shape.emplace_back(extent);
      else
        shape.push_back(algebra.size(name ? name.str()
                                          : getArgumentName(source, number) +
                                                "_" + std::to_string(axis)));
      if (algebra.proveAtMost(shape.back(), -1)) {
        fail(source.getLoc(), "no sizes satisfy the function: an axis of '" +
                                  getArgumentName(source, number) +
                                  "' would be negative");
        shape.back() = 0;
      }
    }
    formula.addArgument(getTensorType(type, shape), argument.getLoc());
    shapes[argument] = shape;
  }
}

Scalar Importer::widen(Value stored) {
  Type type = stored.getType();
  Scalar wide = stored;
  if (isa<FloatType>(type) && !type.isF32())
    wide = b.make<arith::ExtFOp>(b.getF32Type(), stored);
  else if (type.isInteger() && !type.isInteger(1) && !type.isInteger(64))
    wide = b.make<arith::ExtSIOp>(b.getI64Type(), stored);
  if (isNarrowFloat(type))
    wide.narrow = type;
  return wide;
}

/// Returns the subscripts of the element at `axes`.
Polynomials Importer::bindAxes(Value result, SmallVectorImpl<Value> &axes) {
  Polynomials shape = shapes.lookup(result), at;
  for (auto [axis, size] : llvm::enumerate(shape)) {
    Polynomial index = b.getIndex(
        size, 0, std::count(shape.begin(), shape.begin() + axis, size),
        /*isAxis=*/true);
    axes.push_back(b.get(index));
    // A broadcast reads such an axis at 0, and both must be the same element.
    at.push_back(size == 1 ? 0 : index);
  }
  return at;
}

Value Importer::buildResult(Value result) {
  bool isTensor = isa<RankedTensorType>(result.getType());
  SmallVector<Value> axes;
  Polynomials shape = shapes.lookup(result), at = bindAxes(result, axes);
  Value value =
      b.get(isTensor ? getElement(result, at) : evaluate(result, function));
  return buildTensor(getTensorType(result.getType(), shape), value, axes);
}

Value Importer::buildTensor(RankedTensorType type, Value value,
                            ValueRange axes) {
  if (value.getType() != alg::getReadType(type))
    value = b.make<arith::TruncFOp>(type.getElementType(), value);
  return alg::TensorOp::create(b, type, value, axes);
}

void Importer::replaceBody(ArrayRef<Value> results) {
  Block &body = formula.front();
  func::ReturnOp::create(b, results);
  for (const NanSkippingExtreme &extreme : nanSkipping)
    simplify(extreme, body);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (op.getNumResults() > 0 && op.use_empty())
      op.erase();

  SmallVector<DictionaryAttr> arguments;
  auto describeArgument = [&](const Twine &name, Attribute shape,
                              Attribute data = {}) {
    NamedAttrList attributes;
    attributes.set(alg::kNameAttr, b.getStringAttr(name));
    if (shape)
      attributes.set(alg::kShapeAttr, shape);
    if (data)
      attributes.set(alg::kTypicalAttr, data);
    arguments.push_back(attributes.getDictionary(b.getContext()));
  };
  for (BlockArgument argument : source.getArguments())
    describeArgument(
        getArgumentName(source, argument.getArgNumber()),
        shapes.contains(argument) ? getShapeAttribute(getShape(argument))
                                  : Attribute(),
        source.getArgAttr(argument.getArgNumber(), alg::kTypicalAttr));
  for (auto [n, constant] :
       llvm::enumerate(body.getArguments().take_back(embeddedBytes.size())))
    describeArgument(
        "constant" + Twine(n),
        b.getI64ArrayAttr(cast<ShapedType>(constant.getType()).getShape()));
  if (!embeddedBytes.empty())
    source->setAttr(kConstantsAttr, b.getArrayAttr(embeddedBytes));
  for (OpOperand &result : source.front().getTerminator()->getOpOperands())
    source.setResultAttr(result.getOperandNumber(), alg::kShapeAttr,
                         getShapeAttribute(shapes.lookup(result.get())));

  for (const Polynomial &size : algebra.getCappedSizes())
    requirements.try_emplace(IndexAlgebra::kCap - size,
                             describe(size) +
                                 " is cast to i32, so it must be at most 2^30");
  SmallVector<Attribute> conditions;
  for (const auto &[margin, message] : requirements)
    conditions.push_back(b.getDictionaryAttr(
        {{"condition",
          b.getArrayAttr({b.getStringAttr("<="), b.getI64IntegerAttr(0),
                          algebra.getAttribute(margin, b)})},
         {"message", b.getStringAttr(message)}}));
  if (!conditions.empty())
    source->setAttr(kRequiresAttr, b.getArrayAttr(conditions));
  for (Location loc : uncheckedAssertions)
    emitWarning(loc, "this assertion depends on data, and is not checked");

  source.setType(b.getFunctionType(body.getArgumentTypes(),
                                   ValueRange(results).getTypes()));
  source.setAllArgAttrs(arguments);
  source.getBody().takeBody(formula);
}

//===----------------------------------------------------------------------===//
// Scalars
//===----------------------------------------------------------------------===//

Scalar Importer::guarded(Value value, function_ref<Scalar()> compute) {
  Type type = getElementTypeOrSelf(value);
  if (depth > limits::chain || b.getNumOps() > kMostOps)
    fail(value.getLoc(),
         "the function is too large; split it into several functions");
  if (outcome != Outcome::Done)
    return b.getZero(type);
  llvm::SaveAndRestore deeper(depth, depth + 1);
  Location outer = b.getLoc();
  if (isa<OpResult>(value))
    b.setLoc(value.getLoc());
  Scalar scalar = compute();
  b.setLoc(outer);
  if (outcome != Outcome::Done)
    return b.getZero(type);

  if (APInt number;
      scalar.value && matchPattern(scalar.value, m_ConstantInt(&number)))
    return getConstant(b, b.getIntegerAttr(scalar.value.getType(), number));
  if (isNarrowFloat(type))
    scalar.narrow = type;
  return scalar;
}

Scalar Importer::evaluate(Value value, Point &point) {
  if (point.op != source && value.getParentRegion() == &source.getBody())
    return evaluate(value, function);
  if (auto found = point.values.find(value); found != point.values.end())
    return found->second;
  Scalar scalar = guarded(value, [&]() -> Scalar {
    if (auto result = dyn_cast<OpResult>(value))
      return evaluateOp(result, point);
    unsigned number = cast<BlockArgument>(value).getArgNumber();
    auto op = dyn_cast<linalg::LinalgOp>(point.op);
    if (!op)
      return point.loops[number];
    OpOperand &operand = op->getOpOperand(number);
    if (!isa<RankedTensorType>(operand.get().getType()))
      return evaluate(operand.get(), function);
    return getElement(operand.get(),
                      applyMap(op.getMatchingIndexingMap(&operand), point.loops,
                               op.getLoc()));
  });
  // A position found from data may be any i64, so arithmetic on it wraps.
  if (scalar.exact && !scalar.exact->getConstant() &&
      !algebra.isModerate(*scalar.exact) && !algebra.isSize(*scalar.exact))
    scalar = b.get(scalar);
  return point.values[value] = scalar;
}

Polynomial Importer::evaluateInteger(OpFoldResult integer, Point &point) {
  if (auto value = dyn_cast<Value>(integer))
    return b.getExact(evaluate(value, point));
  return cast<IntegerAttr>(cast<Attribute>(integer)).getInt();
}

Polynomials Importer::evaluateIntegers(ArrayRef<OpFoldResult> integers) {
  Polynomials all;
  for (OpFoldResult integer : integers)
    all.push_back(evaluateInteger(integer, function));
  return all;
}

Polynomials Importer::applyMap(AffineMap map, Subscripts inputs, Location loc) {
  auto apply = [&](auto &self, AffineExpr expr) -> Polynomial {
    if (auto constant = dyn_cast<AffineConstantExpr>(expr))
      return constant.getValue();
    if (auto dim = dyn_cast<AffineDimExpr>(expr))
      return inputs[dim.getPosition()];
    if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
      return inputs[map.getNumDims() + symbol.getPosition()];
    auto binary = cast<AffineBinaryOpExpr>(expr);
    Polynomial x = self(self, binary.getLHS()), y = self(self, binary.getRHS());
    if (expr.getKind() == AffineExprKind::Add)
      return x + y;
    if (expr.getKind() == AffineExprKind::Mul)
      return x * y;
    if (algebra.proveAtMost(y, 0)) {
      fail(loc, "an affine map may divide only by a positive number");
      return 0;
    }
    if (expr.getKind() == AffineExprKind::Mod)
      return algebra.mod(x, y);
    return algebra.floorDiv(
        expr.getKind() == AffineExprKind::CeilDiv ? x + y - 1 : x, y);
  };
  Polynomials results;
  for (AffineExpr expr : map.getResults())
    results.push_back(apply(apply, expr));
  return results;
}

Scalar Importer::evaluateOp(OpResult result, Point &point) {
  auto get = [&](Value operand) { return evaluate(operand, point); };
  auto getIntegers = [&](ValueRange operands) {
    Polynomials all;
    for (Value operand : operands)
      all.push_back(evaluateInteger(operand, point));
    return all;
  };
  auto getBranch = [&](scf::YieldOp yield) {
    return get(yield.getOperand(result.getResultNumber()));
  };
  return llvm::TypeSwitch<Operation *, Scalar>(result.getOwner())
      .Case([&](arith::ConstantOp op) { return getConstant(b, op.getValue()); })
      .Case([&](linalg::IndexOp op) { return point.loops[op.getDim()]; })
      .Case([&](tensor::ExtractOp op) {
        return getElement(op.getTensor(), getIntegers(op.getIndices()));
      })
      .Case([&](tensor::RankOp op) {
        return Polynomial(std::ssize(getShape(op.getTensor())));
      })
      .Case([&](tensor::DimOp op) -> Polynomial {
        Polynomials shape = getShape(op.getSource());
        int64_t axis =
            evaluateInteger(op.getIndex(), point).getConstant().value_or(-1);
        if (axis >= 0 && axis < std::ssize(shape))
          return shape[axis];
        fail(op.getLoc(), "tensor.dim needs a constant axis below the rank");
        return 0;
      })
      .Case<affine::AffineApplyOp, affine::AffineMinOp, affine::AffineMaxOp>(
          [&](auto op) {
            Polynomials all = applyMap(
                op.getMap(), getIntegers(op->getOperands()), op.getLoc());
            Scalar extreme = all.front();
            for (const Polynomial &next : llvm::drop_begin(all))
              extreme =
                  getExtreme(b, extreme, next, isa<affine::AffineMaxOp>(*op));
            return extreme;
          })
      .Case([&](scf::IfOp op) {
        return b.choose(
            get(op.getCondition()), [&] { return getBranch(op.thenYield()); },
            [&] { return getBranch(op.elseYield()); });
      })
      .Default([&](Operation *op) -> Scalar {
        if (auto broadcast = matchBroadcast(op);
            broadcast &&
            broadcast->first == loopExtents.at(point.op)[broadcast->second])
          return point.loops[broadcast->second];
        return evaluateElementwise(op, get);
      });
}

Scalar Importer::evaluateSelect(Operation *op,
                                function_ref<Scalar(Value)> get) {
  Scalar chosen = b.choose(
      get(op->getOperand(0)), [&] { return get(op->getOperand(1)); },
      [&] { return get(op->getOperand(2)); });

  auto select =
      chosen.value ? chosen.value.getDefiningOp<arith::SelectOp>() : nullptr;
  if (!select)
    return chosen;
  Value condition = select.getCondition();
  if (Value negated; matchPattern(
          condition, m_Op<arith::XOrIOp>(matchers::m_Any(&negated), m_One())))
    condition = negated;
  auto test = condition.getDefiningOp<arith::CmpFOp>();
  std::array branches = {select.getTrueValue(), select.getFalseValue()};
  if (!test || !std::is_permutation(branches.begin(), branches.end(),
                                    test->operand_begin()))
    return chosen;

  // PyTorch's ReLU. As a select, it would remove terms from a sum that follows.
  using enum arith::CmpFPredicate;
  float bound = getReal(test.getRhs()).value_or(NAN);
  if (test.getPredicate() == UGT && test.getResult() == select.getCondition() &&
      test.getLhs() == branches[0] && !std::isnan(bound)) {
    if (bound != 0)
      return b.make<arith::MaximumFOp>(branches[0], branches[1]);
    return b.mark(alg::kYieldsTiesAttr,
                  arith::MaximumFOp::create(b, branches[0], branches[1]));
  }
  // Front ends write `maximum` and `minimum` so.
  if (llvm::is_contained({OGT, OGE, OLT, OLE, UGT, UGE, ULT, ULE},
                         test.getPredicate()))
    chosen.value = b.mark(alg::kSharesTiesAttr, b.clone(*select));
  return chosen;
}

Scalar Importer::evaluateElementwise(Operation *op,
                                     function_ref<Scalar(Value)> get) {
  if (isa<arith::SelectOp>(op))
    return evaluateSelect(op, get);
  std::optional<Scalar> result;
  Type type = getElementTypeOrSelf(op->getResult(0));
  if (isa_and_present<arith::ArithDialect, math::MathDialect>(
          op->getDialect()) &&
      op->getNumResults() == 1) {
    std::vector<Scalar> operands;
    for (Value operand : op->getOperands())
      operands.push_back(get(operand));
    if (isa<arith::IndexCastOp, arith::IndexCastUIOp, arith::TruncIOp>(op) &&
        type.isInteger(32) && operands[0].exact)
      algebra.cap(*operands[0].exact);
    if (isa<arith::TruncFOp>(op))
      castOperands[op].push_back(operands[0].value);
    bool hasFloat = isa<FloatType>(type) ||
                    isa<FloatType>(getElementTypeOrSelf(op->getOperand(0)));
    result = hasFloat ? importFloatOp(b, op, operands)
                      : importIntegerOp(b, op, operands);
  }
  if (!result) {
    reject(op);
    return b.getZero(type);
  }
  bool isExact = isa<arith::ExtFOp, arith::NegFOp, arith::MaximumFOp,
                     arith::MinimumFOp, math::AbsFOp>(op);
  return isExact ? *result : narrow(*result, type, op);
}

Scalar Importer::narrow(Scalar x, Type type, Operation *site) {
  // A cast to fp8 is quantisation, which is never an accident of typing.
  if (!isNarrowFloat(type) || (is16Bit(type) && !roundings.keeps(site)))
    return x;
  // Rounding goes inside a mask, so that the mask stays in sight.
  auto select = x.value.getDefiningOp<arith::SelectOp>();
  if (select && getReal(select.getFalseValue()) == -HUGE_VALF && is16Bit(type))
    return b.select(select.getCondition(),
                    narrow(select.getTrueValue(), type, site),
                    select.getFalseValue());
  Value rounded = roundTo(b, x.value, type);
  if (is16Bit(type))
    roundings.note(site, rounded);
  return rounded;
}

SmallVector<Value> Importer::getOriginals(Operation *site) {
  if (!isa<arith::TruncFOp>(site))
    return {};
  SmallVector<Value> originals = castOperands.lookup(site);
  Value operand = site->getOperand(0);
  auto loops = dyn_cast<linalg::LinalgOp>(site->getParentOp());
  if (auto element = dyn_cast<BlockArgument>(operand);
      loops && element && element.getOwner() == loops.getBlock())
    operand = loops.getMatchingOpOperand(element)->get();
  for (const Scalar &element : llvm::make_second_range(elements[operand]))
    originals.push_back(element.value);
  // Equal constants are one value, wherever they come from.
  llvm::erase_if(originals,
                 [](Value x) { return matchPattern(x, m_Constant()); });
  return originals;
}

} // namespace raddle::importer
