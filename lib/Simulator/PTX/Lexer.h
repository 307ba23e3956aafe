//===- Lexer.h - PTX text as tokens -----------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_SIMULATOR_PTX_LEXER_H
#define RADDLE_LIB_SIMULATOR_PTX_LEXER_H

#include "Support.h"

namespace raddle::sim::ptx {

struct Token {
  /// Empty at the end of the input.
  std::string_view text;
  uint32_t line;

  bool isNumber() const;
  bool isName() const;
  bool isDirective() const { return text.starts_with('.'); }
};

/// An opcode with its modifiers is one token, and so is `%tid.x`.
class Lexer {
public:
  explicit Lexer(std::string_view source) : rest(source) { next(); }

  const Token &peek() const { return current; }
  Token next();
  bool take(std::string_view text);
  void expect(std::string_view text);
  std::string_view expectName();
  uint32_t expectCount();
  void skipLine();
  /// Skips to the end of the next `;` or pair of braces.
  void skipItem();

  [[noreturn]] void failExpected(std::string_view what) const;

private:
  void skipBlanks();

  std::string_view rest;
  uint32_t line = 1;
  Token current;
};

/// The value of an integer literal, or the bits of a 0f or 0d one.
uint64_t parseBits(std::string_view literal);

} // namespace raddle::sim::ptx

#endif // RADDLE_LIB_SIMULATOR_PTX_LEXER_H
