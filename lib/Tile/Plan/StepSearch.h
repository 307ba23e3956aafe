//===- StepSearch.h - Tilings of a recurrence -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_TILE_PLAN_STEPSEARCH_H
#define RADDLE_LIB_TILE_PLAN_STEPSEARCH_H

#include "Search.h"

namespace raddle::tile {

/// The tilings of a formula with `alg.steps`, ranked. There is at least one,
/// though it may not fit.
std::vector<Candidate> searchSteps(Formula &formula, const Machine &machine,
                                   bool aligned);

} // namespace raddle::tile

#endif // RADDLE_LIB_TILE_PLAN_STEPSEARCH_H
