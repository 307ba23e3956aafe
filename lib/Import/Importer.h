//===- Importer.h - From tensors to one formula -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The importer works backwards from the results. It asks each tensor for its
// element at given subscripts, and the tensor's op answers by asking its own
// operands. No tensor is left but the arguments and the results.
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_IMPORT_IMPORTER_H
#define RADDLE_IMPORT_IMPORTER_H

#include "Arithmetic.h"
#include "NanSkipping.h"
#include "Roundings.h"
#include "Selection.h"
#include "Sharing.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace raddle::importer {

using Subscripts = llvm::ArrayRef<Polynomial>;

/// One run of an op's body, or of the function's.
struct Point {
  Point(mlir::Operation *op, Polynomials loops = {})
      : op(op), loops(std::move(loops)) {}

  mlir::Operation *op;
  /// The position of each loop.
  Polynomials loops;
  llvm::DenseMap<mlir::Value, Scalar> values;
};

/// The loops of a linalg op that one element of a result is folded over.
struct Fold {
  Point point;
  /// Which loops they are, and their extents.
  llvm::SmallVector<unsigned> loops;
  Polynomials extents;
  /// The formula's indices for them. A loop has none if it runs once, and
  /// several if it has been split.
  llvm::SmallVector<mlir::Value> indices;
};

/// The element of a constant tensor, or nothing if it has no short formula.
std::optional<Scalar> getConstantElement(FormulaBuilder &b,
                                         mlir::ElementsAttr elements,
                                         Subscripts at);
Scalar getConstant(FormulaBuilder &b, mlir::Attribute number);

/// The element type in which an artifact holds a constant. An f64 is its bits.
mlir::Type getEmbeddedType(mlir::Type element);
/// A constant's elements as they lie in memory, or nothing if they are elided.
std::optional<std::string> getBytes(mlir::ElementsAttr elements);

/// One attempt at importing a function that calls nothing.
class Importer {
public:
  using Value = mlir::Value;
  enum class Outcome : uint8_t {
    Done,
    Failed,
    /// Two sizes were found to be one, or some roundings can go. Another
    /// attempt will start from that.
    Again
  };

  Importer(mlir::func::FuncOp source, IndexAlgebra &algebra,
           Roundings &roundings);

  /// If it is done, the formula has replaced the function's body.
  Outcome run();

private:
  /// Reports the first error. The caller goes on with any value.
  void fail(mlir::Location loc, const llvm::Twine &message);
  void reject(mlir::Operation *op);

  // Importer.cpp: the signature, and scalars.
  void declareArguments();
  void replaceBody(llvm::ArrayRef<Value> results);
  Polynomials bindAxes(Value result, llvm::SmallVectorImpl<Value> &axes);
  Value buildResult(Value result);
  Value buildTensor(mlir::RankedTensorType type, Value value,
                    mlir::ValueRange axes);
  mlir::RankedTensorType getTensorType(mlir::Type sourceType, Subscripts shape);
  mlir::Attribute getShapeAttribute(Subscripts shape);
  Scalar widen(Value stored);
  /// Runs `compute` at the location of `value`, within limits on the work.
  Scalar guarded(Value value, llvm::function_ref<Scalar()> compute);
  Scalar evaluate(Value value, Point &point);
  Scalar evaluateOp(mlir::OpResult result, Point &point);
  Scalar evaluateSelect(mlir::Operation *op,
                        llvm::function_ref<Scalar(Value)> get);
  Scalar evaluateElementwise(mlir::Operation *op,
                             llvm::function_ref<Scalar(Value)> get);
  Polynomial evaluateInteger(mlir::OpFoldResult integer, Point &point);
  Polynomials evaluateIntegers(llvm::ArrayRef<mlir::OpFoldResult> integers);
  Polynomials applyMap(mlir::AffineMap map, Subscripts inputs,
                       mlir::Location loc);
  /// Rounds `x`, the result of `site`, to its declared type, where that is not
  /// optional.
  Scalar narrow(Scalar x, mlir::Type type, mlir::Operation *site);
  /// If `site` is a cast, the values that the formula has for its operand.
  llvm::SmallVector<Value> getOriginals(mlir::Operation *site);

  // Shapes.cpp: sizes, and what must hold of them.
  void inferShapes(mlir::Operation *op);
  Polynomials inferShape(mlir::Operation *op);
  Polynomials inferReshape(mlir::Operation *op);
  Polynomials inferSlice(mlir::OffsetSizeAndStrideOpInterface op, Value whole,
                         const llvm::SmallBitVector &dropped);
  template <typename Op>
  void inferPacking(Op op, Value plain, Value packed);
  void inferLoops(mlir::linalg::LinalgOp op);
  void checkAssertion(mlir::Operation *op);
  /// For `select(n == 1, 0, linalg.index d)`: n and d.
  std::optional<std::pair<Polynomial, unsigned>>
  matchBroadcast(mlir::Operation *op);
  void equate(const Polynomial &a, const Polynomial &b, mlir::Operation *op);
  void equateShapes(Subscripts a, Subscripts b, mlir::Operation *op);
  /// Requires that `margin` is not negative.
  void require(const Polynomial &margin, mlir::Operation *op,
               const llvm::Twine &message);
  void requireInside(const Polynomial &position, const Polynomial &size,
                     Subscripts extents, mlir::Operation *op);
  std::string describe(const Polynomial &size);
  Polynomials getShape(Value tensor) { return shapes.at(tensor); }

