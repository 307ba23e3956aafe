/*===- Runtime.h - Loading and launching artifacts from C ---------*- C -*-===*\
|*
|* SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
|*
|*===----------------------------------------------------------------------===*|
|*
|* The interface of libraddle_runtime.so. Threads may share a module.
|*
\*===----------------------------------------------------------------------===*/

#ifndef RADDLE_RUNTIME_H
#define RADDLE_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// The last `format_version` of the manifests that this runtime reads.
#define RADDLE_FORMAT_VERSION 2
#define RADDLE_MAX_RANK 8
/// In bytes. Memory from cudaMalloc or hipMalloc is aligned so.
#define RADDLE_WORKSPACE_ALIGNMENT 256
/// In place of a GPU's number, opens an artifact in the simulator.
#define RADDLE_SIMULATOR (-1)

typedef enum RaddleStatus {
  RaddleSuccess,
  RaddleInvalidArgument,
  RaddleInvalidArtifact,
  /// The GPU's driver is missing, does not suit the artifact, or failed.
  RaddleDriverError,
  RaddleSimulatorFault,
  RaddleInternalError,
} RaddleStatus;

typedef enum RaddleDataType {
  RaddleF32,
  RaddleF16,
  RaddleBF16,
  RaddleF8E4M3,
  RaddleF8E5M2,
  RaddleF8E4M3FNUZ,
  RaddleF8E5M2FNUZ,
  RaddleI8,
  RaddleU8,
  RaddleI32,
  RaddleI64,
  RaddleBool,
  /// Two to a byte, the first in the low bits. An operand's shape and strides
  /// count bytes. For these and for RaddleE8M0, RaddleU8 will do as well.
  RaddleU4,
  RaddleF4E2M1,
  RaddleE8M0,
} RaddleDataType;

/// The bits of the floats that C lacks, for the pointers in operators' headers.
// clang-format off
typedef struct RaddleFloat16 { uint16_t bits; } RaddleFloat16;
typedef struct RaddleBFloat16 { uint16_t bits; } RaddleBFloat16;
typedef struct RaddleFloat8E4M3 { uint8_t bits; } RaddleFloat8E4M3;
typedef struct RaddleFloat8E5M2 { uint8_t bits; } RaddleFloat8E5M2;
typedef struct RaddleFloat8E4M3FNUZ { uint8_t bits; } RaddleFloat8E4M3FNUZ;
typedef struct RaddleFloat8E5M2FNUZ { uint8_t bits; } RaddleFloat8E5M2FNUZ;
// clang-format on

typedef enum RaddleDevice {
  RaddleDeviceCuda,
  RaddleDeviceSimulator,
  RaddleDeviceHip,
} RaddleDevice;

/// An argument or a result. Calls take an array of them: the arguments in
/// order, then the results. A scalar has rank 0 and lives on the host.
typedef struct RaddleOperand {
  /// The element at index zero on every axis.
  void *data;
  /// A RaddleDataType.
  int32_t type;
  int32_t rank;
  int64_t shape[RADDLE_MAX_RANK];
  /// In elements.
  int64_t strides[RADDLE_MAX_RANK];
} RaddleOperand;

/// One file of an artifact, held in memory.
typedef struct RaddleFile {
  const char *name;
  const void *contents;
  size_t size;
} RaddleFile;

/// Receives a file, which lasts only for the call.
typedef void (*RaddleFileCallback)(void *context, const RaddleFile *file);

/// Receives the name of a kernel, which lasts as long as its module.
typedef void (*RaddleKernelCallback)(void *context, const char *kernel);

/// Receives a kernel that a launch takes in place of its stage's first, and why
/// the one before it declined. The texts last only for the call.
typedef void (*RaddleFallbackCallback)(void *context, const char *target,
                                       const char *kernel, const char *reason);

/// Receives what block 0 of a kernel executed: `count` pairs of a warp and a
/// line of its PTX or LLVM IR, in order.
typedef void (*RaddleTraceCallback)(void *context, const char *kernel,
                                    const uint32_t *pairs, size_t count);

/// Receives, for such a line that touches shared memory, how often a warp
/// executed it and how many wavefronts bank conflicts added.
typedef void (*RaddleConflictCallback)(void *context, const char *kernel,
                                       uint32_t line, uint64_t accesses,
                                       uint64_t excess);

/// Receives the bytes, in whole sectors, that a kernel moved of a tensor that
/// is not empty. `operand` is numbered as in the manifest.
typedef void (*RaddleTrafficCallback)(void *context, const char *kernel,
                                      size_t operand, uint64_t read,
                                      uint64_t written);

/// All zeros gives the defaults.
typedef struct RaddleSimulation {
  /// Picks the interleaving of warps and asynchronous operations.
  uint64_t seed;
  /// The simulated GPU's multiprocessors, or 0 for those of the target's H100
  /// SXM, MI300X or MI355X.
  int64_t smCount;
  RaddleTraceCallback trace;
  void *traceContext;
  RaddleConflictCallback conflicts;
  RaddleTrafficCallback traffic;
  /// Passed to both of those.
  void *countContext;
} RaddleSimulation;

