//===- Windows.cpp - The positions near a row that a sweep takes ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Windows.h"

#include "Formula/Canonical.h"
#include "Formula/Digits.h"
#include "Formula/Mask.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

SmallVector<Coordinate, 2> Coordinate::ofDigits(Value index,
                                                ValueRange values) {
  for (Value input : findInputs(values))
    if (auto quotient = input.getDefiningOp<arith::FloorDivSIOp>();
        quotient && quotient.getLhs() == index)
      if (int64_t radix = getSmallConstant(quotient.getRhs()).value_or(0);
          radix > 1)
        return {{index, Slow, radix, quotient}, {index, Fast, radix, quotient}};
  return {{index}};
}

Value Coordinate::build(ScalarBuilder &b) const {
  if (kind != Fast)
    return kind == Slow ? quotient : index;
  return b.minus(index, b.times(quotient, radix));
}

Attribute Coordinate::getSize() const {
  if (kind == Fast)
    return Builder(index.getContext()).getI64IntegerAttr(radix);
  return kind == Slow ? Digits::countGroups(getSizeExpr(index), radix)
                      : getSizeExpr(index);
}

/// The least and the most that `sum` grows by as `along` alone grows by one.
static std::optional<std::pair<int64_t, int64_t>>
findGrowth(const Affine &sum, const Coordinate &along, alg::FreeIndices &free) {
  int64_t least = 0, most = 0;
  bool isSlow = along.kind == Coordinate::Slow;
  if (!sum.getRange())
    return std::nullopt;
  for (auto [atom, factor] : sum.terms) {
    if (!free.dependsOn(atom, along.index))
      continue;
    int64_t low = 0, high = 0;
    if (atom == along.index) {
      low = high = isSlow ? along.radix : 1;
    } else if (atom == along.quotient) {
      low = high = isSlow ? 1 : 0;
    } else if (Operation *op = atom.getDefiningOp();
               isa<arith::MinSIOp, arith::MaxSIOp>(op)) {
      auto left = findGrowth(Affine(op->getOperand(0)), along, free);
      auto right = findGrowth(Affine(op->getOperand(1)), along, free);
      if (!left || !right)
        return std::nullopt;
      low = std::min(left->first, right->first);
      high = std::max(left->second, right->second);
    } else {
      return std::nullopt;
    }
    if (!llvm::isInt<24>(factor) || !llvm::isInt<32>(low) ||
        !llvm::isInt<32>(high))
      return std::nullopt;
    least += factor * (factor > 0 ? low : high);
    most += factor * (factor > 0 ? high : low);
  }
  return std::pair(least, most);
}

/// The one coordinate that `first` follows, as the start of a window must.
static std::optional<Coordinate> findRow(const Affine &first,
                                         alg::FreeIndices &free) {
  auto atoms = llvm::to_vector(llvm::make_first_range(first.terms));
  alg::IndexSet indices;
  for (Value atom : atoms)
    indices.set_union(free.get(atom));
  std::optional<Coordinate> row;
  for (Value index : indices)
    for (const Coordinate &along : Coordinate::ofDigits(index, atoms)) {
      auto growth = findGrowth(first, along, free);
      // Data for a whole batch, such as a request's length, moves no row.
      if (!growth && along.kind == Coordinate::Whole)
        continue;
      if (growth && growth->first == 0 && growth->second == 0)
        continue;
      if (!growth || growth->first < 0 || growth->second != 1 || row)
        return std::nullopt;
      row = along;
    }
  return row;
}

/// If `sum` is the coordinate or its negative plus what lacks its index, takes
/// it out and returns its sign. Otherwise 0.
static int64_t takeOut(Affine &sum, const Coordinate &swept,
                       alg::FreeIndices &free) {
  int64_t own = sum.getFactor(swept.index);
  int64_t ofQuotient = swept.quotient ? sum.getFactor(swept.quotient) : 0;
  int64_t sign = swept.kind == Coordinate::Slow ? ofQuotient : own;
  if (std::abs(sign) != 1 || (swept.kind == Coordinate::Slow && own != 0) ||
      (swept.kind == Coordinate::Fast && ofQuotient != -sign * swept.radix))
    return 0;
  sum.terms.erase(swept.index);
  if (swept.quotient)
    sum.terms.erase(swept.quotient);
  return llvm::any_of(
             sum.terms,
             [&](auto term) { return free.dependsOn(term.first, swept.index); })
             ? 0
             : sign;
}

static std::optional<Window>
findMasked(const Mask &mask, const Coordinate &swept, alg::FreeIndices &free) {
  SmallVector<Affine> firsts, lasts;
  for (Value condition : mask)
    if (std::optional<Affine> excess = getExcess(condition))
      if (int64_t sign = takeOut(*excess, swept, free))
        (sign < 0 ? firsts : lasts).push_back(Affine().add(*excess, -sign));
  for (const Affine &first : firsts)
    for (Affine length : lasts)
      if (length.add(first, -1); length.terms.empty() && length.constant >= 0)
        if (std::optional<Coordinate> row = findRow(first, free))
          return Window{swept, *row, Window::Position, first,
                        Builder(swept.index.getContext())
                            .getI64IntegerAttr(length.constant + 1)};
  return std::nullopt;
}

static std::optional<Window> findRead(alg::ReadOp read, const Coordinate &swept,
                                      alg::FreeIndices &free) {
  for (Value subscript : read.getSubscripts()) {
    Affine first(subscript);
    int64_t sign = takeOut(first, swept, free);
    if (std::optional<Coordinate> row =
            sign ? findRow(first, free) : std::nullopt)
      return Window{swept, *row,
                    sign > 0 ? Window::FromFirst : Window::FromLast, first,
                    swept.getSize()};
  }
  return std::nullopt;
}

std::optional<Window> fuse::findWindow(ArrayRef<alg::ReduceOp> reductions,
                                       const Coordinate &swept,
                                       alg::FreeIndices &free) {
  alg::ReduceOp earliest = reductions.front();
  Mask shared(earliest.getMask());
  for (alg::ReduceOp op : reductions)
    shared = shared.without(shared.without(Mask(op.getMask())));
  std::optional<Window> window = findMasked(shared, swept, free);
  for (Value input : findInputs(earliest.getValue()))
    if (auto read = input.getDefiningOp<alg::ReadOp>(); read && !window)
      window = findRead(read, swept, free);
  auto isFreeInAll = [&](Value index) {
    return llvm::all_of(reductions, [&](alg::ReduceOp op) {
      return free.dependsOn(op, index);
    });
  };
  if (window && !llvm::all_of(llvm::make_first_range(window->first.terms),
                              [&](Value atom) {
                                return llvm::all_of(
                                    alg::IndexSet(free.get(atom)), isFreeInAll);
                              }))
    return std::nullopt;
  return window;
}
