//===- Consumers.h - What a scan's kernel can compute for its readers -*- C++
//-*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_RECURRENCE_CONSUMERS_H
#define RADDLE_LIB_RECURRENCE_CONSUMERS_H

#include "Scans.h"

namespace raddle::fuse {

/// Finds the values that one kernel can store in place of a scan's results. A
/// sum of a large state over one of its axes is a *readout*. A kernel takes
/// those over one axis, and the rest are left to another.
class Consumers {
public:
  /// Unless it `storesAll`, it leaves the readers that need all of a large
  /// state.
  Consumers(Expander &b, alg::ScanOp scan, bool storesAll);

  /// It has no outputs if there is nothing to do yet.
  const Recurrence &getRecurrence() const { return importer.recurrence; }
  /// Has the readers take the tensors of those outputs.
  void replace(mlir::ValueRange tensors);

private:
  /// How a value comes from the scan's results.
  struct Source {
    ScanRead read;
    /// The indices of the read, or of the readout that the value has passed.
    alg::IndexSet indices;
    bool isNarrow = false;
  };
  using Replace = std::function<void(mlir::Value)>;

  mlir::Value findProbedAxis();
  Replacements getNames(const ScanRead &read);
  std::optional<Source> follow(mlir::Operation *op);
  bool narrow(alg::ReduceOp sum, Source &source);
  bool takeTensor(alg::TensorOp tensor);
  bool takeUpdate(alg::UpdateOp update);
  bool mayOverwrite(const Recurrence::Output &output);
  void takeValue(mlir::Value value, const Replacements &names);
  void takeResult(const ScanRead &read);
  bool takeBorders(const ScanRead &read);
  void takeNeeded(bool storesAll);
  void cutProbes();
  void findNeededSteps();

  Expander &b;
  alg::ScanOp scan;
  ScanImporter importer;
  Recurrence &recurrence = importer.recurrence;
  bool isLarge;
  /// The state's axis that readouts sum over.
  mlir::Value axis;
  /// What no kernel can read yet.
  llvm::DenseSet<mlir::Value> pending;
  llvm::DenseMap<mlir::Value, Source> sources;
  llvm::DenseSet<mlir::Operation *> taken;
  /// From what is stored to its output, with what is to take that.
  llvm::DenseMap<mlir::Value, size_t> stored;
  llvm::SmallVector<std::pair<size_t, Replace>> replacements;
  bool leavesReaders = false;
};

} // namespace raddle::fuse

#endif // RADDLE_LIB_RECURRENCE_CONSUMERS_H
