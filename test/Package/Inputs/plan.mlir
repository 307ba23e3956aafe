// A plan whose stages are those of scale.mlir and tile.mlir. The first tensor is
// a result that a later stage reads, and the second lives in the workspace.
func.func @plan(%factor: f32 {alg.name = "factor"},
                %x: tensor<?x?xf32> {alg.name = "x", alg.shape = ["M", "N"]})
    -> (tensor<8x32xf32> {alg.shape = [8, 32]}, tensor<?x?xf32> {alg.shape = ["M", "N"]}) {
  %once = call @scale(%x, %factor) : (tensor<?x?xf32>, f32) -> tensor<?x?xf32>
  %twice = call @scale(%once, %factor) : (tensor<?x?xf32>, f32) -> tensor<?x?xf32>
  %corner = call @tile(%twice) : (tensor<?x?xf32>) -> tensor<8x32xf32>
  return %corner, %once : tensor<8x32xf32>, tensor<?x?xf32>
}
