//===- Artifact.cpp - The files of a compiled function --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "raddle/Package/Artifact.h"

#include "CHeader.h"
#include "LlvmKernel.h"
#include "Plan.h"
#include "Signature.h"
#include "raddle/Runtime/Error.h"
#include "raddle/Runtime/Workspace.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "raddle/Package/Attributes.h"
#include "raddle/Support/Json.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
namespace json = llvm::json;

namespace raddle {
namespace {

constexpr int64_t unstatedSize = 4096;

/// How an artifact names one of the objects of a `gpu.binary`.
struct CodeKind {
  StringLiteral key;
  StringLiteral extension;
};

constexpr CodeKind nvidiaCode[] = {{"cubin", ".cubin"}, {"ptx", ".ptx"}};
constexpr CodeKind amdCode[] = {
    {"hsaco", ".hsaco"}, {"isa", ".s"}, {"ll", ".ll"}};

/// A `gpu.binary` as `raddle-assemble` leaves it.
struct Kernel {
  StringRef name;
  StringRef chip;
  ArrayRef<CodeKind> kinds;
  ArrayAttr objects;
  DictionaryAttr launch;
  DictionaryAttr report;
};

std::optional<Kernel> readKernel(gpu::BinaryOp binary, StringAttr owner) {
  ArrayAttr objects = binary.getObjects();
  auto first = cast<gpu::ObjectAttr>(objects[0]);
  std::optional<GpuTarget> target = GpuTarget::of(first.getTarget());
  if (!target || !first.getKernels() || first.getKernels().size() != 1)
    return std::nullopt;
  ArrayRef<CodeKind> kinds =
      target->isAmd() ? ArrayRef(amdCode) : ArrayRef(nvidiaCode);
  gpu::KernelMetadataAttr metadata = *first.getKernels().begin();
  if (objects.size() != kinds.size() || metadata.getAttr("function") != owner)
    return std::nullopt;
  return Kernel{metadata.getName(),
                target->chip,
                kinds,
                objects,
                metadata.getAttr<DictionaryAttr>("launch"),
                metadata.getAttr<DictionaryAttr>("report")};
}

/// The alternatives for a stage of `function`, best first.
SmallVector<Kernel> kernelsOf(func::FuncOp function, const Stage &stage) {
  SmallVector<Kernel> kernels;
  for (auto binary : function->getBlock()->getOps<gpu::BinaryOp>())
    if (std::optional<Kernel> kernel = readKernel(binary, stage.function))
      kernels.push_back(*kernel);
  return kernels;
}

/// The first kernel's entry, with each next one under `fallback`.
json::Object nest(ArrayRef<Kernel> kernels,
                  function_ref<json::Object(const Kernel &)> describe) {
  json::Object entry = describe(kernels.front());
  entry["name"] = kernels.front().name;
  if (kernels.size() > 1)
    entry["fallback"] = nest(kernels.drop_front(), describe);
  return entry;
}

using raddle::toJson;

json::Array toJson(ArrayRef<Operand> operands) {
  json::Array array;
  for (const Operand &operand : operands) {
    json::Object entry{{"name", json::fixUTF8(operand.name)},
                       {"dtype", StringRef(operand.type->name)}};
    if (operand.shape)
      entry["shape"] = toJson(operand.shape);
    array.push_back(std::move(entry));
  }
  return array;
}

/// Keys come out sorted, so equal objects give equal bytes.
std::string print(json::Object object) {
  return llvm::formatv("{0:2}\n", json::Value(std::move(object)));
}

runtime::Files byName(ArrayRef<ArtifactFile> files) {
  runtime::Files all;
  for (const ArtifactFile &file : files)
    all[file.name] = file.contents;
  return all;
}

/// Asks the runtime, which alone lays the workspace out. Null if no memory
/// could hold it.
FailureOr<json::Value> typicalWorkspaceBytes(func::FuncOp function,
                                             ArrayRef<ArtifactFile> files,
                                             ArrayRef<std::string> typical) {
  if (planOf(function).workspace.empty())
    return json::Value(0);
  try {
    auto artifact = runtime::Artifact::read(byName(files));
    runtime::Bindings bindings;
    for (const std::string &name : artifact.sizeNames) {
      double size = unstatedSize;
      for (StringRef entry : typical)
        if (entry.consume_front(name + "="))
          entry.getAsDouble(size);
      bindings.sizes.emplace_back(
          static_cast<int64_t>(std::clamp(size, 0.0, 0x1p62)));
    }
    return json::Value(runtime::workspaceBytes(artifact, bindings));
  } catch (const runtime::Error &error) {
    if (error.status == RaddleInvalidArgument)
      return json::Value(nullptr);
    return emitError(function.getLoc(), error.what());
  }
}

json::Object reportOf(const Kernel &kernel) {
  json::Object entry = toJson(kernel.report);
  entry.try_emplace("schedules", json::Array());
  json::Object launch = toJson(kernel.launch);
  for (StringRef key : {"threads", "shared_bytes"})
    entry.try_emplace(key, launch[key]);
  return entry;
}

json::Object reportOf(func::FuncOp function) {
  json::Object report =
      toJson(function->getAttrOfType<DictionaryAttr>(kReportAttr));
  json::Array entries;
  double seconds = 0;
  for (const Stage &stage : planOf(function).stages) {
    SmallVector<Kernel> kernels = kernelsOf(function, stage);
    seconds +=
        reportOf(kernels.front()).getNumber("predicted_seconds").value_or(0);
    entries.push_back(
        nest(kernels, [](const Kernel &kernel) { return reportOf(kernel); }));
  }
  report["target"] = assembledTarget(function);
  report["predicted_seconds"] = seconds;
  report["name"] = function.getName();
  report["kernels"] = std::move(entries);
  return report;
}

bool hasKernels(func::FuncOp function) {
  Plan plan = planOf(function);
  return !plan.stages.empty() &&
         llvm::none_of(plan.stages, [&](const Stage &stage) {
           return kernelsOf(function, stage).empty();
         });
}

/// Each copier is an artifact within this one, with a manifest of its own.
FailureOr<json::Array> addCopiers(func::FuncOp function,
                                  std::vector<ArtifactFile> &files) {
  llvm::MapVector<SymbolRefAttr, json::Array> copied;
  for (unsigned i : llvm::seq(function.getNumArguments()))
    if (auto name =
            function.getArgAttrOfType<FlatSymbolRefAttr>(i, kCopiedByAttr))
      copied[name].push_back(i);
  json::Array entries;
  for (auto &[name, arguments] : copied) {
    auto copier =
        SymbolTable::lookupNearestSymbolFrom<func::FuncOp>(function, name);
    if (!copier || !copier->hasAttr(kCopierAttr) || !hasKernels(copier))
      return emitError(function.getLoc()) << name << " is no assembled copier";
    FailureOr<std::vector<ArtifactFile>> own = runtimeFiles(copier);
    if (failed(own))
      return failure();
    own->back().name = (copier.getName() + "." + runtime::manifestName).str();
    entries.push_back(json::Object{{"manifest", own->back().name},
                                   {"arguments", std::move(arguments)}});
    llvm::append_range(files, *own);
  }
  return entries;
}

} // namespace

SmallVector<func::FuncOp> assembledFunctions(ModuleOp module) {
  return llvm::filter_to_vector(
      module.getOps<func::FuncOp>(), [](func::FuncOp function) {
        return hasKernels(function) && !function->hasAttr(kCopierAttr);
      });
}

StringRef assembledTarget(func::FuncOp function) {
  return kernelsOf(function, planOf(function).stages.front()).front().chip;
}

FailureOr<std::vector<ArtifactFile>>
runtimeFiles(func::FuncOp function, ArrayRef<func::FuncOp> others) {
  FailureOr<Signature> signature = signatureOf(function);
  if (failed(signature))
    return failure();
  Plan plan = planOf(function);
  // Only results in place need version 2, since an older runtime would miss
  // them.
  json::Object manifest{{"format_version", 1},
                        {"name", signature->name},
                        {"target", assembledTarget(function)},
                        {"arguments", toJson(signature->arguments)},
                        {"results", toJson(signature->results)},
                        {"workspace", toJson(plan.workspace)}};
  for (auto [entry, result] :
       llvm::zip(*manifest.getArray("results"), signature->results))
    if (result.partner) {
      (*entry.getAsObject())["in_place"] = *result.partner;
      manifest["format_version"] = RADDLE_FORMAT_VERSION;
    }
  if (Attribute requirements = function->getAttr(kRequiresAttr))
    manifest["requires"] = toJson(requirements);
  if (function->hasAttr(kTupleAttr))
    manifest["tuple"] = true;
  std::vector<ArtifactFile> files;
  json::Array constants;
  for (Attribute constant : plan.constants) {
    NamedAttrList fields(dyn_cast<DictionaryAttr>(constant));
    auto data = dyn_cast_if_present<StringAttr>(fields.erase("data"));
    files.push_back({llvm::formatv("{0}_constant{1}.bin", signature->name,
                                   constants.size()),
                     data ? data.str() : ""});
    json::Object entry = toJson(fields.getDictionary(function.getContext()));
    entry["data"] = files.back().name;
    constants.push_back(std::move(entry));
  }
  if (!constants.empty())
    manifest["constants"] = std::move(constants);
  auto describe = [&](const Kernel &kernel) {
    json::Object entry = toJson(kernel.launch);
    for (auto [kind, object] : llvm::zip(
             kernel.kinds, kernel.objects.getAsRange<gpu::ObjectAttr>())) {
      std::string name = (kernel.name + kind.extension).str();
      // Two stages may call the same function.
      if (!std::ranges::count(files, name, &ArtifactFile::name))
        files.push_back({name, object.getObject().str()});
      entry[kind.key] = name;
    }
    return entry;
  };
  json::Array entries;
  for (const Stage &stage : plan.stages) {
    json::Object entry = nest(kernelsOf(function, stage), describe);
    entry["arguments"] = toJson(stage.arguments);
    entry["results"] = toJson(stage.results);
    if (stage.chunks)
      entry["chunks"] = toJson(stage.chunks);
    if (stage.unique)
      entry["unique"] = toJson(stage.unique);
    entries.push_back(std::move(entry));
  }
  manifest["kernels"] = std::move(entries);
  FailureOr<json::Array> copiers = addCopiers(function, files);
  if (failed(copiers))
    return failure();
  if (!copiers->empty())
    manifest["copiers"] = std::move(*copiers);
  json::Array targets;
  for (func::FuncOp other : others) {
    FailureOr<std::vector<ArtifactFile>> own = runtimeFiles(other);
    if (failed(own))
      return failure();
    targets.push_back(assembledTarget(other));
    for (ArtifactFile &file : *own)
      files.push_back({(assembledTarget(other) + "." + file.name).str(),
                       std::move(file.contents)});
  }
  if (!others.empty())
    manifest["other_targets"] = std::move(targets);
  files.push_back({runtime::manifestName, print(std::move(manifest))});
  return files;
}

static FailureOr<json::Object> completeReport(func::FuncOp function,
                                              double compileSeconds,
                                              ArrayRef<std::string> typical) {
  FailureOr<std::vector<ArtifactFile>> files = runtimeFiles(function);
  if (failed(files))
    return failure();
  FailureOr<json::Value> workspaceBytes =
      typicalWorkspaceBytes(function, *files, typical);
  if (failed(workspaceBytes))
    return failure();
  json::Object report = reportOf(function);
  report["workspace_bytes"] = *workspaceBytes;
  report["compile_seconds"] = compileSeconds;
  return report;
}

FailureOr<std::vector<ArtifactFile>>
artifactFiles(func::FuncOp function, double compileSeconds,
              ArrayRef<std::string> typical, bool embed,
              ArrayRef<func::FuncOp> others) {
  FailureOr<std::vector<ArtifactFile>> files = runtimeFiles(function, others);
  if (failed(files))
    return failure();
  FailureOr<json::Object> report =
      completeReport(function, compileSeconds, typical);
  if (failed(report))
    return failure();
  json::Object otherReports;
  for (func::FuncOp other : others) {
    FailureOr<json::Object> own =
        completeReport(other, compileSeconds, typical);
    if (failed(own))
      return failure();
    otherReports[assembledTarget(other)] = std::move(*own);
  }
  if (!others.empty())
    (*report)["other_targets"] = std::move(otherReports);
  if (embed)
    files->push_back({(function.getName() + ".c").str(),
                      cEmbedding(function.getName(), *files)});
  files->insert(
      files->begin(),
      {{runtime::reportName, print(std::move(*report))},
       {(function.getName() + ".h").str(), cHeader(*signatureOf(function))}});
  return files;
}

llvm::Error writeArtifact(ArrayRef<ArtifactFile> files, StringRef folder) {
  try {
    runtime::writeFolder(byName(files), folder.str());
    return llvm::Error::success();
  } catch (const runtime::Error &error) {
    return llvm::createStringError(Twine(error.what()));
  }
}

} // namespace raddle
