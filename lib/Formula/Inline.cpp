//===- Inline.cpp - Checks a formula, and writes its tensors out ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Inline.h"

#include "Stages.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "raddle/Limits.h"

using namespace mlir;

namespace raddle::fuse {

static LogicalResult checkOp(Operation *op, alg::FreeIndices &free) {
  if (isa<func::ReturnOp>(op)) {
    for (Value result : op->getOperands())
      if (!isa_and_present<alg::TensorOp, alg::UpdateOp, alg::ScanOp,
                           func::CallOp>(result.getDefiningOp()))
        return op->emitError(
            "every result must be made by alg.tensor or alg.update");
    return success();
  }
  if (isa<alg::StateOp, alg::ScanOp>(op) || callsSteps(op))
    return success();
  if (!isa_and_present<alg::AlgDialect, arith::ArithDialect, math::MathDialect>(
          op->getDialect()) ||
      op->getNumResults() != 1)
    return op->emitError() << "'" << op->getName()
                           << "' is not supported in a formula, which may hold "
                              "alg, arith and math operations on scalars";
  if (isa<alg::TensorOp, alg::UpdateOp, alg::EmptyOp>(op)) {
    alg::IndexSet unlisted = free.get(op->getResult(0));
    if (unlisted.empty())
      return success();
    return op->emitError("the value depends on index '")
           << unlisted.front().getDefiningOp<alg::IndexOp>().getName()
           << "', which is not among the "
           << (isa<alg::TensorOp>(op) ? "axes" : "update's indices");
  }
  Type type = op->getResult(0).getType();
  bool converts = isa<alg::ReadOp, arith::TruncFOp, arith::ConstantOp>(op) &&
                  type.isIntOrFloat() && type.getIntOrFloatBitWidth() < 32;
  // The bits of an f32 pass through an i32.
  converts |= isa<arith::BitcastOp, arith::TruncIOp>(op) && type.isInteger(32);
  if (!converts && !type.isF32() && !type.isF64() && !type.isInteger(64) &&
      !type.isInteger(1))
    return op->emitError("a formula computes in f32, f64, i64 and i1, not in ")
           << type;
  return success();
}

LogicalResult checkFormula(func::FuncOp func) {
  alg::FreeIndices free;
  for (Operation &op : func.front())
    if (failed(checkOp(&op, free)))
      return failure();
  return success();
}

DenseSet<Value> findGatheredTensors(func::FuncOp func) {
  DenseSet<Value> gathered;
  for (auto read : func.getOps<alg::ReadOp>())
    for (Value subscript : read.getSubscripts())
      if (!subscript.getDefiningOp<alg::IndexOp>())
        gathered.insert(read.getTensor());
  return gathered;
}

LogicalResult inlineReads(func::FuncOp func, Predicate isChosen) {
  // A tensor that is read twice in each of many steps doubles at every one.
  constexpr size_t mostMade = 10 * limits::formula.operations;
  size_t made = 0;
  alg::FreeIndices free;
  SpareIndices spares;
  for (alg::ReadOp read : collect<alg::ReadOp>(func)) {
    if (!read.getTensor().getDefiningOp<alg::TensorOp>() ||
        !isChosen(read.getTensor()))
      continue;
    Block::iterator previous = std::prev(read->getIterator());
    read.replaceAllUsesWith(inlineRead(read, free, &spares));
    made += std::distance(std::next(previous), read->getIterator());
    if (made > mostMade)
      return read.emitError("writing out each tensor where it is read is past "
                            "the limit of ")
             << mostMade << " operations; split the operator";
  }
  return success();
}

} // namespace raddle::fuse
