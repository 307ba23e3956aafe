//===- Artifact.cpp - The files of a compiled function --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "raddle/Package/Artifact.h"

#include "Signature.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
namespace json = llvm::json;

namespace raddle {
namespace {

constexpr StringLiteral manifestName = "manifest.json";

/// A `gpu.binary` as `raddle-assemble` leaves it.
struct Kernel {
  StringRef name;
  StringRef chip;
  StringRef cubin;
  StringRef ptx;
  DictionaryAttr launch;
  DictionaryAttr report;
};

std::optional<Kernel> readKernel(gpu::BinaryOp binary, func::FuncOp owner) {
  if (binary.getObjects().size() != 2)
    return std::nullopt;
  auto cubin = cast<gpu::ObjectAttr>(binary.getObjects()[0]);
  auto ptx = cast<gpu::ObjectAttr>(binary.getObjects()[1]);
  auto target = dyn_cast<NVVM::NVVMTargetAttr>(cubin.getTarget());
  if (!target || !cubin.getKernels() || cubin.getKernels().size() != 1)
    return std::nullopt;
  gpu::KernelMetadataAttr metadata = *cubin.getKernels().begin();
  if (metadata.getAttr("function") != owner.getSymNameAttr())
    return std::nullopt;
  return Kernel{metadata.getName(),
                target.getChip(),
                cubin.getObject(),
                ptx.getObject(),
                metadata.getAttr<DictionaryAttr>("launch"),
                metadata.getAttr<DictionaryAttr>("report")};
}

SmallVector<Kernel> kernelsOf(func::FuncOp function) {
  SmallVector<Kernel> kernels;
  for (auto binary : function->getBlock()->getOps<gpu::BinaryOp>())
    if (std::optional<Kernel> kernel = readKernel(binary, function))
      kernels.push_back(*kernel);
  return kernels;
}

json::Object toJson(DictionaryAttr dictionary);

json::Value toJson(Attribute attribute) {
  return TypeSwitch<Attribute, json::Value>(attribute)
      .Case([](BoolAttr flag) { return flag.getValue(); })
      .Case([](IntegerAttr value) { return value.getValue().getSExtValue(); })
      .Case([](FloatAttr value) -> json::Value {
        if (value.getValue().isFinite())
          return value.getValueAsDouble();
        return nullptr;
      })
      .Case([](StringAttr text) { return json::fixUTF8(text.getValue()); })
      .Case([](DictionaryAttr dictionary) { return toJson(dictionary); })
      .Case([](ArrayAttr elements) {
        json::Array array;
        for (Attribute element : elements)
          array.push_back(toJson(element));
        return array;
      })
      .Default(
          [](Attribute other) { return llvm::formatv("{0}", other).str(); });
}

json::Object toJson(DictionaryAttr dictionary) {
  json::Object object;
  if (dictionary)
    for (NamedAttribute entry : dictionary)
      object[entry.getName().str()] = toJson(entry.getValue());
  return object;
}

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

std::string reportOf(func::FuncOp function, double compileSeconds) {
  json::Object report =
      toJson(function->getAttrOfType<DictionaryAttr>("raddle.report"));
  json::Array entries;
  for (const Kernel &kernel : kernelsOf(function)) {
    json::Object entry = toJson(kernel.report);
    entry["name"] = kernel.name;
    entry.try_emplace("schedules", json::Array());
    json::Object launch = toJson(kernel.launch);
    for (StringRef key : {"threads", "shared_bytes"})
      entry.try_emplace(key, launch[key]);
    entries.push_back(std::move(entry));
    report["target"] = kernel.chip;
  }
  report["name"] = function.getName();
  report["kernels"] = std::move(entries);
  report["compile_seconds"] = compileSeconds;
  report.try_emplace("workspace_bytes", 0);
  return print(std::move(report));
}

} // namespace

SmallVector<func::FuncOp> assembledFunctions(ModuleOp module) {
  return llvm::filter_to_vector(
      module.getOps<func::FuncOp>(),
      [](func::FuncOp function) { return !kernelsOf(function).empty(); });
}

FailureOr<std::vector<ArtifactFile>> runtimeFiles(func::FuncOp function) {
  FailureOr<Signature> signature = signatureOf(function);
  if (failed(signature))
    return failure();
  std::vector<ArtifactFile> files;
  json::Object manifest{{"format_version", RADDLE_FORMAT_VERSION},
                        {"name", signature->name},
                        {"arguments", toJson(signature->arguments)},
                        {"results", toJson(signature->results)}};
  json::Array entries;
  for (const Kernel &kernel : kernelsOf(function)) {
    json::Object entry = toJson(kernel.launch);
    entry["name"] = kernel.name;
    for (auto [kind, code] :
         {std::pair{"ptx", kernel.ptx}, std::pair{"cubin", kernel.cubin}}) {
      files.push_back({(kernel.name + "." + kind).str(), code.str()});
      entry[kind] = files.back().name;
    }
    entries.push_back(std::move(entry));
    manifest["target"] = kernel.chip;
  }
  manifest["kernels"] = std::move(entries);
  files.push_back({manifestName.str(), print(std::move(manifest))});
  return files;
}

FailureOr<std::vector<ArtifactFile>> artifactFiles(func::FuncOp function,
                                                   double compileSeconds) {
  FailureOr<std::vector<ArtifactFile>> files = runtimeFiles(function);
  if (failed(files))
    return failure();
  files->insert(
      files->begin(),
      {{"report.json", reportOf(function, compileSeconds)},
       {(function.getName() + ".h").str(), cHeader(*signatureOf(function))}});
  return files;
}

llvm::Error writeArtifact(ArrayRef<ArtifactFile> files, StringRef folder) {
  namespace fs = llvm::sys::fs;
  SmallString<128> staging;
  std::error_code code = fs::create_directories(folder);
  if (!code) {
    SmallString<128> prefix({folder, "/.staging"});
    code = fs::make_absolute(prefix);
    if (!code)
      code = fs::createUniqueDirectory(prefix, staging);
  }
  if (code)
    return llvm::createFileError(folder, code);
  llvm::scope_exit cleanUp([&] { (void)fs::remove_directories(staging); });

  for (const ArtifactFile &file : files)
    if (llvm::Error error = llvm::writeToOutput(
            (staging + "/" + file.name).str(), [&](raw_ostream &stream) {
              stream << file.contents;
              return llvm::Error::success();
            }))
      return error;

  // The manifest goes first and comes back last, as the last of `files`.
  code = fs::remove(folder + "/" + manifestName);
  for (const ArtifactFile &file : files)
    if (!code)
      code = fs::rename(staging + "/" + file.name, folder + "/" + file.name);
  return code ? llvm::createFileError(folder, code) : llvm::Error::success();
}

} // namespace raddle
