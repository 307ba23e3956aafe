// RUN: raddle-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{reach every element exactly once}}
#l = #tile.layout<registers = [[2, 0, 2]], lanes = [[32, 1, 0]], warps = [[4, 32, 0]]>

// -----

// expected-error @+1 {{32 or 64 lanes, and whole warpgroups}}
#l = #tile.layout<registers = [], lanes = [[16, 1, 0]], warps = [[4, 16, 0]]>

// -----

// expected-error @+1 {{holds what a product can take, not 'f64'}}
!t = !tile.shared<64, 64, f64>

// -----

// expected-error @+1 {{rows must be a multiple of 8}}
!t = !tile.shared<12, 64, f16>

// -----

// expected-error @+1 {{columns must be a multiple of 16}}
!t = !tile.shared<64, 24, f16>

// -----

// expected-error @+1 {{not a function}}
tile.kernel @k for @missing blocks 1 {
  tile.block
}

// -----

func.func private @f()
// expected-error @+1 {{whole warpgroups}}
tile.kernel @k for @f blocks 1 attributes {warps = 6} {
  tile.block
}

// -----

func.func private @f()
// expected-error @+1 {{only one pipelined loop}}
tile.kernel @k for @f blocks 1 attributes {target = "sm_80"} {
  %n = tile.block
  %a = tile.loop %n interior %n to %n init(%n : i32) {
  ^bb0(%trip: i32, %old: i32):
    tile.yield %old : i32
  }
  %b = tile.loop %n interior %n to %n init(%n : i32) {
  ^bb0(%trip: i32, %old: i32):
    tile.yield %old : i32
  }
}

// -----

func.func private @f()
tile.kernel @k for @f blocks 1 {
  %n = tile.block
  // expected-error @+1 {{must take the trip}}
  %r = tile.loop %n interior %n to %n init(%n : i32) {
  ^bb0(%old: i32):
    tile.yield %old : i32
  }
}

// -----

func.func private @f()
tile.kernel @k for @f blocks 1 {
  %n = tile.block
  // expected-error @+1 {{must yield the next value}}
  %r = tile.loop %n interior %n to %n init(%n : i32) {
  ^bb0(%trip: i32, %old: i32):
    tile.yield
  }
}

// -----

func.func private @f()
tile.kernel @k for @f blocks 1 {
  %n = tile.block
  %r = tile.loop %n interior %n to %n init(%n : i32) {
  ^bb0(%trip: i32, %old: i32):
  // expected-error @+1 {{must yield its results}}
  %s = tile.step "s" -> f32 attributes {subtile = 0} { tile.yield %old : i32 }
  tile.yield %old : i32
  }
}

// -----

func.func private @f()
tile.kernel @k for @f blocks 1 {
  %n = tile.block
  %r = tile.loop %n interior %n to %n init(%n : i32) {
  ^bb0(%trip: i32, %old: i32):
  // expected-error @+1 {{must belong to a sub-tile}}
  %s = tile.step "s" -> i32 { tile.yield %old : i32 }
  tile.yield %old : i32
  }
}

// -----

func.func private @f()
tile.kernel @k for @f blocks 1 {
  %n = tile.block
  %r = tile.loop %n interior %n to %n init(%n : i32) {
  ^bb0(%trip: i32, %old: i32):
  // expected-error @+1 {{the kernel does not store}}
  %s = tile.step "s" -> i32 attributes {subtile = 1} { tile.yield %old : i32 }
  tile.yield %old : i32
  }
}

// -----

#acc = #tile.layout<registers = [[2, 0, 1], [2, 8, 0], [8, 0, 8]],
                    lanes = [[4, 0, 2], [8, 1, 0]], warps = [[4, 16, 0]]>
!acc = tensor<64x64xf32, #acc>
!tile = !tile.shared<64, 64, bf16>
func.func private @f()
tile.kernel @k for @f blocks 1 {
  %n = tile.block
  %r = tile.loop %n interior %n to %n init(%n : i32) {
  ^bb0(%trip: i32, %old: i32):
  // expected-error @+1 {{must yield that product alone}}
  %s = tile.step "s" -> i32 attributes {subtile = 0} {
    %t = tile.load 0[%n, %n] rows 0 : !tile
    %p = tile.product %t, %t : !tile, !tile -> !acc
    tile.yield %old : i32
  }
  tile.yield %old : i32
  }
}

