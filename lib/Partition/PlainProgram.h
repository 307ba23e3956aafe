//===- PlainProgram.h - A program with nothing fused ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// In the plain program each tensor is one kernel, and reads only arguments and
// other tensors. It holds at most one reduction, with the arithmetic around it
// that nothing else needs. Its size is that of the program as written.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_PARTITION_PLAINPROGRAM_H
#define RADDLE_PARTITION_PLAINPROGRAM_H

#include "Formula/Setting.h"

namespace raddle::fuse {

/// The plain program of `func`, with the same signature. Null if some reduction
/// has indices that no tensor can have.
mlir::OwningOpRef<mlir::func::FuncOp> makePlainProgram(mlir::func::FuncOp func);

/// Gives each computed factor of a matrix product a tensor, which may be stored
/// in the type that the product would round it to.
void storeFactors(mlir::func::FuncOp plain);

/// Adds a dense copy in 16 bits of each factor that is gathered row by row or
/// widened from fp8, and is used often.
void copyFactors(mlir::func::FuncOp plain, const Setting &setting);

/// Gives the factors of a product over only short indices copies in which
/// several of those are one.
void unfoldWindows(mlir::func::FuncOp plain, const Setting &setting);

/// Orders the axes of each computed tensor to suit the reductions that read it.
/// A tensor that cannot suit them all, as an argument may not, gets a
/// transposed or padded copy.
void chooseLayouts(mlir::func::FuncOp plain, const Setting &setting);

/// Gives a reduction over several indices that has few results a tensor of
/// partial ones.
void storePartials(mlir::func::FuncOp plain, const Setting &setting);

/// Evaluates the tensors of integers that typical data decides, so that the
/// masks which read them can be costed too.
void deriveTypicalData(mlir::func::FuncOp plain, const Setting &setting);

/// A tensor of `value` in a plain program. Its `axes` are put in the order that
/// the value's reads have them, unless they `areOrdered`.
alg::TensorOp addTensor(ScalarBuilder &b, mlir::Value value,
                        llvm::SmallVector<mlir::Value> axes, bool areOrdered);

/// A tensor over `axes` of the elements of another: at `subscripts`, or else at
/// the axes themselves.
alg::TensorOp addCopy(ScalarBuilder &b, mlir::Value tensor,
                      mlir::ValueRange axes, mlir::ValueRange subscripts = {});

/// The reduction that a tensor of a plain program holds, or null.
alg::ReduceOp findReduction(alg::TensorOp tensor);

bool isResult(mlir::Value tensor);

/// Gives a declaration a body that only returns, and returns that op.
mlir::Operation *addBody(mlir::func::FuncOp func);

} // namespace raddle::fuse

#endif // RADDLE_PARTITION_PLAINPROGRAM_H
