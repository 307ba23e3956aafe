//===- Steps.h - The loop of a recurrence -----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_TILE_BUILD_STEPS_H
#define RADDLE_LIB_TILE_BUILD_STEPS_H

#include "Part.h"

namespace raddle::tile {

/// Builds the kernel of a stage that carries states in registers.
class Steps : Part {
public:
  using Part::Part;

  void run();
  mlir::Value lowerPrefix(mlir::OpResult value, Scope &home);

private:
  /// One `alg.steps`, with the results that it writes.
  struct Pass {
    alg::StepsOp op;
    /// By their places among the formula's; null for those that it leaves.
    llvm::SmallVector<alg::TensorOp> results;
  };

  void bindWholeIndices();
  double estimateSteps(alg::StepsOp op);
  void runPass(const Pass &pass, Scopes homes);
  Values runSerially(const Pass &pass, Scopes homes, Range range,
                     Values states);
  Values runPipelined(const Pass &pass, Scopes homes, Range range,
                      const Values &states);
  Values takeStep(const Pass &pass, Scopes homes, TileBuilder &b,
                  mlir::Value position, mlir::ValueRange states);
  void store(const Pass &pass, bool inStep, Scope &scope);
};

} // namespace raddle::tile

#endif // RADDLE_LIB_TILE_BUILD_STEPS_H
