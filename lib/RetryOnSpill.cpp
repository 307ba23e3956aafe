//===- RetryOnSpill.cpp - Compiles again if the assembler spills ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tile/Attributes.h"
#include "raddle/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;

namespace raddle {
#define GEN_PASS_DEF_RETRYONSPILLPASS
#include "raddle/Passes.h.inc"

namespace {

constexpr int64_t registerStep = 12;

double getCount(DictionaryAttr report, StringRef key) {
  return static_cast<double>(report.getAs<IntegerAttr>(key).getInt());
}

/// What one run of the back end has made of a function.
struct Attempt {
  /// The prediction, which leaves spills out.
  double getSeconds() const {
    auto seconds = report.getAs<FloatAttr>("predicted_seconds");
    return seconds ? seconds.getValueAsDouble() : 0;
  }

  /// Whether ptxas has the products wait for each other, whatever the schedule.
  bool isSerialized() const {
    auto notes = report.getAs<ArrayAttr>("ptxas_notes");
    return notes && llvm::any_of(notes.getAsValueRange<StringAttr>(),
                                 [](StringRef note) {
                                   return note.contains("serialized");
                                 });
  }
  /// The prediction if every trip waited out each spill: for the first-level
  /// cache, or on AMD for all loads in flight, which return in order.
  double getWorstSeconds() const {
    constexpr double outsideLoops = 1.1;
    double wait = hasCheapScratch ? 32 : 512, interval = HUGE_VAL;
    auto schedules = report.getAs<ArrayAttr>("schedules");
    // A chunk of steps takes about so long.
    if (report.getAs<StringAttr>("tiling").getValue().contains(" steps "))
      interval = 8192;
    else if (!schedules || schedules.empty())
      return HUGE_VAL;
    for (auto schedule : schedules.getAsRange<DictionaryAttr>())
      interval = std::min(interval, getCount(schedule, "ii"));
    return getSeconds() * (isSerialized() ? 2 : 1) *
           (outsideLoops + wait * getCount(report, "loop_spills") / interval);
  }

  /// How much the spills matter. A few outside the main loops do not, unless
  /// any use of scratch memory makes a launch slower.
  double getHarm() const {
    constexpr double loopWeight = 256;
    double harmlessBytes = hasCheapScratch ? 256 : 0;
    return (getCount(report, "loop_spills") + (isSerialized() ? 1 : 0)) *
               loopWeight +
           std::max(getCount(report, "spill_bytes") - harmlessBytes, 0.0);
  }

  bool isBetterThan(const Attempt &other) const {
    return getHarm() < other.getHarm() &&
           getSeconds() <= other.getWorstSeconds();
  }

  SmallVector<gpu::BinaryOp> binaries;
  /// That of its first kernel.
  DictionaryAttr report;
  bool hasCheapScratch = false;
};

using Attempts = llvm::MapVector<StringAttr, Attempt>;

Attempts findAttempts(ModuleOp module) {
  Attempts found;
  for (auto binary : module.getOps<gpu::BinaryOp>())
    for (auto object : binary.getObjects().getAsRange<gpu::ObjectAttr>())
      if (gpu::KernelTableAttr kernels = object.getKernels())
        for (gpu::KernelMetadataAttr kernel : kernels)
          if (auto report = kernel.getAttr<DictionaryAttr>("report")) {
            Attempt first = {
                {}, report, isa<NVVM::NVVMTargetAttr>(object.getTarget())};
            found.insert({kernel.getAttr<StringAttr>("function"), first})
                .first->second.binaries.push_back(binary);
          }
  return found;
}

/// Leaves a body only to plans and to the functions that spilled, each with
/// fewer registers than it had. Returns whether there is any such.
bool keepSpilling(ModuleOp source, const Attempts &last, int64_t heldBack) {
  bool found = false;
  for (auto function : source.getOps<func::FuncOp>()) {
    const auto *own = last.find(function.getSymNameAttr());
    if (own == last.end())
      continue;
    if (own->second.getHarm() == 0) {
      function.eraseBody();
      function.setPrivate();
      continue;
    }
    found = true;
    auto spare = own->second.report.getAs<IntegerAttr>("spare_registers");
    function->setAttr(tile::spareRegistersAttr,
                      Builder(source).getI64IntegerAttr(
                          (spare ? spare.getInt() : heldBack) + registerStep));
  }
  return found;
}

class RetryOnSpill : public impl::RetryOnSpillPassBase<RetryOnSpill> {
public:
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    for (const OpPassManager &pipeline : pipelines)
      pipeline.getDependentDialects(registry);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    OwningOpRef<ModuleOp> source = module.clone();
    if (!runBackEnd(module))
      return signalPassFailure();
    Attempts best = findAttempts(module), last = best;
    // With fewer registers nothing may fit, which is no error.
    ScopedDiagnosticHandler silence(&getContext(), [](Diagnostic &) {});
    for (unsigned attempt = 0;
         attempt < retries &&
         keepSpilling(*source, last, attempt * registerStep);
         ++attempt) {
      OwningOpRef<ModuleOp> again = source->clone();
      module.push_back(*again);
      if (!runBackEnd(*again))
        break;
      last = findAttempts(*again);
      for (auto &[name, own] : last) {
        if (!best.contains(name) || !own.isBetterThan(best[name]))
          continue;
        for (gpu::BinaryOp binary : own.binaries)
          binary->moveBefore(best[name].binaries.front());
        for (gpu::BinaryOp binary : std::exchange(best[name], own).binaries)
          binary.erase();
      }
    }
  }

private:
  bool runBackEnd(ModuleOp module) {
    return llvm::all_of(pipelines, [&](OpPassManager &pipeline) {
      return succeeded(runPipeline(pipeline, module));
    });
  }
};

} // namespace
} // namespace raddle
