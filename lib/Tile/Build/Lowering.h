//===- Lowering.h - Builds the kernel for one tiling ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Values are lowered on demand, once for each sub-tile. An index is bound to a
// scalar, to the rows of a tile or to its columns, and a value's shape follows
// from the bindings of its free indices.
//
// A reduction binds its index to columns if nothing else in its term lies along
// columns, and otherwise visits one position at a time. So every formula has a
// kernel under every tiling, and cost alone tells the good ones from the bad.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_TILE_BUILD_LOWERING_H
#define RADDLE_LIB_TILE_BUILD_LOWERING_H

#include "Tiling.h"
#include "raddle/Machine/Machine.h"

namespace raddle::tile {

class Arithmetic;
class Columns;
class Frames;
class GlobalMemory;
class Grid;
class Loads;
class Loops;
class PackedFactors;
class Positions;
class Products;
class Ranges;
class Redo;
class Reductions;
class Steps;
class Stores;
class Surveys;
class Tables;
class UnorderedAdds;

class Lowering {
public:
  Lowering(Formula &formula, const Tiling &tiling, const Machine &machine);
  ~Lowering();

  /// Fills in the body of a planned kernel.
  void build(KernelOp planned);
  /// The same without the code that runs seldom, which is enough to estimate.
  void sketch(KernelOp planned) {
    isSketch = true;
    build(planned);
  }
  /// The tiling, with the loops and their block as `build` found them.
  const Tiling &getTiling() const { return tiling; }
  /// After `build`: false if this tiling cannot write the results.
  bool isComplete() const {
    return canStore && (hasAdded || (!formula.added && !formula.scattered));
  }

  template <typename Kind>
  Kind &get() const {
    return *std::get<std::unique_ptr<Kind>>(parts);
  }

  // What its parts share.
  Formula &formula;
  const Machine &machine;
  Tiling tiling;
  TileBuilder builder;
  KernelOp kernel;
  /// The pipelined loop that is being built, and its reduction. Outside any,
  /// null and the tiling's own.
  LoopOp loop;
  mlir::Operation *pipelined = tiling.loop;
  llvm::SetVector<mlir::Attribute> declined;
  /// The buffers in which factors are staged.
  int64_t numStaged = 0;
  bool canStore = true, hasAdded = false, isSketch = false;

private:
  template <typename... Kinds>
  using Owned = std::tuple<std::unique_ptr<Kinds>...>;
  Owned<Arithmetic, Columns, Frames, GlobalMemory, Grid, Loads, Loops,
        PackedFactors, Positions, Products, Ranges, Redo, Reductions, Steps,
        Stores, Surveys, Tables, UnorderedAdds>
      parts;
};

} // namespace raddle::tile

#endif // RADDLE_LIB_TILE_BUILD_LOWERING_H
