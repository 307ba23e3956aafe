//===- MaskPattern.cpp - The blocks that a mask keeps ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "MaskPattern.h"

#include "Formula/Sample.h"

#include <numbers>

using namespace mlir;

namespace raddle::tile {

using Step = BoxTest::Step;

/// A band is a whole number of tiles of any usual height.
constexpr int64_t groupRows = 64, bandRows = 12 * groupRows, numBands = 16;
constexpr int64_t leastCell = 16, mostCells = 2048;

/// Runs a mask's tests over one group of rows.
class MaskPattern::Sampler {
public:
  Sampler(fuse::Sample &sample, Value row, Value column, int64_t firstRow,
          int64_t lastRow)
      : sample(sample), row(row), column(column), firstRow(firstRow),
        lastRow(lastRow) {}

  /// Nothing if that turns on unknown data.
  std::optional<Kept> run(const BoxTest &test, int64_t first, int64_t last) {
    numbers.clear();
    if (row)
      sample.set(row, firstRow);
    sample.set(column, first);
    for (const Step &step : test.steps)
      numbers.push_back(evaluate(step, first, last));
    Number all = numbers[test.keepsAll], some = numbers[test.keepsSome];
    return some == 0  ? Kept::None
           : all == 1 ? Kept::All
           : all == 0 ? std::optional(Kept::Some)
                      : std::nullopt;
  }

private:
  using Number = std::optional<int64_t>;

  std::pair<Number, Number> survey(Value value) {
    auto [entry, isNew] = surveyed.try_emplace(value, INT64_MAX, INT64_MIN);
    auto &[least, greatest] = entry->second;
    if (!isNew)
      return entry->second;
    fuse::Sample moved = sample;
    for (int64_t position = firstRow; least && position <= lastRow;
         ++position) {
      moved.set(row, position);
      Number own = moved.evaluate(value);
      least = own ? Number(std::min(*least, *own)) : own;
      greatest = own ? Number(std::max(*greatest, *own)) : own;
    }
    return entry->second;
  }

  /// Data for each row and column is only sampled, at two corners of the box.
  Number pickCorner(const Step &step, int64_t first, int64_t last) {
    Number extreme;
    for (Point corner : {Point{firstRow, last}, Point{lastRow, first}}) {
      fuse::Sample moved = sample;
      moved.set(row, corner[0]);
      moved.set(column, corner[1]);
      Number own = moved.evaluate(step.value);
      if (!own)
        return own;
      extreme = applyStep(step.kind == Step::Least ? Step::Min : Step::Max,
                          extreme.value_or(*own), *own);
    }
    return extreme;
  }

  Number evaluate(const Step &step, int64_t first, int64_t last) {
    if (step.kind != Step::AtCorner && step.value &&
        step.value.getDefiningOp<alg::BoundedOp>())
      return pickCorner(step, first, last);
    switch (step.kind) {
    case Step::Constant:
      return step.a;
    case Step::FirstRow:
      return firstRow;
    case Step::LastRow:
      return lastRow;
    case Step::FirstColumn:
      return first;
    case Step::LastColumn:
      return last;
    case Step::AtCorner:
      return sample.evaluate(step.value);
    case Step::Least:
      return survey(step.value).first;
    case Step::Greatest:
      return survey(step.value).second;
    default:
      break;
    }
    Number a = numbers[step.a], b = numbers[step.b];
    if (a && b)
      return applyStep(step.kind, *a, *b);
    // Most of these are truths, of which one may decide.
    Number decisive = step.kind == Step::Min   ? 0
                      : step.kind == Step::Max ? Number(1)
                                               : std::nullopt;
    return a == decisive || b == decisive ? decisive : std::nullopt;
  }