// -----

#acc = #tile.layout<registers = [[2, 0, 1], [2, 8, 0], [8, 0, 8]],
                    lanes = [[4, 0, 2], [8, 1, 0]], warps = [[4, 16, 0]]>
#row = #tile.layout<registers = [[2, 8, 0]], lanes = [[4, 0, 0], [8, 1, 0]],
                    warps = [[4, 16, 0]]>
!acc = tensor<64x64xf32, #acc>
!row = tensor<64x1xf32, #row>
func.func @f(%x: !acc) {
  // expected-error @+1 {{must repeat along dimensions of extent 1}}
  %0 = tile.broadcast %x : !acc -> !row
  return
}

// -----

#acc = #tile.layout<registers = [[2, 0, 1], [2, 8, 0], [8, 0, 8]],
                    lanes = [[4, 0, 2], [8, 1, 0]], warps = [[4, 16, 0]]>
!acc = tensor<64x64xf32, #acc>
func.func @f(%x: !acc) {
  // expected-error @+1 {{must fold each row}}
  %0 = tile.reduce sum %x : !acc -> f32
  return
}

// -----

#row = #tile.layout<registers = [[2, 8, 0]], lanes = [[4, 0, 0], [8, 1, 0]],
                    warps = [[4, 16, 0]]>
#wide = #tile.layout<registers = [[2, 1, 0]], lanes = [[32, 0, 1]], warps = [[4, 0, 32]]>
#rows = #tile.layout<registers = [[2, 1, 0]], lanes = [[32, 0, 0]], warps = [[4, 0, 0]]>
func.func @f(%x: tensor<2x128xf32, #wide>) {
  // expected-error @+1 {{only for a single row}}
  %0 = tile.reduce sum %x : tensor<2x128xf32, #wide> -> tensor<2x1xf32, #rows>
  return
}

// -----

func.func @f(%n: i32) {
  // expected-error @+1 {{one bound for each row}}
  %0 = tile.columns to %n : i32 -> i1
  return
}

// -----

!tile = !tile.shared<64, 64, bf16>
func.func @f(%n: i32) {
  // expected-error @+1 {{rank 2 to 5, not 1}}
  %0 = tile.load 0[%n] rows 0 : !tile
  return
}

// -----

!tile = !tile.shared<64, 64, bf16>
func.func @f(%n: i32) {
  // expected-error @+1 {{an axis before the last}}
  %0 = tile.load 0[%n, %n] rows 1 : !tile
  return
}

// -----

func.func @f(%n: i32) {
  // expected-error @+1 {{boxes of 512 rows}}
  %0 = tile.load 0[%n, %n] rows 0 : !tile.shared<512, 64, f16>
  return
}

// -----

!tile = !tile.shared<64, 64, bf16>
func.func @f(%n: i32) {
  // expected-error @+1 {{must map a row to an origin}}
  %0 = tile.load 0[] rows 0 boxes 16 { tile.yield %n, %n : i32, i32 } : !tile
  return
}

// -----

!tile = !tile.shared<64, 64, bf16>
func.func @f(%n: i32, %p: i1) {
  // expected-error @+1 {{map a row and a column to an i1}}
  %0 = tile.load 0[%n, %n] rows 0 scrub %p { tile.yield %p : i1 } : !tile
  return
}

// -----

#acc = #tile.layout<registers = [[2, 0, 1], [2, 8, 0], [8, 0, 8]],
                    lanes = [[4, 0, 2], [8, 1, 0]], warps = [[4, 16, 0]]>
!half = tensor<64x64xbf16, #acc>
!tile = !tile.shared<64, 64, bf16>
func.func @f(%t: !tile) {
  // expected-error @+1 {{whole rows, in the layout}}
  %0 = tile.read %t {first_row = 64} : !tile -> !half
  return
}

