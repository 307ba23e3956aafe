//===- Sample.cpp - Integers at typical sizes and data --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Sample.h"

#include "Formula.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

/// A longer reduction counts as unknown.
static constexpr int64_t kLongestReduction = 4096;

static int64_t toInteger(double value) {
  return static_cast<int64_t>(std::clamp(value, -0x1p62, 0x1p62));
}

template <typename Attr>
static Attr getArgumentAttr(Value value, StringRef name) {
  auto argument = cast<BlockArgument>(value);
  auto func = dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp());
  return func ? func.getArgAttrOfType<Attr>(argument.getArgNumber(), name)
              : nullptr;
}

DenseIntElementsAttr fuse::getTypicalData(Value tensor) {
  if (Operation *op = tensor.getDefiningOp())
    return op->getAttrOfType<DenseIntElementsAttr>(alg::kTypicalAttr);
  return getArgumentAttr<DenseIntElementsAttr>(tensor, alg::kTypicalAttr);
}

void Sample::set(Value index, int64_t position) {
  positions[index] = position;
  known.clear();
}

void Sample::scatter(ValueRange indices, int64_t number) {
  // Multiples of irrational steps, one for each index.
  constexpr std::array primes = {5, 2, 3, 7, 11, 13, 17, 19};
  for (auto [place, index] : llvm::enumerate(indices)) {
    double step = (1 + std::sqrt(primes[place % primes.size()])) / 2;
    set(index,
        toInteger(std::fmod(0.5 + step * static_cast<double>(number), 1) *
                  typical->evaluate(getSizeExpr(index))));
  }
}

std::optional<int64_t> Sample::evaluate(Value value) {
  if (auto found = positions.find(value); found != positions.end())
    return found->second;
  if (auto found = known.find(value); found != known.end())
    return found->second;
  Number result =
      value.getType().isSignlessInteger() ? compute(value) : std::nullopt;
  return known[value] = result;
}

Sample::Number Sample::read(alg::ReadOp op) {
  DenseIntElementsAttr data =
      typical ? getTypicalData(op.getTensor()) : nullptr;
  if (!data)
    return std::nullopt;
  int64_t place = 0;
  for (auto [subscript, size] :
       llvm::zip_equal(op.getSubscripts(), data.getType().getShape())) {
    Number position = evaluate(subscript);
    if (!position)
      return std::nullopt;
    if (*position < 0 || *position >= size)
      return 0;
    place = place * size + *position;
  }
  int64_t element = (*(data.begin() + place)).getSExtValue();
  return op.getType().isInteger(1) ? element != 0 : element;
}

Sample::Number Sample::reduce(alg::ReduceOp op, ValueRange indices) {
  alg::ReduceKind kind = op.getKind();
  int64_t total = kind == alg::ReduceKind::Sum   ? 0
                  : kind == alg::ReduceKind::Max ? INT64_MIN
                                                 : INT64_MAX;
  if (indices.empty()) {
    Number isKept = op.getMask() ? evaluate(op.getMask()) : 1;
    return !isKept        ? std::nullopt
           : *isKept != 0 ? evaluate(op.getValue())
                          : total;
  }
  int64_t size = toInteger(typical->evaluate(getSizeExpr(indices.front())));
  if (size > kLongestReduction)
    return std::nullopt;
  Sample inner(typical);
  inner.positions = positions;
  for (int64_t position = 0; position < size; ++position) {
    inner.set(indices.front(), position);
    Number term = inner.reduce(op, indices.drop_front());
    if (!term)
      return std::nullopt;
    total = kind == alg::ReduceKind::Sum
                ? static_cast<int64_t>(static_cast<uint64_t>(total) + *term)
            : kind == alg::ReduceKind::Max ? std::max(total, *term)
                                           : std::min(total, *term);
  }
  return total;
}

static std::optional<APInt> apply(Operation *op, ArrayRef<APInt> x) {
  using Result = std::optional<APInt>;
  return llvm::TypeSwitch<Operation *, Result>(op)
      .Case([&](arith::AddIOp) { return x[0] + x[1]; })
      .Case([&](arith::SubIOp) { return x[0] - x[1]; })
      .Case([&](arith::MulIOp) { return x[0] * x[1]; })
      .Case([&](arith::AndIOp) { return x[0] & x[1]; })
      .Case([&](arith::OrIOp) { return x[0] | x[1]; })
      .Case([&](arith::XOrIOp) { return x[0] ^ x[1]; })
      .Case([&](arith::ShLIOp) { return x[0].shl(x[1]); })
      .Case([&](arith::ShRSIOp) { return x[0].ashr(x[1]); })
      .Case([&](arith::ShRUIOp) { return x[0].lshr(x[1]); })
      .Case([&](arith::MinSIOp) { return llvm::APIntOps::smin(x[0], x[1]); })
      .Case([&](arith::MaxSIOp) { return llvm::APIntOps::smax(x[0], x[1]); })
      .Case([&](math::AbsIOp) { return x[0].abs(); })
      .Case([&](arith::ExtUIOp) { return x[0]; })
      .Case([&](arith::SelectOp) { return x[0].isZero() ? x[2] : x[1]; })
      .Case([&](arith::CmpIOp compare) {
        return APInt(
            64, arith::applyCmpPredicate(compare.getPredicate(), x[0], x[1])
                    ? 1
                    : 0);
      })
      .Case([&](arith::FloorDivSIOp) -> Result {
        if (x[1].isZero())
          return std::nullopt;
        return llvm::APIntOps::RoundingSDiv(x[0], x[1], APInt::Rounding::DOWN);
      })
      .Default([](Operation *) { return std::nullopt; });
}

Sample::Number Sample::compute(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op) {
    auto name = getArgumentAttr<StringAttr>(value, alg::kNameAttr);
    return name && typical && typical->states(name)
               ? Number(toInteger(typical->evaluate(name)))
               : std::nullopt;
  }
  if (APInt constant; matchPattern(value, m_ConstantInt(&constant)))
    return constant.getBitWidth() == 1 ? constant.getZExtValue()
                                       : constant.getSExtValue();
  if (auto size = dyn_cast<alg::SizeOp>(op); size && typical)
    return toInteger(typical->evaluate(size.getExpr()));
  if (auto own = dyn_cast<alg::BoundedOp>(op))
    return evaluate(own.getValue());
  if (auto own = dyn_cast<alg::ReadOp>(op))
    return read(own);
  if (auto own = dyn_cast<alg::ReduceOp>(op); own && typical && !own.isArg())
    return reduce(own, own.getIndices());
  if (isa<alg::AlgDialect>(op->getDialect()))
    return std::nullopt;
  SmallVector<APInt, 3> operands;
  for (Value operand : op->getOperands()) {
    Number own = evaluate(operand);
    if (!own)
      return std::nullopt;
    operands.emplace_back(64, *own, /*isSigned=*/true);
  }
  std::optional<APInt> result = apply(op, operands);
  return result ? Number(result->getSExtValue()) : std::nullopt;
}
