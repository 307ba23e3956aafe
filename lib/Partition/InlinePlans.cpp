//===- InlinePlans.cpp - One plan for a program of regions ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A region of several stages is a plan itself. This pass puts its calls in
// place of each call to it, and numbers the stages in the order of their first
// launch.
//
//===----------------------------------------------------------------------===//

#include "Plan.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/SymbolTable.h"
#include "raddle/Package/Attributes.h"
#include "raddle/Partition/Passes.h"

using namespace mlir;

namespace raddle::fuse {
#define GEN_PASS_DEF_INLINEPLANS
#include "raddle/Partition/Passes.h.inc"

static bool isPlan(func::FuncOp func) {
  return !func.getOps<func::CallOp>().empty();
}

static void inlineCall(func::CallOp call, func::FuncOp region) {
  OpBuilder b(call);
  IRMapping values;
  values.map(region.getArguments(), call.getOperands());
  for (Operation &op : region.front().without_terminator())
    b.clone(op, values);
  call.replaceAllUsesWith(
      llvm::map_to_vector(region.front().getTerminator()->getOperands(),
                          [&](Value x) { return values.lookup(x); }));
  call.erase();
}

static void inlineRegions(func::FuncOp plan, SymbolTable &symbols) {
  SetVector<func::FuncOp> regions;
  for (func::CallOp call : collect<func::CallOp>(plan)) {
    auto region = symbols.lookup<func::FuncOp>(call.getCallee());
    regions.insert(region);
    if (isPlan(region))
      inlineCall(call, region);
  }
  SmallVector<Attribute> entries;
  for (func::FuncOp region : regions) {
    if (auto own = dyn_cast_if_present<DictionaryAttr>(
            region->removeAttr(kReportAttr)))
      if (auto fusion = own.getAs<ArrayAttr>("fusion"))
        llvm::append_range(entries, fusion);
    if (isPlan(region))
      symbols.erase(region);
  }
  addToReport(plan, entries);
}

namespace {
struct InlinePlans : impl::InlinePlansBase<InlinePlans> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    auto plans = llvm::filter_to_vector(
        getOperation().getOps<func::FuncOp>(), [&](func::FuncOp func) {
          return func->hasAttr(alg::kFusedAttr) &&
                 llvm::any_of(func.getOps<func::CallOp>(),
                              [&](func::CallOp call) {
                                // A region has a report, and a stage that was
                                // cut from one has none.
                                return symbols.lookup(call.getCallee())
                                    ->hasAttr(kReportAttr);
                              });
        });
    for (func::FuncOp plan : plans) {
      inlineRegions(plan, symbols);
      numberStages(plan, symbols);
    }
  }
};
} // namespace
} // namespace raddle::fuse
