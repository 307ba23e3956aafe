//===- Nvptx.h - From the LLVM dialect to PTX -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_PACKAGE_NVPTX_H
#define RADDLE_LIB_PACKAGE_NVPTX_H

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

#include <string>

namespace raddle {

/// Compiles `kernel` alone, without the other kernels of its module.
mlir::FailureOr<std::string> translateToPtx(mlir::LLVM::LLVMFuncOp kernel,
                                            mlir::NVVM::NVVMTargetAttr target);

} // namespace raddle

#endif // RADDLE_LIB_PACKAGE_NVPTX_H
