//===- Operands.cpp - Checking a call against the signature ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "raddle/Runtime/Operands.h"

#include "raddle/Runtime/Error.h"

#include <algorithm>
#include <array>
#include <cstdlib>

namespace raddle::runtime {
namespace {

/// No tensor spans more, which keeps all address arithmetic in range.
constexpr int64_t maxBytes = int64_t{1} << 56;

int64_t elementBytes(const RaddleOperand &operand) {
  return dataTypes[operand.type].bytes;
}

/// The bytes that `tensor` covers around its `data`, leaving out the axes that
/// step by a multiple of `period`.
std::pair<int64_t, int64_t> reach(const RaddleOperand &tensor,
                                  int64_t period = 0) {
  int64_t low = 0, high = elementBytes(tensor);
  for (int axis = 0; axis < tensor.rank; ++axis) {
    if (tensor.shape[axis] == 1)
      continue;
    int64_t step = tensor.strides[axis] * elementBytes(tensor);
    if (period == 0 || step % period != 0)
      (step < 0 ? low : high) += step * (tensor.shape[axis] - 1);
  }
  return {low, high};
}

bool areApartModulo(const RaddleOperand &a, const RaddleOperand &b,
                    int64_t period) {
  auto [aLow, aHigh] = reach(a, period);
  auto [bLow, bHigh] = reach(b, period);
  auto distance = static_cast<int64_t>(reinterpret_cast<uintptr_t>(b.data) -
                                       reinterpret_cast<uintptr_t>(a.data));
  int64_t bStart =
      ((distance % period + bLow - aLow) % period + period) % period;
  return bStart >= aHigh - aLow && bStart + (bHigh - bLow) <= period;
}

/// False only if every element has an address of its own.
bool mayOverlapItself(const RaddleOperand &tensor) {
  std::array<std::pair<int64_t, int64_t>, RADDLE_MAX_RANK> all;
  size_t count = 0;
  for (int axis = 0; axis < tensor.rank; ++axis)
    if (tensor.shape[axis] > 1)
      all[count++] = {std::abs(tensor.strides[axis]), tensor.shape[axis]};
  std::span axes(all.data(), count);
  std::ranges::sort(axes);
  int64_t covered = 1;
  for (auto [stride, extent] : axes) {
    if (stride < covered)
      return true;
    covered += stride * (extent - 1);
  }
  return false;
}

bool isSameView(const RaddleOperand &a, const RaddleOperand &b) {
  for (int axis = 0; axis < a.rank; ++axis)
    if (a.shape[axis] != b.shape[axis] ||
        (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]))
      return false;
  return a.data == b.data;
}

bool fitsMemory(const RaddleOperand &tensor) {
  double bytes = 0;
  for (int axis = 0; axis < tensor.rank; ++axis)
    bytes += std::abs(static_cast<double>(tensor.strides[axis])) *
             static_cast<double>(tensor.shape[axis] - 1);
  return bytes * static_cast<double>(elementBytes(tensor)) < maxBytes;
}

class Checker {
public:
  Checker(const Artifact &artifact, std::span<const RaddleOperand> operands,
          std::pmr::memory_resource *memory)
      : bindings{decltype(Bindings::sizes)(memory),
                 decltype(Bindings::operands)(memory)},
        artifact(artifact), operands(operands),
        origins(artifact.sizeNames.size(), memory) {
    if (operands.size() != artifact.numPassed)
      throw Error(RaddleInvalidArgument, artifact.name, " takes ",
                  artifact.numPassed, " operands, results included, but got ",
                  operands.size());
    bindings.sizes.resize(artifact.sizeNames.size());
    bindings.operands.reserve(artifact.operands.size());
    bindings.operands.assign(operands.begin(), operands.end());
    for (size_t i = 0; i < artifact.numArguments; ++i)
      checkType(i);
    solveSizes();
    for (size_t i = 0; i < artifact.numArguments; ++i)
      checkShape(i);
    checkRequirements(artifact, artifact.requirements, bindings);
  }

  void checkResults() {
    for (size_t i = artifact.numArguments; i < operands.size(); ++i) {
      checkType(i);
      checkShape(i);
    }
  }

  void checkMemory() const {
    for (size_t i = 0; i < operands.size(); ++i) {
      const RaddleOperand &operand = operands[i];
      if (isEmpty(operand))
        continue;
      if (!operand.data)
        reject(i, "has a null data pointer");
      if (artifact.operands[i].isScalar)
        continue;
      if (reinterpret_cast<uintptr_t>(operand.data) % elementBytes(operand))
        reject(i, "is not aligned to its ", elementBytes(operand),
               "-byte elements");
      if (!fitsMemory(operand))
        reject(i, "has strides that reach beyond any memory");
      if (i >= artifact.numArguments)
        checkExclusive(i);
    }
  }

