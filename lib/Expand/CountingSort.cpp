//===- CountingSort.cpp - A stable sort, as formulas ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each pass takes a digit of the keys, from the lowest on. It counts the digits
// in each block of entries, adds up the counts before each, and stores an entry
// after those of its block that have its digit and came before it.
//
//===----------------------------------------------------------------------===//

#include "CountingSort.h"
#include "Formula/Digits.h"
#include "Formula/Stages.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;
using enum alg::SizeOperator;

/// An entry is compared with each entry of its block, and a block has a count
/// for each digit.
static constexpr int64_t kMostDigitBits = 8, kShortBlock = 64, kLongBlock = 128;
/// Past so many blocks, their counts are added up in two steps.
static constexpr int64_t kFewBlocks = 256;
/// So many entries are sorted by comparing all with all.
static constexpr int64_t kFewEntries = 1024;

Value fuse::makeEntry(ScalarBuilder &b, Value key, Value position) {
  return b.plus(b.make<arith::ShLIOp>(key, b.integer(kPositionBits)), position);
}

Value fuse::getKey(ScalarBuilder &b, Value entry) {
  return b.make<arith::ShRUIOp>(entry, b.integer(kPositionBits));
}

Value fuse::getPosition(ScalarBuilder &b, Value entry) {
  return b.make<arith::AndIOp>(entry,
                               b.integer((int64_t{1} << kPositionBits) - 1));
}

Lines Lines::of(Expander &b, Value entry, ValueRange batch, Value index) {
  Lines lines = {.batch = batch};
  lines.tensor = b.tensor(entry, lines.locate(index), b.getI64Type());
  return lines;
}

SmallVector<Value> Lines::locate(ValueRange last) const {
  SmallVector<Value> all = batch;
  llvm::append_range(all, last);
  return all;
}

Attribute Lines::getLength() const {
  return getShape(tensor).getValue().back();
}

/// For how many positions of a short `index` a `flag` holds. In f32, since a
/// sum of integers has 64 bits.
static Value countFew(Expander &b, Value flag, Value index) {
  Value one = b.make<arith::UIToFPOp>(b.getF32Type(), flag);
  return b.make<arith::FPToSIOp>(b.getI64Type(),
                                 b.reduce(alg::ReduceKind::Sum, one, index));
}

Value fuse::findRank(Expander &b, const Lines &entries, Value index) {
  Value other = b.index("other", entries.getLength());
  return countFew(b, b.less(entries.at(b, other), entries.at(b, index)), other);
}

Lines Lines::scatter(Expander &b, Value entry, Value place, ValueRange over,
                     Attribute length, Value mask) const {
  auto shape = llvm::map_to_vector(batch, getSizeExpr);
  shape.push_back(length);
  return {b.scatter(entry, b.empty(shape, b.getI64Type()), locate(place),
                    locate(over), mask),
          batch};
}

/// The entries with a lower digit, or with this one in an earlier block. The
/// `counts` are by digit and block.
static Value countBefore(Expander &b, const Lines &counts, Value digit,
                         Value block) {
  constexpr auto sum = alg::ReduceKind::Sum;
  auto get = [&](const Lines &table, Value d, Value part) {
    return b.read(table.tensor, table.locate({d, part}));
  };
  Lines parts = counts;
  Value part = block, inPart = b.integer(0);
  if (b.setting.getSize(block) > kFewBlocks) {
    // That balances the terms of the two steps.
    fuse::Digits digits(block, llvm::bit_ceil(static_cast<uint64_t>(
                                   std::cbrt(b.setting.getSize(block)))));
    parts.tensor = b.tensor(
        b.reduce(sum, get(counts, digit, digits.getPosition(b)), digits.member),
        counts.locate({digit, digits.group}));
    part = digits.getQuotient(b);
    inPart =
        b.reduce(sum,
                 get(counts, digit,
                     b.plus(b.times(part, digits.members), digits.member)),
                 digits.member, b.less(digits.member, digits.getRemainder(b)));
  }
  Value earlier = b.index("earlier", parts.getLength());
  Value lower = b.index("lower", getSizeExpr(digit));
  Value total = b.reduce(sum, get(parts, lower, earlier), earlier);
  Value ofLower = b.reduce(sum, total, lower, b.less(lower, digit));
  Value own = part == block ? block : b.index("part", parts.getLength());
  Value ofDigit = b.plus(ofLower, b.reduce(sum, get(parts, digit, earlier),
                                           earlier, b.less(earlier, own)));
  if (part != block)
    ofDigit =
        get({b.tensor(ofDigit, counts.locate({digit, own})), counts.batch},
            digit, part);
  return b.plus(ofDigit, inPart);
}

