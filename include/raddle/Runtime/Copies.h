//===- Copies.h - Aligned copies of a call's views --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_RUNTIME_COPIES_H
#define RADDLE_RUNTIME_COPIES_H

#include "raddle/Runtime/Artifact.h"

#include <array>

namespace raddle::runtime {

/// One launch of a copier, before the stages.
struct Copy {
  size_t copier;
  /// The view, and its place in the workspace.
  std::array<RaddleOperand, 2> operands;
};

/// A workspace with room for the copies that spare a call some fallback. Needs
/// only the arguments of `bindings`, and reads none.
size_t workspaceBytesWithCopies(const Artifact &artifact,
                                const Bindings &bindings);

/// Puts those copies in place of their arguments, if the workspace has room.
std::pmr::vector<Copy> placeCopies(const Artifact &artifact, Bindings &bindings,
                                   void *workspace, size_t bytes);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_COPIES_H
