//===- LlvmKernel.cpp - From the LLVM dialect to assembly text ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "LlvmKernel.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Verifier.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Pass.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/BuryPointer.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/CrashRecoveryContext.h"
#include "llvm/Support/TargetSelect.h"

#include <mutex>

using namespace mlir;

namespace raddle {
namespace {

constexpr StringLiteral tidyPasses =
    "always-inline,"
    "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(licm),early-cse,instcombine<no-verify-fixpoint>,adce,"
    "simplifycfg),"
    "globaldce";

/// Settings that LLVM offers only as process-wide flags, so they bind both
/// back ends.
constexpr std::pair<StringLiteral, StringLiteral> backEndFlags[] = {
    // A shared-memory address takes one register.
    {"nvptx-short-ptr", "true"},
    // Sinking would move work across the waits that the schedule placed.
    {"instcombine-code-sinking", "false"},
    {"disable-machine-sink", "true"},
    // Strength reduction trades additions for registers, which are scarcer.
    {"disable-lsr", "true"},
    // An accumulator that is carried in pieces is copied together on each trip.
    {"amdgpu-codegenprepare-break-large-phis", "false"},
};

/// Leaves out the passes that have no flag: sinking, and straight-line strength
/// reduction, which takes minutes on a long block of gathers.
struct LeanCodeGen : llvm::legacy::PassManager {
  void add(llvm::Pass *pass) override {
    const llvm::PassInfo *info = llvm::Pass::lookupPassInfo(pass->getPassID());
    if (info && llvm::is_contained({"sink", "slsr"}, info->getPassArgument()))
      delete pass;
    else
      llvm::legacy::PassManager::add(pass);
  }
};

thread_local std::string fatalError;

/// LLVM exits if this returns.
void onFatalError(void *, const char *reason, bool) {
  fatalError = reason;
  if (auto *recovery = llvm::CrashRecoveryContext::GetCurrent())
    recovery->HandleExit(1);
  llvm::errs() << "LLVM ERROR: " << reason << "\n";
}

void initializeBackEnds() {
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTarget();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUAsmPrinter();
  LLVMInitializeAMDGPUAsmParser();
  for (auto [name, value] : backEndFlags) {
    llvm::cl::Option *flag = llvm::cl::getRegisteredOptions().lookup(name);
    if (!flag)
      llvm::report_fatal_error("this LLVM has no option -" + name);
    if (flag->getNumOccurrences() == 0)
      flag->addOccurrence(0, name, value);
  }
  llvm::CrashRecoveryContext::Enable();
  llvm::install_fatal_error_handler(onFatalError);
}

FailureOr<std::unique_ptr<llvm::TargetMachine>>
createMachine(const GpuTarget &target, Location loc) {
  static std::once_flag initialized;
  std::call_once(initialized, initializeBackEnds);

  std::string error;
  const llvm::Target *backEnd =
      llvm::TargetRegistry::lookupTarget(target.triple, error);
  if (!backEnd)
    return emitError(loc, error);
  llvm::TargetOptions options;
  // This also gives each add and mul a rounding mode, which binds ptxas.
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  // Only the comments of the ISA tell a spill from another store.
  options.MCOptions.AsmVerbose = target.isAmd();
  std::string features = target.features.str();
  // There, one wave's MFMA can give another's packed f32 stale operands.
  if (target.chip == "gfx950")
    features += features.empty() ? "-packed-fp32-ops" : ",-packed-fp32-ops";
  return std::unique_ptr<llvm::TargetMachine>(backEnd->createTargetMachine(
      target.triple, target.chip, features, options, std::nullopt));
}

/// Runs `work`, and turns a fatal error or a crash inside LLVM into an error.
llvm::Error runSafely(LlvmKernel &kernel, function_ref<void()> work) {
  fatalError = "it crashed";
  if (llvm::CrashRecoveryContext().RunSafely(work))
    return llvm::Error::success();
  // These are in no state to be destroyed.
  llvm::BuryPointer(std::move(kernel.module));
  llvm::BuryPointer(std::move(kernel.context));
  return llvm::createStringError("LLVM rejected the kernel: " + fatalError);
}

/// Without a handler, LLVM prints an error and exits.
struct Diagnostics : llvm::DiagnosticHandler {
  bool handleDiagnostics(const llvm::DiagnosticInfo &info) override {
    std::string text;
    llvm::raw_string_ostream stream(text);
    llvm::DiagnosticPrinterRawOStream printer(stream);
    info.print(printer);
    if (info.getSeverity() == llvm::DS_Error)
      errors.push_back(StringRef(text).trim().str());
    else if (info.getSeverity() == llvm::DS_Warning)
      warnings.push_back(StringRef(text).trim().str());
    return true;
  }

