//===- LaunchOverlap.cpp - Starts while the kernel before runs ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "LaunchOverlap.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using namespace raddle::tile;

namespace raddle::emit {

/// Whether the operator launches another kernel right after this one.
static bool hasLater(tile::KernelOp kernel) {
  bool found = false;
  for (auto plan : kernel->getBlock()->getOps<func::FuncOp>())
    plan.walk([&](func::CallOp call) {
      found |= call.getCallee() == kernel.getFunction() &&
               isa_and_present<func::CallOp>(call->getNextNode());
    });
  return found;
}

void LaunchOverlap::begin(Inner inner) {
  constexpr StringLiteral letNextStart = "griddepcontrol.launch_dependents;";
  isSecondWarp = b.equal(warp, 1);
  inner();
  // Someone else's kernel may count on all before this one having ended.
  bool isFollowed = hasLater(kernel);
  if (isFollowed)
    b.ptx(letNextStart);
  threads.afterEarlier =
      b.ptx("griddepcontrol.wait;\n\tmov.b64 $0, 0;", {}, b.getI64Type())
          .front();
  if (!isFollowed)
    b.ptx(letNextStart);
}

void LaunchOverlap::end(NamedAttrList &launch, Inner inner) {
  launch.set("starts_early", b.getBoolAttr(true));
  inner();
  // Only now are the maps known. The first warp is setting up barriers.
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointAfterValue(isSecondWarp);
  if (Values maps = parameters.getTensorMaps(); !maps.empty())
    b.when(isSecondWarp, [&] {
      b.when(b.elect(), [&] {
        for (Value map : maps)
          b.ptx("prefetch.tensormap [$0];", map);
      });
    });
}

} // namespace raddle::emit
