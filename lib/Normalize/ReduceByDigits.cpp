//===- ReduceByDigits.cpp - Reductions under // and % ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Leaves out the work that quotients and remainders of indices repeat or
// remove:
//
// - A reduction that needs only i // G becomes a tensor over the groups.
// - One that keeps the terms at which o + k is a multiple of G, as a strided
//   transposed convolution does, steps through k by G. The remainder of o says
//   where it starts.
//
// Only removed terms go, so numerics do not change.
//
//===----------------------------------------------------------------------===//

#include "Formula/Affine.h"
#include "Formula/Digits.h"
#include "Formula/Mask.h"
#include "Formula/Stages.h"
#include "raddle/Normalize/Passes.h"

using namespace mlir;

namespace raddle::fuse {
#define GEN_PASS_DEF_REDUCEBYDIGITS
#include "raddle/Normalize/Passes.h.inc"

namespace {
/// The condition that `sum` is a multiple of `modulus`.
struct Congruence {
  static std::optional<Congruence> match(Value condition) {
    auto equal = condition.getDefiningOp<arith::CmpIOp>();
    if (!equal || equal.getPredicate() != arith::CmpIPredicate::eq ||
        !equal.getLhs().getType().isInteger(64))
      return std::nullopt;
    Affine difference = Affine(equal.getLhs()).add(Affine(equal.getRhs()), -1);
    for (auto [atom, factor] : difference.terms) {
      auto quotient = atom.getDefiningOp<arith::FloorDivSIOp>();
      int64_t modulus = std::abs(factor);
      if (!quotient || getSmallConstant(quotient.getRhs()) != modulus)
        continue;
      // The difference is the remainder of `sum`, less a constant.
      Affine sum(quotient.getLhs());
      Affine rest = Affine().add(difference, factor < 0 ? 1 : -1).add(sum, -1);
      if (rest.terms.size() > 1 || rest.getFactor(atom) != -modulus ||
          rest.constant > 0 || rest.constant <= -modulus || !sum.getRange())
        continue;
      sum.constant += rest.constant;
      return Congruence{sum, modulus};
    }
    return std::nullopt;
  }

  Affine sum;
  int64_t modulus;
};

/// A reduction, on its way to one with no congruence in its mask.
class StridedReduction {
public:
  StridedReduction(alg::ReduceOp op, alg::FreeIndices &free)
      : op(op), free(free), b(op), indices(op.getIndices()), mask(op.getMask()),
        term(op.getKind() == alg::ReduceKind::Sum
                 ? mask.liftFromFactors(b, op.getValue())
                 : op.getValue()) {}

  /// Null if there is no congruence to solve.
  Value run() {
    bool isSolved = false;
    while (llvm::any_of(Mask(mask), [&](Value part) { return solve(part); }))
      isSolved = true;
    if (!isSolved)
      return {};
    return alg::ReduceOp::create(b, op.getKind(), term, indices, mask.build(b),
                                 op.getOperandTypeAttr());
  }

private:
  void replace(Value index, Value position) {
    auto apply = [&](Value x) {
      return substitute(b, free, x, {{index, position}});
    };
    term = apply(term);
    for (Value part : mask.takeVector())
      mask.add(apply(part));
  }

  bool solve(Value condition) {
    std::optional<Congruence> found = Congruence::match(condition);
    if (!found)
      return false;
    auto &[sum, modulus] = *found;
    Value *summed = llvm::find_if(indices, [&](Value index) {
      return std::abs(sum.getFactor(index)) == 1;
    });
    if (summed == indices.end())
      return false;
    Value index = *summed;
    // The index starts at the remainder of `first`.
    Affine first = Affine().add(sum, -sum.getFactor(index));
    first.terms.erase(index);
    first.terms.remove_if(
        [&](auto term) { return term.second % modulus == 0; });
    alg::IndexSet outer = free.get(op);
    if (!llvm::all_of(first.terms,
                      [&](auto term) { return outer.contains(term.first); }))
      return false;
    mask.remove(condition);

    Value start = b.remainder(first.build(b), modulus);
    Digits steps(index, modulus);
    *summed = steps.group;
    replace(index, b.plus(b.times(steps.group, modulus), start));
    if (!steps.isExact) {
      Value length = b.make<arith::SubIOp>(getSize(b, index), start);
      mask.add(
          b.less(steps.group,
                 b.quotient(b.plus(length, b.integer(modulus - 1)), modulus)));
    }
    return true;
  }

  alg::ReduceOp op;
  alg::FreeIndices &free;
  ScalarBuilder b;
  SmallVector<Value> indices;
  Mask mask;
  Value term;
};
} // namespace

/// Null unless `op` needs only the quotient of some index.
static Value reduceByGroups(alg::ReduceOp op, alg::FreeIndices &free) {
  ScalarBuilder b(op);
  alg::IndexSet indices = free.get(op);
  auto [value, groups] = findGroups(b, free, op);
  if (groups.empty())
    return {};
  alg::ReadOp read = readByDigits(
      b, free, value,
      orderAxes(op->getParentOfType<func::FuncOp>(), indices.getArrayRef()),
      groups);
  return read ? read.getResult() : Value();
}

namespace {
struct ReduceByDigits : impl::ReduceByDigitsBase<ReduceByDigits> {
  void runOnOperation() override {
    func::FuncOp func = getOperation();
    if (!needsFusion(func) || func.getOps<arith::FloorDivSIOp>().empty())
      return;
    alg::FreeIndices free;
    for (alg::ReduceOp op : collect<alg::ReduceOp>(func)) {
      Value cheaper = op.isArg() ? nullptr : StridedReduction(op, free).run();
      if (!cheaper)
        cheaper = reduceByGroups(op, free);
      if (cheaper)
        op.replaceAllUsesWith(cheaper);
    }
    eraseDeadOps(func);
  }
};
} // namespace
} // namespace raddle::fuse
