//===- Passes.h - The passes of the Schedule stage --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_SCHEDULE_PASSES_H
#define RADDLE_SCHEDULE_PASSES_H

#include "raddle/Solver/Solver.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace raddle {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "raddle/Schedule/Passes.h.inc"

} // namespace raddle

#endif // RADDLE_SCHEDULE_PASSES_H
