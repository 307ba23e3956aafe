//===- Stages.h - The kernels of a formula, before outlining ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Until `alg-outline-stages`, all kernels of an operator live in its function.
// An `alg.tensor` that is read is then stored, and the tensors with one
// `alg.stage` number are written by one kernel.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_FORMULA_STAGES_H
#define RADDLE_FORMULA_STAGES_H

#include "Formula.h"

namespace raddle::fuse {

/// The most axes that the runtime can pass.
inline constexpr size_t kMostAxes = 8;
/// The most positions of an index that one tile spans.
inline constexpr int64_t kLongestTile = 256;

using Stage = llvm::SmallVector<alg::TensorOp, 2>;

int64_t getStageNumber(alg::TensorOp tensor);
void setStageNumber(alg::TensorOp tensor, int64_t number);
/// A number that no stage of `func` has.
int64_t getNewStageNumber(mlir::func::FuncOp func);

/// The function's tensors, stage by stage.
llvm::SmallVector<Stage> getStages(mlir::func::FuncOp func);

/// All that a stage's tensors are computed from in that stage.
llvm::SetVector<mlir::Value> findStageInputs(const Stage &stage);
/// The axes of all of its tensors.
alg::IndexSet getAxes(const Stage &stage);

/// The type of `value`, or a byte that is known to hold it.
mlir::Type getStoredType(mlir::Value value);

mlir::RankedTensorType getTensorType(llvm::ArrayRef<mlir::Attribute> shape,
                                     mlir::Type element);

/// What is left of `value` once it is stored as `element` and read back.
mlir::Value truncate(ScalarBuilder &b, mlir::Value value, mlir::Type element);

/// A tensor that holds `value` in that type.
alg::TensorOp makeTensor(ScalarBuilder &b, mlir::Value value,
                         mlir::ValueRange axes);

/// The same, in stage `number`.
alg::TensorOp store(ScalarBuilder &b, mlir::Value value, mlir::ValueRange axes,
                    int64_t number);
/// Whether `store` can make a tensor with these axes.
bool canStore(mlir::ValueRange axes);

/// `indices` in the order that a tensor of `func` has them, and then the
/// others. If no tensor has them all, a read that does gives the order.
llvm::SmallVector<mlir::Value> orderAxes(mlir::func::FuncOp func,
                                         llvm::ArrayRef<mlir::Value> indices);

/// The size expressions of an argument or a computed tensor, or null.
mlir::ArrayAttr getShape(mlir::Value tensor);

/// The attributes of a function's argument that hold wherever it is passed on.
mlir::DictionaryAttr describeArgument(mlir::BlockArgument argument);

/// Whether `read` only gives other names to the axes of a computed tensor.
bool isRenaming(alg::ReadOp read);

/// Makes a tensor of f64, which the runtime lacks, hold the bits.
void storeAsBits(alg::TensorOp tensor);

/// Whether `tensor` is read, and only to be copied into results.
bool isOnlyCopied(alg::TensorOp tensor);

/// What a read of a computed tensor gives, computed again in place.
mlir::Value inlineRead(alg::ReadOp read, alg::FreeIndices &free,
                       SpareIndices *spares = nullptr);

} // namespace raddle::fuse

#endif // RADDLE_FORMULA_STAGES_H
