//===- Passes.td - The passes of the Specialize stage ------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_SPECIALIZE_PASSES_TD
#define RADDLE_SPECIALIZE_PASSES_TD

include "mlir/Pass/PassBase.td"

def SpecializePass : Pass<"raddle-specialize", "::mlir::ModuleOp"> {
  let summary = "Turn a scheduled kernel into one program for each role";
  let description = [{
    Each role runs its steps in the solved order, as a prologue, steady loops and
    an epilogue. Masks are left out of the loop over interior trips. Loads become
    rings, and roles that alternate on the tensor cores take turns.

    Assumes a legal schedule, which `-raddle-check-schedule` shows.
  }];
  let dependentDialects = ["::raddle::pipe::PipeDialect",
                           "::mlir::arith::ArithDialect",
                           "::mlir::scf::SCFDialect"];
}

def MergeRolesPass : Pass<"raddle-merge-roles", "::raddle::tile::KernelOp"> {
  let summary = "Give wide roles that do the same to different rows one program";
  let description = [{
    A copy for each role overflows the instruction caches. Roles are merged if
    they differ only in scalars, in the rows that they take of a tile, and in
    their turns. Each member then selects its own.
  }];
  let dependentDialects = ["::raddle::pipe::PipeDialect",
                           "::mlir::arith::ArithDialect"];
}

#endif // RADDLE_SPECIALIZE_PASSES_TD
