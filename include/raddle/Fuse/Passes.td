//===- Passes.td - The Fuse stage's passes -----------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_FUSE_PASSES
#define RADDLE_FUSE_PASSES

include "mlir/Pass/PassBase.td"

class FusePass<string flag> : Pass<flag, "::mlir::func::FuncOp"> {
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::math::MathDialect",
                           "::raddle::alg::AlgDialect"];
}

def InlineTensors : FusePass<"alg-inline-tensors"> {
  let summary = "Check a formula, and replace reads of its own tensors";
}

def Simplify : FusePass<"alg-simplify"> {
  let summary = "Reduce the ways in which a formula can be spelled";
}

def LiftMasks : FusePass<"alg-lift-masks"> {
  let summary = "Turn the selects that remove terms into masks";
}

def LowerWholeReductions : FusePass<"alg-lower-whole-reductions"> {
  let summary = "Give the reductions that no sweep will hold their final form";
}

def FoldScales : FusePass<"alg-fold-scales"> {
  let summary = "Move constant scales out of maxima and minima, and merge them";
}

def FormSweeps : FusePass<"alg-form-sweeps"> {
  let summary = "Fuse dependent reductions into single passes over their index";
}

def FormFma : FusePass<"alg-form-fma"> {
  let summary = "Fuse the scale of a matrix product with the term added to it";
}

#endif // RADDLE_FUSE_PASSES
