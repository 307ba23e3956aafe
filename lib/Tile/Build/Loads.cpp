//===- Loads.cpp - Copies of a tensor's tiles to shared memory ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Loads.h"

#include "Analysis/Subscripts.h"
#include "GlobalMemory.h"
#include "Grid.h"
#include "Ranges.h"

#include "raddle/Cost/Cost.h"

using namespace mlir;
using enum raddle::alg::SizeOperator;

namespace raddle::tile {

/// The most rows apart that TMA takes those of a box.
constexpr int64_t longestStep = 8;

/// How to copy the tile of `value` that spans the indices `first` and
/// `second`, if it can. A row must be contiguous. Rows need not follow each
/// other, since each run of them can be a box of its own.
std::optional<Boxes> Loads::findBoxes(Value value, Value first, Value second,
                                      Scope &scope) {
  alg::ReadOp read = alg::getPlainRead(value);
  Boxes boxes = {read, value.getType(), first, second};
  if (!read || !getOperand(value.getType()) || !tiling.aligned ||
      !findObstacle(boxes, scope).empty())
    return std::nullopt;
  return boxes;
}

void Loads::reportUncopied(Value value, Value first, Value second, Scope &scope,
                           StringRef otherwise) {
  Boxes boxes = {alg::getPlainRead(value), value.getType(), first, second};
  if (lowering.isSketch || scope.isSeldom() || formula.involvesReduction(value))
    return;
  StringRef why = boxes.read ? findObstacle(boxes, scope)
                             : "it is computed or masked, and not a plain read";
  decline(value.getLoc(),
          "a factor passes through registers, and does not come by " +
              target.copy.name,
          why.empty() ? otherwise : why);
}

StringRef Loads::findTensorObstacle(const Boxes &boxes, Scope &scope) {
  alg::ReadOp read = boxes.read;
  int64_t perVector = 8 * vectorBytes / getBits(boxes.element);
  if (!scope.canLoad || formula.involvesReduction(read))
    return "a loading role could not know where it lies";
  if (read.getSubscripts().size() < 2 ||
      read.getSubscripts().size() > maxBoxRank)
    return "its tensor must have 2 to 5 axes";
  if (std::fmod(formula.getTypical(formula.getShape(read).getValue().back()),
                perVector) != 0)
    return "its rows are not a multiple of 16 bytes long; pad the last axis";
  // Without a copy engine, only the pipelined loop has barriers to publish by.
  if (!target.copy.isBulk && !findHome(read, scope).inPipeline)
    return "it is read outside the pipelined loop";
  return {};
}

bool Loads::canLoadPacked(const Boxes &boxes, Scope &scope) {
  auto [rows, columns] = boxes.packedShape.value_or(Point());
  return findTensorObstacle(boxes, scope).empty() &&
         rows % (target.copy.isBulk ? 8 : WaveTile::blockRows) == 0 &&
         rows <= maxExtent &&
         columns % (getBits(boxes.element) == 8 ? 2 * productDepth
                                                : productDepth) ==
             0;
}

StringRef Loads::findObstacle(Boxes &boxes, Scope &scope) {
  if (StringRef why = findTensorObstacle(boxes, scope); !why.empty())
    return why;
  alg::ReadOp read = boxes.read;
  int64_t elementBytes = getBits(boxes.element) / 8;
  int64_t perVector = vectorBytes / elementBytes;
  Value last = read.getSubscripts().back();
  OperandRange outer = read.getSubscripts().drop_back();
  auto follow = [&](Value subscript, Value index) {
    return findTrend(formula, subscript, index, scope.find(index)->getGroup());
  };
  if (!follow(last, boxes.row).is(Trend::Constant))
    std::swap(boxes.row, boxes.column);
  if (!follow(last, boxes.row).is(Trend::Constant) ||
      !follow(last, boxes.column).is(Trend::Rising) ||
      !llvm::all_of(outer, [&](Value subscript) {
        return follow(subscript, boxes.column).is(Trend::Constant);
      }))
    return "neither its rows nor its terms run along its last axis; make the "
           "summed index the last";
  if (!findTrend(formula, last, boxes.column, perVector).aligned)
    return "its last subscript is shifted by no multiple of 16 bytes";
  if (scope.find(boxes.column)->extent % getStepDepth(boxes.element, target) !=
      0)
    return "its tile is narrower than one step of the product";

  int64_t rows = scope.find(boxes.row)->extent;
  int64_t swizzle =
      SharedLayout::get(rows, scope.find(boxes.column)->extent * elementBytes)
          .swizzle;
  // A tile's first row is a multiple of each of the smaller groups.
  const Binding &binding = *scope.find(boxes.row);
  for (int64_t group :
       std::array<int64_t, 8>{binding.getGroup(), 64, 32, 16, 8, 4, 2, 1}) {
    if (group > productDepth && group != binding.getGroup() &&
        (rows % group != 0 || !binding.isAligned))
      continue;
    SmallVector<int64_t> moving;
    for (auto [axis, subscript] : llvm::enumerate(outer))
      if (!findTrend(formula, subscript, boxes.row, group).is(Trend::Constant))
        moving.push_back(static_cast<int64_t>(axis));
    boxes.rowAxis = moving.empty() ? 0 : moving.front();
    boxes.step = moving.empty()
                     ? 1
                     : findSlope(formula, fuse::Affine(outer[boxes.rowAxis]),
                                 boxes.row, group)
                           .value_or(0);
    if (group > 1 && (moving.size() != 1 || boxes.step < 1 ||
                      boxes.step > (target.copy.isBulk ? longestStep : 1)))
      continue;
    if (!target.copy.isBulk) {
      boxes.height = group >= rows ? rows : 1;
      return {};
    }
    // A power of two, so that no box straddles two groups.
    auto tallest =
        static_cast<int64_t>(llvm::bit_floor<uint64_t>(maxExtent / boxes.step));
    boxes.height = std::min({group, rows, tallest});
    while (rows % boxes.height != 0)
      boxes.height -= productDepth;
    if (boxes.height * swizzle % SharedLayout::boxAlignment == 0)
      return {};
  }
  return "its rows lie apart, and each is under 128 bytes";
}

bool Loads::orient(Boxes &boxes, Value index, bool readsAcross) {
  boxes.transposed =
      boxes.column != index && target.copy.transposes && !readsAcross;
  return boxes.column == index || boxes.transposed;
}

/// Whether `value` is a read that leaves its tensor where `index` ends.
bool Loads::endsInZeros(Value value, Value index) {
  alg::ReadOp read = alg::getPlainRead(value);
  return read && llvm::is_contained(
                     llvm::zip(read.getSubscripts(), formula.getShape(read)),
                     std::tuple(index, Formula::getSize(index)));
}

/// The subscripts of the box that starts `firstRow` rows into the tile.
Values Loads::lowerOrigin(Boxes boxes, Value firstRow, Scope &scope,
                          TileBuilder &b) {
  Scope corner = scope.nest(b);
  corner.canLoad = false;
  corner.divergent = true;
  corner.indices[boxes.row] = {b.add(scope.find(boxes.row)->origin, firstRow)};
  corner.indices[boxes.column] = {scope.find(boxes.column)->origin};

  Values origin;
  for (auto [subscript, size] :
       llvm::zip(boxes.read.getSubscripts(), formula.getShape(boxes.read))) {
    Value position = lower(subscript, corner);
    if (subscript.getDefiningOp<alg::IndexOp>()) {
      requireNarrow(subscript);
      origin.push_back(b.narrow(position));
      continue;
    }
    // A computed position stays out of range, and aligned, when it is narrowed.
    TileBuilder &at = *findHome(subscript, corner).builder;
    origin.push_back(
        at.narrow(at.clamp(position, -maxTiledSize, maxTiledSize)));
    if (!isa<IntegerAttr>(size) ||
        cast<IntegerAttr>(size).getInt() > maxTiledSize)
      kernel.require(makeSize(AtMost, size, maxTiledSize),
                     "a gathered axis must have at most 2^30 positions");
  }
  // The trips that a pipeline adds past the end of a grained index read zeros.
  for (Value index : {boxes.row, boxes.column})
    if (scope.inPipeline && Formula::getGrain(index))
      origin.back() =
          b.select(b.less(scope.find(index)->origin, getSize(index, b)),
                   origin.back(), b.i32(-maxTiledSize));
  return origin;
}

/// Says what threads must check as they copy the tile. They leave the last row
/// to the hardware, which compares 32-bit offsets with a length.
void Loads::addChecks(LoadOp load, Boxes boxes, int64_t rows) {
  alg::ReadOp read = boxes.read;
  ArrayAttr shape = formula.getShape(read);
  int64_t bytes = load.getType().getElementBytes();
  load.setSizesAttr(shape);
  get<GlobalMemory>().requireVectors(read, vectorBytes / bytes);
  if (load.getBoxRows())
    return;

  OperandRange subscripts = read.getSubscripts();
  load.setMayUnderrun(boxes.packedShape ||
                      subscripts[boxes.rowAxis] != boxes.row ||
                      subscripts.back() != boxes.column);
  Value swept = getBoundIndex(lowering.pipelined);
  for (auto [axis, subscript, size] : llvm::enumerate(subscripts, shape))
    if (subscript == swept && !boxes.packedShape &&
        size == Formula::getSize(swept))
      load.setSweptAxis(static_cast<int64_t>(axis));

  Attribute stride =
      alg::getStrideExpr(builder.getContext(), load.getTensor(), boxes.rowAxis);
  Attribute length = shape.getValue().back();
  Attribute overlap = makeSize(
      Multiply, makeSize(Subtract, length, stride),
      makeSize(AtMost, builder.getI64IntegerAttr(2), shape[boxes.rowAxis]));
  int64_t farthest = maxTiledSize / (rows + 1) / bytes;
  std::string argument = "argument " + std::to_string(load.getTensor());
  kernel.require(makeSize(AtMost, overlap, 0),
                 argument +
                     " needs rows that follow each other without overlap");
  kernel.require(makeSize(AtMost, makeSize(Max, stride, length), farthest),
                 argument + " needs rows at most " + Twine(farthest) +
                     " elements apart");
}

/// Loads the tile for all sub-tiles at once.
Value Loads::load(Boxes boxes, Scope &scope, bool scrub) {
  Scope &home = scrub ? scope : findHome(boxes.read, scope);
  TileBuilder &b = *home.builder;
  auto getSpan = [&](Value index) {
    const Binding &own = *scope.find(index);
    return Span(own.origin.getAsOpaquePointer(), own.extent);
  };
  std::tuple key(boxes.read.getOperation(), b.getBlock(), getSpan(boxes.row),
                 getSpan(boxes.column), scrub, boxes.transposed,
                 boxes.interleaved, boxes.element.isTF32());
  if (auto known = loads.find(key); known != loads.end())
    return known->second;

  Point shape = boxes.packedShape.value_or(
      Point{scope.find(boxes.row)->extent, scope.find(boxes.column)->extent});
  int64_t rows = shape[0];
  bool isOneBox = boxes.height == rows;
  Values origin = isOneBox ? lowerOrigin(boxes, b.i64(0), home, b) : Values();
  Value swept = scrub ? scope.sweep.getIndex() : nullptr;
  Value suspect =
      scrub ? get<Ranges>().mayHoldUnkept(scope, endsInZeros(boxes.read, swept))
            : nullptr;
  // In a serial loop, the next tile can land while this one is in use.
  int64_t depth = home.inPipeline || formula.wholeRow ? 1 : 2;
  if (b.getBlock() == get<Grid>().tileBody)
    depth = std::max<int64_t>(tiling.tactics.persistence, 1);
  if (boxes.transposed)
    std::swap(shape[0], shape[1]);
  auto op = LoadOp::create(
      b, boxes.read.getLoc(),
      b.getType<SharedType>(shape[0], shape[1], boxes.element),
      Formula::getTensorNumber(boxes.read), origin, boxes.rowAxis, suspect,
      isOneBox ? nullptr : b.getI64IntegerAttr(boxes.height), depth, false,
      nullptr, false, nullptr, false, boxes.transposed, boxes.interleaved,
      boxes.step);
  if (!target.copy.isBulk)
    addChecks(op, boxes, rows);
  double share = 1;
  for (Value index : {boxes.row, boxes.column})
    share *= std::min(formula.getTypicalSize(index) /
                          static_cast<double>(scope.find(index)->extent),
                      1.0);
  if (share < 1)
    op->setAttr(typicalShareAttr, b.getF64FloatAttr(share));

  double elements = 1;
  for (Value index : formula.free.get(boxes.read))
    elements *= formula.getTypicalSize(index);
  op->setAttr(typicalElementsAttr, b.getF64FloatAttr(elements));

  auto open = [&](Region &region, size_t arguments) {
    Block &block = region.emplaceBlock();
    while (block.getNumArguments() < arguments)
      block.addArgument(b.getI32Type(), b.getLoc());
    return b.within(&block);
  };
  b.setInsertionPoint(op);
  if (!isOneBox) {
    TileBuilder inner = open(op.getBoxes(), 1);
    Value firstRow = inner.widen(op.getBoxes().getArgument(0));
    YieldOp::create(inner, lowerOrigin(boxes, firstRow, home, inner));
  }
  if (scrub) {
    TileBuilder inner = open(op.getKept(), 2);
    Value offset = op.getKept().getArgument(boxes.row == swept ? 0 : 1);
    Value position = inner.add(scope.find(swept)->origin, inner.widen(offset));
    YieldOp::create(
        inner, get<Ranges>().isKeptBySomeRow(position, nullptr, scope, inner));
  }
  b.setInsertionPointAfter(op);
  return loads[key] = op;
}

/// Brings a read through shared memory if a product may need it there too, or
/// if it can then be loaded ahead. Returns null for other reads.
Value Loads::readThroughShared(alg::ReadOp read, Scope &scope) {
  TileBuilder &b = *scope.builder;
  Value row = findIndexAlong(0, read, scope);
  Value column = findIndexAlong(1, read, scope);
  Type element = read.getTensor().getType().getElementType();
  Boxes boxes = {read, getStorageType(element), row, column};
  bool isBytes = getBits(boxes.element) == 8;
  bool isWanted = isBytes ? target.copy.isBulk && scope.inPipeline
                          : getBits(boxes.element) == 16 &&
                                (scope.inPipeline || formula.steps ||
                                 formula.feedsFirstProduct(read));
  if (!b.arrangement.isAccumulator() || !row || !column || !isWanted ||
      !tiling.aligned || !findObstacle(boxes, scope).empty())
    return nullptr;
  bool isUpright = orient(boxes, column, target.readsTransposed);
  if (isBytes && !isUpright)
    return nullptr;
  Value stored = ReadOp::create(
      b, b.typeOf(getShapeIn(read, scope), boxes.element),
      load(boxes, scope, false), scope.find(row)->firstRow, !isUpright);
  return fromStorage(stored, element, b);
}

/// Transposes a tile that the loop loads, for all sub-tiles at once.
Value Loads::transpose(Value tile, bool interleaved, TileBuilder &b) {
  for (Operation *user : tile.getUsers())
    if (auto known = dyn_cast<TransposeOp>(user);
        known && known.getInterleaved() == interleaved)
      return known;
  auto type = cast<SharedType>(tile.getType());
  return TransposeOp::create(b,
                             b.getType<SharedType>(type.getColumns(),
                                                   type.getRows(),
                                                   type.getElementType()),
                             tile, interleaved);
}

} // namespace raddle::tile
