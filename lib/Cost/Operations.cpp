//===- Operations.cpp - What tile operations cost on a machine ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "raddle/Cost/Cost.h"

#include "Tile/ColumnSets.h"

#include "Tile/Slice.h"
#include "Tile/Unpacking.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SmallSet.h"
#include "llvm/ADT/TypeSwitch.h"

#include <set>

using namespace mlir;
using namespace raddle::tile;

namespace raddle {

void Cost::add(const Cost &other, double times) {
  for (auto [mine, theirs] : llvm::zip(demand, other.demand))
    mine += theirs * times;
  stall += other.stall * times;
}

Unit Cost::getBusiestUnit() const {
  return static_cast<Unit>(llvm::max_element(demand) - demand.begin());
}

namespace {

/// Instructions per element.
struct Mix {
  double fma = 0, alu = 0, exponential = 0;
  /// Those of `fma` that are issued two at a time.
  double paired = 0;
};

bool isOne(Value value) {
  if (auto repeated = value.getDefiningOp<BroadcastOp>())
    value = repeated.getSource();
  return matchPattern(value, m_OneFloat());
}

bool isNegation(arith::XOrIOp op) {
  Value other = op.getRhs();
  if (auto repeated = other.getDefiningOp<BroadcastOp>())
    other = repeated.getSource();
  return other.getType().isInteger(1) && matchPattern(other, m_One());
}

Mix getIntegerMix(Operation *op) {
  return {.alu =
              getElementTypeOrSelf(op->getResult(0)).isInteger(64) ? 2.0 : 1.0};
}

Mix getMix(Operation *op, const Architecture &target) {
  return llvm::TypeSwitch<Operation *, Mix>(op)
      .Case<arith::NegFOp, math::AbsFOp, arith::BitcastOp, BroadcastOp,
            PermuteOp>([](auto) { return Mix{}; })
      .Case([](arith::XOrIOp op) {
        // Whatever uses a predicate can negate it.
        return isNegation(op) ? Mix{} : getIntegerMix(op);
      })
      .Case<arith::AddFOp, arith::SubFOp, arith::MulFOp, math::FmaOp>(
          [&](auto) {
            return Mix{.fma = 1, .paired = target.computesPairs ? 1.0 : 0};
          })
      .Case([&](math::Exp2Op op) {
        auto eighths = op->getAttrOfType<IntegerAttr>(polynomialAttr);
        double share = eighths ? static_cast<double>(eighths.getInt()) / 8 : 0;
        return Mix{9 * share, 3 * share, 1 - share,
                   target.computesPairs ? 8 * share : 0};
      })
      .Case<math::Log2Op, math::LogOp>([&](auto) {
        return Mix{target.logarithm.fma, target.logarithm.alu,
                   target.logarithm.exponential};
      })
      .Case<math::RsqrtOp, math::SqrtOp>(
          [](auto) { return Mix{.exponential = 1}; })
      .Case([&](arith::DivFOp op) {
        return Mix{.fma = isOne(op.getLhs()) ? 0 : target.division.fma,
                   .exponential = 1};
      })
      .Case([](math::ExpOp) { return Mix{.fma = 2, .exponential = 1}; })
      .Case([](math::TanhOp) {
        return Mix{.fma = 9, .alu = 3, .exponential = 2};
      })
      .Case<math::ErfcOp, math::Log1pOp>(
          [](auto) { return Mix{.fma = 16, .alu = 3, .exponential = 2}; })
      .Case<math::ErfOp, math::ExpM1Op, math::Log10Op, math::CbrtOp,
            math::SinOp, math::CosOp, math::PowFOp, arith::RemFOp>(
          [](auto) { return Mix{.fma = 10, .alu = 3, .exponential = 1}; })
      .Case([&](arith::TruncFOp op) {
        bool isByHand =
            !target.roundsToBf16 && getElementTypeOrSelf(op.getType()).isBF16();
        return Mix{.alu = !isByHand                  ? 0.5
                          : op->hasAttr(ofPowerAttr) ? 3.5
                                                     : 6.5};
      })
      .Default(getIntegerMix);
}

/// Whether all columns of `tile` are equal on interior trips.
bool isSameAlongRows(Value tile) {
  if (auto mask = tile.getDefiningOp<MaskOp>())
    tile = mask.getValue();
  auto repeated = tile.getDefiningOp<BroadcastOp>();
  return repeated && getShape(repeated.getSource().getType())[1] == 1;
}

class CostCounter {
public:
  CostCounter(const Machine &machine, KernelOp kernel)
      : CostCounter(machine, static_cast<double>(kernel.getWarps()),
                    kernel.hasProducts()) {}

