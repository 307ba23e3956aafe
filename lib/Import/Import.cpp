//===- Import.cpp - From upstream MLIR to formulas ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Inlines calls, checks that each public function holds only what the importer
// knows, and imports it. Floats narrower than f32 are computed in f32, and sums
// are reordered.
//
//===----------------------------------------------------------------------===//

#include "Advice.h"
#include "Importer.h"
#include "Supported.h"
#include "raddle/Import/Input.h"
#include "raddle/Import/Passes.h"
#include "raddle/Limits.h"
#include "raddle/Runtime/DataType.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace raddle {
#define GEN_PASS_DEF_IMPORTPASS
#include "raddle/Import/Passes.h.inc"

namespace {

bool isUpstream(func::FuncOp function) {
  if (function.isDeclaration())
    return false;
  // A plan of several kernels has only calls, but its results have shapes.
  bool hasShapes = function.getNumResults() > 0 &&
                   function.getResultAttr(0, alg::kShapeAttr) &&
                   !function.getOps<func::CallOp>().empty();
  return !hasShapes && !importer::isFormula(function);
}

/// Every later stage takes a formula's sizes from these.
LogicalResult checkDeclaredShapes(func::FuncOp function) {
  if (function.isDeclaration() || isUpstream(function))
    return success();
  for (auto [number, type] : llvm::enumerate(function.getArgumentTypes()))
    if (isa<ShapedType>(type) && !function.getArgAttr(number, alg::kShapeAttr))
      return function.emitError("argument ")
             << number << " needs an alg.shape with one size per axis";
  return success();
}

class Inliner {
public:
  explicit Inliner(ModuleOp module) : symbols(module) {}

  LogicalResult inlineCalls(func::FuncOp function) {
    if (!function.getBody().hasOneBlock())
      return function.emitError("a function with branches is not supported; "
                                "use arith.select");
    SmallVector<func::CallOp> calls;
    function.walk([&](func::CallOp call) { calls.push_back(call); });
    active.insert(function);
    for (func::CallOp call : calls)
      if (failed(inlineCall(call)))
        return failure();
    active.erase(function);
    return success();
  }

private:
  LogicalResult inlineCall(func::CallOp call) {
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    if (!isUpstream(callee))
      return call.emitError("cannot inline '")
             << call.getCallee() << "'; give it a body of upstream operations";
    if (active.contains(callee))
      return call.emitError("a recursive call is not supported");
    if (failed(inlineCalls(callee)))
      return failure();
    copied += callee.front().getOperations().size();
    if (copied > limits::program.operations)
      return call.emitError("inlining makes the function too large; split it "
                            "into several functions");
    OpBuilder b(call);
    IRMapping values;
    values.map(callee.getArguments(), call.getOperands());
    for (Operation &op : callee.front().without_terminator())
      b.clone(op, values);
    for (auto [result, returned] : llvm::zip_equal(
             call.getResults(), callee.front().getTerminator()->getOperands()))
      result.replaceAllUsesWith(values.lookup(returned));
    call.erase();
    return success();
  }

  SymbolTable symbols;
  DenseSet<Operation *> active;
  size_t copied = 0;
};

bool isStorable(Type element) {
  std::string spelling;
  llvm::raw_string_ostream(spelling) << element;
  return element.isIndex() ||
         llvm::any_of(runtime::dataTypes, [&](const runtime::DataType &type) {
           return type.mlirName == spelling && !type.takesBytes;
         });
}

LogicalResult checkType(Type type, Location loc) {
  if (isa<BaseMemRefType>(type))
    return emitError(loc) << type << " is not supported; give the function as "
                          << "it is before bufferization";
  auto tensor = dyn_cast<RankedTensorType>(type);
  Type element = tensor ? tensor.getElementType() : type;
  bool isInteger = element.isSignlessInteger() &&
                   importer::getWidth(element) >= 1 &&
                   importer::getWidth(element) <= 64;
  if ((tensor && tensor.getEncoding()) ||
      !(isStorable(element) || element.isF64() || isInteger ||
        alg::isHeldAsBytes(element)))
    return emitError(loc) << type << " is not supported; use dense ranked "
                          << "tensors of real floats, or of signless integers "
                             "of up to 64 bits";
  double count = 1;
  for (int64_t extent : tensor ? tensor.getShape() : ArrayRef<int64_t>())
    count *= static_cast<double>(std::max<int64_t>(extent, 1));
  if (count > 0x1p56)
    return emitError(loc) << type << " has more elements than any memory holds";
  return success();
}

LogicalResult checkSignature(func::FuncOp function) {
  for (Type type : llvm::concat<const Type>(function.getArgumentTypes(),
                                            function.getResultTypes())) {
    if (failed(checkType(type, function.getLoc())))
      return failure();
    if (!importer::isPassable(type) &&
        !(isa<TensorType>(type) &&
          alg::isHeldAsBytes(getElementTypeOrSelf(type))))
      return function.emitError()
             << type << " cannot be an argument or a result; use f32, f16, "
             << "bf16, fp8, i1, i8, i32, i64 or index";
  }
  if (function.getNumResults() == 0)
    return function.emitError(
        "the function must return its results as tensors");
  return success();
}

} // namespace

