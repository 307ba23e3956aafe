//===- Pairing.cpp - Sums of the products of two states -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// No kernel can hold both states of one step, and neither can be stored for
// all. But within a chunk, the one that runs backwards is what entered the
// chunk plus the writes of the later steps u. So the pairing at t is a sum over
// u of the forward state's readouts by those writes, which are a small
// recurrence. Nothing is subtracted, so it stays accurate under strong decays.
//
//===----------------------------------------------------------------------===//

#include "Pairing.h"

#include "Formula/Mask.h"
#include "Formula/Stages.h"
#include "Scans.h"

using namespace mlir;

namespace raddle::fuse {

/// The reads of large states that arithmetic alone takes to `value`.
static SmallVector<ScanRead> findWideReads(Expander &b, Value value) {
  SmallVector<ScanRead> reads;
  SetVector<Value> reached;
  reached.insert(value);
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation *op = reached[next].getDefiningOp();
    if (std::optional<ScanRead> read = ScanRead::match(reached[next]);
        read && read->kind != ScanRead::Final && read->isRenaming() &&
        isExpanded(read->scan, read->state, b.free))
      reads.push_back(*read);
    else if (op && op->hasTrait<OpTrait::Elementwise>())
      reached.insert_range(op->getOperands());
  }
  return reads;
}

/// Of the indices of `sum`, those that are axes of the state, the last first.
static SmallVector<Value> findStateAxes(alg::ReduceOp sum, ScanRead read) {
  return llvm::filter_to_vector(
      llvm::reverse(read.op.getSubscripts().drop_front()), [&](Value x) {
        return llvm::is_contained(sum.getIndices(), x) &&
               isa<IntegerAttr>(getSizeExpr(x));
      });
}

static Value sumOver(Expander &b, alg::ReduceOp like, Value term, Value first) {
  auto rest = llvm::filter_to_vector(like.getIndices(),
                                     [&](Value x) { return x != first; });
  Value inner = b.make<alg::ReduceOp>(like.getKind(), term, first, nullptr,
                                      like.getOperandTypeAttr());
  return b.reduce(like.getKind(), inner, rest);
}

/// The sum as one of a pairing and others of single states, or null.
static Value separatePairing(Expander &b, alg::ReduceOp sum, Value term,
                             ScanRead first, ScanRead second) {
  SmallVector<Value> axes = findStateAxes(sum, first);
  std::optional<Line> outer = Line::find(b, term, first.op);
  std::optional<Line> inner =
      outer ? Line::find(b, outer->scale, second.op) : outer;
  if (!inner || !inner->scale)
    return nullptr;
  auto paired = llvm::filter_to_vector(
      axes, [&](Value x) { return !b.free.dependsOn(inner->scale, x); });
  if (paired.empty())
    return nullptr;

  auto others = llvm::filter_to_vector(sum.getIndices(), [&](Value x) {
    return !llvm::is_contained(paired, x);
  });
  Value pairing =
      b.reduce(alg::ReduceKind::Sum, b.mul(first.op, second.op), paired);
  Value total = b.reduce(alg::ReduceKind::Sum,
                         b.select(b.both(outer->keeps, inner->keeps),
                                  b.mul(pairing, inner->scale), b.real(0)),
                         others);
  for (Value rest :
       {outer->term, inner->term ? b.mul(inner->term, first.op) : nullptr})
    if (rest && !isZero(rest))
      total = b.add(total, sumOver(b, sum, rest, paired.front()));
  return total;
}

/// Makes one sum of a sum of sums of large states.
static void joinSums(Expander &b) {
  for (alg::ReduceOp outer : collect<alg::ReduceOp>(b.func)) {
    auto inner = outer.getValue().getDefiningOp<alg::ReduceOp>();
    if (!isSumOfFloats(outer) || !isSumOfFloats(inner) || !inner->hasOneUse() ||
        findWideReads(b, inner.getValue()).empty())
      continue;
    alg::IndexSet indices(llvm::from_range, outer.getIndices());
    auto isCaptured = [&](Value index) {
      return indices.contains(index) ||
             (outer.getMask() && b.free.dependsOn(outer.getMask(), index));
    };
    if (llvm::any_of(inner.getIndices(), isCaptured))
      continue;
    indices.insert_range(inner.getIndices());
    b.startAt(outer);
    outer.replaceAllUsesWith(b.make<alg::ReduceOp>(
        inner.getKind(), inner.getValue(), indices.getArrayRef(),
        b.both(outer.getMask(), inner.getMask()), inner.getOperandTypeAttr()));
  }
  eraseDeadOps(b.func);
}

