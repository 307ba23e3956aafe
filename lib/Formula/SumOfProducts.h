//===- SumOfProducts.h - A sum's term, as factors ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_FORMULA_SUMOFPRODUCTS_H
#define RADDLE_FORMULA_SUMOFPRODUCTS_H

#include "IntegerRange.h"
#include "Mask.h"

#include <array>

namespace raddle::fuse {

/// Where a factor goes: into one side of a matrix product, or onto the finished
/// sum. Off the tensor cores, the whole term is the left side.
/// A scale that changes only every so many terms multiplies each block's sum.
enum Place : uint8_t { Left, Right, Outside, PerBlock };

struct Factor {
  mlir::Value value;
  /// Whether it depends on the summed index.
  bool varies = false;
  bool divides = false;
  bool underCast = false;
  Place place = Left;
};

/// Takes the term of a sum of floats apart, and decides whether and how it is a
/// matrix product.
class SumOfProducts {
public:
  SumOfProducts(alg::ReduceOp sum, alg::FreeIndices &free);

  /// Multiplies the factors in their written order, after `replace` has given
  /// each a value, or null to leave it out. Null stands for 1.
  mlir::Value
  multiply(ScalarBuilder &b,
           llvm::function_ref<mlir::Value(const Factor &)> replace) const;
  /// The product of the factors at `place`.
  mlir::Value multiply(ScalarBuilder &b, Place place) const;

  /// The value that is all that varies on `side`, if a product takes it as it
  /// is: one of 16 bits, or a read where operands have 32. Otherwise null.
  mlir::Value getExactOperand(Place side) const;
  /// Whether all that varies on `side` is one value that f16 and bf16 both hold
  /// exactly, such as an 8-bit input.
  bool holdsByte(Place side) const;
  /// Whether `side` reaches the tensor cores without being rounded.
  bool isExact(Place side) const {
    return getExactOperand(side) || holdsByte(side);
  }
  /// Whether `side` is rounded to a type of little range.
  bool isNarrowed(Place side) const;
  /// Whether it is, and the user has not asked for just that rounding. It must
  /// then be scaled into the range.
  bool needsScale(Place side) const {
    return isNarrowed(side) && !isRoundedAsAsked[side];
  }
  /// Adds `condition` to the mask of every place that can hold it. Fails if it
  /// ties the two sides of a matrix product together.
  mlir::LogicalResult addCondition(mlir::Value condition);

  /// Notes in the report a product that stays off the tensor cores.
  void reportObstacle() const;

  llvm::SmallVector<Factor> factors;
  std::array<Mask, 3> masks;
  /// What a matrix product multiplies, or null for any other sum.
  mlir::Type operandType;
  /// The terms for which all `PerBlock` factors stay the same; 0 without any.
  int64_t grain = 0;
  /// Whether the left side has no index of its own.
  bool isVector = false;

private:
  enum class Step : uint8_t { Push, Multiply, Divide };

  void takeApart(bool crossCasts);
  void visit(Factor factor, unsigned depth, bool crossCasts);
  bool formMatrixProduct();
  bool formExactProduct();
  bool addConditions();
  bool chooseSides(bool mayBeVector);
  bool chooseVector();
  void assignSides(mlir::Value column);
  bool chooseOperandType();
  std::optional<llvm::MutableArrayRef<Factor>> findWritten(Place side);
  void placeScales();
  void placeBlockScales();
  void placeBlockScales(Place side);
  /// Whether `type` holds all that varies on `side` exactly.
  bool isHeldBy(mlir::Type type, Place side) const;
  alg::IndexSet getIndices(Place side) const;

  alg::ReduceOp sum;
  alg::FreeIndices *free;
  /// The term in postfix order; each `Push` takes the next factor.
  llvm::SmallVector<Step> steps;
  llvm::SmallSetVector<mlir::Type, 2> castTypes;
  std::array<bool, 2> isRoundedAsAsked = {};
  llvm::StringRef obstacle;
};

/// Shorter sums leave most of a matrix instruction empty.
inline constexpr int64_t kShortestProduct = 16;
bool isShort(mlir::Value index);

/// False for null.
bool isFloat8(mlir::Type type);

/// Whether `operandType` holds far less than the range of f32.
bool hasShortRange(mlir::Type operandType);
/// The power of two up to which a factor of f16 or fp8 is scaled. f16 keeps
/// room for an anchor to lag.
int getHeadroom(mlir::Type operandType);

bool isMatrixProduct(alg::ReduceOp op, alg::FreeIndices &free);
/// Whether it is one and neither side is a vector, or is a `ByteProduct`.
bool hasRowsAndColumns(alg::ReduceOp op, alg::FreeIndices &free);
/// How many such products go into `value`, in its own stage.
unsigned countMatrixProducts(mlir::Value value, alg::FreeIndices &free);

/// The types of the 16-bit inputs and casts that `value` is computed from.
llvm::SmallSetVector<mlir::Type, 2> findSourceTypes(mlir::Value value);

/// Those of a computed tensor of f32, or null for none.
mlir::ArrayAttr findStoredSources(mlir::Value tensor);

/// Marks the casts that are factors and have other uses too. Later passes copy
/// a value for each loop that needs it, and the copies no longer show that.
void keepSharedCasts(mlir::func::FuncOp func);

/// An f32 value as an operand of type `type`.
mlir::Value roundTo(ScalarBuilder &b, mlir::Value value, mlir::Type type);

/// `scale`, or 0 when the sum that it multiplies has no terms: an empty sum is
/// 0 even if the scale is infinite or NaN.
mlir::Value guardScale(ScalarBuilder &b, mlir::Value scale,
                       llvm::function_ref<mlir::Value()> hasTerms);

} // namespace raddle::fuse

#endif // RADDLE_FORMULA_SUMOFPRODUCTS_H
