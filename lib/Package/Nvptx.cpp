//===- Nvptx.cpp - From LLVM IR to a cubin --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Nvptx.h"

#include "Ptxas.h"
#include "RegistersInFlight.h"
#include "Spills.h"
#include "raddle/Runtime/Artifact.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"

using namespace llvm;

namespace raddle {

/// No other instruction may read a wgmma's registers while it is in flight, but
/// LLVM gives all uses of a constant one register, as of the 0 that pads a
/// factor.
static void unshareConstants(Module &module) {
  for (Function &function : module)
    for (Instruction &instruction : instructions(function)) {
      auto *call = dyn_cast<CallInst>(&instruction);
      auto *text =
          call ? dyn_cast<InlineAsm>(call->getCalledOperand()) : nullptr;
      if (!text || !text->getAsmString().contains("wgmma.mma_async"))
        continue;
      IRBuilder<> b(call);
      auto *copy = InlineAsm::get(
          FunctionType::get(b.getInt32Ty(), b.getInt32Ty(), false),
          "mov.b32 $0, $1;", "=r,n", /*hasSideEffects=*/true);
      for (Use &operand : call->args())
        if (isa<ConstantInt>(operand) && operand->getType()->isIntegerTy(32))
          operand.set(b.CreateCall(copy, operand.get()));
    }
}

Expected<Assembly> compileForNvidia(LlvmKernel kernel, StringRef ptxas) {
  if (Error error = tidy(kernel))
    return error;
  unshareConstants(*kernel.module);
  Expected<Assembly> assembly = generateCode(kernel);
  if (!assembly)
    return assembly;
  assembly->text += formatv(".visible .global .align 16 .b8 {0}[16];\n",
                            runtime::zerosSymbol);
  StringRef chip = kernel.machine->getTargetCPU();
  if (Error error = runPtxas(ptxas, chip, *assembly))
    return error;
  auto code = sass::readCode(assembly->binary);
  if (!code)
    return code.takeError();
  if (chip == "sm_90a")
    if (Error error = verifyRegistersInFlight(*code))
      return error;
  assembly->loopSpills = countLoopSpills(*code, chip);
  return assembly;
}

} // namespace raddle
