//===- LoopProblem.h - A loop's steps as a scheduling problem ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_SCHEDULE_LOOPPROBLEM_H
#define RADDLE_SCHEDULE_LOOPPROBLEM_H

#include "Tile/TileOps.h"
#include "raddle/Cost/Cost.h"
#include "raddle/Machine/Machine.h"
#include "raddle/Solver/Solver.h"

namespace raddle {

/// Poses a loop's problem, and moves schedules to and from its attributes. A
/// step is one operation, and one that runs on is followed by a second, its
/// wait.
class LoopProblem {
public:
  /// The loop must pass `verifySteps`.
  LoopProblem(tile::LoopOp loop, const Machine &machine,
              bool forbidsDrains = false);

  const solver::Problem &get() const { return problem; }

  void write(const solver::Schedule &schedule);
  mlir::FailureOr<solver::Schedule> read();

  /// The report's entry for the loop, once its kernel has roles.
  mlir::DictionaryAttr describe(const solver::Solution &solution,
                                double seconds);

private:
  void addOperations(tile::StepOp step);
  void addMultiply(tile::StepOp step, solver::Operation op, const Cost &cost);
  void addRing(tile::StepOp load);
  void keepOthersOff(tile::StepOp product);
  void letReadersFirst(tile::StepOp product);
  void addValues(tile::StepOp step);

  /// The operation after which the step no longer reads its inputs.
  int getLast(tile::StepOp step);

  tile::LoopOp loop;
  Machine machine;
  solver::Problem problem;
  llvm::SmallVector<tile::StepOp> steps, ringSteps;
  /// The cluster of all products into tensor memory. One role starts them, so
  /// that they run in the solved order.
  std::optional<int> multiplier;
  llvm::DenseMap<mlir::Operation *, int> numbers;
};

} // namespace raddle

#endif // RADDLE_SCHEDULE_LOOPPROBLEM_H