// -----

#acc = #tile.layout<registers = [[2, 0, 1], [2, 8, 0], [8, 0, 8]],
                    lanes = [[4, 0, 2], [8, 1, 0]], warps = [[4, 16, 0]]>
!acc = tensor<64x64xf32, #acc>
!tile = !tile.shared<64, 64, bf16>
func.func @f(%t: !tile, %x: !acc) {
  // expected-error @+1 {{one element type}}
  %0 = tile.product %x, %t : !acc, !tile -> !acc
  return
}

// -----

#acc = #tile.layout<registers = [[2, 0, 1], [2, 8, 0], [8, 0, 8]],
                    lanes = [[4, 0, 2], [8, 1, 0]], warps = [[4, 16, 0]]>
!acc = tensor<64x64xf32, #acc>
!tile = !tile.shared<64, 64, bf16>
func.func @f(%t: !tile, %u: !tile.shared<32, 64, bf16>) {
  // expected-error @+1 {{but has 64 and 32}}
  %0 = tile.product %t, %u : !tile, !tile.shared<32, 64, bf16> -> !acc
  return
}

// -----

#acc = #tile.layout<registers = [[2, 0, 1], [2, 8, 0], [8, 0, 8]],
                    lanes = [[4, 0, 2], [8, 1, 0]], warps = [[4, 16, 0]]>
!acc = tensor<64x64xf32, #acc>
!tile = !tile.shared<64, 64, bf16>
func.func @f(%t: !tile) {
  // expected-error @+1 {{needs 64 rows from row 64}}
  %0 = tile.product %t, %t {first_row = 64} : !tile, !tile -> !acc
  return
}

// -----

#acc = #tile.layout<registers = [[2, 0, 1], [2, 8, 0], [8, 0, 8]],
                    lanes = [[4, 0, 2], [8, 1, 0]], warps = [[4, 16, 0]]>
!acc = tensor<64x64xf32, #acc>
!half = tensor<64x64xbf16, #acc>
!tile = !tile.shared<64, 64, bf16>
func.func @f(%t: !tile, %x: !half) {
  // expected-error @+1 {{in the layout of an accumulator}}
  %0 = tile.product %x, %t {lhs_transposed} : !half, !tile -> !acc
  return
}

// -----

#row = #tile.layout<registers = [[2, 8, 0]], lanes = [[4, 0, 0], [8, 1, 0]],
                    warps = [[4, 16, 0]]>
!row = tensor<64x1xf32, #row>
!tile = !tile.shared<64, 64, bf16>
func.func @f(%t: !tile) {
  // expected-error @+1 {{an accumulator of 64 columns}}
  %0 = tile.product %t, %t : !tile, !tile -> !row
  return
}

// -----

#acc = #tile.layout<registers = [[2, 0, 1], [2, 8, 0], [8, 0, 8]],
                    lanes = [[4, 0, 2], [8, 1, 0]], warps = [[4, 16, 0]]>
!acc = tensor<64x64xf32, #acc>
!half = tensor<64x64xbf16, #acc>
!tile = !tile.shared<64, 64, bf16>
func.func @f(%t: !tile, %x: !half) {
  // expected-error @+1 {{needs a staging buffer}}
  %0 = tile.product %t, %x : !tile, !half -> !acc
  return
}

// -----

func.func @f(%i: i64, %p: i1) {
  // expected-error @+1 {{cannot read 4 neighbours}}
  %0 = tile.gather 0[%i] if %p {vector = 4} : i64, i1 -> f32
  return
}

// -----

#row = #tile.layout<registers = [[2, 8, 0]], lanes = [[4, 0, 0], [8, 1, 0]],
                    warps = [[4, 16, 0]]>
!row = tensor<64x1xf32, #row>
func.func @f(%i: i64, %x: !row) {
  // expected-error @+1 {{saves pairs of elements}}
  tile.keep %x in 0[%i of 1] : !row
  return
}

// -----

