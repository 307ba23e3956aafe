//===- GroupFactors.cpp - Products in which each row picks a matrix -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// In a sum over k of x[t, k] * w[key[t], n, k], no two rows are known to share
// a factor. Here the rows are sorted by their keys, and each group is padded to
// whole tiles, so a tile is a matrix product. A chain of such products stays in
// that order, and its last value is stored where it belongs.
//
//===----------------------------------------------------------------------===//

#include "Formula/Digits.h"
#include "Formula/Inline.h"
#include "Formula/Stages.h"
#include "Formula/SumOfProducts.h"
#include "Grouping.h"
#include "raddle/Expand/Passes.h"

#include "llvm/ADT/SetOperations.h"

using namespace mlir;
using enum raddle::alg::SizeOperator;

namespace raddle::fuse {
#define GEN_PASS_DEF_GROUPFACTORS
#include "raddle/Expand/Passes.h.inc"

static constexpr int64_t kLeastRows = 16, kMostRows = 128;
/// The tiles of the groups are found by comparing all with all.
static constexpr double kMostGroups = 4096;

namespace {

/// A subscript from data, and the size of the axis that it picks along.
struct Key {
  bool operator==(const Key &) const = default;
  explicit operator bool() const { return bool(value); }

  Value value;
  Attribute size;
};

class FactorGrouper {
public:
  explicit FactorGrouper(Expander &b) : b(b) {}

  LogicalResult run() {
    if (!findKey())
      return success();
    DenseSet<Value> gathered = findGatheredTensors(b.func);
    if (failed(inlineReads(b.func, [&](Value tensor) {
          return !gathered.contains(tensor) &&
                 isInChain(tensor.getDefiningOp<alg::TensorOp>());
        })))
      return failure();
    cleanUp(b.func);
    while (Key key = findKey()) {
      if (!group(key))
        declined.insert(key.value);
      cleanUp(b.func);
    }
    return success();
  }

private:
  Key findKey() {
    b.free = {};
    for (auto sum : b.func.getOps<alg::ReduceOp>())
      if (Key key = getKey(sum); key && !declined.contains(key.value))
        return key;
    return {};
  }

  /// That of a product which is worth grouping.
  Key getKey(alg::ReduceOp sum) {
    if (!isSumOfFloats(sum))
      return {};
    for (Value input : findInputs(sum.getValue()))
      if (auto read = input.getDefiningOp<alg::ReadOp>())
        for (auto [subscript, size] :
             llvm::zip_equal(read.getSubscripts(), getShape(read.getTensor())))
          if (Key key = {subscript, size}; picksMatrix(sum, read, key))
            return key;
    return {};
  }

  bool picksMatrix(alg::ReduceOp sum, alg::ReadOp read, Key key) {
    if (llvm::none_of(findInputs(key.value),
                      [](Value x) { return x.getDefiningOp<alg::ReadOp>(); }))
      return false;
    alg::IndexSet rows = b.free.get(key.value), own = b.free.get(read),
                  all = b.free.get(sum.getValue());
    own.set_subtract(rows);
    auto isSummed = [&](Value index) {
      return llvm::is_contained(sum.getIndices(), index);
    };
    // Rows that share the matrix already need no sorting.
    auto sharesKeys = [&](Value row) {
      return llvm::any_of(findDivisors(key.value, row), [](int64_t divisor) {
        return divisor >= kLeastRows;
      });
    };
    if (rows.empty() || llvm::any_of(rows, sharesKeys) ||
        rows.size() + own.size() != all.size() ||
        !llvm::set_is_subset(rows, all) || !llvm::set_is_subset(own, all) ||
        llvm::all_of(own, isSummed) || llvm::none_of(own, isSummed) ||
        llvm::any_of(
            read.getSubscripts(),
            [&](Value other) {
              return other != key.value &&
                     !llvm::set_intersection(b.free.get(other), rows).empty();
            }) ||
        !canStore(b.free.get(read).getArrayRef()) || all.size() >= kMostAxes)
      return false;

    const Setting &setting = b.setting;
    const Machine &machine = setting.machine;
    double count = setting.count(rows.getArrayRef()),
           groups = setting.typical.evaluate(key.size);
    double bytes =
        setting.countBytes(read.getTensor(), setting.count(own.getArrayRef()));
    return groups <= kMostGroups && count >= 2 * groups &&
           (count - groups) * bytes / machine.getRate(Unit::L2) /
                   static_cast<double>(machine.multiprocessors) >
               estimateSort(1, count, groups, machine);
  }

