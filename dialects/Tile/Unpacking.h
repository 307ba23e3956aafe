//===- Unpacking.h - How threads take packed values apart -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// What the cost of a `tile.unpack` and its code both follow from.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_TILE_UNPACKING_H
#define RADDLE_TILE_UNPACKING_H

#include "Tile/TileOps.h"

namespace raddle::tile {

class CodePlaces;

/// A way from codes to pairs of 16-bit floats. An integer that is put in the
/// low bits of a fixed float is added to that, with no conversion.
struct Decoder {
  /// Nothing if those `levels`, one for each code, have no short way.
  static std::optional<Decoder> find(llvm::ArrayRef<float> levels,
                                     mlir::Type type);

  /// Whether the high nibble of a byte goes into the carrier unshifted.
  bool leavesNibble(const CodePlaces &places) const;

  /// The bits of each code.
  int64_t width = 0;
  /// If not null, the codes are floats of this type, which the chip converts.
  mlir::Type float8 = nullptr;
  /// If not empty, the integer of 7 bits for each code. Otherwise the integer
  /// is the code, with the bits of `flip` inverted.
  llvm::SmallVector<uint8_t, 16> table;
  int64_t flip = 0;
  /// The fixed float.
  float carrier = 0;
  /// Whether a code's top bit is too much for it, and takes a second one.
  bool splitsCode = false;
  /// What must then be added to give the level.
  float correction = 0;
};

/// Where the codes lie, in bits from the start of the tile before its swizzle.
class CodePlaces {
public:
  explicit CodePlaces(UnpackOp op);

  /// How far the code of `element` is from that of element (0, 0).
  int64_t locate(Point element) const;
  /// The part of a place that is the same in all threads.
  int64_t locateRegister(int64_t reg) const;
  /// Whether each pair of neighbours is one byte.
  bool pairsShareBytes() const { return across.front() == 4; }

  /// Whether such a byte has the second of the pair in its low bits. The places
  /// here are then those of the pair the other way round.
  bool swapsPairs;
  /// The bits of a place that differ between threads.
  int64_t threadBits = 0;
  /// How many bytes a thread reads at once.
  int64_t accessBytes = 4;
  /// The first bit of each such access, in the order of use.
  llvm::SmallVector<int64_t> accesses;

private:
  llvm::SmallVector<int64_t> down, across;
  const RegisterLayout &layout;
  int64_t first;
};

} // namespace raddle::tile

#endif // RADDLE_TILE_UNPACKING_H
