//===- Scans.cpp - The gradient of a scan ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The cotangent of the states is a scan the other way, whose step is the
// gradient of theirs. With that known at each position, the step is a formula
// like any other.
//
//===----------------------------------------------------------------------===//

#include "Formula/ProgramBuilder.h"
#include "Formula/States.h"
#include "ReversePass.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::gradient;

namespace {
/// A copy of a step that reads its scan's results in place of the states.
struct Replay {
  Replay(OpBuilder &b, alg::ScanOp scan,
         const DenseSet<Value> &activeOriginals) {
    auto func = scan->getParentOfType<func::FuncOp>();
    DenseSet<Value> stateful = fuse::findDependents(func, scan.getStates());
    copies.map(scan.getStates(), scan.getBefore());
    for (Operation &op :
         llvm::make_range(func.front().begin(), scan->getIterator()))
      if (!isa<alg::StateOp>(op) && stateful.contains(op.getResult(0)))
        ops.push_back(b.clone(op, copies));
    for (Value value : stateful)
      if (activeOriginals.contains(value))
        active.insert(copies.lookup(value));
  }

  IRMapping copies;
  SmallVector<Operation *> ops;
  DenseSet<Value> active;
};
} // namespace

LogicalResult ReversePass::visitScan(alg::ScanOp scan) {
  auto chosen =
      llvm::filter_to_vector(llvm::seq(scan.getStates().size()), [&](size_t n) {
        return active.contains(scan.getStates()[n]);
      });
  if (chosen.empty())
    return success();
  fuse::ProgramBuilder b(&*adjoints.b.getInsertionPoint());
  b.setLoc(scan.getLoc());
  auto total = [&](ArrayRef<Term> all) {
    return all.empty() ? b.real(0) : adjoints.buildMasked(adjoints.add(all));
  };
  Replay replay(b, scan, active);
  auto getNext = [&](size_t n) {
    return replay.copies.lookupOrDefault(scan.getNexts()[n])
        .getDefiningOp<alg::TensorOp>();
  };
  // What reaches a next value, if `later` holds the cotangent from later steps.
  auto reach = [&](size_t n, Value later) {
    SmallVector<Term, 1> all = {{b.read(later, getNext(n).getAxes())}};
    llvm::append_range(all, terms.lookup(scan.getAfter()[n]));
    return all;
  };
  // Steps that `where` removes stay removed, so that they can be skipped.
  Value where = fuse::findWhere(scan, chosen.front());
  for (size_t n : chosen)
    if (fuse::findWhere(scan, n) != where ||
        (where && replay.copies.contains(where)))
      where = nullptr;

  SmallVector<Value> states, inits, nexts;
  ReversePass step(adjoints, replay.active);
  for (size_t n : chosen) {
    auto state = scan.getStates()[n].getDefiningOp<alg::StateOp>();
    states.push_back(b.clone(*state)->getResult(0));
    Value value = getNext(n).getValue();
    if (where)
      value = value.getDefiningOp<arith::SelectOp>().getTrueValue();
    if (replay.active.contains(value))
      step.pass(adjoints.add(reach(n, states.back())),
                {llvm::from_range, getNext(n).getAxes()}, value);
  }
  if (failed(step.run(replay.ops)))
    return failure();
  adjoints.b.setLoc(scan.getLoc());
  for (auto [n, state] : llvm::zip_equal(chosen, states)) {
    ValueRange axes = getNext(n).getAxes();
    SmallVector<Term, 1> taken = step.terms.lookup(scan.getBefore()[n]),
                         skipped = reach(n, state);
    for (SmallVector<Term, 1> *all : {&taken, &skipped})
      llvm::append_range(*all, terms.lookup(scan.getBefore()[n]));
    Value next = total(taken);
    if (where) {
      llvm::erase_if(
          skipped, [&](const Term &x) { return x.mask.includes(Mask(where)); });
      next = b.select(where, next, total(skipped));
    }
    nexts.push_back(b.tensor(next, axes, b.getF32Type()));
    inits.push_back(b.tensor(total(terms.lookup(scan.getFinal()[n])),
                             axes.drop_front(), b.getF32Type()));
  }
  auto back = alg::ScanOp::create(b, states, inits, nexts, !scan.getReverse());

  active.insert_range(replay.active);
  for (auto [n, before, last] :
       llvm::zip_equal(chosen, back.getBefore(), back.getFinal())) {
    if (active.contains(scan.getNexts()[n])) {
      SmallVector<Term, 1> all = reach(n, before);
      terms[getNext(n)].append(all);
    }
    ValueRange axes = getNext(n).getAxes().drop_front();
    if (Value init = scan.getInits()[n]; active.contains(init))
      visitRead(b.read(init, axes).getDefiningOp<alg::ReadOp>(),
                {b.read(last, axes)});
  }
  return run(replay.ops);
}
