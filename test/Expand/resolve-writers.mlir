// RUN: raddle-opt %s --alg-resolve-writers=target=sm_90a | FileCheck %s

// CHECK-LABEL: @linear_subscripts_are_unique
// CHECK: alg.update set {{.*}} unique
// CHECK-NOT: alg.update
func.func @linear_subscripts_are_unique(
    %x: tensor<4096xf32> {alg.shape = [4096]},
    %v: tensor<8x4xf32> {alg.shape = [8, 4]})
    -> (tensor<4096xf32> {alg.shape = [4096]}) {
  %i = alg.index "i" size 8
  %j = alg.index "j" size 4
  %four = arith.constant 4 : i64
  %row = arith.muli %i, %four : i64
  %at = arith.addi %row, %j : i64
  %0 = alg.read %v[%i, %j] : tensor<8x4xf32>
  %1 = alg.update add %0 into %x[%at] over(%i, %j) : f32, tensor<4096xf32>
  return %1 : tensor<4096xf32>
}

// CHECK-LABEL: @the_last_writer_is_elected
// CHECK: %[[ELECTED:.*]] = alg.update max %t into
// CHECK: %[[LAST:.*]] = alg.read %[[ELECTED]]
// CHECK: %[[WINS:.*]] = arith.cmpi eq, %[[LAST]], %t
// CHECK: alg.update set {{.*}} where %[[WINS]] unique
func.func @the_last_writer_is_elected(
    %x: tensor<4096xf32> {alg.shape = [4096]},
    %v: tensor<99xf32> {alg.shape = [99]},
    %key: tensor<99xi32> {alg.shape = [99]})
    -> (tensor<4096xf32> {alg.shape = [4096]}) {
  %t = alg.index "t" size 99
  %at = alg.read %key[%t] : tensor<99xi32>
  %0 = alg.read %v[%t] : tensor<99xf32>
  %1 = alg.update set %0 into %x[%at] over(%t) : f32, tensor<4096xf32>
  return %1 : tensor<4096xf32>
}

// CHECK-LABEL: @floats_are_reduced
// CHECK-NOT: alg.update
// CHECK: alg.reduce sum %{{.*}} over(%t) where
// CHECK-NOT: alg.update
func.func @floats_are_reduced(
    %x: tensor<4096xf32> {alg.shape = [4096]},
    %v: tensor<99xf32> {alg.shape = [99]},
    %key: tensor<99xi32> {alg.shape = [99]})
    -> (tensor<4096xf32> {alg.shape = [4096]}) {
  %t = alg.index "t" size 99
  %at = alg.read %key[%t] : tensor<99xi32>
  %0 = alg.read %v[%t] : tensor<99xf32>
  %1 = alg.update add %0 into %x[%at] over(%t) : f32, tensor<4096xf32>
  return %1 : tensor<4096xf32>
}
