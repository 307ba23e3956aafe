//===- Pipeline.cpp - The compiler's stages, in order ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "raddle/Pipeline.h"

#include "Alg/AlgOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/Passes.h"
#include "raddle/Fuse/Passes.h"
#include "raddle/Package/Passes.h"

using namespace mlir;

namespace raddle {

/// Fuse: from a formula to sweeps, contractions and selects.
static void buildFuseStage(OpPassManager &module) {
  OpPassManager &pm = module.nest<func::FuncOp>();
  pm.addPass(fuse::createInlineTensors());
  pm.addPass(fuse::createSimplify());
  pm.addPass(fuse::createLiftMasks());
  // Takes scales out of inner products, so that they can leave a maximum too.
  pm.addPass(fuse::createLowerWholeReductions());
  pm.addPass(fuse::createFoldScales());
  pm.addPass(fuse::createFormSweeps());
  // Last, since a multiply-add hides the structure of an exponent.
  pm.addPass(fuse::createFormFma());
}

void buildPipeline(OpPassManager &pm, const PipelineOptions &options) {
  buildFuseStage(pm);

  // Package: a gpu.binary for each kernel, and functions that launch them.
  pm.addPass(createAssemblePass({.ptxas = options.ptxas}));
  pm.addPass(createCallRuntimePass({.device = options.device}));
}

void registerDialects(DialectRegistry &registry) {
  registry.insert<alg::AlgDialect>();
  registry.insert<arith::ArithDialect, func::FuncDialect, gpu::GPUDialect,
                  LLVM::LLVMDialect, math::MathDialect, NVVM::NVVMDialect,
                  scf::SCFDialect>();
  registerPackageDialects(registry);
}

void registerPasses() {
  fuse::registerFusePasses();
  registerPackagePasses();
  registerTransformsPasses();
  PassPipelineRegistration<>("raddle-fuse", "Run the Fuse stage",
                             buildFuseStage);
  PassPipelineRegistration<PipelineOptions>(
      "raddle-pipeline", "Compile every function to a gpu.binary",
      buildPipeline);
}

} // namespace raddle
