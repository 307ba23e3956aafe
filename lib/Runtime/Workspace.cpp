//===- Workspace.cpp - The tensors that no caller passes ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "raddle/Runtime/Workspace.h"

#include "raddle/Runtime/Error.h"
#include "raddle/Runtime/Operands.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace raddle::runtime {
namespace {

/// So that TMA and the widest loads take every row.
constexpr int64_t rowAlignment = 16;

int64_t add(int64_t x, int64_t y) {
  int64_t sum = 0;
  if (__builtin_add_overflow(x, y, &sum))
    throw Error(RaddleInvalidArgument,
                "the workspace would be larger than any memory");
  return sum;
}

int64_t roundUp(int64_t value, int64_t multiple) {
  return add(value, multiple - 1) / multiple * multiple;
}

struct Layout {
  explicit Layout(std::pmr::memory_resource *memory) : tensors(memory) {}

  /// Each one's `data` is its offset.
  std::pmr::vector<RaddleOperand> tensors;
  int64_t bytes = 0;
};

/// The room that such a tensor takes.
int64_t countBytes(const RaddleOperand &tensor) {
  if (isEmpty(tensor))
    return 0;
  int64_t elements = tensor.rank == 0 ? 1 : tensor.shape[0] * tensor.strides[0];
  return roundUp(elements * dataTypes[tensor.type].bytes,
                 RADDLE_WORKSPACE_ALIGNMENT);
}

/// Puts each tensor in the lowest gap among those that are still to be read
/// when it is first written.
Layout layOutWorkspace(const Artifact &artifact, const Bindings &bindings) {
  struct Taken {
    int64_t begin, end;
    size_t lastStage;
  };
  Layout layout(bindings.memory());
  layout.tensors.resize(artifact.lifetimes.size());
  // In the order of their offsets.
  std::pmr::vector<Taken> live(bindings.memory());
  for (const Lifetime &life : artifact.lifetimes) {
    RaddleOperand tensor = padRows(artifact, bindings, life.operand);
    int64_t bytes = countBytes(tensor), offset = 0;
    std::erase_if(live, [&](const Taken &other) {
      return other.lastStage < life.firstStage;
    });
    auto next = live.begin();
    for (; next != live.end() && next->begin - offset < bytes; ++next)
      offset = next->end;
    int64_t end = add(offset, bytes);
    live.insert(next, {offset, end, life.lastStage});
    layout.bytes = std::max(layout.bytes, end);
    tensor.data = std::bit_cast<void *>(offset);
    layout.tensors[life.operand - artifact.numPassed] = tensor;
  }
  return layout;
}

Layout layOutConstants(const Artifact &artifact, const Bindings &bindings) {
  Layout layout(bindings.memory());
  for (size_t i = artifact.firstConstant(); i < artifact.operands.size(); ++i) {
    RaddleOperand &tensor =
        layout.tensors.emplace_back(padRows(artifact, bindings, i));
    tensor.data = std::bit_cast<void *>(layout.bytes);
    layout.bytes = findEnd(tensor, layout.bytes);
  }
  return layout;
}

void place(const Layout &layout, void *memory, Bindings &bindings) {
  for (RaddleOperand tensor : layout.tensors) {
    tensor.data = isEmpty(tensor) ? nullptr
                                  : static_cast<std::byte *>(memory) +
                                        std::bit_cast<int64_t>(tensor.data);
    bindings.operands.push_back(tensor);
  }
}

} // namespace

RaddleOperand padRows(const Artifact &artifact, const Bindings &bindings,
                      size_t number) {
  const OperandType &type = artifact.operands[number];
  RaddleOperand tensor{nullptr, type.type->code,
                       static_cast<int32_t>(type.shape.size())};
  for (int axis = 0; axis < tensor.rank; ++axis) {
    std::optional<int64_t> extent = type.shape[axis].evaluate(bindings);
    if (!extent)
      throw Error(RaddleInvalidArgument, describe(artifact, number),
                  " has a size that the arguments' shapes do not determine");
    // An index whose size comes out negative has no values.
    tensor.shape[axis] = std::max<int64_t>(*extent, 0);
  }
  RaddleOperand padded = tensor;
  if (padded.rank > 0) {
    int64_t &row = padded.shape[padded.rank - 1];
    row = roundUp(std::max<int64_t>(row, 1), rowAlignment / type.type->bytes);
  }
  makeContiguous(padded);
  std::ranges::copy(padded.strides, tensor.strides);
  return tensor;
}

