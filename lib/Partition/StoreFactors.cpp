//===- StoreFactors.cpp - Tensors for the factors of products -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Formula/Stages.h"
#include "Formula/SumOfProducts.h"
#include "PlainProgram.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetOperations.h"

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

static bool variesIn(alg::ReduceOp sum, alg::FreeIndices &free, Value value) {
  return llvm::any_of(sum.getIndices(), [&](Value index) {
    return free.dependsOn(value, index);
  });
}

/// The written product, under any scales, whose two operands each have an index
/// that the other lacks; or null.
static arith::MulFOp findMeeting(alg::ReduceOp sum, alg::FreeIndices &free) {
  auto varies = [&](Value value) { return variesIn(sum, free, value); };
  auto product = sum.getValue().getDefiningOp<arith::MulFOp>();
  while (product && !llvm::all_of(product.getOperands(), varies))
    product = product.getOperand(varies(product.getLhs()) ? 0 : 1)
                  .getDefiningOp<arith::MulFOp>();
  if (!product)
    return {};
  alg::IndexSet left = free.get(product.getLhs()),
                right = free.get(product.getRhs());
  return llvm::set_is_subset(left, right) || llvm::set_is_subset(right, left)
             ? nullptr
             : product;
}

/// The one factor of `written` that is not the same for every term; or null.
static OpOperand *skipScales(alg::ReduceOp sum, alg::FreeIndices &free,
                             OpOperand &written) {
  Operation *op = written.get().getDefiningOp();
  if (!isa_and_present<arith::MulFOp, arith::DivFOp, arith::NegFOp>(op))
    return &written;
  if (isa<arith::NegFOp>(op) || !variesIn(sum, free, op->getOperand(1)))
    return skipScales(sum, free, op->getOpOperand(0));
  if (isa<arith::MulFOp>(op) && !variesIn(sum, free, op->getOperand(0)))
    return skipScales(sum, free, op->getOpOperand(1));
  return nullptr;
}

template <typename... Ops>
static bool isMadeBy(OpOperand *use) {
  return use && isa_and_present<Ops...>(use->get().getDefiningOp());
}

/// What of `written` may be stored as `type`, or null. Its scales would cost an
/// exact operand its digits, and could take any out of a short range.
static OpOperand *findRounded(alg::ReduceOp sum, alg::FreeIndices &free,
                              Type type, OpOperand &written) {
  if (sum.getOperandType() && !sum.getInferred())
    return &written;
  OpOperand *bare = skipScales(sum, free, written);
  return hasShortRange(type) || isMadeBy<arith::ExtFOp, arith::SIToFPOp>(bare)
             ? bare
             : &written;
}

namespace {
class FactorStorer {
public:
  void visit(alg::ReduceOp sum) {
    alg::FreeIndices free;
    if (!isSumOfFloats(sum))
      return;
    SumOfProducts product(sum, free);
    arith::MulFOp meeting = findMeeting(sum, free);
    if (!meeting ||
        !isa_and_present<Float16Type, BFloat16Type>(product.operandType) ||
        product.needsScale(Left) || product.needsScale(Right))
      return;
    auto factors =
        llvm::map_to_vector(meeting->getOpOperands(), [&](OpOperand &written) {
          return findRounded(sum, free, product.operandType, written);
        });
    // Two bytes are multiplied as integers, exactly.
    if (llvm::all_of(factors, isMadeBy<arith::SIToFPOp>))
      return;
    for (OpOperand *factor : factors)
      if (factor)
        store(*factor, product.operandType,
              free.get(factor->get()).getArrayRef());
  }

  /// A tensor that is only ever rounded needs no copy in f32.
  void roundTensors() {
    for (auto &[key, factors] : rounded) {
      auto [tensor, type] = key;
      DenseSet<OpOperand *> own(llvm::from_range, factors);
      bool isOnlyRounded =
          !isResult(tensor) &&
          llvm::all_of(tensor->getUsers(), [&](Operation *read) {
            return llvm::all_of(read->getUses(), [&](OpOperand &use) {
              return own.contains(&use);
            });
          });
      if (isOnlyRounded) {
        tensor->setAttr(alg::kStorageAttr, TypeAttr::get(type));
        continue;
      }
      ScalarBuilder b(tensor->getNextNode());
      b.setLoc(tensor.getLoc());
      alg::TensorOp copy = addCopy(b, tensor, tensor.getAxes());
      copy->setAttr(alg::kStorageAttr, TypeAttr::get(type));
      for (OpOperand *factor : factors) {
        Operation *read =
            OpBuilder(factor->getOwner()).clone(*factor->get().getDefiningOp());
        read->setOperand(0, copy);
        factor->set(read->getResult(0));
      }
    }
  }

private:
  void store(OpOperand &factor, Type type, ArrayRef<Value> indices) {
    // Where the user has rounded it, that is what is stored.
    OpOperand *use = &factor;
    if (auto widen = factor.get().getDefiningOp<arith::ExtFOp>())
      use = &widen.getInMutable();
    Value value = use->get();
    // An argument of f32 is rounded as a computed factor is.
    if (auto read = value.getDefiningOp<alg::ReadOp>();
        read && (read.getTensor().getDefiningOp() || !value.getType().isF32() ||
                 !llvm::all_of(read.getSubscripts(), [](Value x) {
                   return x.getDefiningOp<alg::IndexOp>();
                 }))) {
      if (auto tensor = read.getTensor().getDefiningOp<alg::TensorOp>();
          tensor && value.getType().isF32() &&
          tensor->getAttr(alg::kStorageAttr) != TypeAttr::get(type))
        rounded[{tensor, type}].push_back(use);
      return;
    }
    if (hasMaskedFactor(value) || !canStore(indices))
      return;
    ScalarBuilder b(use->getOwner());
    b.setLoc(value.getLoc());
    alg::TensorOp tensor =
        addTensor(b, value, llvm::to_vector(indices), /*areOrdered=*/false);
    if (value.getType().isF32())
      tensor->setAttr(alg::kStorageAttr, TypeAttr::get(type));
    use->set(alg::ReadOp::create(b, value.getType(), tensor, tensor.getAxes()));
  }

  /// The factors that are reads of a tensor of f32, and are rounded to a type.
  llvm::MapVector<std::pair<alg::TensorOp, Type>, SmallVector<OpOperand *>>
      rounded;
};
} // namespace

void fuse::storeFactors(func::FuncOp plain) {
  FactorStorer storer;
  for (alg::ReduceOp sum : collect<alg::ReduceOp>(plain))
    storer.visit(sum);
  storer.roundTensors();
}
