//===- Products.cpp - Lowers products to the tensor cores -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace raddle::tile {

/// The axes that TMA can address, and the bytes that its strides are made of.
constexpr size_t maxLoadRank = 5;
constexpr int64_t strideAlignment = 16;

static int64_t findAxis(alg::ReadOp read, Value index) {
  return llvm::find(read.getSubscripts(), index) - read.getSubscripts().begin();
}

/// Whether the last axis of `read` runs along `index`.
static bool isContiguousIn(alg::ReadOp read, Value index) {
  return read.getSubscripts().back() == index;
}

/// Whether `read` is a box that spans the indices `first` and `second`.
bool Lowering::canLoad(alg::ReadOp read, Value first, Value second,
                       Scope &scope) {
  OperandRange subscripts = read.getSubscripts();
  if (scope.unpipelined || !isa<Float16Type, BFloat16Type>(read.getType()) ||
      subscripts.size() > maxLoadRank || llvm::count(subscripts, first) != 1 ||
      llvm::count(subscripts, second) != 1 ||
      (!isContiguousIn(read, first) && !isContiguousIn(read, second)))
    return false;
  auto rowLength =
      dyn_cast<IntegerAttr>(formula.getShape(read).getValue().back());
  if (rowLength && rowLength.getInt() * 2 % strideAlignment != 0)
    return false;
  return llvm::all_of(subscripts, [&](Value subscript) {
    return subscript == first || subscript == second ||
           (!formula.involvesReduction(subscript) &&
            llvm::none_of(formula.free.get(subscript), [&](Value index) {
              return scope.find(index)->origin;
            }));
  });
}

/// Finds the factor that spans the rows, and the one to take from shared
/// memory.
std::optional<Lowering::Factors>
Lowering::matchFactors(alg::ContractOp contract, Scope &scope) {
  Value index = contract.getIndex();
  Factors factors = {contract.getLhs()};
  Value rhs = contract.getRhs();
  if (!tiling.row || index == tiling.row || !scope.find(index)->origin ||
      !scope.find(tiling.row)->origin)
    return std::nullopt;
  auto unmask = [&](Value value) {
    auto select = value.getDefiningOp<arith::SelectOp>();
    bool isMask = select && foldsBlock(contract) &&
                  select.getCondition() == scope.sweep.getKept() &&
                  matchPattern(select.getFalseValue(), m_AnyZeroFloat());
    return isMask ? select.getTrueValue() : value;
  };
  if (formula.free.dependsOn(unmask(rhs), tiling.row))
    std::swap(factors.lhs, rhs);
  if (unmask(rhs) != rhs)
    factors.movedMask = scope.sweep.getKept();
  factors.rhs = unmask(rhs).getDefiningOp<alg::ReadOp>();
  if (!factors.rhs || !formula.free.dependsOn(factors.lhs, tiling.row))
    return std::nullopt;

  for (Value other : formula.free.get(factors.rhs))
    if (other != index && scope.find(other)->alongColumns())
      factors.column = other;
  if (!factors.column || formula.free.dependsOn(factors.lhs, factors.column) ||
      !canLoad(factors.rhs, index, factors.column, scope))
    return std::nullopt;
  // Outside the loop a load goes first, before a reduction could tell its mask.
  if (foldsBlock(contract) && scope.sweep != tiling.sweep &&
      scope.sweep.getMask() && formula.involvesReduction(scope.sweep.getMask()))
    return std::nullopt;
  // Past an index with a size of its own lies data, where zeros are needed.
  std::optional<int64_t> size = Formula::getFixedSize(index);
  bool overhangs = foldsBlock(contract) || !size || *size % productDepth != 0;
  for (Value factor : {factors.lhs, factors.rhs.getResult()})
    if (auto read = factor.getDefiningOp<alg::ReadOp>();
        read && overhangs && llvm::is_contained(read.getSubscripts(), index) &&
        formula.getShape(read)[findAxis(read, index)] !=
            Formula::getSize(index))
      return std::nullopt;
  return factors;
}

