//===- Positions.h - Cheaper arithmetic on indices --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_TILE_BUILD_POSITIONS_H
#define RADDLE_LIB_TILE_BUILD_POSITIONS_H

#include "Part.h"

namespace raddle::tile {

class Positions : Part {
public:
  using Part::Part;

  mlir::Value lowerConversion(mlir::arith::SIToFPOp convert, Scope &home);
  mlir::Value lowerComparison(mlir::arith::CmpIOp compare, Scope &home);
  mlir::Value lowerQuotient(mlir::arith::FloorDivSIOp quotient, Scope &home);

  mlir::Value lowerLowBits(mlir::arith::AndIOp mask, Scope &home);

private:
  bool fitNarrow(mlir::ValueRange values);
  bool isWhole(mlir::Value value, Scope &scope);
  mlir::Value lowerNarrow(mlir::Value value, Scope &scope, int depth = 0);
};

} // namespace raddle::tile

#endif // RADDLE_LIB_TILE_BUILD_POSITIONS_H
