//===- Selection.cpp - Combiners that keep one term -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Selection.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

#include <cmath>

using namespace mlir;

namespace raddle::importer {

bool isComputedFrom(Value value, BlockArgument argument) {
  DenseSet<Value> reached = {argument};
  for (Operation &op : *argument.getOwner())
    op.walk([&](Operation *inner) {
      if (llvm::any_of(inner->getOperands(),
                       [&](Value x) { return reached.contains(x); }))
        reached.insert_range(op.getResults());
    });
  return reached.contains(value);
}

namespace {

/// Runs a combiner on made-up numbers, and follows where each one goes.
class Trial {
public:
  enum Source : uint8_t { Term, Accumulator, Payload, Record, Test, Other };
  using Numbers = std::array<double, 4>;

  Trial(BlockArgument accumulator, BlockArgument record)
      : accumulator(accumulator), record(record) {}

  /// Whether `next` is the term or payload, and not what was there before.
  bool takesNew(Value next, Numbers given) {
    numbers = given;
    done.clear();
    Source source = run(next).source;
    isValid &= source < Test;
    return source == Term || source == Payload;
  }

  /// Whether every op so far only compared and selected.
  bool isValid = true;
  bool usesSigned = false, usesUnsigned = false;
  Value term, payload;

private:
  struct Outcome {
    Source source;
    double number = 0;
  };

  bool isFresh(Value value) {
    return !isComputedFrom(value, accumulator) &&
           !(record && isComputedFrom(value, record));
  }

  Outcome invalid() {
    isValid = false;
    return {Other};
  }

  /// Two values that are compared or chosen between. A fresh one is the term or
  /// the payload, according to the other.
  std::pair<Outcome, Outcome> runPair(Value a, Value b) {
    if (isFresh(a) && !isFresh(b)) {
      auto [second, first] = runPair(b, a);
      return {first, second};
    }
    Outcome first = run(a);
    if (isFresh(b) && first.source < Test) {
      Value &known = first.source < Payload ? term : payload;
      if (!known)
        known = b;
    }
    Outcome second = run(b);
    if (first.source / 2 != second.source / 2)
      return {invalid(), invalid()};
    return {first, second};
  }

  Outcome run(Value value) {
    std::array<Value, 4> sources = {term, accumulator, payload, record};
    if (auto *found = llvm::find(sources, value); found != sources.end()) {
      auto source = static_cast<Source>(found - sources.begin());
      return {source, numbers[source]};
    }
    if (auto found = done.find(value); found != done.end())
      return found->second;
    Operation *op = value.getDefiningOp();
    Outcome outcome = op ? runOp(op) : invalid();
    return done[value] = outcome;
  }

  Outcome runOp(Operation *op) {
    if (auto select = dyn_cast<arith::SelectOp>(op)) {
      auto [a, b] = runPair(select.getTrueValue(), select.getFalseValue());
      Outcome condition = run(select.getCondition());
      return condition.source != Test ? invalid() : condition.number ? a : b;
    }
    if (isa<math::IsNaNOp>(op))
      return {Test, double(std::isnan(run(op->getOperand(0)).number))};
    if (APInt bit;
        matchPattern(op, m_ConstantInt(&bit)) && bit.getBitWidth() == 1)
      return {Test, double(bit.isOne())};
    if (op->getNumOperands() != 2)
      return invalid();

    auto [a, b] = runPair(op->getOperand(0), op->getOperand(1));
    if (a.source == Test)
      return runLogic(op, a.number != 0, b.number != 0);
    if (auto compare = dyn_cast<arith::CmpFOp>(op))
      return {Test, double(arith::applyCmpPredicate(compare.getPredicate(),
                                                    APFloat(a.number),
                                                    APFloat(b.number)))};
    if (auto compare = dyn_cast<arith::CmpIOp>(op)) {
      char sign = stringifyEnum(compare.getPredicate()).front();
      usesSigned |= a.source < Payload && sign == 's';
      usesUnsigned |= a.source < Payload && sign == 'u';
      return {Test, double(arith::applyCmpPredicate(
                        compare.getPredicate(), APInt(8, uint64_t(a.number)),
                        APInt(8, uint64_t(b.number))))};
    }
    return runExtreme(op, a, b);
  }

  Outcome runLogic(Operation *op, bool a, bool b) {
    if (isa<arith::AndIOp>(op))
      return {Test, double(a && b)};
    if (isa<arith::OrIOp>(op))
      return {Test, double(a || b)};
    return isa<arith::XOrIOp>(op) ? Outcome{Test, double(a != b)} : invalid();
  }

  Outcome runExtreme(Operation *op, Outcome a, Outcome b) {
    bool isMax = isa<arith::MaximumFOp, arith::MaxNumFOp, arith::MaxSIOp,
                     arith::MaxUIOp>(op);
    if (!isMax && !isa<arith::MinimumFOp, arith::MinNumFOp, arith::MinSIOp,
                       arith::MinUIOp>(op))
      return invalid();
    usesSigned |= a.source < Payload && isa<arith::MaxSIOp, arith::MinSIOp>(op);
    usesUnsigned |=
        a.source < Payload && isa<arith::MaxUIOp, arith::MinUIOp>(op);
    if (std::isnan(a.number) || std::isnan(b.number)) {
      bool skipsNan = isa<arith::MaxNumFOp, arith::MinNumFOp>(op);
      return std::isnan(a.number) != skipsNan ? a : b;
    }
    return (a.number > b.number) == isMax ? a : b;
  }

  BlockArgument accumulator, record;
  Numbers numbers = {};
  DenseMap<Value, Outcome> done;
};

} // namespace

std::optional<Selection> matchPosition(Value next, BlockArgument accumulator,
                                       Value nextRecord, BlockArgument record) {
  Trial trial(accumulator, record);
  Selection selection;
  selection.isMax = trial.takesNew(next, {2, 1, 2, 1});
  // The payload has no say unless terms are equal.
  for (double payload : {0, 1, 2})
    for (Value result : {next, nextRecord})
      if (trial.takesNew(result, {2, 1, payload, 1}) != selection.isMax ||
          trial.takesNew(result, {1, 2, payload, 1}) == selection.isMax)
        return std::nullopt;
  if (isa<FloatType>(accumulator.getType())) {
    selection.skipsNan = !trial.takesNew(next, {NAN, 1, 2, 1});
    selection.replacesNan = trial.takesNew(next, {1, NAN, 2, 1});
  }
  if (record) {
    bool takesLower = trial.takesNew(nextRecord, {1, 1, 1, 2});
    bool takesHigher = trial.takesNew(nextRecord, {1, 1, 2, 1});
    if (!trial.payload || (takesHigher && !takesLower))
      return std::nullopt;
    selection.tie = takesHigher  ? Selection::Last
                    : takesLower ? Selection::Lowest
                                 : Selection::First;
  }
  if (!trial.isValid || !trial.term || (trial.usesSigned && trial.usesUnsigned))
    return std::nullopt;
  selection.term = trial.term;
  selection.payload = trial.payload;
  selection.isUnsigned = trial.usesUnsigned;
  return selection;
}

std::optional<Selection> matchExtreme(Value next, BlockArgument accumulator) {
  return matchPosition(next, accumulator, next, nullptr);
}

} // namespace raddle::importer