  int64_t expectedExtent(size_t i, size_t axis) const {
    const Expr &size = artifact.operands[i].shape[axis];
    std::optional<int64_t> extent = size.evaluate(bindings);
    if (!extent)
      reject(i, "has size ", size.str(artifact.sizeNames), " on axis ", axis,
             ", which the arguments' shapes do not determine");
    if (*extent < 0)
      reject(i, "would have a negative size on axis ", axis, ": ",
             explain(size, *extent));
    return *extent;
  }

  Bindings bindings;

private:
  template <typename... Parts>
  [[noreturn]] void reject(size_t i, const Parts &...problem) const {
    throw Error(RaddleInvalidArgument, describe(artifact, i), " ", problem...);
  }

  void checkType(size_t i) const {
    const RaddleOperand &operand = operands[i];
    const OperandType &expected = artifact.operands[i];
    if (operand.type < 0 || operand.type >= std::ssize(dataTypes))
      reject(i, "has the unknown type code ", operand.type);
    if (operand.type != expected.type->code &&
        operand.type != expected.type->getStorage())
      reject(i, "must be ", expected.type->name, ", but is ",
             dataTypes[operand.type].name);
    if (operand.rank != std::ssize(expected.shape))
      reject(i, "must have ", expected.shape.size(), " axes, but has ",
             operand.rank);
    for (int axis = 0; axis < operand.rank; ++axis)
      if (operand.shape[axis] < 0)
        reject(i, "has the negative size ", operand.shape[axis], " on axis ",
               axis);
  }

  bool countsPairs(size_t i, int axis) const {
    return artifact.operands[i].type->isPacked && axis + 1 == operands[i].rank;
  }

  /// Plain names go first, so that an expression is solved only for a name
  /// that stands nowhere alone.
  void solveSizes() {
    solveAxes(/*namesOnly=*/true);
    while (solveAxes(/*namesOnly=*/false))
      continue;
  }

  bool solveAxes(bool namesOnly) {
    bool progress = false;
    for (size_t i = 0; i < artifact.numArguments; ++i)
      for (int axis = 0; axis < operands[i].rank; ++axis) {
        const Expr &size = artifact.operands[i].shape[axis];
        int64_t extent = operands[i].shape[axis];
        bool isName = size.kind == Expr::Kind::Size;
        bool isHalf = countsPairs(i, axis) && extent < maxBytes &&
                      size.kind == Expr::Kind::FloorDiv;
        if (isName != namesOnly ||
            !(isHalf ? size.terms[0].solve(2 * extent, bindings)
                     : size.solve(extent, bindings)))
          continue;
        progress = true;
        if (isName)
          origins[size.value] = {i, axis};
      }
    return progress;
  }

  std::string explain(const Expr &size, int64_t value) const {
    if (size.kind == Expr::Kind::Constant)
      return std::to_string(value);
    std::string text = concat(size.str(artifact.sizeNames), " = ", value);
    if (size.kind != Expr::Kind::Size)
      return text;
    const auto &origin = origins[size.value];
    return origin ? concat(text, ", as on axis ", origin->second, " of ",
                           describe(artifact, origin->first))
                  : text;
  }

  void checkShape(size_t i) const {
    for (int axis = 0; axis < operands[i].rank; ++axis) {
      int64_t expected = expectedExtent(i, axis);
      if (operands[i].shape[axis] != expected)
        reject(i, "has size ", operands[i].shape[axis], " on axis ", axis,
               ", but must have ",
               explain(artifact.operands[i].shape[axis], expected),
               countsPairs(i, axis) ? ", since a byte holds two elements" : "");
    }
  }

  void checkExclusive(size_t result) const {
    // The caller knows a result that is in place as its argument.
    size_t own = artifact.operands[result].inPlace.value_or(result);
    const char *which = own == result ? "" : "is written in place, but ";
    if (!isSameView(operands[own], operands[result]))
      reject(result, "must be the same tensor as ", describe(artifact, own));
    if (mayOverlapItself(operands[result]))
      reject(own, which, "has strides under which its elements overlap");
    for (size_t i = 0; i < result; ++i)
      if (i != own && !artifact.operands[i].isScalar &&
          mayOverlap(operands[i], operands[result]))
        reject(own, which, "overlaps ", describe(artifact, i), " in memory");
  }

