//===- TileOps.cpp - Verifiers and queries of the tile dialect ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tile/TileOps.h"
#include "TensorMemoryOps.h"
#include "Tile/ColumnSets.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Transforms/RegionUtils.h"

#include <numeric>

using namespace mlir;
using namespace raddle;
using namespace raddle::tile;

static bool yields(Block &block, TypeRange types) {
  auto yield = block.empty() ? nullptr : dyn_cast<YieldOp>(block.back());
  return yield && llvm::equal(yield.getOperandTypes(), types);
}

static bool broadcastsTo(Type narrow, Type wide) {
  if (!isRegisterTile(narrow))
    return true;
  for (auto [from, to] : llvm::zip(getShape(narrow), getShape(wide)))
    if (from != 1 && from != to)
      return false;
  return getLayout(wide).projectRegisters(getLayout(narrow)).has_value();
}

static bool hasAccumulatorLayout(Type type, const Architecture &target) {
  return target.getPlainFamily().canAccumulate(getLayout(type));
}

static bool holdsSubtile(Point shape, int64_t firstRow, Type subtile) {
  int64_t rows = getShape(subtile)[0];
  return firstRow >= 0 && firstRow % rows == 0 && shape[0] % rows == 0 &&
         firstRow < shape[0];
}

Value tile::combine(OpBuilder &builder, Location loc, Combiner kind, Value lhs,
                    Value rhs) {
  constexpr std::array<std::array<StringLiteral, 2>, 3> names = {
      {{arith::AddIOp::getOperationName(), arith::AddFOp::getOperationName()},
       {arith::MaxSIOp::getOperationName(),
        arith::MaximumFOp::getOperationName()},
       {arith::MinSIOp::getOperationName(),
        arith::MinimumFOp::getOperationName()}}};
  bool isFloat = isa<FloatType>(getElementTypeOrSelf(lhs));
  StringRef name = names[static_cast<unsigned>(kind)][isFloat ? 1 : 0];
  return builder
      .create(loc, builder.getStringAttr(name), {lhs, rhs}, lhs.getType())
      ->getResult(0);
}

//===----------------------------------------------------------------------===//
// Structure
//===----------------------------------------------------------------------===//

const Architecture &KernelOp::getArchitecture() {
  return *Architecture::find(getTarget());
}

bool KernelOp::needsOneRole() {
  return !getArchitecture().hasPartialBarriers &&
         llvm::any_of(collect<ProductOp>(), [](ProductOp product) {
           return product.getStaging().has_value();
         });
}

bool KernelOp::hasProducts() {
  return walk([](Operation *op) {
           return isa<ProductOp, MultiplyOp>(op) ? WalkResult::interrupt()
                                                 : WalkResult::advance();
         })
      .wasInterrupted();
}

SmallVector<LoopOp, 2> KernelOp::getLoops() { return collect<LoopOp>(); }

int64_t KernelOp::getNumSubtiles() {
  int64_t count = 1;
  for (StoreOp store : collect<StoreOp>())
    count = std::max(count, store.getSubtile() + 1);
  return count;
}

void KernelOp::require(Attribute condition, const Twine &message) {
  Builder b(getContext());
  SetVector<Attribute> all;
  if (ArrayAttr known = getRequirementsAttr())
    all.insert_range(known);
  all.insert(b.getDictionaryAttr(
      {{"condition", condition}, {"message", b.getStringAttr(message)}}));
  setRequirementsAttr(b.getArrayAttr(all.getArrayRef()));
}

void KernelOp::addToReport(StringRef key, Attribute value) {
  NamedAttrList report(getReportAttr());
  report.set(key, value);
  setReportAttr(report.getDictionary(getContext()));
}

LogicalResult KernelOp::verify() {
  if (!Architecture::find(getTarget()))
    return emitOpError("has an unknown target");
  if (getWarps() < warpgroupWarps || getWarps() % warpgroupWarps != 0)
    return emitOpError("must give a sub-tile whole warpgroups");
  if (getPaired() && getCluster() != 2)
    return emitOpError("can be paired only in clusters of two");
  if (getLoops().size() > 1 && !getArchitecture().canPipelineSeveral())
    return emitOpError("may hold only one pipelined loop on ") << getTarget();
  return success();
}

