//===- Interval.cpp - The search for the least interval -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Stretching a legal schedule keeps it legal, so refuting one interval refutes
// all smaller ones, and bisection is exact.
//
//===----------------------------------------------------------------------===//

#include "Encoding.h"
#include "raddle/Solver/Solver.h"

using namespace llvm;

namespace raddle::solver {

StringRef getStatusName(Status status) {
  constexpr std::array<StringLiteral, 3> names = {"optimal", "feasible",
                                                  "fallback"};
  return names[static_cast<unsigned>(status)];
}

std::optional<Solution> minimizeInterval(const Problem &problem,
                                         unsigned effort) {
  Bound bound = computeLowerBound(problem);
  Schedule serial = scheduleSerially(problem);
  std::optional<Schedule> best;
  auto attempt = [&](Cycles ii, bool restricted) {
    Encoding encoding(problem, ii, effort);
    Answer answer = encoding.adopt(restricted ? encoding.inPhaseOffset()
                                              : encoding.always());
    if (answer == Answer::Yes)
      best = encoding.getSchedule();
    return answer;
  };

  // Every interval up to this one is known to have no schedule.
  Cycles refuted = bound.ii - 1;
  auto bisect = [&](bool restricted) {
    for (Cycles failed = refuted; best && failed + 1 < best->ii;) {
      // The optimum is usually near the bound.
      Cycles ii = std::min((failed + best->ii) / 2, failed + failed / 8 + 1);
      Answer answer = attempt(ii, restricted);
      if (answer != Answer::Yes)
        failed = ii;
      if (answer == Answer::No && !restricted)
        refuted = ii;
    }
  };

  if (attempt(bound.ii, true) != Answer::Yes) {
    Cycles roomy = std::max(serial.ii, bound.ii);
    if (attempt(roomy, true) == Answer::Yes)
      bisect(true);
    Cycles next = best ? best->ii - 1 : roomy;
    Answer answer = next > refuted ? attempt(next, false) : Answer::No;
    if (answer == Answer::No)
      refuted = next;
    if (answer == Answer::Yes && attempt(bound.ii, false) != Answer::Yes)
      bisect(false);
  }

  if (best)
    return Solution{
        *best, best->ii == refuted + 1 ? Status::Optimal : Status::Feasible,
        bound};
  if (errorToBool(check(problem, serial)))
    return std::nullopt;
  return Solution{serial, Status::Fallback, bound};
}

} // namespace raddle::solver
