//===- CountingSort.h - A stable sort, as formulas --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// What is sorted is an *entry*: a key of up to 32 bits above the position that
// it came from. So entries differ, and their order is the stable order of the
// keys.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_EXPAND_COUNTINGSORT_H
#define RADDLE_LIB_EXPAND_COUNTINGSORT_H

#include "Expansion.h"

namespace raddle::fuse {

inline constexpr int64_t kPositionBits = 31;
/// From `kNoEntry` on, numbers stand for none, and come after all entries.
inline constexpr int64_t kSpareEntries = 1 << 16,
                         kNoEntry = INT64_MAX - kSpareEntries;
inline constexpr int64_t kMostEntries =
    (int64_t{1} << kPositionBits) - kSpareEntries - 1;

mlir::Value makeEntry(ScalarBuilder &b, mlir::Value key, mlir::Value position);
mlir::Value getKey(ScalarBuilder &b, mlir::Value entry);
mlir::Value getPosition(ScalarBuilder &b, mlir::Value entry);

/// A tensor with a line of entries for each position of the `batch` indices.
struct Lines {
  /// Of `entry` along `index`.
  static Lines of(Expander &b, mlir::Value entry, mlir::ValueRange batch,
                  mlir::Value index);

  llvm::SmallVector<mlir::Value> locate(mlir::ValueRange last) const;
  mlir::Value at(Expander &b, mlir::Value place) const {
    return b.read(tensor, locate(place));
  }
  mlir::Attribute getLength() const;
  /// New lines of that `length`, with an `entry` at its `place` for each
  /// position `over` some indices.
  Lines scatter(Expander &b, mlir::Value entry, mlir::Value place,
                mlir::ValueRange over, mlir::Attribute length,
                mlir::Value mask = {}) const;

  mlir::Value tensor;
  llvm::SmallVector<mlir::Value> batch;
};

/// How many of its line's entries are less than the one at `index`.
mlir::Value findRank(Expander &b, const Lines &entries, mlir::Value index);

/// The first `length` entries, in the stable order of digits under `radix`.
Lines distribute(Expander &b, const Lines &entries,
                 llvm::function_ref<mlir::Value(mlir::Value)> getDigit,
                 mlir::Attribute radix, mlir::Attribute length);

/// The entries in the stable order of their keys, which are at most `largest`.
Lines sortByKeys(Expander &b, Lines entries, mlir::Attribute largest);

/// The cycles of that for so many lines of entries.
double estimateSort(double lines, double entries, double largest,
                    const Machine &machine);

} // namespace raddle::fuse

#endif // RADDLE_LIB_EXPAND_COUNTINGSORT_H
