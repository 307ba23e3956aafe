//===- Overwrites.h - Stages that write over a tensor -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_PARTITION_OVERWRITES_H
#define RADDLE_LIB_PARTITION_OVERWRITES_H

#include "Plan.h"

namespace raddle::fuse {

/// Whether some result of `func` is to be written into an argument.
bool hasInPlace(mlir::func::FuncOp func);

/// Whether the stage that makes `result` could write it anywhere.
bool canOverwrite(const Plan &plan, mlir::Value result);

/// Whether each element of `argument` is read only by the thread that then
/// writes it as an element of `result`.
bool readsOnlyWhatItWrites(mlir::Value argument, alg::TensorOp result);

/// Puts each in-place result into its argument, and each reader of a tensor
/// before the stage that writes over it. Where that cannot be, it adds a copy.
void orderOverwrites(Plan &plan);

} // namespace raddle::fuse

#endif // RADDLE_LIB_PARTITION_OVERWRITES_H
