// RUN: raddle-opt %s --raddle-import --split-input-file | FileCheck %s

// Batch and head are merged for the product and split again.
// CHECK-LABEL: @merged_heads
// CHECK-DAG: %[[I:.*]] = alg.index "i5" size 8
// CHECK-DAG: %[[J:.*]] = alg.index "i6" size 4
// CHECK-DAG: %[[B:.*]] = alg.index "i7" size "arg0_0"
// CHECK-DAG: %[[H:.*]] = alg.index "i8" size "arg0_1"
// CHECK-DAG: %[[D:.*]] = alg.index "k0" size 16
// CHECK: alg.read %arg0[%[[B]], %[[H]], %[[I]], %[[D]]]
// CHECK: alg.read %arg1[%[[B]], %[[H]], %[[D]], %[[J]]]
// CHECK: alg.reduce sum %{{.*}} over(%[[D]]) operands bf16
func.func @merged_heads(%q: tensor<?x?x8x16xbf16>, %k: tensor<?x?x16x4xbf16>) -> tensor<?x?x8x4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %b = tensor.dim %q, %c0 : tensor<?x?x8x16xbf16>
  %h = tensor.dim %q, %c1 : tensor<?x?x8x16xbf16>
  %n = affine.apply affine_map<()[s0, s1] -> (s0 * s1)>()[%b, %h]
  %sized = tensor.empty(%b, %h) : tensor<?x?x16x4xbf16>
  %same = linalg.copy ins(%k : tensor<?x?x16x4xbf16>) outs(%sized : tensor<?x?x16x4xbf16>) -> tensor<?x?x16x4xbf16>
  %q3 = tensor.collapse_shape %q [[0, 1], [2], [3]] : tensor<?x?x8x16xbf16> into tensor<?x8x16xbf16>
  %k3 = tensor.collapse_shape %same [[0, 1], [2], [3]] : tensor<?x?x16x4xbf16> into tensor<?x16x4xbf16>
  %start = tensor.splat %zero[%n] : tensor<?x8x4xf32>
  %s = linalg.batch_matmul ins(%q3, %k3 : tensor<?x8x16xbf16>, tensor<?x16x4xbf16>) outs(%start : tensor<?x8x4xf32>) -> tensor<?x8x4xf32>
  %r = tensor.expand_shape %s [[0, 1], [2], [3]] output_shape [%b, %h, 8, 4] : tensor<?x8x4xf32> into tensor<?x?x8x4xf32>
  return %r : tensor<?x?x8x4xf32>
}

// -----

// CHECK-LABEL: @sum_over_merged_axes
// CHECK: %[[X:.*]] = alg.read %arg0[%[[OUTER:k[0-9]]], %[[INNER:k[0-9]]]]
// CHECK: alg.reduce sum %[[X]] over(%[[OUTER]], %[[INNER]])
func.func @sum_over_merged_axes(%x: tensor<?x6xf32>) -> tensor<f32> {
  %flat = tensor.collapse_shape %x [[0, 1]] : tensor<?x6xf32> into tensor<?xf32>
  %start = arith.constant dense<0.0> : tensor<f32>
  %r = linalg.reduce { arith.addf } ins(%flat : tensor<?xf32>) outs(%start : tensor<f32>) dimensions = [0]
  return %r : tensor<f32>
}

// -----

// The weights are read along the merged axis, so it stays whole.
// CHECK-LABEL: @read_along_merged_axes
// CHECK: %[[K:.*]] = alg.index "k0" size 24
// CHECK: alg.read %arg1[%[[K]]]
// CHECK: alg.reduce sum %{{.*}} over(%[[K]]) operands f32 :
func.func @read_along_merged_axes(%x: tensor<4x6xf32>, %w: tensor<24xf32>) -> tensor<f32> {
  %flat = tensor.collapse_shape %x [[0, 1]] : tensor<4x6xf32> into tensor<24xf32>
  %start = arith.constant dense<0.0> : tensor<f32>
  %r = linalg.dot ins(%flat, %w : tensor<24xf32>, tensor<24xf32>) outs(%start : tensor<f32>) -> tensor<f32>
  return %r : tensor<f32>
}

// -----

// A triangle of ones is a comparison, which the tiler can skip blocks by.
// CHECK-LABEL: @triangle
// CHECK: %[[SEEN:.*]] = arith.cmpi sle, %i1, %i0
// CHECK: alg.tensor %[[SEEN]] axes(%i0, %i1)
func.func @triangle() -> tensor<3x3xi1> {
  %r = arith.constant dense_resource<triangle> : tensor<3x3xi1>
  return %r : tensor<3x3xi1>
}

{-# dialect_resources: {builtin: {triangle: "0x01000000010000010100010101"}} #-}

// -----

// The subscripts of a view are digits of the position, and need no table.
// CHECK-LABEL: @view
// CHECK-NOT: dense<
// CHECK: alg.read %arg0
// CHECK-NOT: alg.read
func.func @view(%x: tensor<80xf32>) -> tensor<20xf32> {
  %at = arith.constant dense<[0, 2, 4, 6, 16, 18, 20, 22, 32, 34, 36, 38, 48, 50, 52, 54, 64, 66, 68, 70]> : tensor<20xi64>
  %r = tensor.generate {
  ^bb0(%i: index):
    %n = tensor.extract %at[%i] : tensor<20xi64>
    %j = arith.index_cast %n : i64 to index
    %e = tensor.extract %x[%j] : tensor<80xf32>
    tensor.yield %e : f32
  } : tensor<20xf32>
  return %r : tensor<20xf32>
}
