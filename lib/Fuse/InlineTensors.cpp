//===- InlineTensors.cpp - Leave one flat formula -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Rejects a function that is not a formula, and replaces each read of an
// `alg.tensor` by the tensor's value at those subscripts. Afterwards only
// arguments are read, and every index is defined at the top. Numerics do not
// change.
//
//===----------------------------------------------------------------------===//

#include "Mask.h"
#include "raddle/Fuse/Passes.h"

using namespace mlir;

namespace raddle::fuse {
#define GEN_PASS_DEF_INLINETENSORS
#include "raddle/Fuse/Passes.h.inc"

static LogicalResult checkOp(Operation *op, alg::FreeIndices &free) {
  if (isa<func::ReturnOp>(op)) {
    for (Value result : op->getOperands())
      if (!result.getDefiningOp<alg::TensorOp>())
        return op->emitError("every result must be made by alg.tensor");
    return success();
  }
  if (!isa_and_present<alg::AlgDialect, arith::ArithDialect, math::MathDialect>(
          op->getDialect()) ||
      op->getNumResults() != 1)
    return op->emitError() << "'" << op->getName()
                           << "' is not supported in a formula, which may hold "
                              "alg, arith and math operations on scalars";
  if (isa<alg::TensorOp>(op)) {
    alg::IndexSet unlisted = free.get(op->getResult(0));
    if (unlisted.empty())
      return success();
    return op->emitError("the value depends on index '")
           << unlisted.front().getDefiningOp<alg::IndexOp>().getName()
           << "', which is not among the axes";
  }
  Type type = op->getResult(0).getType();
  bool converts = isa<alg::ReadOp, arith::TruncFOp, arith::ConstantOp>(op) &&
                  type.isIntOrFloat() && type.getIntOrFloatBitWidth() < 32;
  if (!converts && !type.isF32() && !type.isInteger(64) && !type.isInteger(1))
    return op->emitError("a formula computes in f32, i64 and i1, not in ")
           << type;
  return success();
}

/// What is left of `value` once it is stored as `element` and read back.
static Value store(ScalarBuilder &b, Value value, Type element) {
  if (value.getType() == element)
    return value;
  Value spare = b.integer(64 - element.getIntOrFloatBitWidth());
  value = b.make<arith::ShLIOp>(value, spare);
  if (element.isUnsignedInteger())
    return b.make<arith::ShRUIOp>(value, spare);
  return b.make<arith::ShRSIOp>(value, spare);
}

static Value inlineRead(alg::ReadOp read, alg::TensorOp tensor,
                        alg::FreeIndices &free) {
  ScalarBuilder b(read);
  llvm::SmallDenseMap<Value, Value> subscripts;
  Mask inRange;
  for (auto [axis, subscript] :
       llvm::zip(tensor.getAxes(), read.getSubscripts())) {
    if (axis != subscript)
      subscripts[axis] = subscript;
    auto index = subscript.getDefiningOp<alg::IndexOp>();
    if (index &&
        index.getSize() == axis.getDefiningOp<alg::IndexOp>().getSize())
      continue;
    if (!index)
      inRange.add(b.less(b.integer(-1), subscript));
    inRange.add(b.less(subscript, getSize(b, axis)));
  }

  Value value = store(b, substitute(b, free, tensor.getValue(), subscripts),
                      tensor.getType().getElementType());
  Type type = value.getType();
  if (inRange.empty() || type.isF32() || !isa<FloatType>(type))
    return inRange.apply(b, value, b.zero(type));
  value = b.make<arith::ExtFOp>(b.getF32Type(), value);
  return b.make<arith::TruncFOp>(type, inRange.apply(b, value, b.real(0)));
}

namespace {
struct InlineTensors : impl::InlineTensorsBase<InlineTensors> {
  void runOnOperation() override {
    func::FuncOp func = getOperation();
    if (!needsFusion(func))
      return;
    Block &body = func.front();
    {
      alg::FreeIndices free;
      for (Operation &op : body)
        if (failed(checkOp(&op, free)))
          return signalPassFailure();
    }
    cleanUp(func);

    alg::FreeIndices free;
    for (alg::ReadOp read : collect<alg::ReadOp>(func))
      if (auto tensor = read.getTensor().getDefiningOp<alg::TensorOp>())
        read.replaceAllUsesWith(inlineRead(read, tensor, free));
    for (alg::IndexOp index : llvm::reverse(collect<alg::IndexOp>(func)))
      index->moveBefore(&body, body.begin());
    cleanUp(func);
  }
};
} // namespace
} // namespace raddle::fuse
