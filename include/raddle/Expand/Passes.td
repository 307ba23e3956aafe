//===- Passes.td - The passes that expand ------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_EXPAND_PASSES
#define RADDLE_EXPAND_PASSES

include "raddle/PassBase.td"

def SelectRanks : CostedPass<"alg-select-ranks"> {
  let summary = "Find the terms of some ranks by selection or by sorting";
}

def ResolveWriters : CostedPass<"alg-resolve-writers"> {
  let summary = "Leave only updates whose result does not depend on the order of stores";
}

def GroupFactors : CostedPass<"alg-group-factors"> {
  let summary = "Sort the rows of a product by the matrix that each picks";
}

def GroupTerms : CostedPass<"alg-group-terms"> {
  let summary = "Sort the terms of a reduction by the result that each belongs to";
}

#endif // RADDLE_EXPAND_PASSES
