//===- Artifact.cpp - An artifact, read and checked -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "raddle/Runtime/Artifact.h"

#include "Manifest.h"
#include "raddle/Runtime/Operands.h"
#include "raddle/Runtime/Workspace.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <elf.h>

namespace raddle::runtime {
namespace {

/// The largest cluster that every GPU with clusters can run.
constexpr int maxCluster = 8;

int64_t integer(const Json &json, const char *what, int64_t low, int64_t high) {
  if (!json.is_number_integer() || json.get<int64_t>() < low ||
      json.get<int64_t>() > high)
    rejectManifest(what, " must be an integer from ", low, " to ", high);
  return json.get<int64_t>();
}

/// False if absent.
bool flag(const Json &owner, const char *key) {
  if (owner.contains(key) && !owner.at(key).is_boolean())
    rejectManifest(key, " must be true or false");
  return owner.value(key, false);
}

const Json::array_t &list(const Json &json) {
  return json.get_ref<const Json::array_t &>();
}

/// The driver takes no size with an image, and would read past a short one.
/// Its header tables come last.
bool isWholeElf(const std::string &image) {
  Elf64_Ehdr header;
  if (image.size() < sizeof(header) || !image.starts_with(ELFMAG))
    return false;
  std::memcpy(&header, image.data(), sizeof(header));
  auto holds = [&](uint64_t offset, uint64_t count, uint64_t bytesEach) {
    return offset <= image.size() && count * bytesEach <= image.size() - offset;
  };
  return holds(header.e_shoff, header.e_shnum, header.e_shentsize) &&
         holds(header.e_phoff, header.e_phnum, header.e_phentsize);
}

bool needsNvidia(const Kernel &kernel) {
  return kernel.cluster > 1 || kernel.startsEarly ||
         std::ranges::any_of(kernel.parameters, [](const Parameter &parameter) {
           return std::holds_alternative<TensorMapParameter>(parameter);
         });
}

class Reader {
public:
  explicit Reader(const Artifact::FileReader &readFile) : readFile(readFile) {}

  /// An artifact may hold those of later kinds.
  enum class Kind : uint8_t { Whole, OtherTarget, Copier };

  Artifact read(Kind kind = Kind::Whole,
                const std::string &name = manifestName) {
    Json manifest = parseManifest(readFile(name));
    if (hasChecksums(manifest))
      verifyChecksums(manifest, readFile);
    artifact.name = manifest.at("name");
    artifact.target = manifest.at("target");
    for (const Json &argument : list(manifest.at("arguments")))
      artifact.operands.push_back(operandType(argument));
    artifact.numArguments = artifact.operands.size();
    addTensors(manifest.at("results"));
    artifact.numPassed = artifact.operands.size();
    readInPlace(manifest);
    section = Section::Sizes;
    artifact.requirements = requirements(manifest);
    addTensors(manifest.at("workspace"));
    if (manifest.contains("constants"))
      addConstants(manifest.at("constants"));
    section = Section::Kernels;
    for (const Json &entry : list(manifest.at("kernels")))
      addStage(entry);
    artifact.lifetimes = findLifetimes(artifact);
    if (kind != Kind::Copier && manifest.contains("copiers"))
      for (const Json &entry : list(manifest.at("copiers")))
        addCopier(entry);
    if (kind == Kind::Whole && manifest.contains("other_targets"))
      for (const Json &target : list(manifest.at("other_targets")))
        addOther(target);
    return std::move(artifact);
  }

private:
  /// The signature introduces size names, and later sections only use them.
  /// Kernels may use strides, addresses and the device besides.
  enum class Section : uint8_t { Signature, Sizes, Kernels };

