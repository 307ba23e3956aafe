//===- Threads.h - What one vendor's threads can do -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_EMIT_THREADS_H
#define RADDLE_LIB_EMIT_THREADS_H

#include "Emitter.h"

namespace raddle::emit {

/// A place in a tile: a part that differs between threads, and a constant.
struct Place {
  mlir::Value varying;
  int64_t constant = 0;
};

class Threads : public Selector, protected Context {
public:
  Threads(Emitter &emitter, ThreadBuilder &b) : Context(emitter), b(b) {}

  Emitter &getEmitter() const { return emitter; }
  /// The row (`dim` 0) or column of this thread's first element.
  mlir::Value getThreadOffset(const RegisterLayout &layout, unsigned dim);
  /// Whether this thread is the first of those that hold the same elements.
  mlir::Value isFirstHolder(const RegisterLayout &layout);
  /// Whether the target converts that fp8 format by itself.
  bool isNativeFloat8(mlir::Type type) const;

  virtual mlir::Value getThread() = 0;
  /// Waits for all warps of the role, and for their accesses to shared memory.
  virtual void synchronizeRole() = 0;
  /// The same, and their earlier stores to global memory have landed.
  virtual void meet() { synchronizeRole(); }
  /// This lane's word and that of the lane `mask` away, in either order.
  virtual std::array<mlir::Value, 2> pairUp(mlir::Value word, int64_t mask) = 0;
  /// Combines each of two values across the four groups of 16 lanes, if the
  /// target can do both at once. Returns whether it did.
  virtual bool combineTwo(mlir::Value &, mlir::Value &, tile::Combiner) {
    return false;
  }
  /// This also shows the back end that a value is the same for a whole warp.
  virtual mlir::Value readFirstLane(mlir::Value word) = 0;
  /// The word of lane `from`, which is the same for all.
  virtual mlir::Value readLane(mlir::Value word, mlir::Value from) = 0;
  /// The same, where each lane asks for its own.
  virtual mlir::Value readAnyLane(mlir::Value word, mlir::Value from) {
    return readLane(word, from);
  }
  /// A bit for the `flag` of each of the first 32 lanes.
  virtual mlir::Value ballot(mlir::Value flag) = 0;
  /// Whether `flag` is true in any lane of the warp.
  virtual mlir::Value vote(mlir::Value flag) = 0;
  /// Conversions of a native fp8 format, held as an i8, to and from f32.
  virtual mlir::Value widenFloat8(mlir::Value code, mlir::Type from) = 0;
  virtual mlir::Value narrowFloat8(mlir::Value single, mlir::Type to) = 0;
  /// An f32 that a product takes as tf32. It need not be rounded if no atom of
  /// the target would cut bits off.
  virtual mlir::Value roundToTf32(mlir::Value single) { return single; }
  /// The address of a tensor that is read.
  virtual mlir::Value getInput(int64_t tensor) {
    return parameters.getPointer(tensor);
  }
  /// One of the gather's vectors, or zeros unless `valid`.
  virtual Values loadGlobal(tile::GatherOp op, mlir::Value address,
                            int64_t offset, mlir::Value valid) = 0;
  /// Fewer words, which hold an infinity or a NaN if and only if these do.
  virtual Values foldSpecial(Values words, mlir::Type element) { return words; }
  /// Comes after all of a gather's loads.
  virtual void finishLoads(tile::GatherOp) {}
  virtual void storeGlobal(mlir::Value address, int64_t offset,
                           llvm::ArrayRef<mlir::Value> elements,
                           mlir::Value valid) = 0;
  /// Atomically, and in no order with other accesses.
  virtual void combineGlobal(tile::Combiner kind, mlir::Value address,
                             int64_t offset,
                             llvm::ArrayRef<mlir::Value> elements,
                             mlir::Value valid) = 0;
  /// A null `valid` counts as true.
  virtual void storeShared(mlir::Value address, mlir::ValueRange words,
                           mlir::Value valid) = 0;
  virtual Values loadShared(mlir::Value address, mlir::ValueRange otherwise,
                            mlir::Value valid) = 0;

  ThreadBuilder &b;
};

/// A part of the emitter that is written in terms of such threads.
template <typename Vendor = Threads>
class Part : protected Context {
public:
  explicit Part(Vendor &threads)
      : Context(threads.getEmitter()), threads(threads), b(threads.b) {}

protected:
  Vendor &threads;
  decltype(Vendor::b) b;
};

} // namespace raddle::emit

#endif // RADDLE_LIB_EMIT_THREADS_H
