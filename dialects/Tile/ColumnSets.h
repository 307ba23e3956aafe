//===- ColumnSets.h - Flags that a thread holds as bits ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// On NVIDIA's chips, a thread holds `tile.columns`, and what `&` and `|` make
// of those and other flags, as a bit for each of its columns. One instruction
// turns several bits into predicates, so an element pays the same for any
// number of bounds.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_TILE_COLUMNSETS_H
#define RADDLE_TILE_COLUMNSETS_H

#include "Tile/TileOps.h"

namespace raddle::tile {

/// Of every `setStride` columns, a thread holds `setRun` neighbours.
inline constexpr int64_t setRun = 2, setStride = 8;
inline constexpr int64_t setWordBits = 32;

/// Whether a thread holds its columns in that way, and enough of them.
bool hasSetLayout(mlir::Type type);

bool isColumnSet(mlir::Value flags);

/// Whether `op` chooses by a set between two values for each row, and only an
/// extreme is taken of that. Which columns the set has then does not matter.
bool asksWhetherAny(mlir::Operation *op);

} // namespace raddle::tile

#endif // RADDLE_TILE_COLUMNSETS_H
