//===- LoopWriter.cpp - Writes one role's software pipeline ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "LoopWriter.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

#include <numeric>

using namespace mlir;
using namespace raddle::tile;
using arith::CmpIPredicate;

namespace raddle::pipe {

Value issueProduct(OpBuilder &builder, ProductOp product,
                   const IRMapping &mapping) {
  Value accumulator = product.getAccumulator()
                          ? mapping.lookup(Value(product.getAccumulator()))
                          : nullptr;
  // Zeros would be copied from a register that another product has in flight.
  if (auto repeated =
          accumulator ? accumulator.getDefiningOp<BroadcastOp>() : nullptr;
      repeated && isZero(repeated.getSource()))
    accumulator = nullptr;
  auto issue =
      IssueOp::create(builder, product.getLoc(), product.getType(),
                      mapping.lookup(product.getLhs()),
                      mapping.lookup(Value(product.getRhs())), accumulator);
  issue->setAttrs(product->getAttrDictionary());
  return issue;
}

Value runProduct(OpBuilder &builder, ProductOp product,
                 const IRMapping &mapping) {
  Value started = issueProduct(builder, product, mapping);
  SmallVector<Value> factors;
  if (isRegisterTile(product.getLhs().getType()))
    factors.push_back(mapping.lookup(product.getLhs()));
  return RetireOp::create(builder, product.getLoc(), product.getType(), 0,
                          started, factors)
      .getResult(0);
}

static bool isOwnLoad(StepOp step) { return step.isLoad() && step.isAwaited(); }

static bool startsFlight(Action action) {
  return !action.isRetire && action.step.getProduct() &&
         action.step.isAwaited();
}

LoopWriter::LoopWriter(LoopOp loop, const Timetable &table, int64_t number,
                       const Rings &rings, IRMapping &outer,
                       ImplicitLocOpBuilder &builder)
    : loop(loop), table(table), loopNumber(number), rings(rings), outer(outer),
      b(builder) {}

Value LoopWriter::constant(int64_t value) {
  return arith::ConstantIntOp::create(b, value, 32);
}

Value LoopWriter::getBound(Value bound) {
  Value own = outer.lookup(bound);
  return loopNumber == 0 || matchPattern(own, m_Constant())
             ? own
             : BoundOp::create(b, own, loopNumber);
}

Value LoopWriter::plus(Value value, int64_t offset) {
  return b.createOrFold<arith::AddIOp>(value, constant(offset));
}

Value LoopWriter::isWithin(const Trip &trip, Window window) {
  Value condition;
  auto require = [&](CmpIPredicate predicate, Value bound) {
    Value holds = b.createOrFold<arith::CmpIOp>(predicate, trip.number, bound);
    condition = condition ? arith::AndIOp::create(b, condition, holds) : holds;
  };
  if (trip.known.first < window.first)
    require(CmpIPredicate::sge, constant(window.first));
  if (trip.known.skipped < window.skipped)
    require(CmpIPredicate::slt, plus(trips, -window.skipped));
  return condition;
}

void LoopWriter::writePass(function_ref<void(const Action &)> visit) {
  for (size_t place = 0; place <= table.actions.size(); ++place) {
    for (auto count = llvm::count(table.barriers, place); count > 0; --count)
      BarrierOp::create(b);
    if (place < table.actions.size())
      visit(table.actions[place]);
  }
}

void LoopWriter::write(int64_t minTrips) {
  trips = b.createOrFold<arith::MaxSIOp>(getBound(loop.getTrips()),
                                         constant(minTrips));
  for (auto [init, next] : llvm::zip(loop.getInits(), loop.getYielded()))
    if (llvm::is_contained(
            llvm::map_range(table.actions, std::mem_fn(&Action::step)),
            next.getDefiningOp<StepOp>()))
      variables[next] = outer.lookup(init);

  for (int64_t pass = 0; pass < table.lastStage; ++pass)
    writePass([&](const Action &action) {
      if (int64_t trip = pass - action.stage; trip >= 0)
        writeAction(action, {constant(trip), {trip, minTrips - 1 - trip}}, pass,
                    /*interior=*/false);
    });
  drain();
  writeSteadyLoops();
  for (int64_t pass = table.firstStage; pass < table.lastStage; ++pass)
    writePass([&](const Action &action) {
      if (int64_t back = action.stage - pass; back > 0)
        writeAction(action, {plus(trips, -back), {minTrips - back, back - 1}},
                    pass, /*interior=*/false);
    });

  for (auto [result, next] : llvm::zip(loop.getResults(), loop.getYielded()))
    if (variables.contains(next))
      outer.map(result, variables.at(next));

  if (llvm::any_of(llvm::map_range(table.actions, std::mem_fn(&Action::step)),
                   isOwnLoad))
    DrainOp::create(b);
  // After the last barrier every slot is free, so numbers can start again.
  if (isa<KernelOp>(loop->getParentOp()) || !table.barriers.empty())
    return;
  SetVector<StepOp> loads;
  for (Action action : table.actions) {
    loads.set_union(action.step.getSources());
    if (action.step.fillsRing())
      loads.insert(action.step);
  }
  for (StepOp load : loads)
    AdvanceOp::create(b, rings.at(load), trips);
}

/// Threads that address their own slots spend a few instructions on each. That
/// matters if they do nothing but multiply, so they then get a copy of the pass
/// for each combination of slots.
int64_t LoopWriter::chooseUnrolling() {
  constexpr int64_t mostCopies = 6;
  int64_t copies = 1;
  for (StepOp step : loop.getOps<StepOp>()) {
    if (isOwnLoad(step))
      copies = std::lcm(copies, step.getDepthAttr().getInt());
    else if (ProductOp product = step.getProduct();
             !product || product.getStaging())
      return 1;
  }
  return copies <= mostCopies ? copies : 1;
}

/// The passes on which all stages run, with a loop of their own for those on
/// which every masked step is in the interior.
void LoopWriter::writeSteadyLoops() {
  Value begin = constant(table.lastStage), end = plus(trips, table.firstStage);
  SmallVector<int64_t> maskedStages;
  for (Action action : table.actions)
    if (!action.step.getOps<MaskOp>().empty() || isOwnLoad(action.step))
      maskedStages.push_back(action.stage);
  int64_t copies = chooseUnrolling();
  // The loops on either side take the passes that are left over.
  if (copies > 1 && maskedStages.empty())
    maskedStages.push_back(0);
  if (maskedStages.empty())
    return writeLoop(begin, end, /*interior=*/false);

  auto [least, most] = std::ranges::minmax(maskedStages);
  auto clamp = [&](Value trip, int64_t stage) -> Value {
    Value pass = plus(trip, stage);
    return arith::MinSIOp::create(b, arith::MaxSIOp::create(b, pass, begin),
                                  end);
  };
  auto roundDown = [&](Value pass) {
    Value excess = b.createOrFold<arith::RemUIOp>(
        b.createOrFold<arith::SubIOp>(pass, begin), constant(copies));
    return b.createOrFold<arith::SubIOp>(pass, excess);
  };
  if (!matchPattern(loop.getInteriorBegin(), m_Zero())) {
    Value interiorBegin = clamp(getBound(loop.getInteriorBegin()), most);
    if (copies > 1)
      interiorBegin = arith::MinSIOp::create(
          b, roundDown(plus(interiorBegin, copies - 1)), end);
    writeLoop(begin, interiorBegin, /*interior=*/false);
    begin = interiorBegin;
  }
  Value interiorEnd = getBound(loop.getInteriorEnd());
  // Loads run ahead of the last trip, and an interior one checks nothing.
  if (!table.barriers.empty())
    interiorEnd = arith::MinSIOp::create(b, interiorEnd, trips);
  interiorEnd = roundDown(clamp(interiorEnd, least));
  writeLoop(begin, interiorEnd, /*interior=*/true, copies);
  writeLoop(interiorEnd, end, /*interior=*/false);
}

SmallVector<Value> LoopWriter::findCarriedVariables() {
  SetVector<Value> carried;
  DenseSet<Value> written;
  for (Action action : table.actions) {
    SetVector<Value> reads = action.step.getInputs();
    if (action.isRetire && !action.step.isLoad()) {
      reads.clear();
      reads.insert_range(ArrayRef<Value>{action.step.getResult(0),
                                         action.step.getProduct().getLhs()});
    }
    for (Value read : reads)
      if (Value variable = loop.getVariable(read);
          variables.contains(variable) && !written.contains(variable))
        carried.insert(variable);
    written.insert_range(action.step.getResults());
  }
  for (Value next : loop.getYielded())
    if (variables.contains(next))
      carried.insert(next);
  return carried.takeVector();
}

/// The test is at the bottom, and nothing is in flight where paths join: ptxas
/// serialises all products if a path that skips the loop meets one in flight.
void LoopWriter::writeLoop(Value begin, Value end, bool interior,
                           int64_t copies) {
  SmallVector<Value> carried = findCarriedVariables();
  auto current = [&] {
    return llvm::map_to_vector(carried,
                               [&](Value v) { return variables.at(v); });
  };
  auto assign = [&](ValueRange values) {
    for (auto [variable, value] : llvm::zip_equal(carried, values))
      variables[variable] = value;
  };
  auto less = [&](Value pass) -> Value {
    return arith::CmpIOp::create(b, CmpIPredicate::slt, pass, end);
  };

  SmallVector<Value> entry = current();
  auto guard = scf::IfOp::create(b, ValueRange(entry).getTypes(), less(begin),
                                 /*addThenBlock=*/true, /*addElseBlock=*/true);
  b.setInsertionPointToStart(guard.elseBlock());
  scf::YieldOp::create(b, entry);

  b.setInsertionPointToStart(guard.thenBlock());
  entry.insert(entry.begin(), begin);
  auto passes = scf::WhileOp::create(b, ValueRange(entry).getTypes(), entry,
                                     nullptr, nullptr);
  b.setInsertionPointToStart(passes.getBeforeBody());
  assign(passes.getBeforeArguments().drop_front());
  Value pass = passes.getBeforeArguments().front();
  for (int64_t copy : llvm::seq(copies))
    writeSteadyPass(plus(pass, copy), interior,
                    copies > 1 ? std::optional(table.lastStage + copy)
                               : std::nullopt);
  SmallVector<Value> next = current();
  next.insert(next.begin(), plus(pass, copies));
  scf::ConditionOp::create(b, less(next.front()), next);
  b.setInsertionPointToStart(passes.getAfterBody());
  scf::YieldOp::create(b, passes.getAfterArguments());

  b.setInsertionPointAfter(passes);
  assign(passes.getResults().drop_front());
  drain();
  scf::YieldOp::create(b, current());
  b.setInsertionPointAfter(guard);
  assign(guard.getResults());
}

void LoopWriter::writeSteadyPass(Value pass, bool interior,
                                 std::optional<int64_t> alike) {
  hasWorked = false;
  // A wait can be for a product of up to two passes before.
  for (int64_t earlier : {-2, -1})
    for (Action action : table.actions)
      if (startsFlight(action))
        issued.push_back({action.step, earlier});
  writePass([&](const Action &action) {
    writeAction(
        action,
        {plus(pass, -action.stage),
         {table.lastStage - action.stage, action.stage - table.firstStage},
         alike ? constant(*alike - action.stage) : nullptr},
        0, interior);
  });
}

void LoopWriter::writeAction(Action action, const Trip &trip, int64_t pass,
                             bool interior) {
  StepOp step = action.step;
  b.setLoc(step.getLoc());
  if (isOwnLoad(step))
    return writeOwnLoad(action, trip, interior);
  if (step.getMultiply())
    return writeMultiply(step, trip);
  if (step.fillsRing())
    return writeLoad(step, trip);
  if (action.isRetire)
    writeRetire(action, pass);
  else
    writeStep(action, trip, interior);
  hasWorked = !step.getProduct();
  if (startsFlight(action)) {
    issued.push_back({step, pass});
    pending.insert(step);
    return;
  }
  releaseSources(step, trip.getSequence(), !action.isRetire);
}

void LoopWriter::releaseSources(StepOp step, Value trip, bool afterRead) {
  for (StepOp source : step.getSources())
    ReleaseOp::create(b, rings.at(source), trip, afterRead,
                      bool(step.getMultiply()));
}

IRMapping LoopWriter::awaitInputs(StepOp step, const Trip &trip) {
  IRMapping mapping;
  for (Value input : step.getInputs())
    if (Value value = variables.lookup(loop.getVariable(input)))
      mapping.map(input, value);
    else if (outer.contains(input))
      mapping.map(input, outer.lookup(input));
  mapping.map(Value(loop.getTrip()), trip.number);
  for (StepOp source : step.getSources())
    mapping.map(source.getResults(),
                WaitOp::create(b, source.getResultTypes(), rings.at(source),
                               trip.getSequence())
                    .getResults());
  return mapping;
}

void LoopWriter::enterIfExists(const Trip &trip) {
  if (Value exists = isWithin(trip, {}))
    b.setInsertionPointToStart(scf::IfOp::create(b, exists, false).thenBlock());
}

void LoopWriter::writeMultiply(StepOp step, const Trip &trip) {
  OpBuilder::InsertionGuard guard(b);
  enterIfExists(trip);
  IRMapping mapping = awaitInputs(step, trip);
  MultiplyOp op = step.getMultiply();
  if (Value ring = rings.lookup(step)) {
    Value slot =
        ClaimOp::create(b, op.getSumType(), ring, trip.number).getResult(0);
    MultiplyOp::create(
        b, op.getLoc(), Type(), mapping.lookup(Value(op.getLhs())),
        mapping.lookup(Value(op.getRhs())), slot, constant(0), op.getFirstRow(),
        op.getLhsTransposed(), op.getRhsTransposed());
    CommitOp::create(b, ring, trip.number);
  } else {
    b.clone(*op, mapping);
  }
  releaseSources(step, trip.number, /*afterRead=*/false);
}

void LoopWriter::writeLoad(StepOp step, const Trip &trip) {
  OpBuilder::InsertionGuard guard(b);
  enterIfExists(trip);
  IRMapping mapping = awaitInputs(step, trip);
  auto fill = FillOp::create(b, rings.at(step), trip.number, nullptr);
  step.getRegion().cloneInto(&fill.getRegion(), mapping);
  releaseSources(step, trip.number, /*afterRead=*/true);
}

/// The rings of the fills that come between a wait and its own fill on every
/// trip in `known`.
SmallVector<Value> LoopWriter::findNewerFills(Action wait, Window known) {
  // The wait's pass is at least `earliest`, and at most `trips + latest`.
  int64_t earliest = wait.stage + known.first,
          latest = wait.stage - known.skipped - 1;
  SmallVector<Value> newer;
  bool isBefore = false;
  for (int64_t back = 0;; ++back)
    for (Action action : llvm::reverse(table.actions)) {
      isBefore |= action.step == wait.step && action.isRetire;
      if (!isBefore || action.isRetire || !action.step.isLoad())
        continue;
      if (action.step == wait.step && action.stage + back == wait.stage)
        return newer;
      if (earliest - back >= action.stage &&
          latest - back < std::max(table.firstStage, action.stage))
        newer.push_back(rings.at(action.step));
    }
}

void LoopWriter::writeOwnLoad(Action action, const Trip &trip, bool interior) {
  StepOp step = action.step;
  Operation *op = nullptr;
  if (action.isRetire)
    op = PublishOp::create(b, rings.at(step), trip.getSequence(),
                           findNewerFills(action, trip.known));
  else
    op = FillOp::create(b, rings.at(step), trip.getSequence(),
                        interior ? nullptr : isWithin(trip, {}));
  IRMapping mapping = awaitInputs(step, trip);
  step.getRegion().cloneInto(&op->getRegion(0), mapping);
  if (!interior)
    return;
  for (LoadOp load : op->getRegion(0).getOps<LoadOp>()) {
    load.setInterior(true);
    // A mask that has no interior leaves every tile suspect.
    if (load.getSuspect() && !matchPattern(load.getSuspect(), m_One())) {
      load.getSuspectMutable().clear();
      load.getKept().getBlocks().clear();
    }
  }
}

void LoopWriter::writeStep(Action action, const Trip &trip, bool interior) {
  StepOp step = action.step;
  IRMapping mapping = awaitInputs(step, trip);
  // Nothing may read a factor that another product has in flight.
  if (action.take && hasWorked &&
      variables.contains(step.getProduct().getLhs()) &&
      llvm::count_if(step.getProduct().getLhs().getUsers(),
                     llvm::IsaPred<ProductOp>) == 1)
    FinishOp::create(b, mapping.lookup(step.getProduct().getLhs()));
  if (action.take)
    TakeTurnOp::create(b, action.take->number,
                       isWithin(trip, action.take->window));

  for (Operation &op : step.getBody()->without_terminator()) {
    if (auto product = dyn_cast<ProductOp>(op)) {
      mapping.map(
          Value(product),
          (step.isAwaited() ? issueProduct : runProduct)(b, product, mapping));
    } else if (auto mask = dyn_cast<MaskOp>(op); mask && interior) {
      mapping.map(Value(mask), mapping.lookup(Value(mask.getValue())));
    } else {
      b.clone(op, mapping);
    }
  }
  if (action.pass)
    PassTurnOp::create(b, action.pass->number,
                       isWithin(trip, action.pass->window));
  for (auto [variable, value] : llvm::zip(
           step.getResults(), step.getBody()->getTerminator()->getOperands()))
    variables[variable] = mapping.lookup(value);
}

void LoopWriter::writeRetire(Action action, int64_t pass) {
  StepOp step = action.step;
  const Action *issue = llvm::find_if(table.actions, [&](const Action &other) {
    return other.step == step && !other.isRetire;
  });
  Issued *entry = llvm::find_if(issued, [&](const Issued &other) {
    return other.step == step &&
           other.pass == pass - action.stage + issue->stage;
  });
  if (entry == issued.end())
    return; // An earlier wait covered it.

  // Products complete in order, so this wait is the one for all older ones too.
  // If a product has been issued again, its result is still in flight.
  ArrayRef<Issued> newer(entry + 1, issued.end());
  SetVector<StepOp> done;
  SetVector<Value> factors;
  for (Issued older : llvm::make_range(issued.begin(), entry + 1)) {
    if ((older.step != step && !pending.contains(older.step)) ||
        llvm::is_contained(llvm::map_range(newer, std::mem_fn(&Issued::step)),
                           older.step))
      continue;
    done.insert(older.step);
    if (Value lhs = variables.lookup(
            loop.getVariable(older.step.getProduct().getLhs())))
      factors.insert(lhs);
  }
  SmallVector<Value> products = llvm::map_to_vector(
      done, [&](StepOp other) { return variables.at(other.getResult(0)); });
  auto retire =
      RetireOp::create(b, ValueRange(products).getTypes(), std::ssize(newer),
                       products, factors.getArrayRef(), hasWorked);
  for (auto [other, value] : llvm::zip(done, retire.getResults())) {
    variables[StepOp(other).getResult(0)] = value;
    pending.remove(other);
  }
  issued.erase(issued.begin(), entry + 1);
}

void LoopWriter::drain() {
  issued.clear();
  if (pending.empty())
    return;
  SmallVector<Value> products = llvm::map_to_vector(
      pending, [&](StepOp step) { return variables.at(step.getResult(0)); });
  auto retire = RetireOp::create(b, ValueRange(products).getTypes(), 0,
                                 products, ValueRange());
  for (auto [step, value] :
       llvm::zip(pending.takeVector(), retire.getResults()))
    variables[step.getResult(0)] = value;
}

} // namespace raddle::pipe
