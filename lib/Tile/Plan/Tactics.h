//===- Tactics.h - What is chosen once the tiles are ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_TILE_PLAN_TACTICS_H
#define RADDLE_LIB_TILE_PLAN_TACTICS_H

#include "Search.h"

namespace raddle::tile {

/// Every combination that `tiling` can have, starting with none.
llvm::SmallVector<Tactics> listTactics(const Tiling &tiling);

/// Adopts each tactic in turn that makes the candidate faster.
void addTactics(Candidate &candidate, const Machine &machine);

/// The candidate with one tactic taken or dropped, where that fits and changes
/// the kernel's cost. Only a GPU can tell which is really faster.
std::vector<Candidate> varyTactics(const Candidate &candidate,
                                   const Machine &machine);

/// The blocks that may be made to share a multiprocessor.
int64_t getMostResidents(const Tiling &tiling);

} // namespace raddle::tile

#endif // RADDLE_LIB_TILE_PLAN_TACTICS_H
