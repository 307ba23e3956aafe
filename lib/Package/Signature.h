//===- Signature.h - A function as its callers see it -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_PACKAGE_SIGNATURE_H
#define RADDLE_LIB_PACKAGE_SIGNATURE_H

#include "raddle/Runtime/DataType.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <string>

namespace raddle {

/// An argument or a result.
struct Operand {
  std::string name;
  const runtime::DataType *type;
  /// One size expression per axis. Null for a scalar.
  mlir::ArrayAttr shape;
  /// For an argument and a result in the same memory: the other one's number.
  std::optional<size_t> partner;
};

struct Signature {
  llvm::StringRef name;
  llvm::SmallVector<Operand> arguments;
  llvm::SmallVector<Operand> results;
};

/// Fails with a diagnostic if the runtime cannot pass one of the operands.
mlir::FailureOr<Signature> signatureOf(mlir::func::FuncOp function);

/// Fails with a diagnostic unless `name` can name a file, a kernel and a C
/// function.
mlir::LogicalResult checkIdentifier(llvm::StringRef name, mlir::Location loc);

} // namespace raddle

#endif // RADDLE_LIB_PACKAGE_SIGNATURE_H
