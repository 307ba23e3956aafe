// RUN: raddle-opt %s | raddle-opt | FileCheck %s
// RUN: raddle-opt %s --mlir-print-op-generic | raddle-opt | FileCheck %s
// RUN: raddle-opt %s --cse --canonicalize | FileCheck %s --check-prefix=FOLD

// CHECK-LABEL: @notation
func.func @notation(%a: tensor<?x128xui8> {alg.name = "a", alg.shape = ["M", 128]},
                    %x: f32, %seen: i1) -> (tensor<?xi32>, f32, i64) {
  // CHECK: %i = alg.index "i" size ["+", "M", 1]
  // CHECK: %k = alg.index "k" size 128
  %0 = alg.index "i" size ["+", "M", 1]
  %1 = alg.index "k" size 128
  // CHECK: %[[READ:.*]] = alg.read %arg0[%i, %k] : tensor<?x128xui8>
  %2 = alg.read %a[%0, %1] : tensor<?x128xui8>
  // CHECK: %[[AT:.*]] = alg.reduce argmax %[[READ]] over(%k) where %arg2 : i64
  %3 = alg.reduce argmax %2 over(%1) where %seen : i64
  // CHECK: alg.reduce sum %arg1 over(%i, %k) operands tf32 : f32
  %4 = alg.reduce sum %x over(%0, %1) operands tf32 : f32
  // CHECK: alg.tensor %[[AT]] axes(%i) : i64 -> tensor<?xi32>
  %5 = alg.tensor %3 axes(%0) : i64 -> tensor<?xi32>
  // CHECK: alg.size ["//", "M", 2]
  %6 = alg.size ["//", "M", 2]
  return %5, %4, %6 : tensor<?xi32>, f32, i64
}

// CHECK-LABEL: @fused
func.func @fused(%x: bf16, %seen: i1, %zero: f32, %none: i64) -> f32 {
  %j = alg.index "j" size "N"
  // CHECK: alg.sweep over(%j) where %arg1 init(%arg2, %arg3) : f32, i64 {
  // CHECK: ^bb0(%kept: i1, %old: f32, %[[COUNT:.*]]: i64):
  %0:2 = alg.sweep over(%j) where %seen init(%zero, %none) : f32, i64 {
  ^bb0(%k: i1, %a: f32, %b: i64):
    // CHECK: %[[PART:.*]] = alg.contract %arg0, %arg0 over(%j) : bf16
    %1 = alg.contract %x, %x over(%j) : bf16
    // CHECK: alg.yield %[[PART]], %[[COUNT]] : f32, i64
    alg.yield %1, %b : f32, i64
  }
  return %0#0 : f32
}

// Equal indices stay apart, an unused one goes, and a fixed size folds.
// FOLD-LABEL: @folding
// FOLD: arith.constant 64 : i64
// FOLD-COUNT-2: alg.index "i" size 4
// FOLD-NEXT: return
func.func @folding() -> (i64, i64, i64) {
  %0 = alg.index "i" size 4
  %1 = alg.index "i" size 4
  %2 = alg.index "unused" size 4
  %3 = alg.size 64
  return %0, %1, %3 : i64, i64, i64
}
