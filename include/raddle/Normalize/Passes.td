//===- Passes.td - The passes that normalize ---------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_NORMALIZE_PASSES
#define RADDLE_NORMALIZE_PASSES

include "raddle/PassBase.td"

def OrderProducts : CostedPass<"alg-order-products"> {
  let summary = "Multiply the factors of a sum two at a time, in the cheapest order";
}

def ReduceByDigits : FormulaPass<"alg-reduce-by-digits"> {
  let summary = "Leave out the work that quotients and remainders of indices repeat or remove";
}

def FlattenSweeps : FormulaPass<"alg-flatten-sweeps"> {
  let summary = "Give one index to reductions over several that could share a sweep";
}

def InlineTensors : FormulaPass<"alg-inline-tensors"> {
  let summary = "Check a formula, and replace reads of its own tensors";
}

def Simplify : FormulaPass<"alg-simplify"> {
  let summary = "Reduce the ways in which a formula can be spelled";
}

def LiftMasks : FormulaPass<"alg-lift-masks"> {
  let summary = "Turn the selects that remove terms into masks";
}

def MergeIndices : CostedPass<"alg-merge-indices"> {
  let summary = "Sum a matrix product over one index, in place of several";
}

def TileWindows : CostedPass<"alg-tile-windows"> {
  let summary = "Sweep the windows of a tile of rows together";
}

def Unpack : FormulaPass<"alg-unpack"> {
  let summary = "Write 4-bit types and e8m0 as arithmetic on the bytes that hold them";
}

def FoldUnitIndices : FormulaPass<"alg-fold-unit-indices"> {
  let summary = "Put 0 for each index of size 1, so that no tile runs along it";
}

def UnrollWindows : FormulaPass<"alg-unroll-windows"> {
  let summary = "Write out the terms of a short window that is no matrix product";
}

def SplitIndices : FormulaPass<"alg-split-indices"> {
  let summary = "Split an index in two, where that shows a matrix product";
}

def SumBytesExactly : FormulaPass<"alg-sum-bytes-exactly"> {
  let summary = "Sum products of converted bytes as integers";
}

def FindBound : CostedPass<"alg-find-bound"> {
  let summary = "Report the least time that a formula's bytes and products take";
}

#endif // RADDLE_NORMALIZE_PASSES
