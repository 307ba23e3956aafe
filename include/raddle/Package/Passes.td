//===- Passes.td - Passes that package kernels -------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_PACKAGE_PASSES_TD
#define RADDLE_PACKAGE_PASSES_TD

include "mlir/Pass/PassBase.td"

def AssemblePass : Pass<"raddle-assemble", "mlir::ModuleOp"> {
  let summary = "Turn each kernel into a gpu.binary that holds a cubin and PTX";
  let description = [{
    Takes the functions that name their alternative kernels in `raddle.kernels`.
    The kernels go through LLVM and ptxas side by side, and each becomes a
    `gpu.binary` of its own.
    The binary's kernel metadata keeps the owning `function`, the `launch` plan
    and the `report`, which gains what ptxas said: registers, spills and notes.

    A function that only calls such functions is a plan, and they are its
    stages. It becomes a declaration whose `raddle.plan` lists the stages and
    the workspace, which holds each result of a call that is not returned.
    Arguments whose bytes are given in `raddle.constants` leave the signature
    and join the plan.

    LLVM only tidies: it does not unroll, fuse floating-point operations or
    sink instructions, so the order that the emitter chose reaches ptxas.
  }];
  let dependentDialects = ["mlir::gpu::GPUDialect"];
  let options = [
    Option<"ptxas", "ptxas", "std::string", "",
           "The assembler; by default, the one on PATH or under CUDA_HOME">
  ];
}

def CallRuntimePass : Pass<"raddle-call-runtime", "mlir::ModuleOp"> {
  let summary = "Give each assembled function a body that calls the runtime";
  let description = [{
    Embeds the function's artifact in the module. The new body passes it to
    `libraddle_runtime.so` with the buffers of its tensors, which live on the
    host, and returns the results in new buffers. The signature stays as it is.
  }];
  let dependentDialects = [
    "mlir::arith::ArithDialect", "mlir::bufferization::BufferizationDialect",
    "mlir::LLVM::LLVMDialect", "mlir::memref::MemRefDialect"
  ];
  let options = [
    Option<"device", "device", "std::string", "\"cuda\"",
           "Where calls run: cuda or sim">
  ];
}

#endif // RADDLE_PACKAGE_PASSES_TD
