//===- Formula.h - What the Fuse passes share -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_FORMULA_FORMULA_H
#define RADDLE_FORMULA_FORMULA_H

#include "Alg/AlgOps.h"
#include "Alg/FreeIndices.h"
#include "ScalarBuilder.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace raddle::fuse {

using Predicate = llvm::function_ref<bool(mlir::Value)>;

/// Whether there is anything to fuse: a body that Fuse has not made.
bool needsFusion(mlir::func::FuncOp func);

/// Whether it also has its shapes, and has settled no stages or products
/// itself.
bool isAsWritten(mlir::func::FuncOp func);

/// Calls `rewrite` on a function that needs fusion. Fails, with an error,
/// unless the earlier passes have done their part: only arguments and stored
/// tensors are read, and each reduction folds values along one index.
mlir::LogicalResult
rewriteFormula(mlir::func::FuncOp func,
               llvm::function_ref<void(mlir::func::FuncOp)> rewrite);

/// Whether `op` calls a stage that was made from a scan. It then has the
/// attributes of that stage's results.
bool callsSteps(mlir::Operation *op);

/// Folds constants and erases dead ops.
void eraseDeadOps(mlir::func::FuncOp func);

/// Also merges equal expressions.
void cleanUp(mlir::func::FuncOp func);

/// Applies `simplifyInteger` throughout.
void simplifyIntegers(mlir::func::FuncOp func);

/// The function's ops as they are now, to loop over while adding more.
template <typename Op>
llvm::SmallVector<Op> collect(mlir::func::FuncOp func) {
  return llvm::to_vector(func.getOps<Op>());
}

/// `values`, and all that they are computed from in their own stage.
llvm::SetVector<mlir::Value> findInputs(mlir::ValueRange values);

/// Whether `value` is 0 beyond the end of `index`, since its reads are.
bool vanishesOutOfRange(mlir::Value value, mlir::Value index);

/// False for null.
bool isSumOfFloats(mlir::Operation *op);

std::optional<float> getReal(mlir::Value value);
bool isZero(mlir::Value value);

/// The operands that make the result of `op` 0 by being 0. It may be null.
mlir::ValueRange getFactors(mlir::Operation *op);
/// Whether `op` selects between a value and 0. As a factor, that removes terms
/// from a sum.
bool isMasking(mlir::Operation *op);
bool hasMaskedFactor(mlir::Value value);

/// Finds a scaling by a finite constant other than 0, a negation included.
/// Returns what is scaled, and whether its sign flips.
std::optional<std::pair<mlir::Value, bool>> matchScaling(mlir::Value value);

/// For a bound index, the others that it has been renamed to.
using SpareIndices =
    llvm::DenseMap<mlir::Value, llvm::SmallVector<mlir::Value, 2>>;

/// `value` with each index in `replacements` replaced wherever it is free.
/// Calls with the same `spares` rename bound indices alike, so equal reductions
/// stay one value.
mlir::Value
substitute(ScalarBuilder &b, alg::FreeIndices &free, mlir::Value value,
           const llvm::SmallDenseMap<mlir::Value, mlir::Value> &replacements,
           SpareIndices *spares = nullptr);

/// `value`, with each key of `replacements` that it is computed from replaced.
/// Reductions are not entered.
mlir::Value replace(ScalarBuilder &b, mlir::Value value,
                    llvm::SmallDenseMap<mlir::Value, mlir::Value> replacements);

mlir::Attribute getSizeExpr(mlir::Value index);
mlir::Value getSize(ScalarBuilder &b, mlir::Value index);
llvm::StringRef getName(mlir::Value index);

/// The result of a reduction with no terms.
mlir::Value getIdentity(ScalarBuilder &b, alg::ReduceKind kind,
                        mlir::Type type);

/// The result of one with two.
mlir::Value combine(ScalarBuilder &b, alg::ReduceKind kind, mlir::Value x,
                    mlir::Value y);

alg::ReduceKind getOpposite(alg::ReduceKind extreme);

/// The indices that the blocks of some stage divide among them.
alg::IndexSet findAxes(mlir::func::FuncOp func);

/// The indices that no sweep cuts into blocks: the results' axes, those
/// reduced inside the term of another reduction, and those that are as written.
alg::IndexSet findWholeIndices(mlir::func::FuncOp func, alg::FreeIndices &free);

/// "file:line", or "an unknown line".
std::string describeLine(mlir::Location loc);

/// Extends the `fusion` list of the function's report, which it may create.
void addToReport(mlir::func::FuncOp func,
                 llvm::ArrayRef<mlir::Attribute> entries);

/// Adds an entry to the report. `more` has its other fields.
void report(mlir::func::FuncOp func, mlir::Location loc,
            const llvm::Twine &subject, llvm::StringRef outcome,
            const llvm::Twine &detail, mlir::NamedAttrList more = {});
/// Adds an entry on `op` to the report.
void report(mlir::Operation *op, llvm::StringRef outcome,
            const llvm::Twine &detail);

} // namespace raddle::fuse

#endif // RADDLE_FORMULA_FORMULA_H
