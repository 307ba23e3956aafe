//===- AddCopiers.cpp - Kernels that align a view at launch ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A view that a stage's best kernel cannot read goes to its fallback, which may
// be many times slower than a copy and the best kernel together. Such an
// argument gets a *copier*, which the runtime launches if the view calls for
// it.
//
//===----------------------------------------------------------------------===//

#include "Formula/Formula.h"
#include "Search.h"
#include "raddle/Machine/Load.h"
#include "raddle/Package/Attributes.h"
#include "raddle/Tile/Passes.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace raddle::tile;

namespace raddle {
#define GEN_PASS_DEF_ADDCOPIERSPASS
#include "raddle/Tile/Passes.h.inc"

/// How many times over a copy must pay for itself at the typical sizes, since
/// the sizes of a call may differ.
constexpr double leastReturn = 2;
/// The rows and the columns of a copier's tile, where a warp has 32 lanes.
constexpr double copiedSide = 64;

/// Whether data decides which elements are read, as of a cache of pages. A call
/// may then need very little of a very large tensor.
static bool isGathered(BlockArgument argument) {
  return llvm::any_of(argument.getUsers(), [](Operation *user) {
    auto read = dyn_cast<alg::ReadOp>(user);
    return read && llvm::any_of(fuse::findInputs(read.getSubscripts()),
                                [](Value input) {
                                  return input.getDefiningOp<alg::ReadOp>();
                                });
  });
}

/// The cycles to copy a tensor of that `shape`. Idle lanes count as elements.
static double predictCopy(ArrayAttr shape, Type element,
                          const alg::Typical &typical, const Machine &machine) {
  double elements = 1, rows = 1, columns = 1;
  for (Attribute size : shape) {
    rows = std::max(rows, columns);
    columns = std::max(typical.evaluate(size), 1.0);
    elements *= columns;
  }
  for (double side : {rows, columns})
    elements *= std::max(copiedSide / side, 1.0);
  double bytes =
      elements * std::max(element.getIntOrFloatBitWidth() / 8.0, 1.0);
  return static_cast<double>(machine.latencies.launch) +
         2 * bytes / machine.getRate(Unit::Dram) /
             static_cast<double>(machine.multiprocessors);
}

/// The arguments of `stage` whose copies each take much less than `cycles`, and
/// less together.
static SmallVector<BlockArgument> findCheapToCopy(func::FuncOp stage,
                                                  double cycles,
                                                  const alg::Typical &typical,
                                                  const Machine &machine) {
  SmallVector<std::pair<double, BlockArgument>> costs;
  for (BlockArgument x : stage.getArguments())
    if (auto shape = stage.getArgAttrOfType<ArrayAttr>(x.getArgNumber(),
                                                       alg::kShapeAttr);
        shape && !shape.empty() && !isGathered(x))
      costs.emplace_back(
          predictCopy(shape, getElementTypeOrSelf(x), typical, machine), x);
  llvm::stable_sort(costs, llvm::less_first());
  SmallVector<BlockArgument> cheap;
  double total = 0;
  for (auto [cost, argument] : costs)
    if (total += cost; leastReturn * cost < cycles && total < cycles)
      cheap.push_back(argument);
  return cheap;
}

/// A function that returns the elements of its argument.
static func::FuncOp buildIdentity(Type element, int64_t rank, Location loc) {
  ImplicitLocOpBuilder b(loc, loc.getContext());
  auto type = RankedTensorType::get(
      SmallVector<int64_t>(rank, ShapedType::kDynamic), element);
  auto function =
      func::FuncOp::create(b, llvm::formatv("copy_{0}", element).str(),
                           b.getFunctionType(type, type));
  function.setPrivate();
  b.setInsertionPointToStart(function.addEntryBlock());
  SmallVector<Attribute> shape;
  SmallVector<Value> axes;
  for (int64_t axis : llvm::seq(rank)) {
    shape.push_back(b.getStringAttr("N" + Twine(axis)));
    axes.push_back(
        alg::IndexOp::create(b, "i" + std::to_string(axis), shape.back()));
  }
  function.setArgAttr(0, alg::kShapeAttr, b.getArrayAttr(shape));
  function.setResultAttr(0, alg::kShapeAttr, b.getArrayAttr(shape));
  Value value = alg::ReadOp::create(b, function.getArgument(0), axes);
  func::ReturnOp::create(
      b, alg::TensorOp::create(b, type, value, axes).getResult());
  return function;
}

/// Either of the last two axes may run along memory, so the tile is square.
static OwningOpRef<KernelOp> planCopy(func::FuncOp identity,
                                      const Machine &machine) {
  alg::Typical typical;
  Formula formula(identity, typical);
  Arrangement square = {machine.target, 8, {4, 8}};
  return planKernel(formula, {.row = formula.axes[formula.axes.size() - 2],
                              .column = formula.axes.back(),
                              .arrangement = square,
                              .aligned = false,
                              .columns = square.getQuantum()});
}

namespace {

struct AddCopiersPass : impl::AddCopiersPassBase<AddCopiersPass> {
  using Base::Base;

