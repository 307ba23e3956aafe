//===- FreeIndices.h - The indices a value depends on -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_ALG_FREEINDICES_H
#define RADDLE_ALG_FREEINDICES_H

#include "mlir/IR/Value.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/SetVector.h"

namespace raddle::alg {

class SweepOp;

/// Results of `alg.index`, in the order in which a value first uses them.
using IndexSet = llvm::SmallSetVector<mlir::Value, 8>;

/// The indices that a reduction or a tensor binds. Other ops have none.
mlir::OperandRange getBoundIndices(mlir::Operation *op);

/// Maps each value to its free indices. Answers are computed on demand and
/// kept, so an instance outlives the creation of ops but not their erasure or
/// a change of their operands.
///
/// A sweep's `%kept` depends on the swept index and on the mask's indices. A
/// state, and the result it becomes, depends on all that any block can bring
/// into it.
class FreeIndices {
public:
  IndexSet get(mlir::Value value);

  bool dependsOn(mlir::Value value, mlir::Value index) {
    return get(value).contains(index);
  }

private:
  IndexSet compute(mlir::Value value);
  void solve(SweepOp sweep);

  llvm::DenseMap<mlir::Value, IndexSet> known;
};

} // namespace raddle::alg

#endif // RADDLE_ALG_FREEINDICES_H
