//===- UnfoldWindows.cpp - Makes one long index of short ones -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A product over few channels and a window has no index that fills a step of
// the tensor cores. Its factors get copies in which several of the short
// indices are one axis, the last. The more of the window goes there, the larger
// the copy and the fewer the trips.
//
//===----------------------------------------------------------------------===//

#include "Formula/Affine.h"
#include "Formula/Stages.h"
#include "Formula/SumOfProducts.h"
#include "PlainProgram.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

/// The bytes of a 16-bit factor, and those under which a row of it costs L2 no
/// less.
static constexpr double kElementBytes = 2, kLeastRowBytes = 128;

static int64_t getFixedSize(Value index) {
  auto fixed = dyn_cast<IntegerAttr>(getSizeExpr(index));
  return fixed ? fixed.getInt() : INT64_MAX;
}

static alg::ReadOp getRead(Value factor) {
  if (auto widen = factor.getDefiningOp<arith::ExtFOp>())
    factor = widen.getIn();
  return factor.getDefiningOp<alg::ReadOp>();
}

namespace {
class Unfolder {
public:
  Unfolder(alg::ReduceOp sum, arith::MulFOp product, const Setting &setting)
      : sum(sum), product(product), setting(setting), b(product),
        reads{getRead(product.getLhs()), getRead(product.getRhs())} {}

  void run() {
    if (!reads[0] || !reads[1] || !hasRowsAndColumns(sum, free))
      return;
    SmallVector<Value> order = findCandidates();
    ArrayRef<Value> best;
    for (size_t count = 1; count <= order.size(); ++count)
      if (ArrayRef next = ArrayRef(order).take_front(count);
          best.empty() || estimateCycles(next) < estimateCycles(best))
        best = next;
    if (!best.empty())
      unfold(best);
  }

private:
  bool isSummed(Value index) {
    return llvm::is_contained(sum.getIndices(), index);
  }

  /// What is left of a subscript when the summed indices are at 0.
  Affine getBase(Value subscript) {
    Affine base(subscript);
    base.terms.remove_if([&](auto term) { return isSummed(term.first); });
    return base;
  }

  /// The subscripts that it enters may have only one more index.
  bool canUnfold(Value index) {
    auto isSimple = [&](Value subscript) {
      Affine base = getBase(subscript);
      return !free.dependsOn(subscript, index) ||
             (Affine(subscript).terms.size() == base.terms.size() + 1 &&
              base.terms.size() <= 1 && llvm::all_of(base.terms, [](auto term) {
                return term.first.template getDefiningOp<alg::IndexOp>();
              }));
    };
    return getFixedSize(index) > 0 && getFixedSize(index) < kShortestProduct &&
           !(sum.getMask() && free.dependsOn(sum.getMask(), index)) &&
           llvm::all_of(
               reads,
               [&](alg::ReadOp read) {
                 return free.dependsOn(read, index) &&
                        llvm::all_of(read.getSubscripts(), isSimple);
               });
  }

  /// Those that are no window cost nothing, and come first. The others follow
  /// from the last axis of the larger factor on.
  SmallVector<Value> findCandidates() {
    alg::ReadOp larger = *llvm::max_element(
        reads, [&](auto x, auto y) { return count(x) < count(y); });
    alg::IndexSet found;
    for (bool isWindow : {false, true})
      for (Value subscript : llvm::reverse(larger.getSubscripts()))
        for (Value index : free.get(subscript))
          if (isSummed(index) && canUnfold(index) &&
              (isWindow || !slides(larger, index)))
            found.insert(index);
    return llvm::to_vector(found);
  }

  /// Whether several of its positions and of another index read one element.
  bool slides(alg::ReadOp read, Value index) {
    return llvm::any_of(read.getSubscripts(), [&](Value subscript) {
      return free.dependsOn(subscript, index) &&
             llvm::any_of(getBase(subscript).terms, [&](auto term) {
               return std::abs(term.second) < getFixedSize(index);
             });
    });
  }

  double count(Value value) {
    return setting.count(free.get(value).getArrayRef());
  }

