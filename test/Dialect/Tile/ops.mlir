// RUN: raddle-opt %s | raddle-opt | FileCheck %s

#acc = #tile.layout<registers = [[2, 0, 1], [2, 8, 0], [8, 0, 8]],
                    lanes = [[4, 0, 2], [8, 1, 0]], warps = [[4, 16, 0]]>
#row = #tile.layout<registers = [[2, 8, 0]], lanes = [[4, 0, 0], [8, 1, 0]],
                    warps = [[4, 16, 0]]>
!acc = tensor<64x64xf32, #acc>
!half = tensor<64x64xbf16, #acc>
!row = tensor<64x1xf32, #row>
!tile = !tile.shared<64, 64, bf16>

// CHECK-DAG: #r64x64l = #tile.layout<registers = {{\[\[}}2, 0, 1], [2, 8, 0], [8, 0, 8]]
func.func private @f(tensor<?x?xbf16>, f32) -> tensor<?x?xf32>

// CHECK: tile.kernel @f_0 for @f blocks ["ceildiv", "M", 64]
tile.kernel @f_0 for @f blocks ["ceildiv", "M", 64] {
  %true = arith.constant true
  // CHECK: tile.block
  // CHECK: tile.parameter ["stride", 0, 0]
  // CHECK: tile.scalar 1 : f32
  %block = tile.block
  %stride = tile.parameter ["stride", 0, 0]
  %scale = tile.scalar 1 : f32
  // CHECK: tile.iota 1
  // CHECK: tile.columns from %{{.*}} : i32 to
  // CHECK: tile.gather 0[%{{.*}}] if %{{.*}} {contiguous = 1 : i64, vector = 2 : i64}
  %offsets = tile.iota 1 : tensor<64x64xi64, #acc>
  %inside = tile.columns from %block : i32 to %block : i32 -> tensor<64x64xi1, #acc>
  %x = tile.gather 0[%offsets] if %inside {contiguous = 1, vector = 2}
      : tensor<64x64xi64, #acc>, tensor<64x64xi1, #acc> -> !half
  // CHECK: tile.keep %{{.*}} in 0[%{{.*}} of 4]
  // CHECK: tile.recall 0[%{{.*}}] else
  tile.keep %x in 0[%stride of 4] : !half
  %again = tile.recall 0[%stride] else %x : !half
  // CHECK: tile.load 0[] rows 0 boxes 16 {
  // CHECK: } scrub %true {
  %pages = tile.load 0[] rows 0 boxes 16 {
  ^bb0(%first: i32):
    tile.yield %first, %block : i32, i32
  } scrub %true {
  ^bb0(%r: i32, %c: i32):
    tile.yield %true : i1
  } : !tile
  // CHECK: tile.read %{{.*}} {transposed}
  %read = tile.read %pages {transposed} : !tile -> !half
  %init = tile.broadcast %scale : f32 -> !acc
  // CHECK: tile.loop %{{.*}} interior %{{.*}} to %{{.*}} init(
  // CHECK: tile.step "product0.0" -> tensor<64x64xf32, #r64x64l> attributes {subtile = 0 : i64}
  // CHECK: tile.product %{{.*}} plus %{{.*}} {rhs_transposed, staging = 0 : i64}
  %sum = tile.loop %block interior %block to %block init(%init : !acc) {
  ^bb0(%trip: i32, %old: !acc):
    %new = tile.step "product0.0" -> !acc attributes {subtile = 0} {
      %p = tile.product %read, %again plus %old {rhs_transposed, staging = 0} : !half, !half -> !acc
      tile.yield %p : !acc
    }
    tile.yield %new : !acc
  }
  // CHECK: tile.mask
  // CHECK: tile.reduce max
  // CHECK: tile.store %{{.*}} to 2[%{{.*}}] if %true columns
  %kept = tile.mask %inside, %sum, %init : tensor<64x64xi1, #acc>, !acc
  %top = tile.reduce max %kept : !acc -> !row
  tile.store %top to 2[%stride] if %true columns %block stride %stride {subtile = 0} : !row, i64, i1
}
