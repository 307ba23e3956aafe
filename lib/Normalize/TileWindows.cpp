//===- TileWindows.cpp - One sweep for the windows of a tile --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Where each row reads its own window, as in `k[i + n]`, no two rows share a
// factor. Where a mask keeps a square around each pixel, a run of rows meets a
// band of the whole image. In both cases the rows are cut into tiles, which
// sweep the box that covers their windows, under a mask. Only removed terms are
// added, but sums are reordered and may become matrix products.
//
//===----------------------------------------------------------------------===//

#include "Formula/Digits.h"
#include "Formula/Mask.h"
#include "Formula/Setting.h"
#include "Formula/Stages.h"
#include "Formula/SumOfProducts.h"
#include "Windows.h"
#include "raddle/Normalize/Passes.h"

using namespace mlir;
using enum raddle::alg::SizeOperator;

namespace raddle::fuse {
#define GEN_PASS_DEF_TILEWINDOWS
#include "raddle/Normalize/Passes.h.inc"

static constexpr int64_t kTileRows = 128;
/// The terms that tensor cores take in the time of one without them.
static constexpr double kProductGain = 16;
/// The share of a band's terms under which a box is worth its harder mask; and
/// the same where blocks cannot hold whole lines, so that the band's is harder.
static constexpr double kMostOfBand = 0.75, kMostOfRaggedBand = 3;

/// How many of the factors of `term` vary with `index`.
static unsigned countFactorsWith(Value term, Value index,
                                 alg::FreeIndices &free) {
  if (!free.dependsOn(term, index))
    return 0;
  auto product = term.getDefiningOp<arith::MulFOp>();
  return product ? countFactorsWith(product.getLhs(), index, free) +
                       countFactorsWith(product.getRhs(), index, free)
                 : 1;
}

namespace {

/// One side of a box: the windows of so many `rows`, within `extent` positions.
struct Side : Window {
  int64_t rows = kTileRows;
  Attribute extent;
};

/// The reductions over one index, and the results that they go into.
class WindowSweep {
public:
  WindowSweep(func::FuncOp func, ArrayRef<alg::ReduceOp> reductions,
              const Setting &setting)
      : func(func), setting(setting), reductions(reductions),
        index(this->reductions.front().getIndices().front()) {}

  void run() {
    if (!findSides() || !chooseBox() || !findResults() || !isWorthTiling())
      return;
    unsigned before = countProducts(llvm::map_to_vector(
        results, [](alg::TensorOp result) { return result.getValue(); }));
    auto written = llvm::map_to_vector(reductions, [](alg::ReduceOp op) {
      return std::tuple(op.getValue(), op.getMask());
    });
    sweepBox();
    SmallVector<Digits> digits = cutRows();
    alg::FreeIndices fresh;
    SmallVector<Value> values;
    for (alg::TensorOp result : results) {
      ScalarBuilder b(result);
      Value value = result.getValue();
      for (const Digits &own : digits)
        value = own.apply(b, fresh, value);
      values.push_back(value);
    }
    if (countProducts(values) < before + (isMasked() ? 0 : 1)) {
      for (auto [op, parts] : llvm::zip_equal(reductions, written))
        reset(op, index, std::get<0>(parts), std::get<1>(parts));
      return;
    }
    int64_t stage = getNewStageNumber(func);
    for (auto [result, value] : llvm::zip_equal(results, values)) {
      ScalarBuilder b(result);
      alg::ReadOp read =
          readByDigits(b, fresh, value, result.getAxes(), digits);
      setStageNumber(read.getTensor().getDefiningOp<alg::TensorOp>(), stage);
      result.getValueMutable().set(read);
    }
  }

private:
  bool isMasked() const {
    return llvm::all_of(
        sides, [](const Side &side) { return side.kind == Window::Position; });
  }

  static unsigned countProducts(ValueRange values) {
    alg::FreeIndices fresh;
    unsigned count = 0;
    for (Value value : values)
      count += countMatrixProducts(value, fresh);
    return count;
  }

  static void reset(alg::ReduceOp op, Value index, Value term, Value mask) {
    op.getValueMutable().set(term);
    op.getMaskMutable().assign(mask ? ValueRange(mask) : ValueRange());
    op.getIndicesMutable().assign(index);
  }

