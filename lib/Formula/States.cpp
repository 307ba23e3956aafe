//===- States.cpp - The states of scans -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Formula/States.h"

using namespace mlir;

namespace raddle::fuse {

alg::ScanOp findScan(alg::StateOp state) {
  for (Operation *user : state->getUsers())
    if (auto scan = dyn_cast<alg::ScanOp>(user))
      return scan;
  return nullptr;
}

DenseSet<Value> findDependents(func::FuncOp func, ValueRange roots) {
  DenseSet<Value> found(llvm::from_range, roots);
  for (Operation &op : func.front()) {
    // A scan binds its states.
    auto scan = dyn_cast<alg::ScanOp>(op);
    if (scan && llvm::is_contained(roots, scan.getStates().front()))
      continue;
    if (llvm::any_of(op.getOperands(),
                     [&](Value operand) { return found.contains(operand); }))
      found.insert_range(op.getResults());
  }
  return found;
}

Value findWhere(alg::ScanOp scan, size_t state) {
  auto select = scan.getNext(state).getValue().getDefiningOp<arith::SelectOp>();
  auto old =
      select ? select.getFalseValue().getDefiningOp<alg::ReadOp>() : nullptr;
  return old && old.getTensor() == scan.getStates()[state] &&
                 llvm::equal(old.getSubscripts(), scan.getNext(state).getAxes())
             ? select.getCondition()
             : nullptr;
}

} // namespace raddle::fuse
