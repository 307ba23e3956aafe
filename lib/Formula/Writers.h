//===- Writers.h - Who writes each element of an update ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_FORMULA_WRITERS_H
#define RADDLE_LIB_FORMULA_WRITERS_H

#include "ProgramBuilder.h"

namespace raddle::fuse {

/// A *slice* is an axis whose subscript is an index that nothing else of the
/// update's place depends on. The other subscripts are its *keys*, and only the
/// other indices can make writers meet.
class Writers {
public:
  Writers(alg::UpdateOp update, alg::FreeIndices &free);

  bool isSlice(size_t axis) const { return slices.test(axis); }
  /// Whether no two meet, by a promise or by a proof.
  bool areUnique() const;
  /// Whether a writer is in range and kept.
  mlir::Value isKept(ProgramBuilder &b) const;

  /// For each key, the number of its last writer, or -1. Unless `isWhole`, the
  /// keys that have no writer hold anything.
  mlir::Value elect(ProgramBuilder &b, bool isWhole) const;
  /// Whether a writer is the one that such an `election` names.
  mlir::Value wins(ProgramBuilder &b, mlir::Value election) const;
  /// Whether the element at `axes` has a writer, by a whole election.
  mlir::Value reach(ProgramBuilder &b, mlir::Value election,
                    mlir::ValueRange axes) const;

  /// The updated tensor, as a formula that looks for each element's writers.
  mlir::Value buildAsReduction(ProgramBuilder &b) const;
  /// What an update that is no `set` reduces by, and a writer's term in that.
  alg::ReduceKind getReduction() const;
  mlir::Value getTerm(ProgramBuilder &b) const;

  /// The indices that are no slice's.
  llvm::SmallVector<mlir::Value> rivals;
  llvm::SmallVector<mlir::Value> keys;
  llvm::SmallVector<mlir::Attribute> keySizes;

private:
  mutable alg::UpdateOp update;
  alg::FreeIndices &free;
  mlir::ArrayAttr shape;
  llvm::BitVector slices;
};

} // namespace raddle::fuse

#endif // RADDLE_LIB_FORMULA_WRITERS_H
