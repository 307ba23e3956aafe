//===- Pipeline.cpp - The compiler's stages, in order ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "raddle/Pipeline.h"

#include "Alg/AlgOps.h"
#include "Pipe/PipeOps.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/Passes.h"
#include "raddle/Emit/Passes.h"
#include "raddle/Expand/Passes.h"
#include "raddle/Fuse/Passes.h"
#include "raddle/Gradient/Passes.h"
#include "raddle/Import/Passes.h"
#include "raddle/Normalize/Passes.h"
#include "raddle/Package/Passes.h"
#include "raddle/Partition/Passes.h"
#include "raddle/Passes.h"
#include "raddle/Protocol/Passes.h"
#include "raddle/Recurrence/Passes.h"
#include "raddle/Schedule/Passes.h"
#include "raddle/Specialize/Passes.h"
#include "raddle/Target/Architecture.h"
#include "raddle/Tile/Passes.h"

using namespace mlir;

namespace raddle {

/// From a formula to stages of sweeps, contractions and selects.
static void buildRegionFusion(OpPassManager &pm,
                              const PipelineOptions &options) {
  auto add = [&](std::unique_ptr<Pass> pass) {
    pm.addNestedPass<func::FuncOp>(std::move(pass));
  };
  auto typical = llvm::to_vector(options.typical);
  add(fuse::createInlineTensors());
  add(fuse::createSimplify());
  add(fuse::createLiftMasks());
  pm.addPass(fuse::createPickRuns({options.target, options.machine, typical}));
  pm.addPass(
      fuse::createTileWindows({options.target, options.machine, typical}));
  add(fuse::createSplitIndices());
  add(fuse::createUnrollWindows());
  pm.addPass(
      fuse::createMergeIndices({options.target, options.machine, typical}));
  add(fuse::createSumBytesExactly());
  // Products show their types by now, and nothing is stored or repeated yet.
  pm.addPass(fuse::createFindBound({options.target, options.machine, typical}));
  add(fuse::createScaleOperands());
  // Before cuts, to show the loops that they would save; and after, since a
  // nested reduction may then be an outermost one.
  add(fuse::createAssignIndices());
  pm.addPass(
      fuse::createChooseStages({options.target, options.machine, typical}));
  add(fuse::createAssignIndices());
  pm.addPass(
      fuse::createChooseChunks({options.target, options.machine, typical}));
  if (options.unorderedAdds)
    pm.addPass(
        fuse::createAddUnordered({options.target, options.machine, typical}));
  pm.addPass(
      fuse::createChooseSplits({options.target, options.machine, typical}));
  add(fuse::createWidenTotals());
  add(fuse::createKeepWritten());
  // Takes scales out of inner products, so that they can leave a maximum too.
  add(fuse::createLowerWholeReductions());
  add(fuse::createFoldScales());
  add(fuse::createFormSweeps());
  add(fuse::createFormByteProducts());
  // Late, since a multiply-add hides the structure of an exponent.
  add(fuse::createFormFma());
  pm.addPass(
      fuse::createSummarizeMasks({options.target, options.machine, typical}));
  add(fuse::createPlaceResults());
  pm.addPass(fuse::createOutlineStages());
}

/// Fuse: from a program to a plan that calls such stages.
static void buildFuseStage(OpPassManager &pm, const PipelineOptions &options) {
  auto typical = llvm::to_vector(options.typical);
  OpPassManager fusion(ModuleOp::getOperationName());
  buildRegionFusion(fusion, options);
  pm.addNestedPass<func::FuncOp>(fuse::createUnpack());
  pm.addNestedPass<func::FuncOp>(fuse::createFoldUnitIndices());
  pm.addPass(
      fuse::createOrderStates({options.target, options.machine, typical}));
  pm.addPass(
      fuse::createSelectRanks({options.target, options.machine, typical}));
  pm.addPass(
      fuse::createResolveWriters({options.target, options.machine, typical}));
  pm.addPass(
      fuse::createLowerScans({options.target, options.machine, typical}));
  pm.addPass(
      fuse::createGroupFactors({options.target, options.machine, typical}));
  // Atomic adds serve the same sums.
  if (const Architecture *target = Architecture::find(options.target);
      !options.unorderedAdds || !target || !target->addsInMemory)
    pm.addPass(
        fuse::createGroupTerms({options.target, options.machine, typical}));
  pm.addNestedPass<func::FuncOp>(fuse::createFlattenSweeps());
  pm.addNestedPass<func::FuncOp>(fuse::createReduceByDigits());
  pm.addPass(
      fuse::createOrderProducts({options.target, options.machine, typical}));
  pm.addPass(fuse::createFormRegions(
      {options.target, options.machine, typical, options.regions, {fusion}}));
  buildRegionFusion(pm, options);
  pm.addPass(fuse::createInlinePlans());
  pm.addPass(fuse::createPlaceUpdates());
}

/// Tile: from a function to a few alternative kernels.
static void buildTileStage(OpPassManager &pm, const PipelineOptions &options) {
  pm.addPass(createPlanTilesPass({.target = options.target,
                                  .machineFile = options.machine,
                                  .typical = llvm::to_vector(options.typical),
                                  .tuningFile = options.tuning,
                                  .tilings = llvm::to_vector(options.tiling)}));
  pm.addPass(createAddCopiersPass(
      {.target = options.target, .machineFile = options.machine}));
  pm.addPass(createBuildTilesPass(
      {.target = options.target, .machineFile = options.machine}));
  OpPassManager &kernel = pm.nest<tile::KernelOp>();
  addTransformPasses(kernel);
  // Sub-tiles are lowered one by one, and repeat what they have in common.
  kernel.addPass(createCanonicalizerPass());
  kernel.addPass(createCSEPass());
  kernel.addPass(createDeferReductionsPass());
}

/// Schedule: one kernel, whose steps have times and roles.
static void buildScheduleStage(OpPassManager &pm,
                               const PipelineOptions &options) {
  pm.addNestedPass<tile::KernelOp>(createFormStepsPass());
  pm.addPass(createSolveSchedulePass({.target = options.target,
                                      .machineFile = options.machine,
                                      .anySchedule = options.anySchedule}));
  pm.addPass(createCheckSchedulePass(
      {.target = options.target, .machineFile = options.machine}));
}

/// Specialize: one program for each role.
static void buildSpecializeStage(OpPassManager &pm) {
  pm.addPass(createSpecializePass());
  // Drops the conditions that interior trips no longer use.
  pm.addNestedPass<tile::KernelOp>(createCanonicalizerPass());
  pm.addPass(createCheckProtocolPass());
}

/// Emit: a gpu.module in the llvm dialect, with nvvm or rocdl.
static void buildEmitStage(OpPassManager &pm) {
  OpPassManager &kernel = pm.nest<tile::KernelOp>();
  kernel.addPass(createMergeRolesPass());
  kernel.addPass(createVersionLoopsPass());
  pm.addPass(createEmitKernelsPass());
  OpPassManager &module = pm.nest<gpu::GPUModuleOp>();
  module.addPass(createCSEPass());
  module.addPass(createExpandMathPass());
  module.addPass(createOrderArithmeticPass());
  module.addPass(createLowerControlFlowPass());
  module.addPass(createConvertMathToLLVMPass());
  module.addPass(createArithToLLVMConversionPass());
  pm.addPass(createConvertControlFlowToLLVMPass());
}

void buildBinaryPipeline(OpPassManager &pm, const PipelineOptions &options) {
  pm.addPass(createImportPass({.keepCasts = options.keepCasts}));
  buildFuseStage(pm, options);
  OpPassManager backEnd(ModuleOp::getOperationName());
  buildTileStage(backEnd, options);
  buildScheduleStage(backEnd, options);
  buildSpecializeStage(backEnd);
  buildEmitStage(backEnd);
  // Package: a gpu.binary for each kernel, and functions that launch them.
  backEnd.addPass(createAssemblePass({.ptxas = options.ptxas}));
  pm.addPass(createRetryOnSpillPass(
      {.pipelines = {backEnd}, .retries = options.anySchedule < 0 ? 2u : 0u}));
}

void buildPipeline(OpPassManager &pm, const PipelineOptions &options) {
  OpPassManager apart(ModuleOp::getOperationName());
  OpPassManager &stages = options.keepUnsupported ? apart : pm;
  buildBinaryPipeline(stages, options);
  stages.addPass(createCallRuntimePass({.device = options.device}));
  if (!options.keepUnsupported)
    return;
  pm.addPass(createOutlinePass());
  pm.addPass(createOffloadPass({.pipelines = {apart}}));
}

void registerDialects(DialectRegistry &registry) {
  registry.insert<alg::AlgDialect, pipe::PipeDialect, tile::TileDialect>();
  registry.insert<arith::ArithDialect, func::FuncDialect, gpu::GPUDialect,
                  LLVM::LLVMDialect, math::MathDialect, NVVM::NVVMDialect,
                  ROCDL::ROCDLDialect, scf::SCFDialect>();
  registerImportDialects(registry);
  registerPackageDialects(registry);
}

void registerPasses() {
  registerImportPasses();
  fuse::registerExpandPasses();
  fuse::registerRecurrencePasses();
  fuse::registerNormalizePasses();
  fuse::registerPartitionPasses();
  fuse::registerFusePasses();
  gradient::registerGradientPasses();
  registerTilePasses();
  registerSchedulePasses();
  registerSpecializePasses();
  registerProtocolPasses();
  registerEmitPasses();
  registerPackagePasses();
  registerNestingPasses();
  // A reproducer names the upstream passes too.
  registerPass([] { return createArithToLLVMConversionPass(); });
  registerPass([] { return createConvertControlFlowToLLVMPass(); });
  registerPass([] { return createConvertMathToLLVMPass(); });
  registerTransformsPasses();
  PassPipelineRegistration<PipelineOptions>("raddle-fuse", "Run the Fuse stage",
                                            buildFuseStage);
  PassPipelineRegistration<PipelineOptions>("raddle-tile", "Run the Tile stage",
                                            buildTileStage);
  PassPipelineRegistration<PipelineOptions>(
      "raddle-schedule", "Run the Schedule stage", buildScheduleStage);
  PassPipelineRegistration<>("raddle-pipe", "Run the Specialize stage",
                             buildSpecializeStage);
  PassPipelineRegistration<>("raddle-emit", "Run the Emit stage",
                             buildEmitStage);
  PassPipelineRegistration<PipelineOptions>(
      "raddle-pipeline", "Compile every function to a gpu.binary",
      buildPipeline);
}

} // namespace raddle
