//===- Scatter.cpp - The transpose of a read ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each subscript gives an equation, subscript = axis. One that is linear in an
// index, or in a digit of one, is solved for it. Any other becomes a condition.
// The indices that are left are summed.
//
//===----------------------------------------------------------------------===//

#include "Scatter.h"

#include "Formula/Digits.h"
#include "Formula/Stages.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::gradient;

/// Sums deeper than this are not looked into, since they may share terms.
static constexpr unsigned kDeepestSum = 10;

/// How much `value` grows when `index` grows by 1, if that is a constant.
static std::optional<int64_t> getSlope(alg::FreeIndices &free, Value value,
                                       Value index, unsigned depth = 0) {
  if (value == index || !free.dependsOn(value, index))
    return value == index ? 1 : 0;
  Operation *op = value.getDefiningOp();
  if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op) ||
      depth == kDeepestSum)
    return std::nullopt;
  std::optional<int64_t> left =
      getSlope(free, op->getOperand(0), index, depth + 1);
  std::optional<int64_t> right;
  if (!isa<arith::MulIOp>(op))
    right = getSlope(free, op->getOperand(1), index, depth + 1);
  else if (APInt factor;
           matchPattern(op->getOperand(1), m_ConstantInt(&factor)))
    right = factor.getSExtValue();
  if (!left || !right || !llvm::isInt<31>(*left) || !llvm::isInt<31>(*right))
    return std::nullopt;
  return isa<arith::MulIOp>(op)   ? *left * *right
         : isa<arith::AddIOp>(op) ? *left + *right
                                  : *left - *right;
}

namespace {
class Equations {
public:
  Equations(AdjointBuilder &adjoints, alg::ReadOp read, ValueRange axes)
      : b(adjoints.b), free(adjoints.free) {
    // The terms of gathers keep their indices, so that equal keys stay one
    // value.
    bool gathers =
        llvm::any_of(fuse::findInputs(read.getSubscripts()),
                     [](Value x) { return x.getDefiningOp<alg::ReadOp>(); });
    for (Value index : free.get(read))
      rename(index, read.getSubscripts(),
             gathers && !llvm::is_contained(axes, index));
    // An index that stands alone is taken first, and so keeps its axis.
    for (bool isAlone : {true, false})
      for (auto [subscript, axis] : llvm::zip_equal(read.getSubscripts(), axes))
        if (isAlone == isa_and_present<alg::IndexOp>(subscript.getDefiningOp()))
          solve(apply(subscript), axis);
  }

  /// A value of the read's indices, in terms of the axes and the unknowns.
  Value apply(Value value) {
    return fuse::substitute(b, free, value, solution);
  }

  SmallVector<Value> unknowns;
  /// Where the solution is in range, and the equations that were not solved.
  SmallVector<Value> bounds, unsolved;

private:
  void rename(Value index, ValueRange subscripts, bool mayStay) {
    SmallVector<int64_t> divisors = fuse::findDivisors(subscripts, index);
    if (divisors.empty() || llvm::is_contained(subscripts, index)) {
      solution[index] = unknowns.emplace_back(
          mayStay ? index : b.clone(*index.getDefiningOp())->getResult(0));
      return;
    }
    fuse::Digits digits(index, divisors.front());
    unknowns.append({digits.group, digits.member});
    solution.insert_range(digits.getReplacements(b));
    if (!digits.isExact)
      bounds.push_back(b.less(solution[index], fuse::getSize(b, index)));
  }

  /// The longest index is the one that is best not summed over.
  std::pair<Value, int64_t> chooseUnknown(Value subscript) {
    std::pair<Value, int64_t> best;
    int64_t longest = -1;
    for (Value index : unknowns) {
      auto fixed = dyn_cast<IntegerAttr>(fuse::getSizeExpr(index));
      int64_t size = fixed ? fixed.getInt() : INT64_MAX;
      int64_t slope = getSlope(free, subscript, index).value_or(0);
      if (slope != 0 && size > longest) {
        best = {index, slope};
        longest = size;
      }
    }
    return best;
  }

  Value isEqual(Value x, Value y) {
    return b.make<arith::CmpIOp>(arith::CmpIPredicate::eq, x, y);
  }

  void solve(Value subscript, Value axis) {
    auto [index, slope] = chooseUnknown(subscript);
    if (!index)
      return unsolved.push_back(isEqual(subscript, axis));
    Value rest = fuse::substitute(b, free, subscript, {{index, b.integer(0)}});
    Value distance = slope > 0 ? b.make<arith::SubIOp>(axis, rest)
                               : b.make<arith::SubIOp>(rest, axis);
    Value step = b.integer(std::abs(slope));
    Value position = b.make<arith::FloorDivSIOp>(distance, step);
    bounds.push_back(isEqual(b.make<arith::MulIOp>(position, step), distance));
    if (position != axis)
      bounds.push_back(b.less(b.integer(-1), position));
    if (position != axis || fuse::getSizeExpr(axis) != fuse::getSizeExpr(index))
      bounds.push_back(b.less(position, fuse::getSize(b, index)));

    llvm::erase(unknowns, index);
    for (Value &value : llvm::concat<Value>(bounds, unsolved))
      value = fuse::substitute(b, free, value, {{index, position}});
    // In the order of the ops, so that the output is the same on every run.
    SmallVector<Value> keys(solution.keys());
    llvm::sort(keys, [](Value x, Value y) {
      return x.getDefiningOp()->isBeforeInBlock(y.getDefiningOp());
    });
    for (Value key : keys)
      solution[key] =
          fuse::substitute(b, free, solution[key], {{index, position}});
  }

  ScalarBuilder &b;
  alg::FreeIndices &free;
  llvm::SmallDenseMap<Value, Value> solution;
};
} // namespace

Term gradient::scatter(AdjointBuilder &adjoints, alg::ReadOp read, Term term,
                       ValueRange axes) {
  ScalarBuilder &b = adjoints.b;
  Equations equations(adjoints, read, axes);
  Term moved;
  if (equations.unsolved.empty() && !equations.unknowns.empty()) {
    // As a tensor, it keeps the indices of its neighbours, and can be stored.
    SmallVector<Value> own = adjoints.free.get(read).takeVector();
    Value tensor = fuse::makeTensor(b, adjoints.buildMasked(term), own);
    moved.linear =
        equations.apply(b.make<alg::ReadOp>(b.getF32Type(), tensor, own));
  } else {
    moved.linear = equations.apply(adjoints.build(term));
    for (Value condition : term.mask)
      moved.mask.add(equations.apply(condition));
  }
  for (Value condition : equations.bounds)
    moved.mask.add(condition);
  for (Value condition : equations.unsolved) {
    moved.mask.add(condition);
    // As a factor too, it lets the sum be a matrix product.
    if (llvm::any_of(equations.unknowns, [&](Value index) {
          return adjoints.free.dependsOn(condition, index);
        }))
      moved.scale.multiply(b.make<arith::UIToFPOp>(b.getF32Type(), condition));
  }
  return adjoints.sum(moved, equations.unknowns);
}