  Cost countInterior(Block &block) && {
    SmallVector<Operation *> ops = getInteriorOps(block);
    for (Operation *op : llvm::reverse(ops))
      count(op);
    return cost;
  }

  /// Users must be counted before the operations that they use.
  void count(Operation *op) {
    if (isLeftOutOfWholeTrips(op))
      return;
    if (op->getNumResults() == 1 && isColumnSet(op->getResult(0)))
      return countSet(op);
    if (auto pattern = isa<arith::SelectOp>(op)
                           ? op->getOperand(0).getDefiningOp<PatternOp>()
                           : nullptr)
      return countSelect(pattern);
    llvm::TypeSwitch<Operation *>(op)
        .Case<LoadOp, TransposeOp, TabulateOp, DepositOp, LookUpOp, ProductOp,
              MultiplyOp, ReadOp, UnpackOp, ReduceOp, PrefixOp, SpreadOp,
              GatherOp, StoreOp, RescaleOp, scf::ForOp>(
            [&](auto concrete) { countOne(concrete); })
        .Case<LoopOp, AccumulatorOp, PatternOp>([](auto) {})
        .Case([&](MaskOp mask) {
          if (isMasked && !asksWhetherAny(mask))
            run(Unit::Alu, countElements(mask.getType()));
        })
        .Case([&](ColumnsOp columns) {
          run(Mix{.alu = columns.getBegin() ? 2.0 : 1.0},
              countElements(columns.getType()) * findShareUsed(columns));
        })
        .Case([&](IfAnyOp op) {
          for (Type flags : op.getFlags().getTypes())
            run(Unit::Fma, countElements(flags));
        })
        .Case([&](SurveyOp) {
          cost.stall += static_cast<double>(machine.latencies.loadMax);
        })
        .Case([&](SiftOp sift) { countSift(sift); })
        .Case([&](NthOp) { run(Unit::Alu, 16); })
        .Case<KeepOp, RecallOp>([&](Operation *op) {
          use(Unit::Shared, static_cast<double>(
                                countSharedBytes(op->getOperand(0).getType())));
        })
        .Default([&](Operation *op) {
          if (op->getNumResults() == 1 && !isHoisted(op))
            run(getMix(op, target),
                countElements(op->getResult(0).getType()) * findShareUsed(op));
        });
  }

  Cost cost;
  /// Whether a `tile.mask` is a select, as it is outside the interior.
  bool isMasked = false;

private:
  CostCounter(const Machine &machine, double warps, bool hasProducts)
      : machine(machine), target(*machine.target),
        lanes(static_cast<double>(target.lanes)), threads(warps * lanes),
        hasProducts(hasProducts) {}

  /// A new counter for the same kernel, which it need not walk again.
  CostCounter nest() const { return {machine, threads / lanes, hasProducts}; }

  static double countElements(Type type) {
    return static_cast<double>(
        isRegisterTile(type) ? getLayout(type).getNumRegisters() : 1);
  }

  /// Whether `-raddle-version-loops` takes it out of all trips but the last.
  bool isLeftOutOfWholeTrips(Operation *op) const {
    if (isa<arith::SelectOp>(op))
      op = op->getOperand(0).getDefiningOp();
    if (auto repeated = dyn_cast_if_present<BroadcastOp>(op))
      op = repeated.getSource().getDefiningOp();
    auto mask = dyn_cast_if_present<ColumnsOp>(op);
    return !hasProducts && mask && mask.isPrefix() &&
           isa<scf::ForOp>(op->getParentOp());
  }

