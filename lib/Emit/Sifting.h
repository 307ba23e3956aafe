//===- Sifting.h - Lists that the lanes of a warp hold ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_EMIT_SIFTING_H
#define RADDLE_EMIT_SIFTING_H

#include "Threads.h"

namespace raddle::emit {

/// In a list, each lane has the flags of one batch of numbers, and how many
/// passed before those.
class Sifting : public Selector, Part<> {
public:
  using Part::Part;

  bool select(mlir::Operation *op) override;

private:
  mlir::Value countBits(mlir::Value word);
  /// The number of the first lane whose `flag` is true.
  mlir::Value findLane(mlir::Value flag);
  void emit(tile::SiftOp op);
  void emit(tile::NthOp op);
};

} // namespace raddle::emit

#endif // RADDLE_EMIT_SIFTING_H
