// RUN: raddle-opt %s --raddle-expand-math \
// RUN:   | FileCheck %s --implicit-check-not='math.{{exp|log|tanh|erf|sin|cos|pow}}'

// CHECK-LABEL: @exp
// CHECK: %[[LOG2E:.*]] = arith.constant 1.44269502
// CHECK: %[[SCALED:.*]] = arith.mulf %arg0, %[[LOG2E]]
// CHECK: "llvm.nvvm.ex2.approx.ftz"(%[[SCALED]])
func.func @exp(%x: f32) -> f32 {
  %0 = math.exp %x : f32
  return %0 : f32
}

// CHECK-LABEL: @no_calls
// CHECK-NOT: arith.remf
func.func @no_calls(%x: f32) -> f32 {
  %0 = math.log %x : f32
  %1 = math.tanh %0 : f32
  %2 = math.erf %1 : f32
  %3 = math.sin %2 : f32
  %4 = math.cos %3 : f32
  %5 = math.powf %4, %x : f32
  %6 = arith.remf %5, %x : f32
  return %6 : f32
}