  /// Whether `op` is address arithmetic that a loop of products does not
  /// change, which LLVM moves out of it.
  bool isHoisted(Operation *op) {
    Operation *loop = op->getParentOfType<LoopOp>();
    if (!loop && hasProducts)
      loop = dyn_cast<scf::ForOp>(op->getParentOp());
    if (!loop || isa<StepOp, GatherOp>(op) || op->getNumRegions() > 0 ||
        !isa<IntegerType>(getElementTypeOrSelf(op->getResult(0))) ||
        getShape(op->getResult(0).getType())[1] > 1)
      return false;
    if (auto known = hoisted.find(op); known != hoisted.end())
      return known->second;
    bool result = llvm::all_of(op->getOperands(), [&](Value operand) {
      return !loop->getRegion(0).isAncestor(operand.getParentRegion()) ||
             (operand.getDefiningOp() && isHoisted(operand.getDefiningOp()));
    });
    return hoisted[op] = result;
  }

  /// A vector access needs the address of its first element alone.
  double findShareUsed(Operation *op) {
    double share = 0;
    for (Operation *user : op->getUsers())
      if (auto gather = dyn_cast<GatherOp>(user))
        share = std::max(share, 1 / static_cast<double>(gather.getVector()));
      else
        share = std::max(share, shares.lookup_or(user, 1));
    return shares[op] = share;
  }

  void use(Unit unit, double work) {
    cost[unit] += work / machine.getRate(unit);
  }

  /// Every thread of the role runs `count` instructions on `unit`.
  void run(Unit unit, double count) {
    use(unit, count * threads);
    if (unit != Unit::Issue)
      use(Unit::Issue, count * threads);
  }

  void run(Mix mix, double elements) {
    run(Unit::Fma, mix.fma * elements);
    run(Unit::Alu, mix.alu * elements);
    run(Unit::Exponential, mix.exponential * elements);
    use(Unit::Issue, -mix.paired * std::floor(elements / 2) * threads);
    // A few elements cannot hide the latency of the instruction before.
    if (mix.fma + mix.alu + mix.exponential > 0)
      cost.stall +=
          std::max(0.0, static_cast<double>(machine.latencies.arithmetic) -
                            elements) /
          2;
  }

  /// In ptxas's code, one instruction makes predicates of about two bits.
  void countSet(Operation *op) {
    constexpr double perBound = 7, perElement = 0.5, perPacked = 1.5;
    Value flags = op->getResult(0);
    const RegisterLayout &layout = getLayout(flags.getType());
    auto rows = static_cast<double>(layout.collapse(1).getNumRegisters());
    double words =
        std::ceil(countElements(flags.getType()) / rows / setWordBits);
    for (Value other : op->getOperands())
      if (!isa<ColumnsOp>(op) && !isColumnSet(other)) {
        auto repeated = other.getDefiningOp<BroadcastOp>();
        run(Unit::Alu,
            perPacked * countElements(repeated ? repeated.getSource().getType()
                                               : other.getType()));
      }
    if (!isa<BroadcastOp>(op))
      run(Unit::Alu, rows * (isa<ColumnsOp>(op)
                                 ? op->getNumOperands() * (perBound + 2 * words)
                                 : words));
    if (llvm::any_of(op->getUsers(), [](Operation *user) {
          return user->getNumResults() != 1 || !isColumnSet(user->getResult(0));
        }))
      run(Unit::Alu, perElement * countElements(flags.getType()));
  }

  /// Each distinct flag is taken from a register, and serves several selects.
  void countSelect(PatternOp pattern) {
    std::set<SmallVector<uint64_t>> flags;
    for (int64_t reg :
         llvm::seq(getLayout(pattern.getType()).getNumRegisters()))
      if (!pattern.getConstant(reg))
        run(Unit::Alu, flags.insert(pattern.findLanes(reg)).second ? 2 : 1);
  }

