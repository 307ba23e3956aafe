//===- Fill.h - A finite stand-in for a removed score -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_FUSE_FILL_H
#define RADDLE_FUSE_FILL_H

#include "Formula/Formula.h"

namespace raddle::fuse {

/// `select(c, x, F)` under a softmax, where F is finite. Wherever the weight of
/// F comes out as 0, an infinite F would give the same, and that is a mask.
class Fill {
public:
  static std::optional<Fill> match(mlir::arith::SelectOp select,
                                   alg::FreeIndices &free);

  /// Whether `value` is computed from the filled scores.
  bool reaches(mlir::Value value) const { return reached.contains(value); }
  /// Whether the weight of the fill is not 0.
  mlir::Value buildTest(ScalarBuilder &b) const;
  /// Makes the fill infinite.
  void remove();

  alg::ReduceOp maximum;

private:
  mlir::arith::SelectOp select;
  mlir::OpOperand *fill = nullptr;
  mlir::Value weight;
  llvm::SetVector<mlir::Value> reached;
};

} // namespace raddle::fuse

#endif // RADDLE_FUSE_FILL_H
