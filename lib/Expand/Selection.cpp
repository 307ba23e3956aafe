//===- Selection.cpp - The first few terms of an order --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The first k terms lie in the k groups whose own first terms come first. So a
// long line takes one pass for the extreme of each group, which may ride on the
// product that makes the terms, and two short selections. Where k is too large
// for that, counting finds the k-th key a digit at a time.
//
//===----------------------------------------------------------------------===//

#include "Selection.h"
#include "Formula/Digits.h"
#include "Formula/Rounding.h"
#include "Formula/Stages.h"
#include "Formula/SumOfProducts.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

/// Up to so many ranks each take a pass over the line, in one kernel.
static constexpr int64_t kMostRounds = 12;
/// Lines up to this length are compared all with all.
static constexpr double kShortLine = 1024;
static constexpr int64_t kLeastGroup = 8, kUsualGroup = 16,
                         kMostCandidates = 2048;
static constexpr int64_t kDigitBits = 4;
/// So many lines pay for a copy of the factor that they share.
static constexpr double kManyLines = 1024;

namespace {
class Selector {
public:
  Selector(Expander &b, const KeyCode &code, bool descends, int64_t count,
           ValueRange batch)
      : b(b), code(code), descends(descends), count(count), batch(batch) {}

  Lines select(Terms terms) {
    double length = b.setting.getSize(terms.index);
    if (int64_t members = chooseFusedGroup(terms))
      return selectByGroups(terms, members, /*isFused=*/true);
    terms.term = b.pin(terms.term);
    terms.mask = terms.mask ? b.pin(terms.mask) : nullptr;
    if (length <= std::max(kShortLine, 2.0 * static_cast<double>(count)))
      return selectAmongFew(getEntry(terms, terms.index), terms.index);
    int64_t members =
        count * kUsualGroup <= kShortLine ? kUsualGroup : kLeastGroup;
    if (count * members <= kMostCandidates &&
        2 * static_cast<double>(count * members) <= length)
      return selectByGroups(terms, members, /*isFused=*/false);
    return selectByCounting(getEntry(terms, terms.index), terms.index);
  }

private:
  Value getEntry(const Terms &terms, Value position) {
    Value entry = makeEntry(b, code.encode(b, terms.term), position);
    return Mask(terms.mask).apply(b, entry, b.integer(kNoEntry));
  }

  /// The size of a group, if computing the candidates again costs less than
  /// storing all terms. Otherwise 0.
  int64_t chooseFusedGroup(const Terms &terms) {
    double length = b.setting.getSize(terms.index), depth = 0;
    for (Value input : findInputs(terms.term))
      if (auto sum = input.getDefiningOp<alg::ReduceOp>();
          sum && b.free.dependsOn(sum, terms.index))
        depth += b.setting.count(sum.getIndices());
    auto members = std::clamp<int64_t>(
        llvm::bit_floor(static_cast<uint64_t>(
            std::sqrt(length / static_cast<double>(count)) / 4)),
        kUsualGroup, kLongestTile);
    bool pays = depth > 0 && count * members <= kMostCandidates &&
                static_cast<double>(count * members) * depth < 4 * length;
    return pays && !meetsOwnExtreme(terms.term, terms.index, b.free) ? members
                                                                     : 0;
  }

  /// No two entries are equal and there are enough, so each rank has one.
  Lines selectAmongFew(Value entry, Value given) {
    Value index = b.index(getName(given), makeSize(alg::SizeOperator::Max,
                                                   getSizeExpr(given), count));
    entry = b.substitute(entry, {{given, index}});
    entry = b.select(
        b.both(b.isInside(index, getSizeExpr(given)),
               b.less(entry, b.integer(kNoEntry))),
        entry,
        b.plus(b.integer(kNoEntry),
               b.make<arith::MinSIOp>(index, b.integer(kSpareEntries))));
    Lines entries = {.batch = batch};
    if (count <= kMostRounds) {
      Value rank = b.index("rank", count), next = b.integer(0), chosen = next;
      for (int64_t round : llvm::seq(count)) {
        // Entries that were taken wrap around to the end.
        Value ahead =
            b.make<arith::AndIOp>(b.minus(entry, next), b.integer(INT64_MAX));
        Value least =
            b.plus(next, b.reduce(alg::ReduceKind::Min, ahead, index));
        chosen = b.select(b.equal(rank, b.integer(round)), least, chosen);
        next = b.plus(least, b.integer(1));
      }
      return Lines::of(b, chosen, batch, rank);
    }
    entries.tensor = b.store(entry, entries.locate(index));
    return entries.scatter(b, entries.at(b, index), findRank(b, entries, index),
                           index, b.getI64IntegerAttr(count));
  }

  /// The terms at other positions.
  Terms move(Terms terms, Value position, Value exists) {
    Replacements moved = {{terms.index, position}};
    terms.term = b.substitute(terms.term, moved);
    terms.mask =
        b.both(terms.mask ? b.substitute(terms.mask, moved) : nullptr,
               b.both(exists, b.less(position, getSize(b, terms.index))));
    return terms;
  }

