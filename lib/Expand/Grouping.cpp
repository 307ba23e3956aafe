//===- Grouping.cpp - Terms in the order of their keys --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Grouping.h"
#include "Formula/Digits.h"
#include "Formula/Sample.h"
#include "Formula/Stages.h"

#include <numeric>
#include <random>

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;
using enum alg::SizeOperator;

/// Each level holds the results of whole chunks of the one below. The last has
/// typically at most two chunks.
static constexpr int64_t kChunk = 32;
/// More terms or groups are not worth counting for the model.
static constexpr double kMostSampled = 1 << 21;

Grouping::Grouping(Expander &b, Keys given, ValueRange indices,
                   bool isAskedForAll)
    : keys(std::move(given)), terms(b, indices),
      count(Flattened(b, b.indices(keys.sizes)).size), b(b) {
  b.requireUnder(count, kMostEntries, "places that terms are sorted into");
  Value hasPlace = b.both(b.boolean(true), keys.mask);
  for (auto [place, size] : llvm::zip_equal(keys.places, keys.sizes))
    hasPlace = b.both(hasPlace, b.isInside(place, size));
  Value key = b.select(hasPlace, findGroup(keys.places), b.size(count));

  alg::IndexSet batch = b.free.get(key);
  batch.set_subtract(indices);
  Value number = b.index("term", terms.size);
  Value stored = b.storeReductions(key, indices, [](Value x) {
    return x.getType().isInteger(1) ||
           isa<arith::SelectOp, arith::AddIOp, arith::MulIOp>(
               x.getDefiningOp());
  });
  Value entry =
      makeEntry(b, b.substitute(stored, terms.getDigits(b, number)), number);
  sorted =
      sortByKeys(b, Lines::of(b, entry, batch.getArrayRef(), number), count);
  findRuns(key, isAskedForAll);
}

Value Grouping::findGroup(ValueRange places) const {
  Value group = b.integer(0);
  for (auto [place, size] : llvm::zip_equal(places, keys.sizes))
    group = b.plus(b.make<arith::MulIOp>(group, b.size(size)), place);
  return group;
}

/// The first of a group writes where it begins, and the last where it ends.
void Grouping::findRuns(Value key, bool isAskedForAll) {
  auto shape = llvm::map_to_vector(sorted.batch, getSizeExpr);
  shape.append({b.getI64IntegerAttr(2), makeSize(Add, count, 1)});
  Value edge = b.index("edge", makeSize(Multiply, terms.size, 2));
  Value position = b.quotient(edge, 2), side = b.remainder(edge, 2);
  Value beside = b.plus(position, b.minus(b.times(side, 2), b.integer(1)));
  Value isEdge =
      b.negate(b.both(b.isInside(beside, terms.size),
                      b.equal(getGroup(beside), getGroup(position))));
  Value base = isAskedForAll
                   ? b.tensor(b.integer(0), b.indices(shape), b.getI32Type())
                   : b.empty(shape, b.getI32Type());
  runs = b.scatter(b.plus(position, side), base,
                   sorted.locate({side, getGroup(position)}),
                   sorted.locate(edge), isEdge);
  if (Attribute data = sampleRuns(key))
    runs.getDefiningOp()->setAttr(alg::kTypicalAttr, data);
}

/// Without typical data, the keys are taken to fall at random.
Attribute Grouping::sampleRuns(Value key) const {
  auto shape = llvm::map_to_vector(getShape(runs), [&](Attribute size) {
    return static_cast<int64_t>(
        std::clamp(b.setting.typical.evaluate(size), 0.0, 0x1p40));
  });
  double all = b.setting.count(terms.indices);
  if (all > kMostSampled ||
      b.setting.countElements(getShape(runs)) > kMostSampled ||
      shape.back() < 2)
    return {};
  Sample sample(&b.setting.typical);
  for (Value index : sorted.batch)
    sample.set(index, 0);
  std::mt19937_64 random; // NOLINT: a compile must repeat itself.
  SmallVector<int32_t> ends(shape.back());
  bool isKnown = true;
  for (int64_t number : llvm::seq(static_cast<int64_t>(all))) {
    for (Value index : llvm::reverse(terms.indices)) {
      auto size = static_cast<int64_t>(b.setting.getSize(index));
      if (isKnown)
        sample.set(index, number % size);
      number /= size;
    }
    std::optional<int64_t> own = isKnown ? sample.evaluate(key) : std::nullopt;
    isKnown = own.has_value();
    ++ends[own ? *own : random() % (ends.size() - 1)];
  }
  std::partial_sum(ends.begin(), ends.end(), ends.begin());

  SmallVector<int32_t> data;
  while (std::ssize(data) < ShapedType::getNumElements(shape)) {
    data.push_back(0);
    data.append(ends.begin(), ends.end() - 1);
    data.append(ends);
  }
  return DenseElementsAttr::get(RankedTensorType::get(shape, b.getI32Type()),
                                ArrayRef(data));
}