  /// Its files have the target's name and a dot before their own.
  void addOther(const std::string &target) {
    Artifact::FileReader readOwn = [&](const std::string &name) {
      return readFile(concat(target, ".", name));
    };
    Artifact other = Reader(readOwn).read(Kind::OtherTarget);
    if (other.target != target || other.name != artifact.name ||
        other.numPassed != artifact.numPassed ||
        gpuKindOf(target) != gpuKindOf(artifact.target) ||
        std::ranges::count(artifact.others, target, &Artifact::target) > 0)
      rejectManifest("its part for ", target, " does not belong to it");
    artifact.others.push_back(std::move(other));
  }

  void addCopier(const Json &json) {
    std::string name = json.at("manifest");
    Artifact copier = Reader(readFile).read(Kind::Copier, name);
    if (copier.target != artifact.target || copier.numArguments != 1 ||
        copier.operands.size() != 2 || copier.operands[0].shape.size() < 2)
      rejectManifest(name, " is no copier");
    for (size_t i :
         operandNumbers(json.at("arguments"), 0, artifact.numArguments)) {
      const OperandType &own = artifact.operands[i];
      if (own.isScalar ||
          own.type->getStorage() != copier.operands[0].type->code ||
          own.shape.size() > copier.operands[0].shape.size())
        rejectManifest(name, " cannot copy '", own.name, "'");
      artifact.copied.push_back({i, artifact.copiers.size()});
    }
    artifact.copiers.push_back(std::move(copier));
  }

  void addTensors(const Json &json) {
    for (const Json &entry : list(json)) {
      artifact.operands.push_back(operandType(entry));
      if (artifact.operands.back().isScalar)
        rejectManifest("'", artifact.operands.back().name, "' has no shape");
    }
  }

  void readInPlace(const Json &manifest) {
    size_t number = artifact.numArguments;
    for (const Json &entry : list(manifest.at("results"))) {
      OperandType &result = artifact.operands[number++];
      if (!entry.contains("in_place"))
        continue;
      size_t argument = integer(entry.at("in_place"), "in_place", 0,
                                std::ssize(manifest.at("arguments")) - 1);
      if (const OperandType &own = artifact.operands[argument];
          own.isScalar || own.type != result.type ||
          own.shape.size() != result.shape.size())
        rejectManifest("'", result.name, "' cannot be written into '", own.name,
                       "'");
      result.inPlace = argument;
    }
  }

  void addConstants(const Json &json) {
    size_t number = artifact.operands.size();
    addTensors(json);
    for (const Json &entry : list(json)) {
      const OperandType &type = artifact.operands[number++];
      artifact.constants.push_back(readFile(entry.at("data")));
      double bytes = type.type->bytes;
      for (const Json &extent : list(entry.at("shape")))
        bytes *= static_cast<double>(
            integer(extent, "a constant's size", 0, INT64_MAX));
      if (bytes != static_cast<double>(artifact.constants.back().size()))
        throw Error(RaddleInvalidArtifact, entry.at("data").get<std::string>(),
                    " does not have the size of '", type.name, "'");
    }
  }

  std::vector<size_t> operandNumbers(const Json &json, size_t begin,
                                     size_t end) const {
    std::vector<size_t> numbers;
    for (const Json &entry : list(json))
      numbers.push_back(integer(entry, "an operand's number",
                                static_cast<int64_t>(begin),
                                static_cast<int64_t>(end) - 1));
    return numbers;
  }

  void addStage(const Json &json) {
    Stage stage{
        operandNumbers(json.at("arguments"), 0, artifact.operands.size()),
        operandNumbers(json.at("results"), artifact.numArguments,
                       artifact.firstConstant())};
    if (json.contains("chunks")) {
      section = Section::Sizes;
      stage.chunks = expr(json.at("chunks"));
      section = Section::Kernels;
    }
    if (json.contains("unique"))
      stage.unique = operandNumbers(json.at("unique"), artifact.numArguments,
                                    artifact.firstConstant());
    stageOperands = stage.arguments;
    std::ranges::copy(stage.results, std::back_inserter(stageOperands));
    for (const Json *entry = &json; entry; entry = entry->contains("fallback")
                                                       ? &entry->at("fallback")
                                                       : nullptr) {
      stage.alternatives.push_back(artifact.kernels.size());
      artifact.kernels.push_back(kernel(*entry));
    }
    artifact.stages.push_back(std::move(stage));
  }

