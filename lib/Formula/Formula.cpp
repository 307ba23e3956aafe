//===- Formula.cpp - What the Fuse passes share ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Formula.h"

#include "Affine.h"
#include "Canonical.h"
#include "Stages.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "raddle/Package/Attributes.h"

using namespace mlir;

namespace raddle::fuse {

bool needsFusion(func::FuncOp func) {
  return !func.isExternal() && !func->hasAttr(alg::kFusedAttr) &&
         func.getOps<alg::SweepOp>().empty();
}

bool isAsWritten(func::FuncOp func) {
  auto isFused = [](Operation &op) {
    return op.hasAttr(alg::kStageAttr) || isa<alg::ContractOp, alg::RedoOp>(op);
  };
  // The Import stage asks for shapes, but the Fuse stage can run without it.
  return needsFusion(func) && llvm::none_of(func.getOps(), isFused) &&
         llvm::all_of(func.getArguments(), [](Value argument) {
           return !isa<TensorType>(argument.getType()) || getShape(argument);
         });
}

LogicalResult rewriteFormula(func::FuncOp func,
                             function_ref<void(func::FuncOp)> rewrite) {
  if (!needsFusion(func))
    return success();
  for (Operation &op : func.front())
    if (isa<alg::UpdateOp, alg::NthOp, alg::ScanOp>(op))
      return op.emitError(
          "cannot be in a formula that has no shapes, or is partly fused");
  for (auto read : func.getOps<alg::ReadOp>())
    if (Operation *tensor = read.getTensor().getDefiningOp();
        tensor && !tensor->hasAttr(alg::kStageAttr))
      return read.emitError("reads a computed tensor; run -alg-inline-tensors");
  for (auto reduce : func.getOps<alg::ReduceOp>())
    if (reduce.isArg() || reduce.getIndices().size() > 1)
      return reduce.emitError("finds a position or has several indices; run "
                              "-alg-simplify and -alg-lift-masks");
  rewrite(func);
  return success();
}

bool callsSteps(Operation *op) {
  auto call = dyn_cast_if_present<func::CallOp>(op);
  return call && call.getResAttrsAttr();
}

void eraseDeadOps(func::FuncOp func) {
  (void)applyPatternsGreedily(func, FrozenRewritePatternSet());
}

void cleanUp(func::FuncOp func) {
  eraseDeadOps(func);
  IRRewriter rewriter(func.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, func);
}

void simplifyIntegers(func::FuncOp func) {
  for (Operation &op : func.front()) {
    ScalarBuilder b(&op);
    for (Value result : op.getResults())
      if (Value simpler = simplifyInteger(b, canonicalize(b, result));
          simpler != result)
        result.replaceAllUsesWith(simpler);
  }
}

SetVector<Value> findInputs(ValueRange values) {
  SetVector<Value> inputs(llvm::from_range, values);
  for (size_t next = 0; next < inputs.size(); ++next)
    if (Operation *op = inputs[next].getDefiningOp();
        op && !isa<TensorType>(inputs[next].getType()))
      inputs.insert_range(op->getOperands());
  return inputs;
}

bool vanishesOutOfRange(Value value, Value index) {
  SetVector<Value> reached;
  reached.insert(value);
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation *op = reached[next].getDefiningOp();
    if (isa_and_present<arith::ExtFOp, arith::TruncFOp, arith::MulFOp,
                        arith::AddFOp, arith::SubFOp, arith::NegFOp,
                        arith::SIToFPOp, arith::MulIOp, math::AbsFOp>(op)) {
      reached.insert_range(op->getOperands());
      continue;
    }
    auto read = dyn_cast_if_present<alg::ReadOp>(op);
    ArrayAttr shape = read ? getShape(read.getTensor()) : nullptr;
    if (!shape || !llvm::is_contained(llvm::zip(read.getSubscripts(), shape),
                                      std::tuple(index, getSizeExpr(index))))
      return false;
  }
  return true;
}

bool isSumOfFloats(Operation *op) {
  auto sum = dyn_cast_if_present<alg::ReduceOp>(op);
  return sum && sum.getKind() == alg::ReduceKind::Sum && sum.getType().isF32();
}

std::optional<float> getReal(Value value) {
  FloatAttr attr;
  if (!value.getType().isF32() || !matchPattern(value, m_Constant(&attr)))
    return std::nullopt;
  return attr.getValue().convertToFloat();
}

bool isZero(Value value) {
  return matchPattern(value, m_AnyZeroFloat()) || matchPattern(value, m_Zero());
}

