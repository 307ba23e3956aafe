//===- Selection.h - The first few terms of an order ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_EXPAND_SELECTION_H
#define RADDLE_LIB_EXPAND_SELECTION_H

#include "CountingSort.h"
#include "KeyCode.h"

namespace raddle::fuse {

/// Kept terms along an index, with a line for each position of the `batch`.
struct Terms {
  mlir::Value term, mask, index;
  llvm::SmallVector<mlir::Value> batch;
};

/// The entries of the `count` terms whose words are least, in order. If there
/// are fewer, the others are at least `kNoEntry`.
Lines selectFirst(Expander &b, const Terms &terms, const KeyCode &code,
                  bool descends, int64_t count);

} // namespace raddle::fuse

#endif // RADDLE_LIB_EXPAND_SELECTION_H
