//===- GlobalMemory.cpp - What threads read themselves --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "GlobalMemory.h"

#include "Analysis/Subscripts.h"
#include "Formula/Affine.h"
#include "Formula/Sample.h"
#include "Loads.h"
#include "Ranges.h"

#include "raddle/Cost/Cost.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using enum raddle::alg::SizeOperator;

namespace raddle::tile {

Type getStorageType(Type type) {
  if (auto integer = dyn_cast<IntegerType>(type))
    return IntegerType::get(type.getContext(),
                            std::max(integer.getWidth(), 8U));
  return type;
}

Value fromStorage(Value stored, Type element, TileBuilder &b) {
  if (element.isInteger(1))
    return b.apply<arith::CmpIOp>(stored, b.zero(b.getI8Type()),
                                  arith::CmpIPredicate::ne);
  if (isa<FloatType>(element) || element.isInteger(64))
    return stored;
  return element.isUnsignedInteger()
             ? b.convert<arith::ExtUIOp>(stored, b.getI64Type())
             : b.widen(stored);
}

static int64_t getElementBytes(alg::ReadOp read) {
  return getStorageType(read.getTensor().getType().getElementType())
             .getIntOrFloatBitWidth() /
         8;
}

/// How many of `run` neighbours along `index` one access can take. What that
/// needs of the tensor becomes a requirement.
int64_t GlobalMemory::chooseVector(alg::ReadOp read, int64_t shift, Value index,
                                   int64_t run) {
  fuse::Affine last(read.getSubscripts().back());
  last.constant += shift;
  int64_t bytes = getElementBytes(read);
  ArrayRef<Attribute> shape = formula.getShape(read).getValue();
  auto fits = [&](int64_t vector) {
    auto trend = [&](Value v) { return findTrend(formula, v, index, vector); };
    return run % vector == 0 &&
           std::fmod(formula.getTypical(shape.back()), vector) == 0 &&
           findTrend(formula, last, index, vector).risesAligned() &&
           llvm::all_of(read.getSubscripts().drop_back(),
                        [&](Value v) { return trend(v).is(Trend::Constant); });
  };
  int64_t vector = tiling.aligned && bytes <= 4 ? vectorBytes / bytes : 1;
  while (vector > 1 && !fits(vector))
    vector /= 2;
  if (vector > 1)
    requireVectors(read, vector);
  return vector;
}

void GlobalMemory::requireVectors(alg::ReadOp read, int64_t vector) {
  ArrayRef<Attribute> shape = formula.getShape(read).getValue();
  int64_t bytes = getElementBytes(read);

  int64_t tensor = Formula::getTensorNumber(read);
  auto requireZero = [&](Attribute expr) {
    kernel.require(makeSize(Equal, expr, 0),
                   "argument " + Twine(tensor) +
                       " needs contiguous rows, aligned to " +
                       Twine(vector * bytes) + " bytes");
  };
  requireZero(makeSize(Remainder,
                       alg::getAddressExpr(builder.getContext(), tensor),
                       vector * bytes));
  requireZero(makeSize(Remainder, shape.back(), vector));
  for (int64_t axis : llvm::seq(std::ssize(shape))) {
    Attribute stride = alg::getStrideExpr(builder.getContext(), tensor, axis);
    Attribute excess = axis + 1 == std::ssize(shape)
                           ? makeSize(Subtract, stride, 1)
                           : makeSize(Remainder, stride, vector);
    // The stride of an axis with one position is never used.
    requireZero(
        makeSize(Multiply, excess,
                 makeSize(AtMost, builder.getI64IntegerAttr(2), shape[axis])));
  }
}

/// For each register of a tile of `subscript`s along `index`, the register that
/// holds that position in every thread, or -1 if it is out of range.
static std::optional<SmallVector<int64_t>>
findSources(const RegisterLayout &layout, Value subscript, Value index,
            int64_t size) {
  DenseMap<std::pair<int64_t, int64_t>, int64_t> registers;
  for (int64_t reg : llvm::seq(layout.getNumRegisters())) {
    auto [row, column] = locate(layout.registers, reg);
    registers[{row, column}] = reg;
  }
  fuse::Sample sample;
  SmallVector<int64_t> sources(layout.getNumRegisters());
  for (int64_t lane : llvm::seq(countValues(layout.lanes))) {
    int64_t first = locate(layout.lanes, lane)[1];
    for (auto [place, reg] : registers) {
      sample.set(index, first + place.second);
      std::optional<int64_t> position = sample.evaluate(subscript);
      if (!position)
        return std::nullopt;
      int64_t source = *position < 0 || *position >= size
                           ? -1
                           : registers.lookup_or(
                                 {place.first, *position - first}, INT64_MAX);
      if (source == INT64_MAX || (lane > 0 && sources[reg] != source))
        return std::nullopt;
      sources[reg] = source;
    }
  }
  return sources;
}

/// Takes a read from the registers of another of the same row, if each thread
/// has what it needs there. Returns null otherwise.
Value GlobalMemory::reuseRow(alg::ReadOp read, Scope &home) {
  Value index = findIndexAlong(1, read, home);
  if (!index || !home.find(index)->whole ||
      read.getSubscripts().back() == index ||
      home.builder->arrangement.getLayout(home.find(index)->extent)
          .splitsRows())
    return nullptr;
  for (Operation *user : read.getTensor().getUsers()) {
    auto plain = dyn_cast<alg::ReadOp>(user);
    if (!plain || plain.getSubscripts().back() != index ||
        plain->getBlock() != read->getBlock() ||
        !get<Loads>().endsInZeros(plain, index) ||
        !llvm::equal(plain.getSubscripts().drop_back(),
                     read.getSubscripts().drop_back()) ||
        llvm::any_of(read.getSubscripts().drop_back(), [&](Value subscript) {
          return formula.free.dependsOn(subscript, index);
        }))
      continue;
    Type type = home.builder->typeOf(getShapeIn(read, home), read.getType());
    auto sources = findSources(getLayout(type), read.getSubscripts().back(),
                               index, Formula::getFixedSize(index).value_or(0));
    if (Value row = sources ? lower(plain, home) : nullptr;
        row && row.getType() == type)
      return PermuteOp::create(*home.builder, row, *sources);
  }
  return nullptr;
}

/// Whether a tile's `extent` positions of `index` lie together in memory. The
/// last subscript may have only a slow digit of it.
static bool runsAlongLastAxis(Formula &formula, alg::ReadOp read, Value index,
                              int64_t extent) {
  auto moves = [&](Value subscript) {
    return !findTrend(formula, subscript, index, extent & -extent)
                .is(Trend::Constant);
  };
  Value last = read.getSubscripts().back();
  return formula.free.dependsOn(last, index) &&
         (moves(last) || llvm::none_of(read.getSubscripts(), moves));
}

/// Whether `subscript` is in range wherever its indices are.
static bool staysInside(Value subscript, Attribute size) {
  auto range = fuse::Affine(subscript).getRange();
  auto fixed = dyn_cast<IntegerAttr>(size);
  return range && fixed && range->first >= 0 && range->second < fixed.getInt();
}

/// Terms whose sum is `subscript`: one for the rows and one for the columns if
/// it has both and is such a sum, and otherwise itself.
Values GlobalMemory::separate(Value subscript, Scope &home) {
  TileBuilder &b = *home.builder;
  auto hasBoth = [&](Value value) {
    return findIndexAlong(0, value, home) && findIndexAlong(1, value, home);
  };
  fuse::Affine sum(subscript);
  if (!hasBoth(subscript) ||
      llvm::any_of(llvm::make_first_range(sum.terms), hasBoth))
    return {lower(subscript, home)};
  Values parts = {b.i64(sum.constant), b.i64(0)};
  for (auto [atom, factor] : sum.terms) {
    Value &part = parts[findIndexAlong(1, atom, home) ? 1 : 0];
    part = b.add(part, b.mul(lower(atom, home), b.i64(factor)));
  }
  return parts;
}

/// Takes a read that is a few positions off its vectors from the two aligned
/// ones around it, which other shifts of the row share. Returns null otherwise.
Value GlobalMemory::shiftRow(alg::ReadOp read, Scope &home) {
  TileBuilder &b = *home.builder;
  Value index = findIndexAlong(1, read, home);
  if (!index || b.arrangement.isAccumulator() || home.isRedo)
    return nullptr;
  fuse::Affine last(read.getSubscripts().back());
  const RegisterLayout layout =
      b.arrangement.getLayout(home.find(index)->extent);
  int64_t run = layout.getRun(1), off = llvm::mod(last.constant, run);
  if (off == 0 || last.terms.size() != 1 || last.getFactor(index) != 1 ||
      chooseVector(read, -off, index, run) == 1)
    return nullptr;

  SmallVector<const void *> key = {
      b.getBlock(), home.find(index)->origin.getAsOpaquePointer()};
  for (Value operand : read->getOperands().drop_back())
    key.push_back(operand.getAsOpaquePointer());
  Values tiles;
  for (int64_t shift : {-off, run - off}) {
    Value &tile = aligned[{key, last.constant + shift}];
    tiles.push_back(tile = tile ? tile : gather(read, shift, home));
  }
  const RegisterLayout &own = getLayout(tiles.front().getType());
  int64_t count = own.getNumRegisters();
  std::map<Point, int64_t> registers;
  for (int64_t reg : llvm::seq(count))
    registers[locate(own.registers, reg)] = reg;
  auto sources = llvm::map_to_vector(llvm::seq(count), [&](int64_t reg) {
    auto [row, column] = locate(own.registers, reg);
    int64_t place = column % run + off;
    return place / run * count +
           registers.at({row, column - column % run + place % run});
  });
  return PermuteOp::create(b, tiles, sources);
}

Value GlobalMemory::read(alg::ReadOp read, Scope &home) {
  if (Value reused = reuseRow(read, home))
    return reused;
  Value stored = shiftRow(read, home);
  if (!stored) {
    GatherOp own = gather(read, 0, home);
    noteRow(read, own, home);
    stored = own;
  }
  return fromStorage(stored, getElementTypeOrSelf(read.getTensor()),
                     *home.builder);
}

/// The elements that lie `shift` past those of `read` along its last axis.
GatherOp GlobalMemory::gather(alg::ReadOp read, int64_t shift, Scope &home) {
  TileBuilder &b = *home.builder;
  int64_t tensor = Formula::getTensorNumber(read);
  auto addends = llvm::map_to_vector(
      read.getSubscripts(), [&](Value value) { return separate(value, home); });
  if (shift != 0)
    addends.back().front() = b.add(addends.back().front(), b.i64(shift));
  Values all;
  for (const Values &own : addends)
    all.append(own);
  Type element = read.getTensor().getType().getElementType();
  Type type =
      b.typeOf(TileBuilder::getCommonShape(all), getStorageType(element));
  IntegerAttr contiguous;
  int64_t vector = 1;
  for (unsigned dim : {0, 1})
    if (Value index = findIndexAlong(dim, read, home);
        index && isRegisterTile(type) &&
        runsAlongLastAxis(formula, read, index, getShape(type)[dim])) {
      contiguous = b.getI64IntegerAttr(dim);
      // A redo asks nothing of the launch. Nor does a lone row beside a
      // product, or an odd length would cost the whole pipeline.
      if (!home.isRedo &&
          (!b.arrangement.isAccumulator() || getShape(type)[1 - dim] > 1 ||
           isa<IntegerAttr>(formula.getShape(read).getValue().back())))
        vector = chooseVector(read, shift, index, getLayout(type).getRun(dim));
    }

  // The runs of a row follow each other, though no index lies along them.
  if (b.arrangement.holdsRuns && !addends.empty() &&
      getShape(addends.back().back().getType())[1] > 1)
    contiguous = b.getI64IntegerAttr(1);

  Values offsets, checks;
  for (auto [axis, subscript, size] :
       llvm::enumerate(read.getSubscripts(), formula.getShape(read))) {
    // With a stride of 1 and a bound on the column, all of a thread's accesses
    // are constants apart.
    bool isDense = vector > 1 && axis + 1 == addends.size();
    Value stride = b.stride(tensor, static_cast<int64_t>(axis));
    if (home.isSeldom() && target.hasFewUniformRegisters)
      stride = PerLaneOp::create(b, stride);
    for (Value addend : addends[axis])
      offsets.push_back(isDense ? addend : b.mul(addend, stride));
    if (addends[axis].size() > 1 && staysInside(subscript, size)) {
      for (Value index : formula.free.get(subscript))
        checks.push_back(
            b.isInside(home.find(index)->position, getSize(index, b)));
      continue;
    }
    const Binding *binding = home.find(subscript);
    checks.push_back(
        binding && binding->alongColumns()
            ? get<Ranges>().isBefore(b.parameter(size), *binding, b)
            : b.isInside(addends[axis].size() == 1 ? addends[axis].front()
                                                   : lower(subscript, home),
                         b.parameter(size)));
  }
  Value offset = b.sum(offsets);
  Value valid = b.all(checks);
  auto stored =
      GatherOp::create(b, type, tensor, offset, valid, contiguous, vector);
  stored.setOverwritten(
      formula.function.getArgAttr(tensor, alg::kInPlaceAttr) != nullptr);
  return stored;
}

/// Remembers a read that takes a row from its start, one tile on each trip.
void GlobalMemory::noteRow(alg::ReadOp read, GatherOp gather, Scope &home) {
  auto pass = dyn_cast<scf::ForOp>(gather->getParentOp());
  Value index = findIndexAlong(1, read, home);
  if (!pass || pass->getParentOp() != kernel || !index ||
      home.find(index)->origin != pass.getInductionVar() ||
      pass.getConstantStep() != tiling.block ||
      (home.sweep && !get<Ranges>().getMaskParts(home.sweep).limits.empty()) ||
      formula.free.get(read).size() < 2 ||
      !llvm::is_contained(
          {16U, 32U},
          getElementTypeOrSelf(gather.getType()).getIntOrFloatBitWidth()))
    return;
  Row row = {Formula::getSize(index), {read.getTensor()}};
  for (Value subscript : read.getSubscripts()) {
    if (subscript != index && (formula.free.dependsOn(subscript, index) ||
                               formula.involvesReduction(subscript)))
      return;
    row.tensorAndSubscripts.push_back(subscript == index ? nullptr : subscript);
  }
  Row *known = llvm::find_if(rows, [&](const Row &other) {
    return other.length == row.length &&
           other.tensorAndSubscripts == row.tensorAndSubscripts;
  });
  (known == rows.end() ? rows.emplace_back(row) : *known)
      .gathers.push_back(gather);
}

/// Has the first pass over a row leave it in shared memory for the others, if
/// a row of the typical length fits. The end of a longer row is read again.
void GlobalMemory::keepRows() {
  auto isEarlier = [](GatherOp a, GatherOp b) {
    return a->getParentOp()->isBeforeInBlock(b->getParentOp());
  };
  int64_t spare = tiling.cacheBytes;
  for (auto [cache, row] : llvm::enumerate(rows)) {
    GatherOp first = *llvm::min_element(row.gathers, isEarlier);
    llvm::erase_if(row.gathers,
                   [&](GatherOp other) { return !isEarlier(first, other); });
    auto slots = static_cast<int64_t>(
        std::clamp(std::ceil(formula.getTypical(row.length) /
                             static_cast<double>(tiling.block)),
                   1.0, 1e6));
    int64_t bytes = slots * countSharedBytes(first.getType());
    if (row.gathers.empty() || bytes > spare)
      continue;
    spare -= bytes;

    TileBuilder &b = builder;
    auto getSlot = [&](GatherOp gather) {
      b.setInsertionPoint(gather);
      return b.apply<arith::DivUIOp>(
          cast<scf::ForOp>(gather->getParentOp()).getInductionVar(),
          b.i64(tiling.block));
    };
    Value slot = getSlot(first);
    b.setInsertionPointAfter(first);
    KeepOp::create(b, first, cache, slot, slots);
    for (GatherOp again : row.gathers) {
      slot = getSlot(again);
      again.getValidMutable().assign(
          b.both(again.getValid(), b.less(b.i64(slots - 1), slot)));
      b.setInsertionPointAfter(again);
      auto recall = RecallOp::create(b, again, cache, slot);
      again.getResult().replaceAllUsesExcept(recall, recall);
    }
  }
}

} // namespace raddle::tile