  bool findSides() {
    SmallVector<Value> operands;
    for (alg::ReduceOp op : reductions)
      llvm::append_range(operands, op->getOperands());
    auto findAll = [&](ArrayRef<Coordinate> coordinates) {
      sides.clear();
      for (const Coordinate &swept : coordinates)
        if (std::optional<Window> window = findWindow(reductions, swept, free))
          sides.push_back({*window});
      return sides.size() == coordinates.size();
    };
    if (!findAll(Coordinate::ofDigits(index, operands)) &&
        !findAll(Coordinate{index}))
      return false;
    // A mask on one index is a loop's bounds already.
    const Coordinate &slow = sides.front().row, &fast = sides.back().row;
    if (sides.size() == 1)
      return !isMasked() && slow.kind == Coordinate::Whole;
    // Each side must stay as it is while the other's rows move.
    if (slow.index == fast.index)
      return slow.kind == Coordinate::Slow && fast.kind == Coordinate::Fast &&
             slow.radix == fast.radix;
    return llvm::all_of(sides, [&](const Side &side) {
      Value other = side.row.index == slow.index ? fast.index : slow.index;
      return side.row.kind == Coordinate::Whole &&
             llvm::none_of(side.first.terms, [&](auto term) {
               return free.dependsOn(term.first, other);
             });
    });
  }

  /// The fast side is a power of two, so that blocks hold whole lines of it.
  bool chooseBox() {
    Side &slow = sides.front(), &fast = sides.back();
    if (sides.size() == 2) {
      auto width = dyn_cast<IntegerAttr>(fast.width);
      double fewest = HUGE_VAL;
      for (int64_t rows : {8, 16, 32}) {
        int64_t line = width ? std::max<int64_t>(llvm::PowerOf2Ceil(
                                                     width.getInt() + rows - 1),
                                                 kShortestProduct)
                             : INT64_MAX;
        int64_t down = kTileRows / rows;
        double terms = static_cast<double>(line) *
                       (getTypical(slow.width) + static_cast<double>(down - 1));
        if (line > kTileRows || terms > fewest ||
            (fast.row.kind == Coordinate::Fast && fast.row.radix % rows != 0))
          continue;
        fewest = terms;
        fast.rows = rows;
        fast.extent = Builder(func).getI64IntegerAttr(line);
        slow.rows = down;
      }
      if (!fast.extent)
        return false;
    }
    slow.extent = makeSize(Add, slow.width, slow.rows - 1);
    return true;
  }

  bool findResults() {
    for (alg::TensorOp result : collect<alg::TensorOp>(func)) {
      SetVector<Value> inputs = findInputs(result.getValue());
      if (llvm::none_of(reductions,
                        [&](alg::ReduceOp op) { return inputs.contains(op); }))
        continue;
      bool hasRows = llvm::all_of(sides, [&](const Side &side) {
        return llvm::is_contained(result.getAxes(), side.row.index);
      });
      if (!hasRows || result->hasAttr(alg::kStageAttr) ||
          result.getAxes().size() + countCuts() > kMostAxes)
        return false;
      results.push_back(result);
    }
    return !results.empty();
  }

  size_t countCuts() const {
    return sides.size() + (sides.front().row.kind == Coordinate::Whole ? 0 : 1);
  }

  double getTypical(Attribute size) const {
    return setting.typical.evaluate(size);
  }

  bool isWorthTiling() {
    double box = 1, window = 1;
    for (const Side &side : sides) {
      box *= getTypical(side.extent);
      window *= getTypical(side.width);
      // The share of a tile's rows that exist.
      double size = std::max(getTypical(side.row.getSize()), 1.0),
             rows = static_cast<double>(side.rows);
      box *= std::ceil(size / rows) * rows / size;
    }
    if (isMasked()) {
      double line = getTypical(sides.back().swept.getSize());
      double lines =
          getTypical(sides.front().width) + std::ceil(kTileRows / line) - 1;
      bool isRagged = !llvm::isPowerOf2_64(sides.back().swept.radix);
      return box <
             (isRagged ? kMostOfRaggedBand : kMostOfBand) * lines *
                 std::min(line, kTileRows + getTypical(sides.back().width));
    }
    // Weights that all rows share, as a convolution's, need no tile of their
    // own.
    auto hasOwnWeights = [&](Value value) {
      auto sum = value.getDefiningOp<alg::ReduceOp>();
      return isSumOfFloats(sum) && free.dependsOn(sum.getValue(), index) &&
             countFactorsWith(sum.getValue(), sides.front().row.index, free) >
                 1;
    };
    auto values = llvm::map_to_vector(
        reductions, [](alg::ReduceOp op) -> Value { return op; });
    return box < kProductGain * window &&
           llvm::any_of(findInputs(values), hasOwnWeights);
  }

