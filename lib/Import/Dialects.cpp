//===- Dialects.cpp - The dialects that Import reads ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "raddle/Import/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectImplementation.h"

#include "Advice.h"
#include "Supported.h"

using namespace mlir;

namespace raddle {
namespace {

ParseResult rejectOp(OpAsmParser &, OperationState &state) {
  return emitError(state.location, importer::describeUnsupported(state.name));
}

ParseResult parseOperands(OpAsmParser &parser, OperationState &state) {
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  SmallVector<Type> types;
  return failure(parser.parseOperandList(operands) ||
                 parser.parseOptionalColonTypeList(types) ||
                 parser.resolveOperands(operands, types, parser.getNameLoc(),
                                        state.operands));
}

/// As in `dimension(1) ins(%a : type) outs(%b : type) {...} -> type`.
ParseResult parseReordering(OpAsmParser &parser, OperationState &state) {
  if (parser.parseOptionalAttrDict(state.attributes))
    return failure();
  for (StringRef word; succeeded(parser.parseOptionalKeyword(&word));) {
    Attribute value;
    if (parser.parseLParen() ||
        (word == "ins" || word == "outs"
             ? parseOperands(parser, state)
             : parser.parseAttribute(value, word, state.attributes)) ||
        parser.parseRParen())
      return failure();
  }
  return failure(parser.parseRegion(*state.addRegion()) ||
                 parser.parseArrow() || parser.parseTypeList(state.types));
}

/// Stands in for a dialect of a front end. Without it, the parser would only
/// say that the dialect is unknown.
class ForeignDialect : public Dialect {
public:
  ForeignDialect(StringRef name, MLIRContext *context, TypeID id)
      : Dialect(name, context, id) {
    allowUnknownOperations();
  }

  std::optional<ParseOpHook>
  getParseOperationHook(StringRef name) const override {
    if (name == "tm_tensor.yield")
      return ParseOpHook(parseOperands);
    return ParseOpHook(importer::reorders(name) ? parseReordering : rejectOp);
  }

  Type parseType(DialectAsmParser &parser) const override {
    parser.emitError(parser.getNameLoc())
        << "types of the '" << getNamespace() << "' dialect are not supported; "
        << (getNamespace().ends_with("hlo") ? importer::kLowerFromStablehlo
                                            : importer::kLowerFromTorch);
    return {};
  }
};

template <const StringLiteral &prefix>
struct StandIn : ForeignDialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(StandIn)
  static constexpr StringLiteral getDialectNamespace() { return prefix; }
  explicit StandIn(MLIRContext *context)
      : ForeignDialect(prefix, context, TypeID::get<StandIn>()) {}
};

constexpr StringLiteral kTorch = "torch", kTmTensor = "tm_tensor",
                        kStablehlo = "stablehlo", kChlo = "chlo",
                        kMhlo = "mhlo";

} // namespace

std::string importer::describeUnsupported(OperationName op) {
  StringRef name = op.getStringRef(), dialect = op.getDialectNamespace();
  StringRef advice = "write it with linalg.generic, tensor, arith and math";
  if (name == "tm_tensor.attention")
    advice = "decompose attention first: give torch-mlir's export_and_import "
             "a decomposition_table that has scaled_dot_product_attention, "
             "such as torch.export.default_decompositions(), or write it with "
             "matmul and softmax";
  else if (dialect == "tm_tensor")
    advice =
        "of this dialect, only scan, scatter, sort and topk can be compiled";
  else if (name == "tensor.scatter")
    advice = "write it with tm_tensor.scatter";
  else if (dialect == "torch")
    advice = kLowerFromTorch;
  else if (dialect.ends_with("hlo"))
    advice = kLowerFromStablehlo;
  else if (dialect == "memref" || dialect == "bufferization")
    advice = "give the function as it is before bufferization";
  else if (dialect == "scf" || dialect == "affine" || dialect == "vector" ||
           dialect == "cf")
    advice = "give the function as it is before tiling, vectorization and "
             "lowering to loops";
  else if (dialect == "arith" || dialect == "math")
    advice = "write it with other arith and math operations";
  return ("'" + name + "' is not supported; " + advice).str();
}

void registerImportDialects(DialectRegistry &registry) {
  registry.insert<affine::AffineDialect, cf::ControlFlowDialect,
                  linalg::LinalgDialect, tensor::TensorDialect>();
}

void registerStandIns(DialectRegistry &registry) {
  registry.insert<StandIn<kChlo>, StandIn<kMhlo>, StandIn<kStablehlo>,
                  StandIn<kTmTensor>, StandIn<kTorch>>();
}

} // namespace raddle
