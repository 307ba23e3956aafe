//===- Unpack.h - Decodes packed values two at a time -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_EMIT_COPIES_UNPACK_H
#define RADDLE_LIB_EMIT_COPIES_UNPACK_H

#include "PtxTiles.h"

namespace raddle::emit {

class Unpack final : public Selector, Part<PtxThreads> {
public:
  Unpack(PtxThreads &threads, PtxTiles &shared)
      : Part(threads), shared(shared) {}

  bool select(mlir::Operation *op) override;

private:
  PtxTiles &shared;
};

} // namespace raddle::emit

#endif // RADDLE_LIB_EMIT_COPIES_UNPACK_H
