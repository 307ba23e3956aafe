//===- Growth.cpp - Integers that repeat, or rise evenly ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Growth.h"

using namespace mlir;

namespace raddle::fuse {
namespace {

using Growth = std::optional<int64_t>;

struct GrowthFinder {
  Growth get(Value value) {
    if (value == variable)
      return step;
    if (auto found = known.find(value); found != known.end())
      return found->second;
    Growth growth = compute(value);
    return known[value] =
               growth && llvm::isInt<32>(*growth) ? growth : Growth();
  }

  Growth get(const Affine &sum) {
    int64_t total = 0;
    for (auto [atom, factor] : sum.terms) {
      Growth own = get(atom);
      if (!own || !llvm::isInt<24>(factor))
        return std::nullopt;
      total += *own * factor;
    }
    return total;
  }

  Growth compute(Value value) {
    Operation *op = value.getDefiningOp();
    if (!op || isa<TensorType>(value.getType()))
      return 0;
    if (value.getType().isInteger(64))
      if (Affine sum(value); !sum.terms.contains(value))
        return get(sum);
    if (llvm::all_of(op->getOperands(), [&](Value x) { return get(x) == 0; }))
      return 0;
    if (auto compare = dyn_cast<arith::CmpIOp>(op);
        compare && compare.getPredicate() <= arith::CmpIPredicate::ne &&
        get(compare.getLhs()) && get(compare.getLhs()) == get(compare.getRhs()))
      return 0;
    if (op->getNumOperands() != 2 || !value.getType().isInteger(64))
      return std::nullopt;
    Growth left = get(op->getOperand(0));
    int64_t right = getSmallConstant(op->getOperand(1)).value_or(-1);
    if (!left || right < 0)
      return std::nullopt;
    auto ifMultiple = [&](int64_t unit, int64_t growth) {
      return *left % unit == 0 ? Growth(growth) : std::nullopt;
    };
    // It changes no bit under this.
    auto above = static_cast<int64_t>(llvm::NextPowerOf2(right));
    if (isa<arith::AndIOp>(op))
      return ifMultiple(above, 0);
    if (isa<arith::XOrIOp, arith::OrIOp>(op))
      return ifMultiple(above, *left);
    if (isa<arith::FloorDivSIOp>(op) && right > 0)
      return ifMultiple(right, *left / right);
    if (isa<arith::ShRSIOp>(op) && right < 32)
      return ifMultiple(int64_t{1} << right, *left >> right);
    if (isa<arith::ShLIOp>(op) && right < 32)
      return *left * (int64_t{1} << right);
    return std::nullopt;
  }

  Value variable;
  int64_t step;
  DenseMap<Value, Growth> known = DenseMap<Value, Growth>();
};

} // namespace

Growth findGrowth(Value value, Value variable, int64_t step) {
  return GrowthFinder{variable, step}.get(value);
}

Growth findGrowth(const Affine &sum, Value variable, int64_t step) {
  return GrowthFinder{variable, step}.get(sum);
}

} // namespace raddle::fuse
