//===- Evaluate.cpp - Runs scalar ops in f32 ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Evaluate.h"

#include "Formula.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

float Evaluator::get(Value value) {
  if (auto known = numbers.find(value); known != numbers.end())
    return known->second;
  std::optional<float> constant = getReal(value);
  if (APInt whole;
      matchPattern(value, m_ConstantInt(&whole)) && whole.isIntN(16))
    constant = whole.getZExtValue();
  float number = constant ? *constant : compute(value.getDefiningOp());
  return numbers[value] = number;
}

float Evaluator::compute(Operation *op) {
  auto guess = [&](Operation *) {
    guessed = true;
    return otherwise;
  };
  if (!op)
    return guess(op);
  auto x = [&](unsigned position) { return get(op->getOperand(position)); };
  auto exact = [&](unsigned position) { return APFloat(x(position)); };
  return llvm::TypeSwitch<Operation *, float>(op)
      .Case([&](arith::AddFOp) { return x(0) + x(1); })
      .Case([&](arith::SubFOp) { return x(0) - x(1); })
      .Case([&](arith::MulFOp) { return x(0) * x(1); })
      .Case([&](arith::DivFOp) { return x(0) / x(1); })
      .Case([&](arith::NegFOp) { return -x(0); })
      .Case([&](math::AbsFOp) { return std::abs(x(0)); })
      .Case([&](math::Exp2Op) { return std::exp2(x(0)); })
      .Case([&](math::Log2Op) { return std::log2(x(0)); })
      .Case([&](math::CeilOp) { return std::ceil(x(0)); })
      .Case([&](math::FmaOp) { return std::fma(x(0), x(1), x(2)); })
      .Case([&](arith::MaximumFOp) {
        return llvm::maximum(exact(0), exact(1)).convertToFloat();
      })
      .Case([&](arith::MinimumFOp) {
        return llvm::minimum(exact(0), exact(1)).convertToFloat();
      })
      .Case([&](arith::CmpFOp compare) {
        return arith::applyCmpPredicate(compare.getPredicate(), exact(0),
                                        exact(1));
      })
      .Case([&](arith::CmpIOp compare) {
        auto whole = [&](unsigned position) {
          return APInt(64, static_cast<int64_t>(x(position)),
                       /*isSigned=*/true);
        };
        return arith::applyCmpPredicate(compare.getPredicate(), whole(0),
                                        whole(1));
      })
      .Case<arith::AndIOp, arith::OrIOp, arith::XOrIOp>([&](auto logic) {
        if (!logic.getType().isInteger(1))
          return guess(op);
        float holding = x(0) + x(1);
        return static_cast<float>(isa<arith::AndIOp>(op)  ? holding == 2
                                  : isa<arith::OrIOp>(op) ? holding >= 1
                                                          : holding == 1);
      })
      .Case([&](arith::SelectOp) { return x(0) != 0 ? x(1) : x(2); })
      .Default(guess);
}

void Folder::set(Value value, int64_t number) {
  if (auto type = dyn_cast<FloatType>(value.getType()))
    known[value] =
        FloatAttr::get(type, APFloat(type.getFloatSemantics(),
                                     APInt(type.getWidth(), number)));
  else
    known[value] = IntegerAttr::get(value.getType(), number);
}

Attribute Folder::get(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  Operation *op = value.getDefiningOp();
  if (!op || !isa<arith::ArithDialect, math::MathDialect>(op->getDialect()))
    return {};
  auto operands =
      llvm::map_to_vector(op->getOperands(), [&](Value x) { return get(x); });
  SmallVector<OpFoldResult, 1> results;
  Attribute number;
  if (!llvm::is_contained(operands, Attribute()) &&
      succeeded(op->fold(operands, results)) && results.size() == 1)
    number = isa<Value>(results[0]) ? get(cast<Value>(results[0]))
                                    : cast<Attribute>(results[0]);
  return known[value] = number;
}

std::optional<float> Folder::getReal(Value value) {
  if (auto number = dyn_cast_if_present<FloatAttr>(get(value)))
    return static_cast<float>(number.getValueAsDouble());
  return std::nullopt;
}

std::optional<int64_t> Folder::getInteger(Value value) {
  if (auto number = dyn_cast_if_present<IntegerAttr>(get(value)))
    return number.getInt();
  return std::nullopt;
}

std::optional<int64_t> Folder::getInteger(const Affine &sum) {
  auto total = static_cast<uint64_t>(sum.constant);
  for (auto [atom, factor] : sum.terms) {
    std::optional<int64_t> own = getInteger(atom);
    if (!own)
      return std::nullopt;
    total += static_cast<uint64_t>(*own) * factor;
  }
  return static_cast<int64_t>(total);
}

std::optional<float> fuse::evaluateConstant(Value value) {
  Evaluator evaluator(1);
  float number = evaluator.get(value);
  if (evaluator.hasGuessed() || !std::isnormal(number))
    return std::nullopt;
  return number;
}
