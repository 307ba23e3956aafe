//===- Arithmetic.cpp - Lowers each value where it belongs ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Arithmetic.h"

#include "Columns.h"
#include "Formula/Formula.h"
#include "Frames.h"
#include "GlobalMemory.h"
#include "Loads.h"
#include "PackedFactors.h"
#include "Positions.h"
#include "Products.h"
#include "Ranges.h"
#include "Redo.h"
#include "Reductions.h"
#include "Steps.h"
#include "Tables.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace raddle::tile {

Scope &Arithmetic::findHome(Value value, Scope &scope) {
  auto climb = [&](Scope *home, const alg::IndexSet &free) {
    while (home->parent &&
           !(home->isRedo && !home->parent->isRedo &&
             get<Redo>().isRedone(value)) &&
           !(home->sweep && formula.carriesState(value, home->sweep)) &&
           !home->values.contains(value) && llvm::none_of(free, [&](Value i) {
             return home->indices.contains(i);
           }))
      home = home->parent;
    return home;
  };
  alg::IndexSet free = formula.free.get(value);
  Scope *home = climb(&scope, free);
  // A sweep is lowered once, for all of its results.
  if (auto sweep = value.getDefiningOp<alg::SweepOp>();
      sweep && !home->values.contains(value)) {
    for (Value result : sweep.getResults())
      free.insert_range(formula.free.get(result));
    home = climb(&scope, free);
  }
  // So is a prefix, whose last value has an index fewer.
  if (auto prefix = value.getDefiningOp<alg::PrefixOp>())
    home = climb(&scope, formula.free.get(prefix.getAfter()));
  return *home;
}

Value Arithmetic::lower(Value value, Scope &scope) {
  if (value.getDefiningOp<alg::IndexOp>())
    return scope.find(value)->position;
  Scope &home = findHome(value, scope);
  if (Value known = home.values.lookup(value))
    return known;

  Location outer = home.builder->getLoc();
  home.builder->setLoc(value.getLoc());
  Value lowered = isa<OpResult>(value)
                      ? lowerOp(cast<OpResult>(value), home)
                      : lowerArgument(cast<BlockArgument>(value), home);
  home.builder->setLoc(outer);
  // Each use spreads a vector anew, so that only the narrow one is held.
  if (lowered.getDefiningOp<SpreadOp>())
    return lowered;
  return home.values[value] = lowered;
}

Value Arithmetic::lowerArgument(BlockArgument argument, Scope &home) {
  if (home.sweep && argument == home.sweep.getKept())
    return get<Ranges>().lowerKept(home);
  return ScalarOp::create(*home.builder, argument.getType(),
                          argument.getArgNumber());
}

/// Marks the repair of a whole tile that seldom needs it. Returns null for
/// other products.
Value Arithmetic::lowerRescale(arith::MulFOp product, Scope &home) {
  if (!product->hasAttr(alg::kSeldomAttr) || home.divergent)
    return nullptr;
  Value state = lower(product.getLhs(), home);
  Value factor = lower(product.getRhs(), home);
  Point shape = getShape(state.getType());
  if (shape[1] == 1 || getShape(factor.getType()) != Point{shape[0], 1})
    return nullptr;
  return RescaleOp::create(*home.builder, state.getType(), state, factor);
}

/// NVIDIA's conversion to fp8 saturates by itself. Returns null unless `cast`
/// follows a clamp that it would repeat.
Value Arithmetic::lowerSaturating(arith::TruncFOp cast, Scope &home) {
  auto above = cast.getIn().getDefiningOp<arith::MinimumFOp>();
  auto below =
      above ? above.getLhs().getDefiningOp<arith::MaximumFOp>() : nullptr;
  if (!below || target.isAmd() || !isFloat8(cast.getType()))
    return nullptr;
  float largest = APFloat::getLargest(
                      mlir::cast<FloatType>(cast.getType()).getFloatSemantics())
                      .convertToFloat();
  if (fuse::getReal(above.getRhs()) != largest ||
      fuse::getReal(below.getRhs()) != -largest)
    return nullptr;
  return home.builder->convert<arith::TruncFOp>(lower(below.getLhs(), home),
                                                cast.getType());
}

