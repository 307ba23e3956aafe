//===- Attributes.h - The attributes that the dialect declares --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_TILE_ATTRIBUTES_H
#define RADDLE_TILE_ATTRIBUTES_H

#include "llvm/ADT/StringRef.h"

namespace raddle::tile {

/// On a `math.exp2` of a tile: of each 8 elements, how many are computed by a
/// polynomial.
inline constexpr llvm::StringLiteral polynomialAttr = "tile.polynomial";

/// On an `arith.truncf` to bf16 that has no instruction: its operand is an
/// exponential, or 0 in its place.
inline constexpr llvm::StringLiteral ofPowerAttr = "tile.of_power";
/// On an `scf.for` that takes the steps of a recurrence.
inline constexpr llvm::StringLiteral stepsAttr = "tile.steps";
/// On an op that is repeated, since to hold the first result would take
/// registers. It numbers the copies.
inline constexpr llvm::StringLiteral anewAttr = "tile.anew";

/// The attribute of a loop that holds its trips at the typical sizes.
inline constexpr llvm::StringLiteral typicalTripsAttr = "tile.typical_trips";
/// The attribute of a kernel that holds its tiles along the rows and the
/// columns.
inline constexpr llvm::StringLiteral typicalTilesAttr = "tile.typical_tiles";
/// The attribute of a pipelined loop that holds how many of its trips then test
/// more than its bounds.
inline constexpr llvm::StringLiteral typicalMaskedAttr = "tile.typical_masked";
/// The attribute of a load that holds how much of its tile is then in range.
inline constexpr llvm::StringLiteral typicalShareAttr = "tile.typical_share";
/// The attribute of a store that holds the length of its result's last axis.
inline constexpr llvm::StringLiteral typicalRowAttr = "tile.typical_row";

/// The attribute of a load that holds the most elements that all blocks then
/// read.
inline constexpr llvm::StringLiteral typicalElementsAttr =
    "tile.typical_elements";

/// On a function: the registers that its kernels are to leave unused.
inline constexpr llvm::StringLiteral spareRegistersAttr =
    "tile.spare_registers";

} // namespace raddle::tile

#endif // RADDLE_TILE_ATTRIBUTES_H