  void countOne(LoadOp load) {
    SharedLayout layout = load.getType().getLayout();
    auto bytes = static_cast<double>(load.getType().getBytes());
    use(Unit::Shared, bytes);
    int64_t contiguous =
        load.getTransposed()
            ? SharedLayout::get(1,
                                layout.rows * load.getType().getElementBytes())
                  .swizzle
            : layout.swizzle;
    auto share = load->getAttrOfType<FloatAttr>(typicalShareAttr);
    use(Unit::L2, (contiguous < target.copy.requestBytes ? 2 * bytes : bytes) *
                      (share ? share.getValueAsDouble() : 1) /
                      static_cast<double>(load.getSharers()));
    int64_t copies =
        target.copy.isBulk
            ? layout.getNumSlabs() * layout.rows /
                  (load.getBoxHeight() * load.getSharers())
            : load.getType().getFootprint(target) / target.tileAlignment;
    // Each register is written, and first permuted if the tile is transposed.
    run(Unit::Alu, static_cast<double>(countTransitRegisters(load) *
                                       (load.getTransposed() ? 2 : 1)));
    if (!target.copy.isBulk && load.getBoxRows())
      cost.stall +=
          static_cast<double>(machine.latencies.loadMin +
                              4 * copies * machine.issueCycles.copyInstruction);
    cost.stall +=
        static_cast<double>(copies * machine.issueCycles.copyInstruction);
    if (!load->getParentOfType<LoopOp>())
      waitForMemory();
  }

  /// One warp takes 512 bytes at a time, with at most 9 instructions.
  void countOne(TransposeOp transpose) {
    SharedType source = transpose.getSource().getType();
    bool isBytes = source.getElementBytes() == 1;
    auto rounds =
        static_cast<double>(source.getColumns()) / (isBytes ? 16 : 32);
    double instructions =
        static_cast<double>(source.getBytes()) / 512 * (isBytes ? 9 : 3);
    use(Unit::Shared, 2 * static_cast<double>(source.getBytes()));
    use(Unit::Issue, instructions * lanes);
    cost.stall += 2 * instructions +
                  rounds * static_cast<double>(machine.latencies.shared);
  }

  /// The wait for its reads falls on the role that makes it, so is not here.
  void countOne(TabulateOp table) {
    auto bytes = static_cast<double>(table.getType().getBytes());
    use(Unit::Shared, 2 * bytes);
    use(Unit::L2, bytes);
    use(Unit::Issue, static_cast<double>(table.getType().getColumns() *
                                         llvm::range_size(*table.getBody())));
  }

  /// To or from tensor memory, at one register a cycle.
  void transfer(Type registers) {
    constexpr double perInstruction = 32;
    auto count = static_cast<double>(countRegisters(registers));
    run(Unit::Issue, std::ceil(count / perInstruction));
    cost.stall += count + static_cast<double>(machine.latencies.shared);
  }

  void countOne(DepositOp deposit) {
    Type type = deposit.getSource().getType();
    if (deposit.getFactor())
      countRescaleTest(deposit.getFactor());
    if (isTensorTile(deposit.getType(0)))
      return transfer(type);
    use(Unit::Shared, static_cast<double>(countSharedBytes(type)));
    run(Unit::Issue, static_cast<double>(countRegisters(type)) / 2);
    cost.stall += static_cast<double>(machine.latencies.shared);
  }

  /// All lanes of a warp take their entries from one line.
  void countOne(LookUpOp op) {
    double reads =
        static_cast<double>(op.countEntries()) / (op.takesDiagonals() ? 1 : 2);
    use(Unit::Shared, reads * 4 * threads);
    run(Unit::Issue, reads);
  }

  /// Each wave reads the fragments for its own part of the result. Returns the
  /// product's instructions.
  int64_t countFragments(ProductOp product) {
    const RegisterLayout &layout = getLayout(product.getType());
    const ProductAtom &atom = product.getAtom();
    bool waves = atom.family->fragments == ProductFamily::OfWaves;
    auto [down, across] = atom.family->getBlocks(layout).value_or(Point());
    int64_t steps = product.getDepth() / atom.getDepth();
    bool lhsIsShared = isa<SharedType>(product.getLhs().getType());
    int64_t left = lhsIsShared ? down : 0;
    use(Unit::Shared,
        static_cast<double>((left + across) * steps * vectorBytes) * threads);
    // A fragment that is not contiguous takes two reads.
    bool isScattered =
        product.getRhsTransposed()
            ? !lhsIsShared && !product.getInterleaved() &&
                  getLayout(product.getLhs().getType()).getRun(1) ==
                      WaveTile::accumulatorRun
            : waves && atom.readsAcross;
    run(Unit::Issue, static_cast<double>(
                         (left * (waves && product.getLhsTransposed() ? 2 : 1) +
                          across * (isScattered ? 2 : 1)) *
                         steps));
    cost.stall += static_cast<double>(machine.latencies.shared);
    return down * across * steps * atom.perStep;
  }

