//===- Advice.h - What to do about an unsupported op ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_IMPORT_ADVICE_H
#define RADDLE_IMPORT_ADVICE_H

#include "mlir/IR/OperationSupport.h"

namespace raddle::importer {

inline constexpr llvm::StringLiteral kLowerFromTorch =
    "ask torch-mlir for output_type=\"linalg-on-tensors\"";

/// The error for an op that cannot be imported.
std::string describeUnsupported(mlir::OperationName op);

} // namespace raddle::importer

#endif // RADDLE_IMPORT_ADVICE_H
