// RUN: raddle-opt %s --alg-form-sweeps | FileCheck %s

// Reads beyond the end give 0, so a plain product needs no select.
// CHECK-LABEL: @product
// CHECK-SAME: raddle.report = {fusion = []}
// CHECK: alg.sweep over(%k) init(
// CHECK-NEXT: ^bb0(%kept: i1, %old: f32)
// CHECK-NEXT: %[[X:.*]] = alg.read %arg0
// CHECK-NEXT: %[[Y:.*]] = alg.read %arg0
// CHECK-NEXT: %[[PART:.*]] = alg.contract %[[X]], %[[Y]] over(%k)
// CHECK-NEXT: arith.addf %old, %[[PART]]
func.func @product(%a: tensor<8x?xf16> {alg.shape = [8, "K"]}) -> tensor<8x8xf32> {
  %m = alg.index "m" size 8
  %n = alg.index "n" size 8
  %k = alg.index "k" size "K"
  %x16 = alg.read %a[%m, %k] : tensor<8x?xf16>
  %y16 = alg.read %a[%n, %k] : tensor<8x?xf16>
  %x = arith.extf %x16 : f16 to f32
  %y = arith.extf %y16 : f16 to f32
  %term = arith.mulf %x, %y : f32
  %sum = alg.reduce sum %term over(%k) : f32
  %out = alg.tensor %sum axes(%m, %n) : f32 -> tensor<8x8xf32>
  return %out : tensor<8x8xf32>
}

// CHECK-LABEL: @index_ends_before_its_axis
// CHECK: arith.select %kept
func.func @index_ends_before_its_axis(%a: tensor<8xf32> {alg.shape = [8]}) -> f32 {
  %k = alg.index "k" size 5
  %x = alg.read %a[%k] : tensor<8xf32>
  %sum = alg.reduce sum %x over(%k) : f32
  return %sum : f32
}

// CHECK-LABEL: @offset_is_repaired
// CHECK-SAME: repaired by exp2(c * (old - new)), as a running maximum moves
// CHECK-SAME: outcome = "fused", reduction = "sum over j"
// CHECK: alg.sweep over(%j) where
// CHECK-NEXT: ^bb0(%kept: i1, %[[MAX:.*]]: f32, %[[SUM:.*]]: f32, %[[LEVEL:.*]]: f32)
// CHECK: %[[X:.*]] = arith.select %kept
// CHECK: %[[DROP:.*]] = arith.subf %[[LEVEL]], %[[NEW:.*]] :
// CHECK: %[[REPAIR:.*]] = math.exp2 %[[DROP]]
// CHECK: arith.subf %[[X]], %[[NEW]]
// CHECK: arith.mulf %[[SUM]], %[[REPAIR]]
// CHECK-NOT: alg.sweep
func.func @offset_is_repaired(%a: tensor<?xf32>, %n: i64) -> f32 {
  %j = alg.index "j" size "N"
  %seen = arith.cmpi slt, %j, %n : i64
  %x = alg.read %a[%j] : tensor<?xf32>
  %max = alg.reduce max %x over(%j) where %seen : f32
  %gap = arith.subf %x, %max : f32
  %p = math.exp2 %gap : f32
  %sum = alg.reduce sum %p over(%j) where %seen : f32
  return %sum : f32
}

// CHECK-LABEL: @scale_leaves_the_loop
// CHECK-SAME: a factor that only scales it is applied after the sweep
// CHECK: alg.sweep
// CHECK-NOT: arith.divf
// CHECK: alg.yield
// CHECK-NOT: alg.sweep
// CHECK: arith.divf
func.func @scale_leaves_the_loop(%a: tensor<?xf32>) -> f32 {
  %j = alg.index "j" size "N"
  %x = alg.read %a[%j] : tensor<?xf32>
  %max = alg.reduce max %x over(%j) : f32
  %share = arith.divf %x, %max : f32
  %sum = alg.reduce sum %share over(%j) : f32
  return %sum : f32
}

// CHECK-LABEL: @inseparable
// CHECK-SAME: the tanh at spec.py:7 mixes each term with an unfinished reduction
// CHECK-SAME: line = "spec.py:8", outcome = "recomputed"
// CHECK-COUNT-2: alg.sweep
func.func @inseparable(%a: tensor<?xf32>) -> f32 {
  %j = alg.index "j" size "N"
  %x = alg.read %a[%j] : tensor<?xf32>
  %max = alg.reduce max %x over(%j) : f32
  %share = arith.divf %x, %max : f32
  %term = math.tanh %share : f32 loc("spec.py":7:0)
  %sum = alg.reduce sum %term over(%j) : f32 loc("spec.py":8:0)
  return %sum : f32
}

// CHECK-LABEL: @slope_is_pending
// CHECK-SAME: scales an exponent by an unfinished reduction
// CHECK-COUNT-2: alg.sweep
func.func @slope_is_pending(%a: tensor<?xf32>) -> f32 {
  %j = alg.index "j" size "N"
  %x = alg.read %a[%j] : tensor<?xf32>
  %max = alg.reduce max %x over(%j) : f32
  %share = arith.divf %x, %max : f32
  %term = math.exp2 %share : f32
  %sum = alg.reduce sum %term over(%j) : f32
  return %sum : f32
}