  /// With the digits as axes of its factors, a product's tile can hold one
  /// member of many groups.
  Value copyFactors(Value value, const fuse::Digits &digits,
                    Replacements &done) {
    if (isa<TensorType>(value.getType()) ||
        !b.free.dependsOn(value, digits.member) || value == digits.member)
      return value;
    if (Value known = done.lookup(value))
      return known;
    auto read = value.getDefiningOp<alg::ReadOp>();
    if (!read) {
      Operation *op = value.getDefiningOp();
      Value made =
          b.remake(op, llvm::map_to_vector(op->getOperands(), [&](Value x) {
                     return copyFactors(x, digits, done);
                   }));
      return done[value] = made;
    }
    alg::IndexSet axes;
    for (Value subscript : read.getSubscripts())
      if (b.free.dependsOn(subscript, digits.member))
        axes.insert_range(std::array{digits.group, digits.member});
      else
        axes.set_union(b.free.get(subscript));
    ArrayRef<Value> all = axes.getArrayRef();
    bool isShared =
        all.size() == b.free.get(read).size() && all.size() > 2 &&
        canStore(all) &&
        llvm::none_of(batch, [&](Value line) { return axes.contains(line); });
    return done[value] = isShared ? b.read(b.store(read, all), all) : value;
  }

  Lines selectByGroups(const Terms &terms, int64_t members, bool isFused) {
    fuse::Digits digits(terms.index, members);
    Terms all = move(terms, digits.getPosition(b), nullptr);
    if (Replacements done; isFused && b.setting.count(batch) >= kManyLines)
      all.term = copyFactors(all.term, digits, done);
    Terms groups = {.index = digits.group, .batch = terms.batch};
    if (terms.mask)
      groups.mask =
          b.less(b.integer(0), b.reduce(alg::ReduceKind::Max, b.integer(1),
                                        digits.member, all.mask));
    // A maximum keeps a NaN, and so follows the order of floats that descend.
    bool isDirect = descends || !terms.term.getType().isF32();
    groups.term = isDirect ? b.reduce(descends ? alg::ReduceKind::Max
                                               : alg::ReduceKind::Min,
                                      all.term, digits.member, all.mask)
                           : code.decode(b, b.reduce(alg::ReduceKind::Min,
                                                     code.encode(b, all.term),
                                                     digits.member, all.mask));
    SmallVector<Value> axes = batch;
    axes.push_back(digits.group);
    groups.term = isFused ? b.read(b.store(groups.term, axes), axes)
                          : b.keep(groups.term, axes);
    Lines best = select(groups);

    Value candidate = b.index("candidate", count * members);
    Value group = best.at(b, b.quotient(candidate, members));
    Value position = b.plus(b.times(getPosition(b, group), members),
                            b.remainder(candidate, members));
    Terms near = move(terms, position, b.less(group, b.integer(kNoEntry)));
    near.term = b.pin(near.term);
    near.mask = b.pin(near.mask);
    return selectAmongFew(getEntry(near, position), candidate);
  }

  Lines selectByCounting(Value entry, Value index) {
    Lines entries = Lines::of(b, entry, batch, index);
    Value key = getKey(b, entries.at(b, index)),
          digit = b.index("digit", int64_t{1} << kDigitBits);
    // The greatest number that fewer than `count` keys are under.
    Value limit = b.integer(0);
    for (int64_t bits = llvm::bit_width<uint64_t>(code.getLargest());
         bits > 0;) {
      bits = std::max<int64_t>(bits - kDigitBits, 0);
      Value trial =
          b.plus(limit, b.make<arith::ShLIOp>(digit, b.integer(bits)));
      Value under =
          b.reduce(alg::ReduceKind::Sum, b.widen(b.less(key, trial)), index);
      limit = b.keep(b.reduce(alg::ReduceKind::Max, trial, digit,
                              b.less(under, b.integer(count))),
                     batch);
    }
    auto getSide = [&](Value own) {
      Value isLeft = b.both(b.less(own, b.integer(kNoEntry)),
                            b.negate(b.less(limit, getKey(b, own))));
      return b.select(isLeft, b.widen(b.equal(getKey(b, own), limit)),
                      b.integer(2));
    };
    Value place = b.index("place", count);
    Lines first = distribute(b, entries, getSide, b.getI64IntegerAttr(3),
                             getSizeExpr(place));
    return selectAmongFew(b.select(b.less(place, getSize(b, index)),
                                   first.at(b, place), b.integer(kNoEntry)),
                          place);
  }

  Expander &b;
  const KeyCode &code;
  bool descends;
  int64_t count;
  SmallVector<Value> batch;
};
} // namespace

Lines fuse::selectFirst(Expander &b, const Terms &terms, const KeyCode &code,
                        bool descends, int64_t count) {
  b.requireUnder(getSizeExpr(terms.index), kMostEntries,
                 "terms that are ranked");
  return Selector(b, code, descends, count, terms.batch).select(terms);
}
