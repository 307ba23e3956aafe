//===- Attributes.h - What a compile leaves for its artifact ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_PACKAGE_ATTRIBUTES_H
#define RADDLE_PACKAGE_ATTRIBUTES_H

#include "llvm/ADT/StringRef.h"

namespace raddle {

/// On a function or a kernel: its part of the report.
inline constexpr llvm::StringLiteral kReportAttr = "raddle.report";
/// On an operator: the conditions on its sizes that a call must meet.
inline constexpr llvm::StringLiteral kRequiresAttr = "raddle.requires";
/// On an operator: the bytes of the constants that are its last arguments.
inline constexpr llvm::StringLiteral kConstantsAttr = "raddle.constants";
/// On an operator with one result: Python returns that in a tuple.
inline constexpr llvm::StringLiteral kTupleAttr = "raddle.tuple";
/// On an operator: its stages and its workspace.
inline constexpr llvm::StringLiteral kPlanAttr = "raddle.plan";
/// On an argument of an operator: the function that can align a view of it.
inline constexpr llvm::StringLiteral kCopiedByAttr = "raddle.copied_by";
/// On such a function, which is no operator of its own.
inline constexpr llvm::StringLiteral kCopierAttr = "raddle.copier";
/// On a stage: its alternative kernels, the best first.
inline constexpr llvm::StringLiteral kKernelsAttr = "raddle.kernels";
/// On a kernel: its grid, its parameters and what it requires.
inline constexpr llvm::StringLiteral kLaunchAttr = "raddle.launch";

} // namespace raddle

#endif // RADDLE_PACKAGE_ATTRIBUTES_H