LogicalResult KernelOp::verifySymbolUses(SymbolTableCollection &symbols) {
  if (!symbols.lookupNearestSymbolFrom<func::FuncOp>(*this, getFunctionAttr()))
    return emitOpError("is for ") << getFunctionAttr() << ", not a function";
  return success();
}

LogicalResult LoopOp::verifyRegions() {
  if ((*this)->getParentOfType<LoopOp>())
    return emitOpError("cannot be inside another");
  SmallVector<Type> arguments = {getTrips().getType()};
  llvm::append_range(arguments, getResultTypes());
  if (!llvm::equal(getBody()->getArgumentTypes(), arguments))
    return emitOpError("must take the trip, an i32, and then the states");
  if (!yields(*getBody(), getResultTypes()))
    return emitOpError("must yield the next value of each state");
  return success();
}

Value LoopOp::getVariable(Value value) {
  auto state = dyn_cast<BlockArgument>(value);
  bool isState = state && state.getOwner() == getBody() && state != getTrip();
  return isState ? getYielded()[state.getArgNumber() - 1] : value;
}

LogicalResult LoopOp::verifySteps() {
  for (Operation &op : getBody()->without_terminator())
    if (!isa<StepOp>(op))
      return op.emitOpError("is not in a step; run -raddle-form-steps first");
  DenseSet<Value> yielded;
  for (Value next : getYielded())
    if (!next.getDefiningOp<StepOp>() || !yielded.insert(next).second)
      return emitOpError("must yield a step's result for each state, and each "
                         "result once");
  return success();
}

ProductOp StepOp::getProduct() {
  OperandRange yielded = getBody()->getTerminator()->getOperands();
  return yielded.empty() ? nullptr : yielded.front().getDefiningOp<ProductOp>();
}

MultiplyOp StepOp::getMultiply() {
  auto products = getOps<MultiplyOp>();
  return products.empty() ? nullptr : *products.begin();
}

bool StepOp::isLoad() { return fillsRing() && !getSubtile() && !getMultiply(); }

StepOp StepOp::getUnderlying() {
  for (StepOp other : (*this)->getBlock()->getOps<StepOp>())
    if (other.getLabel() == getOver() && other->isBeforeInBlock(*this) &&
        other.fillsRing())
      return other;
  return nullptr;
}

bool StepOp::isAwaited() {
  return isLoad() ? !getArchitecture(*this).copy.isBulk
                  : getProduct() && getProduct().getAtom().family->isAsync;
}

bool StepOp::isChained() {
  ProductOp product = getProduct();
  auto loop = (*this)->getParentOfType<LoopOp>();
  auto state = product
                   ? dyn_cast_or_null<BlockArgument>(product.getAccumulator())
                   : nullptr;
  return state && state.hasOneUse() && getResult(0).hasOneUse() &&
         loop.getYielded()[state.getArgNumber() - 1] == getResult(0) &&
         isa<SharedType>(product.getLhs().getType()) && !product.getStaging();
}

SetVector<Value> StepOp::getInputs() {
  SetVector<Value> inputs;
  getUsedValuesDefinedAbove(getRegion(), getRegion(), inputs);
  return inputs;
}

SetVector<StepOp> StepOp::getSources() {
  SetVector<StepOp> sources;
  for (Value input : getInputs())
    if (auto step = input.getDefiningOp<StepOp>(); step && step.fillsRing())
      sources.insert(step);
  return sources;
}

LogicalResult StepOp::verifyScheduled() {
  if (!getRole() || !getStart() || (isAwaited() && !getRetire()) ||
      (fillsRing() && !getDepth()) ||
      !(*this)->getParentOfType<LoopOp>().getIi())
    return emitOpError("has no schedule; run -raddle-solve-schedule first");
  return success();
}

