//===- Workspace.h - The tensors that no caller passes ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_RUNTIME_WORKSPACE_H
#define RADDLE_RUNTIME_WORKSPACE_H

#include "raddle/Runtime/Artifact.h"

namespace raddle::runtime {

/// Operand `number` as a workspace holds it, with null data.
RaddleOperand padRows(const Artifact &artifact, const Bindings &bindings,
                      size_t number);

/// Where the next tensor can start, after such a one at `offset`.
int64_t findEnd(const RaddleOperand &tensor, int64_t offset);

/// Throws unless the call may use the first `needed` bytes of `memory`.
void checkWorkspace(const Artifact &artifact, const Bindings &bindings,
                    void *memory, size_t given, size_t needed);

/// Tensors whose lifetimes do not overlap may share memory.
std::vector<Lifetime> findLifetimes(const Artifact &artifact);

/// Needs only the sizes of `bindings`.
size_t workspaceBytes(const Artifact &artifact, const Bindings &bindings);

/// Checks `memory`, which may be on a GPU, and appends the tensors that live in
/// it to the operands of `bindings`.
void placeWorkspace(const Artifact &artifact, Bindings &bindings, void *memory,
                    size_t bytes);

/// The constants, laid out as a workspace would be.
std::vector<std::byte> packConstants(const Artifact &artifact);

/// Appends the constants to the operands, after the workspace's tensors.
/// `memory` holds what packConstants gives, and is aligned as a workspace.
void placeConstants(const Artifact &artifact, Bindings &bindings, void *memory);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_WORKSPACE_H
