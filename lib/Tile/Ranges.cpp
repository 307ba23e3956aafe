//===- Ranges.cpp - Lowers masks to loop bounds and selects ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace raddle::tile {

/// Far beyond any position, and far from overflow.
constexpr int64_t farAway = int64_t{1} << 60;

const MaskParts &Lowering::getMaskParts(alg::SweepOp sweep) {
  std::unique_ptr<MaskParts> &parts = masks[sweep];
  if (parts)
    return *parts;
  parts = std::make_unique<MaskParts>(splitMask(formula, sweep, tiling.row));
  // A limit is one number for each row.
  auto isUnusable = [&](std::pair<int64_t, Value> term) {
    return tiling.column && formula.free.dependsOn(term.second, tiling.column);
  };
  if (llvm::any_of(parts->limits, [&](const Limit &limit) {
        return llvm::any_of(limit.uniform, isUnusable);
      }))
    *parts = {{}, {sweep.getMask()}};
  return *parts;
}

/// The positions within the limits and the index's size, for each row of
/// `scope`. Both ends lie in 0 .. size.
Range Lowering::getKeptRange(alg::SweepOp sweep, Scope &scope) {
  TileBuilder &b = *scope.builder;
  Value zero = b.i64(0), size = getSize(sweep.getIndex(), b);
  auto addTerms = [&](Value sum, const Limit::Terms &terms) {
    for (auto [factor, term] : terms)
      sum = b.add(sum, b.mul(lower(term, scope), b.i64(factor)));
    return sum;
  };
  Range range = {zero, size};
  for (const Limit &limit : getMaskParts(sweep).limits) {
    Value rest = b.max(b.min(addTerms(zero, limit.uniform), b.i64(farAway)),
                       b.i64(-farAway));
    rest = addTerms(b.add(rest, b.i64(limit.constant)), limit.perRow);
    if (std::abs(limit.slope) != 1)
      rest = b.apply<arith::FloorDivSIOp>(rest, b.i64(std::abs(limit.slope)));
    if (limit.isLower())
      range.begin = b.max(range.begin, b.min(b.sub(zero, rest), size));
    else
      range.end = b.min(range.end, b.max(b.add(rest, b.i64(1)), zero));
  }
  return range;
}

Range Lowering::getKeptRangeOfRow(alg::SweepOp sweep, Value row, Scope &scope) {
  Scope one = scope.nest(*scope.builder);
  if (tiling.row)
    one.indices[tiling.row] = {row};
  return getKeptRange(sweep, one);
}

/// The positions that some row of the tile may keep, and those that all do keep
/// as far as the limits go.
std::pair<Range, Range> Lowering::getKeptRangesOfTile(alg::SweepOp sweep,
                                                      Scope &scope) {
  TileBuilder &b = *scope.builder;
  const Binding *rows = tiling.row ? scope.find(tiling.row) : nullptr;
  if (!rows || !rows->origin) {
    Range range = getKeptRange(sweep, scope);
    return {range, range};
  }
  Value end =
      b.min(b.add(rows->origin, b.i64(rows->extent)), getSize(tiling.row, b));
  Range first = getKeptRangeOfRow(sweep, rows->origin, scope);
  Range last = getKeptRangeOfRow(sweep, b.sub(end, b.i64(1)), scope);
  Range some = {b.min(first.begin, last.begin), b.max(first.end, last.end)};
  Range all = {b.max(first.begin, last.begin), b.min(first.end, last.end)};

  // Limits that move apart can leave the most room at a row in the middle.
  for (bool isLower : {true, false}) {
    auto moves = [&](int direction) {
      return llvm::any_of(getMaskParts(sweep).limits, [&](const Limit &limit) {
        return limit.isLower() == isLower && limit.rowDirection == direction;
      });
    };
    if (moves(1) && moves(-1))
      (isLower ? some.begin : some.end) =
          isLower ? b.i64(0) : getSize(sweep.getIndex(), b);
  }
  return {some, all};
}

/// Whether each column is before the end of `index`; null if all are.
Value Lowering::isInRange(Value index, Scope &scope) {
  TileBuilder &b = *scope.builder;
  const Binding &binding = *scope.find(index);
  if (Formula::getFixedSize(index) == binding.extent)
    return nullptr;
  return ColumnsOp::create(
      b, TileBuilder::typeOf({1, binding.extent}, b.getI1Type()), nullptr,
      b.narrow(b.sub(getSize(index, b), binding.origin)));
}

