//===- ProgramBuilder.h - Builds formulas of several tensors ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_FORMULA_PROGRAMBUILDER_H
#define RADDLE_LIB_FORMULA_PROGRAMBUILDER_H

#include "Formula.h"

namespace raddle::fuse {

using Replacements = llvm::SmallDenseMap<mlir::Value, mlir::Value>;

/// Builds indices, tensors and updates beside scalars.
class ProgramBuilder : public ScalarBuilder {
public:
  using ScalarBuilder::ScalarBuilder;

  Value index(const llvm::Twine &name, mlir::Attribute size);
  Value index(const llvm::Twine &name, int64_t size) {
    return index(name, getI64IntegerAttr(size));
  }
  /// One for each axis.
  llvm::SmallVector<Value> indices(llvm::ArrayRef<mlir::Attribute> shape);
  Value size(mlir::Attribute expr) { return make<alg::SizeOp>(expr); }
  /// A null condition counts as true.
  Value both(Value p, Value q);
  /// Whether `0 <= position < length`.
  Value isInside(Value position, mlir::Attribute length);
  /// Over no indices, it is the term where that is kept.
  Value reduce(alg::ReduceKind kind, Value term, mlir::ValueRange over,
               Value mask = {});

  Value read(Value tensor, mlir::ValueRange subscripts);
  /// Without an `element` type, it takes the least that holds the value.
  Value tensor(Value value, mlir::ValueRange axes, mlir::Type element = {});
  /// `value`, as a read of a tensor of it.
  Value keep(Value value, mlir::ValueRange axes) {
    return read(tensor(value, axes), axes);
  }
  Value empty(llvm::ArrayRef<mlir::Attribute> shape, mlir::Type element);
  Value filled(llvm::ArrayRef<mlir::Attribute> shape, Value value) {
    return tensor(value, indices(shape), value.getType());
  }
  /// An update that sets no element twice.
  Value scatter(Value value, Value base, mlir::ValueRange subscripts,
                mlir::ValueRange over, Value mask = {});

  /// An element as the f32 or i64 that it is computed in.
  Value widen(Value element);
  /// The way back, as a read of such an `element` would give it.
  Value convert(Value wide, mlir::Type element);
};

/// Several indices as the digits of one number. The last runs fastest.
struct Flattened {
  Flattened(ProgramBuilder &b, mlir::ValueRange indices);

  mlir::Value getNumber(ProgramBuilder &b) const;
  /// Each index at that `number`. At -1, the first is negative.
  Replacements getDigits(ProgramBuilder &b, mlir::Value number) const;

  llvm::SmallVector<mlir::Value> indices;
  mlir::Attribute size;
};

} // namespace raddle::fuse

#endif // RADDLE_LIB_FORMULA_PROGRAMBUILDER_H
