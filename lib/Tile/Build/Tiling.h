//===- Tiling.h - The choices that make one kernel --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_TILE_BUILD_TILING_H
#define RADDLE_LIB_TILE_BUILD_TILING_H

#include "Analysis/Formula.h"
#include "Builder.h"

namespace raddle::tile {

/// The choices that leave a kernel's tiles as they are.
struct Tactics {
  /// 0 for one block to each tile. Otherwise blocks stay and take many, and
  /// this is the number of slots for what each tile loads once.
  int64_t persistence = 0;
  /// The blocks, side by side along the rows, that share their loads.
  int64_t cluster = 1;
  /// The blocks that share a multiprocessor, and fill each other's waits.
  int64_t residents = 1;
  /// Whether results go through shared memory and TMA.
  bool storesBoxes = false;
  /// The eighths of the pipelined loop's exponentials that a polynomial takes.
  int64_t polynomial = 0;
};

/// The choices that make one kernel.
struct Tiling {
  /// The result indices along a tile's rows and columns; either may be null.
  /// All other result indices are spread over the grid.
  mlir::Value row, column;
  /// The sweep or product to pipeline, or null.
  mlir::Operation *loop = nullptr;
  /// Whether other long reductions that hold products are pipelined too.
  bool otherLoops = false;
  Arrangement arrangement;
  /// Whether a block walks along all of its rows' columns.
  bool walksColumns = false;
  /// Whether the launch may demand aligned tensors with contiguous rows.
  bool aligned = true;
  int64_t subtiles = 1;
  int64_t columns = productDepth;
  /// Positions that one trip covers: of a pipelined loop or of `alg.steps`, and
  /// of the others.
  int64_t loopBlock = productDepth, block = productDepth;
  /// The shared memory in which rows may be kept from one pass to the next.
  int64_t cacheBytes = 0;
  Tactics tactics;

  int64_t getRows() const { return subtiles * arrangement.getRows(); }
};

/// The kernel of `tiling`, with no body yet and attached to nothing.
mlir::OwningOpRef<KernelOp> planKernel(Formula &formula, const Tiling &tiling);

/// What the kernel's plan asks of `formula`. Fails, with an error, on a plan
/// that it cannot have.
mlir::FailureOr<Tiling> readPlan(KernelOp kernel, Formula &formula);

} // namespace raddle::tile

#endif // RADDLE_LIB_TILE_BUILD_TILING_H