static bool isPower(Value x) {
  if (auto choice = x.getDefiningOp<arith::SelectOp>())
    return isPower(choice.getTrueValue()) && isPower(choice.getFalseValue());
  return x.getDefiningOp<math::Exp2Op>() || matchPattern(x, m_PosZeroFloat());
}

Value Arithmetic::lowerOp(OpResult value, Scope &home) {
  TileBuilder &b = *home.builder;
  Operation *op = value.getOwner();
  if (Value vector = get<Frames>().lowerVector(value, home))
    return vector;
  if (Value none = formula.steps ? get<Frames>().refuse(value, home) : nullptr)
    return none;
  if (Value entries = get<Tables>().readFromTable(value, home))
    return entries;
  Value special =
      llvm::TypeSwitch<Operation *, Value>(op)
          .Case([&](alg::SizeOp size) { return b.parameter(size.getExpr()); })
          .Case([&](alg::ReadOp read) {
            Value tile = get<Loads>().readThroughShared(read, home);
            return tile ? tile : get<GlobalMemory>().read(read, home);
          })
          .Case<alg::ReduceOp, alg::ContractOp>([&](Operation *op) {
            return get<Reductions>().lowerReduction(op, home);
          })
          .Case([&](alg::SweepOp sweep) {
            get<Reductions>().lowerSweep(sweep, home);
            return home.values.lookup(value);
          })
          .Case([&](alg::RenameOp op) {
            return get<Frames>().lowerRename(op, home);
          })
          .Case([&](alg::PrefixOp) {
            return get<Steps>().lowerPrefix(value, home);
          })
          .Case([&](alg::BoundedOp op) { return lower(op.getValue(), home); })
          .Case([&](alg::RedoOp redo) {
            return get<Redo>().lowerRedo(redo, home);
          })
          .Case([&](arith::AddFOp add) {
            return get<Products>().multiplyAndAdd(add, home);
          })
          .Case([&](arith::MulFOp mul) { return lowerRescale(mul, home); })
          .Case([&](arith::TruncFOp op) {
            Value unpacked = get<PackedFactors>().lowerPacked(op, home);
            return unpacked ? unpacked : lowerSaturating(op, home);
          })
          .Case([&](arith::FloorDivSIOp op) {
            return get<Positions>().lowerQuotient(op, home);
          })
          .Case([&](arith::SIToFPOp op) {
            return get<Positions>().lowerConversion(op, home);
          })
          .Case([&](arith::CmpIOp op) {
            Value run = get<Columns>().lowerRun(op, home);
            return run ? run : get<Positions>().lowerComparison(op, home);
          })
          .Case([&](arith::AndIOp op) {
            Value run = get<Columns>().lowerRun(op, home);
            return run ? run : get<Positions>().lowerLowBits(op, home);
          })
          .Case([&](arith::SelectOp select) {
            return get<Ranges>().lowerKeptSelect(select, home);
          })
          .Default([](Operation *) { return Value(); });
  if (special)
    return special;

  Values operands = b.broadcastTogether(llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return lower(operand, home); }));
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(
      b.typeOf(TileBuilder::getCommonShape(operands), value.getType()));
  copy->removeAttr(alg::kSeldomAttr);
  // A row's mean may cancel against its terms, and is divided only once.
  if (isa<arith::DivFOp>(op) && formula.involvesReduction(op->getOperand(0)) &&
      getShape(copy->getResult(0).getType())[1] == 1 && !home.inPipeline)
    copy->setAttr(alg::kExactAttr, b.getUnitAttr());
  if (!target.roundsToBf16 && isa<arith::TruncFOp>(op) &&
      value.getType().isBF16() && isPower(op->getOperand(0)))
    copy->setAttr(ofPowerAttr, b.getUnitAttr());
  if (int64_t eighths = tiling.tactics.polynomial;
      eighths > 0 && isa<math::Exp2Op>(op) && home.inPipeline &&
      getShape(copy->getResult(0).getType())[1] > 1)
    copy->setAttr(polynomialAttr, b.getI64IntegerAttr(eighths));
  return copy->getResult(0);
}

} // namespace raddle::tile
