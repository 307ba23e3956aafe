// RUN: raddle-opt %s --raddle-fuse=target=sm_90a | FileCheck %s

// CHECK-LABEL: func.func private @copied_stage0
// CHECK-LABEL: func.func private @copied_stage1
// CHECK-SAME: alg.in_place = 0
// CHECK: alg.index "place" size 4096 at
// CHECK-LABEL: func.func @copied
// CHECK: %[[COPY:.*]] = call @copied_stage0(%arg0)
// CHECK: call @copied_stage1({{.*}}%[[COPY]])
func.func @copied(%x: tensor<4096xf32> {alg.name = "x", alg.shape = [4096]}, %key: tensor<99xi32> {alg.name = "key", alg.shape = [99]})
    -> (tensor<4096xf32> {alg.shape = [4096]}) {
  %t = alg.index "t" size 99
  %at = alg.read %key[%t] : tensor<99xi32>
  %one = arith.constant 1.0 : f32
  %0 = alg.update set %one into %x[%at] over(%t) unique : f32, tensor<4096xf32>
  return %0 : tensor<4096xf32>
}

// CHECK-LABEL: func.func @written
// CHECK-NEXT: call @written_stage0({{.*}}%arg0)
// CHECK-NEXT: return
func.func @written(%x: tensor<4096xf32> {alg.name = "x", alg.shape = [4096], alg.in_place = 0},
                   %key: tensor<99xi32> {alg.name = "key", alg.shape = [99]}) -> (tensor<4096xf32> {alg.shape = [4096]}) {
  %t = alg.index "t" size 99
  %at = alg.read %key[%t] : tensor<99xi32>
  %one = arith.constant 1.0 : f32
  %0 = alg.update set %one into %x[%at] over(%t) unique : f32, tensor<4096xf32>
  return %0 : tensor<4096xf32>
}
