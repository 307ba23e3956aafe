//===- Setting.h - A compile's machine and sizes ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_FORMULA_SETTING_H
#define RADDLE_LIB_FORMULA_SETTING_H

#include "Alg/Typical.h"
#include "Formula.h"
#include "raddle/Machine/Machine.h"

namespace raddle::fuse {

struct Setting {
  /// The typical size of an index, and at least 1.
  double getSize(mlir::Value index) const;
  /// The typical number of elements of a value with these indices.
  double count(mlir::ValueRange indices) const;
  /// The typical number of elements of a shape. A scalar's is null.
  double countElements(mlir::ArrayAttr shape) const;

  /// The typical bytes of a tensor, or of so many `elements` if those are
  /// fewer.
  double countBytes(mlir::Value tensor, double elements = HUGE_VAL) const;

  Machine machine;
  alg::Typical typical;
};

/// Fails, with an error, on a bad option.
mlir::FailureOr<Setting> loadSetting(mlir::MLIRContext *context,
                                     llvm::StringRef target,
                                     llvm::StringRef machineFile,
                                     llvm::ArrayRef<std::string> typical);

/// Calls `visit` on each function that is still to be fused, with the setting
/// of a pass's options. Fails, with an error, on a bad option or function.
mlir::LogicalResult forEachFormula(
    mlir::ModuleOp module, llvm::StringRef target, llvm::StringRef machineFile,
    llvm::ArrayRef<std::string> typical,
    llvm::function_ref<void(mlir::func::FuncOp, const Setting &)> visit);

} // namespace raddle::fuse

#endif // RADDLE_LIB_FORMULA_SETTING_H
