//===- Attributes.cpp - Verifies the dialect's attributes -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Alg/AlgOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace raddle::alg;

static bool is16BitType(Attribute attr) {
  auto type = dyn_cast<TypeAttr>(attr);
  return type && isa<Float16Type, BFloat16Type>(type.getValue());
}

static bool isSourceList(Attribute attr) {
  auto list = dyn_cast<ArrayAttr>(attr);
  return list && llvm::all_of(list, is16BitType);
}

static LogicalResult verifySignatureAttr(Operation *op, Type type,
                                         NamedAttribute attr) {
  if (attr.getName() == kNameAttr) {
    if (!isa<StringAttr>(attr.getValue()))
      return op->emitError("alg.name must be a string");
    return success();
  }
  if (attr.getName() == kInPlaceAttr) {
    auto number = dyn_cast<IntegerAttr>(attr.getValue());
    ArrayRef<Type> results = cast<FunctionOpInterface>(op).getResultTypes();
    if (!number || number.getValue().uge(results.size()) ||
        results[number.getValue().getZExtValue()] != type)
      return op->emitError("alg.in_place must be the number of a result of ")
             << type;
    return success();
  }
  if (attr.getName() == kUniqueAttr && isa<UnitAttr>(attr.getValue()))
    return success();
  if (auto held = dyn_cast<TypeAttr>(attr.getValue());
      attr.getName() == kEncodingAttr && held &&
      isHeldAsBytes(held.getValue()) &&
      getElementTypeOrSelf(type).isUnsignedInteger(8))
    return success();
  if (attr.getName() == kSourcesAttr && isSourceList(attr.getValue()))
    return success();
  if (attr.getName() == kTypicalAttr) {
    auto data = dyn_cast<DenseIntElementsAttr>(attr.getValue());
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (!data || !tensor || !tensor.getElementType().isInteger() ||
        failed(verifyCompatibleShape(data.getType(), tensor)))
      return op->emitError("alg.typical must be dense integers that suit ")
             << type;
    return success();
  }
  if (attr.getName() != kShapeAttr)
    return op->emitError("unknown attribute ") << attr.getName();

  auto shape = dyn_cast<ArrayAttr>(attr.getValue());
  if (!shape || !llvm::all_of(shape, isSizeExpr))
    return op->emitError("alg.shape must be an array of sizes");
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!tensor || !llvm::equal(shape, tensor.getShape(), matchesExtent))
    return op->emitError("alg.shape ") << shape << " does not match " << type;
  return success();
}

LogicalResult AlgDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                   unsigned position,
                                                   NamedAttribute attr) {
  Type type = cast<FunctionOpInterface>(op).getArgumentTypes()[position];
  return verifySignatureAttr(op, type, attr);
}

LogicalResult AlgDialect::verifyRegionResultAttribute(Operation *op, unsigned,
                                                      unsigned position,
                                                      NamedAttribute attr) {
  Type type = cast<FunctionOpInterface>(op).getResultTypes()[position];
  return verifySignatureAttr(op, type, attr);
}

LogicalResult AlgDialect::verifyOperationAttribute(Operation *op,
                                                   NamedAttribute attr) {
  Attribute value = attr.getValue();
  auto number = dyn_cast<IntegerAttr>(value);
  int64_t count =
      number && number.getType().isSignlessInteger(64) ? number.getInt() : -1;
  bool isFlag = isa<UnitAttr>(value), isTensor = isa<TensorOp>(op),
       isFunction = isa<FunctionOpInterface>(op);
  // Marks on arithmetic stay with it as it is lowered.
  std::optional<bool> isValid =
      llvm::StringSwitch<std::optional<bool>>(attr.getName())
          .Cases({kExactAttr, kSeldomAttr, kYieldsTiesAttr, kSharesTiesAttr,
                  kKeptCastAttr, kScaledCastAttr},
                 isFlag)
          .Cases({kInPlaceAttr, kUnorderedAttr, kSummaryAttr},
                 isFlag && isTensor)
          .Cases({kPlacingAttr, kAnyOrderAttr}, isFlag && isa<ReduceOp>(op))
          .Case(kAtomicAttr, isa<StringAttr>(value) && isTensor &&
                                 symbolizeUpdateKind(cast<StringAttr>(value)))
          .Case(kWholeAttr, isFlag && isa<IndexOp>(op))
          .Case(kInRangeAttr, isFlag && isa<ReadOp>(op))
          .Case(kStorageAttr, is16BitType(value) && isTensor &&
                                  op->getOperand(0).getType().isF32())
          .Case(kSourcesAttr, isSourceList(value) && isTensor)
          .Case(kTypicalAttr, isa<IndexOp>(op)
                                  ? count > 0
                                  : isa<DenseIntElementsAttr>(value) &&
                                        isa<TensorOp, UpdateOp>(op))
          .Case(kFusedAttr, isFlag && isFunction)
          .Case(kStageAttr, count >= 0 && isTensor)
          .Cases({kPartsAttr, kChunkLengthAttr}, count > 0 && isa<IndexOp>(op))
          .Case(kGrainAttr,
                count > 0 && llvm::isPowerOf2_64(count) && isa<SweepOp>(op))
          .Case(kChunksAttr, (number || BinarySize::match(value)) &&
                                 (isTensor || isFunction))
          .Default(std::nullopt);
  if (!isValid)
    return op->emitError("unknown attribute ") << attr.getName();
  if (!*isValid)
    return op->emitOpError("cannot have ") << attr.getName() << " = " << value;
  return success();
}