LogicalResult StepOp::verifyRegions() {
  if (!yields(*getBody(), getResultTypes()) ||
      (getNumResults() == 0 && getOps<StoreOp>().empty() && !getMultiply()))
    return emitOpError(
        "must yield its results, and have at least one unless it stores");
  if (((fillsRing() && getOps<DepositOp>().empty()) || getMultiply()) ==
      getSubtile().has_value())
    return emitOpError("must belong to a sub-tile unless it loads, or "
                       "multiplies into tensor memory");
  if (getMultiply() && (getBody()->getOperations().size() != 2 ||
                        !llvm::equal(getMultiply()->getResults(),
                                     getBody()->back().getOperands())))
    return emitOpError("with a product must yield that product alone");
  if (getOver() && !(fillsRing() && getUnderlying()))
    return emitOpError("can lie only over the ring of an earlier step");
  int64_t subtile = getSubtile().value_or(0);
  if (subtile < 0 ||
      subtile >= (*this)->getParentOfType<KernelOp>().getNumSubtiles())
    return emitOpError("belongs to a sub-tile that the kernel does not store");
  size_t products = llvm::range_size(getBody()->getOps<ProductOp>());
  if (products > 0 && (products > 1 || getNumResults() > 1 || !getProduct()))
    return emitOpError("with a product must yield that product alone");
  return success();
}

//===----------------------------------------------------------------------===//
// Registers
//===----------------------------------------------------------------------===//

LogicalResult BroadcastOp::verify() {
  if (!broadcastsTo(getSource().getType(), getType()))
    return emitOpError("must repeat along dimensions of extent 1, within each "
                       "thread");
  return success();
}

LogicalResult PermuteOp::verify() {
  int64_t count = getLayout(getType()).getNumRegisters();
  if (std::ssize(getFrom()) != count || llvm::any_of(getFrom(), [&](int64_t n) {
        return n < -1 || n >= count * getNumOperands();
      }))
    return emitOpError("must name a source for each of ")
           << count << " elements";
  return success();
}

RegisterLayout ReduceOp::getResultLayout() {
  return isRegisterTile(getType())
             ? getLayout(getType())
             : getLayout(getSource().getType()).collapse(1);
}

LogicalResult ReduceOp::verify() {
  const RegisterLayout &source = getLayout(getSource().getType());
  RegisterLayout result = getResultLayout();
  if (getShape(getType())[0] != source.getShape()[0] ||
      (result != source.foldRegisters(1) && result != source.collapse(1)))
    return emitOpError("must fold each row within threads, or fold it whole");
  if (source.splitsRows() && source.getShape()[0] != 1)
    return emitOpError("can combine several warps only for a single row");
  return success();
}

bool SpreadOp::mayTake(int64_t reg, int64_t source) {
  const RegisterLayout &layout = getLayout(getType());
  unsigned dim = getShape(getType())[0] > 1 ? 0 : 1;
  int64_t lanes = countValues(layout.lanes),
          first = locate(layout.registers, reg)[dim],
          last = first + locate(layout.lanes, lanes - 1)[dim] +
                 locate(layout.warps, countValues(layout.warps) - 1)[dim];
  return first / lanes <= source && source <= last / lanes;
}

LogicalResult SpreadOp::verify() {
  const RegisterLayout &source = getLayout(getSource().getType());
  auto [rows, columns] = getShape(getType());
  int64_t lanes = countValues(source.lanes);
  if (std::min(rows, columns) != 1 || getBits(getType()) != 32 ||
      getShape(getSource().getType()) != Point{1, rows * columns} ||
      source.getNumRegisters() * lanes != rows * columns ||
      locate(source.lanes, lanes - 1)[1] != lanes - 1)
    return emitOpError("takes a row of words, with neighbours in neighbouring "
                       "lanes, to a row or a column of its length");
  return success();
}

LogicalResult PrefixOp::verify() {
  Type type = getAfter().getType();
  auto suits = [&](Value x) { return !x || x.getType() == type; };
  if ((!getScale() && !getTerm()) || !suits(getScale()) || !suits(getTerm()) ||
      getShape(getInit().getType()) != Point{getShape(type)[0], 1} ||
      !broadcastsTo(getInit().getType(), type))
    return emitOpError("takes one start for each row, and a scale or a term "
                       "of its result's type");
  if (getLayout(type).splitsRows() && getShape(type)[0] != 1)
    return emitOpError("can join several warps only for a single row");
  return success();
}