  /// From a kernel's own number for an operand to the artifact's.
  size_t operandNumber(const Json &json, bool isScalar) const {
    size_t number = stageOperands[integer(json, "an operand's number", 0,
                                          std::ssize(stageOperands) - 1)];
    if (artifact.operands[number].isScalar != isScalar)
      rejectManifest("operand ", number, " is not a ",
                     isScalar ? "scalar" : "tensor");
    return number;
  }

  Expr size(const std::string &name) {
    if (name == "#chunk") {
      if (section != Section::Kernels)
        rejectManifest("a size cannot be named ", name);
      return {.kind = Expr::Kind::Chunk};
    }
    std::vector<std::string> &names = artifact.sizeNames;
    int64_t number = std::ranges::find(names, name) - names.begin();
    if (number == std::ssize(names)) {
      if (section != Section::Signature)
        rejectManifest("no operand has the size ", name);
      names.push_back(name);
    }
    return {.kind = Expr::Kind::Size, .value = number};
  }

  Expr expr(const Json &json) {
    if (json.is_number())
      return {.value = integer(json, "a constant", INT64_MIN, INT64_MAX)};
    if (json.is_string())
      return size(json);
    std::string head = json.at(0);
    bool inKernel = section == Section::Kernels;
    if (inKernel && head == "sm_count")
      return {.kind = Expr::Kind::SmCount};
    if (inKernel && (head == "address" || head == "mappable"))
      return {
          head == "address" ? Expr::Kind::Address : Expr::Kind::Mappable,
          static_cast<int64_t>(operandNumber(json.at(1), /*isScalar=*/false))};
    if (inKernel && head == "stride") {
      size_t operand = operandNumber(json.at(1), /*isScalar=*/false);
      int64_t rank = std::ssize(artifact.operands[operand].shape);
      return {Expr::Kind::Stride, static_cast<int64_t>(operand),
              static_cast<int>(integer(json.at(2), "an axis", 0, rank - 1))};
    }
    std::optional<Expr::Kind> kind = Expr::binaryKind(head);
    if (!kind || json.size() != 3)
      rejectManifest("'", head, "' with ", json.size() - 1,
                     " terms is no operator");
    Expr binary{.kind = *kind};
    binary.terms.push_back(expr(json[1]));
    binary.terms.push_back(expr(json[2]));
    return binary;
  }

  OperandType operandType(const Json &json) {
    std::string typeName = json.at("dtype");
    const DataType *type =
        std::ranges::find(dataTypes, typeName, &DataType::name);
    if (type == std::end(dataTypes))
      rejectManifest("'", typeName, "' is no dtype");
    OperandType operand{json.at("name"), type, !json.contains("shape")};
    if (!operand.isScalar)
      for (const Json &extent : list(json.at("shape")))
        operand.shape.push_back(expr(extent));
    if (operand.shape.size() > RADDLE_MAX_RANK)
      rejectManifest("'", operand.name, "' has too many axes");
    return operand;
  }

