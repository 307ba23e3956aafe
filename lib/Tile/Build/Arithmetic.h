//===- Arithmetic.h - Lowers each value where it belongs --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_TILE_BUILD_ARITHMETIC_H
#define RADDLE_LIB_TILE_BUILD_ARITHMETIC_H

#include "Part.h"

namespace raddle::tile {

class Arithmetic : Part {
public:
  using Part::Part;

  mlir::Value lower(mlir::Value value, Scope &scope);
  /// The outermost scope that binds all that `value` depends on.
  Scope &findHome(mlir::Value value, Scope &scope);

private:
  mlir::Value lowerOp(mlir::OpResult value, Scope &home);
  mlir::Value lowerSaturating(mlir::arith::TruncFOp cast, Scope &home);
  mlir::Value lowerRescale(mlir::arith::MulFOp product, Scope &home);
  mlir::Value lowerArgument(mlir::BlockArgument argument, Scope &home);
};

} // namespace raddle::tile

#endif // RADDLE_LIB_TILE_BUILD_ARITHMETIC_H
