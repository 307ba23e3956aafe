//===- Machine.cpp - Reading a machine file -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "raddle/Machine/Machine.h"

#include "raddle/Support/Text.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MathExtras.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace llvm;

namespace raddle {
namespace {

constexpr int64_t formatVersion = 1;

/// In the order of the architectures.
constexpr StringLiteral builtInModels[] = {
#include "raddle/Machine/Models.inc"
};

/// Reads one JSON object's fields and remembers the first problem.
class FieldReader {
public:
  FieldReader(const json::Object *object, std::string prefix,
              std::string &problem)
      : object(object), prefix(std::move(prefix)), problem(problem) {}

  FieldReader section(StringRef key) {
    const json::Value *value = find(key);
    return {value ? value->getAsObject() : nullptr, (key + ".").str(), problem};
  }

  void read(StringRef key, std::string &field) {
    const json::Value *value = find(key);
    if (value && value->getAsString())
      field = *value->getAsString();
    else
      reject(key, "must be a string");
  }

  void read(StringRef key, int64_t &field, int64_t least, int64_t most) {
    const json::Value *value = find(key);
    std::optional<int64_t> given = value ? value->getAsInteger() : std::nullopt;
    field = given.value_or(least);
    if (!given || field < least || field > most)
      reject(key, formatv("must be an integer from {0} to {1}", least, most));
  }

  /// Leaves `field` as it is if the file lacks the key.
  void readIfGiven(StringRef key, int64_t &field, int64_t least, int64_t most) {
    if (find(key))
      read(key, field, least, most);
  }

  void read(StringRef key, double &field) {
    const json::Value *value = find(key);
    field = value ? value->getAsNumber().value_or(0) : 0;
    if (field < 0.125)
      reject(key, "must be a number of at least 0.125");
  }

  /// A misspelt key would otherwise be a setting that silently does nothing.
  void rejectUnread() {
    if (!object)
      return;
    for (const auto &entry : *object)
      if (!is_contained(known, StringRef(entry.first)))
        reject(entry.first, "is not a field of a machine file");
  }

private:
  const json::Value *find(StringRef key) {
    known.push_back(key);
    return object ? object->get(key) : nullptr;
  }

  void reject(StringRef key, const Twine &rule) {
    if (problem.empty())
      problem = ("'" + prefix + key + "' " + rule).str();
  }

