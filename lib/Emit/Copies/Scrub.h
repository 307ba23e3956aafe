//===- Scrub.h - Clearing what a product must not see -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_EMIT_COPIES_SCRUB_H
#define RADDLE_LIB_EMIT_COPIES_SCRUB_H

#include "Threads.h"

namespace raddle::emit {

/// Whether the 16 bytes at any of `addresses` hold an infinity or a NaN.
mlir::Value holdsSpecial(Threads &threads, tile::LoadOp load,
                         mlir::ValueRange addresses);

/// Zeroes the infinities and NaNs that no term keeps in the 16 bytes at
/// `address`. `locate` maps a byte of those to its row and column.
void scrubChunk(Threads &threads, tile::LoadOp load, mlir::Value address,
                llvm::function_ref<Values(mlir::Value)> locate);

} // namespace raddle::emit

#endif // RADDLE_LIB_EMIT_COPIES_SCRUB_H
