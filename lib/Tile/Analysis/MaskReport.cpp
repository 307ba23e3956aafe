//===- MaskReport.cpp - Reports what a sweep's mask skips -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "MaskReport.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Format.h"

using namespace mlir;

namespace raddle::tile {
namespace {

/// Writes a value as a spec would, with "..." for what is long or has no sign.
class Speller {
public:
  explicit Speller(func::FuncOp function) : function(function) {}

  std::string spell(Value value, bool isOperand = false) {
    Operation *op = value.getDefiningOp();
    if (--budget < 0)
      return "...";
    if (!op)
      return spellArgument(cast<BlockArgument>(value));
    if (isa<alg::IndexOp>(op))
      return Formula::getName(value).str();
    if (APInt number; matchPattern(value, m_ConstantInt(&number)))
      return llvm::toString(number, 10, number.getBitWidth() > 1);
    if (APFloat real(0.0); matchPattern(value, m_ConstantFloat(&real)))
      return llvm::formatv("{0}", llvm::format("%g", real.convertToDouble()));
    if (auto size = dyn_cast<alg::SizeOp>(op))
      return alg::spellSize(size.getExpr(), /*isNested=*/true);
    if (isa<CastOpInterface, alg::BoundedOp>(op))
      return spell(op->getOperand(0), isOperand);
    if (auto read = dyn_cast<alg::ReadOp>(op))
      return spell(read.getTensor()) + "[" + list(read.getSubscripts()) + "]";
    if (isa<arith::MinSIOp, arith::MaxSIOp>(op))
      return (isa<arith::MinSIOp>(op) ? "minimum(" : "maximum(") +
             list(op->getOperands()) + ")";
    StringRef sign = getSign(op);
    if (sign.empty())
      return "...";
    std::string text = spell(op->getOperand(0), true) + " " + sign.str() + " ";
    text += spell(op->getOperand(1), true);
    return isOperand ? "(" + text + ")" : text;
  }

private:
  static StringRef getSign(Operation *op) {
    StringRef name = op->getName().stripDialect();
    if (auto compare = dyn_cast<arith::CmpIOp>(op))
      name = stringifyEnum(compare.getPredicate()).take_back(2);
    if (auto compare = dyn_cast<arith::CmpFOp>(op))
      name = stringifyEnum(compare.getPredicate()).take_back(2);
    return llvm::StringSwitch<StringRef>(name)
        .Cases({"addi", "addf"}, "+")
        .Cases({"subi", "subf"}, "-")
        .Cases({"muli", "mulf"}, "*")
        .Case("floordivsi", "//")
        .Case("andi", "&")
        .Case("ori", "|")
        .Case("xori", "^")
        .Case("lt", "<")
        .Case("le", "<=")
        .Case("gt", ">")
        .Case("ge", ">=")
        .Case("eq", "==")
        .Case("ne", "!=")
        .Default("");
  }

  std::string spellArgument(BlockArgument argument) {
    auto name = argument.getOwner() == &function.front()
                    ? function.getArgAttrOfType<StringAttr>(
                          argument.getArgNumber(), alg::kNameAttr)
                    : nullptr;
    return name ? name.str() : "...";
  }

  std::string list(ValueRange values) {
    return llvm::join(
        llvm::map_to_vector(values, [&](Value value) { return spell(value); }),
        ", ");
  }

  func::FuncOp function;
  int budget = 32;
};

} // namespace

SmallVector<Value> getConditions(Value mask) {
  SetVector<Value> terms;
  if (mask)
    terms.insert(mask);
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows.
  for (size_t next = 0; next < terms.size(); ++next)
    if (auto both = terms[next].getDefiningOp<arith::AndIOp>())
      terms.insert_range(both.getOperands());
  return llvm::filter_to_vector(
      terms, [](Value term) { return !term.getDefiningOp<arith::AndIOp>(); });
}

void reportMask(KernelOp kernel, Formula &formula, alg::SweepOp sweep,
                const MaskUse &use) {
  Builder b(kernel);
  SmallVector<Attribute> conditions;
  for (Value condition : getConditions(sweep.getMask())) {
    bool isLimit = !llvm::is_contained(use.parts.residue, condition) &&
                   !llvm::is_contained(use.parts.residue, sweep.getMask());
    StringRef effect = llvm::is_contained(use.surveyed, condition) ? "surveyed"
                       : isLimit                                   ? "bound"
                       : llvm::is_contained(use.tested, condition) ? "tested"
                                                                   : "masked";
    conditions.push_back(b.getDictionaryAttr(
        {{"condition",
          b.getStringAttr(Speller(formula.function).spell(condition))},
         {"effect", b.getStringAttr(effect)},
         {"line", LocationAttr(condition.getLoc())}}));
  }
  double allTrips = std::ceil(formula.getTypicalSize(sweep.getIndex()) /
                              static_cast<double>(use.extent));
  SetVector<Attribute> masks;
  if (DictionaryAttr report = kernel.getReportAttr())
    if (auto earlier = report.getAs<ArrayAttr>("masks"))
      masks.insert_range(earlier);
  masks.insert(b.getDictionaryAttr(
      {{"index", b.getStringAttr(Formula::getName(sweep.getIndex()))},
       {"conditions", b.getArrayAttr(conditions)},
       {"trips", b.getF64FloatAttr(std::min(use.trips, allTrips))},
       {"trips_unmasked", b.getF64FloatAttr(allTrips)}}));
  kernel.addToReport("masks", b.getArrayAttr(masks.getArrayRef()));
}

} // namespace raddle::tile
