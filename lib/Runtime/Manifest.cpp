//===- Manifest.cpp - A manifest's text and checksums ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Manifest.h"

#include <iomanip>

namespace raddle::runtime {
namespace {

constexpr int maxDepth = 256;
constexpr const char *checksumsKey = "checksums";

/// 64-bit FNV-1a. It finds accidents, and is no signature.
std::string checksumOf(const std::string &contents) {
  uint64_t hash = 0xcbf29ce484222325;
  for (unsigned char byte : contents)
    hash = (hash ^ byte) * 0x100000001b3;
  return concat(std::hex, std::setfill('0'), std::setw(16), hash);
}

void checkFileName(const std::string &name) {
  if (name.find('/') != std::string::npos)
    rejectManifest("'", name, "' is outside the artifact");
}

} // namespace

Json parseManifest(const std::string &text) {
  Json manifest;
  try {
    manifest = Json::parse(text, [](int depth, Json::parse_event_t, Json &) {
      if (depth > maxDepth)
        rejectManifest("it is nested too deeply");
      return true;
    });
  } catch (const Json::exception &error) {
    rejectManifest(error.what());
  }
  auto version = manifest.find("format_version");
  if (version == manifest.end() || !version->is_number_integer())
    rejectManifest("it has no format_version");
  if (*version < 1 || *version > RADDLE_FORMAT_VERSION)
    throw Error(RaddleInvalidArtifact, manifestName, " has format_version ",
                *version, ", but this runtime reads 1 to ",
                RADDLE_FORMAT_VERSION,
                "; use a newer Raddle, or compile it again");
  return manifest;
}

std::string printManifest(const Json &manifest) {
  return manifest.dump(2) + "\n";
}

bool hasChecksums(const Json &manifest) {
  return manifest.contains(checksumsKey);
}

void addChecksums(Files &files) {
  Json manifest = parseManifest(files[manifestName]);
  manifest.erase(checksumsKey);
  Json checksums{{manifestName, checksumOf(manifest.dump())}};
  for (const auto &[name, contents] : files) {
    checkFileName(name);
    if (name != manifestName && name != reportName)
      checksums[name] = checksumOf(contents);
  }
  manifest[checksumsKey] = checksums;
  files[manifestName] = printManifest(manifest);
}

void verifyChecksums(Json &manifest, const Artifact::FileReader &readFile) {
  Json checksums = manifest[checksumsKey];
  if (!checksums.contains(manifestName))
    rejectManifest("it has no checksums");
  manifest.erase(checksumsKey);
  for (const auto &[name, expected] : checksums.items()) {
    checkFileName(name);
    if (expected !=
        checksumOf(name == manifestName ? manifest.dump() : readFile(name)))
      throw Error(RaddleInvalidArtifact, name,
                  " does not match its checksum: it was edited or cut short. "
                  "Compile the artifact again");
  }
}

} // namespace raddle::runtime
