//===- PtxTiles.h - Tiles in NVIDIA's shared memory -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A tile in shared memory maps to its offset in 16-byte chunks, which is what a
// matrix descriptor holds. It is laid out as TMA would write it, on any chip.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_EMIT_COPIES_PTXTILES_H
#define RADDLE_LIB_EMIT_COPIES_PTXTILES_H

#include "Ptx/PtxThreads.h"

namespace raddle::emit {

class PtxTiles final : public Selector, Part<PtxThreads> {
public:
  using Part::Part;

  bool select(mlir::Operation *op) override;

  mlir::Value getAddress(mlir::Value tile);
  mlir::Value swizzle(mlir::Value offset, const SharedLayout &layout);
  mlir::Value getSwizzledAddress(mlir::Value tile, tile::SharedType type,
                                 mlir::Value row, mlir::Value column);
  /// Scrubs every `stride`th chunk, from this thread's `own` on.
  void scrub(tile::LoadOp load, mlir::Value tile, mlir::Value own,
             int64_t stride);
  /// Writes the right factor to its buffer, and returns that tile. `fence` is
  /// what the product needs after the writes.
  mlir::Value stage(pipe::IssueOp op, llvm::StringRef fence = "");
  /// A warp's four registers of a factor: 16 of its rows or columns from
  /// `first` on, by 32 bytes of the sum from term `depth` on. The sum goes down
  /// the rows of a tile that lies `across` it.
  Values readFragment(mlir::Value tile, tile::SharedType type, bool isLeft,
                      bool across, Place first, Place depth);
  /// Writes a warp's 16 rows, from `top` on, out of an accumulator's pairs.
  void storeMatrices(mlir::Value tile, tile::SharedType type, mlir::Value top,
                     llvm::ArrayRef<mlir::Value> pairs);
  mlir::Value getDescriptorAddress(mlir::Value tile);

private:
  Values readWordsAcross(mlir::Value tile, tile::SharedType type, bool isLeft,
                         Place first, Place depth);
  void readBytes(tile::ReadOp op);
  void emit(tile::ReadOp op);
};

} // namespace raddle::emit

#endif // RADDLE_LIB_EMIT_COPIES_PTXTILES_H
