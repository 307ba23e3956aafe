//===- Error.h - How the runtime fails --------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_RUNTIME_ERROR_H
#define RADDLE_RUNTIME_ERROR_H

#include "raddle/Runtime.h"

#include <sstream>
#include <stdexcept>
#include <string>

namespace raddle::runtime {

template <typename... Parts>
std::string concat(const Parts &...parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

/// The C API turns this into its status and the last error.
class Error : public std::runtime_error {
public:
  template <typename... Parts>
  explicit Error(RaddleStatus status, const Parts &...message)
      : std::runtime_error(concat(message...)), status(status) {}

  RaddleStatus status;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_ERROR_H
