//===- EmitKernels.cpp - Turns kernels into gpu.modules -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Arithmetic.h"
#include "Cdna/CdnaThreads.h"
#include "ControlFlow.h"
#include "Copies/BufferLoads.h"
#include "Copies/CdnaTiles.h"
#include "Copies/CpAsync.h"
#include "Copies/Deposits.h"
#include "Copies/GlobalMemory.h"
#include "Copies/Outbox.h"
#include "Copies/PtxTiles.h"
#include "Copies/Tables.h"
#include "Copies/TensorMemory.h"
#include "Copies/Tma.h"
#include "Copies/Transposes.h"
#include "Copies/Unpack.h"
#include "Prefixes.h"
#include "Products/FusedMultiplyAdds.h"
#include "Products/Mfma.h"
#include "Products/MmaSync.h"
#include "Products/Tcgen05.h"
#include "Products/Wgmma.h"
#include "Ptx/ColumnBits.h"
#include "Ptx/PtxThreads.h"
#include "Reductions.h"
#include "Sifting.h"
#include "Sync/Issuer.h"
#include "Sync/LaunchOverlap.h"
#include "Sync/MBarriers.h"
#include "Sync/TensorRings.h"
#include "Sync/WarpRoles.h"
#include "Sync/WaveOrder.h"
#include "raddle/Emit/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "raddle/Package/Attributes.h"

using namespace mlir;

namespace raddle {

#define GEN_PASS_DEF_EMITKERNELSPASS
#include "raddle/Emit/Passes.h.inc"

namespace {

using namespace emit;

/// Adds the selectors that every target has. Returns that of global memory.
GlobalMemory &addCommonSelectors(Emitter &emitter, Threads &threads) {
  emitter.add<Arithmetic>(threads);
  emitter.add<ControlFlow>(threads);
  emitter.add<Prefixes>(threads);
  emitter.add<Reductions>(threads);
  emitter.add<Sifting>(threads);
  return emitter.add<GlobalMemory>(threads);
}

Threads &addCdnaSelectors(Emitter &emitter, ThreadBuilder &b) {
  auto &threads = emitter.add<CdnaThreads>(emitter, b);
  addCommonSelectors(emitter, threads);
  auto &shared = emitter.add<CdnaTiles>(threads);
  emitter.add<BufferLoads>(threads, shared);
  emitter.add<Mfma>(threads, shared, emitter.add<WaveOrder>(threads));
  return threads;
}

Threads &addPtxSelectors(Emitter &emitter, PtxBuilder &b) {
  tile::KernelOp kernel = emitter.kernel;
  auto &threads = emitter.add<PtxThreads>(emitter, b);
  GlobalMemory &global = addCommonSelectors(emitter, threads);
  emitter.add<ColumnBits>(threads);
  auto &shared = emitter.add<PtxTiles>(threads);
  emitter.add<Unpack>(threads, shared);
  emitter.add<MmaSync>(threads, shared);
  emitter.add<FusedMultiplyAdds>(threads, shared);
  if (!emitter.target.copy.isBulk) {
    emitter.add<CpAsync>(threads, shared);
    return threads;
  }

  emitter.add<WarpRoles>(threads);
  if (llvm::any_of(kernel.collect<tile::StoreOp>(), [](tile::StoreOp store) {
        return !store.getOrigin().empty();
      }))
    emitter.add<Outbox>(threads, shared, global);
  auto &barriers = emitter.add<MBarriers>(threads);
  emitter.add<Tma>(threads, shared, barriers);
  emitter.add<Transposes>(threads, shared, barriers);
  emitter.add<Deposits>(threads, shared, barriers);
  emitter.add<Tables>(threads, shared, barriers);
  if (llvm::any_of(kernel.collect<pipe::IssueOp>(), [](pipe::IssueOp issue) {
        return issue.getAtom().family->isAsync;
      }))
    emitter.add<Wgmma>(threads, shared, barriers);
  if (!kernel.collect<tile::MultiplyOp>().empty()) {
    auto &memory = emitter.add<TensorMemory>(threads);
    auto &issuer = emitter.add<Issuer>(threads, barriers);
    emitter.add<TensorRings>(threads, barriers, memory, issuer);
    emitter.add<Tcgen05>(threads, shared, memory, issuer);
  }
  emitter.add<LaunchOverlap>(threads);
  return threads;
}

/// The oldest PTX that will do, since an old driver compiles no newer.
StringRef getPtxFeature(tile::KernelOp kernel) {
  bool mixesSigns =
      llvm::any_of(kernel.collect<pipe::IssueOp>(), [](pipe::IssueOp op) {
        return op.getLhsUnsigned() != op.getRhsUnsigned();
      });
  return std::max<StringRef>(kernel.getArchitecture().ptxFeature,
                             mixesSigns ? "+ptx84" : "");
}

LogicalResult emitKernel(tile::KernelOp kernel) {
  ImplicitLocOpBuilder b(kernel.getLoc(), kernel);
  bool isAmd = kernel.getArchitecture().isAmd();
  Attribute target =
      isAmd
          ? Attribute(ROCDL::ROCDLTargetAttr::get(
                b.getContext(), /*optLevel=*/2, "amdgcn-amd-amdhsa",
                kernel.getTarget()))
          : NVVM::NVVMTargetAttr::get(b.getContext(), /*optLevel=*/2,
                                      "nvptx64-nvidia-cuda", kernel.getTarget(),
                                      getPtxFeature(kernel));
  auto module = gpu::GPUModuleOp::create(
      b, (kernel.getSymName() + "_module").str(), ArrayRef(target));
  b.setInsertionPointToStart(module.getBody());
  auto sharedMemory = LLVM::GlobalOp::create(
      b, LLVM::LLVMArrayType::get(b.getI8Type(), 0), /*isConstant=*/false,
      LLVM::Linkage::External, "smem", Attribute(), SharedLayout::alignment,
      emit::sharedSpace);
  auto function = LLVM::LLVMFuncOp::create(
      b, kernel.getSymName(),
      LLVM::LLVMFunctionType::get(b.getType<LLVM::LLVMVoidType>(), {}));
  function->setAttr(gpu::GPUDialect::getKernelFuncAttrName(), b.getUnitAttr());
  PtxBuilder thread(kernel.getLoc(), kernel.getContext());
  Emitter emitter(kernel, function, thread);
  if (failed(emitter.run(isAmd ? addCdnaSelectors(emitter, thread)
                               : addPtxSelectors(emitter, thread),
                         sharedMemory)))
    return failure();

  Operation *owner = SymbolTable::lookupNearestSymbolFrom(
      kernel->getParentOp(), kernel.getFunctionAttr());
  SmallVector<Attribute> alternatives;
  if (auto earlier = owner->getAttrOfType<ArrayAttr>(kKernelsAttr))
    llvm::append_range(alternatives, earlier);
  alternatives.push_back(SymbolRefAttr::get(module.getSymNameAttr(),
                                            SymbolRefAttr::get(function)));
  owner->setAttr(kKernelsAttr, b.getArrayAttr(alternatives));
  kernel.erase();
  return success();
}

struct EmitKernelsPass : impl::EmitKernelsPassBase<EmitKernelsPass> {
  void runOnOperation() override {
    for (tile::KernelOp kernel :
         llvm::make_early_inc_range(getOperation().getOps<tile::KernelOp>()))
      if (failed(emitKernel(kernel)))
        return signalPassFailure();
  }
};

} // namespace
} // namespace raddle
