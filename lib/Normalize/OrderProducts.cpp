//===- OrderProducts.cpp - Multiplies many factors two at a time ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A sum over several indices of three or more factors becomes nested sums of
// two, in the order that takes the fewest operations at the typical sizes. Each
// inner sum is then a factor, and may be rounded as any other. It could
// leave the range of f32 where the written terms do not. Unless the sum has no
// written order, or its types rule that out, it becomes an `alg.reordered`.
//
//===----------------------------------------------------------------------===//

#include "Formula/Setting.h"
#include "Formula/SumOfProducts.h"
#include "raddle/Normalize/Passes.h"

using namespace mlir;

namespace raddle::fuse {
#define GEN_PASS_DEF_ORDERPRODUCTS
#include "raddle/Normalize/Passes.h.inc"

/// The search takes 3 to the power of this many steps.
static constexpr size_t kMostFactors = 12;
/// An element that is stored and read back takes as long as this many terms.
static constexpr double kTermsPerElement = 512;
/// The share of the written terms that an order must not exceed.
static constexpr double kWorthwhile = 0.25;
/// Any sum of products of so many f16 or fp8 values lies in the range of f32.
static constexpr size_t kMostShortFactors = 4;

/// A product of at most this size leaves room in f32 for a sum of many.
static constexpr float kSafeSize = 0x1p96F;

static bool isShortFloat(Value value) {
  auto widen = value.getDefiningOp<arith::ExtFOp>();
  return widen && hasShortRange(widen.getIn().getType());
}

static bool isFreeSum(alg::ReduceOp sum) {
  return isSumOfFloats(sum) && !sum.getMask() &&
         !hasMaskedFactor(sum.getValue());
}

/// `term` with the terms of its factors that are sums in any order, whose
/// indices go into `indices`. `taken` are those that would be captured.
static Value joinSums(ScalarBuilder &b, Value term, alg::IndexSet &taken,
                      SmallVector<Value> &indices) {
  if (auto product = term.getDefiningOp<arith::MulFOp>();
      product && taken.size() <= 2 * kMostFactors && term.hasOneUse()) {
    Value left = joinSums(b, product.getLhs(), taken, indices);
    return b.mul(left, joinSums(b, product.getRhs(), taken, indices));
  }
  auto inner = term.getDefiningOp<alg::ReduceOp>();
  if (!isFreeSum(inner) || !inner->hasAttr(alg::kAnyOrderAttr) ||
      llvm::any_of(inner.getIndices(),
                   [&](Value x) { return taken.contains(x); }))
    return term;
  taken.insert_range(inner.getIndices());
  llvm::append_range(indices, inner.getIndices());
  return inner.getValue();
}

/// A gradient nests its sums as the chain rule meets them, which is no better
/// an order than any other.
static void joinSums(func::FuncOp func) {
  for (alg::ReduceOp sum : collect<alg::ReduceOp>(func)) {
    if (!isFreeSum(sum) || !sum->hasAttr(alg::kAnyOrderAttr))
      continue;
    ScalarBuilder b(sum);
    SmallVector<Value> indices = sum.getIndices();
    alg::IndexSet taken = alg::FreeIndices().get(sum.getValue());
    taken.insert_range(indices);
    Value term = joinSums(b, sum.getValue(), taken, indices);
    sum.getValueMutable().set(term);
    sum.getIndicesMutable().assign(indices);
  }
}

namespace {
/// Sets of factors and of indices are bit masks.
class ProductTree {
public:
  ProductTree(alg::ReduceOp sum, alg::FreeIndices &free, const Setting &setting)
      : sum(sum), free(free), setting(setting), b(sum),
        indices(free.get(sum.getValue())), outer(getBits(sum)) {}

  /// Null if the sum is best left as it is.
  Value run() {
    if (indices.size() > 64 || !findFactors())
      return {};
    unsigned all = (1U << factors.size()) - 1;
    best.resize(all + 1);
    for (unsigned set = 1; set <= all; ++set)
      if (!llvm::has_single_bit(set))
        best[set] = findBestSplit(set);
    if (count(getUsed(all)) * kWorthwhile < countTerms(all))
      return {};
    Value term = b.mul(multiply(all), scale);
    // An index that no factor has still counts its terms.
    auto rest = llvm::filter_to_vector(sum.getIndices(), [&](Value index) {
      return free.dependsOn(term, index) || !indices.contains(index);
    });
    Value fast = addUp(term, rest);
    return sum->hasAttr(alg::kAnyOrderAttr) || staysInRange() ? fast
                                                              : keepOrder(fast);
  }

private:
  struct Split {
    unsigned left = 0;
    double cost = 0;
  };

  uint64_t getBits(Value value) {
    uint64_t bits = 0;
    for (auto [place, index] :
         llvm::enumerate(indices.getArrayRef().take_front(64)))
      bits |= uint64_t{free.dependsOn(value, index)} << place;
    return bits;
  }

  SmallVector<Value> getIndices(uint64_t bits) const {
    SmallVector<Value> chosen;
    for (auto [place, index] : llvm::enumerate(indices))
      if ((bits >> place & 1) != 0)
        chosen.push_back(index);
    return chosen;
  }

  double count(uint64_t bits) const { return setting.count(getIndices(bits)); }

  /// Adds the factors of `term` to `leaves`, and returns their order.
  Attribute takeApart(Value term, size_t depth = 0) {
    auto product = term.getDefiningOp<arith::MulFOp>();
    if (!product || leaves.size() + depth > 4 * kMostFactors) {
      leaves.push_back(term);
      return b.getI64IntegerAttr(std::ssize(leaves) - 1);
    }
    Attribute left = takeApart(product.getLhs(), depth + 1);
    return b.getArrayAttr({left, takeApart(product.getRhs(), depth + 1)});
  }

