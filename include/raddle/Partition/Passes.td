//===- Passes.td - The passes that partition ---------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_PARTITION_PASSES
#define RADDLE_PARTITION_PASSES

include "raddle/PassBase.td"

def FormRegions : CostedPass<"alg-form-regions"> {
  let summary = "Divide a program into regions, each of which is fused as a formula";
  let description = [{
    A region is tried by running the pipeline on it, and ranking the tilings of
    the stages that this leaves.
  }];
  let options = !listconcat(CostOptions, [
    Option<"choice", "regions", "std::string", "\"best\"",
           "Which to take: best, unfused or whole">,
    ListOption<"pipelines", "pipeline", "::mlir::OpPassManager",
               "The passes that fuse a region, as builtin.module(...)">
  ]);
}

def PickRuns : CostedPass<"alg-pick-runs"> {
  let summary = "Take the one term of a sum over runs that follow each other";
}

def AssignIndices : FormulaPass<"alg-assign-indices"> {
  let summary = "Give each loop of each stage an index of its own";
}

def ChooseStages : CostedPass<"alg-choose-stages"> {
  let summary = "Cut a formula into kernels, where storing a value pays";
}

def ChooseChunks : CostedPass<"alg-choose-chunks"> {
  let summary = "Store a large value a chunk at a time, where several kernels read it";
}

def AddUnordered : CostedPass<"alg-add-unordered"> {
  let summary = "Use atomic adds where they save a sweep, or a search for each term's place";
}

def ChooseSplits : CostedPass<"alg-choose-splits"> {
  let summary = "Mark the sweeps that are worth spreading over more blocks";
}

def WidenTotals : FormulaPass<"alg-widen-totals"> {
  let summary = "Add the stored parts of a long sum in f64";
}

def SummarizeMasks : CostedPass<"alg-summarize-masks"> {
  let summary = "Store the least and greatest of each run of the data that a mask reads";
}

def PlaceResults : FormulaPass<"alg-place-results"> {
  let summary = "Have a stage over the digits of a result's axes write that result";
}

def OutlineStages : FormulaPass<"alg-outline-stages", "::mlir::ModuleOp"> {
  let summary = "Turn a function of several stages into a plan of calls";
}

def InlinePlans : FormulaPass<"alg-inline-plans", "::mlir::ModuleOp"> {
  let summary = "Make a plan that calls regions call their stages";
}

def PlaceUpdates : FormulaPass<"alg-place-updates", "::mlir::ModuleOp"> {
  let summary = "Have a plan's stages store its updates, and its results that are in place";
}

#endif // RADDLE_PARTITION_PASSES