void separateSums(Expander &b) {
  joinSums(b);
  for (alg::ReduceOp sum : collect<alg::ReduceOp>(b.func)) {
    b.startAt(sum);
    SmallVector<ScanRead> reads = findWideReads(b, sum.getValue());
    if (reads.empty() || sum.isArg() || findStateAxes(sum, reads[0]).empty())
      continue;
    Value term = Mask(sum.getMask())
                     .apply(b, sum.getValue(),
                            getIdentity(b, sum.getKind(), sum.getType()));
    Value separated;
    if (reads.size() == 2 && reads[0].scan != reads[1].scan &&
        isSumOfFloats(sum))
      separated = separatePairing(b, sum, term, reads[0], reads[1]);
    else if (sum.getIndices().size() > 1)
      separated = sumOver(b, sum, term, findStateAxes(sum, reads[0]).front());
    if (separated && separated != sum)
      sum.replaceAllUsesWith(separated);
  }
}

namespace {

class Pairing {
public:
  Pairing(Expander &b, alg::ReduceOp sum, ScanRead forward, ScanRead backward)
      : b(b), sum(sum), reads{forward, backward},
        importers{ScanImporter(b, forward.scan),
                  ScanImporter(b, backward.scan)} {}

  /// Whether both are sums of outer products under a decay that is the same
  /// along e, with the same indices.
  bool derive() {
    for (size_t side : {0, 1}) {
      if (!llvm::equal(reads[side].op.getSubscripts(),
                       reads[0].op.getSubscripts()) ||
          llvm::any_of(
              llvm::zip(reads[side].op.getSubscripts(), reads[side].getAxes()),
              [](auto pair) {
                auto [subscript, axis] = pair;
                return subscript != axis && !isZero(subscript);
              }))
        return false;
      llvm::Expected<StateSpace> space =
          StateSpace::derive(b, importers[side].recurrence, d);
      if (!space)
        return llvm::consumeError(space.takeError()), false;
      if (side == 0 &&
          (b.free.dependsOn(space->decay, space->e) || !isSummed(space->e))) {
        d = space->e;
        space = StateSpace::derive(b, importers[side].recurrence, d);
        if (!space)
          return llvm::consumeError(space.takeError()), false;
      }
      d = space->d;
      e = e ? e : space->e;
      if (space->probe.query || space->e != e || !isSummed(e) ||
          b.free.dependsOn(space->decay, e))
        return false;
      spaces[side] = *space;
    }
    sumsD = isSummed(d) && llvm::none_of(spaces, [&](const StateSpace &x) {
              return b.free.dependsOn(x.decay, d);
            });
    return true;
  }

  void expand(Methods &methods) {
    // Without the sum over d, a table of decays has that index too.
    Chunks chunks(b, importers[0].recurrence, sumsD ? 64 : 16);
    Value t = chunks.addMember("step", false),
          u = chunks.addMember("later", false);
    Value entering = storeBorders(methods, 0, chunks),
          leaving = storeBorders(methods, 1, chunks);
    Value zero = b.real(0), one = b.real(1);
    auto at = [&](Value x, Value member) { return chunks.at(x, member, zero); };
    Value decay = chunks.at(spaces[0].decay, t, one),
          back = chunks.at(spaces[1].decay, t, one);

    // The forward state, summed with `weigh` of each of its outer products.
    auto follow = [&](Value init, function_ref<Value(Value, Value)> weigh) {
      Value added;
      for (auto [key, value] : spaces[0].writes) {
        Value own = weigh(at(key, t), at(value, t));
        added = added ? b.add(added, own) : own;
      }
      return scanBefore(t, init, b.mul(decay, added), false, [&](Value old) {
        return b.add(b.mul(old, decay), added);
      });
    };
    Value whole = b.reduce(alg::ReduceKind::Sum, b.mul(entering, leaving),
                           sumsD ? ValueRange{d, e} : ValueRange{e});
    Value total = follow(whole, [&](Value key, Value value) {
      return overD(key, multiply(leaving, value, e));
    });
    total = b.mul(total, scanBefore(t, one, back, true, [&](Value old) {
                    return b.mul(old, back);
                  }));

    Value fading = scanBefore(
        t, zero, b.select(b.equal(t, u), one, back), true, [&](Value old) {
          return b.select(b.equal(t, u), one, b.mul(old, back));
        });
    for (auto [theirKey, theirValue] : spaces[1].writes) {
      Value query = at(theirKey, u), weights = at(theirValue, u);
      Value first = multiply(entering, weights, e);
      Value seen = follow(sumsD ? overD(query, first) : first,
                          [&](Value key, Value value) {
                            return b.mul(sumsD ? multiply(query, key, d) : key,
                                         multiply(weights, value, e));
                          });
      total = b.add(
          total, b.reduce(alg::ReduceKind::Sum,
                          b.mul(b.mul(seen, fading), sumsD ? nullptr : query),
                          u, b.less(t, u)));
    }

    Value index = importers[0].recurrence.index;
    SmallVector<Value> axes = orderLike(b, b.free.get(total), {});
    Value tensor = b.tensor(total, axes);
    llvm::replace(axes, chunks.number, b.quotient(index, chunks.length));
    llvm::replace(axes, t, b.remainder(index, chunks.length));
    sum.replaceAllUsesWith(
        b.reduce(alg::ReduceKind::Sum, b.read(tensor, axes),
                 llvm::filter_to_vector(sum.getIndices(), [&](Value x) {
                   return x != e && (x != d || !sumsD);
                 })));
  }

private:
  bool isSummed(Value index) {
    return llvm::is_contained(sum.getIndices(), index);
  }