  /// `fast`, with bounds on what any order can multiply.
  Value keepOrder(Value fast) {
    Value size, gain;
    for (Value leaf : leaves) {
      // One that is not finite makes no order finite.
      Value own = b.abs(leaf);
      own = b.select(b.less(own, b.real(kInfinity)), own, b.real(0));
      if (SmallVector<Value> over = getIndices(getBits(leaf) & ~outer);
          !over.empty())
        own = b.make<alg::ReduceOp>(alg::ReduceKind::Max, own, over, Value());
      size = b.mul(size, b.atLeast(own, 1));
      // A row of zeros has nothing to lose by underflow.
      gain =
          b.mul(gain, b.select(b.less(b.real(0), own), b.atLeast(own, 1), own));
    }
    return alg::ReorderedOp::create(b, fast, gain,
                                    b.less(b.real(kSafeSize), size), leaves,
                                    sum.getIndices(), cast<ArrayAttr>(order));
  }

  /// A factor joins another that has all of its indices.
  bool findFactors() {
    order = takeApart(sum.getValue());
    SmallVector<Value> written = leaves;
    llvm::stable_sort(written, [&](Value x, Value y) {
      return llvm::popcount(getBits(x)) > llvm::popcount(getBits(y));
    });
    SmallVector<Value> scales;
    for (Value value : written) {
      uint64_t own = getBits(value);
      auto *host = llvm::find_if(factors, [&](const Factor &other) {
        return (own & ~other.indices) == 0;
      });
      if ((own & ~outer) == 0)
        scales.push_back(value);
      else if (host != factors.end())
        host->values.push_back(value);
      else
        factors.push_back({{value}, own});
    }
    if (factors.size() < 3 || factors.size() > kMostFactors)
      return false;
    scale = multiplyAll(scales);
    return true;
  }

  bool staysInRange() const {
    SmallVector<Value> values;
    for (const Factor &factor : factors)
      values.append(factor.values);
    return values.size() <= kMostShortFactors &&
           llvm::all_of(values, isShortFloat);
  }

  uint64_t getUsed(unsigned set) const {
    uint64_t used = 0;
    for (auto [place, factor] : llvm::enumerate(factors))
      used |= (set >> place & 1) != 0 ? factor.indices : 0;
    return used;
  }

  /// The indices that are left once the factors in `set` have been multiplied.
  uint64_t getKept(unsigned set) const {
    return llvm::has_single_bit(set) ? getUsed(set)
                                     : getUsed(set) & (getUsed(~set) | outer);
  }

  Split findBestSplit(unsigned set) const {
    Split found = {0, HUGE_VAL};
    for (unsigned left = (set - 1) & set; left != 0; left = (left - 1) & set) {
      unsigned right = set - left;
      if (left > right)
        continue;
      double cost = best[left].cost + best[right].cost +
                    count(getKept(left) | getKept(right));
      if (cost <= found.cost || found.left == 0)
        found = {left, cost};
    }
    found.cost += kTermsPerElement * count(getKept(set));
    return found;
  }

  double countTerms(unsigned set) const {
    if (llvm::has_single_bit(set))
      return 0;
    unsigned left = best[set].left, right = set - left;
    return countTerms(left) + countTerms(right) +
           count(getKept(left) | getKept(right));
  }

  Value multiplyAll(ArrayRef<Value> values) {
    Value product;
    for (Value value : values)
      product = b.mul(product, value);
    return product;
  }

  Value addUp(Value term, ValueRange over) {
    return over.empty()
               ? term
               : b.make<alg::ReduceOp>(alg::ReduceKind::Sum, term, over,
                                       Value(), sum.getOperandTypeAttr());
  }

  Value multiply(unsigned set) {
    auto build = [&](unsigned part) {
      if (llvm::has_single_bit(part))
        return multiplyAll(factors[llvm::countr_zero(part)].values);
      Value term = multiply(part);
      return addUp(term, getIndices(getBits(term) & ~getKept(part)));
    };
    Value left = build(best[set].left);
    return b.mul(left, build(set - best[set].left));
  }

  struct Factor {
    SmallVector<Value, 2> values;
    uint64_t indices;
  };

  alg::ReduceOp sum;
  alg::FreeIndices &free;
  const Setting &setting;
  ScalarBuilder b;
  alg::IndexSet indices;
  /// Those that the sum's result has.
  uint64_t outer;
  /// The factors as written, and how they are multiplied.
  SmallVector<Value> leaves;
  Attribute order;
  SmallVector<Factor> factors;
  /// The product of the factors that no summed index enters, or null.
  Value scale;
  std::vector<Split> best;
};

struct OrderProducts : impl::OrderProductsBase<OrderProducts> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Setting> setting =
        loadSetting(&getContext(), target, machineFile, *typical);
    if (failed(setting))
      return signalPassFailure();
    for (auto func : getOperation().getOps<func::FuncOp>()) {
      if (!needsFusion(func))
        continue;
      joinSums(func);
      alg::FreeIndices free;
      for (alg::ReduceOp sum : collect<alg::ReduceOp>(func)) {
        // A mask removes whole terms, which nested sums no longer have.
        if (isFreeSum(sum) && sum.getIndices().size() > 1)
          if (Value nested = ProductTree(sum, free, *setting).run())
            sum.replaceAllUsesWith(nested);
        // It would keep equal sums apart.
        sum->removeAttr(alg::kAnyOrderAttr);
      }
    }
  }
};
} // namespace
} // namespace raddle::fuse
