//===- Pairing.h - Sums of the products of two states -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_RECURRENCE_PAIRING_H
#define RADDLE_LIB_RECURRENCE_PAIRING_H

#include "Methods.h"

namespace raddle::fuse {

/// Takes each sum over several indices of a large state apart, so that it
/// starts with one readout; and one that is linear in two such states into
/// their product, the *pairing*, and the rest.
void separateSums(Expander &b);

/// Rewrites one pairing of states that run in opposite directions, as the
/// gradient of a decay is, in terms of the states between chunks. Returns
/// whether it has found one.
bool expandPairing(Expander &b, Methods &methods);

} // namespace raddle::fuse

#endif // RADDLE_LIB_RECURRENCE_PAIRING_H
