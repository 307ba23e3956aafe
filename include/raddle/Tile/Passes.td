//===- Passes.td - The passes of the Tile stage ------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_TILE_PASSES_TD
#define RADDLE_TILE_PASSES_TD

include "raddle/PassBase.td"

def PlanTilesPass : Pass<"raddle-plan-tiles", "::mlir::ModuleOp"> {
  let summary = "Find the most promising kernels of each fused function";
  let description = [{
    Tries each way to give result indices to a tile's rows and columns, then each
    tile shape, and ranks those that fit by an analytic model. The best become
    alternative `tile.kernel`s, each with a `#tile.plan` and no body.
  }];
  let options = !listconcat(MachineOptions, [
    ListOption<"typical", "typical", "std::string",
               "Typical run-time sizes and scalars, as NAME=VALUE">,
    Option<"tuningFile", "tuning", "std::string", "",
           "A tuning file, whose tilings are taken">,
    ListOption<"tilings", "tiling", "std::string",
               "The tiling of each stage in turn, as the report names it, or -">,
    Option<"candidates", "candidates", "unsigned", "8",
           "How many alternatives to keep">,
    Option<"printCandidates", "print-candidates", "bool", "false",
           "Print each tiling and its prediction to standard error">
  ]);
  let dependentDialects = ["::raddle::tile::TileDialect",
                           "::mlir::arith::ArithDialect",
                           "::mlir::scf::SCFDialect"];
}

def AddCopiersPass : Pass<"raddle-add-copiers", "::mlir::ModuleOp"> {
  let summary = "Plan kernels that make aligned copies of views at launch";
  let description = [{
    Finds the arguments whose copy is predicted to take much less time than a
    stage's fallback would lose. Each gets `raddle.copied_by`, which names a
    function that returns any tensor of its element type. That function has one
    planned kernel, which takes any view.
  }];
  let options = MachineOptions;
}

def BuildTilesPass : Pass<"raddle-build-tiles", "::mlir::ModuleOp"> {
  let summary = "Give each planned kernel its body";
  let description = [{
    Lowers the kernel's function to tiles as its `#tile.plan` says, and drops the
    plan. The function becomes a declaration.
  }];
  let options = MachineOptions;
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
                           "::mlir::scf::SCFDialect"];
}

def MergeLoadsPass : Pass<"raddle-merge-loads", "::raddle::tile::KernelOp"> {
  let summary = "Copy a tile once, though it is read under two sets of indices";
}

def NarrowSumsPass : Pass<"raddle-narrow-sums", "::raddle::tile::KernelOp"> {
  let summary = "Keep the loop's sums of products of bytes in 32 bits";
  let description = [{
    The product then adds to the total in place. The launch must check that the
    loop's `extent` is too short to overflow it, so results do not change.
  }];
}

def UseTensorMemoryPass : Pass<"raddle-use-tensor-memory", "::raddle::tile::KernelOp"> {
  let summary = "Give the loop's products to an atom that sums in tensor memory";
  let description = [{
    A state that only adds up such products moves to tensor memory too.
  }];
}

def ChainSumsPass : Pass<"raddle-chain-sums", "::raddle::tile::KernelOp"> {
  let summary = "Start a loop's sum of products at the earlier loop's result that it is added to";
  let description = [{
    One accumulator then serves both. Sums are reordered.
  }];
}

def ShareLoadsPass : Pass<"raddle-share-loads", "::raddle::tile::KernelOp"> {
  let summary = "Have the blocks of a cluster share the loads that all of them make";
  let description = [{
    Such a load is multicast. Blocks that multiply in tensor memory do so as a pair
    instead, and each loads half of every right factor.
  }];
}

def SinkOperationsPass : Pass<"raddle-sink-operations", "::raddle::tile::KernelOp"> {
  let summary = "Move each operation down to its first use";
  let description = [{
    Nothing of an epilogue is then held in registers across a loop. Operations with
    no use are erased.
  }];
}

def OrderChainsPass : Pass<"raddle-order-chains", "::raddle::tile::KernelOp"> {
  let summary = "Order the products of a serial step so that few tiles are held at once";
}

def DeferReductionsPass : Pass<"raddle-defer-reductions"> {
  let summary = "Combine lanes once after a loop, not on every trip";
  let description = [{
    A state that only accumulates row reductions, and that nothing else in the
    loop reads, is kept as one partial result per lane. Sums are reordered.
  }];
}

#endif // RADDLE_TILE_PASSES_TD
