//===- AlgOps.h - The algebra dialect ---------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_ALG_ALGOPS_H
#define RADDLE_ALG_ALGOPS_H

#include "Alg/Attributes.h"
#include "Alg/Sizes.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace raddle::alg {

/// An `alg.redo` suspects underflow in a sum this small, under a scale this
/// large.
inline constexpr float kTinySum = 0x1p-100F, kLargeScale = 0x1p24F;

/// The type that `alg.read` gives for a tensor of type `tensor`.
mlir::Type getReadType(mlir::Type tensor);

/// Whether `alg-unpack` turns tensors of that type into bytes.
bool isHeldAsBytes(mlir::Type element);

/// Whether `index` is an `alg.index` that is `as_written`.
bool isAsWritten(mlir::Value index);

} // namespace raddle::alg

#include "Alg/AlgDialect.h.inc"
#include "Alg/AlgEnums.h.inc"

#define GET_OP_CLASSES
#include "Alg/AlgOps.h.inc"

namespace raddle::alg {
/// The read whose elements a product can take as `factor` straight from memory,
/// or null. It may be under a cast that keeps its width: to tf32, or to a byte.
ReadOp getPlainRead(mlir::Value factor);
} // namespace raddle::alg

#endif // RADDLE_ALG_ALGOPS_H
