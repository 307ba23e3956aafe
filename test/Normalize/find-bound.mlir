// RUN: raddle-opt %s --alg-find-bound=typical=N=4096 | FileCheck %s

// Half of 2 * 4096^3 FLOP take 84 us at 822 TFLOP/s, and 64 MiB 22 us at 3 TB/s.
// CHECK-LABEL: @triangular
// CHECK-SAME: bound = {memory = 2.2{{[0-9]*}}E-5 : f64, products = [[PRODUCTS:8.[345][0-9]*E-5]] : f64}
// CHECK-SAME: bound_seconds = [[PRODUCTS]]
func.func @triangular(%a: tensor<?x?xf16> {alg.shape = ["N", "N"]})
    -> (tensor<?x?xf16> {alg.shape = ["N", "N"]}) {
  %m = alg.index "m" size "N"
  %n = alg.index "n" size "N"
  %k = alg.index "k" size "N"
  %0 = alg.read %a[%m, %k] : tensor<?x?xf16>
  %1 = alg.read %a[%k, %n] : tensor<?x?xf16>
  %2 = arith.extf %0 : f16 to f32
  %3 = arith.extf %1 : f16 to f32
  %term = arith.mulf %2, %3 : f32
  %kept = arith.cmpi sle, %k, %m : i64
  %sum = alg.reduce sum %term over(%k) where %kept : f32
  %narrow = arith.truncf %sum : f32 to f16
  %out = alg.tensor %narrow axes(%m, %n) : f16 -> tensor<?x?xf16>
  return %out : tensor<?x?xf16>
}
