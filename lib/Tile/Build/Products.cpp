//===- Products.cpp - Lowers products to the tensor cores -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Products.h"

#include "Frames.h"
#include "Loads.h"
#include "Ranges.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

#include <numeric>

using namespace mlir;

namespace raddle::tile {

/// Finds the factor that spans the rows, and the one that spans the columns.
std::optional<Factors> Products::matchFactors(alg::ContractOp contract,
                                              Scope &scope) {
  Value index = contract.getIndex();
  if (!scope.builder->arrangement.isAccumulator() || !scope.canMultiply ||
      !scope.row || index == scope.row || !scope.find(index)->origin ||
      !scope.find(scope.row)->origin)
    return std::nullopt;

  auto unmask = [&](Value value) {
    auto select = value.getDefiningOp<arith::SelectOp>();
    bool isMask = select && foldsBlock(contract) &&
                  select.getCondition() == scope.sweep.getKept() &&
                  isZero(select.getFalseValue());
    return isMask ? select.getTrueValue() : value;
  };
  auto dependsOn = [&](Value value, Value other) {
    return value && formula.free.dependsOn(value, other);
  };
  Factors factors = {.lhs = contract.getLhs(),
                     .rhs = contract.getRhs(),
                     .lhsUnsigned = contract.getLhsUnsigned(),
                     .rhsUnsigned = contract.getRhsUnsigned()};
  if (dependsOn(unmask(factors.rhs), scope.row)) {
    std::swap(factors.lhs, factors.rhs);
    std::swap(factors.lhsUnsigned, factors.rhsUnsigned);
  }
  if (Value plain = unmask(factors.lhs); plain != factors.lhs &&
                                         keepsWholeBlocks(contract, scope) &&
                                         alg::getPlainRead(plain)) {
    factors.lhs = plain;
    factors.movedMask = scope.sweep.getKept();
  }
  if (unmask(factors.rhs) != factors.rhs)
    factors.movedMask = scope.sweep.getKept();
  factors.rhs = unmask(factors.rhs);

  auto sweep = dyn_cast<alg::SweepOp>(contract->getParentOp());
  if (dependsOn(factors.rhs, scope.row) || !dependsOn(factors.lhs, scope.row) ||
      (sweep && formula.carriesState(factors.rhs, sweep)))
    return std::nullopt;
  for (Value other : formula.free.get(factors.rhs))
    if (other != index && scope.find(other)->alongColumns()) {
      if (factors.column)
        return std::nullopt;
      factors.column = other;
    }
  if (!factors.column || dependsOn(factors.lhs, factors.column) ||
      (foldsBlock(contract) && dependsOn(sweep.getMask(), factors.column)))
    return std::nullopt;
  return factors;
}

/// Whether each block of the sweep keeps all of its terms or none. Copies then
/// need no mask, since they read zeros for a block that keeps none.
bool Products::keepsWholeBlocks(alg::ContractOp contract, Scope &scope) {
  return foldsBlock(contract) && !scope.sweep.getMask() &&
         Formula::getGrain(contract.getIndex()) > 0;
}

/// Only the pipelined loop has a role to spare for transposing.
bool Products::canTranspose(Value factor, Scope &scope) {
  return loop && target.copy.isBulk &&
         findHome(factor, scope).builder->getBlock() == loop.getBody();
}

/// Whether a factor may be other than 0 past the end of the summed index, where
/// no sweep has removed it.
bool Products::mayOverhang(alg::ContractOp contract, Value factor,
                           Scope &scope) {
  Value index = contract.getIndex();
  const Binding &binding = *scope.find(index);
  return !foldsBlock(contract) && !get<Loads>().endsInZeros(factor, index) &&
         !(binding.whole && Formula::getFixedSize(index) == binding.extent);
}

/// How a copy can bring the right factor, ready to be multiplied.
std::optional<Boxes> Products::findRhsBoxes(alg::ContractOp contract,
                                            const Factors &factors,
                                            Scope &scope) {
  Value mask = foldsBlock(contract) ? scope.sweep.getMask() : nullptr;
  // The loading role could not evaluate a mask that takes a reduction.
  if (factors.element != factors.rhs.getType() ||
      mayOverhang(contract, factors.rhs, scope) ||
      (mask && formula.involvesReduction(mask)))
    return std::nullopt;
  std::optional<Boxes> boxes = get<Loads>().findBoxes(
      factors.rhs, contract.getIndex(), factors.column, scope);
  bool readsAcross = factors.atom->readsAcross;
  if (boxes && !get<Loads>().orient(*boxes, contract.getIndex(), readsAcross) &&
      !readsAcross && !canTranspose(factors.rhs, scope))
    return std::nullopt;
  return boxes;
}

/// Takes the atom of the factors' own type. Bytes are widened if there is none,
/// or if no copy can bring the right factor as it needs.
void Products::chooseAtom(alg::ContractOp contract, Factors &factors,
                          Scope &scope) {
  factors.element = factors.rhs.getType();
  std::optional<Operand> operand = getOperand(factors.element);
  const ProductAtom *atom = factors.atom =
      operand ? target.findProduct(*operand) : nullptr;
  if (getBits(factors.element) > 8)
    return;
  const Binding &terms = *scope.find(contract.getIndex());
  StringRef why;
  if (!atom ||
      (!atom->takesUnsigned && (factors.lhsUnsigned || factors.rhsUnsigned)))
    why = "the target has no instruction for their type";
  else if (terms.extent % atom->getDepth() != 0)
    why = "a block of terms is not whole steps of the instruction";
  // A sum that is whole may be twice as long.
  else if (atom->longestSum > 0 &&
           terms.extent > (terms.whole ? 2 : 1) * atom->longestSum)
    why = "the instruction would lose bits of so long a sum";
  else if (!findRhsBoxes(contract, factors, scope))
    why = "no copy can bring the right factor contiguous in the sum";
  else
    return;
  decline(contract.getLoc(), "8-bit factors are widened to bf16", why);
  factors.element = scope.builder->getBF16Type();
  factors.atom = target.findProduct(Operand::BF16);
}

Factor Products::lowerLhs(alg::ContractOp contract, const Factors &factors,
                          Scope &scope) {
  TileBuilder &b = *scope.builder;
  Value index = contract.getIndex();
  bool overhangs = mayOverhang(contract, factors.lhs, scope);
  // A removed term is 0 in one factor. The right one is, unless its mask moved.
  bool isPlain = !overhangs &&
                 (!factors.movedMask || keepsWholeBlocks(contract, scope)) &&
                 factors.element == factors.lhs.getType();
  if (auto boxes = get<Loads>().findBoxes(factors.lhs, scope.row, index, scope);
      boxes && isPlain) {
    bool isUpright =
        get<Loads>().orient(*boxes, index, factors.atom->readsAcross);
    if (isUpright || factors.atom->readsAcross)
      return {get<Loads>().load(*boxes, scope, false), !isUpright};
  }
  get<Loads>().reportUncopied(
      factors.lhs, scope.row, index, scope,
      isPlain
          ? "the product takes this type only if it is contiguous in the sum"
          : "it must be masked or widened");
  if (Value factor = lowerAsFactor(contract, factors, scope))
    return {factor};

  Value lhs = lower(factors.lhs, scope);
  Value condition = overhangs ? get<Ranges>().isInRange(index, scope) : nullptr;
  if (factors.movedMask)
    condition = lower(factors.movedMask, scope);
  if (condition)
    lhs = b.select(condition, lhs, b.zero(factors.lhs.getType()));
  lhs = widenFactor(lhs, factors.element, factors.lhsUnsigned, b);
  return {
      b.broadcast(lhs, {b.arrangement.grid.rows, scope.find(index)->extent})};
}

/// Computes a left factor that needs no reduction with 16 bytes of a row in
/// each lane, so that MFMA's other factor is read 16 bytes at a time too.
/// Returns null for other factors.
Value Products::lowerAsFactor(alg::ContractOp contract, const Factors &factors,
                              Scope &scope) {
  Value index = contract.getIndex();
  if (factors.atom->family->fragments != ProductFamily::OfWaves ||
      getBits(factors.element) > 16 || factors.movedMask ||
      formula.involvesReduction(factors.lhs) ||
      !formula.free.dependsOn(factors.lhs, index))
    return nullptr;
  for (Scope *outer = &scope; outer; outer = outer->parent)
    if (outer->sweep && formula.carriesState(factors.lhs, outer->sweep))
      return nullptr;
  Scope &home = findHome(factors.lhs, scope);
  // The loop would rather read its tiles from a ring.
  if (home.inPipeline)
    return nullptr;

  Arrangement arrangement = tiling.arrangement;
  arrangement.run = 8 * vectorBytes / factors.element.getIntOrFloatBitWidth();
  Binding rows = *scope.find(scope.row), columns = *scope.find(index);
  return lowerApart(arrangement, home, [&](Scope &own) {
    TileBuilder &b = *own.builder;
    rows.position =
        b.add(b.add(rows.origin, b.i64(scope.subtile * arrangement.grid.rows)),
              b.iota(0, arrangement.grid.rows));
    columns.position = b.add(columns.origin, b.iota(1, columns.extent));
    own.indices = {{scope.row, rows}, {index, columns}};
    Value lhs = lower(factors.lhs, own);
    if (Value inRange = mayOverhang(contract, factors.lhs, scope)
                            ? get<Ranges>().isInRange(index, own)
                            : nullptr)
      lhs = b.select(inRange, lhs, b.zero(factors.lhs.getType()));
    return b.broadcast(
        widenFactor(lhs, factors.element, factors.lhsUnsigned, b),
        {arrangement.grid.rows, columns.extent});
  });
}

Factor Products::lowerRhs(alg::ContractOp contract, const Factors &factors,
                          Value lhs, Scope &scope) {
  Value index = contract.getIndex();
  Value mask = foldsBlock(contract) ? scope.sweep.getMask() : nullptr;
  Frames &frames = get<Frames>();
  std::optional<Boxes> boxes;
  if (!frames.isHeld(factors.rhs))
    boxes = findRhsBoxes(contract, factors, scope);
  if (Scope *frame = boxes ? nullptr : frames.findFor(factors, scope))
    return takeRhsFrom(*frame, contract, factors);
  if (!boxes) {
    get<Loads>().reportUncopied(factors.rhs, index, factors.column, scope,
                                "it must be masked, widened or transposed");
    return stageRhs(contract, factors, scope);
  }
  bool scrub = isa<FloatType>(factors.element) && foldsBlock(contract) &&
               !keepsWholeBlocks(contract, scope) &&
               (mask || !get<Loads>().endsInZeros(factors.rhs, index));
  bool isUpright = boxes->column == index || boxes->transposed;
  boxes->interleaved =
      boxes->transposed && isRegisterTile(lhs.getType()) &&
      getLayout(lhs.getType()).getRun(1) == WaveTile::accumulatorRun;
  return {get<Loads>().load(*boxes, scope, scrub), isUpright};
}

/// The right factor as a frame computes it, for the product to pass through
/// shared memory.
Factor Products::takeRhsFrom(Scope &frame, alg::ContractOp contract,
                             const Factors &factors) {
  TileBuilder &b = *frame.builder;
  Value index = contract.getIndex(), tile;
  auto narrowing = factors.rhs.getDefiningOp<arith::TruncFOp>();
  if (narrowing && narrowing.getIn().getDefiningOp<alg::CarriedOp>() &&
      !narrowing->hasOneUse()) {
    tile = b.convert<arith::TruncFOp>(lower(narrowing.getIn(), frame),
                                      narrowing.getType());
    tile.getDefiningOp()->setAttr(anewAttr, b.getI64IntegerAttr(0));
  } else {
    tile = lower(factors.rhs, frame);
  }
  if (mayOverhang(contract, factors.rhs, frame))
    tile = b.select(b.less(frame.find(index)->position, getSize(index, b)),
                    tile, b.zero(factors.rhs.getType()));
  return {b.broadcast(tile, getShapeIn(factors.rhs, frame)),
          frame.row != index};
}

/// Whether the largest read that goes into `value` is contiguous in `index`.
static bool isContiguousIn(Formula &formula, Value value, Value index) {
  SetVector<Value> inputs;
  inputs.insert(value);
  alg::ReadOp largest;
  auto rank = [&](Value read) { return formula.free.get(read).size(); };
  for (size_t next = 0; next < inputs.size(); ++next)
    if (auto read = inputs[next].getDefiningOp<alg::ReadOp>())
      largest = !largest || rank(read) > rank(largest) ? read : largest;
    else if (Operation *op = inputs[next].getDefiningOp())
      inputs.insert_range(op->getOperands());
  return largest && !largest.getSubscripts().empty() &&
         formula.free.dependsOn(largest.getSubscripts().back(), index);
}

/// Computes the right factor in registers, for the product to pass through
/// shared memory. At least eight threads share a row, so their accesses
/// coalesce.
Factor Products::stageRhs(alg::ContractOp contract, const Factors &factors,
                          Scope &scope) {
  Value index = contract.getIndex(), row = index, column = factors.column;
  bool transposed = isContiguousIn(formula, factors.rhs, index) ||
                    !(factors.atom->readsAcross || target.copy.transposes);
  if (transposed)
    std::swap(row, column);
  Binding rows = *scope.find(row), columns = *scope.find(column);
  Value suspect = foldsBlock(contract) && scope.sweep.getMask()
                      ? get<Ranges>().mayHoldUnkept(scope, /*endsInZeros=*/true)
                      : nullptr;

  int64_t threads = warpgroupWarps * target.lanes;
  int64_t across = std::max(int64_t{8}, threads / rows.extent);
  Point patch = {rows.extent / (threads / across),
                 std::gcd(columns.extent / across, int64_t{8})};
  auto build = [&](Scope &staging) {
    TileBuilder &b = *staging.builder;
    rows.alongRows = true;
    rows.position = b.add(rows.origin, b.iota(0, rows.extent));
    columns.position = b.add(columns.origin, b.iota(1, columns.extent));
    staging.indices = {{row, rows}, {column, columns}};

    Value tile = lower(factors.rhs, staging);
    Value position = staging.find(index)->position, kept;
    if (suspect)
      kept = get<Ranges>().isKeptBySomeRow(position, suspect, scope, b);
    else if (foldsBlock(contract)
                 ? !get<Loads>().endsInZeros(factors.rhs, index)
                 : mayOverhang(contract, factors.rhs, scope))
      kept = b.less(position, getSize(index, b));
    if (kept)
      tile = b.select(kept, tile, b.zero(factors.rhs.getType()));
    return b.broadcast(
        widenFactor(tile, factors.element, factors.rhsUnsigned, b),
        {rows.extent, columns.extent});
  };
  return {lowerApart({&target, across, patch}, scope, build), transposed};
}

Value Products::multiply(alg::ContractOp contract, Factors factors,
                         Scope &scope, Value accumulator) {
  TileBuilder &b = *scope.builder;
  chooseAtom(contract, factors, scope);
  bool isInteger = !contract.getType().isF32();
  // Where the instruction keeps fewer bits than the total needs, that is apart.
  bool addsApart = isInteger || factors.atom->longestSum > 0;
  Factor lhs = lowerLhs(contract, factors, scope);
  Factor rhs = lowerRhs(contract, factors, lhs.tile, scope);
  Type type =
      b.typeOf({b.arrangement.grid.rows, scope.find(factors.column)->extent},
               getSumType(factors.element));
  auto copy = rhs.tile.getDefiningOp<LoadOp>();
  bool isStaged = !copy, interleaved = copy && copy.getInterleaved();
  if (!isStaged && !rhs.transposed && !factors.atom->readsAcross) {
    interleaved = isRegisterTile(lhs.tile.getType());
    TileBuilder after = b;
    after.setInsertionPointAfterValue(rhs.tile);
    decline(factors.rhs.getLoc(), "a factor is transposed in shared memory",
            "the product takes this type only if it is contiguous in the sum");
    rhs = {get<Loads>().transpose(rhs.tile, interleaved, after), true};
  }
  auto product = ProductOp::create(b, nameByIndex(contract), type, lhs.tile,
                                   rhs.tile, addsApart ? nullptr : accumulator);
  if (isa<SharedType>(lhs.tile.getType()))
    product.setFirstRow(scope.find(scope.row)->firstRow);
  product.setLhsTransposed(lhs.transposed);
  product.setRhsTransposed(rhs.transposed);
  product.setInterleaved(interleaved);
  if (isStaged)
    // Outside a pipeline, each product of a step ends before the next starts.
    product.setStaging(formula.steps && !tiling.loop ? scope.subtile
                                                     : lowering.numStaged++);

  if (isInteger) {
    Value sum = product;
    if (isa<FloatType>(factors.element)) {
      sum = b.convert<arith::FPToSIOp>(sum, b.getI32Type());
    } else {
      product.setLhsUnsigned(factors.lhsUnsigned);
      product.setRhsUnsigned(factors.rhsUnsigned);
    }
    return accumulator ? b.add(accumulator, b.widen(sum)) : b.widen(sum);
  }
  if (!addsApart || !accumulator)
    return product;
  if (auto repaired = accumulator.getDefiningOp<arith::MulFOp>())
    return math::FmaOp::create(b, repaired.getLhs(), repaired.getRhs(),
                               product);
  return b.apply<arith::AddFOp>(accumulator, product);
}

/// `total + term` as one multiply-add, if the term is one position's product
/// times a scale. Returns null otherwise.
Value Products::scaleAndAdd(Value total, Value term, Scope &scope) {
  auto sum = term.getDefiningOp<alg::ReduceOp>();
  if (!sum || sum.getKind() != alg::ReduceKind::Sum || !foldsBlock(sum) ||
      scope.find(getBoundIndex(sum))->origin)
    return nullptr;
  auto select = sum.getValue().getDefiningOp<arith::SelectOp>();
  auto scaled =
      select ? select.getTrueValue().getDefiningOp<arith::MulFOp>() : nullptr;
  if (!scaled || select.getCondition() != scope.sweep.getKept() ||
      !matchPattern(select.getFalseValue(), m_AnyZeroFloat()) ||
      !scaled.getLhs().getDefiningOp<alg::ContractOp>())
    return nullptr;
  TileBuilder &b = *scope.builder;
  Values operands =
      b.broadcastTogether({lower(scaled.getLhs(), scope),
                           lower(scaled.getRhs(), scope), lower(total, scope)});
  Value next = math::FmaOp::create(b, operands[0], operands[1], operands[2]);
  return get<Ranges>().selectKept(next, operands[2], scope);
}

/// Lets a block's product add to its state in place. Returns null otherwise.
Value Products::multiplyAndAdd(arith::AddFOp add, Scope &scope) {
  if (Value sum = scaleAndAdd(add.getLhs(), add.getRhs(), scope))
    return sum;
  for (unsigned side : {1, 0}) {
    auto contract = add.getOperand(side).getDefiningOp<alg::ContractOp>();
    if (!contract || !contract->hasOneUse() ||
        !(foldsBlock(contract) ||
          (Formula::isWhole(contract.getIndex()) &&
           getShapeIn(contract, scope) == getShapeIn(add, scope))))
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
