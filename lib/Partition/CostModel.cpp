//===- CostModel.cpp - Roughly how long a stage takes ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CostModel.h"

#include "Formula/Stages.h"
#include "raddle/Target/Types.h"

#include <numeric>

using namespace mlir;
using namespace raddle;
using namespace raddle::fuse;

/// A launch, and the drain of the kernel before it.
static constexpr double kLaunchCycles = 12000;
/// The rows of one matrix instruction. A tile has one or two such strips.
static constexpr double kStrip = 64;
/// In a tile, the threads that each hold a copy of a value that lacks the row,
/// for each strip; and those that do so for one that lacks every column.
static constexpr double kCopiesDown = 32, kCopiesAcross = 4;
static constexpr double kWarp = 32, kSectorBytes = 32;
/// For each element of a factor that threads unpack.
static constexpr double kUnpackInstructions = 3;
/// How much more than its share of the DRAM's rate a multiprocessor can draw.
static constexpr double kGreed = 1.5;
/// What a cycle of a unit that is not the busiest still costs.
static constexpr double kInterference = 0.1;
/// The speed-up for which a stage is split, if it is the last or if it is not.
static constexpr double kSplitGain = 1.25, kInnerSplitGain = 2.5;

static double getBytes(Type type) {
  return std::max(getElementTypeOrSelf(type).getIntOrFloatBitWidth() / 8, 1U);
}

/// Whether `mask` confines `index` from both sides, or to one position.
static bool isNarrow(const Node &mask, Value index) {
  SetVector<const Node *> parts;
  parts.insert(&mask);
  unsigned bounds = 0;
  for (size_t next = 0; next < parts.size(); ++next) {
    const Node &part = *parts[next];
    if (part.value.getDefiningOp<arith::AndIOp>())
      parts.insert_range(part.inputs);
    else if (auto compare = part.value.getDefiningOp<arith::CmpIOp>();
             compare && part.has(index) && part.indices.size() > 1 &&
             // Any number of positions may have the same label.
             !(compare.getPredicate() == arith::CmpIPredicate::eq &&
               llvm::any_of(part.inputs, [&](const Node *side) {
                 return side->has(index) &&
                        side->value.getDefiningOp<alg::ReadOp>();
               })))
      bounds += compare.getPredicate() == arith::CmpIPredicate::eq ? 2 : 1;
  }
  return bounds >= 2;
}

namespace {

struct Tiling {
  /// Either may be null. Without a row, a block streams along one line.
  Value row, column;
  double columns = 1;
  /// Whether a tile has no row index, but a row for the vector of a product.
  bool hasVector = false;

  bool streams() const { return !row && !hasVector; }
};

/// What a kernel computes, and what it finds in memory.
struct Kernel {
  ArrayRef<Output> outputs;
  /// How many elements it reads in place of a value, or 0 to compute it.
  function_ref<double(const Node &)> countStored;

  alg::IndexSet getAxes() const {
    alg::IndexSet axes;
    for (const Output &output : outputs)
      axes.insert_range(output.axes);
    return axes;
  }
};

/// The work of one block under one tiling. As in the Tile stage, a value is
/// computed once in the innermost loop that binds an index of it.
class BlockCost {
public:
  BlockCost(const Setting &setting, const Kernel &kernel, const Tiling &tiling)
      : setting(setting), kernel(kernel), tiling(tiling) {
    Loop &root = loops.emplace_back();
    root.account = &root;
    for (Value axis : kernel.getAxes()) {
      double size = setting.getSize(axis);
      double extent = std::min(size, axis == tiling.row      ? 2 * kStrip
                                     : axis == tiling.column ? tiling.columns
                                                             : 1);
      root.indices[axis] = {extent, axis == tiling.column};
      count *= std::ceil(size / extent);
      if (axis == tiling.row)
        strips = std::ceil(extent / kStrip);
    }
    for (const Output &output : kernel.outputs) {
      visit(*output.node, root, /*isStaged=*/false);
      move(root, output.axes, getStoredType(output.node->value),
           output.axes.empty() ? ValueRange() : ValueRange(output.axes.back()));
      writtenBytes += setting.count(output.axes) *
                      getBytes(getStoredType(output.node->value));
    }
  }

