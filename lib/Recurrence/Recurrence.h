//===- Recurrence.h - A scan, with what is taken from it --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_RECURRENCE_RECURRENCE_H
#define RADDLE_LIB_RECURRENCE_RECURRENCE_H

#include "Expand/Expansion.h"

namespace raddle::fuse {

/// Fewer steps, as in decoding, fill no chunk.
inline constexpr double kFewestChunked = 32;

/// What one kernel computes: some states, and the tensors that it fills from
/// them. Its values are ops of the function that nothing else uses.
struct Recurrence {
  struct State {
    mlir::OperandRange getAxes() const {
      return old.getDefiningOp<alg::CarriedOp>().getAxes();
    }

    /// An `alg.carried`, what it starts as, and what a step makes of it.
    mlir::Value old, init, next;
  };

  /// `value` goes to `places` wherever `mask` holds.
  struct Output {
    mlir::Value value;
    llvm::SmallVector<mlir::Value> places;
    mlir::ArrayAttr shape;
    mlir::Type element;
    /// Without a `base` to write over, other elements may be anything.
    mlir::Value mask, base;
    /// Whether the states in `value` stand for their last values.
    bool isFinal = false;
    /// If the value is a state that is kept only at the borders between runs of
    /// so many steps.
    int64_t period = 0;
    /// Whether it only passes a sum to later kernels, and so need be no finer
    /// than the factors of that.
    bool mayRound = false;
  };

  /// Adds a state, whose `next` is still to be set.
  State &addState(Expander &b, mlir::ValueRange axes, mlir::Value init);
  /// Adds a tensor with these axes, and returns its number.
  size_t addOutput(mlir::Value value, mlir::ValueRange axes,
                   bool isFinal = false);
  /// The values that all others are parts of. None is null.
  llvm::SmallVector<mlir::Value *> getRoots();

  mlir::Value index;
  bool reverse = false;
  /// Whether a step past the end would change and store nothing.
  bool mayOverrun = false;
  /// Null, or a condition without which a step changes and stores nothing.
  mlir::Value needed;
  llvm::SmallVector<State, 1> states;
  llvm::SmallVector<Output> outputs;
};

/// Rebuilds values with some of their parts replaced. Unlike `substitute`, it
/// renames the indices that reductions bind along with the free ones.
class Mapper {
public:
  /// Gives a value's replacement, or null to go on with its operands.
  using Hook = std::function<mlir::Value(mlir::Value)>;

  Mapper(ScalarBuilder &b, Replacements known, Hook hook = nullptr)
      : b(b), known(std::move(known)), hook(std::move(hook)) {}

  Mapper(ScalarBuilder &b, Hook hook = nullptr) : b(b), hook(std::move(hook)) {}

  /// Null stays null.
  mlir::Value operator()(mlir::Value value);
  void set(mlir::Value value, mlir::Value replacement) {
    known[value] = replacement;
  }

private:
  ScalarBuilder &b;
  Replacements known;
  Hook hook;
};

/// A mapper that puts `position` in for the free uses of `index`.
Mapper moveTo(Expander &b, mlir::Value index, mlir::Value position);

/// Whether an `alg.carried` goes into `value`.
bool isStateful(mlir::Value value);

/// `indices` in the order of the read in `like` that has most of them. Those
/// that it lacks come first.
llvm::SmallVector<mlir::Value> orderLike(Expander &b, alg::IndexSet indices,
                                         mlir::ValueRange like);

/// Whether `value` is the integer or real `number`.
bool equals(mlir::Value value, int number);

/// `value`, read from a tensor that holds it for each position of `index`.
mlir::Value storeForAllSteps(Expander &b, mlir::Value value, mlir::Value index);

/// Has the steps over `index` read the reductions that need no state from
/// tensors, which earlier kernels compute for all steps at once.
void hoistReductions(Expander &b, llvm::ArrayRef<mlir::Value *> roots,
                     mlir::Value index);

} // namespace raddle::fuse

#endif // RADDLE_LIB_RECURRENCE_RECURRENCE_H
