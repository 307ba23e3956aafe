//===- Passes.h - The passes on scans ----------------------------*- C++
//-*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_RECURRENCE_PASSES_H
#define RADDLE_RECURRENCE_PASSES_H

#include "Alg/AlgOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Pass/Pass.h"

namespace raddle::fuse {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "raddle/Recurrence/Passes.h.inc"

} // namespace raddle::fuse

#endif // RADDLE_RECURRENCE_PASSES_H
