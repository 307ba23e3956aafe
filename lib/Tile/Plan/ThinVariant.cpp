//===- ThinVariant.cpp - A second kernel, for few rows --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ThinVariant.h"

using namespace mlir;
using enum raddle::alg::SizeOperator;

namespace raddle::tile {

/// The gain that is worth the time to compile another kernel.
constexpr double worthCompiling = 1.5;
constexpr int64_t maxThinRows = 2048;

ThinVariant::ThinVariant(const Candidate &first, const Machine &machine,
                         size_t count)
    : sizes(first.formula->typical) {
  Value row = first.tiling.row;
  size = row ? dyn_cast<StringAttr>(Formula::getSize(row)) : nullptr;
  if (!size || sizes.states(size) || first.formula->regrouping >= 0 ||
      first.formula->scattered || !first.tiling.arrangement.isAccumulator())
    return;
  func::FuncOp function = first.formula->function;
  auto predict = [&](const Tiling &tiling, int64_t rows) {
    alg::Typical other = sizes;
    other.set(size, static_cast<double>(rows));
    Formula resized(function, other);
    return evaluate(resized, tiling, machine).estimate;
  };
  Estimate slow = predict(first.tiling, subtileRows);
  if (2 * slow.blocks > static_cast<double>(machine.multiprocessors))
    return;

  sizes.set(size, subtileRows);
  ranking.emplace(formula.emplace(function, sizes), machine);
  const Candidate &best = ranking->getAll().front();
  if (!best.estimate.fits || best.formula != &*formula ||
      worthCompiling * best.estimate.getScore() > slow.getScore())
    return;
  candidates = ranking->shortlist(count);
  while (mostRows < maxThinRows &&
         predict(best.tiling, 2 * mostRows).getScore() <
             predict(first.tiling, 2 * mostRows).getScore())
    mostRows *= 2;
}

void ThinVariant::takeFrom(KernelOp kernel) const {
  kernel.require(
      makeSize(AtMost, Builder(kernel).getI64IntegerAttr(mostRows + 1), size),
      size.getValue() + " must be more than " + Twine(mostRows));
}

} // namespace raddle::tile