// CHECK-LABEL: @mask_is_pending
// CHECK-SAME: its mask depends on another reduction
// CHECK-COUNT-2: alg.sweep
func.func @mask_is_pending(%a: tensor<?xf32>) -> f32 {
  %j = alg.index "j" size "N"
  %x = alg.read %a[%j] : tensor<?xf32>
  %max = alg.reduce max %x over(%j) : f32
  %below = arith.cmpf olt, %x, %max : f32
  %second = alg.reduce max %x over(%j) where %below : f32
  return %second : f32
}

// CHECK-LABEL: @axis_is_not_swept
// CHECK-NOT: alg.sweep
// CHECK: alg.reduce max
func.func @axis_is_not_swept(%a: tensor<8xf32>) -> tensor<8xf32> {
  %j = alg.index "j" size 8
  %x = alg.read %a[%j] : tensor<8xf32>
  %max = alg.reduce max %x over(%j) : f32
  %gap = arith.subf %x, %max : f32
  %out = alg.tensor %gap axes(%j) : f32 -> tensor<8xf32>
  return %out : tensor<8xf32>
}

// CHECK-LABEL: @tie_starts_again
// CHECK: ^bb0(%kept: i1, %[[OLD:.*]]: f32, %[[FIRST:.*]]: i64)
// CHECK: %[[NEW:.*]] = arith.maximumf %[[OLD]]
// CHECK: arith.cmpf oeq, %{{.*}}, %[[NEW]]
// CHECK: %[[SAME:.*]] = arith.cmpf oeq, %[[OLD]], %[[NEW]]
// CHECK: arith.select %[[SAME]], %[[FIRST]], %c9223372036854775807
// CHECK-NOT: alg.sweep
func.func @tie_starts_again(%a: tensor<?xf32>) -> i64 {
  %j = alg.index "j" size "N"
  %x = alg.read %a[%j] : tensor<?xf32>
  %max = alg.reduce max %x over(%j) : f32
  %tie = arith.cmpf oeq, %x, %max : f32
  %first = alg.reduce min %j over(%j) where %tie : i64
  return %first : i64
}

// A term that the maximum leaves out may equal it before it is reached.
// CHECK-LABEL: @tie_with_other_terms
// CHECK-COUNT-2: alg.sweep
func.func @tie_with_other_terms(%a: tensor<?xf32>, %n: i64) -> i64 {
  %j = alg.index "j" size "N"
  %late = arith.cmpi sgt, %j, %n : i64
  %x = alg.read %a[%j] : tensor<?xf32>
  %max = alg.reduce max %x over(%j) where %late : f32
  %tie = arith.cmpf oeq, %x, %max : f32
  %first = alg.reduce min %j over(%j) where %tie : i64
  return %first : i64
}

// CHECK-LABEL: @moment_is_shifted
// CHECK-SAME: taken about a running mean
// CHECK: alg.sweep
// CHECK: %[[X:.*]] = alg.read
// CHECK: %[[GAP:.*]] = arith.subf %[[X]],
// CHECK: arith.mulf %[[GAP]], %[[GAP]]
// CHECK-NOT: alg.sweep
func.func @moment_is_shifted(%a: tensor<?xf32>, %n: f32) -> f32 {
  %j = alg.index "j" size "N"
  %x = alg.read %a[%j] : tensor<?xf32>
  %total = alg.reduce sum %x over(%j) : f32
  %mean = arith.divf %total, %n : f32
  %gap = arith.subf %x, %mean : f32
  %square = arith.mulf %gap, %gap : f32
  %sum = alg.reduce sum %square over(%j) : f32
  return %sum : f32
}

// CHECK-LABEL: @parts_are_merged
// CHECK: %part = alg.index "part" size 4
// CHECK: arith.cmpi sge, %j
// CHECK: arith.cmpi slt, %j
// CHECK: %[[STATES:.*]]:3 = alg.sweep over(%j) where
// CHECK: alg.tensor %[[STATES]]#0 axes(%part) {alg.stage = 1
// CHECK: alg.reduce max %{{.*}} over(%part)
// CHECK: %[[REPAIR:.*]] = math.exp2
// CHECK: %[[SUMS:.*]] = alg.tensor %[[STATES]]#1 axes(%part) {alg.stage = 1
// CHECK: %[[SUM:.*]] = alg.read %[[SUMS]][%part]
// CHECK: %[[TERM:.*]] = arith.mulf %[[SUM]], %[[REPAIR]]
// CHECK: alg.reduce sum %[[TERM]] over(%part)
func.func @parts_are_merged(%a: tensor<?xf32>) -> f32 {
  %j = alg.index "j" size "N" {alg.parts = 4}
  %x = alg.read %a[%j] : tensor<?xf32>
  %max = alg.reduce max %x over(%j) : f32
  %gap = arith.subf %x, %max : f32
  %p = math.exp2 %gap : f32
  %sum = alg.reduce sum %p over(%j) : f32
  return %sum : f32
}
