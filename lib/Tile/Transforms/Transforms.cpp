//===- Transforms.cpp - Rewrites of a built kernel ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms.h"

#include "mlir/Pass/PassManager.h"
#include "raddle/Tile/Passes.h"

using namespace mlir;
using namespace raddle;

void raddle::addTransformPasses(OpPassManager &pm) {
  pm.addPass(createMergeLoadsPass());
  // First, so that an i32 total can move to tensor memory.
  pm.addPass(createNarrowSumsPass());
  pm.addPass(createUseTensorMemoryPass());
  // Afterwards, since a sum in tensor memory must start at 0.
  pm.addPass(createChainSumsPass());
  pm.addPass(createShareLoadsPass());
  pm.addPass(createSinkOperationsPass());
  pm.addPass(createOrderChainsPass());
}

LogicalResult tile::transform(KernelOp kernel) {
  mergeLoads(kernel);
  narrowSums(kernel);
  useTensorMemory(kernel);
  chainSums(kernel);
  LogicalResult shared = shareLoads(kernel);
  sinkOperations(kernel);
  orderChains(kernel);
  return shared;
}
