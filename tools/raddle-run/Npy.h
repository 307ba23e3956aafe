//===- Npy.h - NumPy's array files ------------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_TOOLS_RUN_NPY_H
#define RADDLE_TOOLS_RUN_NPY_H

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace raddle {

/// A little-endian array in row-major order.
struct NpyArray {
  /// NumPy's kind and width in bytes, such as "f4" or "V2".
  std::string type;
  std::vector<int64_t> shape;
  std::vector<std::byte> bytes;
};

/// Both throw runtime::Error.
NpyArray readNpy(const std::string &path);
void writeNpy(const std::string &path, const NpyArray &array);

} // namespace raddle

#endif // RADDLE_TOOLS_RUN_NPY_H