  const Artifact &artifact;
  std::span<const RaddleOperand> operands;
  /// The operand and axis from which each size took its value.
  std::pmr::vector<std::optional<std::pair<size_t, int>>> origins;
};

} // namespace

bool isEmpty(const RaddleOperand &tensor) {
  return std::count(tensor.shape, tensor.shape + tensor.rank, 0) != 0;
}

bool isContiguous(const RaddleOperand &tensor) {
  RaddleOperand packed = tensor;
  if (makeContiguous(packed) == 0)
    return true;
  for (int axis = 0; axis < tensor.rank; ++axis)
    if (tensor.shape[axis] > 1 && tensor.strides[axis] != packed.strides[axis])
      return false;
  return true;
}

int64_t makeContiguous(RaddleOperand &tensor) {
  int64_t elements = 1;
  for (int axis = tensor.rank - 1; axis >= 0; --axis) {
    tensor.strides[axis] = elements;
    if (__builtin_mul_overflow(
            elements, std::max<int64_t>(tensor.shape[axis], 1), &elements) ||
        elements > maxBytes)
      throw Error(RaddleInvalidArgument,
                  "a tensor has more elements than any memory holds");
  }
  return isEmpty(tensor) ? 0 : elements * elementBytes(tensor);
}

ByteRange footprint(const RaddleOperand &tensor) {
  auto [low, high] = reach(tensor);
  auto base = reinterpret_cast<uintptr_t>(tensor.data);
  return {base + low, base + high};
}

bool mayOverlap(const RaddleOperand &a, const RaddleOperand &b) {
  if (isEmpty(a) || isEmpty(b))
    return false;
  ByteRange first = footprint(a), second = footprint(b);
  if (first.end <= second.begin || second.end <= first.begin)
    return false;
  for (const RaddleOperand *tensor : {&a, &b})
    for (int axis = 0; axis < tensor->rank; ++axis)
      if (tensor->shape[axis] > 1 && tensor->strides[axis] != 0 &&
          areApartModulo(
              a, b, std::abs(tensor->strides[axis]) * elementBytes(*tensor)))
        return false;
  return true;
}

std::string describe(const Artifact &artifact, size_t operand) {
  const char *kind = operand < artifact.numArguments      ? "argument"
                     : operand < artifact.numPassed       ? "result"
                     : operand < artifact.firstConstant() ? "workspace tensor"
                                                          : "constant";
  return concat(kind, " '", artifact.operands[operand].name, "'");
}

std::string listSizes(const Artifact &artifact, const Bindings &bindings) {
  std::string text;
  for (size_t i = 0; i < artifact.sizeNames.size(); ++i)
    text += concat(i == 0 ? " (" : ", ", artifact.sizeNames[i], " = ",
                   bindings.sizes[i].value_or(0));
  return text.empty() ? text : text + ")";
}

const Requirement *findUnmet(std::span<const Requirement> requirements,
                             const Bindings &bindings) {
  for (const Requirement &requirement : requirements)
    if (requirement.condition.evaluate(bindings).value_or(0) == 0)
      return &requirement;
  return nullptr;
}

void checkRequirements(const Artifact &artifact,
                       std::span<const Requirement> requirements,
                       const Bindings &bindings) {
  if (const Requirement *unmet = findUnmet(requirements, bindings))
    throw Error(RaddleInvalidArgument, unmet->message,
                listSizes(artifact, bindings));
}

void describeResults(const Artifact &artifact,
                     std::span<RaddleOperand> operands) {
  StackMemory memory;
  Checker checker(artifact, operands, &memory);
  for (size_t i = artifact.numArguments; i < operands.size(); ++i) {
    const OperandType &type = artifact.operands[i];
    RaddleOperand &result = operands[i];
    if (type.inPlace) {
      result = operands[*type.inPlace];
      continue;
    }
    result.type = type.type->code;
    result.rank = static_cast<int32_t>(type.shape.size());
    for (int axis = 0; axis < result.rank; ++axis)
      result.shape[axis] = checker.expectedExtent(i, axis);
    makeContiguous(result);
  }
}

Bindings bindArguments(const Artifact &artifact,
                       std::span<const RaddleOperand> operands,
                       std::pmr::memory_resource *memory) {
  return std::move(Checker(artifact, operands, memory).bindings);
}

Bindings bindOperands(const Artifact &artifact,
                      std::span<const RaddleOperand> operands,
                      std::pmr::memory_resource *memory) {
  Checker checker(artifact, operands, memory);
  checker.checkResults();
  checker.checkMemory();
  return std::move(checker.bindings);
}

} // namespace raddle::runtime
