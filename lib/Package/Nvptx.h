//===- Nvptx.h - From the LLVM dialect to PTX -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_PACKAGE_NVPTX_H
#define RADDLE_LIB_PACKAGE_NVPTX_H

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

#include <string>

namespace raddle {

/// A kernel in LLVM IR. It shares nothing, so any thread may compile it.
struct LlvmKernel {
  std::unique_ptr<llvm::TargetMachine> machine;
  std::unique_ptr<llvm::LLVMContext> context;
  std::unique_ptr<llvm::Module> module;
};

/// Translates `kernel` alone, without the other kernels of its module.
mlir::FailureOr<LlvmKernel> translateToLlvm(mlir::LLVM::LLVMFuncOp kernel,
                                            mlir::NVVM::NVVMTargetAttr target);

llvm::Expected<std::string> compileToPtx(LlvmKernel kernel);

} // namespace raddle

#endif // RADDLE_LIB_PACKAGE_NVPTX_H
