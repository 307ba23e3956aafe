// RUN: raddle-opt %s --alg-tile-windows | FileCheck %s

// CHECK-LABEL: @each_row_has_its_own_weights
// CHECK-DAG: %[[BOX:.*]] = alg.index "n" size 191
// CHECK-DAG: %i_member = alg.index "i_member" size 128
// CHECK: alg.reduce sum %{{.*}} over(%[[BOX]]) where
// CHECK: alg.tensor %{{.*}} axes(%i_group, %i_member, %e)
func.func @each_row_has_its_own_weights(%band: tensor<512x64xbf16>, %x: tensor<512x128xbf16>)
    -> tensor<512x128xf32> {
  %i = alg.index "i" size 512
  %n = alg.index "n" size 64
  %e = alg.index "e" size 128
  %j = arith.addi %i, %n : i64
  %0 = alg.read %band[%i, %n] : tensor<512x64xbf16>
  %1 = alg.read %x[%j, %e] : tensor<512x128xbf16>
  %2 = arith.extf %0 : bf16 to f32
  %3 = arith.extf %1 : bf16 to f32
  %term = arith.mulf %2, %3 : f32
  %sum = alg.reduce sum %term over(%n) : f32
  %out = alg.tensor %sum axes(%i, %e) : f32 -> tensor<512x128xf32>
  return %out : tensor<512x128xf32>
}

// CHECK-LABEL: @a_convolution_stays
// CHECK-NOT: i_member
func.func @a_convolution_stays(%taps: tensor<64xbf16>, %x: tensor<512x128xbf16>)
    -> tensor<512x128xf32> {
  %i = alg.index "i" size 512
  %n = alg.index "n" size 64
  %e = alg.index "e" size 128
  %j = arith.addi %i, %n : i64
  %0 = alg.read %taps[%n] : tensor<64xbf16>
  %1 = alg.read %x[%j, %e] : tensor<512x128xbf16>
  %2 = arith.extf %0 : bf16 to f32
  %3 = arith.extf %1 : bf16 to f32
  %term = arith.mulf %2, %3 : f32
  %sum = alg.reduce sum %term over(%n) : f32
  %out = alg.tensor %sum axes(%i, %e) : f32 -> tensor<512x128xf32>
  return %out : tensor<512x128xf32>
}

// No product comes of it, so the sum is put back as it was.
// CHECK-LABEL: @each_element_has_its_own_weights
// CHECK-NOT: i_member
// CHECK: alg.reduce sum %{{.*}} over(%n) : f32
func.func @each_element_has_its_own_weights(%band: tensor<512x64x128xbf16>, %x: tensor<512x128xbf16>)
    -> tensor<512x128xf32> {
  %i = alg.index "i" size 512
  %n = alg.index "n" size 64
  %e = alg.index "e" size 128
  %j = arith.addi %i, %n : i64
  %0 = alg.read %band[%i, %n, %e] : tensor<512x64x128xbf16>
  %1 = alg.read %x[%j, %e] : tensor<512x128xbf16>
  %2 = arith.extf %0 : bf16 to f32
  %3 = arith.extf %1 : bf16 to f32
  %term = arith.mulf %2, %3 : f32
  %sum = alg.reduce sum %term over(%n) : f32
  %out = alg.tensor %sum axes(%i, %e) : f32 -> tensor<512x128xf32>
  return %out : tensor<512x128xf32>
}