  /// Whether the tensor has an element for each row of a keyed product in it.
  bool isInChain(alg::TensorOp tensor) {
    b.free = {};
    return llvm::any_of(findInputs(tensor.getValue()), [&](Value input) {
      auto sum = input.getDefiningOp<alg::ReduceOp>();
      Key key = sum ? getKey(sum) : Key();
      return key && llvm::set_is_subset(b.free.get(key.value),
                                        b.free.get(tensor.getValue()));
    });
  }

  /// Takes the indices of the rows out of sums that have them among others.
  void nestSums(Key key, const alg::IndexSet &rows) {
    for (alg::ReduceOp sum : collect<alg::ReduceOp>(b.func)) {
      SmallVector<Value> outer, inner;
      for (Value index : sum.getIndices())
        (rows.contains(index) ? outer : inner).push_back(index);
      if (outer.empty() || getKey(sum) != key)
        continue;
      b.startAt(sum);
      Value own =
          alg::ReduceOp::create(b, sum.getKind(), sum.getValue(), inner,
                                sum.getMask(), sum.getOperandTypeAttr());
      sum.replaceAllUsesWith(b.reduce(sum.getKind(), own, outer));
      sum.erase();
      b.free = {};
    }
  }

  /// The products with `key`, what lies between them, and the arithmetic on
  /// them that adds no index.
  SetVector<Value> findChain(Key key, const alg::IndexSet &rows) {
    SmallVector<Value> products;
    for (auto sum : b.func.getOps<alg::ReduceOp>())
      if (llvm::set_is_subset(rows, b.free.get(sum)) && getKey(sum) == key)
        products.push_back(sum);
    SetVector<Value> inputs = findInputs(products), chain;
    for (Operation &op : b.func.front().without_terminator()) {
      Value value = op.getResult(0);
      auto leadsOn = [&](Value x) {
        return chain.contains(x) &&
               (inputs.contains(value) ||
                b.free.get(x).size() == b.free.get(value).size());
      };
      if (llvm::is_contained(products, value) ||
          (op.hasTrait<OpTrait::Elementwise>() &&
           llvm::any_of(op.getOperands(), leadsOn)))
        chain.insert(value);
    }
    return chain;
  }

  /// The smallest values from which all that uses the chain can be had.
  SetVector<Value> findEnds(const SetVector<Value> &chain) {
    auto countBits = [&](Value x) {
      return b.setting.count(b.free.get(x).getArrayRef()) *
             x.getType().getIntOrFloatBitWidth();
    };
    SetVector<Value> ends;
    for (Value best : chain) {
      if (llvm::all_of(best.getUsers(), [&](Operation *user) {
            return chain.contains(user->getResult(0));
          }))
        continue;
      for (Value last = best; !last.getDefiningOp<alg::ReduceOp>();) {
        SetVector<Value> sources(llvm::from_range,
                                 last.getDefiningOp()->getOperands());
        sources.remove_if([&](Value x) { return !chain.contains(x); });
        if (sources.size() > 1)
          break;
        last = sources.front();
        best = countBits(last) < countBits(best) ? last : best;
      }
      ends.insert(best);
    }
    return ends;
  }

  /// A tile's group, and each row's sorted position and whether it has one.
  struct Tiles {
    Value tile, row, group, position, isFilled, isUsed;
  };

  Tiles cutIntoTiles(const Grouping &grouping) {
    constexpr auto sum = alg::ReduceKind::Sum;
    double each = b.setting.count(grouping.terms.indices) /
                  b.setting.typical.evaluate(grouping.count);
    int64_t rows = std::clamp<int64_t>(
        llvm::bit_ceil(static_cast<uint64_t>(std::min(each, 1e6))), kLeastRows,
        kMostRows);
    // The rows whose keys are out of range are one more group.
    Attribute groups = makeSize(Add, grouping.count, 1);
    Value group = b.index("group", makeSize(Add, grouping.count, 2)),
          lower = b.index("lower", groups);
    auto [begin, end] = grouping.findRun(lower);
    Value own =
        b.quotient(b.plus(b.minus(end, begin), b.integer(rows - 1)), rows);
    Value firsts = b.tensor(b.reduce(sum, own, lower, b.less(lower, group)),
                            group, b.getI32Type());

    Tiles tiles;
    tiles.tile = b.index(
        "tile",
        makeSize(Add, makeSize(FloorDiv, grouping.terms.size, rows), groups));
    tiles.row = b.index("row", rows);
    Value isPast = b.negate(
        b.less(tiles.tile, b.read(firsts, b.plus(lower, b.integer(1)))));
    tiles.group = b.read(b.tensor(b.reduce(sum, b.widen(isPast), lower),
                                  tiles.tile, b.getI32Type()),
                         tiles.tile);
    tiles.isUsed = b.less(tiles.group, b.size(groups));
    std::tie(begin, end) = grouping.findRun(tiles.group);
    tiles.position = b.plus(
        b.plus(begin,
               b.times(b.minus(tiles.tile, b.read(firsts, tiles.group)), rows)),
        tiles.row);
    tiles.isFilled = b.both(tiles.isUsed, b.less(tiles.position, end));
    return tiles;
  }