Value Lowering::lowerKept(Scope &scope) {
  TileBuilder &b = *scope.builder;
  alg::SweepOp sweep = scope.sweep;
  const Binding binding = *scope.find(sweep.getIndex());
  if (!binding.origin)
    return sweep.getMask() ? lower(sweep.getMask(), scope)
                           : arith::ConstantIntOp::create(b, 1, 1).getResult();

  // The limits are the same for every block, so they are computed outside.
  const MaskParts &parts = getMaskParts(sweep);
  Range range = getKeptRange(sweep, *scope.parent);
  auto inBlock = [&](Value limit) {
    return b.sub(scope.parent->builder->narrow(limit),
                 b.narrow(binding.origin));
  };
  Value begin = llvm::any_of(parts.limits, std::mem_fn(&Limit::isLower))
                    ? inBlock(range.begin)
                    : nullptr;
  int64_t rows = TileBuilder::getCommonShape({range.begin, range.end})[0];
  Value kept = ColumnsOp::create(
      b, TileBuilder::typeOf({rows, binding.extent}, b.getI1Type()), begin,
      inBlock(range.end));
  for (Value condition : parts.residue)
    kept = b.both(kept, lower(condition, scope));
  return kept;
}

/// Marks a select that interior trips can leave out. Returns null for others.
Value Lowering::lowerKeptSelect(arith::SelectOp select, Scope &scope) {
  TileBuilder &b = *scope.builder;
  if (!scope.sweep || select.getCondition() != scope.sweep.getKept() || !loop ||
      b.getBlock() != loop.getBody() || scope.sweep != tiling.sweep ||
      !getMaskParts(scope.sweep).residue.empty())
    return nullptr;
  Values operands = b.broadcastTogether(llvm::map_to_vector(
      select->getOperands(), [&](Value value) { return lower(value, scope); }));
  return MaskOp::create(b, operands[0], operands[1], operands[2]);
}

/// Whether the current block may have a position that no row keeps. It has none
/// if the result's first or last row keeps all of it that is in the tensor.
Value Lowering::mayHoldUnkept(Scope &scope) {
  TileBuilder &b = *scope.builder, &outer = *scope.parent->builder;
  alg::SweepOp sweep = scope.sweep;
  Value suspect = arith::ConstantIntOp::create(b, 1, 1);
  if (!getMaskParts(sweep).residue.empty())
    return suspect;
  const Binding binding = *scope.find(sweep.getIndex());
  Value begin = b.narrow(binding.origin);
  Value end = b.add(begin, b.i32(binding.extent));
  auto exceeds = [&](Range range) {
    return b.apply<arith::OrIOp>(b.less(begin, outer.narrow(range.begin)),
                                 b.less(outer.narrow(range.end), end));
  };
  Value lastRow = outer.sub(getSize(tiling.row, outer), outer.i64(1));
  Range last = getKeptRangeOfRow(sweep, lastRow, *scope.parent);
  // Past the end of the tensor the load gives zeros anyway.
  last.end =
      outer.select(outer.equal(last.end, getSize(sweep.getIndex(), outer)),
                   outer.i64(INT32_MAX), last.end);
  return b.both(exceeds(getKeptRangesOfTile(sweep, *scope.parent).second),
                exceeds(last));
}

/// Fills in the region that says whether any row of the tile keeps a position,
/// which is the load's row or column by `dim`.
void Lowering::buildKeptRegion(LoadOp load, unsigned dim, Scope &scope) {
  alg::SweepOp sweep = scope.sweep;
  Block &block = load.getKept().emplaceBlock();
  TileBuilder b(load.getLoc(), &block, block.end());
  block.addArguments({b.getI32Type(), b.getI32Type()},
                     {b.getLoc(), b.getLoc()});
  Value position = b.add(scope.find(sweep.getIndex())->origin,
                         b.widen(block.getArgument(dim)));
  Value kept = b.less(position, getSize(sweep.getIndex(), b));
  if (sweep.getMask()) {
    const Binding rows = *scope.find(tiling.row);
    Value end =
        b.min(b.add(rows.origin, b.i64(rows.extent)), getSize(tiling.row, b));
    auto visitRow = [&](OpBuilder &body, Location loc, Value row,
                        ValueRange found) {
      TileBuilder inner(loc, body);
      Scope point = scope.nest(inner);
      point.unpipelined = point.divergent = true;
      point.indices[tiling.row] = {row};
      point.indices[sweep.getIndex()] = {position};
      scf::YieldOp::create(inner, inner.apply<arith::OrIOp>(
                                      found[0], lower(sweep.getMask(), point)));
    };
    kept = b.both(kept, scf::ForOp::create(b, rows.origin, end, b.i64(1),
                                           b.zero(b.getI1Type()), visitRow)
                            .getResult(0));
  }
  YieldOp::create(b, kept);
}

} // namespace raddle::tile
