//===- Assemble.cpp - From gpu.module to gpu.binary -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Nvptx.h"
#include "Ptxas.h"
#include "Signature.h"
#include "raddle/Package/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Target/LLVM/NVVM/Target.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"

using namespace mlir;

namespace raddle {
#define GEN_PASS_DEF_ASSEMBLEPASS
#include "raddle/Package/Passes.h.inc"

namespace {

constexpr StringLiteral kernelsAttrName = "raddle.kernels";

NVVM::NVVMTargetAttr targetOf(LLVM::LLVMFuncOp kernel) {
  auto module = dyn_cast<gpu::GPUModuleOp>(kernel->getParentOp());
  ArrayAttr targets = module ? module.getTargetsAttr() : nullptr;
  if (!targets || targets.size() != 1)
    return nullptr;
  return dyn_cast<NVVM::NVVMTargetAttr>(targets[0]);
}

DictionaryAttr reportOf(LLVM::LLVMFuncOp kernel, const Assembly &assembly) {
  Builder b(kernel.getContext());
  NamedAttrList report(kernel->getAttrOfType<DictionaryAttr>("raddle.report"));
  report.set("registers", b.getI64IntegerAttr(assembly.registers));
  report.set("spill_bytes", b.getI64IntegerAttr(assembly.spillBytes));
  report.set("stack_bytes", b.getI64IntegerAttr(assembly.stackBytes));
  report.set("ptxas_notes",
             b.getStrArrayAttr(llvm::to_vector_of<StringRef>(assembly.notes)));
  return report.getDictionary(b.getContext());
}

struct Assemble : impl::AssemblePassBase<Assemble> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    registerPackageDialects(registry);
  }

  void runOnOperation() override {
    SetVector<Operation *> modules;
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      auto kernels = function->getAttrOfType<ArrayAttr>(kernelsAttrName);
      if (!kernels)
        continue;
      for (Attribute reference : kernels) {
        auto symbol = dyn_cast<SymbolRefAttr>(reference);
        auto kernel = dyn_cast_if_present<LLVM::LLVMFuncOp>(
            symbol ? SymbolTable::lookupSymbolIn(getOperation(), symbol)
                   : nullptr);
        if (!kernel) {
          emitError(function.getLoc())
              << reference << " in " << kernelsAttrName << " is no llvm.func";
          return signalPassFailure();
        }
        if (failed(assemble(function, kernel)))
          return signalPassFailure();
        modules.insert(kernel->getParentOp());
      }
      function->removeAttr(kernelsAttrName);
    }
    for (Operation *module : modules)
      module->erase();
  }

  /// Appends the binary to the module, so binaries stand in launch order.
  LogicalResult assemble(func::FuncOp function, LLVM::LLVMFuncOp kernel) {
    Location loc = function.getLoc();
    StringRef name = kernel.getName();
    NVVM::NVVMTargetAttr target = targetOf(kernel);
    auto launch = kernel->getAttrOfType<DictionaryAttr>("raddle.launch");
    if (!target)
      return emitError(loc) << "kernel " << name
                            << " must be in a gpu.module with one #nvvm.target";
    if (!launch)
      return emitError(loc) << "kernel " << name << " has no raddle.launch";
    if (failed(checkIdentifier(function.getName(), loc)) ||
        failed(checkIdentifier(name, loc)))
      return failure();

    llvm::Expected<std::string> assembler = findPtxas(ptxas);
    if (!assembler)
      return emitError(loc, toString(assembler.takeError()));
    FailureOr<std::string> ptx = translateToPtx(kernel, target);
    if (failed(ptx))
      return failure();
    llvm::Expected<Assembly> assembly =
        runPtxas(*assembler, *ptx, target.getChip());
    if (!assembly)
      return emitError(loc, toString(assembly.takeError()));

    auto b = OpBuilder::atBlockEnd(getOperation().getBody());
    auto metadata = gpu::KernelMetadataAttr::get(
        kernel, b.getDictionaryAttr({{"function", function.getSymNameAttr()},
                                     {"launch", launch},
                                     {"report", reportOf(kernel, *assembly)}}));
    Attribute objects[] = {
        gpu::ObjectAttr::get(
            target, gpu::CompilationTarget::Binary,
            b.getStringAttr(assembly->cubin), nullptr,
            gpu::KernelTableAttr::get(b.getContext(), metadata)),
        gpu::ObjectAttr::get(target, gpu::CompilationTarget::Assembly,
                             b.getStringAttr(*ptx))};
    auto binary = gpu::BinaryOp::create(b, loc, (name + "_binary").str(),
                                        nullptr, objects);
    binary.setPrivate();
    return success();
  }
};

} // namespace

void registerPackageDialects(DialectRegistry &registry) {
  registry.insert<bufferization::BufferizationDialect, memref::MemRefDialect>();
  registerBuiltinDialectTranslation(registry);
  registerGPUDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
  NVVM::registerNVVMTargetInterfaceExternalModels(registry);
}

} // namespace raddle
