// RUN: raddle-opt %s --alg-place-results | FileCheck %s

// CHECK-LABEL: @digits
// CHECK: %[[FIRST:.*]] = arith.muli %g, %c4_i64
// CHECK: %[[AT:.*]] = arith.addi %[[FIRST]], %m
// CHECK: %[[AXIS:.*]] = alg.index "n" size 30 at %[[AT]]
// CHECK: alg.tensor %{{.*}} axes(%[[AXIS]]) {alg.stage = 1 : i64}
// CHECK-NOT: alg.tensor
func.func @digits(%x: tensor<8x4xf32>) -> tensor<30xf32> {
  %g = alg.index "g" size 8
  %m = alg.index "m" size 4
  %n = alg.index "n" size 30
  %own = alg.read %x[%g, %m] : tensor<8x4xf32>
  %split = alg.tensor %own axes(%g, %m) {alg.stage = 1} : f32 -> tensor<8x4xf32>
  %four = arith.constant 4 : i64
  %group = arith.floordivsi %n, %four : i64
  %first = arith.muli %group, %four : i64
  %member = arith.subi %n, %first : i64
  %copy = alg.read %split[%group, %member] : tensor<8x4xf32>
  %out = alg.tensor %copy axes(%n) : f32 -> tensor<30xf32>
  return %out : tensor<30xf32>
}

// The copy also writes zeros, past the tensor's end.
// CHECK-LABEL: @longer
// CHECK-COUNT-2: alg.tensor
func.func @longer(%x: tensor<8x4xf32>) -> tensor<40xf32> {
  %g = alg.index "g" size 8
  %m = alg.index "m" size 4
  %n = alg.index "n" size 40
  %own = alg.read %x[%g, %m] : tensor<8x4xf32>
  %split = alg.tensor %own axes(%g, %m) {alg.stage = 1} : f32 -> tensor<8x4xf32>
  %four = arith.constant 4 : i64
  %group = arith.floordivsi %n, %four : i64
  %first = arith.muli %group, %four : i64
  %member = arith.subi %n, %first : i64
  %copy = alg.read %split[%group, %member] : tensor<8x4xf32>
  %out = alg.tensor %copy axes(%n) : f32 -> tensor<40xf32>
  return %out : tensor<40xf32>
}
