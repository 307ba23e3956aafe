//===- Regroup.cpp - Other indices for the same formula -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Regroup.h"
#include "Build/Builder.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using enum raddle::alg::SizeOperator;

namespace raddle::tile {

static TileBuilder buildAtTop(func::FuncOp function, Location loc) {
  return {{}, loc, OpBuilder::atBlockBegin(&function.front())};
}

/// Replaces `outer` and `inner` by the digits of one index.
static Regrouped pack(Formula &formula, Value outer, Value inner) {
  IRMapping copies;
  func::FuncOp function = formula.function.clone(copies);
  TileBuilder b = buildAtTop(function, outer.getLoc());
  auto getCount = [](Value index) {
    return makeSize(Max, Formula::getSize(index), 0);
  };
  Attribute size = makeSize(Multiply, getCount(outer), getCount(inner));
  Value row = alg::IndexOp::create(
      b, (Formula::getName(outer) + "," + Formula::getName(inner)).str(), size);
  Value radix =
      b.max(b.createOrFold<alg::SizeOp>(Formula::getSize(inner)), b.i64(1));
  Value high = b.apply<arith::FloorDivSIOp>(row, radix);

  for (auto [old, position] :
       {std::pair(outer, high), {inner, b.sub(row, b.mul(high, radix))}}) {
    Value index = copies.lookup(old);
    index.replaceUsesWithIf(position, [](OpOperand &use) {
      return !isa<alg::TensorOp>(use.getOwner()) || use.getOperandNumber() == 0;
    });
    index.getDefiningOp<alg::IndexOp>().getAtMutable().assign(position);
  }
  return {function, std::make_unique<Formula>(function, formula.typical), row};
}

/// Makes the smaller factor of each product the first row of a matrix.
static Regrouped addRow(Formula &formula) {
  func::FuncOp function = formula.function.clone();
  TileBuilder b = buildAtTop(function, function.getLoc());
  Value row = alg::IndexOp::create(b, "(one)", b.getI64IntegerAttr(1));
  Value isFirst = b.equal(row, b.i64(0));
  for (alg::ContractOp product : Formula(function, formula.typical).products) {
    alg::FreeIndices free;
    auto getVolume = [&](Value factor) {
      double volume = 1;
      for (Value index : free.get(factor))
        volume *= formula.getTypicalSize(index);
      return volume;
    };
    double lhs = getVolume(product.getLhs()), rhs = getVolume(product.getRhs());
    if (free.dependsOn(product, row) || lhs == rhs)
      continue;
    OpOperand &factor = product->getOpOperand(lhs < rhs ? 0 : 1);
    b.setInsertionPoint(product);
    // Past an axis of one position, a read gives 0 by itself.
    if (auto read = factor.get().getDefiningOp<alg::ReadOp>();
        read && read->hasOneUse() && read.getSubscripts().size() > 1 &&
        read.getTensor().getType().getDimSize(0) == 1 &&
        isZero(read.getSubscripts().front())) {
      read.getSubscriptsMutable()[0].set(row);
      continue;
    }
    factor.set(b.select(isFirst, factor.get(), b.zero(factor.get().getType())));
  }
  return {function, std::make_unique<Formula>(function, formula.typical), row};
}

std::vector<Regrouped> regroup(Formula &formula, bool anyVector) {
  if (formula.added || formula.scattered)
    return {};
  auto isPackable = [&](Value index) {
    // A whole reduction over an axis binds the same index.
    return llvm::all_of(formula.results,
                        [&](alg::TensorOp result) {
                          return formula.getAxes(result).contains(index);
                        }) &&
           !isReduced(index) && !Formula::getChunkLength(index);
  };
  auto shareFactor = [&](Value a, Value b) {
    return llvm::any_of(formula.products, [&](alg::ContractOp product) {
      auto countIn = [&](Value factor) {
        return llvm::count_if(formula.free.get(factor),
                              [&](Value i) { return i == a || i == b; });
      };
      return std::abs(countIn(product.getLhs()) - countIn(product.getRhs())) ==
             2;
    });
  };

  std::vector<Regrouped> copies;
  for (Value outer : formula.axes)
    for (Value inner : formula.axes)
      if (outer != inner && isPackable(outer) && isPackable(inner) &&
          shareFactor(outer, inner))
        copies.push_back(pack(formula, outer, inner));
  if (Regrouped copy = addRow(formula);
      anyVector && copy.formula->axes.contains(copy.row))
    copies.push_back(std::move(copy));
  for (auto [number, copy] : llvm::enumerate(copies))
    copy.formula->regrouping = static_cast<int64_t>(number);
  return copies;
}

} // namespace raddle::tile
