// RUN: raddle-opt %s --alg-group-factors=target=sm_90a --alg-group-terms=target=sm_90a | FileCheck %s

// CHECK-LABEL: @many_terms_are_sorted
// CHECK: alg.reduce sum %{{.*}} over(%step) where
func.func @many_terms_are_sorted(
    %v: tensor<999999xf32> {alg.shape = [999999]},
    %key: tensor<999999xi32> {alg.shape = [999999]})
    -> (tensor<99999xf32> {alg.shape = [99999]}) {
  %t = alg.index "t" size 999999
  %c = alg.index "c" size 99999
  %at = alg.read %key[%t] : tensor<999999xi32>
  %here = arith.cmpi eq, %at, %c : i64
  %0 = alg.read %v[%t] : tensor<999999xf32>
  %1 = alg.reduce sum %0 over(%t) where %here : f32
  %2 = alg.tensor %1 axes(%c) : f32 -> tensor<99999xf32>
  return %2 : tensor<99999xf32>
}

// CHECK-LABEL: @few_are_not
// CHECK-NOT: alg.update
// CHECK: alg.reduce sum %{{.*}} over(%t) where
func.func @few_are_not(
    %v: tensor<99xf32> {alg.shape = [99]},
    %key: tensor<99xi32> {alg.shape = [99]})
    -> (tensor<9xf32> {alg.shape = [9]}) {
  %t = alg.index "t" size 99
  %c = alg.index "c" size 9
  %at = alg.read %key[%t] : tensor<99xi32>
  %here = arith.cmpi eq, %at, %c : i64
  %0 = alg.read %v[%t] : tensor<99xf32>
  %1 = alg.reduce sum %0 over(%t) where %here : f32
  %2 = alg.tensor %1 axes(%c) : f32 -> tensor<9xf32>
  return %2 : tensor<9xf32>
}

// CHECK-LABEL: @a_tile_shares_its_matrix
// CHECK: %[[GROUP:.*]] = alg.read %{{.*}}[%tile]
// CHECK: alg.read %arg1[%[[GROUP]], %n, %k]
// CHECK: alg.update set {{.*}} over(%tile, %row, %n) unique
func.func @a_tile_shares_its_matrix(
    %x: tensor<9999x512xf32> {alg.shape = [9999, 512]},
    %w: tensor<8x512x512xf32> {alg.shape = [8, 512, 512]},
    %key: tensor<9999xi32> {alg.shape = [9999]})
    -> (tensor<9999x512xf32> {alg.shape = [9999, 512]}) {
  %t = alg.index "t" size 9999
  %n = alg.index "n" size 512
  %k = alg.index "k" size 512
  %e = alg.read %key[%t] : tensor<9999xi32>
  %0 = alg.read %x[%t, %k] : tensor<9999x512xf32>
  %1 = alg.read %w[%e, %n, %k] : tensor<8x512x512xf32>
  %2 = arith.mulf %0, %1 : f32
  %3 = alg.reduce sum %2 over(%k) : f32
  %4 = alg.tensor %3 axes(%t, %n) : f32 -> tensor<9999x512xf32>
  return %4 : tensor<9999x512xf32>
}
