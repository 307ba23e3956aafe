//===- States.h - The states of scans ---------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_FORMULA_STATES_H
#define RADDLE_FORMULA_STATES_H

#include "Formula/Formula.h"

namespace raddle::fuse {

/// The scan that binds `state`, or null.
alg::ScanOp findScan(alg::StateOp state);

/// `roots`, and all values of their function that are computed from them. A
/// scan's results do not count as computed from its states.
llvm::DenseSet<mlir::Value> findDependents(mlir::func::FuncOp func,
                                           mlir::ValueRange roots);

/// The condition of a step that leaves `state` as it is otherwise, or null.
mlir::Value findWhere(alg::ScanOp scan, size_t state);

} // namespace raddle::fuse

#endif // RADDLE_FORMULA_STATES_H
