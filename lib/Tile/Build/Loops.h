//===- Loops.h - The loops over a reduction's index -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_TILE_BUILD_LOOPS_H
#define RADDLE_LIB_TILE_BUILD_LOOPS_H

#include "Part.h"

namespace raddle::tile {

class Loops : Part {
public:
  using Part::Part;

  using Inits = llvm::function_ref<Values(Scope &)>;
  using Body = llvm::function_ref<Values(Scope &, mlir::ValueRange)>;
  using LoopBody =
      llvm::function_ref<Values(Scopes, mlir::Value, mlir::ValueRange)>;
  void fold(mlir::Operation *reduction, Scope &home, Inits inits, Body body);
  Values repeat(Scopes homes, Range range, int64_t step, double typicalTrips,
                mlir::ValueRange inits, LoopBody body);
  double estimateTrips(mlir::Operation *reduction, int64_t extent,
                       Scope &scope);

private:
  /// Where a pipelined loop starts, its trips, and those that need no mask.
  struct Span {
    mlir::Value first, trips, interiorBegin, interiorEnd;
  };
  Span findSpan(mlir::Operation *reduction, int64_t extent, int64_t alignment,
                Scope &home);
  bool isPipelinedToo(mlir::Operation *reduction, Scope &home);
  int64_t getGrain(mlir::Operation *reduction) const;
  bool canTile(mlir::Operation *reduction, Scope &home);
  bool canSpan(mlir::Operation *reduction, Scope &home);
  void foldWhole(mlir::Operation *reduction, Scope &home, Inits inits,
                 Body body);
  void foldSerially(mlir::Operation *reduction, Scope &home, bool tiled,
                    Inits inits, Body body);
  void foldPipelined(mlir::Operation *reduction, Scopes homes, bool tiled,
                     Inits inits, Body body);

  llvm::SmallPtrSet<mlir::Operation *, 2> pipelined;
};

} // namespace raddle::tile

#endif // RADDLE_LIB_TILE_BUILD_LOOPS_H
