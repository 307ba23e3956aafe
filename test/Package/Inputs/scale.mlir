// What the emitter leaves for out[i, j] = x[i, j] * factor + 1, with one block
// for each row and any strides.
func.func private @scale(
    tensor<?x?xf32> {alg.name = "x", alg.shape = ["M", "N"]},
    f32 {alg.name = "factor"})
    -> (tensor<?x?xf32> {alg.shape = ["M", "N"]})
    attributes {raddle.kernels = [@scale_kernels::@scale_0],
                raddle.report = {fusion = []}}

gpu.module @scale_kernels [#nvvm.target<chip = "sm_90a", features = "+ptx80">] {
  llvm.func @scale_0(%x: !llvm.ptr<1>, %xRow: i64, %xColumn: i64,
                     %out: !llvm.ptr<1>, %outRow: i64, %outColumn: i64,
                     %n: i64, %factor: f32)
      attributes {
        gpu.kernel, nvvm.kernel, nvvm.reqntid = array<i32: 128>,
        raddle.launch = {
          threads = 128, shared_bytes = 0, blocks = "M",
          parameters = [
            {kind = "pointer", tensor = 0},
            {kind = "i64", value = ["stride", 0, 0]},
            {kind = "i64", value = ["stride", 0, 1]},
            {kind = "pointer", tensor = 2},
            {kind = "i64", value = ["stride", 2, 0]},
            {kind = "i64", value = ["stride", 2, 1]},
            {kind = "i64", value = "N"},
            {kind = "scalar", argument = 1}],
          requires = [{condition = ["<=", "N", 128],
                       message = "a row must fit one block"}]},
        raddle.report = {schedules = []}} {
    %block = nvvm.read.ptx.sreg.ctaid.x : i32
    %thread = nvvm.read.ptx.sreg.tid.x : i32
    %i = llvm.zext %block : i32 to i64
    %j = llvm.zext %thread : i32 to i64
    %inRange = llvm.icmp "slt" %j, %n : i64
    llvm.cond_br %inRange, ^body, ^done
  ^body:
    %xi = llvm.mul %i, %xRow : i64
    %xj = llvm.mul %j, %xColumn : i64
    %xOffset = llvm.add %xi, %xj : i64
    %from = llvm.getelementptr %x[%xOffset] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, f32
    %value = llvm.load %from : !llvm.ptr<1> -> f32
    %one = llvm.mlir.constant(1.0 : f32) : f32
    %scaled = llvm.fmul %value, %factor : f32
    %result = llvm.fadd %scaled, %one : f32
    %outi = llvm.mul %i, %outRow : i64
    %outj = llvm.mul %j, %outColumn : i64
    %outOffset = llvm.add %outi, %outj : i64
    %to = llvm.getelementptr %out[%outOffset] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, f32
    llvm.store %result, %to : f32, !llvm.ptr<1>
    llvm.br ^done
  ^done:
    llvm.return
  }
}
