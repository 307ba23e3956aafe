// RUN: raddle-opt %s --raddle-import | FileCheck %s --check-prefixes=CHECK,WIDE
// RUN: raddle-opt %s --raddle-import=keep-casts | FileCheck %s --check-prefixes=CHECK,KEEP

// CHECK-LABEL: @intermediate
// CHECK: arith.mulf
// WIDE-NEXT: math.exp
// KEEP-NEXT: arith.truncf {{.*}} to bf16
// KEEP-NEXT: arith.extf
// KEEP-NEXT: math.exp
// CHECK-NEXT: arith.truncf {{.*}} to bf16
// CHECK-NEXT: alg.tensor
func.func @intermediate(%x: tensor<4xbf16>) -> tensor<4xbf16> {
  %square = arith.mulf %x, %x : tensor<4xbf16>
  %r = math.exp %square : tensor<4xbf16>
  return %r : tensor<4xbf16>
}

// CHECK-LABEL: @quantised
// CHECK: arith.constant 4.480000e+02
// CHECK: arith.truncf {{.*}} to f8E4M3FN
func.func @quantised(%x: tensor<4xf32>) -> tensor<4xf32> {
  %narrow = arith.truncf %x : tensor<4xf32> to tensor<4xf8E4M3FN>
  %r = arith.extf %narrow : tensor<4xf8E4M3FN> to tensor<4xf32>
  return %r : tensor<4xf32>
}

// CHECK-LABEL: @double
// CHECK: arith.constant 1.000000e-01 : f64
// CHECK: arith.addf {{.*}} : f64
// CHECK: arith.truncf {{.*}} : f64 to f32
func.func @double(%x: tensor<4xf32>) -> tensor<4xf32> {
  %tenth = arith.constant dense<0.1> : tensor<4xf64>
  %wide = arith.extf %x : tensor<4xf32> to tensor<4xf64>
  %sum = arith.addf %wide, %tenth : tensor<4xf64>
  %r = arith.truncf %sum : tensor<4xf64> to tensor<4xf32>
  return %r : tensor<4xf32>
}

// A value that is compared has its declared type.
// CHECK-LABEL: @compared
// CHECK: arith.addf
// CHECK-NEXT: arith.truncf {{.*}} to bf16
// CHECK: arith.cmpf
func.func @compared(%x: tensor<4xbf16>, %y: tensor<4xbf16>) -> tensor<4xi1> {
  %sum = arith.addf %x, %y : tensor<4xbf16>
  %r = arith.cmpf oeq, %sum, %x : tensor<4xbf16>
  return %r : tensor<4xi1>
}

// A clamp has no step, so a rounding moves its result no further than its input.
// CHECK-LABEL: @clamped
// CHECK: arith.addf
// WIDE-NOT: arith.truncf
// KEEP-NEXT: arith.truncf {{.*}} to bf16
// CHECK: arith.cmpf
func.func @clamped(%x: tensor<4xbf16>, %y: tensor<4xbf16>) -> tensor<4xbf16> {
  %six = arith.constant dense<6.0> : tensor<4xbf16>
  %sum = arith.addf %x, %y : tensor<4xbf16>
  %over = arith.cmpf ogt, %sum, %six : tensor<4xbf16>
  %r = arith.select %over, %six, %sum : tensor<4xi1>, tensor<4xbf16>
  return %r : tensor<4xbf16>
}

// Sums of fp8 products may have fewer bits than f32.
// CHECK-LABEL: @bytes
// CHECK: alg.reduce sum {{.*}} operands bf16
func.func @bytes(%x: tensor<4x4xf8E5M2>, %start: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %r = linalg.matmul ins(%x, %x : tensor<4x4xf8E5M2>, tensor<4x4xf8E5M2>) outs(%start : tensor<4x4xf32>) -> tensor<4x4xf32>
  return %r : tensor<4x4xf32>
}

// The casts are gone, but they still allow tensor cores.
// CHECK-LABEL: @factors
// WIDE-NOT: arith.truncf
// CHECK: alg.reduce sum {{.*}} operands f16
func.func @factors(%x: tensor<4x4xf32>, %start: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %half = arith.truncf %x : tensor<4x4xf32> to tensor<4x4xf16>
  %r = linalg.matmul ins(%half, %half : tensor<4x4xf16>, tensor<4x4xf16>) outs(%start : tensor<4x4xf32>) -> tensor<4x4xf32>
  return %r : tensor<4x4xf32>
}
