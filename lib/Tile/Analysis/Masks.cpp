//===- Masks.cpp - Reads a mask as limits on the swept index --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Masks.h"

#include "Formula/Affine.h"
#include "Formula/Sample.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using arith::CmpIPredicate;
using raddle::fuse::getSmallConstant;

namespace raddle::tile {
namespace {

/// Keeps every product of a coefficient and a position far from overflow.
constexpr int64_t maxCoefficient = 1 << 12;
/// Bounds the work on expressions that share their operands many times over.
constexpr int maxVisits = 1024;

bool isPositive(Value value) {
  if (auto larger = value.getDefiningOp<arith::MaxSIOp>())
    return larger.getLhs().getDefiningOp<alg::SizeOp>() &&
           isPositive(larger.getRhs());
  return getSmallConstant(value) > 0;
}

/// The direction of a sum, minimum or maximum of two monotonic functions.
std::optional<int> agree(std::optional<int> a, std::optional<int> b) {
  if (!a || !b || *a * *b < 0)
    return std::nullopt;
  return *a != 0 ? a : b;
}

std::optional<int> scale(std::optional<int> direction, int64_t factor) {
  return direction && factor < 0 ? -*direction : direction;
}

class MaskSplitter {
public:
  MaskSplitter(Formula &formula, Value index, Value row)
      : formula(formula), index(index), row(row) {}

  void split(Value mask) {
    if (!seen.insert(mask).second)
      return;
    if (auto conjunction = mask.getDefiningOp<arith::AndIOp>()) {
      split(conjunction.getLhs());
      split(conjunction.getRhs());
    } else if (!addComparison(mask, /*negated=*/false)) {
      parts.residue.push_back(mask);
    }
  }

  MaskParts parts;

private:
  bool addComparison(Value mask, bool negated) {
    if (auto flip = mask.getDefiningOp<arith::XOrIOp>();
        flip && matchPattern(flip.getRhs(), m_One()))
      return addComparison(flip.getLhs(), !negated);
    auto compare = mask.getDefiningOp<arith::CmpIOp>();
    if (!compare || !compare.getLhs().getType().isInteger(64))
      return false;
    Value lhs = compare.getLhs(), rhs = compare.getRhs();
    switch (negated ? arith::invertPredicate(compare.getPredicate())
                    : compare.getPredicate()) {
    case CmpIPredicate::sge:
      return addLimit(lhs, rhs, 0);
    case CmpIPredicate::sgt:
      return addLimit(lhs, rhs, 1);
    case CmpIPredicate::sle:
      return addLimit(rhs, lhs, 0);
    case CmpIPredicate::slt:
      return addLimit(rhs, lhs, 1);
    case CmpIPredicate::eq:
      return addLimit(lhs, rhs, 0) && addLimit(rhs, lhs, 0);
    default:
      return false;
    }
  }

  bool addLimit(Value larger, Value smaller, int64_t gap) {
    Limit limit = {.constant = -gap};
    if (!collect(larger, 1, limit))
      return false;
    limit.numLarger = limit.uniform.size();
    if (!collect(smaller, -1, limit) || limit.slope == 0)
      return false;
    parts.limits.push_back(limit);
    return true;
  }

  bool dependsOnRow(Value value) {
    return row && formula.free.dependsOn(value, row);
  }

  /// Adds `factor * value` to the limit, if it is linear in the index.
  bool collect(Value value, int64_t factor, Limit &limit) {
    if (std::abs(factor) > maxCoefficient || ++visits > maxVisits)
      return false;
    if (value == index) {
      limit.slope += factor;
      return true;
    }
    bool onIndex = formula.free.dependsOn(value, index);
    if (!onIndex && !dependsOnRow(value)) {
      limit.uniform.emplace_back(factor, value);
      return true;
    }
    Operation *op = value.getDefiningOp();
    if (isa<arith::AddIOp, arith::SubIOp>(op))
      return collect(op->getOperand(0), factor, limit) &&
             collect(op->getOperand(1),
                     isa<arith::SubIOp>(op) ? -factor : factor, limit);
    if (isa<arith::MulIOp>(op))
      for (unsigned side : {0, 1})
        if (auto constant = getSmallConstant(op->getOperand(side)))
          return collect(op->getOperand(1 - side), factor * *constant, limit);
    std::optional<int> direction =
        onIndex ? std::nullopt
                : agree(limit.rowDirection, scale(getDirection(value), factor));
    if (!direction)
      return false;
    limit.rowDirection = *direction;
    limit.perRow.emplace_back(factor, value);
    return true;
  }

