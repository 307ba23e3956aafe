//===- Separation.h - Splits g(x, r) into G(x) * H(r) -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_FUSE_SEPARATION_H
#define RADDLE_FUSE_SEPARATION_H

#include "Anchor.h"
#include "Formula/SumOfProducts.h"
#include "llvm/Support/Error.h"

namespace raddle::fuse {

inline constexpr llvm::StringLiteral kPendingMask =
    "its mask depends on another reduction";

/// A sum's term, rewritten so that a sweep can add it up before some *pending*
/// values, the results of other reductions, are known.
///
/// A pending factor that does not vary only scales the sum, and moves outside.
/// An exponential with a pending offset, and a factor that would leave its
/// range without its pending divisor, are weighed against an anchor instead.
class Separation {
public:
  /// Derives the separation, or says why there is none.
  static llvm::Expected<Separation> derive(ScalarBuilder &b, alg::ReduceOp op,
                                           alg::FreeIndices &free,
                                           Predicate isPending);
  /// Checks it against the term as written. What is not proved is not fused.
  llvm::Error prove(ScalarBuilder &b, mlir::Value written) const;

  /// A part of the term that is taken relative to an anchor.
  struct Anchored {
    std::shared_ptr<Anchor> anchor;
    Place side;
    /// The factor that it replaces, or null for all of its side.
    mlir::Value factor;
    /// For an exponential: the ops from its exponent down to the anchor's x.
    llvm::SmallVector<mlir::OpOperand *> path;
    /// Where this holds, x is the negative of the end of the path. May be null.
    mlir::Value flipped;
    /// Where the anchor follows more terms than the sum keeps: their mask.
    std::optional<Mask> widerMask;
  };

  /// What stands for one of `anchored`: its weight, and where it ends up.
  struct Outcome {
    mlir::Value weight, extreme;
    Anchor::Position position;
  };

  /// The parts of the term, by `Place`. Null stands for 1.
  std::array<mlir::Value, 3> assemble(ScalarBuilder &b,
                                      llvm::ArrayRef<Outcome> outcomes) const;
  /// How many factors of the term take the weight of `part`.
  unsigned countUses(const Anchored &part) const;
  /// Whether `side` is 0 for a removed term without a select of its own.
  bool masksItself(Place side) const;

  SumOfProducts sum;
  llvm::SmallVector<Anchored, 1> anchored;
  /// Whether a pending factor was moved outside.
  bool defers = false;

private:
  Separation(alg::ReduceOp op, alg::FreeIndices &free) : sum(op, free) {}

  const Anchored *find(const Factor &factor) const;
  llvm::Error anchorExponential(ScalarBuilder &b, const Factor &factor,
                                Predicate varies, Predicate isPending);
  llvm::Error anchorMagnitudes(ScalarBuilder &b,
                               std::array<bool, 2> hasLostScale);

  /// Conditions of selects that make an exponential 0 where they do not hold.
  llvm::SmallVector<mlir::Value> assumed;
};

} // namespace raddle::fuse

#endif // RADDLE_FUSE_SEPARATION_H
