//===- Ranges.h - What masks keep -------------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_TILE_BUILD_RANGES_H
#define RADDLE_LIB_TILE_BUILD_RANGES_H

#include "Analysis/Masks.h"
#include "Part.h"

namespace raddle::tile {

class Ranges : Part {
public:
  using Part::Part;

  const MaskParts &getMaskParts(mlir::Operation *reduction);
  std::pair<Range, Range> getKeptRangesOfTile(mlir::Operation *reduction,
                                              Scope &scope);
  std::pair<Range, Range> getRangesWithinLimits(mlir::Operation *reduction,
                                                Scope &scope);
  mlir::Value mayKeepSomeRow(alg::SweepOp sweep, Scope &scope);
  double estimateNeededShare(alg::SweepOp sweep);
  void reportSkips(mlir::Operation *reduction, Scope &scope, bool tiled,
                   int64_t extent);
  mlir::Value lowerKept(Scope &scope);
  mlir::Value selectKept(mlir::Value value, mlir::Value otherwise,
                         Scope &scope);
  mlir::Value lowerKeptSelect(mlir::arith::SelectOp select, Scope &scope);
  mlir::Value isBefore(mlir::Value end, const Binding &columns, TileBuilder &b);
  mlir::Value isInRange(mlir::Value index, Scope &scope);
  mlir::Value mayHoldUnkept(Scope &scope, bool endsInZeros);
  mlir::Value isKeptBySomeRow(mlir::Value position, mlir::Value suspect,
                              Scope &scope, TileBuilder &b);

private:
  Range getRange(llvm::ArrayRef<Limit> limits, mlir::Value index, Scope &scope);
  Range getKeptRangeOfRow(mlir::Operation *reduction, mlir::Value row,
                          Scope &scope);

  llvm::DenseMap<mlir::Operation *, std::unique_ptr<MaskParts>> masks;
  llvm::DenseMap<std::pair<mlir::Operation *, mlir::Block *>,
                 std::pair<Range, Range>>
      keptRanges;
};

} // namespace raddle::tile

#endif // RADDLE_LIB_TILE_BUILD_RANGES_H