Lines fuse::distribute(Expander &b, const Lines &entries,
                       function_ref<Value(Value)> getDigit, Attribute radix,
                       Attribute length) {
  int64_t members = b.setting.typical.evaluate(radix) > kShortBlock
                        ? kLongBlock
                        : kShortBlock;
  Value block =
      b.index("block", fuse::Digits::countGroups(entries.getLength(), members));
  Value member = b.index("member", members), other = b.index("other", members);
  Value digit = b.index("digit", radix);
  auto place = [&](Value index) {
    return b.plus(b.times(block, members), index);
  };
  auto exists = [&](Value index) {
    return b.less(place(index), b.size(entries.getLength()));
  };
  // Words are compared in one step.
  Value word = b.integer(UINT32_MAX);
  auto digitOf = [&](Value index) {
    return b.select(
        exists(index),
        b.make<arith::AndIOp>(getDigit(entries.at(b, place(index))), word),
        word);
  };

  SmallVector<Value> axes = entries.locate({digit, block});
  Value zeros =
      b.tensor(b.integer(0), b.indices(llvm::map_to_vector(axes, getSizeExpr)),
               b.getI32Type());
  Lines counts = {
      alg::UpdateOp::create(b, alg::UpdateKind::Add, b.integer(1), zeros,
                            entries.locate({digitOf(member), block}),
                            entries.locate({block, member}), /*mask=*/nullptr,
                            /*unique=*/false),
      entries.batch};
  Value starts =
      b.tensor(countBefore(b, counts, digit, block), axes, b.getI32Type());
  Value to = b.plus(b.read(starts, entries.locate({digitOf(member), block})),
                    countFew(b,
                             b.both(b.equal(digitOf(other), digitOf(member)),
                                    b.less(other, member)),
                             other));
  return entries.scatter(b, entries.at(b, place(member)), to, {block, member},
                         length, exists(member));
}

static int64_t countBits(double largest) {
  return std::max(
      llvm::bit_width(static_cast<uint64_t>(std::clamp(largest, 0.0, 0x1p32))),
      1);
}

Lines fuse::sortByKeys(Expander &b, Lines entries, Attribute largest) {
  Attribute length = entries.getLength();
  b.requireUnder(length, kMostEntries, "terms that are sorted");
  if (auto fixed = dyn_cast<IntegerAttr>(length);
      fixed && fixed.getInt() <= kFewEntries) {
    // Only the keys count, since an earlier round may have moved the entries.
    Value index = b.index("place", length);
    Lines order =
        Lines::of(b, makeEntry(b, getKey(b, entries.at(b, index)), index),
                  entries.batch, index);
    return entries.scatter(b, entries.at(b, index), findRank(b, order, index),
                           index, length);
  }

  int64_t bits = countBits(b.setting.typical.evaluate(largest));
  int64_t passes = llvm::divideCeilSigned(bits, kMostDigitBits),
          each = llvm::divideCeilSigned(bits, passes);
  for (int64_t pass : llvm::seq(passes)) {
    // The last digit takes all that is left, so any keys work.
    bool isLast = pass + 1 == passes;
    int64_t unit = int64_t{1} << (pass * each), radix = int64_t{1} << each;
    auto getDigit = [&](Value entry) {
      Value high =
          b.make<arith::ShRUIOp>(entry, b.integer(kPositionBits + pass * each));
      return isLast ? high : b.make<arith::AndIOp>(high, b.integer(radix - 1));
    };
    entries =
        distribute(b, entries, getDigit,
                   isLast ? makeSize(Add, makeSize(FloorDiv, largest, unit), 1)
                          : b.getI64IntegerAttr(radix),
                   length);
  }
  return entries;
}

double fuse::estimateSort(double lines, double entries, double largest,
                          const Machine &machine) {
  constexpr double launches = 10, instructions = 6 * kLongBlock;
  double all = lines * entries;
  return static_cast<double>(
             llvm::divideCeilSigned(countBits(largest), kMostDigitBits)) *
         (launches * static_cast<double>(machine.latencies.launch) +
          instructions * all / machine.getRate(Unit::Alu) /
              static_cast<double>(machine.multiprocessors));
}