SmallVector<uint64_t> PatternOp::findLanes(int64_t reg) {
  const RegisterLayout &layout = getLayout(getType());
  Point own = locate(layout.registers, reg);
  SmallVector<uint64_t> warps(countValues(layout.warps));
  for (int64_t lane : llvm::seq(countValues(layout.lanes))) {
    auto [row, column] = locate(layout.lanes, lane);
    for (int64_t warp : llvm::seq(std::ssize(warps))) {
      Point corner = locate(layout.warps, warp);
      auto bits = static_cast<uint64_t>(getRows()[own[0] + row + corner[0]]);
      warps[warp] |= (bits >> (own[1] + column + corner[1]) & 1) << lane;
    }
  }
  return warps;
}

std::optional<bool> PatternOp::getConstant(int64_t reg) {
  SmallVector<uint64_t> warps = findLanes(reg);
  if (llvm::all_equal(warps) &&
      llvm::popcount(warps[0]) % countValues(getLayout(getType()).lanes) == 0)
    return warps[0] != 0;
  return std::nullopt;
}

LogicalResult PatternOp::verify() {
  auto [rows, columns] = getShape(getType());
  if (!isRegisterTile(getType()) || std::ssize(getRows()) != rows ||
      columns > 64)
    return emitOpError(
        "gives a tile of at most 64 columns, from a word for each row");
  return success();
}

LogicalResult ColumnsOp::verify() {
  for (Type bound : getOperandTypes())
    if (!isRegisterTile(getType()) || getShape(bound)[1] != 1 ||
        !broadcastsTo(bound, getType()))
      return emitOpError("takes one bound for each row of a tile, or for all");
  if (std::optional<int64_t> period = getPeriod();
      period &&
      (*period < productDepth || *period > longestPeriod ||
       !llvm::isPowerOf2_64(*period) || getShape(getType())[1] % *period != 0 ||
       getLayout(getType()).splitsRows()))
    return emitOpError(
        "needs a period of 16, 32 or 64 that divides the columns of one warp");
  return success();
}

//===----------------------------------------------------------------------===//
LogicalResult RescaleOp::verify() {
  Type factor = getFactor().getType();
  if (getShape(factor)[1] != 1 || !broadcastsTo(factor, getType()))
    return emitOpError("takes one factor for each row");
  return success();
}

// Memory and products

//===----------------------------------------------------------------------===//

int64_t LoadOp::getSharers() {
  auto kernel = (*this)->getParentOfType<KernelOp>();
  return kernel && getMulticast() ? kernel.getCluster() : 1;
}

bool LoadOp::passesThroughRegisters() {
  const Architecture &target = getArchitecture(*this);
  return !target.copy.isBulk &&
         (!target.copy.isDirect || getTransposed() ||
          (getBoxRows() && !target.copy.gathersDirectly));
}

LogicalResult LoadOp::verifyRegions() {
  if (getType().getRows() == 1 || getType().getTensor())
    return emitOpError("cannot fill a table, or tensor memory");
  Type i32 = IntegerType::get(getContext(), 32);
  if (!getBoxes().empty()) {
    Block &boxes = getBoxes().front();
    if (!getOrigin().empty() || boxes.empty() ||
        !llvm::equal(boxes.getArgumentTypes(), ArrayRef(i32)) ||
        !yields(boxes, SmallVector<Type>(getBoxOrigin().size(), i32)))
      return emitOpError("must map a row to an origin, or take one origin");
  }
  if (getMulticast() && (getBoxRows() || getSuspect() ||
                         getType().getRows() % (8 * getSharers()) != 0))
    return emitOpError("can share only one plain box, in groups of 8 rows");
  int64_t height = getBoxHeight();
  const Architecture &target = getArchitecture(*this);
  if (target.copy.isBulk ? height < 1 || height > maxExtent ||
                               getType().getRows() % height != 0 ||
                               height * getType().getLayout().swizzle %
                                       SharedLayout::boxAlignment !=
                                   0
                         : getBoxRows().value_or(1) != 1)
    return emitOpError("cannot be cut into boxes of ") << height << " rows";
  if (getTransposed() && !target.copy.transposes)
    return emitOpError("cannot transpose on ") << target.name;
  if (!target.copy.isBulk &&
      (!getSizes() || getSizes()->size() != getBoxOrigin().size()))
    return emitOpError("needs a size for each axis, since threads copy it");
  if (!target.copy.isBulk &&
      (getType().getRows() % WaveTile::blockRows != 0 ||
       getType().getColumns() %
               getStepDepth(getType().getElementType(), target) !=
           0))
    return emitOpError("must be made of whole fragments");
  auto rank = static_cast<int64_t>(getBoxOrigin().size());
  if (rank < 2 || rank > 5)
    return emitOpError("needs a tensor of rank 2 to 5, not ") << rank;
  if (getRowAxis() < 0 || getRowAxis() >= rank - 1)
    return emitOpError("must take its rows along an axis before the last");
  if (getKept().empty() != !getSuspect())
    return emitOpError("needs a region exactly if it scrubs");
  if (!getSuspect())
    return success();

  if (!llvm::equal(getKept().getArgumentTypes(), ArrayRef{i32, i32}) ||
      !yields(getKept().front(), getSuspect().getType()))
    return emitOpError("region must map a row and a column to an i1");
  return success();
}

