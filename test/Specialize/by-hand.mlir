// A schedule written by hand: the product of each trip is waited for after the
// next one has been issued. The loop is inside another, which both roles run.

// RUN: raddle-opt %s --raddle-check-schedule --raddle-pipe | FileCheck %s
// RUN: raddle-opt %s --raddle-pipe --raddle-emit --raddle-assemble | FileCheck %s --check-prefix=CUBIN

// DEFINE: %{refuse} = not raddle-opt --raddle-check-schedule 2>&1 | FileCheck %s --check-prefix
// RUN: sed 's/depth = 4/depth = 2/' %s | %{refuse}=SHALLOW
// RUN: sed 's/start = 600/start = 100/' %s | %{refuse}=EARLY
// RUN: sed 's/, retire = 900//' %s | %{refuse}=PARTIAL
// SHALLOW: error: the schedule is not legal: 'load0' overwrites a slot that 'wait product0.0' has not released
// EARLY: error: the schedule is not legal: {{.*}}'product0.0'
// PARTIAL: error: 'tile.step' op has no schedule

#acc = #tile.layout<registers = [[2, 0, 1], [2, 8, 0], [8, 0, 8]],
                    lanes = [[4, 0, 2], [8, 1, 0]], warps = [[4, 16, 0]]>
!acc = tensor<64x64xf32, #acc>
!tile = !tile.shared<64, 64, bf16>

// CHECK: %[[ONCE:.*]] = pipe.ring depth 1 releases 1
// CHECK: %[[RING:.*]] = pipe.ring depth 4 releases 1

// CHECK: pipe.role warps 4 registers 232
// CHECK: scf.for
// CHECK:   pipe.wait %[[ONCE]]
// CHECK:   pipe.wait %[[RING]][%c0_i32]
// CHECK:   pipe.issue
// CHECK:   scf.while (%[[TRIP:[a-z0-9]*]] =
// CHECK:     pipe.wait %[[RING]][%[[TRIP]]]
// CHECK:     pipe.issue
// CHECK:     pipe.retire leaving 1
// CHECK:     pipe.release %[[RING]]
// CHECK:   pipe.retire leaving 0
// CHECK:   pipe.release %[[RING]]
// CHECK:   pipe.advance %[[RING]]
// CHECK:   pipe.release %[[ONCE]]
// CHECK:   pipe.advance %[[ONCE]] by %c1_i32
// CHECK: tile.store

// CHECK: pipe.role warps 1 registers 40
// CHECK: scf.for
// CHECK-NOT: iter_args
// CHECK:   pipe.fill %[[ONCE]]
// CHECK:   scf.while
// CHECK:     pipe.fill %[[RING]]
// CHECK:   pipe.advance %[[RING]]

// CUBIN: gpu.binary @f_0_binary
// CUBIN-SAME: ptxas_notes = []
// CUBIN-SAME: spill_bytes = 0

func.func private @f(tensor<?x?xbf16> {alg.shape = ["M", "N"]})
    -> (tensor<?x?xf32> {alg.shape = ["M", "N"]})
tile.kernel @f_0 for @f blocks 1 attributes {registers = array<i64: 232, 40>} {
  %n = tile.block
  %one = arith.constant 1 : i64
  %rounds = tile.parameter "M"
  %true = arith.constant true
  %zero = arith.constant 0.0 : f32
  %zeros = tile.broadcast %zero : f32 -> !acc
  %total = scf.for %round = %one to %rounds step %one iter_args(%before = %zeros) -> !acc : i64 {
    %left = tile.load 0[%n, %n] rows 0 : !tile
    %sum = tile.loop %n interior %n to %n init(%before : !acc) attributes {ii = 256} {
    ^bb0(%trip: i32, %old: !acc):
      %right = tile.step "load0" -> !tile attributes {role = 1, start = 0, depth = 4} {
        %x = tile.load 0[%trip, %n] rows 0 : !tile
        tile.yield %x : !tile
      }
      %new = tile.step "product0.0" -> !acc
          attributes {subtile = 0, role = 0, start = 600, retire = 900} {
        %p = tile.product %left, %right plus %old : !tile, !tile -> !acc
        tile.yield %p : !acc
      }
      tile.yield %new : !acc
    }
    scf.yield %sum : !acc
  }
  tile.store %total to 1[%one] if %true columns %n stride %one {subtile = 0, role = 0} : !acc, i64, i1
}
