//===- Support.h - Small artifacts and operands for tests -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_TEST_UNIT_RUNTIME_SUPPORT_H
#define RADDLE_TEST_UNIT_RUNTIME_SUPPORT_H

#include "raddle/Runtime/Error.h"
#include "raddle/Runtime/Operands.h"

#include <algorithm>
#include <gtest/gtest.h>

namespace raddle::runtime::test {

inline Artifact readManifest(const std::string &text) {
  std::string emptyElf = "\177ELF" + std::string(60, '\0');
  return Artifact::read([&](const std::string &name) {
    return name == "manifest.json" ? text : emptyElf;
  });
}

/// Each parameter is the inside of a JSON list or, for `plan`, of an object.
inline Artifact makeArtifact(const std::string &arguments,
                             const std::string &results = "",
                             const std::string &plan = "") {
  std::string kernel = R"({"name": "f_0", "ptx": "p", "cubin": "c",
                           "threads": 32, "shared_bytes": 0,
                           "arguments": [0, 1], "results": [],)" +
                       plan + "}";
  return readManifest(concat(
      R"({"format_version": 1, "name": "f", "target": "sm_90a", "arguments": [)",
      arguments, R"(], "results": [)", results,
      R"(], "workspace": [], "kernels": [)", plan.empty() ? "" : kernel, "]}"));
}

inline std::string declare(const std::string &name, const std::string &shape) {
  return concat(R"({"name": ")", name, R"(", "dtype": "f16", "shape": )", shape,
                "}");
}

/// An f16 tensor at an address that is never read. Contiguous by default.
inline RaddleOperand tensor(uintptr_t address,
                            const std::vector<int64_t> &shape,
                            const std::vector<int64_t> &strides = {}) {
  RaddleOperand operand{reinterpret_cast<void *>(address), RaddleF16,
                        static_cast<int32_t>(shape.size())};
  std::ranges::copy(shape, operand.shape);
  if (strides.empty())
    makeContiguous(operand);
  std::ranges::copy(strides, operand.strides);
  return operand;
}

template <typename Body>
testing::AssertionResult failsWith(const std::string &expected, Body body) {
  try {
    body();
  } catch (const Error &error) {
    if (std::string(error.what()).find(expected) != std::string::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the error is: " << error.what();
  }
  return testing::AssertionFailure() << "there is no error";
}

} // namespace raddle::runtime::test

#define EXPECT_ERROR(statement, expected)                                      \
  EXPECT_TRUE(failsWith(expected, [&] { statement; }))

#endif // RADDLE_TEST_UNIT_RUNTIME_SUPPORT_H
