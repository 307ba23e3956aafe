//===- GpuProgram.h - An artifact on the GPUs of its target -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_RUNTIME_GPUPROGRAM_H
#define RADDLE_LIB_RUNTIME_GPUPROGRAM_H

#include "Gpu.h"
#include "raddle/Runtime/FallbackWatch.h"

#include <memory>

namespace raddle::runtime {

/// Leaves the thread's current GPU as it found it.
class GpuProgram {
public:
  GpuProgram(const Artifact &artifact, FallbackWatch &watch);
  ~GpuProgram();

  const Artifact &getArtifact() const { return artifact; }
  const Vendor &getVendor() const { return vendor; }
  /// The GPU that holds every tensor, or none if all are empty.
  std::optional<int> findGpu(std::span<const RaddleOperand> operands) const;

  /// The methods that load code need a GPU that can run the artifact's target.
  /// The stages' tensors have been placed in `workspace`.
  void launch(Bindings bindings, void *workspace, size_t workspaceBytes,
              void *stream, int ordinal);

  /// Runs on copies of host tensors on the first GPU, and waits.
  void runOnCopies(std::span<const RaddleOperand> operands);

  /// Loads the artifact on that GPU, unless it is there already.
  void prepare(int ordinal);

  void synchronize(int ordinal, void *stream);

  /// The artifact's code on one GPU.
  struct Image;

private:
  Image &imageOn(int ordinal);

  const Artifact &artifact;
  FallbackWatch &watch;
  const Vendor &vendor;
  std::vector<std::unique_ptr<GpuProgram>> copiers;
  std::mutex mutex;
  std::map<int, std::unique_ptr<Image>> images;
};

} // namespace raddle::runtime

#endif // RADDLE_LIB_RUNTIME_GPUPROGRAM_H
