//===- Requirements.h - What a call's sizes must meet -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_FORMULA_REQUIREMENTS_H
#define RADDLE_LIB_FORMULA_REQUIREMENTS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace raddle::fuse {

/// Makes a call of `func` fail with `message` unless its sizes meet
/// `condition`.
void addRequirement(mlir::func::FuncOp func, mlir::Attribute condition,
                    const llvm::Twine &message);

} // namespace raddle::fuse

#endif // RADDLE_LIB_FORMULA_REQUIREMENTS_H
