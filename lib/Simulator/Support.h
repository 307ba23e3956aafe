//===- Support.h - Messages and bit helpers ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_SIMULATOR_SUPPORT_H
#define RADDLE_LIB_SIMULATOR_SUPPORT_H

#include "raddle/Simulator/Simulator.h"

#include <charconv>
#include <concepts>

namespace raddle::sim {

struct Hex {
  uint64_t value;
};

inline void append(std::string &text, std::string_view part) { text += part; }
inline void append(std::string &text, std::integral auto part) {
  text += std::to_string(part);
}
inline void append(std::string &text, Hex part) {
  char digits[16];
  char *end = std::to_chars(digits, digits + 16, part.value, 16).ptr;
  text.append("0x").append(digits, end);
}

template <typename... Parts>
std::string concat(const Parts &...parts) {
  std::string text;
  (append(text, parts), ...);
  return text;
}

template <typename... Parts>
[[noreturn, gnu::cold]] void fail(FaultKind kind, const Parts &...parts) {
  throw Fault(kind, concat(parts...));
}

constexpr uint64_t lowBits(uint64_t count) {
  return count >= 64 ? ~uint64_t(0) : (uint64_t(1) << count) - 1;
}

/// `bits` is between 1 and 64.
constexpr int64_t signExtend(uint64_t value, unsigned bits) {
  return int64_t(value << (64 - bits)) >> (64 - bits);
}

constexpr uint64_t alignUp(uint64_t value, uint64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

inline void checkAligned(uint64_t address, uint64_t alignment,
                         std::string_view what) {
  if (address % alignment)
    fail(FaultKind::Misaligned, what, " ", Hex{address},
         " is not a multiple of ", alignment);
}

} // namespace raddle::sim

#endif // RADDLE_LIB_SIMULATOR_SUPPORT_H
