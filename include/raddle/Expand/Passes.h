//===- Passes.h - The passes that expand ------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_EXPAND_PASSES_H
#define RADDLE_EXPAND_PASSES_H

#include "Alg/AlgOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Pass/Pass.h"

namespace raddle::fuse {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "raddle/Expand/Passes.h.inc"

} // namespace raddle::fuse

#endif // RADDLE_EXPAND_PASSES_H
