//===- GpuProgram.cpp - An artifact on the GPUs of its target -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "GpuProgram.h"

#include "raddle/Runtime/Copies.h"
#include "raddle/Runtime/Operands.h"
#include "raddle/Runtime/Workspace.h"

#include <bit>

namespace raddle::runtime {
namespace {

class CurrentGpu {
public:
  explicit CurrentGpu(Gpu &gpu) : gpu(gpu), previous(gpu.enter()) {}
  CurrentGpu(const CurrentGpu &) = delete;
  CurrentGpu &operator=(const CurrentGpu &) = delete;
  ~CurrentGpu() { gpu.leave(previous); }

private:
  Gpu &gpu;
  int previous;
};

struct Release {
  void operator()(std::byte *data) const { gpu->release(data); }

  Gpu *gpu;
};
using GpuMemory = std::unique_ptr<std::byte, Release>;

GpuMemory allocate(Gpu &gpu, size_t bytes) {
  return {static_cast<std::byte *>(bytes ? gpu.allocate(bytes) : nullptr),
          {&gpu}};
}

GpuMemory copyTo(Gpu &gpu, const void *data, size_t bytes) {
  GpuMemory memory = allocate(gpu, bytes);
  gpu.copyToGpu(memory.get(), data, bytes);
  return memory;
}

} // namespace

std::optional<int>
GpuProgram::findGpu(std::span<const RaddleOperand> operands) const {
  std::optional<int> gpu;
  size_t first = 0;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (artifact.operands[i].isScalar || isEmpty(operands[i]))
      continue;
    std::optional<int> owner = vendor.findOwner(operands[i].data);
    if (!owner)
      throw Error(RaddleInvalidArgument, describe(artifact, i),
                  " is not in GPU memory; copy it there, or simulate");
    if (!gpu) {
      gpu = owner;
      first = i;
    } else if (*owner != *gpu) {
      throw Error(RaddleInvalidArgument, describe(artifact, i), " is on GPU ",
                  *owner, ", but ", describe(artifact, first), " is on GPU ",
                  *gpu);
    }
  }
  return gpu;
}

struct GpuProgram::Image {
  Gpu &gpu;
  std::vector<Gpu::Entry> entries;
  void *constants = nullptr;
};

namespace {

class GpuDriver final : public Driver {
public:
  GpuDriver(const Artifact &artifact, GpuProgram::Image &image, void *stream,
            std::pmr::memory_resource *memory)
      : artifact(artifact), image(image), stream(stream), memory(memory),
        current(image.gpu) {}

  int64_t smCount() override { return image.gpu.smCount; }

  void *zeros() override { return image.entries.back().zeros; }

  void encodeTensorMap(const sim::TensorMapInfo &info,
                       ParameterValue &value) override {
    image.gpu.encodeTensorMap(info, value);
  }

  void launch(const Stage &, size_t number, uint32_t blocks,
              std::span<ParameterValue> parameters) override {
    std::pmr::vector<void *> pointers(memory);
    pointers.reserve(parameters.size());
    for (ParameterValue &parameter : parameters)
      pointers.push_back(parameter.bytes.data());
    image.gpu.launch(artifact.kernels[number], image.entries[number].function,
                     blocks, pointers.data(), stream);
  }

private:
  const Artifact &artifact;
  GpuProgram::Image &image;
  void *stream;
  std::pmr::memory_resource *memory;
  CurrentGpu current;
};

} // namespace

GpuProgram::GpuProgram(const Artifact &artifact, FallbackWatch &watch)
    : artifact(artifact), watch(watch),
      vendor(gpuKindOf(artifact.target) == RaddleDeviceHip ? amd : nvidia) {
  for (const Artifact &copier : artifact.copiers)
    copiers.push_back(std::make_unique<GpuProgram>(copier, watch));
}

GpuProgram::~GpuProgram() = default;

GpuProgram::Image &GpuProgram::imageOn(int ordinal) {
  std::scoped_lock lock(mutex);
  std::unique_ptr<Image> &slot = images[ordinal];
  if (!slot) {
    for (const auto &copier : copiers)
      copier->prepare(ordinal);
    Gpu &gpu = vendor.open(ordinal);
    CurrentGpu current(gpu);
    Image image{gpu};
    for (const Kernel &kernel : artifact.kernels)
      image.entries.push_back(gpu.load(kernel));
    image.constants = gpu.keep(packConstants(artifact));
    slot = std::make_unique<Image>(std::move(image));
  }
  return *slot;
}

void GpuProgram::launch(Bindings bindings, void *workspace,
                        size_t workspaceBytes, void *stream, int ordinal) {
  Image &image = imageOn(ordinal);
  std::pmr::vector<Copy> copies =
      placeCopies(artifact, bindings, workspace, workspaceBytes);
  if (!copies.empty())
    findGpu(bindings.operands);
  for (const Copy &copy : copies) {
    GpuProgram &copier = *copiers[copy.copier];
    copier.launch(
        bindOperands(copier.artifact, copy.operands, bindings.memory()),
        nullptr, 0, stream, ordinal);
  }
  placeConstants(artifact, bindings, image.constants);
  GpuDriver driver(artifact, image, stream, bindings.memory());
  runtime::launch(artifact, std::move(bindings), driver, &watch);
}

void GpuProgram::runOnCopies(std::span<const RaddleOperand> operands) {
  Bindings bindings = bindOperands(artifact, operands);
  std::pmr::vector<RaddleOperand> host = bindings.operands;
  for (size_t i = artifact.numArguments; i < host.size(); ++i)
    if (!isContiguous(host[i]))
      throw Error(RaddleInvalidArgument, describe(artifact, i),
                  " must be contiguous to be copied from the GPU");

  Image &image = imageOn(0);
  CurrentGpu current(image.gpu);
  std::pmr::vector<RaddleOperand> copies = host;
  std::vector<GpuMemory> memory;
  for (size_t i = 0; i < host.size(); ++i) {
    if (artifact.operands[i].isScalar || isEmpty(host[i]))
      continue;
    if (std::optional<size_t> argument = artifact.operands[i].inPlace) {
      copies[i].data = copies[*argument].data;
      continue;
    }
    // Results go too, so that an element left unwritten keeps its old value.
    auto [begin, end] = footprint(host[i]);
    memory.push_back(
        copyTo(image.gpu, std::bit_cast<void *>(begin), end - begin));
    copies[i].data =
        memory.back().get() + (std::bit_cast<uintptr_t>(host[i].data) - begin);
  }
  bindings.operands = copies;
  size_t bytes = workspaceBytesWithCopies(artifact, bindings);
  GpuMemory workspace = allocate(image.gpu, bytes);
  placeWorkspace(artifact, bindings, workspace.get(), bytes);
  launch(std::move(bindings), workspace.get(), bytes, nullptr, 0);
  image.gpu.synchronize(nullptr, "finish the kernels");
  for (size_t i = artifact.numArguments; i < host.size(); ++i) {
    if (isEmpty(host[i]))
      continue;
    auto [begin, end] = footprint(host[i]);
    image.gpu.copyToHost(host[i].data, copies[i].data, end - begin);
  }
}

void GpuProgram::prepare(int ordinal) { imageOn(ordinal); }

void GpuProgram::synchronize(int ordinal, void *stream) {
  Gpu &gpu = vendor.open(ordinal);
  CurrentGpu current(gpu);
  gpu.synchronize(stream, "finish the work on a stream");
}

} // namespace raddle::runtime
