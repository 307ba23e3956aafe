//===- Products.h - Matrix products -----------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_TILE_BUILD_PRODUCTS_H
#define RADDLE_LIB_TILE_BUILD_PRODUCTS_H

#include "Loads.h"

namespace raddle::tile {

struct Factors {
  mlir::Value lhs, rhs, column;
  /// A condition that was on `rhs`, and goes on `lhs` instead.
  mlir::Value movedMask;
  bool lhsUnsigned = false, rhsUnsigned = false;
  /// What is multiplied, and how. Bytes may have to be widened.
  mlir::Type element;
  const ProductAtom *atom = nullptr;
};

struct Factor {
  mlir::Value tile;
  bool transposed = false;
};

class Products : Part {
public:
  using Part::Part;

  std::optional<Factors> matchFactors(alg::ContractOp contract, Scope &scope);
  mlir::Value multiply(alg::ContractOp contract, Factors factors, Scope &scope,
                       mlir::Value accumulator);
  mlir::Value multiplyAndAdd(mlir::arith::AddFOp add, Scope &scope);

private:
  bool mayOverhang(alg::ContractOp contract, mlir::Value factor, Scope &scope);
  std::optional<Boxes> findRhsBoxes(alg::ContractOp contract,
                                    const Factors &factors, Scope &scope);
  bool keepsWholeBlocks(alg::ContractOp contract, Scope &scope);
  bool canTranspose(mlir::Value factor, Scope &scope);
  void chooseAtom(alg::ContractOp contract, Factors &factors, Scope &scope);
  Factor lowerLhs(alg::ContractOp contract, const Factors &factors,
                  Scope &scope);
  mlir::Value lowerAsFactor(alg::ContractOp contract, const Factors &factors,
                            Scope &scope);
  Factor lowerRhs(alg::ContractOp contract, const Factors &factors,
                  mlir::Value lhs, Scope &scope);
  Factor takeRhsFrom(Scope &frame, alg::ContractOp contract,
                     const Factors &factors);
  Factor stageRhs(alg::ContractOp contract, const Factors &factors,
                  Scope &scope);
  mlir::Value scaleAndAdd(mlir::Value total, mlir::Value term, Scope &scope);
};

} // namespace raddle::tile

#endif // RADDLE_LIB_TILE_BUILD_PRODUCTS_H
