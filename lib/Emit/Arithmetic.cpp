//===- Arithmetic.cpp - Element-wise operations ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Arithmetic.h"

#include "Float8.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace raddle::tile;

namespace raddle::emit {

void Arithmetic::emit(arith::ConstantOp op) {
  TypedAttr value = op.getValue();
  if (auto splat = dyn_cast<SplatElementsAttr>(value))
    value = splat.getSplatValue<TypedAttr>();
  if (holdsFloat8(op.getType()))
    value = b.getIntegerAttr(
        b.getI8Type(), cast<FloatAttr>(value).getValue().bitcastToAPInt());
  if (getElementTypeOrSelf(op.getType()).isTF32())
    value =
        b.getF32FloatAttr(cast<FloatAttr>(value).getValue().convertToFloat());
  registers.setElements(op, Values(countElements(op.getType()),
                                   arith::ConstantOp::create(b, value)));
}

void Arithmetic::emit(ScalarOp op) {
  if (op.getType().isInteger(1))
    registers[op] = {
        b.compare(arith::CmpIPredicate::ne,
                  parameters.getScalar(op.getArgument(), b.getI8Type()), 0)};
  else
    registers[op] = {
        parameters.getScalar(op.getArgument(), getHeldType(op.getType()))};
}

/// Whether the polynomial takes this of a row of exponentials. The share is
/// spread evenly, to keep both units busy throughout.
static bool takesPolynomial(Operation *op, int64_t position) {
  auto eighths = op->getAttrOfType<IntegerAttr>(polynomialAttr);
  return eighths && position * eighths.getInt() % 8 < eighths.getInt();
}

void Arithmetic::emitExponentialsInPairs(Operation *op) {
  Values exponents = registers.getElements(op->getOperand(0)), elements;
  for (int64_t place : llvm::seq(std::ssize(exponents) / 2)) {
    ArrayRef<Value> pair = ArrayRef(exponents).slice(2 * place, 2);
    if (takesPolynomial(op, place)) {
      auto both = math::Exp2Op::create(b, b.join(pair));
      both->setAttr(polynomialAttr, op->getAttr(polynomialAttr));
      llvm::append_range(elements, b.split(both, b.getF32Type()));
    } else {
      for (Value exponent : pair)
        elements.push_back(math::Exp2Op::create(b, exponent));
    }
  }
  registers.setElements(op->getResult(0), elements);
}

bool Arithmetic::emitInPairs(Operation *op) {
  Value result = op->getResult(0);
  if (op->hasAttr(polynomialAttr) && registers.isInPairs(result.getType())) {
    emitExponentialsInPairs(op);
    return true;
  }
  // The form of a divisor decides how it is inverted.
  if (!isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, math::FmaOp>(op) ||
      !registers.isInPairs(result.getType()) ||
      (isa<arith::AddFOp>(op) &&
       llvm::any_of(op->getUsers(), llvm::IsaPred<arith::DivFOp>)))
    return false;
  SmallVector<Values> operands =
      llvm::map_to_vector(op->getOperands(), [&](Value operand) {
        return registers.joinPairs(registers.getElements(operand));
      });
  Values elements;
  for (auto [place, first] : llvm::enumerate(operands.front())) {
    Operation *copy = b.clone(*op);
    copy->setOperands(llvm::map_to_vector(
        operands, [&](const Values &pairs) { return pairs[place]; }));
    copy->getResult(0).setType(first.getType());
    llvm::append_range(elements, b.split(copy->getResult(0), b.getF32Type()));
  }
  registers.setElements(result, elements);
  return true;
}

Value Arithmetic::convertTf32(Value value, Type to) {
  if (!to.isTF32())
    return to.isF32() ? value : arith::TruncFOp::create(b, to, value);
  return value.getType().isF32()
             ? threads.roundToTf32(value)
             : arith::ExtFOp::create(b, b.getF32Type(), value);
}

void Arithmetic::emitElementwise(Operation *op) {
  if (emitInPairs(op))
    return;
  Value result = op->getResult(0);
  SmallVector<Values> operands =
      llvm::map_to_vector(op->getOperands(), [&](Value operand) {
        return registers.getElementsAs(operand, result.getType());
      });
  bool convertsFloat8 = isa<arith::ExtFOp, arith::TruncFOp>(op) &&
                        (holdsFloat8(result.getType()) ||
                         holdsFloat8(op->getOperand(0).getType()));

  bool convertsTf32 = isa<arith::ExtFOp, arith::TruncFOp>(op) &&
                      (getElementTypeOrSelf(result).isTF32() ||
                       getElementTypeOrSelf(op->getOperand(0)).isTF32());
  auto compute = [&](ValueRange own) -> Value {
    if (isa<MaskOp>(op))
      return arith::SelectOp::create(b, own[0], own[1], own[2]);
    if (convertsTf32 && !convertsFloat8)
      return convertTf32(own[0], getElementTypeOrSelf(result));
    if (convertsFloat8)
      return convertFloat8(threads, own[0],
                           getElementTypeOrSelf(op->getOperand(0)),
                           getElementTypeOrSelf(result));
    Operation *copy = b.clone(*op);
    copy->setOperands(own);
    copy->getResult(0).setType(getHeldType(result.getType()));
    return copy->getResult(0);
  };
  Values elements;
  for (int64_t position : llvm::seq(countElements(result.getType()))) {
    elements.push_back(compute(llvm::map_to_vector(
        operands, [&](const Values &operand) { return operand[position]; })));
    if (op->hasAttr(polynomialAttr) && !takesPolynomial(op, position))
      elements.back().getDefiningOp()->removeAttr(polynomialAttr);
  }
  registers.setElements(result, elements);
}

void Arithmetic::emit(IotaOp op) {
  const RegisterLayout &layout = getLayout(op.getType());
  Value first = b.widen(threads.getThreadOffset(layout, op.getDim()));
  Values elements;
  for (int64_t reg : llvm::seq(layout.getNumRegisters()))
    elements.push_back(
        b.add(first, locate(layout.registers, reg)[op.getDim()]));
  registers.setElements(op, elements);
}

void Arithmetic::emit(ColumnsOp op) {
  const RegisterLayout &layout = getLayout(op.getType());
  // With the thread's offset moved to the bound, the columns are constants.
  Value own = threads.getThreadOffset(layout, 1);
  Values elements;
  Values ends = registers.getElementsAs(op.getEnd(), op.getType());
  Values begins = op.getBegin()
                      ? registers.getElementsAs(op.getBegin(), op.getType())
                      : Values();
  for (int64_t reg : llvm::seq(layout.getNumRegisters())) {
    int64_t column = locate(layout.registers, reg)[1];
    Value first = own;
    if (std::optional<int64_t> period = op.getPeriod())
      first = b.rem(b.add(own, std::exchange(column, 0) % *period), *period);
    Value inside =
        b.compare(arith::CmpIPredicate::sgt, b.sub(ends[reg], first), column);
    if (!begins.empty())
      inside = b.both(inside, b.compare(arith::CmpIPredicate::sle,
                                        b.sub(begins[reg], first), column));
    elements.push_back(inside);
  }
  registers.setElements(op, elements);
}

void Arithmetic::emit(PatternOp op) {
  Type word = b.getIntegerType(target.lanes);
  Value bit = b.apply<arith::ShLIOp>(
      b.constant(word, 1),
      word == lane.getType() ? lane : arith::ExtUIOp::create(b, word, lane));
  std::map<SmallVector<uint64_t>, Value> known;
  Values elements;
  for (int64_t reg : llvm::seq(countElements(op.getType()))) {
    SmallVector<uint64_t> warps = op.findLanes(reg);
    Value &flag = known[warps];
    if (std::optional<bool> constant = op.getConstant(reg))
      flag = b.constant(b.getI1Type(), *constant ? 1 : 0);
    if (!flag) {
      Value lanes = b.constant(word, 0);
      for (auto [number, own] : llvm::enumerate(warps))
        lanes = b.select(
            b.equal(b.rem(warp, std::ssize(warps)), number),
            b.constant(word, llvm::SignExtend64(own, target.lanes)), lanes);
      flag = b.compare(arith::CmpIPredicate::ne, b.both(lanes, bit), 0);
    }
    elements.push_back(flag);
  }
  registers.setElements(op, elements);
}

void Arithmetic::emit(PermuteOp op) {
  Values elements;
  for (Value source : op.getSources())
    elements.append(registers.getElements(source));
  Value zero =
      arith::ConstantOp::create(b, b.getZeroAttr(getHeldType(op.getType())));
  registers.setElements(op,
                        llvm::map_to_vector(op.getFrom(), [&](int64_t source) {
                          return source < 0 ? zero : elements[source];
                        }));
}

void Arithmetic::emit(SpreadOp op) {
  const RegisterLayout &layout = getLayout(op.getType());
  unsigned dim = getShape(op.getType())[0] > 1 ? 0 : 1;
  Values sources = registers.getElements(op.getSource()), elements;
  Value own = threads.getThreadOffset(layout, dim);
  for (int64_t reg : llvm::seq(layout.getNumRegisters())) {
    int64_t offset = locate(layout.registers, reg)[dim];
    Value position = b.add(own, offset), word;
    for (auto [run, source] : llvm::enumerate(sources)) {
      if (!op.mayTake(reg, static_cast<int64_t>(run)))
        continue;
      Value taken = threads.readAnyLane(b.bitcast(source, b.getI32Type()),
                                        b.rem(position, target.lanes));
      word = word ? b.select(b.equal(b.div(position, target.lanes), run), taken,
                             word)
                  : taken;
    }
    elements.push_back(b.bitcast(word, sources.front().getType()));
  }
  registers.setElements(op, elements);
}

bool Arithmetic::select(Operation *op) {
  bool isOwn = true;
  llvm::TypeSwitch<Operation *>(op)
      .Case<arith::ConstantOp, ScalarOp, IotaOp, ColumnsOp, PatternOp,
            PermuteOp, SpreadOp>([&](auto concrete) { emit(concrete); })
      .Case([&](ParameterOp parameter) {
        registers[parameter] = {parameters.getHostValue(parameter.getExpr())};
      })
      .Case([&](WarpOp number) {
        registers[number] = {b.rem(warp, warpgroupWarps)};
      })
      .Case([&](BroadcastOp broadcast) {
        registers.setElements(broadcast,
                              registers.getElementsAs(broadcast.getSource(),
                                                      broadcast.getType()));
      })
      .Default([&](Operation *) {
        isOwn = isa<MaskOp>(op) || op->hasTrait<OpTrait::Elementwise>();
        // The threads may have a shorter way.
        if (isOwn && !threads.select(op))
          emitElementwise(op);
      });
  return isOwn;
}

} // namespace raddle::emit