  const json::Object *object;
  std::string prefix;
  std::string &problem;
  SmallVector<StringRef> known;
};

void readRoles(FieldReader in, Machine::Roles &roles,
               const Architecture &target) {
  in.read("max_wide", roles.maxWide, 1, 3);
  in.read("max_narrow", roles.maxNarrow, 0, 4 / target.getLoaderWarps());
  in.read("register_pool", roles.registerPool, 128, 512);
  in.read("register_step", roles.registerStep, 8, 8);
  in.read("max_registers", roles.maxRegisters, 32, target.maxRegisters);
  in.read("narrow_registers", roles.narrowRegisters, 24, 128);
  in.read("reserved_registers", roles.reservedRegisters, 0, 255);
  in.rejectUnread();
}

constexpr int64_t mostCycles = 100000;

void readLatencies(FieldReader in, Machine::Latencies &latencies) {
  in.read("arithmetic", latencies.arithmetic, 0, mostCycles);
  in.read("shuffle", latencies.shuffle, 0, mostCycles);
  in.read("shared", latencies.shared, 0, mostCycles);
  in.read("product", latencies.product, 0, mostCycles);
  in.read("handoff", latencies.handoff, 0, mostCycles);
  in.read("load_min", latencies.loadMin, 1, mostCycles);
  in.read("load_max", latencies.loadMax, latencies.loadMin, mostCycles);
  in.read("block_start", latencies.blockStart, 0, mostCycles);
  in.readIfGiven("launch", latencies.launch, 1, mostCycles);
  in.rejectUnread();
}

void readIssueCycles(FieldReader in, Machine::IssueCycles &cycles) {
  in.read("product_instruction", cycles.productInstruction, 0, mostCycles);
  in.read("copy_instruction", cycles.copyInstruction, 0, mostCycles);
  in.read("synchronize", cycles.synchronize, 1, mostCycles);
  in.rejectUnread();
}

std::string listTargets() {
  return join(
      map_range(Architecture::getAll(), std::mem_fn(&Architecture::name)),
      ", ");
}

} // namespace

StringRef getUnitName(Unit unit) {
  constexpr std::array<StringLiteral, numUnits> names = {
      "tensor",  "issue",  "fma", "alu", "exponential",
      "shuffle", "shared", "l2",  "dram"};
  return names[static_cast<unsigned>(unit)];
}

double Machine::getRate(const ProductAtom &atom) const {
  const ProductFamily &family = *atom.family;
  return atom.rate * (!family.usesTensorCores() ? 2 * getRate(Unit::Fma)
                      : family.usesTensorMemory ? getRate(Unit::Tensor)
                                                : warpTensorRate);
}

int64_t Machine::getEntryRegisters(int64_t warpgroups) const {
  return std::min<int64_t>(
      roles.maxRegisters,
      alignDown(roles.registerPool / warpgroups, roles.registerStep));
}

int64_t Machine::getWideRegisters(int64_t wide, bool besideNarrow) const {
  int64_t entry = getEntryRegisters(wide + (besideNarrow ? 1 : 0));
  if (!besideNarrow || !target->tradesRegisters ||
      entry == roles.maxRegisters || entry <= roles.narrowRegisters)
    return entry;
  // Roles can only trade what the block was given when it started.
  int64_t share = (entry * (wide + 1) - roles.narrowRegisters) / wide;
  return static_cast<int64_t>(
      alignDown(std::min(share, roles.maxRegisters), roles.registerStep));
}

int64_t Machine::getNarrowRegisters(int64_t wide) const {
  return getEntryRegisters(wide + 1) * (wide + 1) -
         getWideRegisters(wide, true) * wide;
}

Machine Machine::getShare(int64_t blocks) const {
  // CUDA keeps this much of the shared memory for each block.
  constexpr int64_t reservedBytes = 1024;
  Machine share = *this;
  share.sharedBytes = (sharedBytes + reservedBytes) / blocks - reservedBytes;
  share.roles.registerPool /= blocks;
  return share;
}

Expected<Machine> Machine::parse(StringRef text) {
  Expected<json::Value> document = parseJson(text);
  if (!document)
    return document.takeError();

  Machine machine;
  std::string problem;
  FieldReader in(document->getAsObject(), "", problem);
  int64_t version = 0;
  in.read("format_version", version, 1, INT32_MAX);
  if (version > formatVersion)
    return createStringError(
        formatv("its format version is {0}, and this Raddle reads up to {1}",
                version, formatVersion));
  in.read("name", machine.name);
  std::string target;
  in.read("target", target);
  machine.target = Architecture::find(target);
  if (!machine.target)
    return createStringError(
        problem.empty() ? "'target' must be one of " + listTargets() : problem);
  in.read("multiprocessors", machine.multiprocessors, 1, 4096);
  in.readIfGiven("clock_mhz", machine.clockMhz, 1, 100000);
  in.readIfGiven("product_clock_mhz", machine.productClockMhz, 1, 100000);
  in.readIfGiven("l2_bytes", machine.l2Bytes, 1, INT64_MAX);
  in.read("chiplets", machine.chiplets, 1, machine.multiprocessors);
  in.read("max_warps", machine.maxWarps, 32, 64);
  in.read("shared_bytes", machine.sharedBytes, 1024,
          machine.target->maxSharedBytes);
  in.read("max_ring_depth", machine.maxRingDepth, 1, 16);
  readRoles(in.section("roles"), machine.roles, *machine.target);
  FieldReader rates = in.section("rates");
  for (unsigned unit = 0; unit < numUnits; ++unit)
    rates.read(getUnitName(static_cast<Unit>(unit)), machine.rates[unit]);
  machine.warpTensorRate = machine.getRate(Unit::Tensor);
  if (machine.target->tensorColumns > 0)
    rates.read("warp_tensor", machine.warpTensorRate);
  rates.rejectUnread();
  readLatencies(in.section("latencies"), machine.latencies);
  readIssueCycles(in.section("issue_cycles"), machine.issueCycles);
  in.rejectUnread();
  if (!problem.empty())
    return createStringError(problem);
  return machine;
}

Expected<Machine> Machine::load(StringRef target, StringRef path) {
  const Architecture *architecture = Architecture::find(target);
  if (!architecture)
    return createStringError("cannot compile for target '" + target +
                             "': the targets are " + listTargets());
  Machine builtIn = cantFail(
      parse(builtInModels[architecture - Architecture::getAll().data()]));
  if (path.empty())
    return builtIn;
  auto fail = [&](const Twine &why) {
    return createStringError("cannot use the machine file '" + path +
                             "': " + why);
  };
  auto file = MemoryBuffer::getFile(path);
  if (!file)
    return fail(file.getError().message());
  Expected<Machine> machine = parse((*file)->getBuffer());
  if (!machine)
    return fail(toString(machine.takeError()));
  if (machine->target != architecture)
    return fail("it describes " + machine->target->name + ", not " + target);
  auto inherit = [](int64_t &field, int64_t usual) {
    field = field ? field : usual;
  };
  inherit(machine->clockMhz, builtIn.clockMhz);
  inherit(machine->l2Bytes, builtIn.l2Bytes);
  inherit(machine->latencies.launch, builtIn.latencies.launch);
  return machine;
}

} // namespace raddle
