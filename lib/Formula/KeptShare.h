//===- KeptShare.h - How much a mask keeps ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_FUSE_KEPTSHARE_H
#define RADDLE_LIB_FUSE_KEPTSHARE_H

#include "Alg/Typical.h"
#include "Mask.h"

namespace raddle::fuse {

/// The share of its indices' positions that `mask` keeps at the typical sizes,
/// found by evaluating it at many. A condition on unknown data counts as true,
/// unless it picks one position of a short index, as a row's group does.
double estimateKeptShare(const Mask &mask, alg::FreeIndices &free,
                         const alg::Typical &typical);

} // namespace raddle::fuse

#endif // RADDLE_LIB_FUSE_KEPTSHARE_H
