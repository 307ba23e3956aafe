//===- Adjoint.h - The algebra of cotangents --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_GRADIENT_ADJOINT_H
#define RADDLE_GRADIENT_ADJOINT_H

#include "Formula/Formula.h"
#include "Product.h"

namespace raddle::gradient {

/// One contribution to the cotangent of a value: `linear` times `scale` where
/// `mask` holds, and exactly 0 elsewhere, whatever the factors are there.
///
/// The parts stay apart for as long as they can. That is what lets a divisor
/// leave a sum and cancel, and a mask reach the sums that it makes cheap.
struct Term {
  /// The one factor that comes from the results' cotangents.
  mlir::Value linear;
  /// Values of the formula.
  Product scale;
  Mask mask;
  /// The conditions that went into `linear`. Unless one of these masks holds,
  /// it may be an empty sum or the losing side's share, whose 0 must outweigh a
  /// NaN in `scale`.
  llvm::SmallVector<Mask, 0> absorbed;
  /// The `operands` type of the sum whose factors are being differentiated.
  mlir::TypeAttr operandType;
  /// Whether those factors have no written order.
  bool hasAnyOrder = false;
};

/// Adds terms, sums them over indices, and turns them into ops.
class AdjointBuilder {
public:
  AdjointBuilder(ScalarBuilder &b, alg::FreeIndices &free) : b(b), free(free) {}

  /// The value of `term` where its mask holds.
  mlir::Value build(const Term &term);
  /// The same, and 0 elsewhere.
  mlir::Value buildMasked(const Term &term);
  /// One term for the sum of several, with their common factors outside.
  Term add(llvm::ArrayRef<Term> terms);
  /// The sum of `term` over `indices`.
  Term sum(Term term, llvm::ArrayRef<mlir::Value> indices);

  /// Says that the formula's `sum` costs only a read, of `value`.
  void addKnownSum(alg::ReduceOp sum, mlir::Value value);
  /// Says that a result, which `read` gives, is `value` before it is rounded.
  void addKnownResult(mlir::Value value, mlir::Value read);

  ScalarBuilder &b;
  alg::FreeIndices &free;

private:
  struct Sum {
    Term term;
    llvm::SmallVector<mlir::Value> indices;
  };

  bool varies(mlir::Value value, llvm::ArrayRef<mlir::Value> indices);
  Product takeVarying(Product &product, llvm::ArrayRef<mlir::Value> indices);
  Mask getVarying(Mask mask, llvm::ArrayRef<mlir::Value> indices);
  /// The sum that `term.linear` is, with all of `term` inside it.
  std::optional<Sum> enterSum(const Term &term);
  void useResults(Product &scale) const;
  void guard(Term &term);
  bool isProduct(const Term &term);
  std::optional<Term> nestSums(const Term &term,
                               llvm::ArrayRef<mlir::Value> indices);
  Term makeSum(Term term, llvm::ArrayRef<mlir::Value> indices);
  std::optional<Term> exchangeSums(const Term &term,
                                   llvm::ArrayRef<mlir::Value> indices);

  /// What each sum that was made here is a sum of.
  llvm::DenseMap<mlir::Value, Sum> made;
  /// The formula's known sums. `linear` is the value of each.
  llvm::SmallVector<Sum, 0> knownSums;
  llvm::SmallVector<std::pair<Product, mlir::Value>> knownResults;
};

} // namespace raddle::gradient

#endif // RADDLE_GRADIENT_ADJOINT_H