  /// Each lane reads four terms at a time for its own rows and columns. Lanes
  /// that share an address halve the cycles of shared memory.
  void countByLanes(ProductOp product) {
    constexpr double perRead = 4, wavefrontBytes = 128,
                     addressInstructions = 24;
    const RegisterLayout &layout = getLayout(product.getType());
    auto rows = static_cast<double>(layout.collapse(1).getNumRegisters());
    auto columns = static_cast<double>(layout.collapse(0).getNumRegisters());
    double groups = static_cast<double>(product.getDepth()) / perRead;
    bool isHeld = isRegisterTile(product.getLhs().getType());
    double reads = rows * (isHeld || product.getLhsTransposed() ? perRead : 1) +
                   columns * (isHeld || !product.getRhsTransposed() ? 2 : 1);
    run(Unit::Fma, rows * columns * perRead * groups);
    run(Unit::Issue, (reads + addressInstructions) * groups);
    use(Unit::Shared,
        (isHeld || !product.getRhsTransposed() ? reads : 2 * reads) * groups *
            wavefrontBytes * threads / lanes);
    cost.stall += static_cast<double>(machine.latencies.shared);
  }

  void countOne(ProductOp product) {
    auto [rows, columns] = getShape(product.getType());
    int64_t bytes = product.getDepth() * product.getRhsTile().getElementBytes();
    const ProductAtom &atom = product.getAtom();
    if (atom.family->usesTensorCores())
      cost[Unit::Tensor] +=
          static_cast<double>(2 * rows * columns * product.getDepth()) /
          machine.getRate(atom);
    int64_t instructions = 0;
    if (!atom.family->usesTensorCores())
      countByLanes(product);
    else if (!atom.family->isAsync)
      instructions = countFragments(product);
    else {
      instructions = product.getDepth() / atom.getDepth();
      use(Unit::Shared,
          static_cast<double>(
              ((isa<SharedType>(product.getLhs().getType()) ? rows : 0) +
               columns) *
              bytes));
    }
    if (product.getStaging()) {
      use(Unit::Shared, static_cast<double>(product.getRhsTile().getBytes()));
      run(Unit::Alu, countElements(product.getRhs().getType()) / 4);
      cost.stall += static_cast<double>(2 * machine.latencies.handoff);
    }
    if (!product->getParentOfType<LoopOp>())
      cost.stall += static_cast<double>(machine.latencies.product);
    cost[Unit::Issue] += static_cast<double>(
        instructions * machine.issueCycles.productInstruction);
  }

  void countOne(MultiplyOp product) {
    SharedType lhs = product.getLhs().getType(),
               rhs = product.getRhs().getType();
    int64_t bytes = product.getDepth() * rhs.getElementBytes();
    cost[Unit::Tensor] +=
        static_cast<double>(2 * tensorRows * product.getSumType().getColumns() *
                            product.getDepth()) /
        machine.getRate(product.getAtom());
    use(Unit::Shared,
        static_cast<double>((lhs.getTensor() ? 0 : tensorRows * bytes) +
                            rhs.getBytes()));
    int64_t instructions = product.getDepth() / product.getAtom().getDepth();
    cost[Unit::Issue] += static_cast<double>(
        instructions * machine.issueCycles.productInstruction);
  }

  void countOne(ReadOp read) {
    if (read.getSource().getType().getTensor())
      return transfer(read.getType());
    // Bytes come a pair at a time, and are then taken apart.
    double pairs = countElements(read.getType()) / 2;
    bool isBytes = getBits(read.getType()) == 8;
    use(Unit::Shared, pairs * 4 * threads);
    run(Unit::Issue, isBytes ? pairs : pairs / 2);
    run(Unit::Alu, isBytes ? pairs : 0);
    cost.stall += static_cast<double>(machine.latencies.shared);
  }

