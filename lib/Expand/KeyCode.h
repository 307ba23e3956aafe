//===- KeyCode.h - Terms as keys that sort alike ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_EXPAND_KEYCODE_H
#define RADDLE_LIB_EXPAND_KEYCODE_H

#include "Expansion.h"

namespace raddle::fuse {

/// Turns terms into words without a sign, whose rising order is the wanted one.
class KeyCode {
public:
  KeyCode(mlir::Value term, bool descends);

  /// Only integers that span more than 32 bits take two.
  int64_t countWords() const { return isWide ? 2 : 1; }
  /// No word is larger.
  int64_t getLargest() const { return largest; }
  /// Word 0 is the least significant.
  mlir::Value encode(Expander &b, mlir::Value term, int64_t word = 0) const;
  /// The term that has one word. Zeros lose their sign, and NaNs their payload.
  mlir::Value decode(Expander &b, mlir::Value word) const;

private:
  bool isFloat, isWide = false, descends;
  /// The low bits that floats have in common, or the least integer.
  int64_t dropped = 0, least = 0;
  int64_t largest = UINT32_MAX;
};

} // namespace raddle::fuse

#endif // RADDLE_LIB_EXPAND_KEYCODE_H