  std::vector<std::string> errors, warnings;
};

} // namespace

std::optional<GpuTarget> GpuTarget::of(Attribute attribute) {
  return TypeSwitch<Attribute, std::optional<GpuTarget>>(attribute)
      .Case<NVVM::NVVMTargetAttr, ROCDL::ROCDLTargetAttr>([](auto target) {
        return GpuTarget{llvm::Triple(target.getTriple()), target.getChip(),
                         target.getFeatures()};
      })
      .Default(std::nullopt);
}

FailureOr<LlvmKernel> translateToLlvm(LLVM::LLVMFuncOp kernel,
                                      const GpuTarget &target) {
  auto created = createMachine(target, kernel.getLoc());
  if (failed(created))
    return failure();
  llvm::TargetMachine &machine = **created;

  OwningOpRef<Operation *> source = kernel->getParentOp()->clone();
  source->walk([&](LLVM::LLVMFuncOp other) {
    if (other->hasAttr(target.isAmd() ? "rocdl.kernel" : "nvvm.kernel") &&
        other.getName() != kernel.getName())
      other.erase();
  });
  // Translation folds constants, so it must already know the pointer widths.
  source->setAttr(
      LLVM::LLVMDialect::getDataLayoutAttrName(),
      StringAttr::get(kernel.getContext(),
                      machine.createDataLayout().getStringRepresentation()));

  auto context = std::make_unique<llvm::LLVMContext>();
  std::unique_ptr<llvm::Module> module = translateModuleToLLVMIR(
      *source, *context, kernel.getName(), /*disableVerification=*/true);
  if (!module)
    return failure();
  module->setTargetTriple(machine.getTargetTriple());
  std::string problems;
  llvm::raw_string_ostream stream(problems);
  if (llvm::verifyModule(*module, &stream))
    return emitError(kernel.getLoc())
           << "LLVM rejected the kernel: " << StringRef(problems).trim();
  return LlvmKernel{kernel.getName().str(), std::move(*created),
                    std::move(context), std::move(module)};
}

llvm::Error runPasses(LlvmKernel &kernel, StringRef pipeline) {
  return runSafely(kernel, [&] {
    llvm::LoopAnalysisManager loops;
    llvm::FunctionAnalysisManager functions;
    llvm::CGSCCAnalysisManager callGraph;
    llvm::ModuleAnalysisManager modules;
    llvm::PassBuilder builder(kernel.machine.get());
    builder.registerModuleAnalyses(modules);
    builder.registerCGSCCAnalyses(callGraph);
    builder.registerFunctionAnalyses(functions);
    builder.registerLoopAnalyses(loops);
    builder.crossRegisterProxies(loops, functions, callGraph, modules);
    llvm::ModulePassManager passes;
    llvm::cantFail(builder.parsePassPipeline(passes, pipeline));
    passes.run(*kernel.module, modules);
  });
}

llvm::Error tidy(LlvmKernel &kernel) { return runPasses(kernel, tidyPasses); }

llvm::Expected<Assembly> generateCode(LlvmKernel &kernel) {
  auto handler = std::make_unique<Diagnostics>();
  Diagnostics &diagnostics = *handler;
  kernel.context->setDiagnosticHandler(std::move(handler),
                                       /*RespectFilters=*/true);
  SmallString<0> text;
  if (llvm::Error error = runSafely(kernel, [&] {
        llvm::raw_svector_ostream stream(text);
        LeanCodeGen codeGen;
        if (kernel.machine->addPassesToEmitFile(
                codeGen, stream, nullptr, llvm::CodeGenFileType::AssemblyFile))
          diagnostics.errors.emplace_back("it cannot write assembly");
        else
          codeGen.run(*kernel.module);
      }))
    return error;
  if (!diagnostics.errors.empty())
    return llvm::createStringError("LLVM rejected the kernel: " +
                                   diagnostics.errors.front());
  return Assembly{.text = std::string(text), .notes = diagnostics.warnings};
}

} // namespace raddle