  TensorMapParameter tensorMap(const Json &json) const {
    TensorMapParameter map{operandNumber(json.at("tensor"), false)};
    for (const Json &side : list(json.at("box"))) {
      uint32_t step = map.steps.emplace_back(
          side.is_array() ? integer(side.at(1), "a box's step", 1, 8) : 1);
      map.box.push_back(integer(side.is_array() ? side.at(0) : side,
                                "a box's extent", 1, 256 / step));
    }
    if (map.box.empty() || map.box.size() > maxTensorMapRank ||
        map.box.size() != artifact.operands[map.operand].shape.size())
      rejectManifest("a box must have its tensor's rank, from 1 to ",
                     maxTensorMapRank);
    map.swizzleBytes = integer(json.at("swizzle"), "swizzle", 0, 128);
    if (map.swizzleBytes % 32 != 0 || map.swizzleBytes == 96)
      rejectManifest("swizzle must be 0, 32, 64 or 128");
    map.isOptional = flag(json, "optional");
    map.roundsToTf32 = flag(json, "rounds_to_tf32");
    if (map.roundsToTf32 &&
        artifact.operands[map.operand].type != &dataTypes[RaddleF32])
      rejectManifest("only a tensor of f32 can be rounded to tf32");
    return map;
  }

  Parameter parameter(const Json &json) {
    std::string kind = json.at("kind");
    if (kind == "tensor_map")
      return tensorMap(json);
    if (kind == "pointer")
      return PointerParameter{operandNumber(json.at("tensor"), false)};
    if (kind == "scalar")
      return ScalarParameter{operandNumber(json.at("argument"), true)};
    if (kind == "i64")
      return expr(json.at("value"));
    rejectManifest("'", kind, "' is no kind of parameter");
  }

  /// A kernel knows its operands only by number, as in "argument 2 needs...".
  std::string withOperandName(const std::string &message) const {
    constexpr std::string_view prefix = "argument ";
    if (!message.starts_with(prefix))
      return message;
    size_t number = 0;
    const char *end = message.data() + message.size();
    auto [rest, error] =
        std::from_chars(message.data() + prefix.size(), end, number);
    if (error != std::errc() || number >= stageOperands.size())
      return message;
    return describe(artifact, stageOperands[number]).append(rest, end);
  }

  std::vector<Requirement> requirements(const Json &owner) {
    std::vector<Requirement> all;
    if (owner.contains("requires"))
      for (const Json &entry : list(owner.at("requires")))
        all.push_back({expr(entry.at("condition")),
                       withOperandName(entry.at("message"))});
    return all;
  }

  Kernel kernel(const Json &json) {
    bool isAmd = gpuKindOf(artifact.target) == RaddleDeviceHip;
    const char *binaryKey = isAmd ? "hsaco" : "cubin";
    Kernel kernel{json.at("name"), readFile(json.at(isAmd ? "ll" : "ptx")),
                  readFile(json.at(binaryKey))};
    if (!isWholeElf(kernel.binary))
      throw Error(RaddleInvalidArtifact, json.at(binaryKey).get<std::string>(),
                  " is not a whole ", binaryKey);
    kernel.threads = integer(json.at("threads"), "threads", 1, 1024);
    kernel.sharedBytes =
        integer(json.at("shared_bytes"), "shared_bytes", 0, INT32_MAX);
    kernel.blocks = expr(json.at("blocks"));
    if (json.contains("cluster"))
      kernel.cluster = integer(json.at("cluster"), "cluster", 1, maxCluster);
    kernel.startsEarly = flag(json, "starts_early");
    for (const Json &entry : list(json.at("parameters")))
      kernel.parameters.push_back(parameter(entry));
    if (isAmd && needsNvidia(kernel))
      rejectManifest(artifact.target,
                     " has no clusters, early starts or tensor maps");
    kernel.requirements = requirements(json);
    return kernel;
  }

  const Artifact::FileReader &readFile;
  Artifact artifact;
  Section section = Section::Signature;
  std::vector<size_t> stageOperands;
};

} // namespace

Artifact Artifact::read(const FileReader &readFile) {
  try {
    return Reader(readFile).read();
  } catch (const Json::exception &error) {
    rejectManifest(error.what());
  }
}

Artifact Artifact::read(const Files &files) {
  return read([&](const std::string &name) {
    auto file = files.find(name);
    if (file == files.end())
      throw Error(RaddleInvalidArtifact, "the artifact has no ", name);
    return file->second;
  });
}

} // namespace raddle::runtime