  /// The kernel's time, with the sweeps over `split` cut into `parts`.
  double getCycles(Value split = {}, double parts = 1) const {
    const Machine &machine = setting.machine;
    // Blocks that stream are small, and overlap on a multiprocessor.
    double cycles = tiling.streams() ? 0 : machine.latencies.blockStart;
    for (const Loop &loop : loops) {
      double busiest = *llvm::max_element(loop.demand);
      double all = std::accumulate(loop.demand.begin(), loop.demand.end(), 0.0);
      double share = 1;
      if (split && loop.swept == split) {
        double size = setting.getSize(split);
        share = kLongestTile * std::ceil(size / parts / kLongestTile) / size;
      }
      for (const Loop *outer = &loop; outer; outer = outer->parent)
        share *= outer->multiplies ? outer->density : 1;
      cycles += share * (busiest + kInterference * (all - busiest));
    }
    auto units = static_cast<double>(machine.multiprocessors);
    double blocks = count * parts;
    cycles *= std::ceil(blocks / units);
    double drawing = std::min(units, blocks * (tiling.streams() ? 1 : kGreed));
    double memory = (getReadBytes() + writtenBytes * parts) /
                    (machine.getRate(Unit::Dram) * drawing);
    return kLaunchCycles + std::max(cycles, memory) +
           kInterference * std::min(cycles, memory);
  }

  double getReadBytes() const {
    auto bytes = llvm::make_second_range(footprints);
    return std::accumulate(bytes.begin(), bytes.end(), 0.0);
  }

  double count = 1, writtenBytes = 0;

private:
  struct Binding {
    double extent = 1;
    bool alongColumns = false;
  };

  struct Loop {
    Loop *parent = nullptr;
    llvm::SmallDenseMap<Value, Binding, 8> indices;
    /// The index of the outermost loop around this one.
    Value swept;
    /// How often the block runs the body.
    double trips = 1;
    /// The share of those trips that a mask leaves. It counts only around whole
    /// products, since any other loop could skip as much in tiles.
    double density = 1;
    bool multiplies = false;
    /// The loop whose work overlaps with this one's, and is counted with it.
    Loop *account = nullptr;
    std::array<double, numUnits> demand = {};
    DenseSet<const Node *> computed;

    Binding find(Value index) const {
      auto found = indices.find(index);
      if (found != indices.end())
        return found->second;
      return parent ? parent->find(index) : Binding();
    }
  };

  void charge(Loop &loop, Unit unit, double work) {
    loop.account->demand[static_cast<unsigned>(unit)] +=
        loop.trips * work / setting.machine.getRate(unit);
  }

  void chargeProduct(Loop &loop, Type operandType, double flops) {
    const Machine &machine = setting.machine;
    const ProductAtom &atom = machine.target->getProduct(
        getOperand(operandType).value_or(Operand::F32));
    charge(loop, getUnit(atom),
           flops * machine.getRate(getUnit(atom)) / machine.getRate(atom));
  }

  static double countElements(const Loop &loop, ValueRange indices) {
    double elements = 1;
    for (Value index : indices)
      elements *= loop.find(index).extent;
    return elements;
  }

  /// The results that threads compute for a value, padding and copies included.
  double countLanes(const Loop &loop, const Node &node, bool isStaged) const {
    double elements = countElements(loop, node.indices);
    if (tiling.streams() || isStaged)
      return std::max(elements, kWarp);
    bool hasRow = node.has(tiling.row);
    double across = hasRow ? elements / loop.find(tiling.row).extent : elements;
    bool fillsStrip = hasRow || (tiling.hasVector && node.reduces);
    return strips * (fillsStrip ? kStrip : kCopiesDown) *
           std::max(across, kCopiesAcross);
  }

