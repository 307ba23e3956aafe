//===- RetryOnSpill.h - Compiles again if the assembler spills ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_RETRYONSPILL_H
#define RADDLE_LIB_RETRYONSPILL_H

#include "mlir/Pass/PassManager.h"

namespace raddle {

/// Runs `backEnd`, which ends in the assembler. While a function's first kernel
/// spills and its loop is short of registers, runs it again with fewer
/// registers for that function, up to `retries` times, and keeps the attempt
/// that spilled least.
std::unique_ptr<mlir::Pass>
createRetryOnSpillPass(const mlir::OpPassManager &backEnd, unsigned retries);

} // namespace raddle

#endif // RADDLE_LIB_RETRYONSPILL_H
