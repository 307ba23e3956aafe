// RUN: rm -rf %t && raddle-compile %s --target=sm_90a -o %t
// RUN: FileCheck %s < %t/f_0.ptx

func.func private @f() attributes {raddle.kernels = [@kernels::@f_0]}

gpu.module @kernels [#nvvm.target<chip = "sm_90a", features = "+ptx80">] {
  llvm.mlir.global external @smem() {addr_space = 3 : i32} : !llvm.array<0 x i8>
  llvm.func @f_0(%x: f32, %store: i1)
      attributes {nvvm.kernel, raddle.launch = {threads = 32, shared_bytes = 4}} {
    %c0 = llvm.mlir.constant(0 : i32) : i32
    %c1 = llvm.mlir.constant(1 : i32) : i32
    %c2 = llvm.mlir.constant(2 : i32) : i32
    llvm.br ^loop(%c0, %x : i32, f32)

    // The product and the sum are not fused, and the short loop stays a loop.
    // CHECK:     [[LOOP:\$L__BB0_[0-9]+]]:
    // CHECK:     mul.rn.f32
    // CHECK:     add.rn.f32
    // CHECK-NOT: mul.rn.f32
    // CHECK:     bra [[LOOP]]
  ^loop(%i: i32, %value: f32):
    %square = llvm.fmul %value, %value : f32
    %sum = llvm.fadd %square, %x : f32
    %next = llvm.add %i, %c1 : i32
    %more = llvm.icmp "slt" %next, %c2 : i32
    llvm.cond_br %more, ^loop(%next, %sum : i32, f32), ^wait

    // Work stays above a wait, though only a later block uses it.
    // CHECK: sub.rn.f32
    // CHECK: bar.sync
  ^wait:
    %difference = llvm.fsub %x, %sum : f32
    nvvm.barrier0
    llvm.cond_br %store, ^store, ^done

    // A shared address has 32 bits.
    // CHECK: st.shared.b32 [%r{{[0-9]+}}]
  ^store:
    %base = llvm.mlir.addressof @smem : !llvm.ptr<3>
    %thread = nvvm.read.ptx.sreg.tid.x : i32
    %to = llvm.getelementptr %base[%thread] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, f32
    llvm.store %difference, %to : f32, !llvm.ptr<3>
    llvm.br ^done
  ^done:
    llvm.return
  }
}