  fuse::Sample &sample;
  Value row, column;
  int64_t firstRow, lastRow;
  SmallVector<Number> numbers;
  DenseMap<Value, std::pair<Number, Number>> surveyed;
};

MaskPattern::MaskPattern(Formula &formula, ArrayRef<Value> conditions,
                         Value row, Value column) {
  auto getSize = [&](Value index) {
    return static_cast<int64_t>(
        index ? std::min(formula.getTypicalSize(index), 0x1p40) : 1);
  };
  int64_t rows = getSize(row), columns = getSize(column);
  cell = std::max<int64_t>(leastCell, llvm::PowerOf2Ceil(columns) / mostCells);
  BoxTest coarse(formula, conditions, row, column, BoxTest::NoData),
      fine(formula, conditions, row, column, BoxTest::AllData);
  alg::IndexSet others;
  for (Value condition : conditions)
    others.set_union(formula.free.get(condition));
  others.set_subtract(ValueRange{row ? row : column, column});

  fuse::Sample sample(&formula.typical);
  int64_t allBands = llvm::divideCeilSigned(rows, bandRows);
  int64_t count = others.empty() ? std::min(allBands, numBands) : numBands;
  for (int64_t band = 0; band < count; ++band) {
    sample.scatter(others.getArrayRef(), band);
    // Even steps could all fall on one phase of a mask that repeats.
    double place =
        static_cast<double>(band) +
        std::fmod(0.5 + std::numbers::phi * static_cast<double>(band), 1);
    int64_t top = static_cast<int64_t>(place * static_cast<double>(allBands)) /
                  count * bandRows;
    std::vector<Line> &lines = bands.emplace_back();
    for (int64_t first = top; first < std::min(top + bandRows, rows);
         first += groupRows) {
      Sampler sampler(sample, row, column, first,
                      std::min(first + groupRows, rows) - 1);
      Line &line = lines.emplace_back(llvm::divideCeilSigned(columns, cell));
      // Most of a line is decided in a few long pieces.
      SmallVector<std::pair<int64_t, int64_t>> pieces = {{0, std::ssize(line)}};
      while (!pieces.empty()) {
        auto [begin, end] = pieces.pop_back_val();
        int64_t from = begin * cell, to = std::min(end * cell, columns) - 1;
        std::optional<Kept> kept =
            sampler.run(end - begin > 1 ? coarse : fine, from, to);
        if (end - begin > 1 && kept.value_or(Kept::Some) == Kept::Some) {
          pieces.append({{begin, (begin + end) / 2}, {(begin + end) / 2, end}});
          continue;
        }
        hasUnknownData |= !kept;
        std::fill(line.begin() + begin, line.begin() + end,
                  kept.value_or(Kept::All));
      }
    }
  }
}

MaskPattern::Trips MaskPattern::count(int64_t rows, int64_t extent) {
  auto [entry, isNew] = counted.try_emplace({rows, extent});
  Trips &total = entry->second;
  if (!isNew)
    return total;
  double tiles = 0;
  size_t groups = llvm::divideCeil(rows, groupRows);
  for (ArrayRef<Line> band : bands)
    for (; !band.empty();
         band = band.drop_front(std::min(groups, band.size()))) {
      ArrayRef<Line> tile = band.take_front(groups);
      int64_t cells = std::ssize(tile.front());
      SmallVector<int64_t> live, full;
      for (int64_t trip = 0; trip * extent < cells * cell; ++trip) {
        int64_t begin = trip * extent / cell,
                end = std::min(
                    llvm::divideCeilSigned((trip + 1) * extent, cell), cells);
        Kept least = Kept::All, most = Kept::None;
        for (const Line &line : tile)
          for (int64_t place = begin; place < end; ++place)
            least = std::min(least, line[place]),
            most = std::max(most, line[place]);
        if (most != Kept::None)
          live.push_back(trip);
        if (least == Kept::All)
          full.push_back(trip);
      }
      auto getSpan = [](ArrayRef<int64_t> trips) {
        return static_cast<double>(
            trips.empty() ? 0 : trips.back() - trips.front() + 1);
      };
      ++tiles;
      total.live += static_cast<double>(live.size());
      total.full += static_cast<double>(full.size());
      total.span += getSpan(live);
      total.interior +=
          getSpan(full) == static_cast<double>(full.size()) ? getSpan(full) : 0;
    }
  return total = {total.live / tiles, total.full / tiles, total.span / tiles,
                  total.interior / tiles};
}

} // namespace raddle::tile
