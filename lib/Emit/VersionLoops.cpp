//===- VersionLoops.cpp - A copy without masks for whole blocks -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Pipe/PipeOps.h"
#include "raddle/Emit/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace raddle::tile;

namespace raddle {

#define GEN_PASS_DEF_VERSIONLOOPSPASS
#include "raddle/Emit/Passes.h.inc"

/// Computes a scalar of `body` at `b`, or returns null if that takes more than
/// arithmetic.
static Value recompute(OpBuilder &b, Value value, Block *body) {
  Operation *op = value.getDefiningOp();
  if (!op || op->getBlock() != body)
    return value;
  if (!isa<ParameterOp>(op) && !isa<arith::ArithDialect>(op->getDialect()))
    return nullptr;
  IRMapping mapping;
  for (Value operand : op->getOperands()) {
    Value own = recompute(b, operand, body);
    if (!own)
      return nullptr;
    mapping.map(operand, own);
  }
  return b.clone(*op, mapping)
      ->getResult(cast<OpResult>(value).getResultNumber());
}

static void version(scf::ForOp loop) {
  Block *body = loop.getBody();
  SmallVector<Operation *> ops(llvm::make_pointer_range(*body));
  auto b = ImplicitLocOpBuilder::atBlockEnd(loop.getLoc(), body);
  SmallVector<ColumnsOp> masks;
  Value isWhole = arith::ConstantIntOp::create(b, 1, 1);
  for (Operation *op : ops)
    if (auto mask = dyn_cast<ColumnsOp>(op); mask && mask.isPrefix())
      if (Value end = recompute(b, mask.getEnd(), body)) {
        masks.push_back(mask);
        Value extent =
            arith::ConstantIntOp::create(b, getShape(mask.getType())[1], 32);
        isWhole = b.createOrFold<arith::AndIOp>(
            arith::CmpIOp::create(b, arith::CmpIPredicate::sge, end, extent),
            isWhole);
      }
  auto copy = [&](OpBuilder &inner, bool dropsMasks) {
    IRMapping mapping;
    for (Operation *op : ops)
      if (dropsMasks && llvm::is_contained(masks, op))
        mapping.map(
            op->getResult(0),
            BroadcastOp::create(
                inner, op->getLoc(), op->getResult(0).getType(),
                arith::ConstantIntOp::create(inner, op->getLoc(), 1, 1)));
      else
        inner.clone(*op, mapping);
  };
  if (masks.empty()) {
    while (&body->back() != ops.back())
      body->back().erase();
    return;
  }
  auto branch = scf::IfOp::create(
      b, isWhole, [&](OpBuilder &inner, Location) { copy(inner, true); },
      [&](OpBuilder &inner, Location) { copy(inner, false); });
  scf::YieldOp::create(b, branch.getResults());
  for (Operation *op : llvm::reverse(ops))
    op->erase();
}

/// Whether `loop` is an innermost one, outside any redo.
static bool isWorthVersioning(scf::ForOp loop) {
  return !loop->getParentOfType<IfAnyOp>() &&
         llvm::none_of(*loop.getBody(), llvm::IsaPred<scf::ForOp, IfAnyOp>);
}

namespace {
struct VersionLoopsPass : impl::VersionLoopsPassBase<VersionLoopsPass> {
  void runOnOperation() override {
    KernelOp kernel = getOperation();
    if (kernel.getFallback() || kernel.hasProducts() ||
        !kernel.collect<pipe::IssueOp>().empty())
      return;
    for (scf::ForOp loop : kernel.collect<scf::ForOp>())
      if (isWorthVersioning(loop))
        version(loop);
  }
};
} // namespace

} // namespace raddle
