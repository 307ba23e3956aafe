//===- Tables.h - A row of values in shared memory --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_EMIT_COPIES_TABLES_H
#define RADDLE_LIB_EMIT_COPIES_TABLES_H

#include "PtxTiles.h"
#include "Sync/MBarriers.h"

namespace raddle::emit {

class Tables final : public Selector, Part<PtxThreads> {
public:
  Tables(PtxThreads &threads, PtxTiles &shared, MBarriers &barriers)
      : Part(threads), shared(shared), barriers(barriers) {}

  bool select(mlir::Operation *op) override;

private:
  void tabulate(llvm::ArrayRef<tile::TabulateOp> tables,
                mlir::ValueRange tiles);
  void lookUpDiagonals(tile::LookUpOp op);
  void emit(tile::LookUpOp op);

  PtxTiles &shared;
  MBarriers &barriers;
};

} // namespace raddle::emit

#endif // RADDLE_LIB_EMIT_COPIES_TABLES_H
