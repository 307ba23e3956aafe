//===- Formula.cpp - Facts about a fused function -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Formula.h"

#include "MaskPattern.h"
#include "Packing.h"
#include "Tile/TileOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace raddle::tile {

Value getBoundIndex(Operation *op) {
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([](alg::ReduceOp reduce) { return reduce.getIndices().front(); })
      .Case<alg::ContractOp, alg::SweepOp, alg::StepsOp>(
          [](auto binder) { return binder.getIndex(); })
      .Default([](Operation *) { return Value(); });
}

Location nameByIndex(Operation *reduction) {
  return NameLoc::get(
      getBoundIndex(reduction).getDefiningOp<alg::IndexOp>().getNameAttr(),
      reduction->getLoc());
}

bool isReduced(Value index) {
  return llvm::any_of(index.getUsers(), [&](Operation *user) {
    return getBoundIndex(user) == index;
  });
}

bool foldsBlock(Operation *op) {
  auto sweep = dyn_cast_or_null<alg::SweepOp>(op->getParentOp());
  return sweep && getBoundIndex(op) == sweep.getIndex();
}

bool needsLoop(Operation *op) {
  Value index = getBoundIndex(op);
  return index && !foldsBlock(op) && !alg::isAsWritten(index);
}

/// Whether two values are computed alike. A sweep has copies of its own.
static bool areAlike(Value a, Value b,
                     DenseMap<std::pair<Value, Value>, bool> &known) {
  Operation *first = a.getDefiningOp(), *second = b.getDefiningOp();
  if (a == b || !first || !second || isa<alg::IndexOp, alg::SweepOp>(first))
    return a == b;
  if (auto found = known.find({a, b}); found != known.end())
    return found->second;
  bool alike = OperationEquivalence::isEquivalentTo(
      first, second,
      [&](Value x, Value y) { return success(areAlike(x, y, known)); }, nullptr,
      OperationEquivalence::IgnoreLocations);
  return known[{a, b}] = alike;
}

/// The value that `factor` rounds, and the condition without which it is 0.
static std::pair<Value, Value> matchWeight(Value factor) {
  auto rounded = factor.getDefiningOp<arith::TruncFOp>();
  Value weight = rounded ? rounded.getIn() : nullptr;
  auto masked = weight ? weight.getDefiningOp<arith::SelectOp>() : nullptr;
  if (masked && matchPattern(masked.getFalseValue(), m_AnyZeroFloat()))
    return {masked.getTrueValue(), masked.getCondition()};
  return {weight, nullptr};
}

/// Null unless `tensor` has the form that the Fuse stage gives an unordered
/// one.
static Formula::Scattered matchScattered(alg::TensorOp tensor) {
  auto total = tensor.getValue().getDefiningOp<arith::AddFOp>();
  if (!total || !tensor->hasAttr(alg::kUnorderedAttr))
    return {};
  alg::IndexSet summed;
  Value term = total.getRhs();
  while (auto sum = term.getDefiningOp<alg::ReduceOp>()) {
    summed.insert_range(sum.getIndices());
    term = sum.getValue();
  }
  auto picked = term.getDefiningOp<arith::SelectOp>();
  auto equal =
      picked ? picked.getCondition().getDefiningOp<arith::CmpIOp>() : nullptr;
  if (!equal || summed.empty())
    return {};
  return {picked.getTrueValue(), equal.getLhs(), equal.getRhs(), summed};
}

static bool isScattered(alg::TensorOp tensor) {
  return llvm::is_contained(tensor.getAxes(), matchScattered(tensor).axis);
}

static Formula::Added matchAdded(alg::TensorOp tensor) {
  Formula::Scattered placed = matchScattered(tensor);
  auto product =
      placed ? placed.term.getDefiningOp<alg::ContractOp>() : nullptr;
  auto [weight, mask] =
      product ? matchWeight(product.getLhs()) : std::pair<Value, Value>();
  if (!weight || placed.position != placed.summed.front())
    return {};
  Formula::Added added = {tensor, product, placed.position, weight, mask};
  DenseMap<std::pair<Value, Value>, bool> known;
  for (auto sweep : tensor->getBlock()->getOps<alg::SweepOp>())
    for (auto own : sweep.getOps<alg::ContractOp>())
      if (auto [other, kept] = matchWeight(own.getLhs());
          kept && kept == sweep.getKept() &&
          own.getLhs().getType() == product.getLhs().getType() &&
          areAlike(added.weight, other, known))
        added.factor = own.getLhs();
  return added;
}

