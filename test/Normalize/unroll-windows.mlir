// RUN: raddle-opt %s --alg-unroll-windows | FileCheck %s

// CHECK-LABEL: @three_taps
// CHECK-COUNT-3: alg.read
// CHECK-NOT: alg.reduce
func.func @three_taps(%x: tensor<512xf32>) -> tensor<512xf32> {
  %i = alg.index "i" size 512
  %n = alg.index "n" size 3
  %j = arith.addi %i, %n : i64
  %0 = alg.read %x[%j] : tensor<512xf32>
  %1 = alg.reduce sum %0 over(%n) : f32
  %2 = alg.tensor %1 axes(%i) : f32 -> tensor<512xf32>
  return %2 : tensor<512xf32>
}

// CHECK-LABEL: @a_short_row_is_no_window
// CHECK: alg.reduce
func.func @a_short_row_is_no_window(%x: tensor<512x3xf32>) -> tensor<512xf32> {
  %i = alg.index "i" size 512
  %n = alg.index "n" size 3
  %0 = alg.read %x[%i, %n] : tensor<512x3xf32>
  %1 = alg.reduce sum %0 over(%n) : f32
  %2 = alg.tensor %1 axes(%i) : f32 -> tensor<512xf32>
  return %2 : tensor<512xf32>
}
