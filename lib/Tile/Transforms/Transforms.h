//===- Transforms.h - Rewrites of a built kernel ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each is a pass, described in Passes.td. The planner calls them directly,
// since it runs them on hundreds of kernels.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_TILE_TRANSFORMS_TRANSFORMS_H
#define RADDLE_LIB_TILE_TRANSFORMS_TRANSFORMS_H

#include "Tile/TileOps.h"

namespace raddle::tile {

void mergeLoads(KernelOp kernel);
void narrowSums(KernelOp kernel);
void useTensorMemory(KernelOp kernel);
void chainSums(KernelOp kernel);
/// Fails, with no error, if the kernel's blocks must multiply as a pair and
/// cannot.
mlir::LogicalResult shareLoads(KernelOp kernel);
void sinkOperations(KernelOp kernel);
void orderChains(KernelOp kernel);

/// Does what the passes of `addTransformPasses` do.
mlir::LogicalResult transform(KernelOp kernel);

} // namespace raddle::tile

#endif // RADDLE_LIB_TILE_TRANSFORMS_TRANSFORMS_H
