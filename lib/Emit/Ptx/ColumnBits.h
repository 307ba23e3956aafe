//===- ColumnBits.h - Sets of columns as words ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_EMIT_PTX_COLUMNBITS_H
#define RADDLE_LIB_EMIT_PTX_COLUMNBITS_H

#include "PtxThreads.h"

namespace raddle::emit {

/// Emits the flags that Tile/ColumnSets.h describes.
class ColumnBits final : public Selector, Part<PtxThreads> {
public:
  using Part::Part;

  bool select(mlir::Operation *op) override;

private:
  /// The words of each of a thread's rows.
  using Rows = llvm::SmallVector<Values, 2>;

  Values getBitsBefore(mlir::Value end, mlir::Type type);
  Rows makeRows(tile::ColumnsOp op);
  Rows getRows(mlir::Value flags);
  Rows combineRows(mlir::Operation *op);
  void chooseByAny(mlir::Operation *op);

  llvm::DenseMap<mlir::Value, Rows> sets;
};

} // namespace raddle::emit

#endif // RADDLE_LIB_EMIT_PTX_COLUMNBITS_H
