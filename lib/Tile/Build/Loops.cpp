//===- Loops.cpp - The loops over a reduction's index ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Loops.h"

#include "Analysis/MaskReport.h"
#include "Formula/Digits.h"
#include "Formula/SumOfProducts.h"
#include "Grid.h"
#include "Products.h"
#include "Ranges.h"
#include "Surveys.h"
#include "UnorderedAdds.h"
#include "raddle/Cost/Cost.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

#include "llvm/Support/SaveAndRestore.h"
#include <numeric>

using namespace mlir;

namespace raddle::tile {

/// The longest product whose factors may be loaded whole.
constexpr int64_t maxWholeDepth = 1024;

/// What no block of the reduction may straddle a multiple of, or 0.
int64_t Loops::getGrain(Operation *reduction) const {
  auto grain = reduction->getAttrOfType<IntegerAttr>(alg::kGrainAttr);
  // An index's own grain serves copies, and only products have those.
  return std::gcd(grain ? grain.getInt() : 0,
                  tiling.arrangement.isAccumulator()
                      ? Formula::getGrain(getBoundIndex(reduction))
                      : 0);
}

namespace {
/// How a loop cuts its index.
struct Blocks {
  /// Blocks as near to `wanted` positions as the grain allows. The first
  /// starts at a multiple of `quantum` at least.
  Blocks(int64_t grain, int64_t wanted, int64_t quantum, bool startsAt0)
      : extent(grain ? std::gcd(wanted, grain) : wanted),
        alignment(grain ? extent : std::min(quantum, extent)),
        areAligned(startsAt0 || alignment == extent) {}