  /// Returns false if the chain is best left as it is.
  bool group(Key key) {
    alg::IndexSet rows = b.free.get(key.value);
    nestSums(key, rows);
    SetVector<Value> chain = findChain(key, rows), ends = findEnds(chain);
    if (chain.empty() || llvm::any_of(ends, [&](Value x) {
          return b.free.get(x).size() >= kMostAxes;
        }))
      return false;

    b.startAt(chain.front().getDefiningOp());
    report(chain.front().getDefiningOp(), "grouped",
           "its rows are sorted by the matrix that each picks");
    Grouping grouping(b, {{key.value}, {key.size}}, rows.getArrayRef(),
                      /*isAskedForAll=*/true);
    Tiles tiles = cutIntoTiles(grouping);
    Replacements inOrder = grouping.getTerm(tiles.position, tiles.isFilled);

    // What leads to the products is in the chain, or is stored as it was
    // written.
    Value group = b.index("group", key.size);
    inOrder[group] = tiles.group;
    Replacements moved;
    auto prepare = [&](auto &self, Value x) -> Value {
      if (Value known = moved.lookup(x))
        return known;
      Operation *op = x.getDefiningOp();
      auto picks = [&](Value input) {
        auto read = input.getDefiningOp<alg::ReadOp>();
        return read && llvm::is_contained(llvm::zip(read.getSubscripts(),
                                                    getShape(read.getTensor())),
                                          std::tuple(key.value, key.size));
      };
      if (!op || isa<TensorType>(x.getType()))
        return x;
      if (!chain.contains(x) &&
          (isa<alg::ReduceOp>(op) || llvm::none_of(findInputs(x), picks)))
        return moved[x] = b.storeReductions(x, rows.getArrayRef(), [](Value y) {
          return bool(y.getDefiningOp<arith::ExtFOp>());
        });
      SmallVector<Value> operands;
      for (OpOperand &use : op->getOpOperands())
        operands.push_back(
            picks(x) && use.get() == key.value &&
                    getShape(op->getOperand(0))[use.getOperandNumber() - 1] ==
                        key.size
                ? group
                : self(self, use.get()));
      Value result = b.remake(op, operands);
      if (auto sum = dyn_cast<alg::ReduceOp>(op)) {
        sum = result.getDefiningOp<alg::ReduceOp>();
        result = alg::ReduceOp::create(
            b, sum.getKind(), sum.getValue(), sum.getIndices(),
            b.both(sum.getMask(), tiles.isUsed), sum.getOperandTypeAttr());
      }
      return moved[x] = result;
    };

    SmallVector<std::pair<Value, Value>> replacements;
    for (Value end : llvm::make_filter_range(
             chain, [&](Value x) { return ends.contains(x); })) {
      b.setInsertionPointAfterValue(end);
      // Whole rows are stored.
      SmallVector<Value> axes =
                             orderAxes(b.func, b.free.get(end).getArrayRef()),
                         over = {tiles.tile, tiles.row};
      over.append(std::stable_partition(
                      axes.begin(), axes.end(),
                      [&](Value axis) { return rows.contains(axis); }),
                  axes.end());
      auto places = llvm::map_to_vector(
          axes, [&](Value axis) { return inOrder.lookup_or(axis, axis); });
      Value stored = b.scatter(
          b.substitute(prepare(prepare, end), inOrder),
          b.empty(llvm::map_to_vector(axes, getSizeExpr), end.getType()),
          places, over);
      replacements.emplace_back(end, b.read(stored, axes));
    }
    for (auto [end, stored] : replacements)
      end.replaceAllUsesWith(stored);
    return true;
  }

  Expander &b;
  DenseSet<Value> declined;
};

struct GroupFactors : impl::GroupFactorsBase<GroupFactors> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(
            expandFormulas(getOperation(), target, machineFile, typical,
                           [](Expander &b) { return FactorGrouper(b).run(); })))
      signalPassFailure();
  }
};

} // namespace
} // namespace raddle::fuse
