// RUN: raddle-opt %s --alg-order-products='typical=M=8192,N=16' --cse | FileCheck %s --check-prefix=TALL
// RUN: raddle-opt %s --alg-order-products='typical=M=16,N=8192' --cse | FileCheck %s --check-prefix=WIDE

// TALL: alg.reduce sum %{{.*}} over(%r)
// TALL: alg.reduce sum %{{.*}} over(%k)
// WIDE: alg.reduce sum %{{.*}} over(%k)
// WIDE: alg.reduce sum %{{.*}} over(%r)
func.func @chain(%x: tensor<?x512xf32> {alg.shape = ["M", 512]}, %a: tensor<512x512xf32> {alg.shape = [512, 512]},
                 %b: tensor<512x?xf32> {alg.shape = [512, "N"]}) -> tensor<?x?xf32> {
  %m = alg.index "m" size "M"
  %k = alg.index "k" size 512
  %r = alg.index "r" size 512
  %n = alg.index "n" size "N"
  %0 = alg.read %x[%m, %k] : tensor<?x512xf32>
  %1 = alg.read %a[%k, %r] : tensor<512x512xf32>
  %2 = alg.read %b[%r, %n] : tensor<512x?xf32>
  %3 = arith.mulf %0, %1 : f32
  %4 = arith.mulf %3, %2 : f32
  %5 = alg.reduce sum %4 over(%k, %r) {alg.any_order} : f32
  %out = alg.tensor %5 axes(%m, %n) : f32 -> tensor<?x?xf32>
  return %out : tensor<?x?xf32>
}

// An inner sum could overflow where the written terms do not.
// TALL-LABEL: @written
// TALL: %[[FAST:.*]] = alg.reduce sum %{{.*}} over(%k) :
// TALL-COUNT-3: alg.reduce max
// TALL: alg.reordered %[[FAST]] {{.*}} over(%k, %r) {order = {{\[}}[0, 1], 2]}
func.func @written(%x: tensor<?x512xf32> {alg.shape = ["M", 512]}, %a: tensor<512x512xf32> {alg.shape = [512, 512]},
                   %b: tensor<512x?xf32> {alg.shape = [512, "N"]}) -> tensor<?x?xf32> {
  %m = alg.index "m" size "M"
  %k = alg.index "k" size 512
  %r = alg.index "r" size 512
  %n = alg.index "n" size "N"
  %0 = alg.read %x[%m, %k] : tensor<?x512xf32>
  %1 = alg.read %a[%k, %r] : tensor<512x512xf32>
  %2 = alg.read %b[%r, %n] : tensor<512x?xf32>
  %3 = arith.mulf %0, %1 : f32
  %4 = arith.mulf %3, %2 : f32
  %5 = alg.reduce sum %4 over(%k, %r) : f32
  %out = alg.tensor %5 axes(%m, %n) : f32 -> tensor<?x?xf32>
  return %out : tensor<?x?xf32>
}
