//===- ShareSweep.cpp - One loop for two indices' products ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Where one kernel sums L(i, j) * a(i) over i and another L(i, j) * b(j) over
// j, and L takes products of its own, moves the second sum into the first
// kernel. Its blocks then add their shares to a total in f32, in no fixed
// order.
//
//===----------------------------------------------------------------------===//

#include "Formula/Digits.h"
#include "Formula/Stages.h"
#include "Formula/SumOfProducts.h"
#include "Graph.h"
#include "Unordered.h"
#include "llvm/ADT/SetOperations.h"

using namespace mlir;

namespace raddle::fuse {

using Renaming = llvm::SmallDenseMap<Value, Value>;

namespace {
/// A swept product whose left factor is computed from other products.
struct Chain {
  Stage stage;
  alg::ReduceOp sum;
  SmallVector<Value> inner;

  Value getIndex() { return sum.getIndices().front(); }
};

/// A chain, the guest, that could run in the sweep of another, the host.
class Move {
public:
  Move(func::FuncOp func, Chain guest, Chain host)
      : func(func), guest(guest), host(host), b(func.front().getTerminator()),
        ours(guest.sum, free), theirs(host.sum, free) {
    b.setLoc(guest.sum.getLoc());
  }

  bool match(const Graph &graph) {
    if (free.get(guest.sum).size() >= kMostAxes || !matchIndices(graph) ||
        !isPlain(ours) || !isPlain(theirs) ||
        ours.operandType != theirs.operandType || !multipliesOwnInput() ||
        llvm::any_of(guest.stage, [&](alg::TensorOp tensor) {
          return waitsForSum(tensor) &&
                 llvm::any_of(tensor->getUsers(), llvm::IsaPred<alg::ReadOp>);
        }))
      return false;
    readStoredValues(toHost);
    Mask moved;
    for (Value condition : Mask(guest.sum.getMask()))
      moved.add(substitute(b, free, condition, toHost));
    return moved.equals(Mask(host.sum.getMask())) && matchFactors();
  }

  void apply() {
    report(
        guest.sum, "unordered",
        "it shares a sweep over " + getName(host.getIndex()) +
            " with another sum, and blocks add their parts in no fixed order");
    Value left =
        Mask(host.sum.getMask()).apply(b, theirs.multiply(b, Left), b.real(0));
    Value product = b.make<alg::ContractOp>(
        roundTo(b, left, ours.operandType),
        substitute(b, free, ours.getExactOperand(Right), toHost),
        toHost.at(guest.getIndex()));
    Digits runs(host.getIndex(), alg::kAddedRun);
    Value place = runs.getPosition(b);
    Value isHere = b.makeUnfolded<arith::CmpIOp>(arith::CmpIPredicate::eq,
                                                 runs.index, place);
    Value placed = b.make<alg::ReduceOp>(
        alg::ReduceKind::Sum, b.select(isHere, product, b.real(0)), runs.index);
    placed.getDefiningOp()->setAttr(alg::kPlacingAttr, b.getUnitAttr());

    SmallVector<Value> axes =
        llvm::filter_to_vector(free.get(product), [&](Value x) {
          return x != runs.index && x != column;
        });
    axes.append({runs.group, column, runs.member});
    finish(storeUnordered(b, placed, axes, getStageNumber(host.stage.front())),
           runs);
  }

private:
  /// The products inside the two chains are the same, under other index names.
  bool matchIndices(const Graph &graph) {
    for (Value inner : guest.inner) {
      const Node &node = graph.get(inner);
      Value *twin = llvm::find_if(
          host.inner, [&](Value x) { return graph.get(x).form == node.form; });
      if (twin == host.inner.end())
        return false;
      for (auto [from, to] :
           llvm::zip_equal(node.indices, graph.get(*twin).indices))
        if (toHost.try_emplace(from, to).first->second != to)
          return false;
      toHost[inner] = *twin;
    }
    alg::IndexSet left = free.get(guest.sum), right = free.get(host.sum);
    left.insert(guest.getIndex());
    right.insert(host.getIndex());
    left.remove_if([&](Value x) { return right.remove(toHost.lookup(x)); });
    if (left.size() != 1 || right.size() != 1 || toHost.contains(left[0]) ||
        right[0] == host.getIndex() ||
        getSizeExpr(left[0]) != getSizeExpr(right[0]))
      return false;
    column = toHost[left[0]] = right[0];
    return toHost.lookup(guest.getIndex()) != host.getIndex();
  }

  static bool isPlain(const SumOfProducts &sum) {
    return isa_and_present<Float16Type, BFloat16Type>(sum.operandType) &&
           sum.getExactOperand(Right) && !sum.needsScale(Left) &&
           sum.masks[Outside].empty() &&
           llvm::all_of(sum.factors, [](const Factor &x) {
             return x.varies || getReal(x.value) == 1.F;
           });
  }

  /// Whether the right factor's tensor goes into the left one too. A NaN in it
  /// then shows there wherever it is seen, and can be taken as 0 on the right.
  bool multipliesOwnInput() {
    auto right = ours.getExactOperand(Right).getDefiningOp<alg::ReadOp>();
    return right && llvm::any_of(findInputs(guest.inner), [&](Value input) {
             auto read = input.getDefiningOp<alg::ReadOp>();
             return read && read.getTensor() == right.getTensor() &&
                    llvm::equal(read.getSubscripts().drop_back(),
                                right.getSubscripts().drop_back()) &&
                    llvm::all_of(ValueRange{read.getSubscripts().back(),
                                            right.getSubscripts().back()},
                                 [&](Value last) {
                                   return last.getDefiningOp<alg::IndexOp>() &&
                                          last != guest.getIndex() &&
                                          getSizeExpr(last) ==
                                              getShape(right.getTensor())
                                                  .getValue()
                                                  .back();
                                 });
           });
  }

