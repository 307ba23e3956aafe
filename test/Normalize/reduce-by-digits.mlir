// RUN: raddle-opt %s --alg-reduce-by-digits | FileCheck %s

// CHECK-LABEL: @once_for_each_group
// CHECK: %c_group = alg.index "c_group" size 8
// CHECK: %[[SUM:.*]] = alg.reduce sum
// CHECK: %[[GROUPS:.*]] = alg.tensor %[[SUM]] axes(%c_group)
// CHECK: alg.read %[[GROUPS]]
func.func @once_for_each_group(%x: tensor<32xf32> {alg.shape = [32]}) -> tensor<32xf32> {
  %c = alg.index "c" size 32
  %r = alg.index "r" size 4
  %four = arith.constant 4 : i64
  %group = arith.floordivsi %c, %four : i64
  %first = arith.muli %group, %four : i64
  %member = arith.addi %first, %r : i64
  %term = alg.read %x[%member] : tensor<32xf32>
  %sum = alg.reduce sum %term over(%r) : f32
  %out = alg.tensor %sum axes(%c) : f32 -> tensor<32xf32>
  return %out : tensor<32xf32>
}

// Five taps are three steps, and the last may not exist.
// CHECK-LABEL: @every_other_tap
// CHECK: %k_group = alg.index "k_group" size 3
// CHECK-NOT: arith.cmpi eq
// CHECK: %[[EXISTS:.*]] = arith.cmpi slt, %k_group
// CHECK: alg.reduce sum %{{.*}} over(%k_group) where %[[EXISTS]]
func.func @every_other_tap(%w: tensor<5xf32> {alg.shape = [5]}) -> tensor<32xf32> {
  %o = alg.index "o" size 32
  %k = alg.index "k" size 5
  %two = arith.constant 2 : i64
  %at = arith.addi %o, %k : i64
  %half = arith.floordivsi %at, %two : i64
  %even = arith.muli %half, %two : i64
  %meets = arith.cmpi eq, %even, %at : i64
  %term = alg.read %w[%k] : tensor<5xf32>
  %sum = alg.reduce sum %term over(%k) where %meets : f32
  %out = alg.tensor %sum axes(%o) : f32 -> tensor<32xf32>
  return %out : tensor<32xf32>
}
