// RUN: raddle-opt %s --raddle-order-arithmetic | FileCheck %s

// CHECK-LABEL: @two_elements
// CHECK-NEXT: arith.negf %arg0
// CHECK-NEXT: math.exp2
// CHECK-NEXT: arith.negf %arg1
// CHECK-NEXT: math.exp2
// CHECK-NEXT: nvvm.barrier0
// CHECK-NEXT: arith.addf
func.func @two_elements(%a: f32, %b: f32) -> f32 {
  %0 = arith.negf %a : f32
  %1 = arith.negf %b : f32
  %2 = math.exp2 %0 : f32
  %3 = math.exp2 %1 : f32
  nvvm.barrier0
  %4 = arith.addf %2, %3 : f32
  return %4 : f32
}
