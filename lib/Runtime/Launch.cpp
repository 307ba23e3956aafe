//===- Launch.cpp - From checked operands to kernel launches --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "raddle/Runtime/Driver.h"
#include "raddle/Runtime/Error.h"
#include "raddle/Runtime/Operands.h"

#include "Tma.h"

#include <algorithm>
#include <cstring>

namespace raddle::runtime {
namespace {

/// An AMD grid is counted in threads.
int64_t mostBlocks(const Artifact &artifact, const Kernel &kernel) {
  return gpuKindOf(artifact.target) == RaddleDeviceHip
             ? UINT32_MAX / kernel.threads
             : INT32_MAX;
}

struct PreparedKernel {
  size_t number = 0;
  uint32_t blocks = 0;
  std::pmr::vector<ParameterValue> parameters;
};

class Planner {
public:
  Planner(const Artifact &artifact, const Bindings &bindings, Driver &driver)
      : artifact(artifact), bindings(bindings), driver(driver) {}

  /// The first alternative that takes the operands, or the last one's error.
  PreparedKernel choose(const Stage &stage) const {
    for (size_t number : stage.alternatives) {
      try {
        if (number == stage.alternatives.back() ||
            mayTakeOperands(artifact.kernels[number], bindings))
          return prepare(number);
      } catch (const Error &error) {
        if (error.status != RaddleInvalidArgument ||
            number == stage.alternatives.back())
          throw;
      }
    }
    throw Error(RaddleInternalError, "a stage has no kernel");
  }

  /// Why the alternative before `chosen` does not take the operands.
  std::string explainFallback(const Stage &stage, size_t chosen) const {
    try {
      prepare(*std::prev(std::ranges::find(stage.alternatives, chosen)));
    } catch (const Error &error) {
      return error.what();
    }
    // With no blocks, `prepare` does not look at the tensor maps.
    return "TMA cannot move its operands";
  }

  /// Brings the parameters up to date with the number of the chunk.
  void repack(PreparedKernel &prepared) const {
    const Kernel &kernel = artifact.kernels[prepared.number];
    for (size_t i = 0; i < prepared.parameters.size(); ++i)
      if (const auto *expr = std::get_if<Expr>(&kernel.parameters[i]))
        pack(*expr, prepared.parameters[i]);
  }

  int64_t countChunks(const Stage &stage) const {
    return stage.chunks ? evaluate(*stage.chunks) : 1;
  }

private:
  PreparedKernel prepare(size_t number) const {
    const Kernel &kernel = artifact.kernels[number];
    checkRequirements(artifact, kernel.requirements, bindings);
    int64_t blocks = evaluate(kernel.blocks);
    int64_t maxBlocks = mostBlocks(artifact, kernel);
    if (blocks < 0 || blocks > maxBlocks)
      throw Error(RaddleInvalidArgument, "kernel ", kernel.name, " would need ",
                  blocks, " blocks, but a grid holds at most ", maxBlocks,
                  listSizes(artifact, bindings));
    if (blocks % kernel.cluster != 0)
      throw Error(RaddleInvalidArtifact, "kernel ", kernel.name, " has ",
                  blocks, " blocks, which do not make whole clusters of ",
                  kernel.cluster, listSizes(artifact, bindings));
    PreparedKernel prepared{
        number, static_cast<uint32_t>(blocks),
        std::pmr::vector<ParameterValue>(bindings.memory())};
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
    value.size = value.bytes.size();
    if (map.isOptional && !isMappable(tensor)) {
      value.bytes = {};
      return;
    }
    // A map cannot be empty. One zero reads just as no elements would.
    if (isEmpty(tensor)) {
      std::fill_n(tensor.shape, tensor.rank, 1);
      tensor.data = driver.zeros();
    }
    if (std::string rule; !keepsTmaRules(tensor, &rule))
      throw Error(RaddleInvalidArgument, describe(artifact, map.operand),
                  " is moved by TMA, so ", rule);
    driver.encodeTensorMap(describeTensorMap(map, tensor), value);
  }

  const Artifact &artifact;
  const Bindings &bindings;
  Driver &driver;
};

} // namespace

bool mayTakeOperands(const Kernel &kernel, const Bindings &bindings) {
  auto isRuledOut = [&](const Parameter &parameter) {
    const auto *map = std::get_if<TensorMapParameter>(&parameter);
    if (!map || map->isOptional)
      return false;
    const RaddleOperand &tensor = bindings.operands[map->operand];
    return !isEmpty(tensor) && !keepsTmaRules(tensor);
  };
  return !findUnmet(kernel.requirements, bindings) &&
         std::ranges::none_of(kernel.parameters, isRuledOut);
}

void launch(const Artifact &artifact, Bindings bindings, Driver &driver,
            FallbackWatch *watch) {
  bindings.smCount = driver.smCount();
  Planner planner(artifact, bindings, driver);
  std::pmr::vector<PreparedKernel> prepared(bindings.memory());
  prepared.reserve(artifact.stages.size());
  for (const Stage &stage : artifact.stages)
    prepared.push_back(planner.choose(stage));
  const std::vector<Stage> &stages = artifact.stages;
  for (size_t i = 0; watch && i < stages.size(); ++i)
    if (size_t number = prepared[i].number;
        number != stages[i].alternatives.front() && prepared[i].blocks != 0)
      watch->notify(artifact, artifact.kernels[number],
                    [&] { return planner.explainFallback(stages[i], number); });
  for (size_t begin = 0, end = 1; begin < stages.size(); begin = end++) {
    while (stages[begin].chunks && end < stages.size() && stages[end].chunks)
      ++end;
    int64_t count = planner.countChunks(stages[begin]);
    for (bindings.chunk = 0; bindings.chunk < count; ++bindings.chunk)
      for (size_t i = begin; i < end; ++i) {
        if (bindings.chunk > 0)
          planner.repack(prepared[i]);
        if (prepared[i].blocks != 0)
          driver.launch(stages[i], prepared[i].number, prepared[i].blocks,
                        prepared[i].parameters);
      }
  }
}

} // namespace raddle::runtime