  /// The instructions that decode a pair.
  static Mix getDecodingMix(const Decoder &decoder, const CodePlaces &places,
                            Type element) {
    bool isShifted = ((places.threadBits | places.locateRegister(0)) & 4) != 0;
    double gathers = isShifted ? 2 : 1;
    if (decoder.float8)
      return element.isF16() ? Mix{.alu = 2} : Mix{.fma = 2, .alu = 3};
    if (decoder.leavesNibble(places))
      return {.alu = 2};
    if (!decoder.table.empty())
      return {.alu = places.pairsShareBytes() ? 3.5 : gathers + 5};
    if (places.pairsShareBytes())
      return {.fma = 1, .alu = places.accessBytes == 1 ? 1.0 : 2.0};
    return decoder.splitsCode ? Mix{.fma = 1, .alu = gathers + 2}
                              : Mix{.alu = gathers + 1};
  }

  /// What `op` runs for each pair of elements.
  static Mix getPairMix(UnpackOp op, const CodePlaces &places) {
    double wideSteps = 2 * static_cast<double>(op.getRuns().size());
    if (op.getTable())
      return {.fma = wideSteps, .alu = places.pairsShareBytes() ? 3.0 : 4.0};
    Decoder decoder = op.getDecoder();
    Mix mix = getDecodingMix(decoder, places, op.getType().getElementType());
    mix.alu += places.swapsPairs ? 1 : 0;
    if (decoder.correction != 0 || (op.getNarrow() && op.getOffset()))
      mix.fma += 1;
    if (op.getNarrow()) {
      mix.fma += op.getScale() || op.getAddend() ? 1 : 0;
    } else {
      mix.fma += wideSteps;
      mix.alu += 3;
    }
    return mix;
  }

  void countOne(UnpackOp op) {
    constexpr double wavefrontBytes = 128;
    CodePlaces places(op);
    auto reads = static_cast<double>(places.accesses.size());
    // Lanes that share an address halve the cycles of a wide read.
    use(Unit::Shared, reads * (places.accessBytes == vectorBytes ? 2 : 1) *
                          wavefrontBytes * threads / lanes);
    run(Unit::Issue, reads);
    if (op.getTable())
      run(Unit::Shuffle, countElements(op.getType()));
    run(getPairMix(op, places), countElements(op.getType()) / 2);
    for (Value runs : op.getRuns()) {
      run(Unit::Alu, countElements(runs.getType()) / 2);
      run(Unit::Shuffle,
          countElements(runs.getType()) * (op.getNarrow() ? 2 : 4));
    }
    cost.stall += static_cast<double>(machine.latencies.shared);
  }

  void countOne(ReduceOp reduce) {
    const RegisterLayout &source = getLayout(reduce.getSource().getType());
    auto shuffles = static_cast<double>(
        source.getButterfly(reduce.getResultLayout()).size());
    double results = countElements(reduce.getType());
    double terms =
        reduce.getKind() != Combiner::Sum && isSameAlongRows(reduce.getSource())
            ? results
            : countElements(reduce.getSource().getType());
    if (reduce.getKind() != Combiner::Sum && target.comparesThree)
      terms = std::max(terms / 2, results);
    run(reduce.getKind() == Combiner::Sum ? Unit::Fma : Unit::Alu,
        terms + (shuffles - 1) * results);
    run(Unit::Shuffle, shuffles * results);
    cost.stall += shuffles * static_cast<double>(machine.latencies.shuffle);
    if (source.warps != reduce.getResultLayout().warps) {
      double rounds = std::log2(threads / lanes);
      run(Unit::Shuffle, rounds);
      run(Unit::Issue, rounds + 4);
      cost.stall += rounds * static_cast<double>(machine.latencies.shuffle) +
                    static_cast<double>(2 * machine.latencies.handoff);
    }
  }

  void countOne(SpreadOp spread) {
    for (int64_t reg : llvm::seq(countRegisters(spread.getType())))
      for (int64_t source :
           llvm::seq(countRegisters(spread.getSource().getType())))
        run(Unit::Shuffle, spread.mayTake(reg, source) ? 1 : 0);
    cost.stall += static_cast<double>(machine.latencies.shuffle);
  }

