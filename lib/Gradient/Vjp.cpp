//===- Vjp.cpp - The vector-Jacobian product of a formula -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Replaces each formula by one that computes its gradients, or by a forward and
// a backward one. No float constant is folded, so a reference that evaluates
// the output can take each in full precision.
//
//===----------------------------------------------------------------------===//

#include "Formula/Inline.h"
#include "Formula/Rounding.h"
#include "Formula/Stages.h"
#include "Formula/Writers.h"
#include "Residuals.h"
#include "ReversePass.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/CSE.h"
#include "raddle/Gradient/Passes.h"
#include "raddle/Import/Input.h"

using namespace mlir;

namespace raddle::gradient {
#define GEN_PASS_DEF_VJP
#include "raddle/Gradient/Passes.h.inc"

static bool isFloat(Type type) {
  return isa<FloatType>(getElementTypeOrSelf(type));
}

static bool isCode(Value value) {
  return alg::isHeldAsBytes(getElementTypeOrSelf(value));
}

/// Folds integers, merges equal values, and erases dead ones.
static void tidy(func::FuncOp func) {
  for (arith::ConstantOp constant : fuse::collect<arith::ConstantOp>(func))
    constant->moveBefore(&func.front(), func.front().begin());
  for (Operation &op : func.front().without_terminator())
    if (op.getNumOperands() == 0
            ? isa<alg::SizeOp>(op)
            : !isa<alg::ScanOp>(op) &&
                  llvm::none_of(op.getOperandTypes(), isFloat) &&
                  !isFloat(op.getResult(0).getType()))
      op.getResult(0).replaceAllUsesWith(
          ScalarBuilder(&op).remake(&op, op.getOperands()));
  IRRewriter rewriter(func.getContext());
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, func);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(func.front())))
    if (op.getNumResults() > 0 && op.use_empty())
      op.erase();
}

/// Writes out the tensors that are only read under other index names. Any other
/// keeps one cotangent for all of its reads.
static LogicalResult inlineRenamedTensors(func::FuncOp func) {
  DenseSet<Value> gathered = fuse::findGatheredTensors(func);
  return fuse::inlineReads(
      func, [&](Value tensor) { return !gathered.contains(tensor); });
}

/// Leaves only what the reverse pass has a rule for: results that are formulas,
/// no update that takes an extreme, and ranks that only give positions.
static void spellOut(func::FuncOp func) {
  for (Operation *op :
       llvm::to_vector(llvm::make_pointer_range(func.front()))) {
    fuse::ProgramBuilder b(op);
    alg::FreeIndices free;
    if (auto update = dyn_cast<alg::UpdateOp>(op);
        update && isFloat(update.getType()) &&
        llvm::is_contained({alg::UpdateKind::Max, alg::UpdateKind::Min},
                           update.getKind()))
      update.replaceAllUsesWith(
          fuse::Writers(update, free).buildAsReduction(b));
    if (auto nth = dyn_cast<alg::NthOp>(op); nth && isFloat(nth.getType())) {
      Value position = b.make<alg::NthOp>(
          nth.getTerm(), nth.getIndex(), nth.getRank(), nth.getMask(),
          nth.getCount(), nth.getDescending(), /*position=*/true);
      Value term = nth.getTerm();
      if (alg::IndexSet axes = free.get(term);
          fuse::meetsOwnExtreme(term, nth.getIndex(), free))
        term = b.keep(term, axes.getArrayRef());
      Value missing = fuse::getIdentity(
          b, nth.getDescending() ? alg::ReduceKind::Max : alg::ReduceKind::Min,
          nth.getType());
      nth.replaceAllUsesWith(b.select(
          b.less(position, b.integer(0)), missing,
          fuse::substitute(b, free, term, {{nth.getIndex(), position}})));
    }
    if (isa<func::ReturnOp>(op))
      for (OpOperand &result : op->getOpOperands())
        if (Value update = result.get();
            isa_and_present<alg::UpdateOp, alg::ScanOp>(
                update.getDefiningOp())) {
          SmallVector<Value> axes =
              b.indices(fuse::getShape(update).getValue());
          result.set(b.tensor(b.read(update, axes), axes,
                              getElementTypeOrSelf(update)));
        }
  }
  for (unsigned number : llvm::seq(func.getNumArguments()))
    func.removeArgAttr(number, alg::kInPlaceAttr);
}

static std::string nameArgument(func::FuncOp func, unsigned position) {
  auto name = func.getArgAttrOfType<StringAttr>(position, alg::kNameAttr);
  return name ? name.str() : "arg" + std::to_string(position);
}

