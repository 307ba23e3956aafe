// RUN: raddle-opt %s --alg-flatten-sweeps | FileCheck %s

// CHECK: %[[FLAT:.*]] = alg.index "c,t" size ["*", "C", 64]
// CHECK: alg.reduce max %{{.*}} over(%[[FLAT]])
// CHECK: alg.reduce sum %{{.*}} over(%[[FLAT]])
func.func @normalised(%x: tensor<128x?x64xf32> {alg.shape = [128, "C", 64]},
                      %v: tensor<?x64x32xf32> {alg.shape = ["C", 64, 32]}) -> tensor<128x32xf32> {
  %i = alg.index "i" size 128
  %c = alg.index "c" size "C"
  %t = alg.index "t" size 64
  %e = alg.index "e" size 32
  %score = alg.read %x[%i, %c, %t] : tensor<128x?x64xf32>
  %value = alg.read %v[%c, %t, %e] : tensor<?x64x32xf32>
  %most = alg.reduce max %score over(%c, %t) : f32
  %shifted = arith.subf %score, %most : f32
  %term = arith.mulf %shifted, %value : f32
  %sum = alg.reduce sum %term over(%c, %t) : f32
  %out = alg.tensor %sum axes(%i, %e) : f32 -> tensor<128x32xf32>
  return %out : tensor<128x32xf32>
}
