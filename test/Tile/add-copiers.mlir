// DEFINE: %{sizes} = typical=M=4096,N=4096,K=4096
// DEFINE: %{plan} = raddle-opt %S/Inputs/gemm.mlir --raddle-fuse=%{sizes} \
// DEFINE:   --raddle-plan-tiles=%{sizes} --raddle-add-copiers

// RUN: %{plan} | raddle-opt | FileCheck %s
// CHECK: func.func @gemm(
// CHECK-SAME: raddle.copied_by = @[[COPY:copy_[a-z0-9]+]]
// CHECK-SAME: raddle.copied_by = @[[COPY]]
// CHECK: func.func private @[[COPY]](
// CHECK-SAME: raddle.copier
// CHECK: tile.kernel @[[COPY]]_0 for @[[COPY]]
// CHECK-SAME: aligned = false

// The fallback loses less than a launch takes.
// REDEFINE: %{sizes} = typical=M=16,N=16,K=16
// RUN: %{plan} | FileCheck %s --check-prefix=SMALL --implicit-check-not=copy_
// SMALL: tile.kernel @gemm_fallback
