// RUN: raddle-opt %s --alg-simplify | FileCheck %s

// CHECK-LABEL: @scaled_exponential
// CHECK-DAG: %[[LOG2E:.*]] = arith.constant 1.44269502
// CHECK-DAG: %[[THIRD:.*]] = arith.constant 0.333333343
// CHECK: %[[X:.*]] = arith.mulf %{{.*}}, %[[THIRD]]
// CHECK: %[[Y:.*]] = arith.mulf %[[X]], %[[LOG2E]]
// CHECK: math.exp2 %[[Y]]
func.func @scaled_exponential(%a: tensor<4xf32>) -> f32 {
  %j = alg.index "j" size 4
  %three = arith.constant 3.0 : f32
  %x = alg.read %a[%j] : tensor<4xf32>
  %third = arith.divf %x, %three : f32
  %p = math.exp %third : f32
  %sum = alg.reduce sum %p over(%j) : f32
  return %sum : f32
}

// CHECK-LABEL: @rounded_quotient_is_kept
// CHECK: arith.divf {{.*}} {alg.exact}
func.func @rounded_quotient_is_kept(%a: tensor<4xf32>) -> f32 {
  %j = alg.index "j" size 4
  %three = arith.constant 3.0 : f32
  %x = alg.read %a[%j] : tensor<4xf32>
  %third = arith.divf %x, %three : f32
  %whole = math.floor %third : f32
  %sum = alg.reduce sum %whole over(%j) : f32
  return %sum : f32
}

// CHECK-LABEL: @position
// CHECK: alg.reduce max
// CHECK: alg.reduce min %j over(%j) where
func.func @position(%a: tensor<4xf32>) -> i64 {
  %j = alg.index "j" size 4
  %x = alg.read %a[%j] : tensor<4xf32>
  %at = alg.reduce argmax %x over(%j) : f32
  return %at : i64
}

// CHECK-LABEL: @square
// CHECK-NEXT: arith.mulf %arg0, %arg0
func.func @square(%x: f32) -> f32 {
  %two = arith.constant 2.0 : f32
  %0 = math.powf %x, %two : f32
  return %0 : f32
}

// CHECK-LABEL: @ranges_decide
// CHECK-DAG: %[[ZERO:.*]] = arith.constant 0 : i64
// CHECK-DAG: %[[X:.*]] = alg.read
// CHECK-DAG: %[[QUOTIENT:.*]] = arith.floordivsi
// CHECK-DAG: %[[WRAPPED:.*]] = arith.shrsi
// CHECK-DAG: %[[LOW:.*]] = arith.andi %[[X]]
// CHECK: return %[[ZERO]], %[[QUOTIENT]], %[[X]], %[[WRAPPED]], %j, %[[LOW]]
func.func @ranges_decide(%a: tensor<64xi8>) -> (i64, i64, i64, i64, i64, i64) {
  %j = alg.index "j" size 64
  %c56 = arith.constant 56 : i64
  %c57 = arith.constant 57 : i64
  %c63 = arith.constant 63 : i64
  %c64 = arith.constant 64 : i64
  %x = alg.read %a[%j] : tensor<64xi8>
  %0 = arith.floordivsi %j, %c64 : i64
  %1 = arith.floordivsi %j, %c63 : i64
  %up = arith.shli %x, %c56 : i64
  %2 = arith.shrsi %up, %c56 : i64
  %further = arith.shli %x, %c57 : i64
  %3 = arith.shrsi %further, %c57 : i64
  %4 = arith.andi %j, %c63 : i64
  %5 = arith.andi %x, %c63 : i64
  return %0, %1, %2, %3, %4, %5 : i64, i64, i64, i64, i64, i64
}

// CHECK-LABEL: @bits_of_a_position
// CHECK: %[[HIGH:.*]] = arith.floordivsi %j, %c16
// CHECK: %[[WHOLE:.*]] = arith.muli %[[HIGH]], %c16
// CHECK: %[[LOW:.*]] = arith.subi %j, %[[WHOLE]]
// CHECK: return %[[HIGH]], %[[LOW]], %j
func.func @bits_of_a_position() -> (i64, i64, i64) {
  %j = alg.index "j" size 64
  %c4 = arith.constant 4 : i64
  %c15 = arith.constant 15 : i64
  %high = arith.shrsi %j, %c4 : i64
  %low = arith.andi %j, %c15 : i64
  %up = arith.shli %high, %c4 : i64
  %joined = arith.ori %up, %low : i64
  return %high, %low, %joined : i64, i64, i64
}

// CHECK-LABEL: @bounds_show
// CHECK-NOT: math.absi
// CHECK-COUNT-2: arith.cmpi sle
// CHECK: arith.andi
// CHECK: arith.cmpi sle, %j, %i
// CHECK: arith.andi
// CHECK-NOT: arith.xori
func.func @bounds_show() -> i1 {
  %i = alg.index "i" size 64
  %j = alg.index "j" size 64
  %c4 = arith.constant 4 : i64
  %true = arith.constant true
  %apart = arith.subi %i, %j : i64
  %distance = math.absi %apart : i64
  %far = arith.cmpi sgt, %distance, %c4 : i64
  %later = arith.cmpi sgt, %j, %i : i64
  %hidden = arith.ori %far, %later : i1
  %seen = arith.xori %hidden, %true : i1
  return %seen : i1
}
