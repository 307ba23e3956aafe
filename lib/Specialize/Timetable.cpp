//===- Timetable.cpp - A schedule as each role's program order ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Timetable.h"

using namespace mlir;
using namespace raddle::tile;

namespace raddle::pipe {
namespace {

/// Of the 16 named barriers, the block and each wide role have one.
constexpr int64_t maxTurns = 12;

int64_t getTime(Action action) {
  return (action.isRetire ? action.step.getRetireAttr()
                          : action.step.getStartAttr())
      .getInt();
}

int64_t getRole(StepOp step) { return step.getRoleAttr().getInt(); }

/// Whether a loop can begin at `cut`. Registers that are in flight there would
/// be copied across the back edge, unless their product just accumulates.
bool isQuiet(ArrayRef<Action> actions, int64_t cut, int64_t ii) {
  return llvm::none_of(actions, [&](Action action) {
    return action.isRetire && !action.step.isChained() &&
           llvm::divideFloorSigned(getTime(action) - cut, ii) !=
               llvm::divideFloorSigned(getTime({action.step}) - cut, ii);
  });
}

Timetable beginAt(ArrayRef<Action> actions, int64_t cut, int64_t ii) {
  Timetable table = {.actions = SmallVector<Action>(actions),
                     .firstStage = INT64_MAX};
  llvm::sort(table.actions, [&](const Action &a, const Action &b) {
    return llvm::mod(getTime(a) - cut, ii) < llvm::mod(getTime(b) - cut, ii);
  });
  int64_t earliest = *llvm::min_element(llvm::map_range(actions, getTime));
  for (Action &action : table.actions) {
    action.stage = llvm::divideFloorSigned(getTime(action) - cut, ii) -
                   llvm::divideFloorSigned(earliest - cut, ii);
    table.lastStage = std::max(table.lastStage, action.stage);
    if (action.step.getSubtile())
      table.firstStage = std::min(table.firstStage, action.stage);
  }
  table.firstStage = std::min(table.firstStage, table.lastStage);
  return table;
}

/// The schedule is a circle, so a role's loop may begin at any quiet point.
/// The best has the fewest stages, and so the shortest prologue.
Timetable chooseBeginning(SmallVector<Action> actions, int64_t ii) {
  llvm::sort(actions, [](const Action &a, const Action &b) {
    return getTime(a) < getTime(b);
  });
  std::optional<Timetable> best;
  auto span = [](const Timetable &t) { return t.lastStage - t.firstStage; };
  for (const Action &first : actions) {
    if (!isQuiet(actions, getTime(first), ii))
      continue;
    Timetable table = beginAt(actions, getTime(first), ii);
    if (!best || span(table) < span(*best))
      best = table;
  }
  return best.value_or(Timetable{});
}

/// Roles that share barriers share their passes too, which end with one.
SmallVector<Timetable> divideAtBarriers(ArrayRef<Action> actions,
                                        ArrayRef<int64_t> barriers, int64_t ii,
                                        size_t numRoles) {
  auto span = [&](int64_t last) {
    Timetable table = beginAt(actions, last + 1, ii);
    return std::pair(table.lastStage - table.firstStage, table.lastStage);
  };
  int64_t cut = 1 + std::ranges::min(barriers, {}, span);
  SmallVector<Timetable> tables(numRoles, beginAt(actions, cut, ii));
  for (auto [role, table] : llvm::enumerate(tables)) {
    llvm::erase_if(table.actions, [&](const Action &action) {
      return std::cmp_not_equal(getRole(action.step), role);
    });
    for (int64_t barrier : barriers)
      table.barriers.push_back(
          llvm::count_if(table.actions, [&](const Action &action) {
            return llvm::mod(getTime(action) - cut, ii) <
                   llvm::mod(barrier - cut, ii);
          }));
  }
  return tables;
}

/// Left alone, roles drift into step, and then all compute while the tensor
/// cores idle. So a token goes round in the solved order of the products, in
/// every interval in which all of them run.
void addTurns(MutableArrayRef<Action> actions, int64_t ii, int64_t &number) {
  SmallVector<Action *> products;
  bool hasOtherWork = false;
  for (Action &action : actions) {
    if (action.step.getProduct() && !action.isRetire)
      products.push_back(&action);
    hasOtherWork |= !action.step.getProduct() && !action.step.isLoad();
  }
  llvm::sort(products, [&](Action *a, Action *b) {
    return getTime(*a) % ii < getTime(*b) % ii;
  });
  auto changesRole = [](Action *a, Action *b) {
    return getRole(a->step) != getRole(b->step);
  };
  // Such a product is over before a turn could be passed.
  auto isThin = [](Action *action) {
    constexpr int64_t fewColumns = 32;
    return getShape(action->step.getProduct().getType())[1] <= fewColumns;
  };
  if (!hasOtherWork || llvm::all_of(products, isThin) ||
      std::ranges::adjacent_find(products, changesRole) == products.end() ||
      number + std::ssize(products) > maxTurns)
    return;

  auto getStageFrom = [&](Action *first, Action *action) {
    return llvm::divideFloorSigned(getTime(*action) - getTime(*first), ii);
  };
  auto getStagesFrom = [&](Action *first) {
    return std::ranges::minmax(llvm::map_to_vector(
        products, [&](Action *action) { return getStageFrom(first, action); }));
  };
  // The round that spans the fewest stages needs no test in the steady loops.
  auto getSpan = [&](size_t place) {
    auto [least, most] = getStagesFrom(products[place]);
    Action *before = place == 0 ? products.back() : products[place - 1];
    return changesRole(before, products[place]) ? most - least : INT64_MAX;
  };
  std::ranges::rotate(
      products,
      products.begin() +
          std::ranges::min(llvm::to_vector(llvm::seq(products.size())), {},
                           getSpan));
  auto getStage = [&](Action *action) {
    return getStageFrom(products.front(), action);
  };
  auto [least, most] = getStagesFrom(products.front());
  auto getWindow = [&](Action *action) {
    return Window{most - getStage(action), getStage(action) - least};
  };
  for (auto [position, giver] : llvm::enumerate(products)) {
    bool wraps = position + 1 == products.size();
    Action *taker = products[wraps ? 0 : position + 1];
    if (!changesRole(giver, taker))
      continue;
    giver->pass = {number, getWindow(giver), wraps};
    taker->take = {number, getWindow(taker), wraps};
    ++number;
  }
}

} // namespace

SmallVector<Timetable> makeTimetables(LoopOp loop, size_t numRoles,
                                      int64_t &numTurns) {
  int64_t ii = loop.getIiAttr().getInt();
  SmallVector<Action> actions;
  for (StepOp step : loop.getOps<StepOp>()) {
    actions.push_back({step});
    if (step.isAwaited())
      actions.push_back({step, true});
  }
  if (auto barriers = loop.getBarriers())
    return divideAtBarriers(actions, *barriers, ii, numRoles);
  if (getArchitecture(loop).hasPartialBarriers)
    addTurns(actions, ii, numTurns);

  SmallVector<Timetable> tables;
  for (int64_t role : llvm::seq(static_cast<int64_t>(numRoles)))
    tables.push_back(chooseBeginning(
        llvm::filter_to_vector(
            actions, [&](const Action &a) { return getRole(a.step) == role; }),
        ii));
  return tables;
}

} // namespace raddle::pipe
