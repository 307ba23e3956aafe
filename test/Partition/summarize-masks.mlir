// RUN: raddle-opt %s --raddle-fuse='typical=S=8192' | FileCheck %s
// RUN: raddle-opt %s --raddle-fuse='typical=S=256' | FileCheck %s --check-prefix=SHORT
// RUN: raddle-opt %s --raddle-fuse='typical=S=16384' | FileCheck %s --check-prefix=LONG

// CHECK: alg.reduce min %{{.*}} over(%member)
// CHECK: alg.reduce max %{{.*}} over(%member)
// CHECK: alg.bounded
// CHECK-NOT: alg.bounded
// CHECK: alg.sweep
// LONG: alg.index "member" size 1024
// LONG: %[[FINE:.*]] = alg.bounded
// LONG: alg.bounded %[[FINE]] by
// SHORT-NOT: alg.bounded
func.func @documents(%a: tensor<?x?xbf16> {alg.shape = ["S", "S"]}, %b: tensor<?x4096xbf16> {alg.shape = ["S", 4096]},
                     %label: tensor<?xi32> {alg.shape = ["S"]}) -> tensor<?x4096xf32> {
  %i = alg.index "i" size "S"
  %j = alg.index "j" size "S"
  %n = alg.index "n" size 4096
  %own = alg.read %label[%i] : tensor<?xi32>
  %other = alg.read %label[%j] : tensor<?xi32>
  %same = arith.cmpi eq, %own, %other : i64
  %0 = alg.read %a[%i, %j] : tensor<?x?xbf16>
  %1 = alg.read %b[%j, %n] : tensor<?x4096xbf16>
  %2 = arith.extf %0 : bf16 to f32
  %3 = arith.extf %1 : bf16 to f32
  %term = arith.mulf %2, %3 : f32
  %sum = alg.reduce sum %term over(%j) where %same : f32
  %out = alg.tensor %sum axes(%i, %n) : f32 -> tensor<?x4096xf32>
  return %out : tensor<?x4096xf32>
}
