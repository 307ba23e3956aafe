//===- CHeader.cpp - An artifact's C header and source --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CHeader.h"

#include "Alg/Sizes.h"
#include "raddle/Runtime/Expr.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace raddle {
namespace {

constexpr StringLiteral runtimeHeader =
#include "raddle/Package/RuntimeHeader.inc"
    ;

constexpr const char *wrapperFormat = R"(
#ifndef RADDLE_OPERATOR_{0}_H
#define RADDLE_OPERATOR_{0}_H

#include <stdbool.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {{
#endif

/// {0} on one device. Threads may share it.
typedef struct {0}_handle {0}_handle;

/// The arguments, then the results. `data` is the element at index zero on
/// every axis, and strides count elements.
typedef struct {0}_operands {{
{1}} {0}_operands;

/// Loads the artifact in `folder` on GPU number `device`, or for
/// RADDLE_SIMULATOR in the simulator. Link with -lraddle_runtime.
static inline RaddleStatus {0}_open(
    const char *folder, int device, {0}_handle **handle) {{
  RaddleModule *loaded = NULL;
  RaddleStatus status =
      raddleOpen(folder, "{0}", device, handle ? &loaded : NULL);
  if (handle)
    *handle = ({0}_handle *)loaded;
  return status;
}

/// The same for the copy in {0}.c, which `raddle-compile --embed` writes.
RaddleStatus {0}_open_embedded(int device, {0}_handle **handle);

static inline void {0}_close({0}_handle *handle) {{
  raddleUnload((RaddleModule *)handle);
}

/// Fills `list` for the runtime's own functions. Null gives null.
static inline RaddleOperand *{0}_list_operands(
    const {0}_operands *operands, RaddleOperand list[{2}]) {{
  if (!operands)
    return NULL;
{3}  return list;
}

/// Checks the arguments, and sets the shapes and strides of contiguous results.
static inline RaddleStatus {0}_describe_results(
    {0}_handle *handle, {0}_operands *operands) {{
  RaddleOperand list[{2}];
  RaddleStatus status = raddleDescribeResults(
      (RaddleModule *)handle, {0}_list_operands(operands, list), {2});
  if (status != RaddleSuccess)
    return status;
{4}  return status;
}

/// The size of the workspace for the shapes of these arguments.
static inline RaddleStatus {0}_workspace_bytes(
    {0}_handle *handle, const {0}_operands *operands, size_t *bytes) {{
  RaddleOperand list[{2}];
  return raddleWorkspaceBytes(
      (RaddleModule *)handle, {0}_list_operands(operands, list), {2}, bytes);
}

/// Enqueues {0} on `stream`, as raddleLaunch does.
static inline RaddleStatus {0}_launch(
    {0}_handle *handle, const {0}_operands *operands,
    void *workspace, size_t workspaceBytes, void *stream) {{
  RaddleOperand list[{2}];
  return raddleLaunch(
      (RaddleModule *)handle, {0}_list_operands(operands, list), {2},
      workspace, workspaceBytes, stream);
}

#ifdef __cplusplus
}
#endif

#endif // RADDLE_OPERATOR_{0}_H
)";

constexpr const char *embeddingFormat = R"(
RaddleStatus {0}_open_embedded(int device, {0}_handle **handle) {{
  static const RaddleFile files[] = {{
{1}  };
  RaddleModule *loaded = NULL;
  RaddleStatus status = raddleOpenFiles(
      files, sizeof files / sizeof *files, "{0}", device,
      handle ? &loaded : NULL);
  if (handle)
    *handle = ({0}_handle *)loaded;
  return status;
}
)";

/// An element type and its enumerator, indexed by RaddleDataType.
constexpr std::pair<StringLiteral, StringLiteral> cTypes[] = {
    {"float", "RaddleF32"},
    {"RaddleFloat16", "RaddleF16"},
    {"RaddleBFloat16", "RaddleBF16"},
    {"RaddleFloat8E4M3", "RaddleF8E4M3"},
    {"RaddleFloat8E5M2", "RaddleF8E5M2"},
    {"RaddleFloat8E4M3FNUZ", "RaddleF8E4M3FNUZ"},
    {"RaddleFloat8E5M2FNUZ", "RaddleF8E5M2FNUZ"},
    {"int8_t", "RaddleI8"},
    {"uint8_t", "RaddleU8"},
    {"int32_t", "RaddleI32"},
    {"int64_t", "RaddleI64"},
    {"bool", "RaddleBool"},
    {"uint8_t", "RaddleU4"},
    {"uint8_t", "RaddleF4E2M1"},
    {"uint8_t", "RaddleE8M0"},
};
static_assert(std::size(cTypes) == std::size(runtime::dataTypes));

/// The keywords of C and C++, and the macros that are not in capitals.
constexpr StringLiteral reservedWords =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch "
    "char class co_await co_return co_yield compl complex concept const "
    "const_cast consteval constexpr constinit continue decltype default delete "
    "do double dynamic_cast else enum errno explicit export extern false float "
    "for friend goto I if imaginary inline int linux long mutable namespace "
    "new noexcept noreturn not not_eq nullptr operator or or_eq private "
    "protected public register reinterpret_cast requires restrict return short "
    "signed sizeof static static_assert static_cast stderr stdin stdout struct "
    "switch template this thread_local throw true try typedef typeid typename "
    "typeof typeof_unqual union unix unsigned using virtual void volatile "
    "while xor xor_eq ";

/// Only such text may enter the header, even in a comment.
std::string toIdentifier(std::string name) {
  for (char &c : name)
    c = llvm::isAlnum(c) ? c : '_';
  return !name.empty() && llvm::isDigit(name[0]) ? "_" + name : name;
}

std::string printType(const Operand &operand) {
  std::string text(operand.type->name);
  if (!operand.shape)
    return text;
  auto sizes = llvm::map_to_vector(operand.shape, [](Attribute size) {
    return alg::spellSize(size, /*isNested=*/false, [](StringRef name) {
      return toIdentifier(name.str());
    });
  });
  return text + "[" + llvm::join(sizes, ", ") + "]";
}

/// Whether a keyword, a type or a system header's macro may have this name.
bool isRisky(StringRef name) {
  return reservedWords.contains((" " + name + " ").str()) ||
         name.starts_with("_") || name.starts_with("Raddle") ||
         name.ends_with("_t") || (name.size() > 2 && name == name.upper());
}

/// Each operand's own name, with its position added where C needs that.
SmallVector<std::string> nameFields(ArrayRef<Operand> operands) {
  SmallVector<std::string> names;
  for (const Operand &operand : operands) {
    std::string name = toIdentifier(operand.name);
    std::string suffix = "_" + std::to_string(names.size());
    if (name.empty() || isRisky(name))
      name += suffix;
    while (llvm::is_contained(names, name))
      name += suffix;
    names.push_back(name);
  }
  return names;
}

std::string declareField(const Operand &operand, StringRef name,
                         bool isResult) {
  StringRef element = cTypes[operand.type->code].first;
  if (!operand.shape)
    return llvm::formatv("  {0} {1};\n", element, name);
  std::string axes;
  if (size_t rank = operand.shape.size())
    axes = llvm::formatv(" int64_t shape[{0}], strides[{0}];", rank);
  return llvm::formatv(
      "  /// {0}\n  struct {{ {1}{2} *data;{3} } {4};\n",
      printType(operand) + (operand.partner ? ", written in place" : ""),
      isResult || operand.partner ? "" : "const ", element, axes, name);
}

} // namespace

std::string cHeader(const Signature &signature) {
  SmallVector<Operand> operands(signature.arguments);
  llvm::append_range(operands, signature.results);
  SmallVector<std::string> names = nameFields(operands);
  size_t arguments = signature.arguments.size();
  std::string fields, toList, fromList;
  for (auto [i, operand, name] : llvm::enumerate(operands, names)) {
    // A result that is in place has no field but its argument's.
    bool isResult = i >= arguments && !operand.partner;
    size_t rank = operand.shape ? operand.shape.size() : 0;
    std::string entry = llvm::formatv("list[{0}].", i);
    bool hasField = i < arguments || isResult;
    std::string field =
        "operands->" + (hasField ? name : names[*operand.partner]);
    if (hasField)
      fields += declareField(operand, name, isResult);
    toList += llvm::formatv(
        "  {0}data = (void *){1};\n  {0}type = {2};\n  {0}rank = {3};\n", entry,
        operand.shape ? field + ".data" : "&" + field,
        cTypes[operand.type->code].second, rank);
    if (rank == 0)
      continue;
    for (const char *axes : {"shape", "strides"}) {
      auto copy = [&](StringRef to, StringRef from) {
        return llvm::formatv(
                   "  memcpy({0}{2}, {1}{2}, {3} * sizeof(int64_t));\n", to,
                   from, axes, rank)
            .str();
      };
      toList += copy(entry, field + ".");
      if (isResult)
        fromList += copy(field + ".", entry);
    }
  }
  return runtimeHeader.str() + llvm::formatv(wrapperFormat, signature.name,
                                             fields, operands.size(), toList,
                                             fromList)
                                   .str();
}

std::string cEmbedding(StringRef name, ArrayRef<ArtifactFile> files) {
  constexpr size_t bytesPerLine = 24;
  std::string text, table;
  llvm::raw_string_ostream stream(text);
  stream << "// The artifact of " << name << ", to link into a program.\n\n"
         << "#include \"" << name << ".h\"\n";
  for (auto [i, file] : llvm::enumerate(files)) {
    stream << "\nstatic const unsigned char file" << i << "[] = {";
    for (auto [at, byte] : llvm::enumerate(StringRef(file.contents).bytes()))
      stream << (at % bytesPerLine ? "" : "\n") << unsigned{byte} << ',';
    // C has no empty arrays.
    stream << "0};\n";
    table += llvm::formatv("      {{\"{0}\", file{1}, {2}},\n", file.name, i,
                           file.contents.size());
  }
  stream << llvm::formatv(embeddingFormat, name, table);
  return text;
}

} // namespace raddle