int64_t findEnd(const RaddleOperand &tensor, int64_t offset) {
  return add(offset, countBytes(tensor));
}

void checkWorkspace(const Artifact &artifact, const Bindings &bindings,
                    void *memory, size_t given, size_t needed) {
  if (given < needed)
    throw Error(RaddleInvalidArgument, "the workspace has ", given,
                " bytes, but ", artifact.name, " needs ", needed,
                " at these sizes");
  if (!memory)
    throw Error(RaddleInvalidArgument, "the workspace is null, but ",
                artifact.name, " needs ", needed, " bytes at these sizes");
  if (reinterpret_cast<uintptr_t>(memory) % RADDLE_WORKSPACE_ALIGNMENT != 0)
    throw Error(RaddleInvalidArgument, "the workspace is not aligned to ",
                RADDLE_WORKSPACE_ALIGNMENT, " bytes");
  RaddleOperand used{memory, RaddleU8, 1, {static_cast<int64_t>(needed)}, {1}};
  for (size_t i = 0; i < artifact.numPassed; ++i)
    if (!artifact.operands[i].isScalar &&
        mayOverlap(used, bindings.operands[i]))
      throw Error(RaddleInvalidArgument, "the workspace overlaps ",
                  describe(artifact, i), " in memory");
}

std::vector<Lifetime> findLifetimes(const Artifact &artifact) {
  const std::vector<Stage> &stages = artifact.stages;
  std::vector<Lifetime> lives;
  for (size_t i = artifact.numPassed; i < artifact.firstConstant(); ++i)
    lives.push_back({i, stages.size(), 0});
  // Stages that take turns on chunks need their tensors until all have ended.
  for (size_t stage = stages.size(), last = 0; stage-- > 0;) {
    if (stage + 1 == stages.size() || !stages[stage].chunks ||
        !stages[stage + 1].chunks)
      last = stage;
    for (const auto *operands :
         {&stages[stage].arguments, &stages[stage].results})
      for (size_t operand : *operands) {
        if (operand < artifact.numPassed || operand >= artifact.firstConstant())
          continue;
        Lifetime &life = lives[operand - artifact.numPassed];
        life.firstStage = stage;
        life.lastStage = std::max(life.lastStage, last);
      }
  }
  std::ranges::stable_sort(lives, {}, &Lifetime::firstStage);
  return lives;
}

size_t workspaceBytes(const Artifact &artifact, const Bindings &bindings) {
  return layOutWorkspace(artifact, bindings).bytes;
}

void placeWorkspace(const Artifact &artifact, Bindings &bindings, void *memory,
                    size_t bytes) {
  Layout layout = layOutWorkspace(artifact, bindings);
  if (layout.bytes != 0)
    checkWorkspace(artifact, bindings, memory, bytes, layout.bytes);
  place(layout, memory, bindings);
}

std::vector<std::byte> packConstants(const Artifact &artifact) {
  Layout layout = layOutConstants(artifact, {});
  std::vector<std::byte> packed(layout.bytes);
  for (size_t i = 0; i < layout.tensors.size(); ++i) {
    const RaddleOperand &tensor = layout.tensors[i];
    const std::string &data = artifact.constants[i];
    int64_t row = dataTypes[tensor.type].bytes *
                  (tensor.rank > 0 ? tensor.shape[tensor.rank - 1] : 1);
    auto to = std::bit_cast<int64_t>(tensor.data);
    for (size_t from = 0; from < data.size(); from += row) {
      std::memcpy(&packed[to], &data[from], row);
      to += roundUp(row, rowAlignment);
    }
  }
  return packed;
}

void placeConstants(const Artifact &artifact, Bindings &bindings,
                    void *memory) {
  place(layOutConstants(artifact, bindings), memory, bindings);
}

} // namespace raddle::runtime
