// RUN: raddle-opt %s --raddle-form-steps | FileCheck %s --check-prefix=STEPS
// RUN: raddle-opt %s --raddle-schedule | FileCheck %s
// RUN: raddle-opt %s --raddle-form-steps --raddle-solve-schedule=print-problems 2>&1 \
// RUN:   | FileCheck %s --check-prefix=PROBLEM
// RUN: raddle-opt %s --raddle-form-steps --raddle-solve-schedule=effort=1 --raddle-check-schedule \
// RUN:   | FileCheck %s --check-prefix=FALLBACK
// RUN: not raddle-opt %s --raddle-solve-schedule 2>&1 | FileCheck %s --check-prefix=UNFORMED
// RUN: sed 's/232448/4096/' %S/../../machines/h100-sxm.json > %t.json
// RUN: not raddle-opt %s --raddle-schedule=machine=%t.json 2>&1 | FileCheck %s --check-prefix=SMALL
// RUN: not raddle-opt %s --raddle-pipe 2>&1 | FileCheck %s --check-prefix=UNSOLVED
// RUN: not raddle-opt %s --raddle-emit 2>&1 | FileCheck %s --check-prefix=UNSPLIT

#acc = #tile.layout<registers = [[2, 0, 1], [2, 8, 0], [8, 0, 8]],
                    lanes = [[4, 0, 2], [8, 1, 0]], warps = [[4, 16, 0]]>
#row = #tile.layout<registers = [[2, 8, 0]], lanes = [[4, 0, 0], [8, 1, 0]],
                    warps = [[4, 16, 0]]>
!acc = tensor<64x64xf32, #acc>
!half = tensor<64x64xbf16, #acc>
!row = tensor<64x1xf32, #row>
!tile = !tile.shared<64, 64, bf16>

// STEPS: tile.step "load0"
// STEPS: tile.step "product0.0"
// STEPS: tile.step "compute0.0"
// STEPS-NEXT: tile.reduce max
// STEPS: tile.step "compute1.0"
// STEPS-NEXT: tile.broadcast
// STEPS: math.exp2
// STEPS: tile.step "operand0.0"
// STEPS-NEXT: arith.truncf
// STEPS: tile.step "product1.0"

// CHECK: registers = array<i64: 255, 255>
// CHECK-SAME: status = "optimal"
// CHECK: tile.step "load0" {{.*}}depth = {{[2-8]}} : i64, role = 1
// CHECK: tile.step "product0.0" {{.*}}retire = {{.*}}role = 0
// CHECK: tile.store {{.*}}role = 0

// PROBLEM: "name": "wait product0.0"
// FALLBACK: status = "fallback"
// UNFORMED: error: 'tile.load' op is not in a step; run -raddle-form-steps first
// SMALL: error: found no schedule that fits the registers and shared memory of the H100 SXM
// UNSOLVED: error: 'tile.kernel' op has no roles; run -raddle-solve-schedule first
// UNSPLIT: error: 'tile.kernel' op is not specialized; run -raddle-specialize first

func.func private @f(tensor<?x?xbf16>) -> tensor<?x?xf32>
tile.kernel @f_0 for @f blocks 1 {
  %n = tile.block
  %one = arith.constant 1 : i64
  %true = arith.constant true
  %zero = arith.constant 0.0 : f32
  %zeros = tile.broadcast %zero : f32 -> !acc
  %sum = tile.loop %n interior %n to %n init(%zeros : !acc) {
  ^bb0(%trip: i32, %old: !acc):
    %x = tile.load 0[%trip, %n] rows 0 : !tile
    %s = tile.product %x, %x {rhs_transposed} : !tile, !tile -> !acc
    %top = tile.reduce max %s : !acc -> !row
    %tops = tile.broadcast %top : !row -> !acc
    %below = arith.subf %s, %tops : !acc
    %e = math.exp2 %below : !acc
    %p = arith.truncf %e : !acc to !half
    %new = tile.product %p, %x plus %old : !half, !tile -> !acc
    tile.yield %new : !acc
  }
  tile.store %sum to 1[%one] if %true columns %n stride %one {subtile = 0} : !acc, i64, i1
}
