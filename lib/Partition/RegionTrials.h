//===- RegionTrials.h - Compiles regions as far as their time ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_PARTITION_REGIONTRIALS_H
#define RADDLE_LIB_PARTITION_REGIONTRIALS_H

#include "Formula/Bound.h"
#include "Program.h"
#include "mlir/Pass/PassManager.h"
#include "raddle/Support/Progress.h"
#include "raddle/Tile/Predict.h"

#include <deque>
#include <map>

namespace raddle::fuse {

/// What is known of a region, and of all that are equal to it.
struct RegionTrial {
  /// The stages that Fuse has cut it into. A mask's summary is none.
  size_t countPieces() const;

  /// The region's function, and then what the Fuse stage has made of it.
  mlir::OwningOpRef<mlir::ModuleOp> module;
  bool isFused = false;
  /// The rest is set once it is fused. There are none if that failed.
  llvm::SmallVector<mlir::func::FuncOp, 1> stages;
  Bound bound;
  /// The most bytes of a tensor between its stages whose size is not fixed.
  double largestStored = 0;
  std::optional<tile::Prediction> time;
};

/// Fuses and ranks each distinct region once, many at a time.
class RegionTrials {
public:
  RegionTrials(const Program &program, const mlir::OpPassManager &fusion,
               const Setting &setting)
      : program(program), fusion(fusion), setting(setting) {}

  /// Equal regions have the same trial.
  RegionTrial &get(const TensorSet &region);
  /// Makes `function` the one that `region` is tried as.
  void set(const TensorSet &region, mlir::func::FuncOp function);

  void fuse(llvm::ArrayRef<RegionTrial *> batch);
  /// Also fuses them.
  void predict(llvm::ArrayRef<RegionTrial *> batch);

private:
  RegionTrial &add(mlir::func::FuncOp function);
  void fuse(RegionTrial &trial) const;
  void forEach(llvm::ArrayRef<RegionTrial *> batch,
               llvm::function_ref<bool(RegionTrial *)> isDue,
               llvm::function_ref<void(RegionTrial &)> work);

  const Program &program;
  const mlir::OpPassManager &fusion;
  const Setting &setting;
  std::deque<RegionTrial> trials;
  std::map<TensorSet, RegionTrial *> byTensors;
  std::map<std::vector<const void *>, RegionTrial *> byFunction;
  Progress progress{"trying regions"};
};

/// The typical bytes of a tensor of this shape and type, or 0 if the shape is
/// fixed.
double countGrowingBytes(mlir::ArrayAttr shape, mlir::Type type,
                         const Setting &setting);

} // namespace raddle::fuse

#endif // RADDLE_LIB_PARTITION_REGIONTRIALS_H
