// RUN: raddle-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{shared}}
!r = !pipe.ring<f32>

// -----

func.func private @f()
tile.kernel @k for @f blocks 1 {
  // expected-error @+1 {{one warp or whole warpgroups}}
  pipe.role warps 2 registers 40 { tile.block }
}

// -----

func.func private @f()
tile.kernel @k for @f blocks 1 {
  pipe.role warps 1 registers 40 { tile.block }
  // expected-error @+1 {{must come before the narrow roles}}
  pipe.role warps 4 registers 232 { tile.block }
}

// -----

func.func private @f()
tile.kernel @k for @f blocks 1 {
  // expected-error @+1 {{can only fill rings}}
  pipe.role warps 1 registers 40 { pipe.take_turn 0 }
}

// -----

!tile = !tile.shared<64, 64, bf16>
func.func private @f()
tile.kernel @k for @f blocks 1 {
  %n = tile.block
  %ring = pipe.ring depth 2 releases 1 : !pipe.ring<!tile>
  // expected-error @+1 {{must yield a load for each tile}}
  pipe.fill %ring[%n] : !pipe.ring<!tile> { tile.yield %n : i32 }
}

// -----

#acc = #tile.layout<registers = [[2, 0, 1], [2, 8, 0], [8, 0, 8]],
                    lanes = [[4, 0, 2], [8, 1, 0]], warps = [[4, 16, 0]]>
!acc = tensor<64x64xf32, #acc>
!tile = !tile.shared<64, 64, bf16>
func.func @f(%t: !tile) {
  // expected-error @+1 {{needs 64 rows from row 64}}
  %0 = pipe.issue %t, %t {first_row = 64} : !tile, !tile -> !acc
  return
}
