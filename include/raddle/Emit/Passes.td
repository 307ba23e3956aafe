//===- Passes.td - The passes of the Emit stage ------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_EMIT_PASSES_TD
#define RADDLE_EMIT_PASSES_TD

include "mlir/Pass/PassBase.td"

def EmitKernelsPass : Pass<"raddle-emit-kernels", "::mlir::ModuleOp"> {
  let summary = "Turn specialized kernels into per-thread code for their targets";
  let description = [{
    Each tile becomes the registers of one thread, each ring a piece of shared
    memory with its barriers, and each role a branch on the warp's number. Scalar
    arithmetic and control flow stay in `arith`, `math` and `scf`.

    The kernel's `raddle.launch` says how to build its parameters and its grid.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::gpu::GPUDialect",
                           "::mlir::LLVM::LLVMDialect",
                           "::mlir::NVVM::NVVMDialect",
                           "::mlir::ROCDL::ROCDLDialect",
                           "::mlir::scf::SCFDialect"];
}

def ExpandMathPass : Pass<"raddle-expand-math"> {
  let summary = "Replace functions that LLVM would call a library for";
  let description = [{
    A call would make ptxas serialise every product. docs/code-generation.md
    gives the accuracy of each replacement.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::LLVM::LLVMDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::scf::SCFDialect"];
}

def LowerControlFlowPass : Pass<"raddle-lower-control-flow"> {
  let summary = "Turn `scf` into branches, from the end of each block";
  let description = [{
    The upstream pass starts at the top, and moves the rest of the block for each
    branch. That takes quadratic time and memory in an unrolled tile.
  }];
  let dependentDialects = ["::mlir::cf::ControlFlowDialect"];
}

def VersionLoopsPass : Pass<"raddle-version-loops", "::raddle::tile::KernelOp"> {
  let summary = "Leave the masks out of serial trips whose columns all exist";
  let description = [{
    In a kernel with no product, an innermost loop gets a second body for the
    trips on which each `tile.columns` with one end for all rows is true throughout.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::scf::SCFDialect"];
}

def OrderArithmeticPass : Pass<"raddle-order-arithmetic"> {
  let summary = "Finish one element's arithmetic before starting the next";
  let description = [{
    Emission goes operation by operation, which would hold every intermediate
    tile whole. Nothing moves past an operation that has effects.
  }];
}

#endif // RADDLE_EMIT_PASSES_TD
