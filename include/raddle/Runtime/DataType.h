//===- DataType.h - The element types of an artifact ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_RUNTIME_DATATYPE_H
#define RADDLE_RUNTIME_DATATYPE_H

#include "raddle/Runtime.h"

#include <string_view>

namespace raddle::runtime {

struct DataType {
  RaddleDataType code;
  /// The spelling in a manifest.
  std::string_view name;
  std::string_view mlirName;
  int bytes;
  /// Whether plain bytes may be passed for it, and whether each holds two.
  bool takesBytes = false, isPacked = false;

  RaddleDataType getStorage() const { return takesBytes ? RaddleU8 : code; }
};

/// Indexed by RaddleDataType.
inline constexpr DataType dataTypes[] = {
    {RaddleF32, "f32", "f32", 4},
    {RaddleF16, "f16", "f16", 2},
    {RaddleBF16, "bf16", "bf16", 2},
    {RaddleF8E4M3, "f8e4m3", "f8E4M3FN", 1},
    {RaddleF8E5M2, "f8e5m2", "f8E5M2", 1},
    {RaddleF8E4M3FNUZ, "f8e4m3fnuz", "f8E4M3FNUZ", 1},
    {RaddleF8E5M2FNUZ, "f8e5m2fnuz", "f8E5M2FNUZ", 1},
    {RaddleI8, "i8", "i8", 1},
    {RaddleU8, "u8", "ui8", 1},
    {RaddleI32, "i32", "i32", 4},
    {RaddleI64, "i64", "i64", 8},
    {RaddleBool, "bool", "i1", 1},
    {RaddleU4, "u4", "ui4", 1, true, true},
    {RaddleF4E2M1, "f4e2m1", "f4E2M1FN", 1, true, true},
    {RaddleE8M0, "e8m0", "f8E8M0FNU", 1, true},
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_DATATYPE_H
