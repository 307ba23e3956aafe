//===- Formula.h - Facts about a fused function -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_TILE_ANALYSIS_FORMULA_H
#define RADDLE_LIB_TILE_ANALYSIS_FORMULA_H

#include "Alg/AlgOps.h"
#include "Alg/FreeIndices.h"
#include "Alg/Typical.h"
#include "Tile/TileOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <map>

namespace raddle::tile {

class MaskPattern;
struct Packing;

/// A fused function, with the analyses that all of its tilings share.
class Formula {
public:
  Formula(mlir::func::FuncOp function, const alg::Typical &typical);

  ~Formula();

  /// Whether the function is in the form that the Fuse stage leaves.
  static mlir::LogicalResult verify(mlir::func::FuncOp function);

  static mlir::Attribute getSize(mlir::Value index);
  static llvm::StringRef getName(mlir::Value index);
  /// The index's size, if it is known at compile time.
  static std::optional<int64_t> getFixedSize(mlir::Value index);

  /// What the index's size is a multiple of, and no block is to straddle; or 0.
  static int64_t getGrain(mlir::Value index);
  /// Whether every tile spans all of the index.
  static bool isWhole(mlir::Value index) {
    return index.getDefiningOp()->hasAttr(alg::kWholeAttr);
  }
  /// The length of a chunk, if one launch covers only that much of the axis.
  static mlir::IntegerAttr getChunkLength(mlir::Value index);
  /// The value of a host expression at the typical sizes.
  double getTypical(mlir::Attribute expr) const {
    return typical.evaluate(expr);
  }
  double getTypicalSize(mlir::Value index) const {
    return std::max(getTypical(getSize(index)), 1.0);
  }
  /// How often one call launches the function's kernel at those sizes.
  double countLaunches() const {
    mlir::Attribute chunks = function->getAttr(alg::kChunksAttr);
    return chunks ? getTypical(chunks) : 1;
  }
  /// An integer's value at those sizes, with each index halfway; or NaN.
  double getTypicalValue(mlir::Value value);
  /// What these conditions on `column` keep in tiles along `row`.
  MaskPattern &getPattern(llvm::ArrayRef<mlir::Value> conditions,
                          mlir::Value row, mlir::Value column);

  /// Null if it has none along those indices.
  const Packing *getPacking(mlir::Value value, mlir::Type type, mlir::Value row,
                            mlir::Value column);

  /// Whether that sweep, or by default any, rounds a value that has one.
  bool hasPackedFactor(mlir::Value row, mlir::Operation *sweep = nullptr);

  /// Where an axis of a result stands, as a function of `axes`.
  mlir::Value getPosition(mlir::Value axis) const;
  /// What a block writes to `result`, or adds to it.
  mlir::Value getTerm(alg::TensorOp result) const {
    return scattered ? scattered.term : result.getValue();
  }
  /// The indices that the axes of `result` are made of.
  alg::IndexSet getAxes(alg::TensorOp result);

  static int64_t getTensorNumber(alg::ReadOp read);
  mlir::ArrayAttr getShape(alg::ReadOp read);

  /// Whether `value` differs from one block of `sweep` to the next, other than
  /// through the swept index.
  bool carriesState(mlir::Value value, alg::SweepOp sweep);

  /// Whether any reduction goes into `value`.
  bool involvesReduction(mlir::Value value);

  /// Whether `value` is needed only where an `alg.redo` takes the written form.
  bool isAsWritten(mlir::Value value) const { return written.contains(value); }

  /// Whether `value` becomes a factor of a product that no other product feeds.
  bool feedsFirstProduct(mlir::Value value);

  /// The instruction whose accumulators the formula's tiles take: of those that
  /// its products can use, the target's first.
  const ProductFamily &findFamily(const Architecture &target) const;

  mlir::func::FuncOp function;
  /// Which of `regroup`'s copies it is, or -1.
  int64_t regrouping = -1;
  /// The reductions that have loops of their own, inner ones first.
  llvm::SmallVector<mlir::Operation *> loops;
  llvm::SmallVector<alg::ContractOp> products;
  /// The last result, if blocks add to it in no fixed order. Its product's left
  /// factor is `weight`, rounded, where `mask` holds.
  struct Added {
    alg::TensorOp tensor;
    alg::ContractOp product;
    /// The index that the trips go along.
    mlir::Value swept;
    mlir::Value weight, mask;
    /// That factor, if a sweep has it for a product of its own.
    mlir::Value factor;

    explicit operator bool() const { return tensor; }
  };
  Added added;
  /// The parts of the only result, if it sums `term` over the `summed` indices
  /// where `position` equals its `axis`. Blocks then go through the terms.
  struct Scattered {
    mlir::Value term, position, axis;
    alg::IndexSet summed;

    explicit operator bool() const { return bool(term); }
  };
  Scattered scattered;
  /// If the stage carries states: its loop, and what stands in where that
  /// fails.
  alg::StepsOp steps, writtenSteps;
  alg::RewriteOp rewrite;
  /// Of steps that carry no state.
  mlir::Value wholeRow;
  /// Whether it reads an argument that one of its results is written over.
  bool readsOverwritten = false;

  /// All but the added one.
  llvm::SmallVector<alg::TensorOp> results;
  /// The indices that all results' axes are made of, each once. Those of steps
  /// and whole ones are left out, since no grid divides them.
  llvm::SetVector<mlir::Value> axes;
  alg::FreeIndices free;

  const alg::Typical &typical;

private:
  void findSteps();

  llvm::DenseMap<mlir::Value, double> typicalValues;
  std::map<llvm::SmallVector<const void *>, std::unique_ptr<MaskPattern>>
      patterns;
  llvm::DenseMap<std::tuple<mlir::Value, mlir::Type, mlir::Value, mlir::Value>,
                 std::unique_ptr<Packing>>
      packings;
  llvm::DenseSet<mlir::Value> stateful, reduced, written;
};

/// The index that a reduction, a product or a sweep binds; otherwise null.
mlir::Value getBoundIndex(mlir::Operation *op);

/// The reduction's location under the name of its index, for the report.
mlir::Location nameByIndex(mlir::Operation *reduction);

/// Whether some reduction binds `index`, perhaps to a tile's columns.
bool isReduced(mlir::Value index);

/// Whether `op` is a reduction with a loop of its own in the fast form.
bool needsLoop(mlir::Operation *op);

/// Whether `op` folds only the current block of the sweep that it is in.
bool foldsBlock(mlir::Operation *op);

} // namespace raddle::tile

#endif // RADDLE_LIB_TILE_ANALYSIS_FORMULA_H
