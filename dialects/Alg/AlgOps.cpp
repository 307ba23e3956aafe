//===- AlgOps.cpp - The algebra dialect -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Alg/AlgOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using namespace raddle::alg;

//===----------------------------------------------------------------------===//
// Sizes and types
//===----------------------------------------------------------------------===//

Type raddle::alg::getReadType(Type tensor) {
  Type element = cast<ShapedType>(tensor).getElementType();
  if (isa<IntegerType>(element) && !element.isInteger(1))
    return IntegerType::get(tensor.getContext(), 64);
  return element;
}

bool raddle::alg::isHeldAsBytes(Type element) {
  return element.isInteger(4) ||
         isa<Float4E2M1FNType, Float8E8M0FNUType>(element);
}

static ParseResult parseSizeExpr(OpAsmParser &parser, Attribute &size) {
  return parser.parseAttribute(size);
}

static void printSizeExpr(OpAsmPrinter &printer, Operation *, Attribute size) {
  printer.printAttributeWithoutType(size);
}

static ParseResult parseSameTypes(OpAsmParser &, ArrayRef<Type> from,
                                  SmallVectorImpl<Type> &to) {
  to.assign(from.begin(), from.end());
  return success();
}

static void printSameTypes(OpAsmPrinter &, Operation *, TypeRange, TypeRange) {}

static LogicalResult verifyIndices(Operation *op, ValueRange indices) {
  llvm::SmallDenseSet<Value> seen;
  for (Value value : indices) {
    auto index = value.getDefiningOp<IndexOp>();
    if (!index)
      return op->emitOpError("can bind only the results of alg.index");
    if (!seen.insert(value).second)
      return op->emitOpError("binds index '") << index.getName() << "' twice";
  }
  return success();
}

//===----------------------------------------------------------------------===//
// The dialect
//===----------------------------------------------------------------------===//

#include "Alg/AlgDialect.cpp.inc"
#include "Alg/AlgEnums.cpp.inc"

#define GET_OP_CLASSES
#include "Alg/AlgOps.cpp.inc"

void AlgDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "Alg/AlgOps.cpp.inc"
      >();
}

