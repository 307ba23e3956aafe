//===- Artifact.h - An artifact, read and checked ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_RUNTIME_ARTIFACT_H
#define RADDLE_RUNTIME_ARTIFACT_H

#include "raddle/Runtime/DataType.h"
#include "raddle/Runtime/Expr.h"
#include "raddle/Runtime/Folder.h"

#include <functional>
#include <variant>

namespace raddle::runtime {

/// 16 bytes of zeros in every cubin. They stand in for an empty tensor, so that
/// a launch allocates nothing.
inline constexpr const char *zerosSymbol = "raddle$zeros";

/// The driver that runs code for `target`.
inline RaddleDevice gpuKindOf(std::string_view target) {
  return target.starts_with("gfx") ? RaddleDeviceHip : RaddleDeviceCuda;
}

/// The declared type of an operand.
struct OperandType {
  std::string name;
  const DataType *type = nullptr;
  bool isScalar = false;
  std::vector<Expr> shape;
  /// For a result: the argument in whose memory it is written.
  std::optional<size_t> inPlace;
};

inline constexpr size_t maxTensorMapRank = 5;

struct TensorMapParameter {
  size_t operand;
  /// In the tensor's axis order: the elements of a box, and how far apart.
  std::vector<uint32_t> box, steps;
  /// 0, 32, 64 or 128.
  uint32_t swizzleBytes;
  /// Passed as zeros, and no error, unless the operand is mappable.
  bool isOptional;
  bool roundsToTf32;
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
  /// What the simulator runs: PTX, or for AMD LLVM IR.
  std::string text;
  /// What the GPU runs: a cubin, or for AMD a code object.
  std::string binary;
  uint32_t threads = 0;
  uint32_t sharedBytes = 0;
  Expr blocks;
  /// The blocks in each cluster.
  uint32_t cluster = 1;
  /// Whether it may start before the previous kernel on the stream has ended.
  bool startsEarly = false;
  std::vector<Parameter> parameters;
  std::vector<Requirement> requirements;
};

/// One launch. It reads and writes operands, given by number.
struct Stage {
  std::vector<size_t> arguments;
  std::vector<size_t> results;
  /// Numbers of kernels, best first. The first that takes the operands runs.
  std::vector<size_t> alternatives;
  /// Neighbouring stages that have this are launched in turn, so many times.
  std::optional<Expr> chunks;
  /// The results of which no element is to be written twice.
  std::vector<size_t> unique;
};

/// The stages between which a tensor of the workspace must keep its memory.
struct Lifetime {
  size_t operand, firstStage, lastStage;
};

/// An argument that a launch may replace by an aligned copy.
struct CopiedArgument {
  size_t argument, copier;
};

/// Every operand number and axis in it is in range. Kernels number operands as
/// `operands` does.
struct Artifact {
  using FileReader = std::function<std::string(const std::string &name)>;

  static Artifact read(const FileReader &readFile);
  static Artifact read(const Files &files);

  size_t firstConstant() const { return operands.size() - constants.size(); }

  std::string name;
  std::string target;
  std::vector<std::string> sizeNames;
  /// The arguments, the results, the tensors in the workspace, and then the
  /// constants.
  std::vector<OperandType> operands;
  size_t numArguments = 0;
  /// The arguments and results, which the caller passes.
  size_t numPassed = 0;
  /// The elements of each constant, in row-major order.
  std::vector<std::string> constants;
  /// On the sizes, where no shape can state it.
  std::vector<Requirement> requirements;
  std::vector<Kernel> kernels;
  /// In launch order.
  std::vector<Stage> stages;
  /// One for each tensor of the workspace, by first stage.
  std::vector<Lifetime> lifetimes;
  /// Operators that return their one argument, whatever its strides.
  std::vector<Artifact> copiers;
  std::vector<CopiedArgument> copied;
  /// The same operator for more targets of the same vendor.
  std::vector<Artifact> others;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_ARTIFACT_H
