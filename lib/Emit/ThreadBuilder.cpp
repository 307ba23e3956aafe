//===- ThreadBuilder.cpp - Builds one thread's scalar code ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ThreadBuilder.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace raddle::emit {

Value ThreadBuilder::makeVariable(Type type, unsigned privateSpace) {
  Value variable = LLVM::AllocaOp::create(
      *this, getType<LLVM::LLVMPointerType>(privateSpace), type, i32(1));
  LLVM::StoreOp::create(*this, LLVM::ZeroOp::create(*this, type), variable);
  return variable;
}

Value ThreadBuilder::constant(Type integer, int64_t value) {
  return arith::ConstantIntOp::create(*this, integer, value);
}

Value ThreadBuilder::widen(Value nonNegative) {
  return createOrFold<arith::ExtUIOp>(getI64Type(), nonNegative);
}

Value ThreadBuilder::bitcast(Value value, Type type) {
  return createOrFold<LLVM::BitcastOp>(type, value);
}

void ThreadBuilder::when(Value condition, function_ref<void()> then,
                         function_ref<void()> otherwise) {
  auto branch = scf::IfOp::create(*this, condition, bool(otherwise));
  InsertionGuard guard(*this);
  setInsertionPointToStart(branch.thenBlock());
  then();
  if (!otherwise)
    return;
  setInsertionPointToStart(branch.elseBlock());
  otherwise();
}

Values ThreadBuilder::update(Value condition, ValueRange values,
                             function_ref<Values()> change) {
  auto branch = scf::IfOp::create(*this, values.getTypes(), condition,
                                  /*addThenBlock=*/true, /*addElseBlock=*/true);
  InsertionGuard guard(*this);
  setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(*this, change());
  setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(*this, values);
  return branch.getResults();
}

void ThreadBuilder::loop(Value begin, int64_t end, int64_t step,
                         function_ref<void(Value)> body) {
  Value last = i32(end), stride = i32(step);
  auto op = scf::ForOp::create(*this, begin, last, stride);
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.getBody());
  body(op.getInductionVar());
}

Value ThreadBuilder::call(const Twine &intrinsic, ValueRange operands,
                          Type result) {
  StringAttr name = getStringAttr("llvm." + intrinsic);
  if (result)
    return LLVM::CallIntrinsicOp::create(*this, result, name, operands)
        .getResult(0);
  LLVM::CallIntrinsicOp::create(*this, name, operands);
  return nullptr;
}

Value ThreadBuilder::join(ValueRange elements) {
  if (elements.size() == 1)
    return elements.front();
  Value all = LLVM::PoisonOp::create(
      *this, VectorType::get(std::ssize(elements), elements.front().getType()));
  for (int64_t position : llvm::seq(std::ssize(elements)))
    all = LLVM::InsertElementOp::create(*this, all, elements[position],
                                        i32(position));
  return all;
}

static int64_t countBits(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.getNumElements() * vector.getElementTypeBitWidth()
                : type.getIntOrFloatBitWidth();
}

/// Not through a vector, of which LLVM leaves an unused half undefined.
Value ThreadBuilder::joinWords(ArrayRef<Value> words, Type type) {
  if (words.size() == 1)
    return bitcast(words.front(), type);
  auto extend = [&](Value word) -> Value {
    return arith::ExtUIOp::create(*this, getI64Type(), word);
  };
  Value high =
      apply<arith::ShLIOp>(extend(words[1]), constant(getI64Type(), 32));
  return bitcast(apply<arith::OrIOp>(extend(words[0]), high), type);
}

Values ThreadBuilder::split(Value whole, Type element) {
  int64_t count = countBits(whole.getType()) / countBits(element);
  if (count == 1)
    return {bitcast(whole, element)};
  whole = bitcast(whole, VectorType::get(count, element));
  Values elements;
  for (int64_t position : llvm::seq(count))
    elements.push_back(
        LLVM::ExtractElementOp::create(*this, whole, i32(position)));
  return elements;
}

Values ThreadBuilder::toWords(ArrayRef<Value> elements) {
  Values words;
  size_t each = llvm::divideCeil(32, countBits(elements.front().getType()));
  for (; !elements.empty(); elements = elements.drop_front(each))
    llvm::append_range(words,
                       split(join(elements.take_front(each)), getI32Type()));
  return words;
}

Values ThreadBuilder::fromWords(ValueRange words, Type element) {
  Values elements;
  for (Value word : words)
    llvm::append_range(elements, split(word, element));
  return elements;
}

} // namespace raddle::emit
