//===- CudaProgram.h - An artifact on NVIDIA GPUs ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_RUNTIME_CUDAPROGRAM_H
#define RADDLE_LIB_RUNTIME_CUDAPROGRAM_H

#include "raddle/Runtime/Artifact.h"

#include <map>
#include <memory>
#include <mutex>

namespace raddle::runtime {

/// Works in each GPU's primary context, which it shares with the frameworks,
/// and leaves the thread's current context as it found it.
class CudaProgram {
public:
  explicit CudaProgram(const Artifact &artifact);
  ~CudaProgram();

  /// Launches on the GPU that holds the tensors.
  void launch(Bindings bindings, void *stream);

  /// Runs on copies of host tensors on the first GPU, and waits.
  void runOnCopies(Bindings bindings);

  /// Throws unless the first GPU can run the artifact.
  void checkGpu();

  static void synchronize(int gpu, void *stream);

  /// The artifact's code on one GPU.
  struct Image;

private:
  Image &imageOn(int gpu);

  const Artifact &artifact;
  std::mutex mutex;
  std::map<int, std::unique_ptr<Image>> images;
};

} // namespace raddle::runtime

#endif // RADDLE_LIB_RUNTIME_CUDAPROGRAM_H
