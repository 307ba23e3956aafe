//===- Specialize.cpp - Splits a scheduled kernel into roles --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "LoopWriter.h"
#include "raddle/Specialize/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace raddle::tile;
using namespace raddle::pipe;

namespace raddle {

#define GEN_PASS_DEF_SPECIALIZEPASS
#include "raddle/Specialize/Passes.h.inc"

namespace {

/// Writes a role's code outside the loop. Each role computes for itself what it
/// needs, when it first needs it.
class RoleWriter {
public:
  RoleWriter(RoleOp role, const Rings &rings)
      : b(ImplicitLocOpBuilder::atBlockEnd(role.getLoc(), role.getBody())),
        rings(rings) {}

  void fill(LoadOp load) {
    provideInputs(load);
    auto fill = FillOp::create(b, rings.at(load), getZero());
    auto inner = OpBuilder::atBlockEnd(&fill.getRegion().emplaceBlock());
    IRMapping local = mapping;
    YieldOp::create(inner, load.getLoc(),
                    inner.clone(*load, local)->getResults());
  }

  void run(LoopOp loop, const Timetable &table, int64_t minTrips) {
    for (Value bound :
         {loop.getTrips(), loop.getInteriorBegin(), loop.getInteriorEnd()})
      provide(bound);
    for (Action action : table.actions) {
      for (auto [init, next] : llvm::zip(loop.getInits(), loop.getYielded()))
        if (next.getDefiningOp() == action.step)
          provide(init);
      for (Value input : action.step.getInputs())
        if (input.getParentBlock() != loop.getBody())
          provide(input);
    }
    LoopWriter(loop, table, rings, mapping, b).write(minTrips);
  }

  void copy(Operation *op) {
    provideInputs(op);
    b.clone(*op, mapping);
  }

private:
  Value getZero() { return arith::ConstantIntOp::create(b, 0, 32); }

  void provideInputs(Operation *op) {
    SetVector<Value> inputs(op->operand_begin(), op->operand_end());
    getUsedValuesDefinedAbove(op->getRegions(), inputs);
    for (Value input : inputs)
      provide(input);
  }

  void provide(Value value) {
    if (mapping.contains(value))
      return;
    Operation *op = value.getDefiningOp();
    if (isa<LoadOp>(op)) {
      auto wait = WaitOp::create(b, value.getType(), rings.at(op), getZero());
      mapping.map(value, wait.getResult(0));
    } else if (auto product = dyn_cast<ProductOp>(op)) {
      provideInputs(product);
      Value started = issueProduct(b, product, mapping);
      SmallVector<Value> factors;
      if (isRegisterTile(product.getLhs().getType()))
        factors.push_back(mapping.lookup(product.getLhs()));
      mapping.map(value,
                  RetireOp::create(b, value.getType(), 0, started, factors)
                      .getResult(0));
    } else {
      copy(op);
    }
  }

  ImplicitLocOpBuilder b;
  const Rings &rings;
  IRMapping mapping;
};

Rings createRings(KernelOp kernel, OpBuilder &b) {
  Rings rings;
  auto create = [&](Operation *loader, int64_t depth, int64_t releases) {
    auto type = b.getType<RingType>(llvm::to_vector(loader->getResultTypes()));
    rings[loader] = RingOp::create(b, loader->getLoc(), type, depth, releases);
  };
  for (LoadOp load : kernel.getOps<LoadOp>())
    create(load, 1, 0);
  kernel.walk([&](StepOp step) {
    if (step.isLoad())
      create(
          step, step.getDepthAttr().getInt(),
          llvm::count_if(kernel.getLoop().getOps<StepOp>(), [&](StepOp reader) {
            return reader.getSources().contains(step);
          }));
  });
  return rings;
}

LogicalResult verifyScheduled(KernelOp kernel) {
  auto hasRole = [](StoreOp store) { return store.getRole().has_value(); };
  if (!kernel.getRegisters() ||
      !llvm::all_of(kernel.getOps<StoreOp>(), hasRole))
    return kernel.emitOpError("has no roles; run -raddle-solve-schedule first");
  LoopOp loop = kernel.getLoop();
  return success(!loop || (succeeded(loop.verifySteps()) &&
                           llvm::all_of(loop.getOps<StepOp>(), [](StepOp step) {
                             return succeeded(step.verifyScheduled());
                           })));
}

void specialize(KernelOp kernel) {
  SmallVector<Operation *> originals(
      llvm::make_pointer_range(*kernel.getBody()));
  SmallVector<LoadOp> loads(kernel.getOps<LoadOp>());
  SmallVector<StoreOp> stores(kernel.getOps<StoreOp>());
  ArrayRef<int64_t> registers = kernel.getRegistersAttr();
  int64_t numWide = 0;
  for (StoreOp store : stores)
    numWide = std::max(numWide, store.getRoleAttr().getInt() + 1);

  // With fewer trips than stages, a prologue would start trips that do not
  // exist.
  LoopOp loop = kernel.getLoop();
  SmallVector<Timetable> tables;
  if (loop)
    tables = makeTimetables(loop, registers.size());
  int64_t minTrips = 0;
  for (const Timetable &table : tables)
    minTrips = std::max(minTrips, table.lastStage - table.firstStage);

  auto b = OpBuilder::atBlockEnd(kernel.getBody());
  Rings rings = createRings(kernel, b);
  int64_t firstLoader = numWide < std::ssize(registers) ? numWide : 0;
  for (int64_t number = 0; number < std::ssize(registers); ++number) {
    auto role = RoleOp::create(b, kernel.getLoc(), number < numWide ? 4 : 1,
                               registers[number]);
    role.getRegion().emplaceBlock();
    RoleWriter writer(role, rings);
    if (number == firstLoader)
      for (LoadOp load : loads)
        writer.fill(load);
    if (loop)
      writer.run(loop, tables[number], minTrips);
    for (StoreOp store : stores)
      if (store.getRole() == number)
        writer.copy(store);
  }
  for (Operation *op : llvm::reverse(originals))
    op->erase();
  kernel.removeRegistersAttr();
}

struct SpecializePass : impl::SpecializePassBase<SpecializePass> {
  void runOnOperation() override {
    for (KernelOp kernel : getOperation().getOps<KernelOp>()) {
      if (failed(verifyScheduled(kernel)))
        return signalPassFailure();
      specialize(kernel);
    }
  }
};

} // namespace
} // namespace raddle
