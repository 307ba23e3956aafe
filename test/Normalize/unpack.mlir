// RUN: raddle-opt %s --alg-unpack --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @nibbles
// CHECK-SAME: tensor<?xui8> {alg.encoding = ui4, alg.shape = {{\[\[}}"//", "N", 2]]}
// CHECK-SAME: must have an even length
// CHECK: %[[PAIR:.*]] = arith.floordivsi %i, %c2_i64
// CHECK: %[[BYTE:.*]] = alg.read %arg0[%[[PAIR]]]
// CHECK: %[[LOW:.*]] = arith.shrsi %[[BYTE]]
// CHECK: %[[CODE:.*]] = arith.andi %[[LOW]], %c15_i64
// CHECK: alg.tensor %[[CODE]] axes(%i)
func.func @nibbles(%w: tensor<?xui4> {alg.shape = ["N"]})
    -> (tensor<?xi32> {alg.shape = ["N"]}) {
  %i = alg.index "i" size "N"
  %0 = alg.read %w[%i] : tensor<?xui4>
  %1 = alg.tensor %0 axes(%i) : i64 -> tensor<?xi32>
  return %1 : tensor<?xi32>
}

// -----

func.func @odd_result() -> (tensor<3xui4> {alg.shape = [3]}) {
  %i = alg.index "i" size 3
  // expected-error @below {{a byte holds two elements of a result}}
  %0 = alg.tensor %i axes(%i) : i64 -> tensor<3xui4>
  return %0 : tensor<3xui4>
}