  /// Moves a tile to or from memory, in which `last` give its last subscript.
  void move(Loop &loop, ValueRange indices, Type type, ValueRange last,
            double times = 1) {
    bool isDense = llvm::any_of(
        last, [&](Value index) { return loop.find(index).extent > 1; });
    charge(loop, Unit::L2,
           times * countElements(loop, indices) *
               (isDense ? getBytes(type) : kSectorBytes));
  }

  void noteFootprint(const void *tensor, double bytes) {
    footprints[tensor] = std::max(footprints[tensor], bytes);
  }

  void visitRead(const Node &node, Value tensor, Loop &home) {
    move(home, node.indices, tensor.getType(),
         node.inputs.empty() ? ValueRange()
                             : ValueRange(node.inputs.back()->indices));
    // What a gather reaches says more than the size of its table.
    double elements = setting.count(node.indices);
    bool gathers = llvm::any_of(node.inputs, [](const Node *subscript) {
      return subscript->value.getDefiningOp<alg::ReadOp>();
    });
    if (ArrayAttr shape = getShape(tensor); shape && !gathers) {
      double all = 1;
      for (Attribute size : shape)
        all *= std::max(setting.typical.evaluate(size), 1.0);
      elements = std::min(elements, all);
    }
    noteFootprint(tensor.getAsOpaquePointer(),
                  elements * getBytes(tensor.getType()));
  }

  void visit(const Node &node, Loop &from, bool isStaged) {
    Operation *op = node.value.getDefiningOp();
    if (!op || op->getNumOperands() == 0)
      return;
    Loop *home = &from;
    // A staged operand has a layout of its own, and takes nothing from outside.
    while (home->parent && !(isStaged && node.reduces) &&
           llvm::none_of(node.indices, [&](Value index) {
             return home->indices.contains(index);
           }))
      home = home->parent;
    if (!home->computed.insert(&node).second)
      return;

    if (double stored = kernel.countStored(node); stored > 0) {
      Type type = getStoredType(node.value);
      move(*home, node.indices, type, node.indices, stored);
      return noteFootprint(&node, stored * setting.count(node.indices) *
                                      getBytes(type));
    }
    if (node.bound)
      return visitReduction(node, *home);
    for (const Node *input : node.inputs)
      visit(*input, *home, isStaged);
    if (auto read = dyn_cast<alg::ReadOp>(op))
      return visitRead(node, read.getTensor(), *home);
    bool isSlow =
        isa<arith::DivFOp>(op) || (isa<math::MathDialect>(op->getDialect()) &&
                                   !isa<math::AbsFOp, math::AbsIOp>(op));
    charge(*home, isSlow ? Unit::Exponential : Unit::Issue,
           countLanes(*home, node, isStaged));
  }

  /// The operand that spans the columns, if this tiling lets the tensor cores
  /// multiply; otherwise null.
  const Node *findStagedOperand(const Node &node, ArrayRef<Value> columns) {
    if (!node.isProduct() || tiling.streams() || columns.size() != 1)
      return nullptr;
    auto [rows, staged] = node.operands;
    if (rows->has(columns.front()))
      std::swap(rows, staged);
    bool fits = (tiling.hasVector || rows->has(tiling.row)) &&
                !rows->has(columns.front()) && !staged->has(tiling.row);
    return fits ? staged : nullptr;
  }

  /// Whether threads can decode `operand` from codes of 8 bits or fewer.
  bool isPacked(const Node &operand) const {
    if (operand.reduces || kernel.countStored(operand) > 0 ||
        setting.machine.target->isAmd() ||
        !operand.value.getDefiningOp<arith::TruncFOp>())
      return false;
    return llvm::count_if(findInputs(operand.value), [&](Value input) {
             auto read = input.getDefiningOp<alg::ReadOp>();
             double bits = read && getShape(read.getTensor())
                               ? 8 * setting.countBytes(read.getTensor()) /
                                     setting.count(operand.indices)
                               : 0;
             return bits == 4 || bits == 8;
           }) == 1;
  }

