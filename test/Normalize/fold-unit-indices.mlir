// RUN: raddle-opt %s --alg-fold-unit-indices | FileCheck %s

// CHECK-LABEL: @only_the_result_keeps_the_axis
// CHECK: alg.read %arg0[%b, %c0_i64]
// CHECK: %[[INNER:.*]] = alg.tensor %{{.*}} axes(%b) : f32 -> tensor<8xf32>
// CHECK: alg.read %[[INNER]][%b]
// CHECK: alg.tensor %{{.*}} axes(%b, %t)
func.func @only_the_result_keeps_the_axis(%x: tensor<8x1xf32> {alg.shape = [8, 1]})
    -> (tensor<8x1xf32> {alg.shape = [8, 1]}) {
  %b = alg.index "b" size 8
  %t = alg.index "t" size 1
  %0 = alg.read %x[%b, %t] : tensor<8x1xf32>
  %1 = alg.tensor %0 axes(%b, %t) : f32 -> tensor<8x1xf32>
  %2 = alg.read %1[%b, %t] : tensor<8x1xf32>
  %3 = alg.tensor %2 axes(%b, %t) : f32 -> tensor<8x1xf32>
  return %3 : tensor<8x1xf32>
}
