//===- OrderProducts.cpp - Multiplies many factors two at a time ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A sum over several indices of three or more factors becomes nested sums of
// two, in the order that takes the fewest operations at the typical sizes. Each
// inner sum is then a factor, and may be rounded as any other. It could
// overflow where the written terms do not, so the sum must have no written
// order, or factors whose types rule that out.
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

static bool isShortFloat(Value value) {
  auto widen = value.getDefiningOp<arith::ExtFOp>();
  return widen && hasShortRange(widen.getIn().getType());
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
    if (indices.size() > 64 || !findFactors() ||
        !(sum->hasAttr(alg::kAnyOrderAttr) || staysInRange()))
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
    return addUp(term, rest);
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

  /// A factor joins another that has all of its indices.
  bool findFactors() {
    SmallVector<Value> written = {sum.getValue()};
    for (size_t next = 0;
         next < written.size() && written.size() <= 4 * kMostFactors;)
      if (auto product = written[next].getDefiningOp<arith::MulFOp>()) {
        written[next] = product.getLhs();
        written.insert(written.begin() + next + 1, product.getRhs());
      } else {
        ++next;
      }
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
      alg::FreeIndices free;
      for (alg::ReduceOp sum : collect<alg::ReduceOp>(func)) {
        // A mask removes whole terms, which nested sums no longer have.
        if (isSumOfFloats(sum) && sum.getIndices().size() > 1 &&
            !sum.getMask() && !hasMaskedFactor(sum.getValue()))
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
