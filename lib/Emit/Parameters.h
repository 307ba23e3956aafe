//===- Parameters.h - A kernel's parameters, as they are needed -*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_EMIT_PARAMETERS_H
#define RADDLE_EMIT_PARAMETERS_H

#include "Tile/TileOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace raddle::emit {

/// Adds each parameter to the kernel on first use, with its recipe for the
/// launch plan.
class Parameters {
public:
  explicit Parameters(mlir::LLVM::LLVMFuncOp kernel)
      : kernel(kernel), builder(kernel) {}

  /// For boxes of `height` rows and one slab of `type`. An `optional` map does
  /// not keep the kernel from launching.
  mlir::Value getTensorMap(int64_t tensor, tile::SharedType type,
                           int64_t height, size_t rank, int64_t rowAxis,
                           int64_t rowStep, bool optional = false);
  mlir::Value getPointer(int64_t tensor);
  mlir::Value getHostValue(mlir::Attribute expr);
  mlir::Value getScalar(int64_t argument, mlir::Type type);

  /// Those so far that are not optional.
  llvm::SmallVector<mlir::Value> getTensorMaps();

  /// Completes the kernel's signature, and returns the recipes in order.
  mlir::ArrayAttr finish();

private:
  mlir::Value get(llvm::StringRef kind, mlir::NamedAttrList recipe,
                  mlir::Type type);

  mlir::LLVM::LLVMFuncOp kernel;
  mlir::Builder builder;
  llvm::MapVector<mlir::Attribute, mlir::Value> known;
};

} // namespace raddle::emit

#endif // RADDLE_EMIT_PARAMETERS_H