LogicalResult TransposeOp::verify() {
  SharedType source = getSource().getType();
  if (source.getElementBytes() == 2 ||
      source.getElementType() != getType().getElementType() ||
      source.getShape(true) != getType().getShape(false))
    return emitOpError("must swap the two extents of a tile of bytes or words");
  return success();
}

LogicalResult TabulateOp::verifyRegions() {
  Type f32 = Float32Type::get(getContext()),
       i32 = IntegerType::get(getContext(), 32);
  if (!getArchitecture(*this).copy.isBulk)
    return emitOpError("needs a target with a loading role");
  if (getType().getElementType() != f32 ||
      !llvm::equal(getBody()->getArgumentTypes(), ArrayRef(i32)) ||
      !yields(*getBody(), f32))
    return emitOpError("must map a column to an f32");
  return success();
}

LogicalResult DepositOp::verify() {
  Type source = getSource().getType(), element = getElementTypeOrSelf(source);
  if (!getParts().empty() && isTensorTile(getType(0)))
    return verifyTensorDeposit(*this);
  const ProductAtom *atom =
      findProduct(*this, element, /*inTensorMemory=*/false);
  if (!atom || !atom->family->isAsync || getAccumulator())
    return emitOpError("needs products that read shared memory by themselves");
  auto isPart = [&](Type type) {
    auto part = cast<SharedType>(type);
    return part.getElementType() == element && part.getElementBytes() == 2 &&
           Point{part.getRows(), part.getColumns() * getNumResults()} ==
               getShape(source);
  };
  if (getParts().empty() || !atom->family->canAccumulate(getLayout(source)) ||
      !llvm::all_of(getResultTypes(), isPart))
    return emitOpError("must cut a 16-bit accumulator into equal parts");
  return success();
}

bool LookUpOp::takesDiagonals() { return getShape(getType())[0] > 1; }

int64_t LookUpOp::countEntries() {
  const RegisterLayout &layout = getLayout(getType());
  llvm::SmallDenseSet<int64_t, 64> diagonals;
  for (int64_t reg : llvm::seq(layout.getNumRegisters())) {
    auto [row, column] = locate(layout.registers, reg);
    diagonals.insert(row - column);
  }
  return diagonals.size();
}

LogicalResult LookUpOp::verify() {
  SharedType table = getTable().getType();
  auto [rows, columns] = getShape(getType());
  if (!table.getElementType().isF32() || !getType().getElementType().isF32() ||
      table.getRows() != 1)
    return emitOpError("must give the f32 of a table");
  if (takesDiagonals()) {
    if (getFirstRow() < 0 ||
        getFirstRow() + rows + columns - 1 > table.getColumns())
      return emitOpError("needs an entry for each diagonal");
  } else if (columns != table.getColumns() || getFirstRow() != 0 ||
             getLayout(getType()).getRun(1) % 2 != 0) {
    return emitOpError("must give a table's one row, in pairs of columns");
  }
  return success();
}

LogicalResult ReadOp::verify() {
  SharedType source = getSource().getType();
  if (source.getTensor())
    return verifyTensorRead(*this);
  Point shape = source.getShape(getTransposed());
  const Architecture &target = getArchitecture(*this);
  if (getTransposed() && !target.readsTransposed)
    return emitOpError("cannot transpose on ") << target.name;
  if (source.getElementBytes() != 2 &&
      (source.getElementBytes() != 1 || getTransposed() || !target.copy.isBulk))
    return emitOpError("needs 16-bit elements, or upright bytes from TMA");
  if (!holdsSubtile(shape, getFirstRow(), getType()) ||
      !hasAccumulatorLayout(getType(), target) ||
      getShape(getType())[1] != shape[1] ||
      getType().getElementType() != source.getElementType())
    return emitOpError("must give a sub-tile's whole rows, in the layout "
                       "of an accumulator");
  return success();
}