Formula::Formula(func::FuncOp function, const alg::Typical &typical)
    : function(function), typical(typical) {
  for (Value result : function.front().getTerminator()->getOperands()) {
    auto tensor = result.getDefiningOp<alg::TensorOp>();
    if (isScattered(tensor)) {
      scattered = matchScattered(tensor);
    } else if (tensor->hasAttr(alg::kUnorderedAttr)) {
      added = matchAdded(tensor);
      continue;
    }
    results.push_back(tensor);
    axes.insert_range(getAxes(tensor));
    // One more index may give rows to a formula that has none.
    axes.insert_range(free.get(getTerm(tensor)));
  }
  findSteps();
  readsOverwritten =
      llvm::any_of(function.getArguments(), [&](BlockArgument argument) {
        return !argument.use_empty() &&
               function.getArgAttr(argument.getArgNumber(), alg::kInPlaceAttr);
      });
  function.walk([&](Operation *op) {
    if (needsLoop(op))
      loops.push_back(op);
    if (auto product = dyn_cast<alg::ContractOp>(op))
      products.push_back(product);
  });
  function.walk<WalkOrder::PreOrder>([&](Operation *op) {
    auto inherits = [&](const DenseSet<Value> &set) {
      return llvm::any_of(op->getOperands(),
                          [&](Value operand) { return set.contains(operand); });
    };
    if (auto sweep = dyn_cast<alg::SweepOp>(op)) {
      stateful.insert_range(sweep.getBody()->getArguments());
      reduced.insert_range(sweep.getStates());
    }
    if (foldsBlock(op) || inherits(stateful))
      stateful.insert_range(op->getResults());
    if (getBoundIndex(op) ||
        isa<alg::CarriedOp, alg::PrefixOp, alg::RenameOp>(op) ||
        inherits(reduced))
      reduced.insert_range(op->getResults());
    if (auto index = dyn_cast<alg::IndexOp>(op);
        index ? index.getAsWritten()
              : !isa<alg::RedoOp>(op) && inherits(written))
      written.insert_range(op->getResults());
  });
}

Formula::~Formula() = default;

void Formula::findSteps() {
  for (alg::RewriteOp op : function.getOps<alg::RewriteOp>())
    rewrite = op;
  for (alg::StepsOp op : function.getOps<alg::StepsOp>())
    (steps ? writtenSteps : steps) = op;
  if (!steps)
    return;
  for (Value state : steps.getStates())
    axes.insert_range(free.get(state));
  for (alg::TensorOp result : results)
    if (steps.getStates().empty() &&
        llvm::count_if(result.getAxes(), isWhole) > 1)
      wholeRow = *llvm::find_if(result.getAxes(), isWhole);
  axes.remove_if([&](Value index) {
    return index == steps.getIndex() || (isWhole(index) && index != wholeRow);
  });
}

const Packing *Formula::getPacking(Value value, Type type, Value row,
                                   Value column) {
  auto [known, isNew] = packings.try_emplace({value, type, row, column});
  if (isNew)
    if (std::optional<Packing> found =
            Packing::find(*this, value, type, row, column))
      known->second = std::make_unique<Packing>(*found);
  return known->second.get();
}

bool Formula::hasPackedFactor(Value row, Operation *sweep) {
  for (alg::SweepOp own : function.getOps<alg::SweepOp>())
    for (arith::TruncFOp cast : own.getOps<arith::TruncFOp>())
      if (arith::SelectOp mask = findZeroing(cast);
          row && (!sweep || sweep == own) &&
          getPacking(mask ? mask.getTrueValue() : cast.getIn(), cast.getType(),
                     row, own.getIndex()))
        return true;
  return false;
}

MaskPattern &Formula::getPattern(ArrayRef<Value> conditions, Value row,
                                 Value column) {
  SmallVector<const void *> key = {row.getAsOpaquePointer(),
                                   column.getAsOpaquePointer()};
  for (Value condition : conditions)
    key.push_back(condition.getAsOpaquePointer());
  std::unique_ptr<MaskPattern> &pattern = patterns[key];
  if (!pattern)
    pattern = std::make_unique<MaskPattern>(*this, conditions, row, column);
  return *pattern;
}

LogicalResult Formula::verify(func::FuncOp function) {
  if (function.isDeclaration())
    return function.emitOpError("cannot be tiled: it has no body");
  auto isFused = [](Operation *op) {
    return llvm::TypeSwitch<Operation *, bool>(op)
        .Case([](alg::ReduceOp reduce) {
          return reduce.getIndices().size() == 1 && !reduce.getMask();
        })
        .Case([](alg::ReadOp read) {
          return isa<BlockArgument>(read.getTensor());
        })
        .Case([](alg::SweepOp sweep) {
          return isa<func::FuncOp>(sweep->getParentOp());
        })
        .Case<alg::StateOp, alg::ScanOp>([](auto) { return false; })
        .Case([](func::ReturnOp ret) {
          return ret.getNumOperands() > 0 &&
                 llvm::all_of(ret.getOperands(), [&](Value result) {
                   auto tensor = result.getDefiningOp<alg::TensorOp>();
                   return tensor &&
                          (!tensor->hasAttr(alg::kUnorderedAttr) ||
                           (result == ret.getOperands().back() &&
                            (ret.getNumOperands() > 1 ? bool(matchAdded(tensor))
                                                      : isScattered(tensor))));
                 });
        })
        .Default([](Operation *op) {
          return isa_and_present<alg::AlgDialect>(op->getDialect()) ||
                 ((op->hasTrait<OpTrait::Elementwise>() ||
                   op->hasTrait<OpTrait::ConstantLike>()) &&
                  op->getNumResults() == 1 &&
                  op->getResult(0).getType().isSignlessIntOrFloat());
        });
  };
  WalkResult walk = function.getBody().walk([&](Operation *op) {
    if (isFused(op))
      return WalkResult::advance();
    op->emitOpError("cannot be tiled: it is not part of a fused formula");
    return WalkResult::interrupt();
  });
  return failure(walk.wasInterrupted());
}

