//===- CApi.cpp - The runtime's C entry points ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "raddle/Runtime.h"

#include "Gpu.h"
#include "raddle/Runtime/DryRun.h"
#include "raddle/Runtime/Error.h"
#include "raddle/Runtime/Module.h"
#include "raddle/Runtime/Operands.h"
#include "raddle/Runtime/Workspace.h"
#include "raddle/Simulator/Simulator.h"

#include <cstdio>
#include <cstdlib>

using namespace raddle;
using namespace raddle::runtime;

struct RaddleModule : Module {
  using Module::Module;
};

namespace {

thread_local std::string lastError;
thread_local const char *lastFaultKind = "";

/// No exception may cross into C.
template <typename Body>
RaddleStatus guard(Body body) noexcept {
  try {
    body();
    return RaddleSuccess;
  } catch (const Error &error) {
    lastError = error.what();
    return error.status;
  } catch (const sim::Fault &fault) {
    lastError = fault.what();
    lastFaultKind = sim::getName(fault.kind);
    return RaddleSimulatorFault;
  } catch (const std::exception &error) {
    lastError = error.what();
    return RaddleInternalError;
  }
}

template <typename T>
T *required(T *pointer, const char *name) {
  if (!pointer)
    throw Error(RaddleInvalidArgument, name, " is null");
  return pointer;
}

template <typename T>
std::span<T> listOf(T *elements, size_t count, const char *name) {
  return {count ? required(elements, name) : elements, count};
}

Files copyOf(const RaddleFile *files, size_t count) {
  Files copy;
  for (const RaddleFile &file : listOf(files, count, "files"))
    copy[required(file.name, "a file's name")].assign(
        static_cast<const char *>(required(file.contents, "a file's data")),
        file.size);
  return copy;
}

RaddleModule *openOn(int device, const Files &files, const char *name) {
  Artifact artifact = Artifact::read(files);
  if (artifact.name != required(name, "name"))
    throw Error(RaddleInvalidArtifact, "the artifact is that of ",
                artifact.name, ", not of ", name);
  return new RaddleModule(std::move(artifact), device);
}

} // namespace

const char *raddleLastError() { return lastError.c_str(); }

const char *raddleLastFaultKind() { return lastFaultKind; }

void raddleExitOnError(RaddleStatus status) {
  if (status == RaddleSuccess)
    return;
  std::fprintf(stderr, "raddle: error: %s\n", raddleLastError());
  std::exit(1);
}

RaddleStatus raddleLoad(const char *folder, RaddleModule **module) {
  return guard([&] {
    RaddleModule *&slot = *required(module, "module");
    slot = new RaddleModule(
        Artifact::read(readFolder(required(folder, "folder"))));
  });
}

RaddleStatus raddleLoadFiles(const RaddleFile *files, size_t count,
                             RaddleModule **module) {
  return guard([&] {
    RaddleModule *&slot = *required(module, "module");
    slot = new RaddleModule(Artifact::read(copyOf(files, count)));
  });
}

RaddleStatus raddleOpen(const char *folder, const char *name, int device,
                        RaddleModule **module) {
  return guard([&] {
    RaddleModule *&slot = *required(module, "module");
    slot = openOn(device, readFolder(required(folder, "folder")), name);
  });
}

RaddleStatus raddleOpenFiles(const RaddleFile *files, size_t count,
                             const char *name, int device,
                             RaddleModule **module) {
  return guard([&] {
    RaddleModule *&slot = *required(module, "module");
    slot = openOn(device, copyOf(files, count), name);
  });
}

RaddleStatus raddleReadFiles(const char *folder, RaddleFileCallback receive,
                             void *context) {
  return guard([&] {
    for (const auto &[name, contents] :
         readFolder(required(folder, "folder"))) {
      RaddleFile file{name.c_str(), contents.data(), contents.size()};
      required(receive, "receive")(context, &file);
    }
  });
}

RaddleStatus raddleWriteFiles(const char *folder, const RaddleFile *files,
                              size_t count) {
  return guard(
      [&] { writeFolder(copyOf(files, count), required(folder, "folder")); });
}

void raddleUnload(RaddleModule *module) { delete module; }

RaddleStatus raddleDescribeResults(RaddleModule *module,
                                   RaddleOperand *operands, size_t count) {
  return guard([&] {
    describeResults(required(module, "module")->getArtifact(),
                    listOf(operands, count, "operands"));
  });
}

RaddleStatus raddleWorkspaceBytes(RaddleModule *module,
                                  const RaddleOperand *operands, size_t count,
                                  size_t *bytes) {
  return guard([&] {
    *required(bytes, "bytes") =
        required(module, "module")
            ->getWorkspaceBytes(listOf(operands, count, "operands"));
  });
}

RaddleStatus raddleListKernels(RaddleModule *module,
                               const RaddleOperand *operands, size_t count,
                               RaddleKernelCallback receive, void *context) {
  return guard([&] {
    const Artifact &artifact = required(module, "module")->getArtifact();
    for (const Kernel *kernel :
         listKernels(artifact, listOf(operands, count, "operands")))
      required(receive, "receive")(context, kernel->name.c_str());
  });
}

RaddleStatus raddleWatchFallbacks(RaddleModule *module,
                                  RaddleFallbackCallback receive,
                                  void *context) {
  return guard(
      [&] { required(module, "module")->watchFallbacks(receive, context); });
}

RaddleStatus raddlePrepare(RaddleModule *module, int gpu) {
  return guard([&] { required(module, "module")->prepare(gpu); });
}

RaddleStatus raddleLaunch(RaddleModule *module, const RaddleOperand *operands,
                          size_t count, void *workspace, size_t workspaceBytes,
                          void *stream) {
  return guard([&] {
    required(module, "module")
        ->launch(listOf(operands, count, "operands"), workspace, workspaceBytes,
                 stream);
  });
}

RaddleStatus raddleSynchronize(RaddleModule *module, int gpu, void *stream) {
  return guard([&] { required(module, "module")->synchronize(gpu, stream); });
}

RaddleStatus raddleGetArchitecture(RaddleDevice device, int gpu,
                                   const char **architecture) {
  return guard([&] {
    if (device != RaddleDeviceCuda && device != RaddleDeviceHip)
      throw Error(RaddleInvalidArgument, "only CUDA and HIP have GPUs");
    *required(architecture, "architecture") =
        (device == RaddleDeviceHip ? amd : nvidia)
            .open(gpu)
            .architecture.c_str();
  });
}

RaddleStatus raddleSimulate(RaddleModule *module, const RaddleOperand *operands,
                            size_t count, const RaddleSimulation *options) {
  return raddleSimulateWork(module, operands, count, options, nullptr);
}

RaddleStatus raddleSimulateWork(RaddleModule *module,
                                const RaddleOperand *operands, size_t count,
                                const RaddleSimulation *options,
                                RaddleWorkCallback work) {
  return guard([&] {
    required(module, "module")
        ->simulate(listOf(operands, count, "operands"),
                   {options ? *options : RaddleSimulation{}, work});
  });
}

RaddleStatus raddleRun(RaddleModule *module, const RaddleOperand *operands,
                       size_t count, RaddleDevice device) {
  return guard([&] {
    required(module, "module")
        ->run(listOf(operands, count, "operands"), device);
  });
}
