//===- MachineOptions.td - Options of passes that read a machine model -*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_MACHINEOPTIONS_TD
#define RADDLE_MACHINEOPTIONS_TD

include "mlir/Pass/PassBase.td"

defvar MachineOptions = [
  Option<"target", "target", "std::string", "\"sm_90a\"",
         "The GPU to compile for">,
  Option<"machineFile", "machine", "std::string", "",
         "A machine model file, in place of the built-in one">
];

#endif // RADDLE_MACHINEOPTIONS_TD