  Value storeBorders(Methods &methods, size_t side, const Chunks &chunks) {
    SmallVector<Value> axes =
        importers[side].addBorders(0, chunks.length, /*atEnd=*/false);
    axes.front() = chunks.number;
    importers[side].recurrence.outputs.front().mayRound = true;
    return b.widen(b.read(
        methods.lower(importers[side].recurrence).tensors.front(), axes));
  }

  /// A matrix product, as a tensor of its own.
  Value multiply(Value left, Value right, Value index) {
    auto product = alg::ReduceOp::create(b, alg::ReduceKind::Sum,
                                         b.mul(left, right), index);
    if (Type type = spaces[0].operandType;
        type && type == spaces[1].operandType) {
      product.setOperandType(cast<FloatType>(type));
      product.setInferred(true);
    }
    return product;
  }

  Value overD(Value x, Value y) {
    return sumsD ? b.reduce(alg::ReduceKind::Sum, b.mul(x, y), d) : b.mul(x, y);
  }

  /// The state before each step, with the indices of `init` and `like`.
  Value scanBefore(Value index, Value init, Value like, bool reverse,
                   function_ref<Value(Value)> step) {
    alg::IndexSet indices = b.free.get(like);
    indices.set_union(b.free.get(init));
    indices.remove(index);
    if (indices.remove(d))
      indices.insert(d);
    alg::ScanOp scan =
        makeScan(b, index, indices.getArrayRef(), init, reverse, step);
    return b.read(scan.getBefore().front(), scan.getNext(0).getAxes());
  }

  Expander &b;
  alg::ReduceOp sum;
  std::array<ScanRead, 2> reads;
  std::array<ScanImporter, 2> importers;
  std::array<StateSpace, 2> spaces;
  Value d, e;
  bool sumsD = false;
};

} // namespace

bool expandPairing(Expander &b, Methods &methods) {
  constexpr double fewestSteps = 128;
  for (alg::ReduceOp sum : collect<alg::ReduceOp>(b.func)) {
    auto product = sum.getValue().getDefiningOp<arith::MulFOp>();
    if (!product || !isSumOfFloats(sum) || sum.getMask())
      continue;
    std::optional<ScanRead> forward = ScanRead::match(product.getLhs()),
                            backward = ScanRead::match(product.getRhs());
    if (!forward || !backward || forward->kind != ScanRead::Before ||
        backward->kind != ScanRead::Before ||
        forward->scan.getReverse() == backward->scan.getReverse() ||
        !isReady(forward->scan) || !isReady(backward->scan) ||
        b.setting.getSize(forward->scan.getIndex()) < fewestSteps)
      continue;
    if (forward->scan.getReverse())
      std::swap(forward, backward);
    b.setLoc(sum.getLoc());
    if (Pairing pairing(b, sum, *forward, *backward); pairing.derive()) {
      pairing.expand(methods);
      return true;
    }
  }
  return false;
}

} // namespace raddle::fuse
