//===- Copies.cpp - Aligned copies of a call's views ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "raddle/Runtime/Copies.h"

#include "Tma.h"
#include "raddle/Runtime/Driver.h"
#include "raddle/Runtime/Operands.h"
#include "raddle/Runtime/Workspace.h"

#include <algorithm>
#include <utility>

namespace raddle::runtime {
namespace {

/// A copy of a broadcast view could take far more memory than the view.
bool isBroadcast(const RaddleOperand &view) {
  for (int axis = 0; axis < view.rank; ++axis)
    if (view.shape[axis] > 1 && view.strides[axis] == 0)
      return true;
  return false;
}

size_t countFallbacks(const Artifact &artifact, const Bindings &bindings) {
  return std::ranges::count_if(artifact.stages, [&](const Stage &stage) {
    return std::none_of(stage.alternatives.begin(),
                        stage.alternatives.end() - 1, [&](size_t kernel) {
                          return mayTakeOperands(artifact.kernels[kernel],
                                                 bindings);
                        });
  });
}

/// The arguments without whose copies more stages would take their fallbacks.
std::pmr::vector<CopiedArgument> chooseCopies(const Artifact &artifact,
                                              const Bindings &bindings) {
  std::pmr::vector<CopiedArgument> chosen(bindings.memory());
  for (CopiedArgument copied : artifact.copied)
    if (const RaddleOperand &view = bindings.operands[copied.argument];
        !isEmpty(view) && !isBroadcast(view) && !keepsTmaRules(view))
      chosen.push_back(copied);
  if (chosen.empty())
    return chosen;

  Bindings trial{{bindings.sizes, bindings.memory()},
                 {bindings.operands, bindings.memory()}};
  trial.operands.resize(artifact.operands.size());
  auto align = [&](size_t i) {
    trial.operands[i] = padRows(artifact, bindings, i);
  };
  for (size_t i = artifact.numArguments; i < artifact.operands.size(); ++i)
    align(i);
  for (CopiedArgument copied : chosen)
    align(copied.argument);
  size_t fewest = countFallbacks(artifact, trial);
  std::erase_if(chosen, [&](CopiedArgument copied) {
    trial.operands[copied.argument] = bindings.operands[copied.argument];
    bool isNeeded = countFallbacks(artifact, trial) > fewest;
    if (isNeeded)
      align(copied.argument);
    return !isNeeded;
  });
  return chosen;
}

size_t countBytes(const Artifact &artifact, const Bindings &bindings,
                  std::span<const CopiedArgument> chosen) {
  auto bytes = static_cast<int64_t>(workspaceBytes(artifact, bindings));
  for (CopiedArgument copied : chosen)
    bytes = findEnd(padRows(artifact, bindings, copied.argument), bytes);
  return bytes;
}

/// A copier's tiles span its last two axes. Before the last goes the one that
/// runs along the view's memory, or else the longest.
void arrangeAxes(Copy &copy, int rank) {
  for (RaddleOperand &tensor : copy.operands)
    for (int64_t *axes : {tensor.shape, tensor.strides}) {
      std::copy_backward(axes, axes + tensor.rank, axes + rank);
      std::fill_n(axes, rank - tensor.rank, 1);
    }
  const RaddleOperand &view = copy.operands.front();
  auto weigh = [&](int axis) {
    return std::pair(view.shape[axis] > 1 && view.strides[axis] == 1,
                     view.shape[axis]);
  };
  int rows = rank - 2;
  for (int axis = 0; axis < rank - 2; ++axis)
    rows = weigh(axis) > weigh(rows) ? axis : rows;
  for (RaddleOperand &tensor : copy.operands) {
    tensor.rank = rank;
    std::swap(tensor.shape[rows], tensor.shape[rank - 2]);
    std::swap(tensor.strides[rows], tensor.strides[rank - 2]);
  }
}

} // namespace

size_t workspaceBytesWithCopies(const Artifact &artifact,
                                const Bindings &bindings) {
  return countBytes(artifact, bindings, chooseCopies(artifact, bindings));
}

std::pmr::vector<Copy> placeCopies(const Artifact &artifact, Bindings &bindings,
                                   void *workspace, size_t bytes) {
  std::pmr::vector<Copy> copies(bindings.memory());
  std::pmr::vector<CopiedArgument> chosen = chooseCopies(artifact, bindings);
  if (chosen.empty() || !workspace)
    return copies;
  size_t needed = countBytes(artifact, bindings, chosen);
  if (bytes < needed)
    return copies;
  checkWorkspace(artifact, bindings, workspace, bytes, needed);
  auto offset = static_cast<int64_t>(workspaceBytes(artifact, bindings));
  for (auto [argument, copier] : chosen) {
    RaddleOperand aligned = padRows(artifact, bindings, argument);
    aligned.data = static_cast<std::byte *>(workspace) + offset;
    offset = findEnd(aligned, offset);
    copies.push_back(
        {copier,
         {std::exchange(bindings.operands[argument], aligned), aligned}});
    for (RaddleOperand &operand : copies.back().operands)
      operand.type = dataTypes[operand.type].getStorage();
    arrangeAxes(
        copies.back(),
        static_cast<int>(artifact.copiers[copier].operands[0].shape.size()));
  }
  return copies;
}

} // namespace raddle::runtime