  void runOnOperation() override {
    std::optional<Machine> machine =
        loadMachine(&getContext(), target, machineFile);
    if (!machine)
      return signalPassFailure();
    SymbolTable symbols(getOperation());
    llvm::MapVector<Type, SmallVector<BlockArgument>> copied;
    for (BlockArgument argument : findCopied(symbols, *machine))
      copied[getElementTypeOrSelf(argument)].push_back(argument);
    for (auto &[element, arguments] : copied) {
      // The runtime gives leading axes of one element to a lower rank.
      int64_t rank = 2;
      for (BlockArgument argument : arguments)
        rank = std::max(rank, cast<ShapedType>(argument.getType()).getRank());
      func::FuncOp copier = buildIdentity(
          element, rank, arguments.front().getOwner()->getParentOp()->getLoc());
      copier->setAttr(kCopierAttr, UnitAttr::get(&getContext()));
      auto name = FlatSymbolRefAttr::get(symbols.insert(copier));
      symbols.insert(planCopy(copier, *machine).release());
      for (BlockArgument argument : arguments)
        cast<func::FuncOp>(argument.getOwner()->getParentOp())
            .setArgAttr(argument.getArgNumber(), kCopiedByAttr, name);
    }
  }

  /// Arguments of operators. What passes between stages is always aligned.
  SetVector<BlockArgument> findCopied(SymbolTable &symbols,
                                      const Machine &machine) {
    DenseMap<Operation *, SmallVector<func::CallOp>> calls;
    getOperation().walk([&](func::CallOp call) {
      calls[symbols.lookup(call.getCallee())].push_back(call);
    });
    SetVector<BlockArgument> copied;
    DenseMap<Operation *, double> fastest;
    for (KernelOp kernel : getOperation().getOps<KernelOp>()) {
      if (!kernel.getPlanAttr() || !kernel.getCycles())
        continue;
      auto stage = symbols.lookup<func::FuncOp>(kernel.getFunction());
      double cycles = kernel.getCyclesAttr().getValueAsDouble();
      double loss = cycles - fastest.try_emplace(stage, cycles).first->second;
      if (!kernel.getFallback())
        continue;
      auto typical = alg::Typical::fromAttr(kernel.getTypicalAttr());
      loss *= Formula(stage, typical).countLaunches();
      for (BlockArgument own : findCheapToCopy(stage, loss, typical, machine)) {
        if (!calls.contains(stage))
          copied.insert(own);
        for (func::CallOp call : calls.lookup(stage))
          if (auto passed =
                  dyn_cast<BlockArgument>(call.getOperand(own.getArgNumber())))
            copied.insert(passed);
      }
    }
    return copied;
  }
};

} // namespace
} // namespace raddle
