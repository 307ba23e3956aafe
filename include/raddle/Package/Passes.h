//===- Passes.h - Passes that package kernels -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_PACKAGE_PASSES_H
#define RADDLE_PACKAGE_PASSES_H

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Pass/Pass.h"

namespace raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "raddle/Package/Passes.h.inc"

/// Registers the dialects that packaging writes and their LLVM translations.
void registerPackageDialects(mlir::DialectRegistry &registry);

} // namespace raddle

#endif // RADDLE_PACKAGE_PASSES_H
