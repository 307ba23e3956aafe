//===- Layout.cpp - Where a tile's elements live --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "raddle/Layout/Layout.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;

namespace raddle {

static auto allDigits(const RegisterLayout &layout) {
  return concat<const Digit>(layout.registers, layout.lanes, layout.warps);
}

int64_t countValues(ArrayRef<Digit> digits) {
  int64_t count = 1;
  for (const Digit &digit : digits)
    count *= digit.radix;
  return count;
}

Point locate(ArrayRef<Digit> digits, int64_t number) {
  Point point = {0, 0};
  for (const Digit &digit : digits) {
    for (unsigned dim : {0, 1})
      point[dim] += number % digit.radix * digit.step[dim];
    number /= digit.radix;
  }
  return point;
}

static RegisterLayout dropUnitDigits(RegisterLayout layout) {
  for (Digits *digits : {&layout.registers, &layout.lanes, &layout.warps})
    erase_if(*digits, [](Digit digit) { return digit.radix == 1; });
  return layout;
}

RegisterLayout RegisterLayout::getBlocked(Point patch, int64_t across,
                                          int64_t threads, int64_t warpLanes,
                                          int64_t columns) {
  int64_t width = patch[1] * across, inWarp = std::min(across, warpLanes);
  int64_t down = warpLanes / inWarp, warpsAcross = across / inWarp;
  return dropUnitDigits(
      {{{patch[1], {0, 1}}, {patch[0], {1, 0}}, {columns / width, {0, width}}},
       {{inWarp, {0, patch[1]}}, {down, {patch[0], 0}}},
       {{warpsAcross, {0, inWarp * patch[1]}},
        {threads / warpLanes / warpsAcross, {down * patch[0], 0}}}});
}

Point WarpTile::getBlocks() const {
  return {shape[0] * warpsAcross / warps / blockSide,
          shape[1] / warpsAcross / blockSide};
}

RegisterLayout WarpTile::getLayout() const {
  int64_t down = getBlocks()[0], width = shape[1] / warpsAcross;
  return dropUnitDigits(
      {{{2, {0, 1}}, {2, {8, 0}}, {width / 8, {0, 8}}, {down, {blockSide, 0}}},
       {{4, {0, 2}}, {8, {1, 0}}},
       {{warpsAcross, {0, width}},
        {warps / warpsAcross, {down * blockSide, 0}}}});
}

RegisterLayout WarpTile::getLayoutOfRuns(int64_t runs) const {
  RegisterLayout layout = getLayout().collapse(1);
  Digit &inRow = layout.lanes.front();
  inRow.step = {0, 1};
  layout.registers.push_back({runs / inRow.radix, {0, inRow.radix}});
  return dropUnitDigits(layout);
}

std::optional<WarpTile> WarpTile::match(const RegisterLayout &layout) {
  for (int64_t warpsAcross : {1, 2, 4})
    if (WarpTile tile = {layout.getShape(), warpsAcross};
        layout.getRun(1) == 2 &&
        tile.shape[1] % (warpsAcross * blockSide) == 0 &&
        tile.getLayout() == layout)
      return tile;
  return std::nullopt;
}

Point WaveTile::getBlocks() const {
  return {shape[0] * wavesAcross / waves / blockRows,
          shape[1] / (run == accumulatorRun ? wavesAcross : 1) /
              (lanesAcross * run)};
}

RegisterLayout WaveTile::getLayout() const {
  auto [down, across] = getBlocks();
  int64_t width = lanesAcross * run;
  return dropUnitDigits(
      {{{run, {0, 1}}, {down, {blockRows, 0}}, {across, {0, width}}},
       {{blockRows, {1, 0}}, {lanesAcross, {0, run}}},
       {{wavesAcross, {0, run == accumulatorRun ? across * width : 0}},
        {waves / wavesAcross, {down * blockRows, 0}}}});
}

std::optional<WaveTile> WaveTile::match(const RegisterLayout &layout) {
  for (int64_t wavesAcross : {1, 2, 4})
    if (WaveTile tile = {layout.getShape(), wavesAcross, layout.getRun(1)};
        tile.run >= accumulatorRun && tile.getLayout() == layout)
      return tile;
  return std::nullopt;
}

int64_t RegisterLayout::getRun(unsigned dim) const {
  for (const Digit &digit : registers)
    if (digit.step[dim] == 1)
      return digit.radix;
  return 1;
}

Point RegisterLayout::getShape() const {
  Point shape = {1, 1};
  for (const Digit &digit : allDigits(*this))
    for (unsigned dim : {0, 1})
      shape[dim] += (digit.radix - 1) * digit.step[dim];
  return shape;
}

bool RegisterLayout::coversShape() const {
  auto isValid = [](const Digit &digit) {
    return digit.radix > 0 && digit.radix <= 1024 &&
           std::min(digit.step[0], digit.step[1]) == 0;
  };
  if (!all_of(allDigits(*this), isValid) ||
      any_of(registers, [](Digit digit) { return digit.step == Point{0, 0}; }))
    return false;
  // Along each dimension the moving digits must form a positional system.
  for (unsigned dim : {0, 1}) {
    SmallVector<std::pair<int64_t, int64_t>> places;
    for (const Digit &digit : allDigits(*this))
      if (digit.step[dim] != 0)
        places.emplace_back(digit.step[dim], digit.radix);
    sort(places);
    int64_t next = 1;
    for (auto [step, radix] : places) {
      if (step != next || step > INT32_MAX)
        return false;
      next *= radix;
    }
  }
  return true;
}

RegisterLayout RegisterLayout::foldRegisters(unsigned dim) const {
  RegisterLayout folded = *this;
  erase_if(folded.registers, [&](Digit digit) { return digit.step[dim] != 0; });
  int64_t step = 1;
  for (Digit &digit : concat<Digit>(folded.lanes, folded.warps))
    if (digit.step[dim] != 0) {
      digit.step[dim] = step;
      step *= digit.radix;
    }
  return folded;
}

RegisterLayout RegisterLayout::collapse(unsigned dim) const {
  RegisterLayout collapsed = foldRegisters(dim);
  for (Digit &digit : concat<Digit>(collapsed.lanes, collapsed.warps))
    digit.step[dim] = 0;
  return collapsed;
}

std::optional<SmallVector<int64_t>>
RegisterLayout::projectRegisters(const RegisterLayout &narrow) const {
  RegisterLayout projected = *this;
  std::array<bool, 2> dropped = {false, false};
  for (unsigned dim : {0, 1}) {
    int64_t extent = narrow.getShape()[dim];
    dropped[dim] = extent != getShape()[dim];
    if (dropped[dim])
      projected =
          extent == 1 ? projected.collapse(dim) : projected.foldRegisters(dim);
  }
  if (projected != narrow)
    return std::nullopt;

  SmallVector<int64_t> targets;
  for (int64_t reg = 0, end = getNumRegisters(); reg < end; ++reg) {
    Point point = locate(registers, reg);
    for (unsigned dim : {0, 1})
      if (dropped[dim])
        point[dim] = 0;
    int64_t target = 0;
    while (locate(narrow.registers, target) != point)
      ++target;
    targets.push_back(target);
  }
  return targets;
}

SmallVector<int64_t>
RegisterLayout::getButterfly(const RegisterLayout &narrow) const {
  SmallVector<int64_t> masks;
  int64_t weight = 1;
  for (auto [here, there] : zip_equal(lanes, narrow.lanes)) {
    if (here.step != Point{0, 0} && there.step == Point{0, 0})
      for (int64_t bit = 1; bit < here.radix; bit *= 2)
        masks.push_back(weight * bit);
    weight *= here.radix;
  }
  return masks;
}

hash_code hash_value(const RegisterLayout &layout) {
  hash_code hash = 0;
  for (const Digit &digit : allDigits(layout))
    hash = hash_combine(hash, digit.radix, digit.step[0], digit.step[1]);
  return hash;
}

SharedLayout SharedLayout::get(int64_t rows, int64_t rowBytes) {
  int64_t swizzle = 128;
  while (rowBytes % swizzle != 0)
    swizzle /= 2;
  return {rows, rowBytes, swizzle};
}

} // namespace raddle