  /// Each run is composed, joined by a butterfly, and then stepped through.
  void countOne(PrefixOp prefix) {
    const RegisterLayout &layout = getLayout(prefix.getAfter().getType());
    double elements = countElements(prefix.getAfter().getType()),
           runs = elements / static_cast<double>(layout.getRun(1));
    double words = prefix.getScale() && prefix.getTerm() ? 2 : 1;
    auto rounds =
        static_cast<double>(layout.getButterfly(layout.collapse(1)).size());
    if (layout.splitsRows()) {
      rounds += std::log2(threads / lanes) + 1;
      cost.stall += static_cast<double>(2 * machine.latencies.handoff);
    }
    run(Unit::Fma,
        words * (elements - runs + 2 * rounds * runs) + elements + 2 * runs);
    run(Unit::Alu, (2 * words - 1) * rounds * runs);
    run(Unit::Shuffle, words * rounds * runs);
    cost.stall += rounds * static_cast<double>(machine.latencies.shuffle);
  }

  /// The pieces of `size` bytes that a warp's access touches.
  static double countPieces(Type type, std::optional<int64_t> contiguous,
                            int64_t spacing, int64_t size) {
    if (!isRegisterTile(type))
      return 1;
    int64_t bytes = getElementTypeOrSelf(type).getIntOrFloatBitWidth() / 8;
    llvm::SmallSet<Point, 32> pieces;
    for (int64_t lane : llvm::seq(countValues(getLayout(type).lanes))) {
      Point point = locate(getLayout(type).lanes, lane);
      if (contiguous)
        point[*contiguous] = point[*contiguous] * spacing * bytes / size;
      pieces.insert(point);
    }
    return static_cast<double>(pieces.size());
  }

  /// L1 serves one line a cycle, and L2 works in sectors.
  void moveGlobal(Type type, std::optional<int64_t> contiguous, int64_t vector,
                  bool isRead, int64_t spacing = 1) {
    constexpr int64_t lineBytes = 128, sectorBytes = 32;
    double each = countElements(type) / static_cast<double>(vector);
    double accesses = each * threads / lanes;
    run(Unit::Alu, 3 * each);
    use(Unit::Shared, accesses *
                          countPieces(type, contiguous, spacing, lineBytes) *
                          lineBytes);
    Point shape = getShape(type);
    if (contiguous)
      shape[*contiguous] = llvm::divideCeilSigned(
          shape[*contiguous] *
              getElementTypeOrSelf(type).getIntOrFloatBitWidth(),
          8 * sectorBytes);
    if (isRead)
      return use(Unit::L2,
                 static_cast<double>(shape[0] * shape[1] * sectorBytes));
    // On an H100, writing a part of a sector takes as long as three whole ones.
    constexpr double inPart = 3;
    double touched =
        countPieces(type, contiguous, spacing, sectorBytes) * sectorBytes;
    auto written = static_cast<double>(vector * getBits(type)) * lanes / 8;
    use(Unit::L2, accesses * touched *
                      (written < touched && !target.isAmd() ? inPart : 1));
  }

  /// The reads of one block are in flight together, as far as the registers
  /// beside an accumulator allow.
  void waitForMemory(int64_t registers = 0) {
    constexpr int64_t atOnce = 32;
    inFlight += hasProducts ? registers : 0;
    int64_t needed =
        std::max<int64_t>(llvm::divideCeilSigned(inFlight, atOnce), 1);
    cost.stall += static_cast<double>(needed - std::exchange(waits, needed)) *
                  static_cast<double>(machine.latencies.loadMin +
                                      machine.latencies.loadMax) /
                  2;
  }

  void countOne(GatherOp gather) {
    if (llvm::any_of(gather->getUsers(), llvm::IsaPred<RecallOp>))
      return;
    moveGlobal(gather.getType(), gather.getContiguous(), gather.getVector(),
               /*isRead=*/true);
    if (isFetchedAhead(gather))
      return;
    // A scalar's neighbours are read next, and are then in L1.
    if (isRegisterTile(gather.getType()))
      waitForMemory(countRegisters(gather.getType()));
    else
      cost.stall += static_cast<double>(machine.latencies.shared);
  }

  void countOne(RescaleOp rescale) { countRescaleTest(rescale.getFactor()); }

  void countRescaleTest(Value factor) {
    run(Unit::Alu, countElements(factor.getType()) + 2);
    cost.stall += static_cast<double>(machine.latencies.shuffle);
  }

