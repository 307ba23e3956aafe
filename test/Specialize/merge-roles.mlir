// RUN: raddle-opt %s --split-input-file --raddle-merge-roles | FileCheck %s

// Two sub-tiles of a product get one program, which finds its rows of the left factor.
// RUN: raddle-opt %S/../Tile/Inputs/gemm.mlir --raddle-fuse \
// RUN:   --raddle-tile='tiling={"rows m=128 columns n=256 loop k=64 block 64"}' \
// RUN:   --raddle-schedule --raddle-pipe --raddle-merge-roles | FileCheck %s --check-prefix=GEMM
// GEMM: pipe.role warps 8
// GEMM: %[[BYTES:.*]] = arith.select %{{.*}}, %c8192_i32, %c0_i32
// GEMM: %[[ROWS:.*]] = pipe.shift %{{.*}} by %[[BYTES]]
// GEMM: pipe.issue %[[ROWS]],
// GEMM-NOT: pipe.role warps 4
// GEMM: pipe.role warps 1

func.func private @f()

// CHECK-LABEL: @turns
// CHECK: pipe.role warps 8
// CHECK: %[[MEMBER:.*]] = pipe.member
// CHECK: %[[SECOND:.*]] = arith.cmpi eq, %[[MEMBER]], %c1_i32
// CHECK: %[[ONE_UP:.*]] = arith.select %[[SECOND]], %c1_i32, %c0_i32
// CHECK: pipe.take_turn 0 plus %[[ONE_UP]]
// CHECK: %[[ONE_DOWN:.*]] = arith.select %[[SECOND]], %c-1_i32, %c0_i32
// CHECK: pipe.pass_turn 1 plus %[[ONE_DOWN]]
// CHECK: pipe.drain
// CHECK: %[[ONLY:.*]] = arith.andi %[[SECOND]], %true
// CHECK: pipe.take_turn 1 if %[[ONLY]]
// CHECK-NOT: pipe.role
tile.kernel @turns for @f blocks 1 {
  pipe.role warps 4 registers 232 {
    pipe.take_turn 0
    pipe.pass_turn 1
    pipe.drain
  }
  pipe.role warps 4 registers 232 {
    pipe.take_turn 1
    pipe.pass_turn 0
    pipe.drain
    pipe.take_turn 1
  }
}

// -----

func.func private @f()

// CHECK-LABEL: @in_another_order
// CHECK-COUNT-2: pipe.role warps 4
// CHECK-NOT: pipe.member
tile.kernel @in_another_order for @f blocks 1 {
  %a = pipe.ring depth 2 releases 2 : !pipe.ring<!tile.shared<64, 64, bf16>>
  %b = pipe.ring depth 2 releases 2 : !pipe.ring<!tile.shared<64, 64, bf16>>
  %c0 = arith.constant 0 : i32
  pipe.role warps 4 registers 232 {
    pipe.release %a[%c0] : !pipe.ring<!tile.shared<64, 64, bf16>>
    pipe.release %b[%c0] : !pipe.ring<!tile.shared<64, 64, bf16>>
  }
  pipe.role warps 4 registers 232 {
    pipe.release %b[%c0] : !pipe.ring<!tile.shared<64, 64, bf16>>
    pipe.release %a[%c0] : !pipe.ring<!tile.shared<64, 64, bf16>>
  }
}