  int64_t extent, alignment;
  bool areAligned;
};
} // namespace

/// An index of fewer positions fills no warp.
constexpr double shortIndex = 32;
/// To test fewer positions one by one costs no more than to sift them.
constexpr double fewPositions = 8;

static bool startsAt0(const MaskParts &parts) {
  return parts.residue.empty() &&
         llvm::none_of(parts.limits, std::mem_fn(&Limit::isLower));
}

/// Whether each position of a sweep takes a product of its own.
static bool holdsProduct(Operation *reduction) {
  auto sweep = dyn_cast<alg::SweepOp>(reduction);
  return sweep && llvm::any_of(sweep.getOps<alg::ContractOp>(),
                               [](Operation *op) { return !foldsBlock(op); });
}

/// Whether the reduction's index can lie along columns: no value in its term
/// may span that and other columns, unless it is a factor in shared memory.
bool Loops::canTile(Operation *reduction, Scope &home) {
  auto reduce = dyn_cast<alg::ReduceOp>(reduction);
  // An accumulator's narrowest tile would make a redo's code four times as
  // long.
  if (home.divergent || (reduce && reduce.isArg()) ||
      (home.isRedo && tiling.arrangement.isAccumulator()) ||
      getGrain(reduction) % tiling.arrangement.getQuantum() != 0)
    return false;
  Value index = getBoundIndex(reduction);
  SmallVector<Value> otherColumns;
  for (Value result : reduction->getResults())
    for (Value other : formula.free.get(result))
      if (home.find(other)->alongColumns())
        otherColumns.push_back(other);

  // Only the kind of this binding matters, so any value stands for its origin.
  Scope trial = home.nest(*home.builder);
  trial.indices[index] = {.position = index, .origin = index};
  trial.sweep = dyn_cast<alg::SweepOp>(reduction);
  trial.canMultiply &= !home.inPipeline || canSpan(reduction, home);

  auto spansOthers = [&](Value value) {
    return llvm::any_of(otherColumns, [&](Value other) {
      return formula.free.dependsOn(value, other);
    });
  };
  // A short index would leave most lanes idle while each walks a long one.
  auto needsLanesMore = [&](Value value) {
    auto inner = value.getDefiningOp<alg::ReduceOp>();
    double own = formula.getTypicalSize(index);
    return inner && !tiling.arrangement.isAccumulator() && own < shortIndex &&
           formula.getTypicalSize(getBoundIndex(inner)) > 2 * own;
  };
  bool foldsOthers = false;
  SetVector<Value> term;
  auto addOperands = [&](Operation *op) {
    auto contract = dyn_cast<alg::ContractOp>(op);
    std::optional<Factors> factors;
    if (contract && contract.getIndex() == index)
      factors = get<Products>().matchFactors(contract, trial);
    if (factors)
      term.insert(factors->lhs);
    else
      term.insert_range(op->getOperands());
    // Even a term that is the same at every position is spread along them.
    foldsOthers |= !factors && !isa<alg::SweepOp>(op) &&
                   (op == reduction || (trial.sweep && foldsBlock(op))) &&
                   spansOthers(op->getResult(0));
  };
  addOperands(reduction);
  if (trial.sweep)
    term.insert_range(trial.sweep.getYielded());
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows.
  for (size_t next = 0; next < term.size(); ++next) {
    Value value = term[next];
    bool onIndex = formula.free.dependsOn(value, index);
    if (onIndex && (spansOthers(value) || needsLanesMore(value)))
      return false;
    if (value.getDefiningOp() &&
        (onIndex || (trial.sweep && formula.carriesState(value, trial.sweep))))
      addOperands(value.getDefiningOp());
  }
  return !foldsOthers;
}

/// Whether one tile is to span the reduction's whole index.
bool Loops::canSpan(Operation *reduction, Scope &home) {
  if (home.isRedo)
    return false;
  int64_t most = tiling.arrangement.isAccumulator() ? maxExtent : tiling.block;

  // Bytes that are widened sum exactly only up to the usual extent.
  if (home.inPipeline && isa<alg::ContractOp>(reduction) &&
      reduction->getResult(0).getType().isF32())
    most = maxWholeDepth;
  int64_t size = Formula::getFixedSize(getBoundIndex(reduction)).value_or(0);
  if (int64_t grain = getGrain(reduction))
    most = std::min(most, grain);
  return size > 0 && size <= most;
}

/// Whether a reduction beside the tiling's own loop gets a pipeline as well.
bool Loops::isPipelinedToo(Operation *reduction, Scope &home) {
  if (!tiling.otherLoops || !tiling.loop || home.inPipeline || !home.canLoad ||
      canSpan(reduction, home) || formula.added)
    return false;
  auto sweep = dyn_cast<alg::SweepOp>(reduction);
  bool isAround =
      reduction->isAncestor(tiling.loop) ||
      llvm::any_of(tiling.loop->getResults(), [&](Value result) {
        return formula.free.dependsOn(result, getBoundIndex(reduction));
      });
  // A loading role could not tell bounds that come from another loop.
  auto waits = [&](Operation *op) {
    auto own = dyn_cast<alg::SweepOp>(op);
    return own && own.getMask() && formula.involvesReduction(own.getMask());
  };
  return !isAround && !waits(reduction) && !waits(tiling.loop) &&
         (sweep ? !sweep.getOps<alg::ContractOp>().empty()
                : isa<alg::ContractOp>(reduction));
}

/// Runs `body` on each block of the reduction's index. The first of the states
/// that it leaves become the reduction's results.
void Loops::fold(Operation *reduction, Scope &home, Inits inits, Body body) {
  if (Formula::isWhole(getBoundIndex(reduction)))
    return foldWhole(reduction, home, inits, body);
  bool tiled = canTile(reduction, home);
  // A sweep over groups is worth pipelining if it has no group to skip.
  bool isDense =
      tiled || (holdsProduct(reduction) &&
                get<Ranges>().getMaskParts(reduction).residue.empty() &&
                llvm::none_of(get<Ranges>().getMaskParts(reduction).limits,
                              std::mem_fn(&Limit::rowDirection)));
  if (isDense && !home.peers.empty() &&
      (reduction == tiling.loop ||
       (tiled && isPipelinedToo(reduction, home))) &&
      pipelined.insert(reduction).second)
    return foldPipelined(reduction, home.peers, tiled, inits, body);
  if (tiled && canSpan(reduction, home))
    return foldWhole(reduction, home, inits, body);
  foldSerially(reduction, home, tiled, inits, body);
}

static SmallVector<Value>
gatherInits(MutableArrayRef<Scope> homes,
            function_ref<SmallVector<Value>(Scope &)> inits) {
  SmallVector<Value> all;
  for (Scope &home : homes)
    llvm::append_range(all, inits(home));
  return all;
}

/// Gives each scope its own part of `states`, and joins what comes back.
static SmallVector<Value>
forEachPeer(MutableArrayRef<Scope> scopes, ValueRange states,
            function_ref<SmallVector<Value>(Scope &, ValueRange)> visit) {
  SmallVector<Value> all;
  size_t count = states.size() / scopes.size();
  for (auto [number, scope] : llvm::enumerate(scopes))
    llvm::append_range(all, visit(scope, states.slice(number * count, count)));
  return all;
}

static void record(Operation *reduction, MutableArrayRef<Scope> homes,
                   ValueRange states) {
  forEachPeer(homes, states, [&](Scope &home, ValueRange own) {
    for (auto [result, value] : llvm::zip(reduction->getResults(), own))
      home.values[result] = value;
    return SmallVector<Value>();
  });
}

void Loops::foldWhole(Operation *reduction, Scope &home, Inits inits,
                      Body body) {
  Value index = getBoundIndex(reduction);
  Values states = inits(home);
  Scope scope = home.nest(*home.builder);
  const Binding *outer = home.find(index);
  auto bind = [&](TileBuilder &b) {
    auto extent = llvm::alignTo(Formula::getFixedSize(index).value_or(0),
                                tiling.arrangement.getQuantum());
    return get<Grid>().bindColumns(index, b.i64(0),
                                   static_cast<int64_t>(extent), b);
  };
  if (!outer) {
    // At the root, all reductions over the index share loads and values.
    Binding binding = bind(builder);
    for (Scope &root : get<Grid>().roots)
      root.indices[index] = binding;
  } else if (!outer->whole || outer->alongRows) {
    scope.indices[index] = bind(*home.builder);
    scope.canLoad = false;
  }
  record(reduction, home, body(scope, states));
}

/// Builds an `scf.for` whose body has a scope for each of `homes`. A loading
/// role can follow it only if those are all the sub-tiles'.
Values Loops::repeat(Scopes homes, Range range, int64_t step,
                     double typicalTrips, ValueRange inits, LoopBody body) {
  TileBuilder &b = *homes.front().builder;
  auto op = scf::ForOp::create(b, range.begin, range.end, b.i64(step), inits,
                               [](OpBuilder &, Location, Value, ValueRange) {});
  op->setAttr(typicalTripsAttr, b.getF64FloatAttr(typicalTrips));
  TileBuilder inner = b.within(op.getBody());
  std::vector<Scope> scopes;
  for (Scope &home : homes)
    scopes.push_back(home.nest(inner));
  bool isShared = homes.size() == homes.front().peers.size();
  for (Scope &scope : scopes) {
    scope.canMultiply &= !scope.inPipeline;
    scope.canLoad &= isShared;
    scope.peers = isShared ? Scopes(scopes) : Scopes();
  }
  // What the body hoists to this scope must come before the loop.
  b.setInsertionPoint(op);
  scf::YieldOp::create(
      inner, body(scopes, op.getInductionVar(), op.getRegionIterArgs()));
  b.setInsertionPointAfter(op);
  return op.getResults();
}

/// Whether a limit comes from data, or from an index of a few positions.
static bool isSampled(Formula &formula, const MaskParts &parts) {
  auto varies = [&](std::pair<int64_t, Value> term) {
    return std::isnan(formula.getTypicalValue(term.second)) ||
           llvm::any_of(formula.free.get(term.second), fuse::isShort);
  };
  return llvm::any_of(parts.limits, [&](const Limit &limit) {
    return llvm::any_of(limit.uniform, varies);
  });
}

double Loops::estimateTrips(Operation *reduction, int64_t extent,
                            Scope &scope) {
  const MaskParts &parts = get<Ranges>().getMaskParts(reduction);
  Value index = getBoundIndex(reduction);
  if (auto &surveys = get<Surveys>();
      !surveys.findSurveyed(reduction, scope).empty()) {
    MaskPattern::Trips trips = surveys.countTrips(reduction, extent);
    return std::max(surveys.isWorthListing(reduction, extent, scope)
                        ? trips.live
                        : trips.span,
                    1.0);
  }
  // Limits that differ from tile to tile have no one typical value.
  if (auto sweep = dyn_cast<alg::SweepOp>(reduction);
      sweep && parts.residue.empty() && isSampled(formula, parts))
    if (MaskPattern &pattern = formula.getPattern(
            getConditions(sweep.getMask()), tiling.row, index);
        !pattern.hasUnknownData && extent >= productDepth)
      return std::max(pattern.count(tiling.getRows(), extent).span, 1.0);
  double positions = estimateKept(formula, parts, index);
  // A limit that moves with the row is taken to be a diagonal.
  int64_t overhang =
      tiling.getRows() + extent - std::gcd(tiling.getRows(), extent);
  bool isDiagonal = false;
  // The middle row may keep nothing, though later ones keep much.
  if (findGrowth(parts) != 0)
    positions = std::max(positions, estimateKept(formula, {}, index) / 16);
  for (const Limit &limit : parts.limits)
    if (limit.rowDirection != 0) {
      positions += static_cast<double>(overhang) / 2;
      isDiagonal = true;
    }
  double trips = std::min(positions, formula.getTypicalSize(index)) /
                 static_cast<double>(extent);
  return isDiagonal ? std::max(trips, 1.0) : std::ceil(trips);
}

/// Reorders `range`. Two tiles that share a position, as the last of one and
/// the first of the other, then visit it together, and its data crosses from
/// DRAM once.
static Value takeEvenFirst(Value position, Range range, TileBuilder &b) {
  Value one = b.i64(1), passed = b.sub(position, range.begin);
  Value even = b.add(b.apply<arith::AndIOp>(b.add(range.begin, one), b.i64(-2)),
                     b.add(passed, passed));
  Value evenEnd = b.apply<arith::AndIOp>(b.add(range.end, one), b.i64(-2));
  Value odd =
      b.add(b.apply<arith::OrIOp>(range.begin, one), b.sub(even, evenEnd));
  return b.select(b.less(even, range.end), even, odd);
}

void Loops::foldSerially(Operation *reduction, Scope &home, bool tiled,
                         Inits inits, Body body) {
  TileBuilder &b = *home.builder;
  Value index = getBoundIndex(reduction);
  auto sweep = dyn_cast<alg::SweepOp>(reduction);
  // Other roles could not tell bounds that come from this one's reductions.
  bool isShared =
      !home.peers.empty() &&
      !(sweep && sweep.getMask() && formula.involvesReduction(sweep.getMask()));
  Scopes homes = isShared ? home.peers : Scopes(home);

  int64_t quantum = tiling.arrangement.getQuantum();
  // A redo is kept small.
  int64_t block = home.isRedo ? quantum : tiling.block;
  Blocks blocks(getGrain(reduction), tiled ? block : 1, quantum,
                startsAt0(get<Ranges>().getMaskParts(reduction)));
  int64_t extent = blocks.extent;
  if (!home.isRedo)
    get<Ranges>().reportSkips(reduction, homes.front(), tiled, extent);
  Range range =
      get<Ranges>().getKeptRangesOfTile(reduction, homes.front()).first;
  range.begin = b.apply<arith::AndIOp>(range.begin, b.i64(-blocks.alignment));

  double trips = estimateTrips(reduction, extent, homes.front());
  bool isTested = sweep && !tiled && !home.divergent;
  double share = isTested ? get<Ranges>().estimateNeededShare(sweep) : 1;
  // A warp tests many positions at once, and so saves a read for each.
  bool isSifted = share < 1 && trips >= fewPositions && tiling.loop &&
                  isShared && !home.isRedo && !home.inPipeline;
  if (isSifted) {
    range = get<Surveys>().narrowToNeeded(sweep, range, homes.front());
    trips *= std::exchange(share, 1);
  }

  auto visit = [&](Scopes scopes, Value origin, ValueRange states) {
    TileBuilder &inner = *scopes.front().builder;
    if (isSifted)
      origin = takeEvenFirst(origin, range, inner);
    Binding binding =
        tiled ? get<Grid>().bindColumns(index, origin, extent, inner)
              : Binding{origin};
    binding.isAligned &= blocks.areAligned;
    binding.whole = false;
    auto bind = [&](Scopes all) {
      for (Scope &scope : all) {
        scope.indices[index] = binding;
        scope.canLoad &= isShared;
        scope.peers = isShared ? all : Scopes();
      }
    };
    bind(scopes);
    Value isNeeded = isTested
                         ? get<Ranges>().mayKeepSomeRow(sweep, scopes.front())
                         : nullptr;
    if (!isNeeded)
      return forEachPeer(scopes, states, body);
    Range once = {inner.i64(0),
                  inner.convert<arith::ExtUIOp>(isNeeded, inner.getI64Type())};
    return repeat(scopes, once, 1, share, states,
                  [&](Scopes needed, Value, ValueRange own) {
                    bind(needed);
                    return forEachPeer(needed, own, body);
                  });
  };
  Values states = gatherInits(homes, inits);
  record(reduction, homes, repeat(homes, range, extent, trips, states, visit));
}

Loops::Span Loops::findSpan(Operation *reduction, int64_t extent,
                            int64_t alignment, Scope &home) {
  TileBuilder &b = *home.builder;
  auto [some, all] = get<Ranges>().getKeptRangesOfTile(reduction, home);
  // TMA needs an aligned start. With nothing to do, padding trips read nothing.
  Value isEmpty =
      b.apply<arith::CmpIOp>(some.end, some.begin, arith::CmpIPredicate::sle);
  Value first = b.select(
      isEmpty, b.add(getSize(getBoundIndex(reduction), b), b.i64(alignment)),
      some.begin);
  first = b.apply<arith::AndIOp>(first, b.i64(-alignment));
  auto sinceFirst = [&](Value position) {
    return b.narrow(b.max(b.sub(position, first), b.i64(0)));
  };
  Value trips = b.ceilDiv(sinceFirst(some.end), extent);
  Value interiorBegin = b.i32(0);
  if (!startsAt0(get<Ranges>().getMaskParts(reduction)))
    interiorBegin = b.ceilDiv(sinceFirst(all.begin), extent);
  return {first, trips, interiorBegin,
          b.apply<arith::DivUIOp>(sinceFirst(all.end), b.i32(extent))};
}

/// Builds a loop that is scheduled.
void Loops::foldPipelined(Operation *reduction, Scopes homes, bool tiled,
                          Inits inits, Body body) {
  TileBuilder &b = *homes.front().builder;
  Value index = getBoundIndex(reduction);
  // The body of one may be the first to need the result of another.
  llvm::SaveAndRestore outerReduction(lowering.pipelined, reduction);
  llvm::SaveAndRestore outerLoop(loop, LoopOp());
  requireNarrow(index);
  // An earlier loop that goes position by position has cut the block to 1.
  int64_t wanted = std::max(tiling.loopBlock, tiling.arrangement.getQuantum());
  // A quotient in the mask is then one number in each block, or in each of its
  // lines.
  bool isDivided = llvm::any_of(
      fuse::findDivisors(get<Ranges>().getMaskParts(reduction).residue, index),
      [&](int64_t divisor) {
        return divisor % wanted == 0 ||
               (divisor >= productDepth && wanted % divisor == 0);
      });
  isDivided |=
      !target.isAmd() && formula.hasPackedFactor(tiling.row, reduction);
  Blocks blocks(getGrain(reduction), tiled ? wanted : 1,
                isDivided && llvm::isPowerOf2_64(wanted) ? wanted
                                                         : productDepth,
                startsAt0(get<Ranges>().getMaskParts(reduction)));
  int64_t extent = blocks.extent;
  get<Ranges>().reportSkips(reduction, homes.front(), /*tiled=*/true, extent);
  Surveys &surveys = get<Surveys>();
  std::optional<BlockList> list;
  Span span;
  if (tiled && surveys.isWorthListing(reduction, extent, homes.front())) {
    auto [some, all] =
        get<Ranges>().getRangesWithinLimits(reduction, homes.front());
    list = surveys.list(reduction, extent, some, all, homes.front());
    span = {b.mul(b.widen(b.ceilDiv(b.narrow(getSize(index, b)), extent)),
                  b.i64(extent)),
            list->live, b.i32(0), list->full};
    blocks.areAligned = true;
  } else {
    span = findSpan(reduction, extent, blocks.alignment, homes.front());
  }
  auto [first, trips, interiorBegin, interiorEnd] = span;
  if (reduction == get<UnorderedAdds>().addingSweep && tiling.row) {
    const Binding &rows = *homes.front().find(tiling.row);
    Value overhangs =
        b.less(getSize(tiling.row, b), b.add(rows.origin, b.i64(rows.extent)));
    interiorEnd = b.select(overhangs, b.i32(0), interiorEnd);
  }
  Values states = gatherInits(homes, inits);
  loop = LoopOp::create(b, ValueRange(states).getTypes(), trips, interiorBegin,
                        interiorEnd, states, Formula::getSize(index), nullptr,
                        nullptr);
  loop->setAttr(typicalTripsAttr, b.getF64FloatAttr(estimateTrips(
                                      reduction, extent, homes.front())));
  if (!surveys.findSurveyed(reduction, homes.front()).empty()) {
    MaskPattern::Trips typical = surveys.countTrips(reduction, extent);
    double all = list ? typical.live : typical.span;
    // A pipeline's first trip and its last are never interior.
    double masked =
        std::min(all, all - (list ? typical.full : typical.interior) + 1);
    loop->setAttr(typicalMaskedAttr, b.getF64FloatAttr(masked));
  }
  // The plan is built again from this block, so only later loops may see a cut.
  if (pipelined.size() == 1)
    tiling.loopBlock = extent;
  Block &block = loop.getRegion().emplaceBlock();
  block.addArgument(b.getI32Type(), b.getLoc());
  for (Value state : states)
    block.addArgument(state.getType(), b.getLoc());

  b.setInsertionPoint(loop);
  TileBuilder inner = b.within(&block);
  Value trip = loop.getTrip();
  Value origin = inner.widen(
      list ? list->findOrigin(trip, b.narrow(first), inner)
           : inner.add(b.narrow(first), inner.mul(trip, b.i32(extent))));
  Value isPartial =
      list ? inner.less(b.sub(list->full, b.i32(1)), trip) : nullptr;
  Binding binding = tiled
                        ? get<Grid>().bindColumns(index, origin, extent, inner)
                        : Binding{origin};
  binding.isAligned &= blocks.areAligned;
  binding.whole = false;
  YieldOp::create(inner, forEachPeer(homes, loop.getStates(),
                                     [&](Scope &home, ValueRange own) {
                                       Scope scope = home.nest(inner);
                                       scope.inPipeline = true;
                                       scope.isPartial = isPartial;
                                       scope.indices[index] = binding;
                                       return body(scope, own);
                                     }));
  b.setInsertionPointAfter(loop);
  record(reduction, homes, loop.getResults());
}

} // namespace raddle::tile
