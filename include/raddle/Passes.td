//===- Passes.td - Passes that run other passes ------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_PASSES_TD
#define RADDLE_PASSES_TD

include "mlir/Pass/PassBase.td"

// A list, since MLIR cannot parse a single option of this type.
def PipelineOption : ListOption<"pipelines", "pipeline", "::mlir::OpPassManager",
                                "The passes to run, as builtin.module(...)">;

def OffloadPass : Pass<"raddle-offload", "::mlir::ModuleOp"> {
  let summary = "Run a pipeline on the functions marked raddle.offload alone";
  let description = [{
    Moves those functions to a module of their own, runs the pipeline there, and
    moves what it leaves back. So the pipeline never sees the host's code.
  }];
  let options = [PipelineOption];
}

def RetryOnSpillPass : Pass<"raddle-retry-on-spill", "::mlir::ModuleOp"> {
  let summary = "Run the back end again if the assembler spills";
  let description = [{
    The pipeline ends in `raddle-assemble`. While a function's first kernel
    spills and its loop is short of registers, runs it again on that function
    with fewer registers. An attempt that spills less is kept, unless it is
    slower than the spills could have made the other.
  }];
  let options = [
    PipelineOption,
    Option<"retries", "retries", "unsigned", "2", "The most further attempts">
  ];
}

#endif // RADDLE_PASSES_TD
