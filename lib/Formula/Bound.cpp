//===- Bound.cpp - The least time that a formula takes --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Bound.h"

#include "ByteProduct.h"
#include "Forms.h"
#include "KeptShare.h"
#include "Stages.h"
#include "SumOfProducts.h"
#include "raddle/Package/Attributes.h"
#include "raddle/Target/Types.h"
#include "llvm/ADT/SetOperations.h"

using namespace mlir;

namespace raddle::fuse {

/// For each value, the conditions that hold wherever a result needs it.
static DenseMap<Value, Mask> findNeeds(func::FuncOp func) {
  DenseMap<Value, Mask> needs;
  for (Operation &op : llvm::reverse(func.front())) {
    Mask own = op.getNumResults() == 0 || isa<alg::TensorOp>(op)
                   ? Mask()
                   : needs.lookup(op.getResult(0));
    auto reduce = dyn_cast<alg::ReduceOp>(op);
    for (OpOperand &operand : op.getOpOperands()) {
      Mask kept = own;
      if (reduce && operand == reduce.getValueMutable())
        kept.add(reduce.getMask());
      if (auto [known, isNew] = needs.try_emplace(operand.get(), kept); !isNew)
        known->second.remove_if(
            [&](Value condition) { return !kept.contains(condition); });
    }
  }
  return needs;
}

/// At how many of its positions `value` is needed.
static double countKept(Value value, Mask needed, alg::FreeIndices &free,
                        const Setting &setting) {
  alg::IndexSet indices = free.get(value);
  needed.remove_if([&](Value condition) {
    return !llvm::set_is_subset(free.get(condition), indices);
  });
  return setting.count(indices.getArrayRef()) *
         estimateKeptShare(needed, free, setting.typical);
}

/// Of cycles that all multiprocessors share.
static double toSeconds(double cycles, const Machine &machine) {
  return machine.getSeconds(cycles /
                            static_cast<double>(machine.multiprocessors));
}

double boundMemory(func::FuncOp func, const Setting &setting) {
  alg::FreeIndices free;
  DenseMap<Value, Mask> needs = findNeeds(func);
  // Two reads may take the same elements, so the larger is all that is sure.
  llvm::MapVector<Value, double> moved;
  for (auto read : func.getOps<alg::ReadOp>())
    if (Value tensor = read.getTensor(); isa<BlockArgument>(tensor))
      moved[tensor] = std::max(
          moved[tensor],
          setting.countBytes(
              tensor, countKept(read, needs.lookup(read), free, setting)));
  double bytes = 0;
  for (double own : llvm::make_second_range(moved))
    bytes += own;
  for (OpOperand &result : func.front().getTerminator()->getOpOperands()) {
    Value start = result.get();
    double written = 0;
    for (; auto update = start.getDefiningOp<alg::UpdateOp>();
         start = update.getBase())
      written = std::max(written, setting.count(update.getIndices()));
    // An update in place leaves the other elements alone, and any other copies
    // them.
    auto argument = dyn_cast<BlockArgument>(start);
    bool isInPlace =
        argument && func.getArgAttr(argument.getArgNumber(), alg::kInPlaceAttr);
    bytes += setting.countBytes(start, isInPlace ? written : HUGE_VAL);
  }
  return toSeconds(bytes / setting.machine.getRate(Unit::Dram),
                   setting.machine);
}

double boundProducts(func::FuncOp func, const Setting &setting) {
  alg::FreeIndices free;
  DenseMap<Value, Mask> needs = findNeeds(func);
  const Machine &machine = setting.machine;
  // A product that is needed under other names is still one product.
  Forms forms(func);
  llvm::MapVector<const Form *, double> cycles;
  for (auto sum : func.getOps<alg::ReduceOp>()) {
    if (!hasRowsAndColumns(sum, free) && !isMatrixProduct(sum, free))
      continue;
    Mask needed = needs.lookup(sum);
    needed.add(sum.getMask());
    Operand operand = isSumOfFloats(sum)
                          ? getOperand(SumOfProducts(sum, free).operandType)
                                .value_or(Operand::F32)
                          : Operand::I8;
    double &most = cycles[forms.get(sum).form];
    const ProductAtom &atom = machine.target->getProduct(operand);
    most = std::max(
        most, 2 * countKept(sum.getValue(), needed, free, setting) /
                  machine.getRate(atom) *
                  (atom.family->usesTensorCores() ? machine.getThrottle() : 1));
  }
  return toSeconds(llvm::sum_of(llvm::make_second_range(cycles), 0.0), machine);
}

bool Bound::isReported(func::FuncOp func) {
  auto report = func->getAttrOfType<DictionaryAttr>(kReportAttr);
  return report && report.contains("bound");
}

Bound Bound::read(func::FuncOp func) {
  auto parts = func->getAttrOfType<DictionaryAttr>(kReportAttr)
                   .getAs<DictionaryAttr>("bound");
  return {parts.getAs<FloatAttr>("memory").getValueAsDouble(),
          parts.getAs<FloatAttr>("products").getValueAsDouble()};
}

void Bound::report(func::FuncOp func) const {
  Builder b(func);
  NamedAttrList sections(func->getAttrOfType<DictionaryAttr>(kReportAttr));
  sections.set("bound_seconds", b.getF64FloatAttr(getSeconds()));
  sections.set("bound", b.getDictionaryAttr(
                            {{"memory", b.getF64FloatAttr(memory)},
                             {"products", b.getF64FloatAttr(products)}}));
  func->setAttr(kReportAttr, sections.getDictionary(b.getContext()));
}

} // namespace raddle::fuse
