// RUN: raddle-opt %s --raddle-import --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @sizes_that_agree
// CHECK-SAME: alg.name = "arg0", alg.shape = ["arg0_0", "arg0_1"]
// CHECK-SAME: alg.name = "w", alg.shape = ["arg0_1", "N"]
// CHECK-SAME: tensor<5x?xf32> {alg.name = "arg2", alg.shape = [5, ["+", "N", 1]]}
func.func @sizes_that_agree(%x: tensor<?x?xf32>, %w: tensor<?x?xf32> {alg.name = "w", alg.shape = ["K", "N"]},
                            %y: tensor<?x?xf32>) -> tensor<5x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %x, %c0 : tensor<?x?xf32>
  %n = tensor.dim %w, %c1 : tensor<?x?xf32>
  %start = tensor.empty(%m, %n) : tensor<?x?xf32>
  %unused = linalg.matmul ins(%x, %w : tensor<?x?xf32>, tensor<?x?xf32>) outs(%start : tensor<?x?xf32>) -> tensor<?x?xf32>
  %wider = arith.addi %n, %c1 : index
  %width = tensor.dim %y, %c1 : tensor<?x?xf32>
  %agree = arith.cmpi eq, %wider, %width : index
  cf.assert %agree, "y has one more column"
  %r = tensor.cast %y : tensor<?x?xf32> to tensor<5x?xf32>
  return %r : tensor<5x?xf32>
}

// -----

// CHECK-LABEL: @scalars
// CHECK-SAME: (%arg0: i64 {alg.name = "arg0"}, %arg1: i1 {alg.name = "arg1"}) -> (tensor<i64> {alg.shape = []})
func.func @scalars(%n: index, %ok: i1) -> index {
  // expected-warning@+1 {{this assertion depends on data, and is not checked}}
  cf.assert %ok, "must hold"
  return %n : index
}

// -----

// CHECK-NOT: @twice
// CHECK-LABEL: func.func @first
// CHECK-COUNT-2: arith.addf
// CHECK-LABEL: func.func @second
// CHECK-COUNT-2: arith.addf
func.func private @twice(%x: tensor<4xf32>) -> tensor<4xf32> {
  %r = arith.addf %x, %x : tensor<4xf32>
  return %r : tensor<4xf32>
}
func.func @first(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = call @twice(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %r = call @twice(%y) : (tensor<4xf32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}
func.func @second(%x: tensor<4xf32>) -> tensor<4xf32> {
  %r = call @first(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// -----

// CHECK-LABEL: @formula
// CHECK-NEXT: alg.index "unused"
func.func @formula(%x: f32) -> (tensor<f32> {alg.shape = []}) {
  %i = alg.index "unused" size 3
  %r = alg.tensor %x axes() : f32 -> tensor<f32>
  return %r : tensor<f32>
}