std::pair<Value, Value> Grouping::findRun(Value group) const {
  Value begin = b.read(runs, sorted.locate({b.integer(0), group}));
  return {begin, b.read(runs, sorted.locate({b.integer(1), group}))};
}

Value Grouping::getGroup(Value position) const {
  return getKey(b, sorted.at(b, position));
}

Replacements Grouping::getTerm(Value position, Value wanted) const {
  Value number = getPosition(b, sorted.at(b, position));
  return terms.getDigits(b, wanted ? b.select(wanted, number, b.integer(-1))
                                   : number);
}

/// A run is a head and a tail at each level, around whole chunks, which are
/// taken from the next. One loop goes through all of those pieces.
Value Grouping::reduce(alg::ReduceKind kind, Value term, Value group) const {
  alg::IndexSet others = b.free.get(term);
  others.set_subtract(terms.indices);
  others.set_subtract(sorted.batch);
  auto locate = [&](Value chunk) {
    SmallVector<Value> all = sorted.locate(chunk);
    llvm::append_range(all, others);
    return all;
  };

  SmallVector<Value> levels;
  Attribute length = terms.size;
  Value member = b.index("member", kChunk);
  while (b.setting.typical.evaluate(length) > 2 * kChunk &&
         canStore(locate(member))) {
    length = makeSize(FloorDiv, length, kChunk);
    Value chunk = b.index("chunk", length), first = b.times(chunk, kChunk),
          partial;
    if (levels.empty()) {
      Value own = getGroup(first);
      Value isWhole =
          b.both(b.equal(own, getGroup(b.plus(first, b.integer(kChunk - 1)))),
                 b.less(own, b.size(count)));
      partial = b.reduce(
          kind, b.substitute(term, getTerm(b.plus(first, member), isWhole)),
          member, isWhole);
    } else {
      partial = b.reduce(
          kind, b.read(levels.back(), locate(b.plus(first, member))), member);
    }
    levels.push_back(b.tensor(partial, locate(chunk), partial.getType()));
  }

  Value step = b.index(
      "step", makeSize(Add, length, 2 * (kChunk - 1) * std::ssize(levels)));
  // The longest of a few neighbouring runs sets a tile's time.
  double run =
      b.setting.count(terms.indices) / b.setting.typical.evaluate(count);
  double usual =
      std::fmin(run + 2 * std::sqrt(run), b.setting.getSize(step) / 2);
  step.getDefiningOp()->setAttr(
      alg::kTypicalAttr,
      b.getI64IntegerAttr(1 + static_cast<int64_t>(std::fmax(usual, 0))));
  auto [begin, end] = findRun(group);
  Value taken = b.integer(0), piece;
  for (size_t level : llvm::seq(levels.size() + 1)) {
    Value up = b.quotient(b.plus(begin, b.integer(kChunk - 1)), kChunk);
    Value down = b.make<arith::MaxSIOp>(b.quotient(end, kChunk), up);
    Value skipped = level < levels.size() ? b.times(b.minus(down, up), kChunk)
                                          : b.integer(0);
    Value position = b.plus(b.minus(begin, taken), step);
    position = b.select(b.less(position, b.times(up, kChunk)), position,
                        b.plus(position, skipped));
    Value hasBegun = b.negate(b.less(step, taken));
    Value isHere = b.both(hasBegun, b.less(position, end));
    piece = level == 0
                ? b.substitute(term, getTerm(position, isHere))
                : b.select(
                      hasBegun,
                      b.read(levels[level - 1],
                             locate(b.select(isHere, position, b.integer(-1)))),
                      piece);
    taken = b.plus(taken, b.minus(b.minus(end, begin), skipped));
    std::tie(begin, end) = std::tie(up, down);
  }
  return b.reduce(kind, piece, step, b.less(step, taken));
}
