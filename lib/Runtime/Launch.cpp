//===- Launch.cpp - From checked operands to kernel launches --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "raddle/Runtime/Driver.h"
#include "raddle/Runtime/Error.h"
#include "raddle/Runtime/Operands.h"

#include "CudaApi.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace raddle::runtime {
namespace {

constexpr int64_t maxBlocks = INT32_MAX;
constexpr int64_t tmaAlignment = 16;
constexpr int64_t tmaStrideLimit = int64_t{1} << 40;
/// A map could describe more, but coordinates are signed 32-bit integers.
constexpr int64_t tmaMaxExtent = INT32_MAX;

/// Copies move bits, so only the width of an element matters.
uint32_t tensorMapDataType(int bytes) {
  return bytes == 1   ? cuda::TensorMapUint8
         : bytes == 2 ? cuda::TensorMapUint16
         : bytes == 4 ? cuda::TensorMapUint32
                      : cuda::TensorMapUint64;
}

struct PreparedKernel {
  size_t number = 0;
  uint32_t blocks = 0;
  std::vector<ParameterValue> parameters;
};

class Planner {
public:
  Planner(const Artifact &artifact, const Bindings &bindings, Driver &driver)
      : artifact(artifact), bindings(bindings), driver(driver) {}

  /// The first alternative that takes the operands, or the last one's error.
  PreparedKernel choose(const Stage &stage) const {
    for (size_t number : stage.alternatives) {
      try {
        return prepare(number);
      } catch (const Error &error) {
        if (error.status != RaddleInvalidArgument ||
            number == stage.alternatives.back())
          throw;
      }
    }
    throw Error(RaddleInternalError, "a stage has no kernel");
  }

private:
  PreparedKernel prepare(size_t number) const {
    const Kernel &kernel = artifact.kernels[number];
    checkRequirements(artifact, kernel.requirements, bindings);
    int64_t blocks = evaluate(kernel.blocks);
    if (blocks < 0 || blocks > maxBlocks)
      throw Error(RaddleInvalidArgument, "kernel ", kernel.name, " would need ",
                  blocks, " blocks, but a grid holds at most ", maxBlocks,
                  listSizes(artifact, bindings));
    PreparedKernel prepared{number, static_cast<uint32_t>(blocks)};
    if (blocks == 0)
      return prepared;
    prepared.parameters.reserve(kernel.parameters.size());
    for (const Parameter &parameter : kernel.parameters) {
      ParameterValue &value = prepared.parameters.emplace_back();
      std::visit([&](const auto &kind) { pack(kind, value); }, parameter);
    }
    return prepared;
  }

  int64_t evaluate(const Expr &expr) const {
    // Checking the operands' shapes has bound every size.
    if (std::optional<int64_t> value = expr.evaluate(bindings))
      return *value;
    throw Error(RaddleInternalError, "a size is unbound at launch");
  }

  static void copy(const void *from, size_t size, ParameterValue &value) {
    std::memcpy(value.bytes.data(), from, size);
    value.size = size;
  }

  void pack(const Expr &expr, ParameterValue &value) const {
    int64_t number = evaluate(expr);
    copy(&number, sizeof(number), value);
  }

  void pack(const PointerParameter &pointer, ParameterValue &value) const {
    auto address =
        reinterpret_cast<uint64_t>(bindings.operands[pointer.operand].data);
    copy(&address, sizeof(address), value);
  }

  void pack(const ScalarParameter &scalar, ParameterValue &value) const {
    const RaddleOperand &operand = bindings.operands[scalar.operand];
    copy(operand.data, dataTypes[operand.type].bytes, value);
  }

  void pack(const TensorMapParameter &map, ParameterValue &value) const {
    RaddleOperand tensor = bindings.operands[map.operand];
    // A map cannot be empty. One zero reads just as no elements would.
    if (isEmpty(tensor)) {
      std::fill_n(tensor.shape, tensor.rank, 1);
      tensor.data = driver.zeros();
    }
    checkForTma(map.operand, tensor);

    int bytes = dataTypes[tensor.type].bytes;
    sim::TensorMapInfo info{
        .dataType = tensorMapDataType(bytes),
        .rank = static_cast<uint32_t>(tensor.rank),
        .address = tensor.data,
        .swizzle = static_cast<uint32_t>(std::bit_width(map.swizzleBytes / 32)),
        .l2Promotion = cuda::TensorMapPromote128};
    int64_t covered = bytes;
    for (int dimension = 0; dimension < tensor.rank; ++dimension) {
      int axis = tensor.rank - 1 - dimension;
      int64_t extent = tensor.shape[axis];
      // Nothing steps along an axis of one element, whose stride can be
      // anything. The driver wants a legal one all the same.
      int64_t stride =
          extent > 1 ? tensor.strides[axis] * bytes
                     : std::min((covered + tmaAlignment - 1) & -tmaAlignment,
                                tmaStrideLimit - tmaAlignment);
      info.extents[dimension] = extent;
      info.box[dimension] = map.box[axis];
      if (dimension > 0)
        info.strides[dimension - 1] = stride;
      covered = std::max(covered, stride * extent);
    }
    driver.encodeTensorMap(info, value);
    value.size = value.bytes.size();
  }

  void checkForTma(size_t operand, const RaddleOperand &tensor) const {
    auto reject = [&](const auto &...rule) {
      throw Error(RaddleInvalidArgument, describe(artifact, operand),
                  " is moved by TMA, so ", rule...,
                  "; pass an aligned copy whose rows are padded to 16 bytes");
    };
    if (reinterpret_cast<uintptr_t>(tensor.data) % tmaAlignment != 0)
      reject("its address must be a multiple of 16 bytes");
    for (int axis = tensor.rank - 1; axis >= 0; --axis) {
      if (tensor.shape[axis] == 1)
        continue;
      if (tensor.shape[axis] > tmaMaxExtent)
        throw Error(RaddleInvalidArgument, describe(artifact, operand),
                    " is moved by TMA, so axis ", axis, " can have at most ",
                    tmaMaxExtent, " elements, not ", tensor.shape[axis]);
      int64_t stride = tensor.strides[axis] * dataTypes[tensor.type].bytes;
      if (axis == tensor.rank - 1) {
        if (tensor.strides[axis] != 1)
          reject("its last axis must have stride 1, not ",
                 tensor.strides[axis]);
      } else if (stride <= 0 || stride % tmaAlignment != 0 ||
                 stride >= tmaStrideLimit) {
        reject("the stride of axis ", axis,
               " must be a positive multiple of 16 bytes below 2^40, not ",
               stride, " bytes");
      }
    }
  }

  const Artifact &artifact;
  const Bindings &bindings;
  Driver &driver;
};

} // namespace

void launch(const Artifact &artifact, Bindings bindings, Driver &driver) {
  bindings.smCount = driver.smCount();
  Planner planner(artifact, bindings, driver);
  std::vector<PreparedKernel> prepared;
  prepared.reserve(artifact.stages.size());
  for (const Stage &stage : artifact.stages)
    prepared.push_back(planner.choose(stage));
  for (size_t i = 0; i < prepared.size(); ++i)
    if (prepared[i].blocks != 0)
      driver.launch(artifact.stages[i], prepared[i].number, prepared[i].blocks,
                    prepared[i].parameters);
}

} // namespace raddle::runtime
