// RUN: raddle-opt %s --raddle-import --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @rows
// CHECK: alg.update add %{{.*}} into %arg0[%{{.*}}, %[[F:.*]]] over(%{{.*}}, %[[F]]) : f32
func.func @rows(%x: tensor<10x8xf32>, %v: tensor<5x8xf32>, %key: tensor<5x1xi64>) -> tensor<10x8xf32> {
  %0 = tm_tensor.scatter {dimension_map = array<i64: 0>} unique_indices(true)
      ins(%v, %key : tensor<5x8xf32>, tensor<5x1xi64>) outs(%x : tensor<10x8xf32>) {
  ^bb0(%new: f32, %old: f32):
    %sum = arith.addf %old, %new : f32
    tm_tensor.yield %sum : f32
  } -> tensor<10x8xf32>
  return %0 : tensor<10x8xf32>
}

// -----

// CHECK-LABEL: @the_start_of_a_sort
// CHECK: alg.nth %{{.*}} of 3 descending
func.func @the_start_of_a_sort(%x: tensor<80xf32>) -> tensor<3xf32> {
  %0 = tm_tensor.sort dimension(0) outs(%x : tensor<80xf32>) {
  ^bb0(%a: f32, %b: f32):
    %first = arith.cmpf ole, %b, %a : f32
    tm_tensor.yield %first : i1
  } -> tensor<80xf32>
  %1 = tensor.extract_slice %0[0] [3] [1] : tensor<80xf32> to tensor<3xf32>
  return %1 : tensor<3xf32>
}

// -----

func.func @product(%x: tensor<10xf32>, %v: tensor<5xf32>, %key: tensor<5x1xi64>) -> tensor<10xf32> {
  // expected-error@+1 {{a scatter can replace an element, add to it, or take a maximum}}
  %0 = tm_tensor.scatter {dimension_map = array<i64: 0>} unique_indices(false)
      ins(%v, %key : tensor<5xf32>, tensor<5x1xi64>) outs(%x : tensor<10xf32>) {
  ^bb0(%new: f32, %old: f32):
    %1 = arith.mulf %old, %new : f32
    tm_tensor.yield %1 : f32
  } -> tensor<10xf32>
  return %0 : tensor<10xf32>
}

// -----

func.func @no_such_axis(%x: tensor<80xf32>) -> tensor<80xf32> {
  // expected-error@+1 {{the tensors and the dimension of this sort do not fit}}
  %0 = tm_tensor.sort dimension(1) outs(%x : tensor<80xf32>) {
  ^bb0(%a: f32, %b: f32):
    %first = arith.cmpf ole, %a, %b : f32
    tm_tensor.yield %first : i1
  } -> tensor<80xf32>
  return %0 : tensor<80xf32>
}

// -----

// CHECK-LABEL: @running_sum
// CHECK: %[[STATE:.*]] = alg.state [80, 4]
// CHECK: %{{.*}}, %[[AFTER:.*]], %{{.*}} = alg.scan(%[[STATE]])
// CHECK: alg.read %[[AFTER]]
func.func @running_sum(%x: tensor<4x80xf32>, %start: tensor<4xf32>) -> tensor<4x80xf32> {
  %0:2 = tm_tensor.scan dimension(1) inclusive(true) ins(%x : tensor<4x80xf32>)
      outs(%x, %start : tensor<4x80xf32>, tensor<4xf32>) {
  ^bb0(%total: f32, %term: f32):
    %sum = arith.addf %total, %term : f32
    tm_tensor.yield %sum : f32
  } -> tensor<4x80xf32>, tensor<4xf32>
  return %0#0 : tensor<4x80xf32>
}

// -----

func.func @accumulator_of_another_rank(%x: tensor<80xf32>) -> tensor<80xf32> {
  // expected-error@+1 {{an accumulator that lacks that dimension}}
  %0:2 = tm_tensor.scan dimension(0) inclusive(true) ins(%x : tensor<80xf32>)
      outs(%x, %x : tensor<80xf32>, tensor<80xf32>) {
  ^bb0(%total: f32, %term: f32):
    tm_tensor.yield %term : f32
  } -> tensor<80xf32>, tensor<80xf32>
  return %0#0 : tensor<80xf32>
}
