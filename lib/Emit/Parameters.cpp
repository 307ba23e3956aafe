//===- Parameters.cpp - A kernel's parameters, as they are needed ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Parameters.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;

namespace raddle::emit {

constexpr int64_t tensorMapBytes = 128, tensorMapAlignment = 64;

Value Parameters::get(StringRef kind, NamedAttrList recipe, Type type) {
  recipe.set("kind", builder.getStringAttr(kind));
  Value &value = known[recipe.getDictionary(builder.getContext())];
  if (!value)
    value = kernel.front().addArgument(type, kernel.getLoc());
  return value;
}

Value Parameters::getTensorMap(int64_t tensor, tile::SharedType type,
                               int64_t height, size_t rank, int64_t rowAxis,
                               int64_t rowStep, bool optional) {
  int64_t swizzle = type.getLayout().swizzle;
  SmallVector<Attribute> box(rank, builder.getI64IntegerAttr(1));
  box[rowAxis] = rowStep == 1 ? Attribute(builder.getI64IntegerAttr(height))
                              : builder.getI64ArrayAttr({height, rowStep});
  box.back() = builder.getI64IntegerAttr(swizzle / type.getElementBytes());
  NamedAttrList recipe = {{{"tensor", builder.getI64IntegerAttr(tensor)},
                           {"box", builder.getArrayAttr(box)},
                           {"swizzle", builder.getI64IntegerAttr(swizzle)}}};
  if (type.getElementType().isTF32())
    recipe.set("rounds_to_tf32", builder.getBoolAttr(true));
  if (optional)
    recipe.set("optional", builder.getBoolAttr(true));
  return get("tensor_map", recipe, builder.getType<LLVM::LLVMPointerType>());
}

Value Parameters::getPointer(int64_t tensor) {
  NamedAttribute which("tensor", builder.getI64IntegerAttr(tensor));
  return get("pointer", {which}, builder.getI64Type());
}

Value Parameters::getHostValue(Attribute expr) {
  return get("i64", {NamedAttribute("value", expr)}, builder.getI64Type());
}

Value Parameters::getScalar(int64_t argument, Type type) {
  NamedAttribute which("argument", builder.getI64IntegerAttr(argument));
  return get("scalar", {which}, type);
}

SmallVector<Value> Parameters::getTensorMaps() {
  SmallVector<Value> maps;
  for (auto [recipe, value] : known)
    if (isa<LLVM::LLVMPointerType>(value.getType()) &&
        !cast<DictionaryAttr>(recipe).contains("optional"))
      maps.push_back(value);
  return maps;
}

ArrayAttr Parameters::finish() {
  auto types = to_vector(kernel.front().getArgumentTypes());
  kernel.setFunctionType(LLVM::LLVMFunctionType::get(
      builder.getType<LLVM::LLVMVoidType>(), types));
  // Global addresses are plain integers, so the only pointers are tensor maps.
  for (auto [position, type] : llvm::enumerate(types))
    if (isa<LLVM::LLVMPointerType>(type))
      kernel.setArgAttrs(position,
                         {{LLVM::LLVMDialect::getByValAttrName(),
                           TypeAttr::get(LLVM::LLVMArrayType::get(
                               builder.getI8Type(), tensorMapBytes))},
                          {LLVM::LLVMDialect::getAlignAttrName(),
                           builder.getI64IntegerAttr(tensorMapAlignment)},
                          {NVVM::NVVMDialect::getGridConstantAttrName(),
                           builder.getUnitAttr()}});
  return builder.getArrayAttr(to_vector(known.keys()));
}

} // namespace raddle::emit
