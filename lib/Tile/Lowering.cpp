//===- Lowering.cpp - Scopes, arithmetic and global memory ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace raddle::tile {

/// Positions are 32-bit in TMA, and a padded loop runs a little past the end.
constexpr int64_t maxTiledSize = int64_t{1} << 30;

const Binding *Scope::find(Value index) const {
  if (auto found = indices.find(index); found != indices.end())
    return &found->second;
  return parent ? parent->find(index) : nullptr;
}

Lowering::Lowering(Formula &formula, const Tiling &tiling)
    : formula(formula), tiling(tiling),
      builder(formula.function.getLoc(), formula.function.getContext()) {}

OwningOpRef<KernelOp> Lowering::run() {
  StringRef name = formula.function.getName();
  kernel = KernelOp::create(builder, (name + "_0").str(), name,
                            builder.getI64IntegerAttr(1), nullptr, nullptr,
                            nullptr, nullptr, nullptr, nullptr);
  builder.setInsertionPointToStart(&kernel.getRegion().emplaceBlock());
  bindGrid();
  for (Scope &root : roots)
    for (auto [number, result] : llvm::enumerate(formula.results))
      store(static_cast<int64_t>(formula.function.getNumArguments() + number),
            result, root);

  SmallVector<Attribute> requirements, slow;
  for (Value index : narrowed)
    if (Formula::getFixedSize(index).value_or(INT64_MAX) > maxTiledSize)
      requirements.push_back(builder.getDictionaryAttr(
          {{"condition", getHostExpr("<=", Formula::getSize(index),
                                     builder.getI64IntegerAttr(maxTiledSize))},
           {"message", builder.getStringAttr("the size of index '" +
                                             Formula::getName(index) +
                                             "' must be at most 2^30")}}));
  kernel.setRequirementsAttr(builder.getArrayAttr(requirements));
  for (Operation *product : slowProducts) {
    auto where = product->getLoc()->findInstanceOf<FileLineColLoc>();
    slow.push_back(builder.getDictionaryAttr(
        {{"index",
          builder.getStringAttr(Formula::getName(getBoundIndex(product)))},
         {"line", builder.getI64IntegerAttr(where ? where.getLine() : 0)}}));
  }
  kernel.addToReport("off_tensor_cores", builder.getArrayAttr(slow));
  return kernel;
}

Value Lowering::getSize(Value index, TileBuilder &b) {
  if (!index)
    return b.i64(1);
  Attribute size = Formula::getSize(index);
  // Only a computed size can be negative, and it then means an empty range.
  return isa<StringAttr>(size) ? b.parameter(size)
                               : b.max(b.parameter(size), b.i64(0));
}

Scope &Lowering::findHome(Value value, Scope &scope) {
  alg::IndexSet free = formula.free.get(value);
  // A sweep is lowered once, for all of its results.
  if (auto sweep = value.getDefiningOp<alg::SweepOp>())
    for (Value result : sweep.getResults())
      free.insert_range(formula.free.get(result));
  Scope *home = &scope;
  while (
      home->parent &&
      !(home->sweep && formula.carriesState(value, home->sweep)) &&
      llvm::none_of(free, [&](Value i) { return home->indices.contains(i); }))
    home = home->parent;
  return *home;
}

Value Lowering::lower(Value value, Scope &scope) {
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
  return home.values[value] = lowered;
}

Value Lowering::lowerArgument(BlockArgument argument, Scope &home) {
  if (home.sweep && argument == home.sweep.getKept())
    return lowerKept(home);
  return ScalarOp::create(*home.builder, argument.getType(),
                          argument.getArgNumber());
}

Value Lowering::lowerOp(OpResult value, Scope &home) {
  TileBuilder &b = *home.builder;
  Operation *op = value.getOwner();
  Value special =
      llvm::TypeSwitch<Operation *, Value>(op)
          .Case([&](alg::SizeOp size) { return b.parameter(size.getExpr()); })
          .Case([&](alg::ReadOp read) {
            Value staged = readThroughShared(read, home);
            return staged ? staged : gather(read, home);
          })
          .Case<alg::ReduceOp, alg::ContractOp>(
              [&](Operation *op) { return lowerReduction(op, home); })
          .Case([&](alg::SweepOp sweep) {
            lowerSweep(sweep, home);
            return home.values.lookup(value);
          })
          .Case([&](arith::AddFOp add) { return multiplyAndAdd(add, home); })
          .Case([&](arith::SelectOp select) {
            return lowerKeptSelect(select, home);
          })
          .Default([](Operation *) { return Value(); });
  if (special)
    return special;

  Values operands = b.broadcastTogether(llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return lower(operand, home); }));
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(TileBuilder::typeOf(
      TileBuilder::getCommonShape(operands), value.getType()));
  return copy->getResult(0);
}