LogicalResult tile::verifyProduct(Operation *op, int64_t firstRow,
                                  bool lhsTransposed, bool rhsTransposed,
                                  bool isStaged) {
  Type lhs = op->getOperand(0).getType(), result = op->getResult(0).getType();
  Type given = op->getOperand(1).getType();
  if (isRegisterTile(given) != isStaged)
    return op->emitOpError("needs a staging buffer exactly if its right factor "
                           "is in registers");
  const Architecture &target = getArchitecture(op);
  if (isTensorTile(lhs) || isTensorTile(given))
    return op->emitOpError("cannot read tensor memory");
  Type element = asShared(given).getElementType();
  const ProductAtom *atom = findProduct(op, element, /*inTensorMemory=*/false);
  if (!atom)
    return op->emitOpError("cannot multiply ")
           << element << " on " << target.name;
  // Threads that transpose their loads can do so as they stage a tile too.
  if (!atom->readsAcross &&
      (lhsTransposed ||
       !(rhsTransposed || (isStaged && target.copy.transposes))))
    return op->emitOpError("needs factors that are contiguous in the sum");
  if (isStaged &&
      (getLayout(given).getRun(1) % 2 != 0 || getBits(element) == 8 ||
       failed(SharedType::verify([&] { return op->emitOpError(); },
                                 getShape(given)[0], getShape(given)[1],
                                 getElementTypeOrSelf(given), false))))
    return op->emitOpError("cannot stage its right factor");
  SharedType rhs = asShared(given);
  auto shared = dyn_cast<SharedType>(lhs);
  Point left = shared ? shared.getShape(lhsTransposed) : getShape(lhs);
  Point right = rhs.getShape(rhsTransposed);
  if ((shared ? shared.getElementType() : getElementTypeOrSelf(lhs)) !=
          rhs.getElementType() ||
      getElementTypeOrSelf(result) != getSumType(element))
    return op->emitOpError("multiplies one element type and gives ")
           << getSumType(element);
  if (int64_t step = getStepDepth(element, target);
      left[1] != right[0] || left[1] % step != 0)
    return op->emitOpError("needs one depth, a multiple of ")
           << step << ", but has " << left[1] << " and " << right[0];
  if (!holdsSubtile(left, firstRow, result))
    return op->emitOpError("needs ")
           << getShape(result)[0] << " rows from row " << firstRow << " on";
  if (!shared && (lhsTransposed || !atom->family->canTakeLeftFactor(
                                       getLayout(lhs), getLayout(result))))
    return op->emitOpError("needs registers in the layout of an accumulator");
  if (!atom->family->canAccumulate(getLayout(result)) ||
      getShape(result)[1] != right[1] || right[1] > maxExtent)
    return op->emitOpError("must give an accumulator of ")
           << right[1] << " columns, at most 256";
  return success();
}

LogicalResult ProductOp::verify() {
  return verifyProduct(*this, getFirstRow(), getLhsTransposed(),
                       getRhsTransposed(), getStaging().has_value());
}

LogicalResult GatherOp::verify() {
  int64_t vector = getVector();
  int64_t bits = getElementTypeOrSelf(getType()).getIntOrFloatBitWidth();
  std::optional<int64_t> dim = getContiguous();
  if (vector != 1 &&
      (!dim || !isRegisterTile(getType()) || !llvm::isPowerOf2_64(vector) ||
       bits > 32 || vector * bits > 8 * vectorBytes ||
       getLayout(getType()).getRun(*dim) % vector != 0))
    return emitOpError("cannot read ") << vector << " neighbours at once";
  return success();
}

LogicalResult SurveyOp::verifyRegions() {
  Type i64 = getBegin().getType();
  if (!llvm::equal(getBody()->getArgumentTypes(), ArrayRef(i64)) ||
      !yields(*getBody(), {i64}))
    return emitOpError("must map a position to an i64");
  return success();
}

