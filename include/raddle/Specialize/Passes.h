//===- Passes.h - The passes of the Specialize stage ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_SPECIALIZE_PASSES_H
#define RADDLE_SPECIALIZE_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace raddle {

namespace tile {
class KernelOp;
} // namespace tile

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "raddle/Specialize/Passes.h.inc"

} // namespace raddle

#endif // RADDLE_SPECIALIZE_PASSES_H
