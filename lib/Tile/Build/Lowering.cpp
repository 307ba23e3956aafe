//===- Lowering.cpp - Builds the kernel for one tiling --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Lowering.h"

#include "Arithmetic.h"
#include "Columns.h"
#include "Frames.h"
#include "GlobalMemory.h"
#include "Grid.h"
#include "Loads.h"
#include "Loops.h"
#include "PackedFactors.h"
#include "Positions.h"
#include "Products.h"
#include "Ranges.h"
#include "Redo.h"
#include "Reductions.h"
#include "Steps.h"
#include "Stores.h"
#include "Surveys.h"
#include "Tables.h"
#include "UnorderedAdds.h"

using namespace mlir;

namespace raddle::tile {

Lowering::Lowering(Formula &formula, const Tiling &tiling,
                   const Machine &machine)
    : formula(formula), machine(machine), tiling(tiling),
      builder(tiling.arrangement, formula.function.getLoc(),
              OpBuilder(formula.function.getContext())) {
  std::apply(
      [&]<typename... Kinds>(std::unique_ptr<Kinds> &...each) {
        ((each = std::make_unique<Kinds>(*this)), ...);
      },
      parts);
}

Lowering::~Lowering() = default;

void Lowering::build(KernelOp planned) {
  kernel = planned;
  if (!kernel.getRequirementsAttr())
    kernel.setRequirementsAttr(builder.getArrayAttr({}));
  kernel.setWarps(tiling.arrangement.getThreads() / machine.target->lanes);
  if (tiling.tactics.residents > 1)
    kernel.setResidents(tiling.tactics.residents);
  builder.setInsertionPointToStart(kernel.getBody());
  get<Redo>().findLateRedos();
  get<Grid>().bindGrid();
  if (formula.steps)
    get<Steps>().run();
  else
    get<Grid>().storeResults();
  get<GlobalMemory>().keepRows();

  tiling.otherLoops = kernel.getLoops().size() > 1;

  SmallVector<Attribute> slow;
  for (Operation *product : get<Reductions>().slowProducts) {
    slow.push_back(builder.getDictionaryAttr(
        {{"index",
          builder.getStringAttr(Formula::getName(getBoundIndex(product)))},
         {"line", LocationAttr(product->getLoc())}}));
  }
  kernel.addToReport("off_tensor_cores", builder.getArrayAttr(slow));
  kernel.addToReport("declined", builder.getArrayAttr(declined.getArrayRef()));
}

} // namespace raddle::tile
