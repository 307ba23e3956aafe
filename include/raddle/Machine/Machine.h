//===- Machine.h - What a GPU holds and how fast it runs --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_MACHINE_MACHINE_H
#define RADDLE_MACHINE_MACHINE_H

#include "raddle/Target/Architecture.h"

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <array>
#include <cstdint>
#include <string>

namespace raddle {

/// A resource that all roles of a block share.
enum class Unit : uint8_t {
  Tensor,
  Issue,
  Fma,
  Alu,
  Exponential,
  Shuffle,
  Shared,
  L2,
  Dram
};
constexpr unsigned numUnits = static_cast<unsigned>(Unit::Dram) + 1;

/// The unit's key in a machine file.
llvm::StringRef getUnitName(Unit unit);

/// The unit that runs `atom`.
inline Unit getUnit(const ProductAtom &atom) {
  return atom.family->usesTensorCores() ? Unit::Tensor : Unit::Fma;
}

/// One product's machine model. docs/machine-model.md describes each field.
struct Machine {
  std::string name;
  const Architecture *target = nullptr;
  int64_t multiprocessors = 0;
  int64_t clockMhz = 0;
  /// The lower clock that the card has power for while its products never stop.
  int64_t productClockMhz = 0;
  int64_t l2Bytes = 0;
  int64_t chiplets = 0;
  int64_t maxWarps = 0;
  int64_t sharedBytes = 0;
  int64_t maxRingDepth = 0;

  /// A wide role is a warpgroup, and can hold tiles in registers. A narrow
  /// role only loads, and all narrow roles share one warpgroup's registers.
  struct Roles {
    int64_t maxWide = 0;
    int64_t maxNarrow = 0;
    int64_t registerPool = 0;
    int64_t registerStep = 0;
    int64_t maxRegisters = 0;
    int64_t narrowRegisters = 0;
    int64_t reservedRegisters = 0;
  } roles;

  /// Work per cycle and multiprocessor: FLOP, results or bytes.
  std::array<double, numUnits> rates = {};
  /// That of the tensor cores for products whose result is in registers.
  double warpTensorRate = 0;

  struct Latencies {
    int64_t arithmetic = 0;
    int64_t shuffle = 0;
    int64_t shared = 0;
    int64_t product = 0;
    int64_t handoff = 0;
    int64_t loadMin = 0;
    int64_t loadMax = 0;
    int64_t blockStart = 0;
    int64_t launch = 0;
  } latencies;

  /// How long an asynchronous instruction keeps its role busy.
  struct IssueCycles {
    int64_t productInstruction = 0;
    int64_t copyInstruction = 0;
    int64_t synchronize = 0;
  } issueCycles;

  double getRate(Unit unit) const { return rates[static_cast<unsigned>(unit)]; }

  double getSeconds(double cycles) const {
    return cycles / (1e6 * static_cast<double>(clockMhz));
  }
  /// The usual cycles that pass in one cycle of products.
  double getThrottle() const {
    return productClockMhz ? static_cast<double>(clockMhz) /
                                 static_cast<double>(productClockMhz)
                           : 1;
  }
  /// FLOP for each cycle of one multiprocessor.
  double getRate(const ProductAtom &atom) const;

  /// Registers per thread when a block of `warpgroups` starts.
  int64_t getEntryRegisters(int64_t warpgroups) const;

  /// Registers per thread of each of `wide` roles, beside narrow ones or not.
  int64_t getWideRegisters(int64_t wide, bool besideNarrow) const;

  /// What `wide` roles leave to the narrow ones.
  int64_t getNarrowRegisters(int64_t wide) const;

  /// What is left to each of so many `blocks` on one multiprocessor.
  Machine getShare(int64_t blocks) const;

  static llvm::Expected<Machine> parse(llvm::StringRef text);

  /// Reads the file at `path`, or the target's built-in model if it is empty.
  static llvm::Expected<Machine> load(llvm::StringRef target,
                                      llvm::StringRef path);
};

} // namespace raddle

#endif // RADDLE_MACHINE_MACHINE_H
