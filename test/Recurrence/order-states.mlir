// RUN: raddle-opt %s --alg-order-states=target=sm_90a --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @a_state_that_only_feeds_another_goes_first
// CHECK: arith.maximumf
// CHECK: %{{.*}}, %[[TOP:.*]], %{{.*}} = alg.scan(%{{[^,]*}}) from
// CHECK: alg.read %[[TOP]]
// CHECK: alg.scan(%{{[^,]*}}) from
func.func @a_state_that_only_feeds_another_goes_first(%x: tensor<99xf32> {alg.shape = [99]})
    -> (tensor<99xf32> {alg.shape = [99]}) {
  %t = alg.index "t" size 99
  %zero = arith.constant 0.0 : f32
  %init = alg.tensor %zero axes() : f32 -> tensor<f32>
  %m = alg.state [99] : tensor<99xf32>
  %z = alg.state [99] : tensor<99xf32>
  %own = alg.read %x[%t] : tensor<99xf32>
  %oldM = alg.read %m[%t] : tensor<99xf32>
  %oldZ = alg.read %z[%t] : tensor<99xf32>
  %top = arith.maximumf %oldM, %own : f32
  %sum = arith.addf %oldZ, %top : f32
  %nextM = alg.tensor %top axes(%t) : f32 -> tensor<99xf32>
  %nextZ = alg.tensor %sum axes(%t) : f32 -> tensor<99xf32>
  %all:6 = alg.scan(%m, %z) from(%init, %init : tensor<f32>, tensor<f32>) to(%nextM, %nextZ)
      : tensor<99xf32>, tensor<99xf32>
  return %all#3 : tensor<99xf32>
}

// -----

// CHECK-LABEL: @a_sum_up_to_each_position
// CHECK-NOT: alg.reduce
// CHECK: alg.scan(%{{.*}}) from
// CHECK-NOT: alg.reduce
func.func @a_sum_up_to_each_position(%x: tensor<4096xf32> {alg.shape = [4096]})
    -> (tensor<4096xf32> {alg.shape = [4096]}) {
  %i = alg.index "i" size 4096
  %j = alg.index "j" size 4096
  %own = alg.read %x[%j] : tensor<4096xf32>
  %seen = arith.cmpi sle, %j, %i : i64
  %sum = alg.reduce sum %own over(%j) where %seen : f32
  %result = alg.tensor %sum axes(%i) : f32 -> tensor<4096xf32>
  return %result : tensor<4096xf32>
}

// -----

func.func @unbound() -> (tensor<99xf32> {alg.shape = [99]}) {
  %t = alg.index "t" size 99
  // expected-error @+1 {{no scan binds this state}}
  %s = alg.state [99] : tensor<99xf32>
  %old = alg.read %s[%t] : tensor<99xf32>
  %twice = arith.addf %old, %old : f32
  %result = alg.tensor %twice axes(%t) : f32 -> tensor<99xf32>
  return %result : tensor<99xf32>
}
