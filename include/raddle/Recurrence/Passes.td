//===- Passes.td - The passes on scans ---------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_RECURRENCE_PASSES
#define RADDLE_RECURRENCE_PASSES

include "raddle/PassBase.td"

def OrderStates : CostedPass<"alg-order-states"> {
  let summary = "Check each scan, and give states that only feed others a scan of their own";
}

def LowerScans : CostedPass<"alg-lower-scans"> {
  let summary = "Turn each scan into calls of stages, in the form that is predicted fastest";
}

#endif // RADDLE_RECURRENCE_PASSES
