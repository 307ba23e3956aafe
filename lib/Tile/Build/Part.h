//===- Part.h - One concern of a lowering -----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_TILE_BUILD_PART_H
#define RADDLE_LIB_TILE_BUILD_PART_H

#include "Lowering.h"
#include "Scope.h"

namespace raddle::tile {

/// Positions are 32-bit in TMA, and a padded loop runs a little past the end.
constexpr int64_t maxTiledSize = int64_t{1} << 30;

using Values = llvm::SmallVector<mlir::Value>;
using Scopes = llvm::MutableArrayRef<Scope>;

/// Each part keeps its own state, and reaches another by `get`.
class Part {
public:
  explicit Part(Lowering &lowering)
      : lowering(lowering), formula(lowering.formula),
        machine(lowering.machine), target(*machine.target),
        tiling(lowering.tiling), builder(lowering.builder),
        kernel(lowering.kernel), loop(lowering.loop) {}

protected:
  template <typename Other>
  Other &get() const {
    return lowering.get<Other>();
  }

  mlir::Value lower(mlir::Value value, Scope &scope);
  Scope &findHome(mlir::Value value, Scope &scope);
  /// Runs `build` in a scope under `home` that has another arrangement.
  static mlir::Value lowerApart(Arrangement arrangement, Scope &home,
                                llvm::function_ref<mlir::Value(Scope &)> build);
  static mlir::Value getSize(mlir::Value index, TileBuilder &b);
  Point getShapeIn(mlir::Value value, Scope &scope);
  /// The free index of `value` that lies along `dim`, or null.
  mlir::Value findIndexAlong(unsigned dim, mlir::Value value, Scope &scope);
  /// Notes in the report why what stands at `loc` takes a slower way.
  void decline(mlir::Location loc, const llvm::Twine &what,
               const llvm::Twine &why);
  void requireNarrow(mlir::Value index);

  Lowering &lowering;
  Formula &formula;
  const Machine &machine;
  const Architecture &target;
  Tiling &tiling;
  TileBuilder &builder;
  KernelOp &kernel;
  LoopOp &loop;
};

} // namespace raddle::tile

#endif // RADDLE_LIB_TILE_BUILD_PART_H
