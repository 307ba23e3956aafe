// RUN: rm -rf %t && raddle-compile %s --target=sm_90a -o %t
// RUN: FileCheck %s < %t/report.json

// CHECK:      "fallback": {
// CHECK:        "name": "spills"
// CHECK:        "registers": 24
// CHECK:        "spill_bytes": {{[1-9][0-9]*}}
// CHECK:      "name": "ignored"
// CHECK:      "ptxas_notes": [
// CHECK-NEXT:   "(C7508) {{.*}}setmaxnreg
// CHECK:      "spill_bytes": 0
func.func private @f() attributes {raddle.kernels = [@kernels::@ignored, @kernels::@spills]}

gpu.module @kernels [#nvvm.target<chip = "sm_90a", features = "+ptx80">] {
  llvm.func @ignored() attributes {nvvm.kernel, raddle.launch = {}} {
    nvvm.setmaxregister increase 232
    llvm.return
  }
  llvm.func @spills(%data: !llvm.ptr<1>)
      attributes {nvvm.kernel, nvvm.maxnreg = 24 : i32, raddle.launch = {}} {
    %thread = nvvm.read.ptx.sreg.tid.x : i32
    %mine = llvm.getelementptr %data[%thread] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, vector<64xf32>
    %values = llvm.load %mine : !llvm.ptr<1> -> vector<64xf32>
    nvvm.barrier0
    %squares = llvm.fmul %values, %values : vector<64xf32>
    llvm.store %squares, %data : vector<64xf32>, !llvm.ptr<1>
    llvm.return
  }
}
