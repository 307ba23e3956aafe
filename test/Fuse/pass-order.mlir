// RUN: raddle-opt %s --alg-form-sweeps --split-input-file --verify-diagnostics
// RUN: raddle-opt %s --alg-lower-whole-reductions --split-input-file --verify-diagnostics

func.func @position(%x: f32) {
  %j = alg.index "j" size 4
  // expected-error @+1 {{finds a position or has several indices; run -alg-simplify and -alg-lift-masks}}
  %0 = alg.reduce argmax %x over(%j) : f32
  return
}

// -----

func.func @computed_tensor(%x: f32) {
  %t = alg.tensor %x axes() : f32 -> tensor<f32>
  // expected-error @+1 {{reads a computed tensor; run -alg-inline-tensors}}
  %0 = alg.read %t[] : tensor<f32>
  return
}
