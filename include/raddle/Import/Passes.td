//===- Passes.td - The Import stage's passes ---------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_IMPORT_PASSES
#define RADDLE_IMPORT_PASSES

include "mlir/Pass/PassBase.td"

def ImportPass : Pass<"raddle-import", "::mlir::ModuleOp"> {
  let summary = "Turn functions of linalg, tensor, arith and math into formulas";
  let description = [{
    Each public function becomes one formula in the `alg` dialect, and its
    private helpers are inlined and erased. Functions that are formulas already
    are left alone.
  }];
  let options = [
    Option<"keepCasts", "keep-casts", "bool", "false",
           "Round every f16 and bf16 intermediate to its declared type">
  ];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::math::MathDialect",
                           "::raddle::alg::AlgDialect"];
}

#endif // RADDLE_IMPORT_PASSES
