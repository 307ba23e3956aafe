//===- SelectRanks.cpp - The terms of some ranks --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Replaces each `alg.nth` by a read of its line's first terms, which a
// selection finds if they are few, and otherwise a sort.
//
//===----------------------------------------------------------------------===//

#include "Formula/Stages.h"
#include "Selection.h"
#include "raddle/Expand/Passes.h"

using namespace mlir;

namespace raddle::fuse {
#define GEN_PASS_DEF_SELECTRANKS
#include "raddle/Expand/Passes.h.inc"

/// The selected terms are put in order by comparing all with all.
static constexpr int64_t kMostSelected = 4096;

namespace {
/// One order, of which several ops may ask a term or a position.
class Ranking {
public:
  Ranking(Expander &b, alg::NthOp nth, ValueRange batch)
      : b(b), terms{nth.getTerm(), nth.getMask(), nth.getIndex(), batch},
        code(nth.getTerm(), nth.getDescending()) {
    auto count = dyn_cast<IntegerAttr>(nth.getCount());
    isSelected = count && count.getInt() > 0 &&
                 count.getInt() <= kMostSelected && code.countWords() == 1 &&
                 count != getSizeExpr(terms.index);
    if (isSelected)
      entries =
          selectFirst(b, terms, code, nth.getDescending(), count.getInt());
    else
      sort();
  }

  Value get(alg::NthOp nth) {
    Value entry = entries.at(b, nth.getRank()),
          position = getPosition(b, entry);
    Value exists = b.both(b.isInside(nth.getRank(), nth.getCount()),
                          b.isInside(nth.getRank(), entries.getLength()));
    if (isSelected)
      exists = b.both(exists, b.less(entry, b.integer(kNoEntry)));
    else if (terms.mask)
      exists = b.both(exists, b.equal(getKey(b, entry), b.integer(0)));
    if (nth.getPosition())
      return b.select(exists, position, b.integer(-1));
    Value term = isSelected
                     ? code.decode(b, getKey(b, entry))
                     : b.substitute(terms.term, {{terms.index, position}});
    return b.select(exists, term,
                    getIdentity(b,
                                nth.getDescending() ? alg::ReduceKind::Max
                                                    : alg::ReduceKind::Min,
                                term.getType()));
  }

private:
  /// By each word in turn, and last by whether the mask removes a term.
  void sort() {
    auto store = [&](Value x) {
      return b.storeReductions(b.pin(x), terms.index,
                               [](Value) { return false; });
    };
    auto sortBy = [&](Value key, int64_t largest) {
      Value index = terms.index, entry = makeEntry(b, key, index);
      if (entries.tensor) {
        index = b.index("place", getSizeExpr(terms.index));
        entry = b.substitute(
            entry, {{terms.index, getPosition(b, entries.at(b, index))}});
      }
      entries = sortByKeys(b, Lines::of(b, entry, terms.batch, index),
                           b.getI64IntegerAttr(largest));
    };
    terms.term = store(terms.term);
    for (int64_t word : llvm::seq(code.countWords()))
      sortBy(code.encode(b, terms.term, word), code.getLargest());
    if (terms.mask)
      sortBy(b.widen(b.negate(store(terms.mask))), 1);
  }

  Expander &b;
  Terms terms;
  KeyCode code;
  bool isSelected;
  Lines entries;
};
} // namespace

static LogicalResult selectRanks(Expander &b) {
  if (b.func.getOps<alg::NthOp>().empty())
    return success();
  cleanUp(b.func);
  std::map<std::array<const void *, 5>, Ranking> rankings;
  for (alg::NthOp nth : collect<alg::NthOp>(b.func)) {
    b.startAt(nth);
    alg::IndexSet batch = b.free.get(nth.getTerm());
    if (nth.getMask())
      batch.set_union(b.free.get(nth.getMask()));
    batch.remove(nth.getIndex());
    if (batch.size() + 2 > kMostAxes)
      return nth.emitError("terms that are ranked may have at most ")
             << kMostAxes - 2 << " other indices; merge some";
    std::array<const void *, 5> key = {
        nth.getTerm().getAsOpaquePointer(), nth.getIndex().getAsOpaquePointer(),
        nth.getMask().getAsOpaquePointer(), nth.getCount().getAsOpaquePointer(),
        nth.getDescendingAttr().getAsOpaquePointer()};
    Ranking &ranking =
        rankings
            .try_emplace(key, b, nth, orderAxes(b.func, batch.getArrayRef()))
            .first->second;
    nth.replaceAllUsesWith(ranking.get(nth));
  }
  cleanUp(b.func);
  return success();
}

namespace {
struct SelectRanks : impl::SelectRanksBase<SelectRanks> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(expandFormulas(getOperation(), target, machineFile, typical,
                              selectRanks)))
      signalPassFailure();
  }
};
} // namespace
} // namespace raddle::fuse