Operation *AlgDialect::materializeConstant(OpBuilder &builder, Attribute value,
                                           Type type, Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

//===----------------------------------------------------------------------===//
// The notation
//===----------------------------------------------------------------------===//

void IndexOp::getAsmResultNames(OpAsmSetValueNameFn setName) {
  setName(getResult(), getName());
}

bool raddle::alg::isAsWritten(Value index) {
  auto op = index.getDefiningOp<IndexOp>();
  return op && op.getAsWritten();
}

OpFoldResult SizeOp::fold(FoldAdaptor) {
  return dyn_cast<IntegerAttr>(getExpr());
}

LogicalResult ReadOp::verify() {
  int64_t rank = getTensor().getType().getRank();
  if (rank != std::ssize(getSubscripts()))
    return emitOpError("has ")
           << getSubscripts().size() << " subscripts for " << rank << " axes";
  return success();
}

LogicalResult
ReduceOp::inferReturnTypes(MLIRContext *context, std::optional<Location>,
                           ValueRange operands, DictionaryAttr attributes,
                           OpaqueProperties properties, RegionRange regions,
                           SmallVectorImpl<Type> &types) {
  Adaptor op(operands, attributes, properties, regions);
  bool isArg =
      op.getKind() == ReduceKind::ArgMax || op.getKind() == ReduceKind::ArgMin;
  types.push_back(isArg ? IntegerType::get(context, 64)
                        : op.getValue().getType());
  return success();
}

LogicalResult ReduceOp::verify() {
  if (getIndices().empty())
    return emitOpError("needs an index");
  if (isArg() && getIndices().size() != 1)
    return emitOpError("finds a position along one index, not ")
           << getIndices().size();
  if (getOperandType() && (getKind() != ReduceKind::Sum || !getType().isF32()))
    return emitOpError("takes an operand type only on a sum of floats");
  return verifyIndices(*this, getIndices());
}

LogicalResult TensorOp::verify() {
  if (failed(verifyIndices(*this, getAxes())))
    return failure();
  RankedTensorType type = getType();
  auto fits = [](Value axis, int64_t extent) {
    return matchesExtent(axis.getDefiningOp<IndexOp>().getSize(), extent);
  };
  if (!llvm::equal(getAxes(), type.getShape(), fits))
    return emitOpError("has axes whose sizes do not match ") << type;
  if (getValue().getType() != getReadType(type))
    return emitOpError("cannot store ")
           << getValue().getType() << " in " << type;
  return success();
}

LogicalResult UpdateOp::verify() {
  RankedTensorType type = getType();
  if (type.getRank() != std::ssize(getSubscripts()))
    return emitOpError("has ") << getSubscripts().size() << " subscripts for "
                               << type.getRank() << " axes";
  Builder b(getContext());
  Type wanted = getKind() == UpdateKind::Set            ? getReadType(type)
                : isa<FloatType>(type.getElementType()) ? Type(b.getF32Type())
                                                        : b.getI64Type();
  if (getValue().getType() != wanted)
    return emitOpError("needs a value of ") << wanted << " for " << type;
  return verifyIndices(*this, getIndices());
}

LogicalResult EmptyOp::verify() {
  if (!llvm::equal(getShape(), getType().getShape(), matchesExtent))
    return emitOpError("has sizes that do not match ") << getType();
  for (Operation *user : getResult().getUsers())
    if (isa<ReadOp>(user))
      return emitOpError("cannot be read");
  return success();
}

LogicalResult
NthOp::inferReturnTypes(MLIRContext *context, std::optional<Location>,
                        ValueRange operands, DictionaryAttr attributes,
                        OpaqueProperties properties, RegionRange regions,
                        SmallVectorImpl<Type> &types) {
  Adaptor op(operands, attributes, properties, regions);
  types.push_back(op.getPosition() ? IntegerType::get(context, 64)
                                   : op.getTerm().getType());
  return success();
}

LogicalResult NthOp::verify() { return verifyIndices(*this, getIndex()); }

//===----------------------------------------------------------------------===//
// The fused form
//===----------------------------------------------------------------------===//

static bool isOrder(Attribute order, size_t factors) {
  if (auto number = dyn_cast<IntegerAttr>(order))
    return number.getValue().ult(factors);
  auto pair = dyn_cast<ArrayAttr>(order);
  return pair && pair.size() == 2 && isOrder(pair[0], factors) &&
         isOrder(pair[1], factors);
}

LogicalResult ReorderedOp::verify() {
  if (!isOrder(getOrder(), getFactors().size()))
    return emitOpError("needs an order made of pairs and numbers of factors");
  return verifyIndices(*this, getIndices());
}

LogicalResult ContractOp::inferReturnTypes(MLIRContext *context,
                                           std::optional<Location>,
                                           ValueRange operands, DictionaryAttr,
                                           OpaqueProperties, RegionRange,
                                           SmallVectorImpl<Type> &types) {
  Builder b(context);
  types.push_back(isa<IntegerType>(operands[0].getType()) ? Type(b.getI64Type())
                                                          : b.getF32Type());
  return success();
}

ReadOp raddle::alg::getPlainRead(Value factor) {
  Operation *cast = factor.getDefiningOp();
  if (!isa_and_present<arith::TruncFOp, arith::TruncIOp>(cast))
    return dyn_cast_if_present<ReadOp>(cast);
  auto read = cast->getOperand(0).getDefiningOp<ReadOp>();
  Type stored = read ? read.getTensor().getType().getElementType() : Type();
  return read && (factor.getType().isTF32()
                      ? stored.isF32()
                      : factor.getType().isInteger(8) && stored.isInteger(8))
             ? read
             : nullptr;
}

LogicalResult ContractOp::verify() { return verifyIndices(*this, getIndex()); }

void SweepOp::build(OpBuilder &builder, OperationState &state, Value index,
                    Value mask, ValueRange inits) {
  state.addOperands(index);
  if (mask)
    state.addOperands(mask);
  state.addOperands(inits);
  state.getOrAddProperties<Properties>().operandSegmentSizes = {
      1, mask ? 1 : 0, static_cast<int32_t>(inits.size())};
  state.addTypes(inits.getTypes());

  Block &body = state.addRegion()->emplaceBlock();
  body.addArgument(builder.getI1Type(), state.location);
  for (Value init : inits)
    body.addArgument(init.getType(), state.location);
}

void SweepOp::getAsmBlockArgumentNames(Region &region,
                                       OpAsmSetValueNameFn setName) {
  for (BlockArgument argument : region.getArguments())
    setName(argument, argument.getArgNumber() == 0 ? "kept" : "old");
}

LogicalResult SweepOp::verify() {
  if (getInits().empty())
    return emitOpError("needs a state");
  if (getInits().getTypes() != getResultTypes())
    return emitOpError("must have one result of each state's type");
  return verifyIndices(*this, getIndex());
}

LogicalResult SweepOp::verifyRegions() {
  if (getBody()->getNumArguments() == 0 || !getKept().getType().isInteger(1) ||
      TypeRange(ValueRange(getStates())) != getResultTypes())
    return emitOpError("needs a body that takes an i1, then the states");
  if (!isa<YieldOp>(getBody()->back()) ||
      getYielded().getTypes() != getResultTypes())
    return emitOpError("must yield one value of each state's type");
  return success();
}

//===----------------------------------------------------------------------===//
// Recurrences
//===----------------------------------------------------------------------===//

LogicalResult StateOp::verify() {
  if (getShape().empty() ||
      !llvm::equal(getShape(), getType().getShape(), matchesExtent))
    return emitOpError("needs a size for the steps, and sizes that match ")
           << getType();
  if (llvm::count_if(getResult().getUsers(), llvm::IsaPred<ScanOp>) > 1)
    return emitOpError("belongs to several scans");
  return success();
}

LogicalResult ScanOp::inferReturnTypes(MLIRContext *, std::optional<Location>,
                                       ValueRange operands,
                                       DictionaryAttr attributes,
                                       OpaqueProperties properties,
                                       RegionRange regions,
                                       SmallVectorImpl<Type> &types) {
  Adaptor op(operands, attributes, properties, regions);
  for (ValueRange like : {op.getStates(), op.getStates(), op.getInits()})
    llvm::append_range(types, like.getTypes());
  return success();
}

TensorOp ScanOp::getNext(size_t state) {
  return getNexts()[state].getDefiningOp<TensorOp>();
}

Value ScanOp::getIndex() { return getNext(0).getAxes().front(); }

LogicalResult ScanOp::verify() {
  if (getStates().empty() || getNumOperands() != 3 * getStates().size())
    return emitOpError("needs states, and a first and a next value for each");
  for (auto [number, state, init] : llvm::enumerate(getStates(), getInits())) {
    auto unknown = state.getDefiningOp<StateOp>();
    TensorOp next = getNext(number);
    if (!unknown || !next)
      return emitOpError("takes each alg.state to an alg.tensor");
    auto hasSize = [](Value axis, Attribute size) {
      return axis.getDefiningOp<IndexOp>().getSize() == size;
    };
    if (next.getType() != state.getType() ||
        !llvm::equal(next.getAxes(), unknown.getShape(), hasSize) ||
        next.getAxes().front() != getIndex())
      return emitOpError("needs next values with their states' sizes, and one "
                         "index as their first axis");
    if (RankedTensorType first =
            RankedTensorType::Builder(unknown.getType()).dropDim(0);
        init.getType() != first)
      return emitOpError("needs a first value of ") << first;
  }
  return success();
}

LogicalResult CarriedOp::verify() {
  return verifyIndices(*this, getOperands());
}

LogicalResult StepsOp::verify() {
  auto isOwn = [&](Value state) {
    auto carried = state.getDefiningOp<CarriedOp>();
    return carried && carried.getIndex() == getIndex();
  };
  TypeRange types = getResultTypes();
  if (!llvm::all_of(getStates(), isOwn) || getStates().getTypes() != types ||
      getInits().getTypes() != types || getNexts().getTypes() != types)
    return emitOpError("needs an alg.carried at its index, a first and a next "
                       "value for each result");
  return success();
}

LogicalResult RenameOp::verify() { return verifyIndices(*this, getFrom()); }

LogicalResult PrefixOp::verify() {
  auto suits = [&](Value x) {
    return !x || x.getType() == getInit().getType();
  };
  if (getKind() > ReduceKind::Min || (!getScale() && !getTerm()) ||
      !suits(getScale()) || !suits(getTerm()))
    return emitOpError("takes a sum, max or min, and a scale or a term of the "
                       "type that it starts from");
  return verifyIndices(*this, getIndex());
}