bool importer::isFormula(Operation *op) {
  auto function = dyn_cast<func::FuncOp>(op);
  return function && llvm::any_of(function.getOps(), [](Operation &nested) {
           return isa_and_present<alg::AlgDialect>(nested.getDialect());
         });
}

bool importer::isPassable(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (tensor)
    return !tensor.getEncoding() && isStorable(tensor.getElementType());
  return isStorable(type) && !type.isUnsignedInteger();
}

LogicalResult importer::checkOp(Operation *op) {
  bool isKnown =
      isa_and_present<arith::ArithDialect, math::MathDialect,
                      linalg::LinalgDialect, tensor::TensorDialect>(
          op->getDialect()) ||
      isa<affine::AffineApplyOp, affine::AffineMinOp, affine::AffineMaxOp,
          cf::AssertOp, func::ReturnOp, scf::IfOp, scf::YieldOp>(op) ||
      reorders(op) ||
      (op->getName().getStringRef() == "tm_tensor.yield" &&
       reorders(op->getParentOp()));
  if (!isKnown)
    return op->emitError(importer::describeUnsupported(op->getName()));
  for (Type type : op->getResultTypes())
    if (failed(checkType(type, op->getLoc())))
      return failure();
  return success();
}

LogicalResult importer::importFunction(func::FuncOp function, bool keepCasts) {
  auto check = [&](Operation *op) -> WalkResult {
    if (failed(checkOp(op)))
      return failure();
    if (op->getParentOp() == function ||
        llvm::none_of(op->getResultTypes(), llvm::IsaPred<TensorType>))
      return success();
    return op->emitError("a tensor made inside another op is not supported; "
                         "move this to the body of the function");
  };
  if (failed(checkLimits(function, limits::program)) ||
      failed(checkSignature(function)) ||
      function.getBody().walk<WalkOrder::PreOrder>(check).wasInterrupted())
    return failure();

  // Each new attempt has one run-time size fewer, or knows which roundings
  // stay.
  using Outcome = importer::Importer::Outcome;
  importer::IndexAlgebra algebra;
  importer::Roundings roundings(keepCasts);
  Outcome outcome = Outcome::Again;
  while (outcome == Outcome::Again)
    outcome = importer::Importer(function, algebra, roundings).run();
  return outcome == Outcome::Done ? checkLimits(function, limits::program)
                                  : failure();
}

namespace {

struct ImportPass : impl::ImportPassBase<ImportPass> {
  using Base::Base;

  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (failed(checkLimits(function, limits::program)) ||
          failed(checkDeclaredShapes(function)))
        return signalPassFailure();
    auto functions = llvm::filter_to_vector(
        getOperation().getOps<func::FuncOp>(), isUpstream);
    Inliner inliner(getOperation());
    for (func::FuncOp function : functions)
      if (function.isPublic() && failed(inliner.inlineCalls(function)))
        return signalPassFailure();
    for (func::FuncOp function : functions) {
      if (!function.isPublic())
        function.erase();
      else if (failed(importer::importFunction(function, keepCasts)))
        signalPassFailure();
    }
  }
};

} // namespace
} // namespace raddle