  int64_t getLength(ArrayRef<Value> merged) const {
    return static_cast<int64_t>(llvm::alignTo(
        static_cast<uint64_t>(setting.count(merged)), kShortestProduct));
  }

  /// To write and read the copies, and to fetch their rows for each trip.
  double estimateCycles(ArrayRef<Value> merged) {
    double bytes = kElementBytes * static_cast<double>(getLength(merged));
    double stored = 0, fetched = 0;
    for (alg::ReadOp read : reads) {
      alg::IndexSet outer = free.get(read);
      outer.set_subtract(sum.getIndices());
      stored += 2 * bytes * setting.count(outer.getArrayRef());
      fetched += std::max(bytes, std::min(2 * bytes, kLeastRowBytes)) *
                 count(read) / setting.count(merged);
    }
    return stored / setting.machine.getRate(Unit::Dram) +
           fetched / setting.machine.getRate(Unit::L2);
  }

  /// A read of a copy of what `read` takes, with `index` for the `merged` ones.
  Value copy(alg::ReadOp read, ArrayRef<Value> merged, Value index) {
    llvm::SmallDenseMap<Value, Value> digits;
    Value rest = index;
    for (Value digit : merged) {
      Value all = rest, radix = getSize(b, digit);
      rest = b.make<arith::FloorDivSIOp>(all, radix);
      digits[digit] =
          b.make<arith::SubIOp>(all, b.make<arith::MulIOp>(rest, radix));
    }

    alg::IndexSet axes;
    SmallVector<Value> inner, outer;
    for (auto [subscript, size] :
         llvm::zip_equal(read.getSubscripts(), getShape(read.getTensor()))) {
      if (llvm::none_of(
              merged, [&](Value x) { return free.dependsOn(subscript, x); })) {
        inner.push_back(
            alg::IndexOp::create(b, "i" + std::to_string(inner.size()), size));
        axes.insert(inner.back());
        outer.push_back(subscript);
        continue;
      }
      inner.push_back(substitute(b, free, subscript, digits));
      for (auto [other, factor] : getBase(subscript).terms)
        if (axes.insert(other))
          outer.push_back(other);
    }
    // The padding reads past the tensor, and so is 0.
    Value &narrowest = *llvm::min_element(inner, [&](Value x, Value y) {
      return std::pair(!free.dependsOn(x, index), free.get(x).size()) <
             std::pair(!free.dependsOn(y, index), free.get(y).size());
    });
    narrowest = b.select(b.less(b.integer(0), rest), b.integer(-1), narrowest);
    axes.insert(index);
    outer.push_back(index);
    alg::TensorOp tensor =
        addCopy(b, read.getTensor(), axes.getArrayRef(), inner);
    return alg::ReadOp::create(b, read.getType(), tensor, outer);
  }

  void unfold(ArrayRef<Value> merged) {
    Value index = alg::IndexOp::create(
        b, llvm::join(llvm::map_to_vector(llvm::reverse(merged), getName), ","),
        b.getI64IntegerAttr(getLength(merged)));
    for (auto [factor, read] :
         llvm::zip_equal(product->getOpOperands(), reads)) {
      Value value = copy(read, merged, index);
      factor.set(value.getType().isF32()
                     ? value
                     : b.make<arith::ExtFOp>(b.getF32Type(), value));
    }
    auto indices = llvm::filter_to_vector(sum.getIndices(), [&](Value x) {
      return !llvm::is_contained(merged, x);
    });
    indices.push_back(index);
    sum.getIndicesMutable().assign(indices);
  }

  alg::ReduceOp sum;
  arith::MulFOp product;
  const Setting &setting;
  ScalarBuilder b;
  std::array<alg::ReadOp, 2> reads;
  alg::FreeIndices free;
};
} // namespace

void fuse::unfoldWindows(func::FuncOp plain, const Setting &setting) {
  for (alg::ReduceOp sum : collect<alg::ReduceOp>(plain)) {
    auto product = sum.getValue().getDefiningOp<arith::MulFOp>();
    if (isSumOfFloats(sum) && product && product->hasOneUse() &&
        sum.getIndices().size() > 1 && llvm::all_of(sum.getIndices(), isShort))
      Unfolder(sum, product, setting).run();
  }
}
