// What the emitter leaves for a kernel that loads the first 8 x 32 tile of x by
// TMA, with zeros out of range, and writes it to a contiguous result.
func.func private @tile(tensor<?x?xf32> {alg.name = "x", alg.shape = ["M", "N"]})
    -> (tensor<8x32xf32> {alg.shape = [8, 32]})
    attributes {raddle.kernels = [@tile_kernels::@tile_0]}

gpu.module @tile_kernels [#nvvm.target<chip = "sm_90a", features = "+ptx80">] {
  llvm.mlir.global external @smem() {addr_space = 3 : i32, alignment = 1024} : !llvm.array<0 x i8>
  llvm.func @tile_0(%map: !llvm.ptr {llvm.byval = !llvm.array<128 x i8>, llvm.align = 64, nvvm.grid_constant},
                    %out: !llvm.ptr<1>)
      attributes {
        gpu.kernel, nvvm.kernel, nvvm.reqntid = array<i32: 256>,
        raddle.launch = {
          threads = 256, shared_bytes = 100000, blocks = 1,
          parameters = [{kind = "tensor_map", tensor = 0, box = [8, 32], swizzle = 0},
                        {kind = "pointer", tensor = 1}],
          requires = [{condition = ["==", ["stride", 1, 0], 32],
                       message = "the result must be contiguous"}]}} {
    %zero = llvm.mlir.constant(0 : i32) : i32
    %tile = llvm.mlir.addressof @smem : !llvm.ptr<3>
    %barrier = llvm.getelementptr %tile[1024] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i8
    %thread = nvvm.read.ptx.sreg.tid.x : i32
    %first = llvm.icmp "eq" %thread, %zero : i32
    llvm.cond_br %first, ^load, ^wait
  ^load:
    llvm.inline_asm has_side_effects "mbarrier.init.shared::cta.b64 [$0], 1;\0Afence.proxy.async;\0Ambarrier.arrive.expect_tx.shared::cta.b64 _, [$0], 1024;\0Acp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [$1], [$2, {$3, $3}], [$0];", "r,r,l,r,~{memory}" %barrier, %tile, %map, %zero : (!llvm.ptr<3>, !llvm.ptr<3>, !llvm.ptr, i32) -> ()
    llvm.br ^wait
  ^wait:
    nvvm.barrier0
    llvm.inline_asm has_side_effects "{\0A.reg .pred done;\0Aretry:\0Ambarrier.try_wait.parity.shared::cta.b64 done, [$0], 0;\0A@!done bra retry;\0A}", "r,~{memory}" %barrier : (!llvm.ptr<3>) -> ()
    %from = llvm.getelementptr %tile[%thread] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, f32
    %to = llvm.getelementptr %out[%thread] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
    %value = llvm.load %from : !llvm.ptr<3> -> f32
    llvm.store %value, %to : f32, !llvm.ptr<1>
    llvm.return
  }
}
