func.func @main() -> f32 {
  %c1 = arith.constant 1 : index
  %factor = arith.constant 10.0 : f32
  %fixed = arith.constant dense<[[1.0, 2.0], [3.0, 9.0]]> : tensor<2x2xf32>
  %buffer = bufferization.to_buffer %fixed read_only : tensor<2x2xf32> to memref<2x2xf32>
  %view = memref.cast %buffer : memref<2x2xf32> to memref<?x?xf32>
  %x = bufferization.to_tensor %view restrict : memref<?x?xf32> to tensor<?x?xf32>
  %corner, %once = call @plan(%factor, %x)
      : (f32, tensor<?x?xf32>) -> (tensor<8x32xf32>, tensor<?x?xf32>)
  %out = bufferization.to_buffer %corner read_only : tensor<8x32xf32> to memref<8x32xf32>
  %last = memref.load %out[%c1, %c1] : memref<8x32xf32>
  return %last : f32
}