/// Combines terms from the smallest shape up, so that few operations are on
/// whole tiles.
static Value foldByShape(SmallVector<Value> terms, Value total,
                         function_ref<Value(Value, Value)> combine) {
  llvm::stable_sort(terms, [](Value a, Value b) {
    return getShape(a.getType()) < getShape(b.getType());
  });
  for (Value term : terms)
    total = combine(total, term);
  return total;
}

/// Whether `0 <= position < size`.
static Value isInside(TileBuilder &b, Value position, Value size) {
  return b.apply<arith::CmpIOp>(position, size, arith::CmpIPredicate::ult);
}

static Value getTrue(TileBuilder &b) {
  return arith::ConstantIntOp::create(b, 1, 1);
}

/// The type in which an element of `type` is loaded and stored.
static Type getStorageType(Type type) {
  if (auto integer = dyn_cast<IntegerType>(type))
    return IntegerType::get(type.getContext(),
                            std::max(integer.getWidth(), 8U));
  return type;
}

Value Lowering::gather(alg::ReadOp read, Scope &home) {
  TileBuilder &b = *home.builder;
  int64_t tensor = Formula::getTensorNumber(read);
  Values offsets, checks;
  for (auto [axis, subscript, size] :
       llvm::enumerate(read.getSubscripts(), formula.getShape(read))) {
    Value position = lower(subscript, home);
    offsets.push_back(
        b.mul(position, b.stride(tensor, static_cast<int64_t>(axis))));
    checks.push_back(isInside(b, position, b.parameter(size)));
  }
  Value offset = foldByShape(offsets, b.i64(0),
                             [&](Value x, Value y) { return b.add(x, y); });
  Value valid = foldByShape(checks, getTrue(b),
                            [&](Value x, Value y) { return b.both(x, y); });
  Type element = read.getTensor().getType().getElementType();
  Value stored = GatherOp::create(
      b,
      TileBuilder::typeOf(getShape(offset.getType()), getStorageType(element)),
      tensor, offset, valid);
  if (element.isInteger(1))
    return b.apply<arith::CmpIOp>(stored, b.zero(b.getI8Type()),
                                  arith::CmpIPredicate::ne);
  if (isa<FloatType>(element) || element.isInteger(64))
    return stored;
  return element.isUnsignedInteger()
             ? b.convert<arith::ExtUIOp>(stored, b.getI64Type())
             : b.widen(stored);
}

void Lowering::store(int64_t number, alg::TensorOp result, Scope &root) {
  TileBuilder &b = builder;
  b.setLoc(result.getLoc());
  Value value = lower(result.getValue(), root);
  Type stored = getStorageType(result.getType().getElementType());
  if (result.getValue().getType().isInteger(1))
    value = b.convert<arith::ExtUIOp>(value, stored);
  else if (result.getValue().getType() != stored)
    value = b.convert<arith::TruncIOp>(value, stored);

  Values offsets, checks;
  Value columns = b.i32(1), stride = b.i64(1);
  Point shape = {subtileRows, 1};
  for (auto [axis, index] : llvm::enumerate(result.getAxes())) {
    const Binding &binding = *root.find(index);
    Value size = getSize(index, b);
    Value step = b.stride(number, static_cast<int64_t>(axis));
    Value first = binding.alongColumns() ? binding.origin : binding.position;
    offsets.push_back(b.mul(first, step));
    checks.push_back(isInside(b, first, size));
    if (binding.alongColumns()) {
      shape[1] = binding.extent;
      columns = b.narrow(b.min(b.sub(size, first), b.i64(binding.extent)));
      stride = step;
    }
  }
  // Along an index that this result lacks, only the first position writes.
  for (Value index : formula.axes)
    if (const Binding *binding = root.find(index);
        !llvm::is_contained(result.getAxes(), index))
      checks.push_back(
          b.equal(binding->alongColumns() ? binding->origin : binding->position,
                  b.i64(0)));
  if (!tiling.row)
    checks.push_back(b.equal(b.iota(0, subtileRows), b.i64(0)));

  Value offset = foldByShape(offsets, b.i64(0),
                             [&](Value x, Value y) { return b.add(x, y); });
  Value valid = foldByShape(checks, getTrue(b),
                            [&](Value x, Value y) { return b.both(x, y); });
  StoreOp::create(b, b.broadcast(value, shape), number, offset, valid, columns,
                  stride, root.subtile, nullptr);
}

} // namespace raddle::tile