namespace {
/// Turns a formula into its backward pass, in place.
class Differentiator {
public:
  Differentiator(func::FuncOp func, ArrayRef<Value> inputs)
      : func(func), inputs(inputs), end(func.front().getTerminator()), b(end),
        adjoints(b, free) {
    for (Value result : end->getOperands())
      results.push_back(result.getDefiningOp<alg::TensorOp>());
  }

  LogicalResult run(bool saves) {
    DenseSet<Value> active = findActiveValues(func, inputs);
    ReversePass reverse(adjoints, active);
    if (saves)
      makeForward(reverse, active);
    for (auto [number, result] : llvm::enumerate(results)) {
      Value cotangent = addArgument(result, "d_" + getResultName(number));
      if (isFloat(result.getType()))
        reverse.seed(result, read(b, cotangent, result.getAxes()));
    }
    if (failed(reverse.run(llvm::to_vector(
            llvm::make_pointer_range(func.front().without_terminator())))))
      return failure();

    SmallVector<Value> gradients;
    SmallVector<std::string> names;
    for (Value input : inputs) {
      auto argument = cast<BlockArgument>(input);
      FailureOr<Value> gradient = reverse.buildGradient(argument);
      if (failed(gradient))
        return failure();
      gradients.push_back(*gradient);
      names.push_back("d_" + nameArgument(func, argument.getArgNumber()));
    }
    end->setOperands({});
    func.removeResAttrsAttr();
    func.setType(b.getFunctionType(func.getArgumentTypes(), {}));
    for (auto [gradient, name] : llvm::zip_equal(gradients, names))
      addResult(func, gradient, name);
    tidy(func);
    if (saves)
      returnResiduals();
    rename(func, saves ? "_backward" : "_vjp");
    return success();
  }

private:
  static void rename(func::FuncOp function, StringRef suffix) {
    function.setName((function.getName() + suffix).str());
  }

  std::string getResultName(size_t number) const {
    return results.size() == 1 ? "out" : "out" + std::to_string(number);
  }

  /// The attributes of a new argument or result. No two have the same name.
  DictionaryAttr describe(Value tensor, std::string name) {
    while (llvm::any_of(llvm::seq(func.getNumArguments()), [&](unsigned n) {
      return nameArgument(func, n) == name;
    }))
      name += "_";
    return b.getDictionaryAttr({{alg::kNameAttr, b.getStringAttr(name)},
                                {alg::kShapeAttr, fuse::getShape(tensor)}});
  }

  Value addArgument(Value like, const std::string &name) {
    (void)func.insertArgument(func.getNumArguments(), like.getType(),
                              describe(like, name), like.getLoc());
    return func.getArguments().back();
  }

  void addResult(func::FuncOp function, Value tensor, const std::string &name) {
    unsigned number = function.getNumResults();
    (void)function.insertResult(number, tensor.getType(),
                                describe(tensor, name));
    function.front().getTerminator()->insertOperands(number, tensor);
  }

  static Value read(ScalarBuilder &at, Value tensor, ValueRange axes) {
    Value value =
        at.make<alg::ReadOp>(alg::getReadType(tensor.getType()), tensor, axes);
    if (!isFloat(value.getType()) || value.getType().isF32())
      return value;
    return at.make<arith::ExtFOp>(at.getF32Type(), value);
  }

  /// Copies the formula as the forward pass. The one that stays then reads each
  /// value that could be saved, from a result or from an argument of its own.
  void makeForward(ReversePass &reverse, const DenseSet<Value> &active) {
    IRMapping copies;
    forward = cast<func::FuncOp>(OpBuilder(func).clone(*func, copies));
    rename(forward, "_forward");
    SmallVector<Value> saved;
    for (auto [number, result] : llvm::enumerate(results))
      saved.push_back(addArgument(result, getResultName(number)));

    auto isActive = [&](Value value) { return active.contains(value); };
    for (auto [reduction, axes] : findResiduals(func, free, isActive)) {
      Value value = reduction, argument;
      for (auto [result, given] : llvm::zip_equal(results, saved))
        if (result.getValue() == value && value.getType().isF32() &&
            result.getAxes().size() == axes.size()) {
          argument = given;
          axes = result.getAxes();
        }
      if (!argument) {
        ScalarBuilder at(forward.front().getTerminator());
        at.setLoc(value.getLoc());
        alg::TensorOp tensor = fuse::makeTensor(
            at, copies.lookup(value), llvm::map_to_vector(axes, [&](Value x) {
              return copies.lookup(x);
            }));
        argument = addArgument(tensor, "residual");
        residuals.insert({argument, tensor});
      }
      ScalarBuilder after(reduction->getNextNode());
      after.setLoc(value.getLoc());
      Value standIn = read(after, argument, axes);
      value.replaceAllUsesWith(standIn);
      reverse.addStandIn(standIn, value);
      if (reduction.getKind() == alg::ReduceKind::Sum &&
          value.getType().isF32())
        adjoints.addKnownSum(reduction, standIn);
    }
    for (auto [result, argument] : llvm::zip_equal(results, saved))
      addKnownResult(result, argument);
  }

