//===- PackedFactors.h - Factors that threads unpack ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_TILE_BUILD_PACKEDFACTORS_H
#define RADDLE_LIB_TILE_BUILD_PACKEDFACTORS_H

#include "Analysis/Packing.h"
#include "Part.h"

namespace raddle::tile {

/// Copies the codes of a packed tensor to shared memory as they are, for a
/// `tile.unpack` to decode two at a time.
class PackedFactors : Part {
public:
  using Part::Part;

  /// Returns null unless the operand of `cast` has a `Packing` that suits the
  /// tile.
  mlir::Value lowerPacked(mlir::arith::TruncFOp cast, Scope &home);

private:
  using Fold = mlir::Value (PackedFactors::*)(const Packing::Terms &, Scope &);

  mlir::Value unpack(mlir::Value value, mlir::Type element, Scope &home);
  mlir::Value load(const Packing &packing, mlir::Value row, mlir::Value column,
                   Scope &home);
  mlir::Value lowerTable(const Packing &packing, mlir::Value row,
                         mlir::Value column, Scope &home);
  mlir::Value lowerRuns(const Packing &packing, const Packing::Terms &terms,
                        Fold fold, mlir::Value column, Scope &home);
  mlir::Value lowerSum(const Packing::Terms &terms, Scope &own);
  mlir::Value lowerProduct(const Packing::Terms &terms, Scope &own);
};

} // namespace raddle::tile

#endif // RADDLE_LIB_TILE_BUILD_PACKEDFACTORS_H
