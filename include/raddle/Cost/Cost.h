//===- Cost.h - What tile operations cost on a machine ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_COST_COST_H
#define RADDLE_COST_COST_H

#include "raddle/Machine/Machine.h"

#include "mlir/IR/Operation.h"
#include "llvm/ADT/DenseSet.h"

namespace raddle {

/// The cost of some operations to the one role that runs them.
struct Cost {
  /// Cycles of each unit.
  std::array<double, numUnits> demand = {};
  /// Cycles in which the role only waits for its own instructions.
  double stall = 0;

  double &operator[](Unit unit) { return demand[static_cast<unsigned>(unit)]; }
  double operator[](Unit unit) const {
    return demand[static_cast<unsigned>(unit)];
  }
  void add(const Cost &other, double times = 1);

  Unit getBusiestUnit() const;

  /// How long the operations take alone, if they overlap their units.
  double getDuration() const { return (*this)[getBusiestUnit()] + stall; }
};

/// The operations of `block` that remain on an interior trip, where masks are
/// gone, in order.
llvm::SmallVector<mlir::Operation *> getInteriorOps(mlir::Block &block);

/// The registers that other trips need beyond those, for what their masks read.
int64_t
countMaskRegisters(mlir::Block &block,
                   llvm::function_ref<bool(mlir::Operation *)> isOwn = nullptr);

/// Whether `op` is a small read in the pipelined loop that waits for nothing
/// there. It gets a step of its own, so that other work can hide its latency.
bool isFetchedAhead(mlir::Operation *op);

/// The cost of running `block` once, leaving out any `tile.loop` in it.
Cost estimateCost(mlir::Block &block, const Machine &machine);

/// What a trip that is not interior costs beyond that.
Cost estimateMaskCost(mlir::Block &block, const Machine &machine);

/// The instructions in a kernel's code that compute on tiles of floats.
double countArithmetic(mlir::Operation *kernel);

/// The bytes that all threads' registers of a tile take.
int64_t countSharedBytes(mlir::Type registerTile);

/// The registers of each thread that a sub-tile needs.
struct RegisterUse {
  /// If its operations run one after the other.
  int64_t peak = 0;
  /// Held through each pipelined loop, beside that loop's own values.
  llvm::SmallDenseMap<mlir::Operation *, int64_t> resident;
};
RegisterUse estimateRegisters(mlir::Operation *kernel, int64_t subtile);

/// The registers into which a product reads its factors from shared memory.
int64_t countFragmentRegisters(mlir::Operation *product);

/// The registers that hold a load's tile on its way to shared memory.
int64_t countTransitRegisters(mlir::Operation *load);

/// The registers to allow each thread of a kernel that has no loading role. It
/// hides latency by running many blocks at once, which fewer registers allow.
int64_t limitRegisters(int64_t estimated);

/// The registers that a block must start with. ptxas refuses an instruction
/// that needs more, whatever its role is given later.
int64_t countEntryRegisters(mlir::Operation *kernel);

/// The bytes of one slot in each of a pipelined loop's rings.
int64_t countSlotBytes(mlir::Operation *loop);
/// The shared memory left for the rings of a kernel's pipelined loops.
int64_t getRingCapacity(mlir::Operation *kernel, const Machine &machine);

/// The same for tensor memory, in columns.
int64_t getTensorCapacity(mlir::Operation *kernel);

} // namespace raddle

#endif // RADDLE_COST_COST_H