#acc = #tile.layout<registers = [[2, 0, 1], [2, 8, 0], [8, 0, 8]],
                    lanes = [[4, 0, 2], [8, 1, 0]], warps = [[4, 16, 0]]>
!acc = tensor<64x64xf32, #acc>
func.func @f(%i: i64, %x: !acc) {
  // expected-error @+1 {{needs a cache}}
  %0 = tile.recall 0[%i] else %x : !acc
  return
}

// -----

#acc = #tile.layout<registers = [[2, 0, 1], [2, 8, 0], [8, 0, 8]],
                    lanes = [[4, 0, 2], [8, 1, 0]], warps = [[4, 16, 0]]>
!acc = tensor<64x64xf32, #acc>
func.func @f(%x: !acc, %i: i64, %p: tensor<64x64xi1, #acc>, %n: i32) {
  // expected-error @+1 {{one flag for each row}}
  tile.store %x to 0[%i] if %p columns %n stride %i {subtile = 0} : !acc, i64, tensor<64x64xi1, #acc>
  return
}

// -----

#acc = #tile.layout<registers = [[2, 0, 1], [2, 8, 0], [8, 0, 8]],
                    lanes = [[4, 0, 2], [8, 1, 0]], warps = [[4, 16, 0]]>
!acc = tensor<64x64xf32, #acc>
func.func @f(%x: !acc, %i: i64, %p: i1, %n: i32) {
  // expected-error @+1 {{as a box only a 16-bit accumulator}}
  tile.store %x to 0[%i] if %p columns %n stride %i origin[%n, %n] {subtile = 0} : !acc, i64, i1
  return
}

// -----

#acc = #tile.layout<registers = [[2, 0, 1], [2, 8, 0], [8, 0, 8]],
                    lanes = [[4, 0, 2], [8, 1, 0]], warps = [[4, 16, 0]]>
!acc = tensor<64x64xf32, #acc>
func.func @f(%x: !acc) {
  // expected-error @+1 {{one factor for each row}}
  %0 = tile.rescale %x by %x : !acc, !acc
  return
}

// -----

#acc = #tile.layout<registers = [[2, 0, 1], [2, 8, 0], [8, 0, 8]],
                    lanes = [[4, 0, 2], [8, 1, 0]], warps = [[4, 16, 0]]>
!acc = tensor<64x64xf32, #acc>
func.func @f(%x: !acc) {
  // expected-error @+1 {{a source for each of 32 elements}}
  %1 = tile.permute %x from [1, 0] : !acc
  return
}

// -----

#acc = #tile.layout<registers = [[2, 0, 1], [2, 8, 0], [8, 0, 8]],
                    lanes = [[4, 0, 2], [8, 1, 0]], warps = [[4, 16, 0]]>
!tile = !tile.shared<64, 64, f8E4M3FN>
func.func @f(%a: !tile) {
  // expected-error @+1 {{needs factors that are contiguous in the sum}}
  %0 = tile.product %a, %a : !tile, !tile -> tensor<64x64xf32, #acc>
  return
}

// -----

func.func @f(%a: !tile.shared<64, 32, f8E5M2>) {
  // expected-error @+1 {{swap the two extents}}
  %0 = tile.transpose %a : !tile.shared<64, 32, f8E5M2> -> !tile.shared<64, 32, f8E5M2>
  return
}

// -----

func.func @f(%n: i64) {
  // expected-error @+1 {{must map a position to an i64}}
  %0:2 = tile.survey %n to %n {
  ^bb0(%position: i64):
    tile.yield %position, %position : i64, i64
  }
  return
}

// -----

func.func @f(%n: i32) {
  // expected-error @+1 {{to an i1 for each test}}
  %0:4 = tile.sift %n {
  ^bb0(%number: i32):
    tile.yield %number : i32
  } : (i32) (i32) (i32) (i64)
  return
}

// -----

func.func @f(%flag: i1, %x: f32) {
  // expected-error @+1 {{must yield its own types}}
  %0 = tile.if_any %flag : i1 among %flag : i1 else %x : f32 -> f32 {
    tile.yield %flag : i1
  }
  return
}