bool hasMaskedFactor(Value value) {
  SetVector<Value> factors;
  factors.insert(value);
  for (size_t next = 0; next < factors.size(); ++next) {
    Operation *op = factors[next].getDefiningOp();
    if (isMasking(op))
      return true;
    factors.insert_range(getFactors(op));
  }
  return false;
}

bool isMasking(Operation *op) {
  return isa_and_present<arith::SelectOp>(op) &&
         llvm::any_of(op->getOperands().drop_front(), isZero);
}

ValueRange getFactors(Operation *op) {
  if (isa_and_present<arith::DivFOp>(op))
    return op->getOperands().take_front();
  if (isa_and_present<arith::MulFOp, arith::NegFOp, arith::MulIOp,
                      arith::ExtFOp, arith::TruncFOp, arith::SIToFPOp>(op))
    return op->getOperands();
  return {};
}

std::optional<std::pair<Value, bool>> matchScaling(Value value) {
  Operation *op = value.getDefiningOp();
  if (isa_and_present<arith::NegFOp>(op))
    return std::pair(op->getOperand(0), true);
  if (!isa_and_present<arith::MulFOp, arith::DivFOp>(op))
    return std::nullopt;
  // Folding has moved a constant factor to the right.
  std::optional<float> scale = getReal(op->getOperand(1));
  if (!scale || !std::isnormal(*scale))
    return std::nullopt;
  return std::pair(op->getOperand(0), *scale < 0);
}

namespace {
class Substitution {
public:
  Substitution(ScalarBuilder &b, alg::FreeIndices &free,
               llvm::SmallDenseMap<Value, Value> indices, SpareIndices *spares)
      : b(b), free(free), indices(std::move(indices)), spares(spares) {}

  Value apply(Value value) {
    if (llvm::none_of(free.get(value),
                      [&](Value index) { return indices.contains(index); }))
      return value;
    if (Value known = indices.lookup(value))
      return known;
    if (Value known = done.lookup(value))
      return known;
    Operation *op = value.getDefiningOp();
    ValueRange bound = alg::getBoundIndices(op);
    Value result = bound.empty() ? rebuild(op) : enter(op, bound).rebuild(op);
    return done[value] = result;
  }

private:
  Value rebuild(Operation *op) {
    auto operands = llvm::map_to_vector(op->getOperands(),
                                        [&](Value x) { return apply(x); });
    return simplifyInteger(b, b.remake(op, operands));
  }

  /// The substitution under a reduction. An index that it binds hides ours,
  /// and is renamed if it would capture part of a replacement.
  Substitution enter(Operation *reduction, ValueRange bound) {
    Substitution inner(b, free, indices, spares);
    for (Value index : bound)
      inner.indices.erase(index);
    auto isTaken = [&](Value index) {
      return llvm::any_of(inner.indices, [&](const auto &entry) {
        return free.dependsOn(entry.second, index);
      });
    };
    for (Value index : bound) {
      if (!isTaken(index))
        continue;
      Value name = findSpare(index, [&](Value spare) {
        return !isTaken(spare) && !llvm::is_contained(bound, spare) &&
               !free.dependsOn(reduction->getResult(0), spare);
      });
      inner.indices[index] = name;
    }
    return inner;
  }

  Value findSpare(Value index, Predicate isFree) {
    if (spares)
      for (Value spare : spares->lookup(index))
        if (isFree(spare))
          return spare;
    Value spare = b.clone(*index.getDefiningOp())->getResult(0);
    if (spares)
      (*spares)[index].push_back(spare);
    return spare;
  }

  ScalarBuilder &b;
  alg::FreeIndices &free;
  llvm::SmallDenseMap<Value, Value> indices;
  SpareIndices *spares;
  DenseMap<Value, Value> done;
};
} // namespace

Value substitute(ScalarBuilder &b, alg::FreeIndices &free, Value value,
                 const llvm::SmallDenseMap<Value, Value> &replacements,
                 SpareIndices *spares) {
  return Substitution(b, free, replacements, spares).apply(value);
}

static Value replaceIn(ScalarBuilder &b, Value value,
                       llvm::SmallDenseMap<Value, Value> &done) {
  if (Value known = done.lookup(value))
    return known;
  Operation *op = value.getDefiningOp();
  if (!op || isa_and_present<alg::AlgDialect>(op->getDialect()))
    return value;
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value x) { return replaceIn(b, x, done); });
  Value result =
      llvm::equal(operands, op->getOperands()) ? value : b.remake(op, operands);
  return done[value] = result;
}

Value replace(ScalarBuilder &b, Value value,
              llvm::SmallDenseMap<Value, Value> replacements) {
  return replaceIn(b, value, replacements);
}

Attribute getSizeExpr(Value index) {
  return index.getDefiningOp<alg::IndexOp>().getSize();
}