  void countBoxes(StoreOp store) {
    Type type = store.getValue().getType();
    auto bytes = static_cast<double>(countSharedBytes(type));
    use(Unit::Shared, 2 * bytes);
    use(Unit::L2, bytes);
    run(Unit::Issue, static_cast<double>(countRegisters(type)) / 2);
    // A full outbox takes more only once TMA has read from it.
    double rounds = std::ceil(bytes / (warpgroupWarps * outboxBytes));
    cost.stall += (rounds - 1) * static_cast<double>(machine.latencies.loadMin);
  }

  void countOne(StoreOp store) {
    if (!store.getOrigin().empty())
      return countBoxes(store);
    if (Type type = store.getValue().getType(); store.getRun()) {
      for (Unit unit : {Unit::Shared, Unit::L2})
        use(unit, static_cast<double>(countSharedBytes(type)));
      return run(Unit::Alu, countElements(type));
    }
    int64_t vector = store.getVector() * (store.swapsVectors() ? 2 : 1);
    auto row = store->getAttrOfType<FloatAttr>(typicalRowAttr);
    if (store.getContiguous() != 1 || store.getSpacing() != 1 ||
        (row && std::fmod(row.getValueAsDouble(), vector) != 0))
      vector = 1;
    moveGlobal(store.getValue().getType(), store.getContiguous(), vector,
               /*isRead=*/false, store.getSpacing());
  }

  /// Every role runs it, and each batch waits for its own reads.
  void countSift(SiftOp sift) {
    auto batches = sift->getAttrOfType<FloatAttr>(typicalTripsAttr);
    CostCounter batch = nest();
    batch.run(Unit::Alu, 10 * static_cast<double>(sift.getList().size()));
    batch.cost.add(nest().countInterior(*sift.getBody()));
    if (!sift.getOps<GatherOp>().empty())
      batch.cost.stall += static_cast<double>(machine.latencies.loadMin);
    cost.add(batch.cost,
             (batches ? batches.getValueAsDouble() : 1) *
                 static_cast<double>(
                     sift->getParentOfType<KernelOp>().getNumSubtiles()));
  }

  void countOne(scf::ForOp loop) {
    auto trips = loop->getAttrOfType<FloatAttr>(typicalTripsAttr);
    cost.add(nest().countInterior(*loop.getBody()),
             trips ? trips.getValueAsDouble() : 1);
  }

  const Machine &machine;
  const Architecture &target;
  double lanes, threads;
  DenseMap<Operation *, double> shares;
  DenseMap<Operation *, bool> hoisted;
  bool hasProducts;
  int64_t inFlight = 0, waits = 0;
};

} // namespace

Cost estimateCost(Block &block, const Machine &machine) {
  return CostCounter(machine, block.getParent()->getParentOfType<KernelOp>())
      .countInterior(block);
}

Cost estimateMaskCost(Block &block, const Machine &machine) {
  CostCounter counter(machine, block.getParent()->getParentOfType<KernelOp>());
  counter.isMasked = true;
  DenseSet<Operation *> interior(llvm::from_range, getInteriorOps(block));
  for (Operation &op : llvm::reverse(block))
    if (!interior.contains(&op) || isa<MaskOp>(op))
      counter.count(&op);
  return counter.cost;
}

double countArithmetic(Operation *kernel) {
  const Architecture &target = cast<KernelOp>(kernel).getArchitecture();
  double instructions = 0;
  kernel->walk([&](Operation *op) {
    if (!op->hasTrait<OpTrait::Elementwise>() ||
        !isRegisterTile(op->getResultTypes()[0]) ||
        !isa<FloatType>(getElementTypeOrSelf(op->getOperand(0))))
      return;
    Mix mix = getMix(op, target);
    instructions += (mix.fma + mix.alu + mix.exponential) *
                    static_cast<double>(
                        getLayout(op->getResultTypes()[0]).getNumRegisters());
  });
  return instructions;
}

int64_t countSharedBytes(Type registerTile) {
  return countRegisters(registerTile) * 4 *
         countValues(getLayout(registerTile).lanes) *
         countValues(getLayout(registerTile).warps);
}

} // namespace raddle
