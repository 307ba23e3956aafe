//===- Tma.cpp - The tensors that TMA can take ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tma.h"

#include "CudaApi.h"
#include "raddle/Runtime/Error.h"
#include "raddle/Runtime/Operands.h"

#include <algorithm>
#include <bit>

namespace raddle::runtime {
namespace {

constexpr int64_t tmaAlignment = 16;
constexpr int64_t tmaStrideLimit = int64_t{1} << 40;
/// A map could describe more, but coordinates are signed 32-bit integers.
constexpr int64_t tmaMaxExtent = INT32_MAX;
/// Leaves room for the coordinates of a tile that overhangs its tensor.
constexpr int64_t mappableExtent = int64_t{1} << 30;

/// Copies move bits, so only the width of an element matters.
uint32_t tensorMapDataType(int bytes) {
  return bytes == 1   ? cuda::TensorMapUint8
         : bytes == 2 ? cuda::TensorMapUint16
         : bytes == 4 ? cuda::TensorMapUint32
                      : cuda::TensorMapUint64;
}

} // namespace

bool keepsTmaRules(const RaddleOperand &tensor, std::string *rule) {
  auto breaks = [&](const auto &...parts) {
    if (rule)
      *rule = concat(parts...);
    return false;
  };
  auto needsCopy = [&](const auto &...parts) {
    return breaks(parts...,
                  "; pass an aligned copy whose rows are padded to 16 bytes");
  };
  if (reinterpret_cast<uintptr_t>(tensor.data) % tmaAlignment != 0)
    return needsCopy("its address must be a multiple of 16 bytes");
  for (int axis = tensor.rank - 1; axis >= 0; --axis) {
    if (tensor.shape[axis] == 1)
      continue;
    if (tensor.shape[axis] > tmaMaxExtent)
      return breaks("axis ", axis, " can have at most ", tmaMaxExtent,
                    " elements, not ", tensor.shape[axis]);
    int64_t stride = tensor.strides[axis] * dataTypes[tensor.type].bytes;
    if (axis == tensor.rank - 1) {
      if (tensor.strides[axis] != 1)
        return needsCopy("its last axis must have stride 1, not ",
                         tensor.strides[axis]);
    } else if (stride <= 0 || stride % tmaAlignment != 0 ||
               stride >= tmaStrideLimit) {
      return needsCopy(
          "the stride of axis ", axis,
          " must be a positive multiple of 16 bytes below 2^40, not ", stride,
          " bytes");
    }
  }
  return true;
}

bool isMappable(const RaddleOperand &tensor) {
  std::span shape(tensor.shape, tensor.rank);
  return !shape.empty() && shape.size() <= maxTensorMapRank &&
         !isEmpty(tensor) && std::ranges::max(shape) <= mappableExtent &&
         shape.back() * dataTypes[tensor.type].bytes % tmaAlignment == 0 &&
         keepsTmaRules(tensor);
}

sim::TensorMapInfo describeTensorMap(const TensorMapParameter &map,
                                     const RaddleOperand &tensor) {
  int bytes = dataTypes[tensor.type].bytes;
  sim::TensorMapInfo info{
      .dataType =
          map.roundsToTf32 ? cuda::TensorMapTfloat32 : tensorMapDataType(bytes),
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
    info.box[dimension] = map.box[axis] * map.steps[axis];
    info.elementStrides[dimension] = map.steps[axis];
    if (dimension > 0)
      info.strides[dimension - 1] = stride;
    covered = std::max(covered, stride * extent);
  }
  return info;
}

} // namespace raddle::runtime
