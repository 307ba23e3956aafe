//===- Signature.cpp - A function as its callers see it -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Signature.h"

#include "Alg/Attributes.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace raddle {
namespace {

const runtime::DataType *dataTypeOf(Type type) {
  // The formula has given the nibbles their sign.
  if (type.isInteger(4))
    return &runtime::dataTypes[RaddleU4];
  std::string spelling;
  llvm::raw_string_ostream(spelling) << type;
  for (const runtime::DataType &candidate : runtime::dataTypes)
    if (candidate.mlirName == spelling)
      return &candidate;
  return nullptr;
}

FailureOr<Operand> describe(Type type, DictionaryAttr attributes,
                            std::string fallbackName, Location loc) {
  if (!attributes)
    attributes = DictionaryAttr::get(type.getContext());
  auto name = attributes.getAs<StringAttr>(alg::kNameAttr);
  auto encoding = attributes.getAs<TypeAttr>(alg::kEncodingAttr);
  Operand operand{
      name ? name.str() : std::move(fallbackName),
      dataTypeOf(encoding ? encoding.getValue() : getElementTypeOrSelf(type)),
      nullptr};
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (!operand.type || (!tensor && isa<ShapedType>(type)))
    return emitError(loc) << "'" << operand.name << "' has type " << type
                          << ", which the runtime cannot pass";
  if (!tensor)
    return operand;
  if (tensor.getRank() > RADDLE_MAX_RANK)
    return emitError(loc) << "'" << operand.name << "' has " << tensor.getRank()
                          << " axes, and the runtime takes at most "
                          << RADDLE_MAX_RANK;
  operand.shape = attributes.getAs<ArrayAttr>(alg::kShapeAttr);
  if (!operand.shape || std::ssize(operand.shape) != tensor.getRank())
    return emitError(loc) << "'" << operand.name
                          << "' needs an alg.shape with one size per axis";
  return operand;
}

} // namespace

FailureOr<Signature> signatureOf(func::FuncOp function) {
  Signature signature{function.getName()};
  Location loc = function.getLoc();
  if (failed(checkIdentifier(signature.name, loc)))
    return failure();
  for (auto [i, type] : llvm::enumerate(function.getArgumentTypes())) {
    FailureOr<Operand> argument = describe(type, function.getArgAttrDict(i),
                                           "argument" + std::to_string(i), loc);
    if (failed(argument))
      return failure();
    signature.arguments.push_back(*argument);
  }
  for (auto [i, type] : llvm::enumerate(function.getResultTypes())) {
    std::string name =
        function.getNumResults() == 1 ? "out" : "out" + std::to_string(i);
    FailureOr<Operand> result =
        describe(type, function.getResultAttrDict(i), name, loc);
    if (failed(result))
      return failure();
    if (!result->shape)
      return emitError(loc) << "result " << i << " must be a tensor";
    signature.results.push_back(*result);
  }
  for (auto [i, argument] : llvm::enumerate(signature.arguments)) {
    auto number = function.getArgAttrOfType<IntegerAttr>(i, alg::kInPlaceAttr);
    if (!number)
      continue;
    Operand &result =
        signature.results[argument.partner.emplace(number.getInt())];
    if (std::exchange(result.partner, i))
      return emitError(loc)
             << "'" << result.name << "' cannot be written into two arguments";
  }
  return signature;
}

LogicalResult checkIdentifier(StringRef name, Location loc) {
  auto isLegal = [](char c) { return llvm::isAlnum(c) || c == '_'; };
  if (!name.empty() && !llvm::isDigit(name[0]) && llvm::all_of(name, isLegal))
    return success();
  return emitError(loc) << "'" << name
                        << "' cannot name a kernel: use ASCII letters, digits "
                           "and underscores, and no digit first";
}

} // namespace raddle