Value getSize(ScalarBuilder &b, Value index) {
  return b.make<alg::SizeOp>(getSizeExpr(index));
}

StringRef getName(Value index) {
  return index.getDefiningOp<alg::IndexOp>().getName();
}

Value getIdentity(ScalarBuilder &b, alg::ReduceKind kind, Type type) {
  if (kind == alg::ReduceKind::Sum)
    return b.zero(type);
  bool isMax = kind == alg::ReduceKind::Max;
  if (isa<FloatType>(type))
    return b.constant(b.getFloatAttr(type, isMax ? -kInfinity : kInfinity));
  return b.integer(isMax ? INT64_MIN : INT64_MAX);
}

Value combine(ScalarBuilder &b, alg::ReduceKind kind, Value x, Value y) {
  bool isFloat = isa<FloatType>(x.getType());
  if (kind == alg::ReduceKind::Sum)
    return isFloat ? b.make<arith::AddFOp>(x, y) : b.make<arith::AddIOp>(x, y);
  if (kind == alg::ReduceKind::Max)
    return isFloat ? b.make<arith::MaximumFOp>(x, y)
                   : b.make<arith::MaxSIOp>(x, y);
  return isFloat ? b.make<arith::MinimumFOp>(x, y)
                 : b.make<arith::MinSIOp>(x, y);
}

alg::ReduceKind getOpposite(alg::ReduceKind extreme) {
  return extreme == alg::ReduceKind::Max ? alg::ReduceKind::Min
                                         : alg::ReduceKind::Max;
}

alg::IndexSet findAxes(func::FuncOp func) {
  alg::IndexSet axes;
  for (auto tensor : func.getOps<alg::TensorOp>())
    if (!tensor->hasAttr(alg::kUnorderedAttr))
      axes.insert_range(tensor.getAxes());
  return axes;
}

alg::IndexSet findWholeIndices(func::FuncOp func, alg::FreeIndices &free) {
  alg::IndexSet axes = findAxes(func), whole = axes;
  for (auto contract : func.getOps<alg::ContractOp>())
    whole.insert(contract.getIndex());
  for (auto reduce : func.getOps<alg::ReduceOp>())
    if (alg::isAsWritten(reduce.getIndices().front()) ||
        (!reduce->hasAttr(alg::kPlacingAttr) &&
         !llvm::all_of(free.get(reduce),
                       [&](Value index) { return axes.contains(index); })))
      whole.insert_range(reduce.getIndices());
  return whole;
}

std::string describeLine(Location loc) {
  auto line = loc->findInstanceOf<FileLineColLoc>();
  if (!line)
    return "an unknown line";
  return (line.getFilename().getValue() + ":" + Twine(line.getLine())).str();
}

void addToReport(func::FuncOp func, ArrayRef<Attribute> entries) {
  MLIRContext *context = func.getContext();
  NamedAttrList sections(func->getAttrOfType<DictionaryAttr>(kReportAttr));
  SmallVector<Attribute> all;
  if (auto earlier = dyn_cast_if_present<ArrayAttr>(sections.get("fusion")))
    llvm::append_range(all, earlier);
  llvm::append_range(all, entries);
  sections.set("fusion", ArrayAttr::get(context, all));
  func->setAttr(kReportAttr, sections.getDictionary(context));
}

void report(Operation *op, StringRef outcome, const Twine &detail) {
  Builder b(op);
  std::string subject;
  if (auto reduce = dyn_cast<alg::ReduceOp>(op)) {
    subject = (stringifyEnum(reduce.getKind()) + " over " +
               getName(reduce.getIndices().front()))
                  .str();
  } else {
    auto names = llvm::map_range(cast<alg::TensorOp>(op).getAxes(), getName);
    subject = "tensor [" + llvm::join(names, ", ") + "]";
  }
  NamedAttrList more;
  if (isa<alg::ReduceOp>(op))
    more.set("varies_with",
             b.getStrArrayAttr(llvm::map_to_vector(
                 alg::FreeIndices().get(op->getResult(0)), getName)));
  report(op->getParentOfType<func::FuncOp>(), op->getLoc(), subject, outcome,
         detail, more);
}

void report(func::FuncOp func, Location loc, const Twine &subject,
            StringRef outcome, const Twine &detail, NamedAttrList more) {
  Builder b(func);
  more.set("line", b.getStringAttr(describeLine(loc)));
  more.set("reduction", b.getStringAttr(subject));
  more.set("outcome", b.getStringAttr(outcome));
  more.set("detail", b.getStringAttr(detail));
  addToReport(func, more.getDictionary(b.getContext()));
}

} // namespace raddle::fuse