  void visitReduction(const Node &node, Loop &home) {
    auto columns = llvm::filter_to_vector(node.indices, [&](Value index) {
      return home.find(index).alongColumns;
    });
    const Node *staged = findStagedOperand(node, columns);
    bool isTiled = staged || columns.empty();
    double size = setting.getSize(node.bound);
    bool isShort = isTiled && size <= kLongestTile;

    // An axis that the tile spans is reduced from what the tile holds anyway.
    const Binding axis = home.find(node.bound);
    if (isShort && !staged && axis.alongColumns && axis.extent == size) {
      for (const Node *input : node.inputs)
        visit(*input, home, /*isStaged=*/false);
      return;
    }

    // Reductions share a loop if they are in one sweep, or all fit in a tile.
    const void *owner = home.parent && !isShort ? &node : nullptr;
    Loop *&loop = nested[{&home, node.bound.getAsOpaquePointer(), owner,
                          isShort ? 0 : node.pass, isTiled}];
    auto reduce = node.value.getDefiningOp<alg::ReduceOp>();
    if (!loop) {
      loop = &loops.emplace_back();
      double extent = isTiled ? std::min<double>(size, kLongestTile) : 1;
      double trips = std::ceil(size / extent);
      // One row at a time is no way to take what tiles could skip as well.
      if (!isTiled && !tiling.hasVector && reduce.getMask() &&
          isNarrow(*node.inputs.back(), node.bound))
        loop->density = std::min(2 / trips, 1.0);
      loop->parent = &home;
      loop->indices[node.bound] = {extent, isTiled};
      loop->swept = home.parent ? home.swept : node.bound;
      loop->trips = home.trips * trips;
      loop->account = isShort && home.parent ? home.account : loop;
    }

    for (const Node *input : node.inputs) {
      auto before = loop->account->demand;
      visit(*input, *loop, input == staged);
      if (!staged || input == staged || !isPacked(*input))
        continue;
      loop->account->demand = before;
      charge(*loop, Unit::L2, countElements(*loop, input->indices));
      charge(*loop, Unit::Issue,
             kUnpackInstructions *
                 countLanes(*loop, *input, /*isStaged=*/false));
    }
    double depth = loop->find(node.bound).extent;
    double terms = countLanes(home, node, /*isStaged=*/false) * depth;
    for (Loop *outer = &home; staged && outer; outer = outer->parent)
      outer->multiplies = true;
    // No other block hides the wait for each position's reads.
    if (!isTiled && !tiling.streams())
      terms = std::max(terms,
                       static_cast<double>(setting.machine.latencies.shared) *
                           setting.machine.getRate(Unit::Issue));
    if (staged)
      chargeProduct(*loop, node.operandType, 2 * terms);
    else
      charge(*loop, Unit::Issue,
             isTiled
                 ? std::max(terms / (tiling.streams() ? kWarp : kCopiesAcross),
                            kWarp)
                 : terms);
  }

  const Setting &setting;
  const Kernel &kernel;
  Tiling tiling;
  double strips = 1;
  std::deque<Loop> loops;
  std::map<std::tuple<Loop *, const void *, const void *, unsigned, bool>,
           Loop *>
      nested;
  llvm::MapVector<const void *, double> footprints;
};

} // namespace

static void forEachTiling(const Setting &setting, const Kernel &kernel,
                          function_ref<void(const BlockCost &)> use) {
  SmallVector<Value> axes = llvm::to_vector(kernel.getAxes());
  axes.push_back(nullptr);
  for (Value row : axes) {
    for (Value column : axes) {
      if (row && row == column)
        continue;
      // A block that streams can walk a whole line, and keep what it found.
      double size = column ? setting.getSize(column) : 1;
      use(BlockCost(setting, kernel, {row, column, kLongestTile}));
      if (size > (row ? kStrip : kLongestTile))
        use(BlockCost(setting, kernel, {row, column, row ? kStrip : size}));
      if (!row)
        use(BlockCost(setting, kernel, {row, column, kLongestTile, true}));
    }
  }
}

