//===- Artifact.h - An artifact, read and checked ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_RUNTIME_ARTIFACT_H
#define RADDLE_RUNTIME_ARTIFACT_H

#include "raddle/Runtime/DataType.h"
#include "raddle/Runtime/Expr.h"

#include <filesystem>
#include <functional>
#include <variant>

namespace raddle::runtime {

/// The declared type of an argument or a result.
struct OperandType {
  std::string name;
  const DataType *type = nullptr;
  bool isScalar = false;
  std::vector<Expr> shape;
};

struct TensorMapParameter {
  size_t operand;
  /// In the tensor's axis order.
  std::vector<uint32_t> box;
  /// 0, 32, 64 or 128.
  uint32_t swizzleBytes;
};

struct PointerParameter {
  size_t operand;
};

struct ScalarParameter {
  size_t operand;
};

/// An expression is passed as an i64.
using Parameter =
    std::variant<TensorMapParameter, PointerParameter, ScalarParameter, Expr>;

struct Requirement {
  Expr condition;
  std::string message;
};

struct Kernel {
  std::string name;
  std::string ptx;
  std::string cubin;
  uint32_t threads = 0;
  uint32_t sharedBytes = 0;
  Expr blocks;
  std::vector<Parameter> parameters;
  std::vector<Requirement> requirements;
};

/// Every operand number and axis in it is in range.
struct Artifact {
  using FileReader = std::function<std::string(const std::string &name)>;

  static Artifact read(const FileReader &readFile);
  static Artifact read(const std::filesystem::path &folder);

  std::string name;
  std::string target;
  std::vector<std::string> sizeNames;
  /// The arguments, then the results.
  std::vector<OperandType> operands;
  size_t numArguments = 0;
  /// In launch order.
  std::vector<Kernel> kernels;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_ARTIFACT_H