LogicalResult SiftOp::verifyRegions() {
  Type i32 = getCount().getType();
  SmallVector<Type> flags(getList().size(), IntegerType::get(getContext(), 1));
  if (!llvm::equal(getBody()->getArgumentTypes(), ArrayRef(i32)) ||
      !yields(*getBody(), flags))
    return emitOpError("must map a number to an i1 for each test");
  return success();
}

LogicalResult IfAnyOp::verifyRegions() {
  Type among = getAmong().getType();
  for (Type flags : getFlags().getTypes())
    if (isRegisterTile(among) && getShape(flags)[0] > 1 &&
        !getLayout(flags).projectRegisters(getLayout(among)))
      return emitOpError("needs an `among` that repeats to its flags' layout");
  if (getODSOperands(2).getTypes() != getResultTypes() ||
      !yields(*getBody(), getResultTypes()))
    return emitOpError("must yield its own types, and have them otherwise");
  return success();
}

LogicalResult KeepOp::verify() {
  Type type = getValue().getType();
  if (!llvm::is_contained({16U, 32U},
                          getElementTypeOrSelf(type).getIntOrFloatBitWidth()) ||
      getLayout(type).getRun(1) % 2 != 0)
    return emitOpError("saves pairs of elements of 16 or 32 bits");
  return success();
}

KeepOp RecallOp::getKeep() {
  if (auto kernel = (*this)->getParentOfType<KernelOp>())
    for (KeepOp keep : kernel.collect<KeepOp>())
      if (keep.getCache() == getCache())
        return keep;
  return nullptr;
}

LogicalResult RecallOp::verify() {
  KeepOp keep = getKeep();
  if (!keep || keep.getValue().getType() != getType())
    return emitOpError("needs a cache in which tiles of its type are kept");
  return success();
}

int64_t StoreOp::getVector() {
  Type type = getValue().getType();
  return std::gcd(getLayout(type).getRun(1),
                  8 * vectorBytes /
                      getElementTypeOrSelf(type).getIntOrFloatBitWidth());
}

bool StoreOp::swapsVectors() {
  Type type = getValue().getType();
  return hasSetLayout(type) && getShape(type)[1] % (2 * setStride) == 0 &&
         getElementTypeOrSelf(type).getIntOrFloatBitWidth() == 16 &&
         getContiguous() == 1 && getSpacing() == 1 && !getRun() &&
         !getAtomic() && !getArchitecture(*this).isAmd();
}

SharedType StoreOp::getPiece() {
  SharedType whole = asShared(getValue().getType());
  return SharedType::get(getContext(), subtileRows / warpgroupWarps,
                         whole.getLayout().swizzle / whole.getElementBytes(),
                         whole.getElementType());
}

LogicalResult StoreOp::verify() {
  Type value = getValue().getType();
  if (int64_t rank = std::ssize(getOrigin());
      rank > 0 &&
      (getOrigin().size() > maxBoxRank || getRowAxis() < 0 ||
       getRowAxis() >= rank - 1 || !getArchitecture(*this).copy.isBulk ||
       !hasAccumulatorLayout(value, getArchitecture(*this)) ||
       getLayout(value).splitsRows() ||
       !isa<Float16Type, BFloat16Type>(getElementTypeOrSelf(value))))
    return emitOpError("can store as a box only a 16-bit accumulator, with its "
                       "rows along an axis before the last");
  Type element = getElementTypeOrSelf(value);
  bool canCombine = element.isInteger(32) || element.isInteger(64) ||
                    (element.isF32() && getAtomic() == Combiner::Sum &&
                     getArchitecture(*this).addsInMemory);
  if (getAtomic() && (!canCombine || !getOrigin().empty()))
    return emitOpError("can be atomic only by threads: on i32, on i64, or in "
                       "adding f32 where the target can");
  if (getRun() && (*getRun() != 8 || getLayout(value).splitsRows() ||
                   !hasAccumulatorLayout(value, getArchitecture(*this))))
    return emitOpError("takes runs only of the 8 columns that a quad holds");
  for (Type type : {getOffsets().getType(), getValid().getType()})
    if (getShape(type)[1] != 1 || !broadcastsTo(type, getValue().getType()))
      return emitOpError("takes one offset and one flag for each row");
  return success();
}
