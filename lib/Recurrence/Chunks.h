//===- Chunks.h - Steps taken many at a time --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_RECURRENCE_CHUNKS_H
#define RADDLE_LIB_RECURRENCE_CHUNKS_H

#include "Recurrence.h"

namespace raddle::fuse {

/// The positions of a recurrence, in runs of one length.
class Chunks {
public:
  Chunks(Expander &b, const Recurrence &steps, int64_t length,
         const llvm::Twine &name = "chunk");

  /// An index for the positions within a chunk.
  mlir::Value addMember(const llvm::Twine &suffix, bool isWhole = true);
  mlir::Value getPosition(mlir::Value member);
  /// Whether the position is before the end.
  mlir::Value exists(mlir::Value member);
  /// A value that needs no state, at a position of the chunk.
  mlir::Value at(mlir::Value value, mlir::Value member);
  /// The same, but `otherwise` past the end.
  mlir::Value at(mlir::Value value, mlir::Value member, mlir::Value otherwise);
  /// Whether the step at one member comes before that at another.
  mlir::Value precedes(mlir::Value first, mlir::Value second);
  /// Whether `member` is in the later of two neighbouring blocks of `size`.
  mlir::Value isInLaterHalf(mlir::Value member, int64_t size);
  /// Whether it is, and `earlier` is in the other.
  mlir::Value follows(mlir::Value member, mlir::Value earlier, int64_t size);

  /// A recurrence over the chunks, with one state like the first of the steps.
  Recurrence start();
  /// `output` at each `member` of a chunk. `map` must have the position in it.
  Recurrence::Output spread(Recurrence::Output output, mlir::Value member,
                            Mapper &map);
  /// An output that is final or has a period, for the state of `chunked`.
  Recurrence::Output keepState(Recurrence::Output output,
                               const Recurrence &chunked);
  /// Whether every output's period is made of whole chunks.
  bool fitsPeriods() const;

  Expander &b;
  const Recurrence &steps;
  const int64_t length;
  /// The index that counts the chunks.
  const mlir::Value number;
};

/// A recurrence over chunks, and its stand-in where it may have failed.
struct Chunked {
  Recurrence fast;
  /// The state that is then not finite at the end.
  std::optional<size_t> suspect;
  /// Null, or an axis of the state that its products have along their columns.
  mlir::Value columns = nullptr;
};

} // namespace raddle::fuse

#endif // RADDLE_LIB_RECURRENCE_CHUNKS_H