/// Loads the box of `read` for all sub-tiles at once.
Value Lowering::load(alg::ReadOp read, Scope &scope, bool scrub) {
  Scope &home = findHome(read, scope);
  TileBuilder &b = *(scrub ? scope : home).builder;
  Value &loaded = loads[{read, b.getBlock(), scrub}];
  if (loaded)
    return loaded;

  Values origin;
  SmallVector<int64_t, 2> axes, extents;
  for (auto [axis, subscript] : llvm::enumerate(read.getSubscripts())) {
    const Binding *binding = scope.find(subscript);
    if (binding && binding->origin) {
      axes.push_back(static_cast<int64_t>(axis));
      extents.push_back(binding->extent);
      origin.push_back(b.narrow(binding->origin));
      continue;
    }
    Value position = lower(subscript, home);
    // A computed position stays out of range when it is narrowed.
    TileBuilder &at = *findHome(subscript, home).builder;
    if (!binding)
      position = at.max(at.min(position, at.i64(INT32_MAX)), at.i64(-1));
    origin.push_back(at.narrow(position));
  }
  auto type = b.getType<SharedType>(extents[0], extents[1], read.getType());
  auto op =
      LoadOp::create(b, read.getLoc(), type, Formula::getTensorNumber(read),
                     origin, axes[0], scrub ? mayHoldUnkept(scope) : nullptr);
  if (scrub) {
    b.setInsertionPoint(op);
    buildKeptRegion(op, isContiguousIn(read, scope.sweep.getIndex()) ? 1 : 0,
                    scope);
    b.setInsertionPointAfter(op);
  }
  return loaded = op;
}

/// Brings a read that ends up in a product through shared memory, where the
/// product may need it too. Returns null for other reads.
Value Lowering::readThroughShared(alg::ReadOp read, Scope &scope) {
  Point shape = getShapeIn(read, scope);
  if (shape[0] == 1 || shape[1] == 1 || !formula.feedsFirstProduct(read))
    return nullptr;
  alg::IndexSet free = formula.free.get(read);
  Value column = *llvm::find_if(
      free, [&](Value index) { return scope.find(index)->alongColumns(); });
  if (!canLoad(read, tiling.row, column, scope))
    return nullptr;
  return ReadOp::create(*scope.builder,
                        TileBuilder::typeOf(shape, read.getType()),
                        load(read, scope, false), scope.subtile * subtileRows,
                        isContiguousIn(read, tiling.row));
}

Value Lowering::multiply(alg::ContractOp contract, const Factors &factors,
                         Scope &scope, Value accumulator) {
  TileBuilder &b = *scope.builder;
  Value index = contract.getIndex(), lhs;
  auto read = factors.lhs.getDefiningOp<alg::ReadOp>();
  bool isShared =
      read && !factors.movedMask && canLoad(read, tiling.row, index, scope);
  if (isShared) {
    lhs = load(read, scope, false);
  } else {
    lhs = lower(factors.lhs, scope);
    Value condition =
        factors.movedMask ? lower(factors.movedMask, scope) : nullptr;
    if (!foldsBlock(contract))
      condition = isInRange(index, scope);
    if (condition)
      lhs = b.select(condition, lhs, b.zero(factors.lhs.getType()));
    lhs = b.broadcast(lhs, {subtileRows, scope.find(index)->extent});
  }

  Value rhs =
      load(factors.rhs, scope, foldsBlock(contract) && scope.sweep.getMask());
  Type type = TileBuilder::typeOf(
      {subtileRows, scope.find(factors.column)->extent}, b.getF32Type());
  return ProductOp::create(b, contract.getLoc(), type, lhs, rhs, accumulator,
                           isShared ? scope.subtile * subtileRows : 0,
                           isShared && isContiguousIn(read, tiling.row),
                           isContiguousIn(factors.rhs, index));
}

/// Lets a block's product add to its state in place. Returns null otherwise.
Value Lowering::multiplyAndAdd(arith::AddFOp add, Scope &scope) {
  for (unsigned side : {1, 0}) {
    auto contract = add.getOperand(side).getDefiningOp<alg::ContractOp>();
    if (!contract || !foldsBlock(contract) || !contract->hasOneUse())
      continue;
    if (std::optional<Factors> factors = matchFactors(contract, scope))
      return multiply(
          contract, *factors, scope,
          scope.builder->broadcast(lower(add.getOperand(1 - side), scope),
                                   getShapeIn(contract, scope)));
  }
  return nullptr;
}

} // namespace raddle::tile
