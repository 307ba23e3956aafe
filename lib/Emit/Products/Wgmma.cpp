//===- Wgmma.cpp - Products by wgmma --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Wgmma.h"

#include "Descriptor.h"
#include "Factors.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace raddle::pipe;
using namespace raddle::tile;
using llvm::formatv;

namespace raddle::emit {

/// The whole product is one piece of PTX, so no instruction that writes its
/// registers can come between the fence and the wgmma.
void Wgmma::emit(IssueOp op) {
  constexpr int64_t registersPerStep = 4;
  SmallVector<Type> results = getRegisterTypes(op.getType());
  Values operands =
      op.getAccumulator() ? registers.flatten(op.getAccumulator()) : Values();
  size_t tied = operands.size(), rhs = results.size() + tied, lhs = rhs + 1;
  operands.push_back(shared.getDescriptorAddress(
      op.getStaging() ? shared.stage(op, proxyFence) : getScalar(op.getRhs())));
  auto sharedLhs = dyn_cast<SharedType>(op.getLhs().getType());
  if (sharedLhs)
    operands.push_back(shared.getDescriptorAddress(getScalar(op.getLhs())));
  else
    llvm::append_range(operands, getLhsRegisters(threads, op));
  // PTX lets nothing else read a factor's registers until the wait.
  if (!sharedLhs && llvm::any_of(op.getLhs().getUsers(), [&](Operation *user) {
        auto other = dyn_cast<IssueOp>(user);
        return (other && other.getRhs() == op.getLhs()) ||
               user->hasTrait<OpTrait::Elementwise>() ||
               isa<MaskOp, PermuteOp, StoreOp>(user);
      }))
    for (Value &word : llvm::drop_begin(operands, tied + 1))
      word = b.ptx("mov.b32 $0, $1;", word, word.getType()).front();

  Descriptor left = {sharedLhs, !op.getLhsTransposed(), op.getFirstRow()};
  Descriptor right = {op.getRhsTile(), op.getRhsTransposed(), 0};
  const ProductAtom &atom = op.getAtom();
  int64_t stepDepth = atom.getDepth();
  std::string text = "{\n\t.reg .b32 low;\n\t.reg .b64 left, right;\n"
                     "\twgmma.fence.sync.aligned;\n";
  for (int64_t step : llvm::seq(op.getDepth() / stepDepth)) {
    text += right.build("right", rhs, step);
    std::string factor = "left", flags = left.isDepthMajor ? ", 0" : ", 1";
    if (sharedLhs) {
      text += left.build("left", lhs, step);
    } else {
      factor = "{" +
               listOperands(lhs + step * registersPerStep, registersPerStep) +
               "}";
      flags.clear();
    }
    flags += right.isDepthMajor ? ", 0" : ", 1";
    text += formatv("\twgmma.mma_async.sync.aligned.m64n{0}k{1}.{2} "
                    "{{{3}}, {4}, right, {5}{6}{7};\n",
                    getShape(op.getType())[1], stepDepth, spellTypes(op),
                    listOperands(0, results.size()), factor,
                    step > 0 || tied > 0 ? 1 : 0,
                    atom.operand == Operand::I8 ? "" : ", 1, 1",
                    atom.readsAcross ? flags : "");
  }
  text += "\twgmma.commit_group.sync.aligned;\n\t}";
  registers[op] = b.ptx(text, operands, results, tied);
}

void Wgmma::emit(RetireOp op) {
  // ptxas lifts a wait above any arithmetic in its basic block, which undoes
  // the overlap.
  if (op.getAfterWork())
    barriers.endBasicBlock(b.i32(1));
  SmallVector<Type> results = getRegisterTypes(op.getResultTypes());
  registers.spread(
      op.getResults(),
      b.ptx(formatv("wgmma.wait_group.sync.aligned {0};", op.getLeaving()),
            registers.flatten(op->getOperands()), results, results.size()));
}

bool Wgmma::select(Operation *op) {
  bool isOwn = true;
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](RetireOp retire) { emit(retire); })
      .Case([&](IssueOp issue) {
        isOwn = issue.getAtom().family->instruction == ProductFamily::Wgmma;
        if (isOwn)
          emit(issue);
      })
      .Default([&](Operation *) { isOwn = false; });
  return isOwn;
}

} // namespace raddle::emit
