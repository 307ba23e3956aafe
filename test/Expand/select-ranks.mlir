// RUN: raddle-opt %s --alg-select-ranks=target=sm_90a | FileCheck %s --implicit-check-not=alg.nth

// CHECK-LABEL: @terms_and_positions_share_their_rounds
// CHECK-COUNT-2: alg.reduce min
// CHECK-NOT: alg.reduce
func.func @terms_and_positions_share_their_rounds(
    %x: tensor<64xf32> {alg.shape = [64]})
    -> (tensor<2xf32> {alg.shape = [2]}, tensor<2xi32> {alg.shape = [2]}) {
  %j = alg.index "j" size 64
  %r = alg.index "r" size 2
  %0 = alg.read %x[%j] : tensor<64xf32>
  %1 = alg.nth %r of 2 descending %0 over(%j) : f32
  %2 = alg.nth %r of 2 descending position %0 over(%j) : f32
  %3 = alg.tensor %1 axes(%r) : f32 -> tensor<2xf32>
  %4 = alg.tensor %2 axes(%r) : i64 -> tensor<2xi32>
  return %3, %4 : tensor<2xf32>, tensor<2xi32>
}

// CHECK-LABEL: @sixteen_bits_take_two_passes
// CHECK-COUNT-2: alg.update add
// CHECK-NOT: alg.update add
func.func @sixteen_bits_take_two_passes(
    %x: tensor<9999xbf16> {alg.shape = [9999]})
    -> (tensor<9999xi32> {alg.shape = [9999]}) {
  %j = alg.index "j" size 9999
  %r = alg.index "r" size 9999
  %0 = alg.read %x[%j] : tensor<9999xbf16>
  %1 = arith.extf %0 : bf16 to f32
  %2 = alg.nth %r of 9999 position %1 over(%j) : f32
  %3 = alg.tensor %2 axes(%r) : i64 -> tensor<9999xi32>
  return %3 : tensor<9999xi32>
}
