//===- Emitter.cpp - Emits a kernel through its selectors -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emitter.h"

#include "Alg/Sizes.h"
#include "Threads.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "raddle/Package/Attributes.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace raddle::pipe;
using namespace raddle::tile;
using enum raddle::alg::SizeOperator;

namespace raddle::emit {

Emitter::Emitter(KernelOp kernel, LLVM::LLVMFuncOp function, ThreadBuilder &b)
    : kernel(kernel), target(kernel.getArchitecture()), function(function),
      parameters(function), registers(b, target), b(b) {}

/// Calls `hook` on the last selector, whose `inner` goes on to the one before.
static void nest(
    ArrayRef<std::unique_ptr<Selector>> selectors,
    function_ref<void(Selector &, Selector::Inner)> hook,
    Selector::Inner innermost = [] {}) {
  if (selectors.empty())
    return innermost();
  hook(*selectors.back(),
       [&] { nest(selectors.drop_back(), hook, innermost); });
}

int64_t Emitter::countThreads() {
  int64_t warps = 0;
  for (RoleOp role : kernel.getOps<RoleOp>())
    warps += role.getWarps();
  return llvm::divideCeilSigned(warps, warpgroupWarps) * warpgroupWarps *
         target.lanes;
}

LogicalResult Emitter::run(Threads &threads, LLVM::GlobalOp sharedMemory) {
  SmallVector<RoleOp> roles(kernel.getOps<RoleOp>());
  if (roles.empty() ||
      !llvm::all_of(*kernel.getBody(),
                    llvm::IsaPred<RoleOp, RingOp, arith::ConstantOp>))
    return kernel.emitOpError(
        "is not specialized; run -raddle-specialize first");
  b.setInsertionPointToStart(function.addEntryBlock(b));
  thread = threads.getThread();
  lane = b.rem(thread, target.lanes);
  // Branches on this are then known to be the same for a whole warp, which lets
  // addresses and descriptors stay in uniform registers.
  warp = threads.readFirstLane(b.div(thread, target.lanes));
  sharedBase = LLVM::PtrToIntOp::create(
      b, b.getI32Type(), LLVM::AddressOfOp::create(b, sharedMemory));
  allocateStagingBuffers();
  for (const auto &selector : selectors)
    selector->reserve();
  for (arith::ConstantOp constant : kernel.getOps<arith::ConstantOp>())
    emitOp(constant);
  nest(selectors, [](Selector &next, auto inner) { next.begin(inner); });
  emitRoles(roles, 0);
  NamedAttrList launch;
  nest(selectors, [&](Selector &next, auto inner) { next.end(launch, inner); });
  LLVM::ReturnOp::create(b, ValueRange());
  if (sharedBytes > target.maxSharedBytes)
    return emitError(kernel.getLoc())
           << "the kernel needs " << sharedBytes
           << " bytes of shared memory, and " << target.name << " has "
           << target.maxSharedBytes;

  for (auto [key, value] : {std::pair("threads", countThreads()),
                            std::pair("shared_bytes", sharedBytes)}) {
    launch.set(key, b.getI64IntegerAttr(value));
    kernel.addToReport(key, b.getI64IntegerAttr(value));
  }
  launch.set("blocks", countBlocks());
  launch.set("parameters", parameters.finish());
  launch.set("requires", kernel.getRequirements().value_or(b.getArrayAttr({})));
  function->setAttr(kLaunchAttr, launch.getDictionary(b.getContext()));
  function->setAttr(kReportAttr, kernel.getReportAttr());
  return failure(hasFailed);
}

Attribute Emitter::countBlocks() {
  if (!kernel.getPersistent())
    return kernel.getBlocks();
  Attribute room = alg::getMultiprocessorsExpr(b.getContext());
  if (kernel.getResidents() > 1)
    room = makeSize(Multiply, room, kernel.getResidents());
  if (Attribute size = b.getI64IntegerAttr(kernel.getCluster());
      kernel.getCluster() > 1)
    room = makeSize(
        Max, makeSize(Subtract, room, makeSize(Remainder, room, size)), size);
  return makeSize(Min, kernel.getBlocks(), room);
}

int64_t Emitter::allocate(int64_t bytes) {
  return std::exchange(sharedBytes, sharedBytes + bytes);
}

void Emitter::allocateStagingBuffers() {
  llvm::MapVector<int64_t, int64_t> sizes;
  for (IssueOp issue : kernel.collect<IssueOp>())
    if (auto number = issue.getStaging())
      sizes[*number] =
          std::max(sizes[*number], issue.getRhsTile().getFootprint(target));
  for (auto [number, bytes] : sizes)
    stagingBuffers[number] = allocate(bytes);
}

void Emitter::emitRoles(ArrayRef<RoleOp> roles, int64_t firstWarp) {
  if (roles.empty())
    return;
  RoleOp role = roles.front();
  int64_t next = firstWarp + role.getWarps();
  if (firstWarp % warpgroupWarps == 0)
    for (const auto &selector : selectors)
      selector->enterWarpgroup(role);
  auto emitRole = [&] {
    nest(
        selectors,
        [&](Selector &next, auto inner) { next.emitRole(role, inner); },
        [&] { emitBlock(*role.getBody()); });
  };
  if (role.getWarps() > 1 && roles.size() == 1)
    return emitRole();
  b.when(b.compare(arith::CmpIPredicate::ult, warp, next), emitRole,
         [&] { emitRoles(roles.drop_front(), next); });
}

Values Emitter::evaluate(Region &region, ValueRange arguments) {
  registers.spread(region.getArguments(), arguments);
  for (Operation &op : region.front().without_terminator())
    emitOp(&op);
  return registers.flatten(region.front().back().getOperands());
}

void Emitter::emitBlock(Block &block) {
  for (Operation &op : block)
    if (!hasFailed)
      emitOp(&op);
}

void Emitter::emitOp(Operation *op) {
  b.setLoc(op->getLoc());
  for (const auto &selector : selectors)
    selector->prepare(op);
  for (const auto &selector : llvm::reverse(selectors))
    if (selector->select(op))
      return;
  op->emitOpError("cannot be emitted here");
  hasFailed = true;
}

void Emitter::finishStores() {
  for (const auto &selector : llvm::reverse(selectors))
    selector->finishStores();
}

} // namespace raddle::emit