  bool waitsForSum(alg::TensorOp tensor) {
    return findInputs(tensor.getValue()).contains(guest.sum);
  }

  /// Has `renaming` take from memory what the guest's stage stores.
  void readStoredValues(Renaming &renaming) {
    for (alg::TensorOp tensor : guest.stage)
      if (Value value = tensor.getValue();
          !waitsForSum(tensor) &&
          value.getType() == tensor.getType().getElementType() &&
          llvm::all_of(tensor.getAxes(),
                       [&](Value x) { return renaming.contains(x); }))
        renaming[value] = b.make<alg::ReadOp>(
            value.getType(), tensor,
            llvm::map_to_vector(tensor.getAxes(),
                                [&](Value x) { return renaming.at(x); }));
  }

  /// The host's left factor is the guest's, but for divisors that do not vary
  /// in the guest's sum. Those are multiplied back afterwards.
  bool matchFactors() {
    SmallVector<Factor> rest = llvm::filter_to_vector(
        theirs.factors, [](const Factor &x) { return x.place == Left; });
    for (const Factor &factor : ours.factors) {
      if (factor.place != Left)
        continue;
      Value moved = substitute(b, free, factor.value, toHost);
      Factor *twin = llvm::find_if(rest, [&](const Factor &x) {
        return x.value == moved && x.divides == factor.divides;
      });
      if (twin == rest.end())
        return false;
      rest.erase(twin);
    }
    return llvm::all_of(rest, [&](const Factor &x) {
      divisors.push_back(x.value);
      return x.divides && x.value.getDefiningOp<alg::ReadOp>() &&
             !free.dependsOn(x.value, toHost.at(guest.getIndex()));
    });
  }

  /// Gives the tensors that need the sum a stage after the host's.
  void finish(alg::TensorOp total, const Digits &runs) {
    Renaming fresh, fromHost;
    for (alg::TensorOp tensor : guest.stage)
      for (Value axis : tensor.getAxes())
        if (!fresh.contains(axis))
          fromHost[toHost.lookup(axis)] = fresh[axis] =
              b.clone(*axis.getDefiningOp())->getResult(0);
    readStoredValues(fresh);
    Value position = fromHost.at(runs.index);
    fromHost[runs.group] =
        b.make<arith::FloorDivSIOp>(position, b.integer(alg::kAddedRun));
    fromHost[runs.member] = b.make<arith::SubIOp>(
        position, b.make<arith::MulIOp>(fromHost.at(runs.group),
                                        b.integer(runs.members)));
    Value value =
        b.make<alg::ReadOp>(b.getF32Type(), total,
                            llvm::map_to_vector(total.getAxes(), [&](Value x) {
                              return fromHost.at(x);
                            }));
    for (Value divisor : divisors)
      value = b.mul(value, substitute(b, free, divisor, fromHost));
    fresh[guest.sum] = value;
    int64_t number = getNewStageNumber(func);
    for (alg::TensorOp tensor : guest.stage) {
      if (!waitsForSum(tensor))
        continue;
      tensor->setOperands(
          llvm::map_to_vector(tensor->getOperands(), [&](Value x) {
            return substitute(b, free, x, fresh);
          }));
      tensor->moveBefore(func.front().getTerminator());
      setStageNumber(tensor, number);
    }
  }

  func::FuncOp func;
  Chain guest, host;
  alg::FreeIndices free;
  ScalarBuilder b;
  SumOfProducts ours, theirs;
  Renaming toHost;
  /// The index of the right factor's own, in the host's stage.
  Value column;
  SmallVector<Value> divisors;
};
} // namespace

/// The chains that are computed once for each element of their stage's grid.
static SmallVector<Chain> findChains(func::FuncOp func) {
  alg::FreeIndices free;
  alg::IndexSet whole = findWholeIndices(func, free);
  SmallVector<Chain> chains;
  for (const Stage &stage : getStages(func)) {
    if (stage.front()->hasAttr(alg::kChunksAttr))
      continue;
    for (Value input : findStageInputs(stage)) {
      auto sum = input.getDefiningOp<alg::ReduceOp>();
      if (!sum || whole.contains(sum.getIndices().front()) ||
          !hasRowsAndColumns(sum, free) ||
          !llvm::set_is_subset(getAxes(stage), free.get(sum)))
        continue;
      Chain chain = {stage, sum};
      for (Value term : findInputs(sum.getValue()))
        if (auto inner = term.getDefiningOp<alg::ReduceOp>();
            inner && free.dependsOn(inner, chain.getIndex()) &&
            hasRowsAndColumns(inner, free))
          chain.inner.push_back(term);
      if (!chain.inner.empty())
        chains.push_back(chain);
    }
  }
  return chains;
}

/// The host is the stage with more such products, which keeps more in
/// registers.
void shareSweep(func::FuncOp func) {
  SmallVector<Chain> chains = findChains(func);
  auto countPeers = [&](const Chain &chain) {
    return llvm::count_if(
        chains, [&](const Chain &x) { return x.stage == chain.stage; });
  };
  Graph graph(func);
  for (const Chain &guest : chains)
    for (const Chain &host : chains)
      if (guest.stage != host.stage && countPeers(guest) == 1 &&
          (countPeers(host) > 1 || &guest < &host))
        if (Move move(func, guest, host); move.match(graph))
          return move.apply();
}

} // namespace raddle::fuse
