//===- Nvptx.cpp - From the LLVM dialect to PTX ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Nvptx.h"
#include "raddle/Runtime/Artifact.h"

#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/TargetSelect.h"

#include <mutex>

using namespace mlir;

namespace raddle {
namespace {

/// Tidies what the emitter wrote, and keeps its order and its loops.
constexpr StringLiteral tidyPasses =
    "always-inline,"
    "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(licm),early-cse,instcombine<no-verify-fixpoint>,adce,"
    "simplifycfg),"
    "globaldce";

/// Settings that LLVM offers only as process-wide flags.
constexpr std::pair<StringLiteral, StringLiteral> backEndFlags[] = {
    // A shared-memory address takes one register.
    {"nvptx-short-ptr", "true"},
    // Sinking would move work across the waits that the schedule placed.
    {"instcombine-code-sinking", "false"},
    {"disable-machine-sink", "true"},
    // Strength reduction trades additions for registers, which are scarcer.
    {"disable-lsr", "true"},
};

void initializeBackEnd() {
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  for (auto [name, value] : backEndFlags) {
    llvm::cl::Option *flag = llvm::cl::getRegisteredOptions().lookup(name);
    if (!flag)
      llvm::report_fatal_error("this LLVM has no option -" + name);
    if (flag->getNumOccurrences() == 0)
      flag->addOccurrence(0, name, value);
  }
}

FailureOr<std::unique_ptr<llvm::TargetMachine>>
createMachine(NVVM::NVVMTargetAttr target, Location loc) {
  static std::once_flag initialized;
  std::call_once(initialized, initializeBackEnd);

  llvm::Triple triple(target.getTriple());
  std::string error;
  const llvm::Target *backEnd =
      llvm::TargetRegistry::lookupTarget(triple, error);
  if (!backEnd)
    return emitError(loc, error);
  llvm::TargetOptions options;
  // This also gives each add and mul a rounding mode, which binds ptxas.
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(backEnd->createTargetMachine(
      triple, target.getChip(), target.getFeatures(), options, std::nullopt));
}

void tidy(llvm::Module &module, llvm::TargetMachine &machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraph;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraph, modules);
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(passes, tidyPasses));
  passes.run(module, modules);
}

} // namespace

FailureOr<LlvmKernel> translateToLlvm(LLVM::LLVMFuncOp kernel,
                                      NVVM::NVVMTargetAttr target) {
  auto created = createMachine(target, kernel.getLoc());
  if (failed(created))
    return failure();
  llvm::TargetMachine &machine = **created;

  OwningOpRef<Operation *> source = kernel->getParentOp()->clone();
  source->walk([&](LLVM::LLVMFuncOp other) {
    if (other->hasAttr(NVVM::NVVMDialect::getKernelFuncAttrName()) &&
        other.getName() != kernel.getName())
      other.erase();
  });
  // Translation folds constants, so it must already know the pointer widths.
  source->setAttr(
      LLVM::LLVMDialect::getDataLayoutAttrName(),
      StringAttr::get(kernel.getContext(),
                      machine.createDataLayout().getStringRepresentation()));

  auto context = std::make_unique<llvm::LLVMContext>();
  std::unique_ptr<llvm::Module> module =
      translateModuleToLLVMIR(*source, *context, kernel.getName());
  if (!module)
    return failure();
  module->setTargetTriple(machine.getTargetTriple());
  return LlvmKernel{std::move(*created), std::move(context), std::move(module)};
}

llvm::Expected<std::string> compileToPtx(LlvmKernel kernel) {
  tidy(*kernel.module, *kernel.machine);
  SmallString<0> ptx;
  llvm::raw_svector_ostream stream(ptx);
  llvm::legacy::PassManager codeGen;
  if (kernel.machine->addPassesToEmitFile(codeGen, stream, nullptr,
                                          llvm::CodeGenFileType::AssemblyFile))
    return llvm::createStringError("this LLVM cannot write PTX");
  codeGen.run(*kernel.module);
  stream << ".visible .global .align 16 .b8 " << runtime::zerosSymbol
         << "[16];\n";
  return std::string(ptx);
}

} // namespace raddle