  /// A result with 16 bits or more can stand for a residual that it is made of.
  void addKnownResult(alg::TensorOp result, Value argument) {
    Value value = result.getValue();
    if (!isFloat(value.getType()) ||
        value.getType().getIntOrFloatBitWidth() < 16 ||
        free.get(value).size() < result.getAxes().size())
      return;
    if (auto cast = value.getDefiningOp<arith::TruncFOp>())
      value = cast.getIn();
    Value dividend = value;
    while (auto quotient = dividend.getDefiningOp<arith::DivFOp>())
      dividend = quotient.getLhs();
    auto source = dividend.getDefiningOp<alg::ReadOp>();
    if (source && residuals.contains(source.getTensor()) &&
        source.getSubscripts().size() == result.getAxes().size())
      adjoints.addKnownResult(value, read(b, argument, result.getAxes()));
  }

  /// Returns the residuals that the backward pass reads, and drops the others.
  void returnResiduals() {
    unsigned count = 0;
    for (auto [argument, tensor] : residuals) {
      unsigned position = cast<BlockArgument>(argument).getArgNumber();
      if (argument.use_empty()) {
        (void)func.eraseArgument(position);
        tensor.erase();
        continue;
      }
      addResult(forward, tensor, "residual" + std::to_string(count++));
      func.setArgAttrs(position,
                       forward.getResultAttrDict(forward.getNumResults() - 1));
    }
  }

  func::FuncOp func, forward;
  SmallVector<Value> inputs;
  Operation *end;
  SmallVector<alg::TensorOp> results;
  alg::FreeIndices free;
  ScalarBuilder b;
  AdjointBuilder adjoints;
  /// From an argument of the backward pass to the forward one's tensor.
  llvm::MapVector<Value, alg::TensorOp> residuals;
};

struct Vjp : impl::VjpBase<Vjp> {
  using Base::Base;

  FailureOr<SmallVector<Value>> findInputs(func::FuncOp func) {
    SmallVector<Value> inputs;
    if (wrt.empty())
      llvm::copy_if(func.getArguments(), std::back_inserter(inputs),
                    [](Value x) { return isFloat(x.getType()) && !isCode(x); });
    for (const std::string &name : wrt) {
      auto *found = llvm::find_if(func.getArguments(), [&](BlockArgument x) {
        return nameArgument(func, x.getArgNumber()) == name ||
               std::to_string(x.getArgNumber()) == name;
      });
      if (found == func.getArguments().end())
        return emitError(func.getLoc())
               << func.getName() << " has no argument '" << name << "'";
      if (!isFloat(found->getType()))
        return emitError(found->getLoc())
               << nameArgument(func, found->getArgNumber())
               << " is not a float, so it has no gradient";
      if (isCode(*found))
        return emitError(found->getLoc())
               << nameArgument(func, found->getArgNumber()) << " is of "
               << getElementTypeOrSelf(*found)
               << ", which is too coarse to hold a gradient";
      if (llvm::is_contained(inputs, *found))
        return emitError(func.getLoc()) << "wrt names " << name << " twice";
      inputs.push_back(*found);
    }
    if (inputs.empty())
      return emitError(func.getLoc())
             << func.getName() << " has no float argument to differentiate by";
    return inputs;
  }

  LogicalResult differentiate(func::FuncOp func) {
    if (!fuse::needsFusion(func) || !func.getOps<alg::ContractOp>().empty())
      return emitError(func.getLoc(), "only a formula can be differentiated; "
                                      "run -alg-vjp before -raddle-fuse");
    FailureOr<SmallVector<Value>> inputs = findInputs(func);
    if (failed(inputs) || failed(checkLimits(func, limits::formula)) ||
        failed(fuse::checkFormula(func)))
      return failure();
    spellOut(func);
    tidy(func);
    if (failed(inlineRenamedTensors(func)))
      return failure();
    tidy(func);
    if (failed(checkLimits(func, limits::formula)))
      return failure();
    return Differentiator(func, *inputs).run(saved);
  }

  void runOnOperation() override {
    for (auto func : llvm::to_vector(getOperation().getOps<func::FuncOp>()))
      if (!func.isExternal() && failed(differentiate(func)))
        return signalPassFailure();
  }
};
} // namespace
} // namespace raddle::gradient
