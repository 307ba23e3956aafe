//===- Lexer.cpp - PTX text as tokens -------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "PTX/Lexer.h"

#include <algorithm>

using namespace raddle::sim;
using namespace raddle::sim::ptx;

static bool isDigit(char c) { return c >= '0' && c <= '9'; }

static bool startsName(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' ||
         c == '$' || c == '%';
}

bool Token::isNumber() const { return !text.empty() && isDigit(text[0]); }
bool Token::isName() const { return !text.empty() && startsName(text[0]); }

static size_t measureToken(std::string_view text) {
  if (text.empty())
    return 0;
  if (text[0] == '"')
    return std::min(text.find_first_of("\"\n", 1), text.size() - 1) + 1;
  if (!startsName(text[0]) && !isDigit(text[0]) && text[0] != '.')
    return 1;
  size_t size = 1;
  while (size < text.size()) {
    char c = text[size];
    if (startsName(c) || isDigit(c) || (c == '.' && text[0] != '.'))
      ++size;
    else if (text.substr(size).starts_with("::"))
      size += 2;
    else
      break;
  }
  return size;
}

void Lexer::skipBlanks() {
  while (!rest.empty()) {
    size_t size = 1;
    if (rest.starts_with("//"))
      size = std::min(rest.find('\n'), rest.size());
    else if (rest.starts_with("/*"))
      size = std::min(rest.find("*/", 2), rest.size() - 2) + 2;
    else if (static_cast<unsigned char>(rest[0]) > ' ')
      return;
    line += std::ranges::count(rest.substr(0, size), '\n');
    rest.remove_prefix(size);
  }
}

Token Lexer::next() {
  Token taken = current;
  skipBlanks();
  current = {rest.substr(0, measureToken(rest)), line};
  rest.remove_prefix(current.text.size());
  return taken;
}

bool Lexer::take(std::string_view text) {
  if (current.text != text)
    return false;
  next();
  return true;
}

void Lexer::failExpected(std::string_view what) const {
  fail(FaultKind::Unsupported, "expected ", what, " but found ",
       current.text.empty() ? "the end" : concat("`", current.text, "`"));
}

void Lexer::expect(std::string_view text) {
  if (!take(text))
    failExpected(concat("`", text, "`"));
}

std::string_view Lexer::expectName() {
  if (!current.isName())
    failExpected("a name");
  return next().text;
}

uint32_t Lexer::expectCount() {
  if (!current.isNumber() || parseBits(current.text) > 1 << 24)
    failExpected("a number up to 2^24");
  return parseBits(next().text);
}

void Lexer::skipLine() {
  for (uint32_t first = current.line;
       !current.text.empty() && current.line == first;)
    next();
}

void Lexer::skipItem() {
  for (int depth = 0; !current.text.empty();) {
    std::string_view text = next().text;
    depth += (text == "{") - (text == "}");
    if (depth == 0 && (text == ";" || text == "}"))
      return;
  }
  failExpected("`;` or `}`");
}

uint64_t raddle::sim::ptx::parseBits(std::string_view literal) {
  std::string_view digits = literal;
  int base = 10;
  if (digits.ends_with('U'))
    digits.remove_suffix(1);
  if (digits.size() > 1 && digits[0] == '0') {
    base = isDigit(digits[1]) ? 8 : 16;
    if (digits[1] == 'b' || digits[1] == 'B')
      base = 2;
    digits.remove_prefix(base == 8 ? 1 : 2);
  }
  uint64_t value = 0;
  const char *begin = digits.data(), *end = begin + digits.size();
  auto [stop, error] = std::from_chars(begin, end, value, base);
  if (error != std::errc() || stop != end)
    fail(FaultKind::Unsupported, "cannot read the number `", literal, "`");
  return value;
}
