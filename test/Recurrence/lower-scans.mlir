// The second run shows that the stages print and parse.
// RUN: raddle-opt %s --raddle-fuse=target=sm_90a --split-input-file | raddle-opt --split-input-file | FileCheck %s

// An earlier stage makes the matrices, and the steps multiply the state by them.
// CHECK-LABEL: @decays_along_the_keys_stage1
// CHECK: alg.steps over(%{{.*}}) carry() from() to()
// CHECK-COUNT-15: alg.contract
// CHECK-LABEL: @decays_along_the_keys_stage2
// CHECK: alg.contract
// CHECK: alg.steps over(%t_chunk)
// CHECK-COUNT-2: alg.contract
// CHECK: alg.steps over(%t)
// CHECK: alg.rewrite
!in = tensor<32x2048x128xbf16>
!states = tensor<2048x32x128x128xf32>
func.func @decays_along_the_keys(
    %q: !in {alg.shape = [32, 2048, 128]}, %k: !in {alg.shape = [32, 2048, 128]},
    %v: !in {alg.shape = [32, 2048, 128]}, %a: !in {alg.shape = [32, 2048, 128]})
    -> (tensor<32x2048x128xf32> {alg.shape = [32, 2048, 128]}) {
  %b = alg.index "b" size 32
  %t = alg.index "t" size 2048
  %d = alg.index "d" size 128
  %e = alg.index "e" size 128
  %0 = alg.read %q[%b, %t, %d] : !in
  %1 = alg.read %k[%b, %t, %d] : !in
  %2 = alg.read %v[%b, %t, %e] : !in
  %3 = alg.read %a[%b, %t, %d] : !in
  %query = arith.extf %0 : bf16 to f32
  %key = arith.extf %1 : bf16 to f32
  %value = arith.extf %2 : bf16 to f32
  %decay = arith.extf %3 : bf16 to f32
  %zero = arith.constant 0.0 : f32
  %init = alg.tensor %zero axes(%b, %d, %e) : f32 -> tensor<32x128x128xf32>
  %s = alg.state [2048, 32, 128, 128] : !states
  %old = alg.read %s[%t, %b, %d, %e] : !states
  %kept = arith.mulf %decay, %old : f32
  %written = arith.mulf %key, %value : f32
  %new = arith.addf %kept, %written : f32
  %next = alg.tensor %new axes(%t, %b, %d, %e) : f32 -> !states
  %before, %after, %final = alg.scan(%s) from(%init : tensor<32x128x128xf32>) to(%next) : !states
  %own = alg.read %after[%t, %b, %d, %e] : !states
  %term = arith.mulf %query, %own : f32
  %sum = alg.reduce sum %term over(%d) : f32
  %y = alg.tensor %sum axes(%b, %t, %e) : f32 -> tensor<32x2048x128xf32>
  return %y : tensor<32x2048x128xf32>
}

// -----

// CHECK-LABEL: @threads_compose_a_sum_stage0
// CHECK: %{{.*}}, %[[AFTER:.*]], %[[LAST:.*]] = alg.prefix sum from %{{.*}} term
// CHECK: alg.steps over(%t_chunk) reverse carry(%{{.*}}) from(%{{.*}}) to(%[[LAST]])
// CHECK: alg.tensor %[[AFTER]]
!rows = tensor<4096x4096xf32>
func.func @threads_compose_a_sum(%x: !rows {alg.shape = [4096, 4096]})
    -> (!rows {alg.shape = [4096, 4096]}) {
  %m = alg.index "m" size 4096
  %t = alg.index "t" size 4096
  %zero = arith.constant 0.0 : f32
  %init = alg.tensor %zero axes(%m) : f32 -> tensor<4096xf32>
  %s = alg.state [4096, 4096] : !rows
  %old = alg.read %s[%t, %m] : !rows
  %own = alg.read %x[%m, %t] : !rows
  %new = arith.addf %old, %own : f32
  %next = alg.tensor %new axes(%t, %m) : f32 -> !rows
  %before, %after, %final = alg.scan(%s) reverse from(%init : tensor<4096xf32>) to(%next) : !rows
  %total = alg.read %after[%t, %m] : !rows
  %y = alg.tensor %total axes(%m, %t) : f32 -> !rows
  return %y : !rows
}
