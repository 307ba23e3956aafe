//===- Bound.h - The least time that a formula takes ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_FORMULA_BOUND_H
#define RADDLE_FORMULA_BOUND_H

#include "Setting.h"

namespace raddle::fuse {

/// In seconds. The longer of the two is the bound.
struct Bound {
  static bool isReported(mlir::func::FuncOp func);
  /// The one in the function's report.
  static Bound read(mlir::func::FuncOp func);
  void report(mlir::func::FuncOp func) const;

  double getSeconds() const { return std::max(memory, products); }

  double memory = 0, products = 0;
};

/// The least bytes of the arguments and results, at the memory's rate.
double boundMemory(mlir::func::FuncOp func, const Setting &setting);
/// The products that masks keep, at the peak rate of their type.
double boundProducts(mlir::func::FuncOp func, const Setting &setting);

} // namespace raddle::fuse

#endif // RADDLE_FORMULA_BOUND_H
