//===- Layout.h - Where a tile's elements live ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A register layout writes a register, lane or warp number in a mixed radix,
// and each digit moves a fixed step through the tile. This spreads a 2 x 6
// tile over four lanes with three registers each:
//
//   registers = [3 x (0, 2)]               lane  0 1 0 1 0 1
//   lanes     = [2 x (0, 1), 2 x (1, 0)]         2 3 2 3 2 3
//
// Radix-2 digits are the basis of a linear map over GF(2), as a hardware atom
// needs, and other radices give extents such as 176. A digit that does not
// move holds copies.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LAYOUT_LAYOUT_H
#define RADDLE_LAYOUT_LAYOUT_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/SmallVector.h"

#include <array>
#include <cstdint>
#include <optional>

namespace raddle {

/// A row and a column, or a number of each.
using Point = std::array<int64_t, 2>;

struct Digit {
  int64_t radix;
  Point step;

  bool operator==(const Digit &) const = default;
};

/// The digits of one number, least significant first.
using Digits = llvm::SmallVector<Digit, 3>;

int64_t countValues(llvm::ArrayRef<Digit> digits);
Point locate(llvm::ArrayRef<Digit> digits, int64_t number);

struct RegisterLayout {
  Digits registers;
  Digits lanes;
  Digits warps;

  bool operator==(const RegisterLayout &) const = default;

  /// Each of `threads` holds a `patch` of neighbours, `across` of them side by
  /// side, and that pattern repeats up to `columns`.
  static RegisterLayout getBlocked(Point patch, int64_t across, int64_t threads,
                                   int64_t warpLanes, int64_t columns);

  Point getShape() const;
  int64_t getNumRegisters() const { return countValues(registers); }

  /// How many neighbours along `dim` a thread holds.
  int64_t getRun(unsigned dim) const;

  /// Whether different warps hold different columns.
  bool splitsRows() const { return collapse(1).warps != warps; }
  /// Whether every element of the shape has a place, and only one in a thread.
  bool coversShape() const;

  /// The layout left when each thread folds its own elements along `dim`.
  RegisterLayout foldRegisters(unsigned dim) const;

  /// The layout with extent 1 along `dim`; threads that differed hold copies.
  RegisterLayout collapse(unsigned dim) const;

  /// For each register, the register of `narrow` that it is broadcast from or
  /// folded into. Fails if that would move data between threads.
  std::optional<llvm::SmallVector<int64_t>>
  projectRegisters(const RegisterLayout &narrow) const;

  /// The lane masks of a butterfly that combines lanes which differ here and
  /// hold copies in `narrow`.
  llvm::SmallVector<int64_t> getButterfly(const RegisterLayout &narrow) const;
};

llvm::hash_code hash_value(const RegisterLayout &layout);

/// An accumulator that four warps of 32 lanes hold, for wgmma or mma.sync. With
/// 16-bit elements packed in pairs, it is also the layout of a left factor.
struct WarpTile {
  Point shape;
  /// The warps side by side, which divide the columns.
  int64_t warpsAcross = 1;

  /// The squares of `blockSide` that each warp holds, down and across.
  Point getBlocks() const;
  RegisterLayout getLayout() const;
  /// The same rows with so many columns, which the lanes of a row take in turn.
  RegisterLayout getLayoutOfRuns(int64_t runs) const;
  static std::optional<WarpTile> match(const RegisterLayout &layout);

  static constexpr int64_t blockSide = 16, warps = 4;
};

/// A tile that four waves of 64 lanes hold for MFMA. Products are computed
/// transposed, so that a lane has parts of rows: of each 16 rows one, and there
/// every fourth `run` of neighbours.
struct WaveTile {
  Point shape;
  /// The waves side by side. They divide an accumulator's columns, and each
  /// holds all of a factor's.
  int64_t wavesAcross = 1;
  /// An accumulator's run, or the 16 bytes of a factor that is read as such.
  int64_t run = accumulatorRun;

  /// How many times a wave repeats its lanes' pattern, down and across.
  Point getBlocks() const;
  RegisterLayout getLayout() const;
  static std::optional<WaveTile> match(const RegisterLayout &layout);

  static constexpr int64_t accumulatorRun = 4, blockRows = 16, waves = 4,
                           lanesAcross = 4;
};

/// A tile in shared memory: slabs of `swizzle` bytes by `rows`, back to back,
/// in which each row's 16-byte chunks are permuted by the row's number.
struct SharedLayout {
  int64_t rows;
  int64_t rowBytes;
  int64_t swizzle;

  /// The layout with the widest swizzle that divides a row.
  static SharedLayout get(int64_t rows, int64_t rowBytes);

  int64_t getNumSlabs() const { return rowBytes / swizzle; }
  int64_t getSlabBytes() const { return rows * swizzle; }

  /// The offset before the swizzle, which is what descriptors take.
  int64_t getLinearOffset(int64_t row, int64_t byte) const {
    return byte / swizzle * getSlabBytes() + row * swizzle + byte % swizzle;
  }

  /// The swizzle is `offset ^ ((offset >> swizzleShift) & getSwizzleMask())`,
  /// and is its own inverse.
  int64_t getSwizzleMask() const { return swizzle - chunkBytes; }

  static constexpr int64_t swizzleShift = 3;
  static constexpr int64_t chunkBytes = 16;
  static constexpr int64_t alignment = 1024;
  /// Of each box that one copy writes into a tile.
  static constexpr int64_t boxAlignment = 128;
};

} // namespace raddle

#endif // RADDLE_LAYOUT_LAYOUT_H
