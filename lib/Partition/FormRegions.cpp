//===- FormRegions.cpp - Divides a program into regions -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Starts from the plain program, and merges its tensors into regions. Each
// distinct region becomes a function, which the other passes of the Fuse stage
// take as a formula, and the program becomes a plan that calls them. A program
// that is best as one region stays as it is.
//
//===----------------------------------------------------------------------===//

#include "Detached.h"
#include "Formula/Inline.h"
#include "Formula/Stages.h"
#include "PlainProgram.h"
#include "RegionSearch.h"
#include "mlir/IR/IRMapping.h"
#include "raddle/Import/Input.h"
#include "raddle/Partition/Passes.h"
#include "raddle/Tile/Passes.h"
#include "llvm/Support/FormatVariadic.h"

#include <numeric>

using namespace mlir;

namespace raddle::fuse {
#define GEN_PASS_DEF_FORMREGIONS
#include "raddle/Partition/Passes.h.inc"

static void reportOutputs(func::FuncOp function,
                          const Program::Outline &outline) {
  for (auto [own, original] : llvm::zip_equal(
           function.front().getTerminator()->getOperands(), outline.outputs))
    if (!isResult(original))
      report(
          own.getDefiningOp(), "cut",
          llvm::formatv("an earlier kernel stores it in {0}, because no region "
                        "that also holds its readers is predicted to be faster",
                        getElementTypeOrSelf(own)));
}

/// Replaces the body of `func` by calls.
static void writePlan(func::FuncOp func, func::FuncOp plain,
                      const Program &program, ArrayRef<TensorSet> regions,
                      RegionTrials &trials, const Detached *detached,
                      SymbolTable &symbols) {
  for (OpOperand &result : func.front().getTerminator()->getOpOperands())
    if (!func.getResultAttr(result.getOperandNumber(), alg::kShapeAttr))
      func.setResultAttr(result.getOperandNumber(), alg::kShapeAttr,
                         getShape(result.get()));
  func.eraseBody();
  Operation *end = addBody(func);
  OpBuilder b(end);
  IRMapping values;
  values.map(plain.getArguments().take_front(func.getNumArguments()),
             func.getArguments());
  DenseMap<RegionTrial *, func::FuncOp> functions;
  for (const TensorSet &region : regions) {
    Program::Outline outline = program.outline(region);
    Location loc = outline.function->getLoc();
    func::FuncOp &function = functions[&trials.get(region)];
    if (!function) {
      function = outline.function.release();
      function.setName(
          (func.getName() + "_region" + Twine(functions.size() - 1)).str());
      symbols.insert(function, func->getIterator());
      reportOutputs(function, outline);
    }
    auto call = func::CallOp::create(
        b, loc, function, llvm::map_to_vector(outline.inputs, [&](Value x) {
          return detached ? detached->lookUp(x, plain, values, b)
                          : values.lookup(x);
        }));
    values.map(outline.outputs, call.getResults());
  }
  end->setOperands(detached ? detached->lookUpResults(plain, values, b)
                            : llvm::map_to_vector(
                                  plain.front().getTerminator()->getOperands(),
                                  [&](Value x) { return values.lookup(x); }));
  func->setAttr(alg::kFusedAttr, b.getUnitAttr());
}

namespace {
class FormRegions : public impl::FormRegionsBase<FormRegions> {
public:
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    createPlanTilesPass()->getDependentDialects(registry);
    for (const OpPassManager &pipeline : pipelines)
      pipeline.getDependentDialects(registry);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<Setting> setting =
        loadSetting(&getContext(), target, machineFile, *typical);
    if (failed(setting) || failed(setting->typical.checkNames(module)) ||
        failed(checkOptions()))
      return signalPassFailure();
    SymbolTable symbols(module);
    for (auto func : llvm::to_vector(module.getOps<func::FuncOp>())) {
      if (!isAsWritten(func) ||
          (choice == "whole" && !Detached::isNeeded(func)))
        continue;
      if (failed(checkFormula(func)) || failed(divide(func, *setting, symbols)))
        return signalPassFailure();
    }
  }

private:
  LogicalResult checkOptions() {
    Location nowhere = UnknownLoc::get(&getContext());
    if (!llvm::is_contained({"best", "unfused", "whole"}, StringRef(choice)))
      return emitError(nowhere)
             << "`regions` must be best, unfused or whole, not '" << choice
             << "'";
    if (pipelines.size() != 1)
      return emitError(nowhere, "-alg-form-regions needs one pipeline");
    return success();
  }

  LogicalResult divide(func::FuncOp func, const Setting &setting,
                       SymbolTable &symbols) {
    std::unique_ptr<Detached> detached;
    if (Detached::isNeeded(func))
      detached = std::make_unique<Detached>(func);
    OwningOpRef<func::FuncOp> plain =
        makePlainProgram(detached ? detached->getFormula() : func);
    if (!plain && detached)
      return emitError(func.getLoc(),
                       "beside an update or a scan, no reduction or "
                       "stored value may have more than ")
             << kMostAxes << " indices; merge some";
    if (!plain)
      return success();
    storeFactors(*plain);
    // The copies below add padding, which is no part of the bound.
    double products = boundProducts(*plain, setting);
    copyFactors(*plain, setting);
    unfoldWindows(*plain, setting);
    chooseLayouts(*plain, setting);
    storePartials(*plain, setting);
    deriveTypicalData(*plain, setting);
    Program program(*plain, setting,
                    detached ? detached->findAwaited(*plain)
                             : Program::Awaited());
    RegionTrials trials(program, pipelines.front(), setting);
    RegionSearch search(program, trials, setting);

    TensorSet all(program.size());
    std::iota(all.begin(), all.end(), 0);
    // A formula keeps more of how it was written than its plain program does.
    bool mayBeWhole = !detached && program.canFuse(all) &&
                      (choice == "best" || program.size() == 1);
    if (mayBeWhole) {
      if (program.size() == 1)
        return success();
      trials.set(all, func);
      if (search.isWholeEnough())
        return success();
    }
    if (choice != "unfused")
      search.run();
    if (mayBeWhole && search.prefersWhole())
      return success();

    auto chosen =
        llvm::map_to_vector(search.getRegions(), [&](const TensorSet &region) {
          return &trials.get(region);
        });
    trials.fuse(chosen);
    Bound bound = {.memory = boundMemory(*plain, setting)};
    for (RegionTrial *trial : chosen)
      bound.products += trial->bound.products;
    bound.products = std::min(bound.products, products);
    // Only the whole knows what a mask spares the products before it.
    if (RegionTrial *whole = mayBeWhole ? &trials.get(all) : nullptr;
        whole && !whole->stages.empty())
      bound = {whole->bound.memory,
               std::min(bound.products, whole->bound.products)};
    if (Bound::isReported(func))
      bound = {Bound::read(func).memory,
               std::min(bound.products, Bound::read(func).products)};
    writePlan(func, *plain, program, search.getRegions(), trials,
              detached.get(), symbols);
    bound.report(func);
    return success();
  }
};
} // namespace
} // namespace raddle::fuse
