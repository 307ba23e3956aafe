//===- CallRuntime.cpp - Bodies that call the runtime ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Signature.h"
#include "raddle/Package/Artifact.h"
#include "raddle/Package/Attributes.h"
#include "raddle/Package/Passes.h"
#include "raddle/Runtime/Artifact.h"

#include "Alg/AlgOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/LLVMIR/FunctionCallUtils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace raddle {
#define GEN_PASS_DEF_CALLRUNTIMEPASS
#include "raddle/Package/Passes.h.inc"

namespace {

/// Fields of RaddleOperand and RaddleFile, in the order of raddle/Runtime.h.
enum OperandField { DataField, TypeField, RankField, ShapeField, StridesField };
enum FileField { NameField, ContentsField, SizeField };

class BodyBuilder {
public:
  explicit BodyBuilder(func::FuncOp function)
      : function(function), b(ImplicitLocOpBuilder::atBlockEnd(
                                function.getLoc(), function.addEntryBlock())),
        i32(b.getI32Type()), i64(b.getI64Type()),
        pointer(b.getType<LLVM::LLVMPointerType>()) {
    Type axes = LLVM::LLVMArrayType::get(i64, RADDLE_MAX_RANK);
    operandType = LLVM::LLVMStructType::getLiteral(
        b.getContext(), {pointer, i32, i32, axes, axes});
  }

  LogicalResult build(const Signature &signature, ArrayRef<ArtifactFile> files,
                      RaddleDevice device) {
    Value module = load(files);
    unsigned numArguments = function.getNumArguments();
    unsigned numOperands = numArguments + function.getNumResults();
    Value count = constant(i64, numOperands);
    operands = allocate(operandType, numOperands);
    for (auto [i, argument] : llvm::enumerate(signature.arguments))
      describeArgument(i, *argument.type);
    callChecked("raddleDescribeResults", {module, operands, count});

    SmallVector<Value> buffers;
    for (auto [i, type] : llvm::enumerate(function.getResultTypes()))
      buffers.push_back(
          allocateResult(numArguments + i, cast<RankedTensorType>(type)));
    callChecked("raddleRun", {module, operands, count, constant(i32, device)});
    call("raddleUnload", module);

    SmallVector<Value> results;
    for (auto [type, buffer] : llvm::zip(function.getResultTypes(), buffers))
      results.push_back(bufferization::ToTensorOp::create(
          b, type, buffer, /*restrict=*/true, /*writable=*/true));
    func::ReturnOp::create(b, results);
    return success(declared);
  }

private:
  Value constant(Type type, int64_t value) {
    return LLVM::ConstantOp::create(b, type, value);
  }

  Value allocate(Type type, int64_t count) {
    return LLVM::AllocaOp::create(b, pointer, type, constant(i64, count));
  }

  Value field(Value array, Type element, ArrayRef<LLVM::GEPArg> path) {
    return LLVM::GEPOp::create(b, pointer, element, array, path);
  }

  void setField(ArrayRef<LLVM::GEPArg> path, Value value) {
    LLVM::StoreOp::create(b, value, field(operands, operandType, path));
  }

  Value toI64(Value index) { return arith::IndexCastOp::create(b, i64, index); }

  Value call(StringRef name, ValueRange arguments, Type result = nullptr) {
    FailureOr<LLVM::LLVMFuncOp> callee = LLVM::lookupOrCreateFn(
        b, function->getParentOp(), name, llvm::to_vector(arguments.getTypes()),
        result ? result : b.getType<LLVM::LLVMVoidType>());
    if (succeeded(callee))
      return LLVM::CallOp::create(b, *callee, arguments).getResult();
    declared = false;
    return constant(i32, 0);
  }

  void callChecked(StringRef name, ValueRange arguments) {
    call("raddleExitOnError", call(name, arguments, i32));
  }

  Value embed(const Twine &name, StringRef bytes) {
    return LLVM::createGlobalString(b.getLoc(), b,
                                    (function.getName() + "/" + name).str(),
                                    bytes, LLVM::Linkage::Private);
  }

  Value load(ArrayRef<ArtifactFile> files) {
    Type fileType = LLVM::LLVMStructType::getLiteral(b.getContext(),
                                                     {pointer, pointer, i64});
    int count = static_cast<int>(files.size());
    Value table = allocate(fileType, count);
    for (int i = 0; i < count; ++i) {
      const auto &[name, contents] = files[i];
      auto set = [&](FileField which, Value value) {
        LLVM::StoreOp::create(b, value, field(table, fileType, {i, which}));
      };
      set(NameField, embed(name + "/name", name + '\0'));
      set(ContentsField, embed(name, contents));
      set(SizeField, constant(i64, std::ssize(contents)));
    }
    Value slot = allocate(pointer, 1);
    callChecked("raddleLoadFiles", {table, constant(i64, count), slot});
    return LLVM::LoadOp::create(b, pointer, slot);
  }