  /// Where the window of the first row of a tile begins or, for one that is
  /// read backwards, ends.
  Value buildCorner(ScalarBuilder &b, const Side &side) {
    Value own = side.row.build(b), rows = b.integer(side.rows);
    Value top =
        b.make<arith::MulIOp>(b.make<arith::FloorDivSIOp>(own, rows), rows);
    const Coordinate &row = side.row;
    llvm::SmallDenseMap<Value, Value> moved = {{row.index, top}};
    if (row.kind != Coordinate::Whole) {
      // The other digit does not matter.
      bool isSlow = row.kind == Coordinate::Slow;
      moved[row.quotient] = isSlow ? top : b.integer(0);
      moved[row.index] =
          isSlow ? b.make<arith::MulIOp>(top, b.integer(row.radix)) : top;
    }
    return substitute(b, free, side.first.build(b), moved);
  }

  /// The swept coordinate, at the position `step` into a tile's box.
  Value buildSwept(ScalarBuilder &b, const Side &side, Value step) {
    Affine position = Affine(buildCorner(b, side)).add(Affine(step));
    if (side.kind == Window::Position)
      return position.build(b);
    position.add(side.first, -1);
    if (side.kind == Window::FromFirst)
      return position.build(b);
    Affine back = Affine(b.make<alg::SizeOp>(side.width)).add(position, -1);
    back.constant -= 1;
    return back.build(b);
  }

  void sweepBox() {
    const Side &slow = sides.front(), &fast = sides.back();
    auto top = OpBuilder::atBlockBegin(&func.front());
    Value box = alg::IndexOp::create(
        top, index.getLoc(), getName(index),
        sides.size() == 1 ? slow.extent
                          : makeSize(Multiply, slow.extent, fast.extent));
    for (alg::ReduceOp op : reductions) {
      ScalarBuilder b(op);
      alg::FreeIndices fresh;
      Mask mask;
      auto keepWithin = [&](Value value, Attribute size) {
        mask.add(b.less(b.integer(-1), value));
        mask.add(b.less(value, b.make<alg::SizeOp>(size)));
        return value;
      };
      llvm::SmallDenseMap<Value, Value> swept;
      if (sides.size() == 1) {
        swept[index] =
            keepWithin(buildSwept(b, slow, box), slow.swept.getSize());
      } else {
        int64_t line = cast<IntegerAttr>(fast.extent).getInt(),
                radix = fast.swept.radix;
        Value down = b.make<arith::FloorDivSIOp>(box, b.integer(line));
        Value across = Coordinate{box, Coordinate::Fast, line, down}.build(b);
        Value high =
            keepWithin(buildSwept(b, slow, down), slow.swept.getSize());
        Value low =
            keepWithin(buildSwept(b, fast, across), fast.swept.getSize());
        swept[slow.swept.quotient] = high;
        swept[index] = b.make<arith::AddIOp>(
            b.make<arith::MulIOp>(high, b.integer(radix)), low);
        if (makeSize(Multiply, slow.swept.getSize(), radix) !=
            getSizeExpr(index))
          mask.add(b.less(swept[index], getSize(b, index)));
      }
      if (op.getMask())
        mask.add(substitute(b, fresh, op.getMask(), swept));
      reset(op, box, substitute(b, fresh, op.getValue(), swept), mask.build(b));
    }
  }

  /// A later one may cut a digit of the first.
  SmallVector<Digits> cutRows() {
    const Coordinate &slow = sides.front().row;
    SmallVector<Digits> digits;
    if (slow.kind != Coordinate::Whole)
      digits.emplace_back(slow.index, slow.radix);
    for (const Side &side : sides) {
      Value own = side.row.kind == Coordinate::Whole  ? side.row.index
                  : side.row.kind == Coordinate::Slow ? digits.front().group
                                                      : digits.front().member;
      digits.emplace_back(own, side.rows);
    }
    return digits;
  }

  func::FuncOp func;
  const Setting &setting;
  SmallVector<alg::ReduceOp> reductions;
  Value index;
  alg::FreeIndices free;
  /// The slow one first.
  SmallVector<Side, 2> sides;
  SmallVector<alg::TensorOp> results;
};

struct TileWindows : impl::TileWindowsBase<TileWindows> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(forEachFormula(getOperation(), target, machineFile, typical,
                              rewrite)))
      signalPassFailure();
  }

  static void rewrite(func::FuncOp func, const Setting &setting) {
    llvm::MapVector<Value, SmallVector<alg::ReduceOp>> sweeps;
    for (alg::ReduceOp op : collect<alg::ReduceOp>(func))
      if (Value index = op.getIndices().front(); !alg::isAsWritten(index))
        sweeps[index].push_back(op);
    for (auto &[index, reductions] : sweeps)
      WindowSweep(func, reductions, setting).run();
    cleanUp(func);
  }
};

} // namespace
} // namespace raddle::fuse
