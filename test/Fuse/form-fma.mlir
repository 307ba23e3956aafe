// RUN: raddle-opt %s --alg-form-fma | FileCheck %s

// CHECK-LABEL: @scores
// CHECK: %[[S:.*]] = alg.contract
// CHECK: math.fma %[[S]], %arg1, %arg2
// The rounding of s * c must cancel that of its maximum.
// CHECK-NOT: math.fma
// CHECK: arith.subf
func.func @scores(%x: bf16, %c: f32, %bias: f32) -> (f32, f32) {
  %d = alg.index "d" size 64
  %j = alg.index "j" size 64
  %s = alg.contract %x, %x over(%d) : bf16
  %scaled = arith.mulf %s, %c : f32
  %biased = arith.addf %bias, %scaled : f32
  %max = alg.reduce max %scaled over(%j) : f32
  %centred = arith.subf %scaled, %max : f32
  return %biased, %centred : f32, f32
}
