//===- DryRun.h - The kernels that a call would launch ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_RUNTIME_DRYRUN_H
#define RADDLE_RUNTIME_DRYRUN_H

#include "raddle/Runtime/Artifact.h"

namespace raddle::runtime {

/// The kernels that a call would launch, each once and in order.
/// A result with null data stands for a new, contiguous one.
std::vector<const Kernel *>
listKernels(const Artifact &artifact, std::span<const RaddleOperand> operands);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DRYRUN_H