static StageCost findBestTiling(const Setting &setting, const Kernel &kernel) {
  StageCost best = {kInfinity};
  forEachTiling(setting, kernel, [&](const BlockCost &block) {
    if (double cycles = block.getCycles(); cycles < best.cycles)
      best = {cycles, {}, 1, cycles};
  });
  return best;
}

/// The reductions that will be swept, by their index.
static llvm::MapVector<Value, SmallVector<Output>>
findSweeps(const Kernel &kernel) {
  alg::IndexSet axes = kernel.getAxes();
  SetVector<const Node *> reached;
  for (const Output &output : kernel.outputs)
    reached.insert(output.node);
  llvm::MapVector<Value, SmallVector<Output>> sweeps;
  for (size_t next = 0; next < reached.size(); ++next) {
    const Node &node = *reached[next];
    if (kernel.countStored(node) > 0)
      continue;
    reached.insert_range(node.inputs);
    if (node.bound && llvm::all_of(node.indices, [&](Value index) {
          return axes.contains(index);
        }))
      sweeps[node.bound].push_back({&node, node.indices});
  }
  return sweeps;
}

static constexpr double kGainPerDoubling = 1.1;

/// The best way to run `sweeps` in parts, and then the rest of `kernel`.
static StageCost findBestSplit(const Setting &setting, const Kernel &kernel,
                               Value index, ArrayRef<Output> sweeps) {
  StageCost best = {kInfinity, index};
  double most =
      std::min<double>(kLongestTile, setting.getSize(index) / kLongestTile);
  Kernel first = {sweeps, kernel.countStored};
  SmallVector<Value> axes = llvm::to_vector(first.getAxes());
  axes.push_back(index);
  if (most < 2 || !canStore(axes))
    return best;

  auto units = static_cast<double>(setting.machine.multiprocessors);
  double lowest = kInfinity;
  forEachTiling(setting, first, [&](const BlockCost &block) {
    for (double waves : {1, 2, 4}) {
      // Partial results stay small beside the inputs.
      double parts = std::floor(
          std::min({most, waves * units / block.count,
                    block.getReadBytes() / (2 * block.writtenBytes)}));
      if (parts < 2)
        continue;
      // More parts take more of the user's memory, and must earn it.
      double cycles = block.getCycles(index, parts),
             price = cycles * std::pow(kGainPerDoubling, std::log2(waves));
      if (price < std::exchange(lowest, std::min(lowest, price)))
        best = {cycles, index, static_cast<int64_t>(parts)};
    }
  });
  if (best.parts < 2)
    return best;

  auto countStored = [&](const Node &node) {
    bool isPartial = llvm::any_of(
        sweeps, [&](const Output &sweep) { return sweep.node == &node; });
    return isPartial ? static_cast<double>(best.parts)
                     : kernel.countStored(node);
  };
  best.cycles += findBestTiling(setting, {kernel.outputs, countStored}).cycles;
  unsigned passes = 0;
  for (const Output &sweep : sweeps)
    passes = std::max(passes, sweep.node->pass);
  best.cycles += passes * kLaunchCycles;
  return best;
}

StageCost fuse::estimateStage(ArrayRef<Output> outputs, IsStored isStored,
                              bool feedsKernel, const Setting &setting) {
  auto countStored = [&](const Node &node) { return isStored(node) ? 1.0 : 0; };
  Kernel kernel = {outputs, countStored};
  StageCost best = findBestTiling(setting, kernel);
  double worthwhile =
      best.cycles / (feedsKernel ? kInnerSplitGain : kSplitGain);
  for (auto &[index, sweeps] : findSweeps(kernel)) {
    StageCost split = findBestSplit(setting, kernel, index, sweeps);
    if (split.cycles < std::min(worthwhile, best.cycles))
      std::tie(best.cycles, best.split, best.parts) =
          std::tie(split.cycles, split.split, split.parts);
  }
  return best;
}