  /// How `value` moves with the row, if it is monotonic and cannot overflow.
  std::optional<int> getDirection(Value value) {
    if (value == row)
      return 1;
    if (getSmallConstant(value) || value.getDefiningOp<alg::SizeOp>())
      return 0;
    if (!value.getDefiningOp() || ++visits > maxVisits)
      return std::nullopt;
    using Direction = std::optional<int>;
    return llvm::TypeSwitch<Operation *, Direction>(value.getDefiningOp())
        .Case<arith::AddIOp, arith::MinSIOp, arith::MaxSIOp>([&](auto op) {
          return agree(getDirection(op.getLhs()), getDirection(op.getRhs()));
        })
        .Case([&](arith::SubIOp op) {
          return agree(getDirection(op.getLhs()),
                       scale(getDirection(op.getRhs()), -1));
        })
        .Case([&](arith::FloorDivSIOp op) -> Direction {
          if (!isPositive(op.getRhs()))
            return std::nullopt;
          return getDirection(op.getLhs());
        })
        .Default([](Operation *) { return std::nullopt; });
  }

  Formula &formula;
  Value index, row;
  DenseSet<Value> seen;
  int visits = 0;
};

} // namespace

MaskParts splitMask(Formula &formula, Value mask, Value index, Value row) {
  MaskSplitter splitter(formula, index, row);
  if (mask)
    splitter.split(mask);
  return splitter.parts;
}

int findGrowth(const MaskParts &parts) {
  int growth = 0;
  for (const Limit &limit : parts.limits)
    growth += limit.rowDirection;
  return growth;
}

double estimateKept(Formula &formula, const MaskParts &parts, Value index) {
  auto kept =
      index.getDefiningOp()->getAttrOfType<IntegerAttr>(alg::kTypicalAttr);
  double begin = 0, end = kept ? static_cast<double>(kept.getInt())
                               : formula.getTypicalSize(index);
  for (const Limit &limit : parts.limits) {
    auto rest = static_cast<double>(limit.constant);
    for (auto [factor, term] : llvm::concat<const std::pair<int64_t, Value>>(
             limit.uniform, limit.perRow))
      rest += static_cast<double>(factor) * formula.getTypicalValue(term);
    // A limit that reads data is NaN, and these pass over it.
    double position = -rest / static_cast<double>(limit.slope);
    if (limit.isLower())
      begin = std::fmax(begin, position);
    else
      end = std::fmin(end, position + 1);
  }
  // The bounds of a part may come from data. They are no limits at all in a
  // tile that spans several parts.
  auto split =
      index.getDefiningOp()->getAttrOfType<IntegerAttr>(alg::kPartsAttr);
  auto isLower = std::mem_fn(&Limit::isLower);
  bool isPart = split && llvm::any_of(parts.limits, isLower) &&
                !llvm::all_of(parts.limits, isLower);
  double part = formula.getTypicalSize(index) /
                static_cast<double>(isPart ? split.getInt() : 1);
  return std::max(std::min(end - begin, part), 1.0);
}

std::optional<double> countTilesOfRuns(Formula &formula, const MaskParts &parts,
                                       Value index, int64_t extent) {
  constexpr int64_t samples = 64;
  alg::IndexSet others;
  for (const Limit &limit : parts.limits)
    for (Value term : llvm::make_second_range(limit.uniform))
      others.set_union(formula.free.get(term));
  fuse::Sample sample(&formula.typical);
  double tiles = 0, length = static_cast<double>(extent);
  for (int64_t number : llvm::seq(samples)) {
    sample.scatter(others.getArrayRef(), number);
    double begin = 0, end = formula.getTypicalSize(index);
    for (const Limit &limit : parts.limits) {
      auto rest = static_cast<double>(limit.constant);
      for (auto [factor, term] : limit.uniform) {
        std::optional<int64_t> own = sample.evaluate(term);
        if (!own)
          return std::nullopt;
        rest += static_cast<double>(factor) * static_cast<double>(*own);
      }
      double position = -rest / static_cast<double>(limit.slope);
      if (limit.isLower())
        begin = std::max(begin, position);
      else
        end = std::min(end, position + 1);
    }
    if (begin < end)
      tiles += std::ceil(end / length) - std::floor(begin / length);
  }
  return tiles / samples;
}

} // namespace raddle::tile
