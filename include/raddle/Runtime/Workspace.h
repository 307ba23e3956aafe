//===- Workspace.h - The tensors between stages -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_RUNTIME_WORKSPACE_H
#define RADDLE_RUNTIME_WORKSPACE_H

#include "raddle/Runtime/Artifact.h"

namespace raddle::runtime {

/// Needs only the sizes of `bindings`.
size_t workspaceBytes(const Artifact &artifact, const Bindings &bindings);

/// Checks `memory`, which may be on a GPU, and appends the tensors that live in
/// it to the operands of `bindings`.
void placeWorkspace(const Artifact &artifact, Bindings &bindings, void *memory,
                    size_t bytes);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_WORKSPACE_H