Attribute Formula::getSize(Value index) {
  return index.getDefiningOp<alg::IndexOp>().getSize();
}

IntegerAttr Formula::getChunkLength(Value index) {
  return index.getDefiningOp()->getAttrOfType<IntegerAttr>(
      alg::kChunkLengthAttr);
}

int64_t Formula::getGrain(Value index) {
  return static_cast<int64_t>(
      index.getDefiningOp<alg::IndexOp>().getGrain().value_or(0));
}

const ProductFamily &Formula::findFamily(const Architecture &target) const {
  for (const ProductAtom &atom : target.products)
    for (alg::ContractOp product : products)
      if (&atom ==
          &target.getProduct(
              getOperand(product.getLhs().getType()).value_or(Operand::F32)))
        return *atom.family;
  return target.getPlainFamily();
}

StringRef Formula::getName(Value index) {
  return index.getDefiningOp<alg::IndexOp>().getName();
}

std::optional<int64_t> Formula::getFixedSize(Value index) {
  if (auto fixed = dyn_cast<IntegerAttr>(getSize(index)))
    return std::max<int64_t>(fixed.getInt(), 0);
  return std::nullopt;
}

Value Formula::getPosition(Value axis) const {
  if (axis == scattered.axis)
    return scattered.position;
  Value at = axis.getDefiningOp<alg::IndexOp>().getAt();
  return at ? at : axis;
}

alg::IndexSet Formula::getAxes(alg::TensorOp result) {
  alg::IndexSet indices = scattered.summed;
  for (Value axis : result.getAxes())
    indices.set_union(free.get(getPosition(axis)));
  return indices;
}

double Formula::getTypicalValue(Value value) {
  if (auto known = typicalValues.find(value); known != typicalValues.end())
    return known->second;
  if (APInt constant; matchPattern(value, m_ConstantInt(&constant)))
    return static_cast<double>(constant.getSExtValue());
  Operation *op = value.getDefiningOp();
  if (!op) {
    auto argument = cast<BlockArgument>(value);
    auto name = argument.getOwner() == &function.front()
                    ? function.getArgAttrOfType<StringAttr>(
                          argument.getArgNumber(), alg::kNameAttr)
                    : nullptr;
    return name ? getTypical(name) : NAN;
  }
  auto a = [&] { return getTypicalValue(op->getOperand(0)); };
  auto b = [&] { return getTypicalValue(op->getOperand(1)); };
  double result =
      llvm::TypeSwitch<Operation *, double>(op)
          .Case([&](alg::IndexOp) {
            return std::floor(getTypicalSize(value) / 2);
          })
          .Case([&](alg::SizeOp size) { return getTypical(size.getExpr()); })
          .Case([&](arith::ExtSIOp) { return a(); })
          .Case([&](arith::AddIOp) { return a() + b(); })
          .Case([&](arith::SubIOp) { return a() - b(); })
          .Case([&](arith::MulIOp) { return a() * b(); })
          .Case([&](arith::FloorDivSIOp) { return std::floor(a() / b()); })
          .Case([&](arith::MinSIOp) { return std::fmin(a(), b()); })
          .Case([&](arith::MaxSIOp) { return std::fmax(a(), b()); })
          .Default([](Operation *) { return NAN; });
  return typicalValues[value] = result;
}

int64_t Formula::getTensorNumber(alg::ReadOp read) {
  return cast<BlockArgument>(read.getTensor()).getArgNumber();
}

ArrayAttr Formula::getShape(alg::ReadOp read) {
  return function.getArgAttrOfType<ArrayAttr>(getTensorNumber(read),
                                              alg::kShapeAttr);
}

bool Formula::carriesState(Value value, alg::SweepOp sweep) {
  return value.getParentBlock() == sweep.getBody() && stateful.contains(value);
}

bool Formula::involvesReduction(Value value) { return reduced.contains(value); }

bool Formula::feedsFirstProduct(Value value) {
  SetVector<Value> reached;
  reached.insert(value);
  for (size_t next = 0; next < reached.size(); ++next)
    for (Operation *user : reached[next].getUsers()) {
      if (isa<alg::ContractOp>(user))
        return true;
      if (user->hasTrait<OpTrait::Elementwise>() &&
          !involvesReduction(user->getResult(0)))
        reached.insert(user->getResult(0));
    }
  return false;
}

} // namespace raddle::tile