  // Kept.cpp: tensors that stay tensors.
  struct Kept {
    /// For each axis of the source, the sizes of the axes that it has become.
    std::vector<Polynomials> digits;
    mlir::Operation *tensor = nullptr;
    mlir::Type narrow;
  };
  void keep(Value tensor, Keep need);
  Scalar readKept(const Kept &own, Subscripts at, bool isInRange);
  std::optional<Scalar> readPadded(Value tensor, Subscripts at);

  // Reorder.cpp: scatters, sorts and scans.
  void inferReordering(mlir::Operation *op);
  Scalar getReordered(mlir::OpResult result, Subscripts at);
  void checkScatter(mlir::Operation *op);
  void buildScatter(mlir::Operation *op);
  void checkSort(mlir::Operation *op);
  void buildSort(mlir::Operation *op);
  void checkScan(mlir::Operation *op);
  void buildScan(mlir::Operation *op);

  // Tensors.cpp: ops that move elements.
  Scalar getElement(Value tensor, Subscripts at);
  Scalar computeElement(Value tensor, Subscripts at);
  Scalar read(Value argument, Subscripts at);
  Scalar getEmbedded(mlir::arith::ConstantOp op, Subscripts at);
  Scalar getReshaped(mlir::Operation *op, Subscripts at);
  Scalar getSliced(mlir::tensor::ExtractSliceOp op, Subscripts at);
  Scalar getInserted(mlir::tensor::InsertSliceOp op, Subscripts at);
  Scalar getPadded(mlir::tensor::PadOp op, Subscripts at);
  Scalar getPacked(mlir::linalg::PackOp op, Subscripts at);
  Scalar getUnpacked(mlir::linalg::UnPackOp op, Subscripts at);
  Scalar getConcatenated(mlir::ValueRange parts, unsigned axis, Subscripts at);
  Scalar getListed(mlir::ValueRange elements, const Polynomial &position);
  Scalar getGenerated(mlir::Operation *op, Subscripts at);
  /// Whether `position` is `offset + stride * n` for an n below `count`, and n.
  std::pair<Scalar, Polynomial> invert(const Polynomial &position,
                                       const Polynomial &offset,
                                       const Polynomial &stride,
                                       const Polynomial &count);

  // Structured.cpp: the loops of linalg ops.
  Scalar getStructured(mlir::linalg::LinalgOp op, unsigned result,
                       Subscripts at);
  Scalar getSoftmax(mlir::linalg::SoftmaxOp op, Subscripts at);
  Scalar fold(Fold &fold, unsigned result, Subscripts at);
  unsigned getDepthInside(Subscripts outer);
  Polynomials bindDigits(llvm::ArrayRef<Polynomials> digits, unsigned depth,
                         llvm::SmallVectorImpl<Value> &indices, bool areAxes);
  void
  splitIndices(std::vector<Polynomials> &digits,
               llvm::function_ref<std::pair<Value, llvm::SmallVector<Value>>()>
                   evaluate);
  void chooseIndices(Fold &fold, Value term);
  Scalar unroll(Fold &fold, unsigned result, Subscripts at);

  // Combiners.cpp: each gives nothing if `next` is not of its kind.
  std::optional<Scalar> foldSum(Fold &fold, Value next,
                                mlir::BlockArgument accumulator,
                                const Scalar &start);
  std::optional<Scalar> foldLogic(Fold &fold, Value next,
                                  mlir::BlockArgument accumulator,
                                  const Scalar &start);
  std::optional<Scalar> foldExtreme(Fold &fold, Value next,
                                    mlir::BlockArgument accumulator,
                                    const Scalar &start);
  std::optional<Scalar> foldPosition(Fold &fold, const Selection &selection,
                                     const Scalar &start,
                                     const Scalar &startRecord);
  Scalar reduceExtreme(Fold &fold, const Selection &selection,
                       const Scalar &start, Value mask = {});

  mlir::func::FuncOp source;
  IndexAlgebra &algebra;
  Roundings &roundings;
  Outcome outcome = Outcome::Done;

  mlir::Region formula;
  FormulaBuilder b;
  Point function;
  unsigned depth = 0;
  llvm::DenseMap<Value, Polynomials> shapes;
  llvm::DenseMap<mlir::Operation *, Polynomials> loopExtents;
  llvm::DenseMap<Value, std::map<Polynomials, Scalar>> elements;
  llvm::DenseMap<Value, Kept> kept;
  /// The tensor for each result of a scatter, a sort or a scan.
  llvm::DenseMap<Value, Value> reordered;
  /// For each narrowing cast, the values that it was applied to.
  llvm::DenseMap<mlir::Operation *, llvm::SmallVector<Value>> castOperands;
  /// The argument that stands for each embedded constant, and their bytes.
  llvm::DenseMap<mlir::Attribute, Value> embedded;
  llvm::SmallVector<mlir::Attribute> embeddedBytes;
  /// What must not be negative at launch, and the message for each.
  std::map<Polynomial, std::string> requirements;
  llvm::SmallVector<mlir::Location> uncheckedAssertions;
  llvm::SmallVector<NanSkippingExtreme> nanSkipping;
};

} // namespace raddle::importer

#endif // RADDLE_IMPORT_IMPORTER_H
