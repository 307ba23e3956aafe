//===- CApi.cpp - The runtime's C entry points ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "raddle/Runtime.h"