/// A loaded artifact.
typedef struct RaddleModule RaddleModule;

/// Why this thread's last failed call failed.
const char *raddleLastError(void);

/// After RaddleSimulatorFault, the kind of fault, such as "race".
const char *raddleLastFaultKind(void);

/// Unless `status` is RaddleSuccess, prints the last error and exits with 1.
void raddleExitOnError(RaddleStatus status);

/// Loading needs no GPU.
RaddleStatus raddleLoad(const char *folder, RaddleModule **module);
RaddleStatus raddleLoadFiles(const RaddleFile *files, size_t count,
                             RaddleModule **module);

/// Loads the artifact of the operator `name`, and prepares it on GPU number
/// `device`, which alone it will launch on. For RADDLE_SIMULATOR, raddleLaunch
/// simulates on host memory, and uses no workspace or stream.
RaddleStatus raddleOpen(const char *folder, const char *name, int device,
                        RaddleModule **module);
RaddleStatus raddleOpenFiles(const RaddleFile *files, size_t count,
                             const char *name, int device,
                             RaddleModule **module);

/// Does not wait: code and constants stay on the GPUs, so launches and captured
/// graphs may outlive `module`. It may be null, and no other thread may be
/// using it.
void raddleUnload(RaddleModule *module);

/// Passes each file of the artifact in `folder` to `receive`, once all of them
/// match their checksums.
RaddleStatus raddleReadFiles(const char *folder, RaddleFileCallback receive,
                             void *context);

/// Replaces the artifact in `folder` in one step, or leaves the old one whole.
RaddleStatus raddleWriteFiles(const char *folder, const RaddleFile *files,
                              size_t count);

/// Copies the code and any embedded constants to GPU number `gpu`, and waits.
/// Fails if there is no driver, or if that GPU cannot run `module`. The first
/// launch on a GPU does this if it has not been done.
RaddleStatus raddlePrepare(RaddleModule *module, int gpu);

/// Checks the arguments and fills in the results as contiguous tensors, all
/// but their `data`.
RaddleStatus raddleDescribeResults(RaddleModule *module,
                                   RaddleOperand *operands, size_t count);

/// The scratch memory for a launch. What it needs depends only on the types and
/// shapes of the arguments. Their addresses and strides may add room for
/// aligned copies, without which the launch takes slower kernels.
RaddleStatus raddleWorkspaceBytes(RaddleModule *module,
                                  const RaddleOperand *operands, size_t count,
                                  size_t *bytes);

/// Passes to `receive`, in order, each kernel of the first target that a call
/// with these operands would launch. It reads no tensor and needs no GPU. A
/// result whose `data` is null stands for a new, contiguous one.
RaddleStatus raddleListKernels(RaddleModule *module,
                               const RaddleOperand *operands, size_t count,
                               RaddleKernelCallback receive, void *context);

/// From now on, passes each fallback to `receive` the first time that a launch,
/// a run or a simulation takes it, on that call's thread. Null ends this.
RaddleStatus raddleWatchFallbacks(RaddleModule *module,
                                  RaddleFallbackCallback receive,
                                  void *context);

/// Enqueues the kernels on `stream`, a CUstream, a hipStream_t or null, of the
/// GPU that holds the tensors. It neither allocates memory there nor waits.
/// `workspace` is on that GPU, may hold anything, and belongs to the kernels
/// until they finish. It may be null if raddleWorkspaceBytes gives 0.
RaddleStatus raddleLaunch(RaddleModule *module, const RaddleOperand *operands,
                          size_t count, void *workspace, size_t workspaceBytes,
                          void *stream);

/// Waits for the work on `stream` of GPU number `gpu`, as the driver of
/// `module` counts them.
RaddleStatus raddleSynchronize(RaddleModule *module, int gpu, void *stream);

/// Names the architecture of a GPU of CUDA or HIP, such as "sm_90" or "gfx942".
/// The text lasts as long as the process.
RaddleStatus raddleGetArchitecture(RaddleDevice device, int gpu,
                                   const char **architecture);

/// Runs the kernels in the simulator, in place on host memory, with a workspace
/// of its own. `options` may be null.
RaddleStatus raddleSimulate(RaddleModule *module, const RaddleOperand *operands,
                            size_t count, const RaddleSimulation *options);

/// Receives the instructions that a kernel's warps executed, and the FLOP of
/// its tensor cores, padding included.
typedef void (*RaddleWorkCallback)(void *context, const char *kernel,
                                   uint64_t instructions, uint64_t tensorFlops);

/// raddleSimulate, which also calls `work` with the options' `countContext`.
RaddleStatus raddleSimulateWork(RaddleModule *module,
                                const RaddleOperand *operands, size_t count,
                                const RaddleSimulation *options,
                                RaddleWorkCallback work);

/// Runs on host memory, with a workspace of its own, and waits. CUDA and HIP
/// work on copies on the first GPU, and need contiguous results.
RaddleStatus raddleRun(RaddleModule *module, const RaddleOperand *operands,
                       size_t count, RaddleDevice device);

#ifdef __cplusplus
}
#endif

#endif // RADDLE_RUNTIME_H
