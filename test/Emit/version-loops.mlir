// RUN: raddle-opt %s --raddle-version-loops | FileCheck %s

#wide = #tile.layout<registers = [[8, 0, 1]], lanes = [[32, 0, 8]], warps = [[4, 0, 256]]>
!flags = tensor<1x1024xi1, #wide>
!row = tensor<1x1024xf32, #wide>

func.func private @f()

// CHECK-LABEL: @rows
// CHECK: scf.for %[[AT:.*]] = %{{.*}} to %[[SIZE:.*]] step
// CHECK: %[[LEFT:.*]] = arith.subi %[[SIZE]], %[[AT]]
// CHECK: %[[END:.*]] = arith.trunci %[[LEFT]]
// CHECK: %[[WHOLE:.*]] = arith.cmpi sge, %[[END]], %c1024_i32
// CHECK: scf.if %[[WHOLE]]
// CHECK-NOT: tile.columns
// CHECK: %[[ALL:.*]] = tile.broadcast %true
// CHECK: arith.select %[[ALL]]
// CHECK: } else {
// CHECK: %[[SOME:.*]] = tile.columns
// CHECK: arith.select %[[SOME]]

// An end that a reduction gives is not known when the trip starts.
// CHECK: scf.for
// CHECK-NOT: scf.if
tile.kernel @rows for @f blocks 1 {
  %c0 = arith.constant 0 : i64
  %step = arith.constant 1024 : i64
  %size = tile.parameter "N"
  %one = arith.constant 1.0 : f32
  %ones = tile.broadcast %one : f32 -> !row
  %0 = scf.for %at = %c0 to %size step %step iter_args(%old = %ones) -> !row : i64 {
    %left = arith.subi %size, %at : i64
    %end = arith.trunci %left : i64 to i32
    %exists = tile.columns to %end : i32 -> !flags
    %new = arith.select %exists, %ones, %old : !flags, !row
    scf.yield %new : !row
  }
  %1 = scf.for %at = %c0 to %size step %step iter_args(%old = %ones) -> !row : i64 {
    %total = tile.reduce sum %old : !row -> f32
    %end = arith.fptosi %total : f32 to i32
    %exists = tile.columns to %end : i32 -> !flags
    %new = arith.select %exists, %ones, %old : !flags, !row
    scf.yield %new : !row
  }
}
