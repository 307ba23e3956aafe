// RUN: raddle-opt %s --raddle-defer-reductions | FileCheck %s

#acc = #tile.layout<registers = [[2, 0, 1], [2, 8, 0], [8, 0, 8]],
                    lanes = [[4, 0, 2], [8, 1, 0]], warps = [[4, 16, 0]]>
#row = #tile.layout<registers = [[2, 8, 0]], lanes = [[4, 0, 0], [8, 1, 0]],
                    warps = [[4, 16, 0]]>
!acc = tensor<64x64xf32, #acc>
!row = tensor<64x1xf32, #row>

// The total becomes one partial sum for each lane. The maximum is read on every
// trip, and the other sum would count its start four times.
// CHECK-LABEL: @states
// CHECK: %[[OUT:.*]]:3 = tile.loop
// CHECK: tile.reduce max {{.*}} -> tensor<64x1xf32
// CHECK: tile.reduce sum {{.*}} -> tensor<64x4xf32
// CHECK: tile.reduce sum {{.*}} -> tensor<64x1xf32
// CHECK: tile.yield
// CHECK: %[[TOTAL:.*]] = tile.reduce sum %[[OUT]]#1 : tensor<64x4xf32
// CHECK: return %[[TOTAL]], %[[OUT]]#2
func.func @states(%n: i32, %x: !acc, %start: !row) -> (!row, !row) {
  %zero = arith.constant 0.0 : f32
  %zeros = tile.broadcast %zero : f32 -> !row
  %out:3 = tile.loop %n interior %n to %n init(%start, %zeros, %start : !row, !row, !row) {
  ^bb0(%trip: i32, %top: !row, %total: !row, %other: !row):
    %0 = tile.reduce max %x : !acc -> !row
    %1 = arith.maximumf %top, %0 : !row
    %2 = tile.reduce sum %x : !acc -> !row
    %3 = arith.mulf %total, %1 : !row
    %4 = arith.addf %3, %2 : !row
    %5 = tile.reduce sum %x : !acc -> !row
    %6 = arith.addf %other, %5 : !row
    tile.yield %1, %4, %6 : !row, !row, !row
  }
  return %out#1, %out#2 : !row, !row
}