  Value addressOf(Value buffer) {
    Value base = memref::ExtractAlignedPointerAsIndexOp::create(b, buffer);
    return LLVM::IntToPtrOp::create(b, pointer, toI64(base));
  }

  void describeArgument(size_t position, const runtime::DataType &type) {
    int i = static_cast<int>(position);
    Value argument = function.getArgument(i);
    auto tensor = dyn_cast<RankedTensorType>(argument.getType());
    setField({i, TypeField}, constant(i32, type.code));
    setField({i, RankField}, constant(i32, tensor ? tensor.getRank() : 0));
    if (!tensor) {
      Value cell =
          memref::AllocaOp::create(b, MemRefType::get({}, argument.getType()));
      memref::StoreOp::create(b, argument, cell);
      return setField({i, DataField}, addressOf(cell));
    }
    Value buffer = bufferization::ToBufferOp::create(
        b, bufferization::getMemRefTypeWithFullyDynamicLayout(tensor), argument,
        /*read_only=*/true);
    auto layout = memref::ExtractStridedMetadataOp::create(b, buffer);
    setField({i, DataField},
             field(addressOf(buffer), b.getIntegerType(8 * type.bytes),
                   {toI64(layout.getOffset())}));
    for (int axis = 0; axis < tensor.getRank(); ++axis) {
      setField({i, ShapeField, axis}, toI64(layout.getSizes()[axis]));
      setField({i, StridesField, axis}, toI64(layout.getStrides()[axis]));
    }
  }

  Value allocateResult(size_t position, RankedTensorType type) {
    int i = static_cast<int>(position);
    SmallVector<Value> sizes;
    for (int axis = 0; axis < type.getRank(); ++axis) {
      if (!type.isDynamicDim(axis))
        continue;
      Value size = LLVM::LoadOp::create(
          b, i64, field(operands, operandType, {i, ShapeField, axis}));
      sizes.push_back(arith::IndexCastOp::create(b, b.getIndexType(), size));
    }
    Value buffer = memref::AllocOp::create(
        b, MemRefType::get(type.getShape(), type.getElementType()), sizes);
    setField({i, DataField}, addressOf(buffer));
    return buffer;
  }

  func::FuncOp function;
  ImplicitLocOpBuilder b;
  Type i32, i64, pointer, operandType;
  Value operands;
  /// False once a runtime function's name turns out to be taken.
  bool declared = true;
};

struct CallRuntime : impl::CallRuntimePassBase<CallRuntime> {
  using Base::Base;

  void runOnOperation() override {
    if (!llvm::is_contained({"cuda", "hip", "sim", "gpu"}, device.getValue())) {
      emitError(getOperation().getLoc())
          << "unknown device '" << device << "'; use cuda, hip, sim or gpu";
      return signalPassFailure();
    }
    for (func::FuncOp function : assembledFunctions(getOperation()))
      if (function.isDeclaration() && failed(define(function)))
        return signalPassFailure();
  }

  LogicalResult define(func::FuncOp function) {
    StringRef target = assembledTarget(function);
    RaddleDevice gpu = runtime::gpuKindOf(target);
    if (device == (gpu == RaddleDeviceHip ? "cuda" : "hip"))
      return emitError(function.getLoc())
             << "a function for " << target << " cannot run on " << device;
    for (unsigned number : llvm::seq(function.getNumArguments()))
      if (function.getArgAttr(number, alg::kInPlaceAttr))
        return emitError(function.getLoc())
               << "a function that a program calls cannot write in place; "
                  "remove alg.in_place";
    FailureOr<std::vector<ArtifactFile>> files = runtimeFiles(function);
    if (failed(files))
      return failure();
    function.setPublic();
    Signature signature = *signatureOf(function);
    for (const Operand &operand :
         llvm::concat<Operand>(signature.arguments, signature.results))
      if (operand.type->takesBytes)
        return emitError(function.getLoc())
               << "a function that a program calls cannot pass "
               << StringRef(operand.type->mlirName) << "; pass '"
               << operand.name << "' as bytes";
    // The host will lower the tensors to types that these do not describe.
    for (StringRef name : {alg::kNameAttr, alg::kShapeAttr, kCopiedByAttr}) {
      for (unsigned i = 0; i < function.getNumArguments(); ++i)
        function.removeArgAttr(i, name);
      for (unsigned i = 0; i < function.getNumResults(); ++i)
        function.removeResultAttr(i, StringAttr::get(&getContext(), name));
    }
    return BodyBuilder(function).build(
        signature, *files, device == "sim" ? RaddleDeviceSimulator : gpu);
  }
};

} // namespace
} // namespace raddle
