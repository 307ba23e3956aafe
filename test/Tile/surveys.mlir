// RUN: raddle-opt %s --raddle-fuse='typical=S=16384' --raddle-plan-tiles='candidates=1 typical=S=16384' \
// RUN:   --raddle-build-tiles --canonicalize --cse | FileCheck %s

// A band of columns is one range, found roughly and then finely.
// CHECK-LABEL: tile.kernel @band_0
// CHECK-COUNT-2: tile.sift
// CHECK-NOT: tile.nth
// CHECK: arith.cmpi sle, {{.*}}xi32
// CHECK: tile.mask
func.func @band(%a: tensor<?x?xbf16> {alg.shape = ["S", "S"]},
                %b: tensor<?x256xbf16> {alg.shape = ["S", 256]}) -> tensor<?x256xf32> {
  %i = alg.index "i" size "S"
  %j = alg.index "j" size "S"
  %n = alg.index "n" size 256
  %width = arith.constant 1000 : i64
  %two = arith.constant 2 : i64
  %half = arith.floordivsi %j, %two : i64
  %apart = arith.subi %i, %half : i64
  %distance = math.absi %apart : i64
  %near = arith.cmpi sle, %distance, %width : i64
  %0 = alg.read %a[%i, %j] : tensor<?x?xbf16>
  %1 = alg.read %b[%j, %n] : tensor<?x256xbf16>
  %2 = arith.extf %0 : bf16 to f32
  %3 = arith.extf %1 : bf16 to f32
  %term = arith.mulf %2, %3 : f32
  %sum = alg.reduce sum %term over(%j) where %near : f32
  %out = alg.tensor %sum axes(%i, %n) : f32 -> tensor<?x256xf32>
  return %out : tensor<?x256xf32>
}

// The blocks of a table are listed.
// CHECK-LABEL: tile.kernel @table_0
// CHECK: tile.sift
// CHECK: tile.loop
// CHECK: tile.nth
func.func @table(%a: tensor<?x?xbf16> {alg.shape = ["S", "S"]}, %b: tensor<?x256xbf16> {alg.shape = ["S", 256]},
                 %keep: tensor<?x?xi1> {alg.shape = ["N", "N"]}) -> tensor<?x256xf32> {
  %i = alg.index "i" size "S"
  %j = alg.index "j" size "S"
  %n = alg.index "n" size 256
  %side = arith.constant 128 : i64
  %row = arith.floordivsi %i, %side : i64
  %column = arith.floordivsi %j, %side : i64
  %kept = alg.read %keep[%row, %column] : tensor<?x?xi1>
  %0 = alg.read %a[%i, %j] : tensor<?x?xbf16>
  %1 = alg.read %b[%j, %n] : tensor<?x256xbf16>
  %2 = arith.extf %0 : bf16 to f32
  %3 = arith.extf %1 : bf16 to f32
  %term = arith.mulf %2, %3 : f32
  %sum = alg.reduce sum %term over(%j) where %kept : f32
  %out = alg.tensor %sum axes(%i, %n) : f32 -> tensor<?x256xf32>
  return %out : tensor<?x256xf32>
}
