//===- CdnaThreads.h - AMD's threads ----------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_EMIT_CDNA_CDNATHREADS_H
#define RADDLE_LIB_EMIT_CDNA_CDNATHREADS_H

#include "Threads.h"

namespace raddle::emit {

constexpr int64_t waveLanes = 64;
constexpr unsigned globalSpace = 1, privateSpace = 5, bufferSpace = 8;

class CdnaThreads final : public Threads {
public:
  using Threads::Threads;

  static constexpr int64_t perRole = 256;

  void begin(Inner inner) override;
  void end(mlir::NamedAttrList &launch, Inner inner) override;
  void emitRole(pipe::RoleOp role, Inner inner) override;
  bool select(mlir::Operation *op) override;
  mlir::Value getThread() override;
  void synchronizeRole() override;
  void meet() override;
  /// Keeps LLVM from moving any instruction across this point.
  void holdOrder();
  /// Leaves a comment in the assembly, for the check of counted waits.
  void mark(const llvm::Twine &text);
  void waitForLoads(int64_t leaving);
  /// Makes LLVM wait here for the load that gives `value`.
  void await(mlir::Value value);
  void renewThread();
  std::array<mlir::Value, 2> pairUp(mlir::Value word, int64_t mask) override;
  bool combineTwo(mlir::Value &first, mlir::Value &second,
                  tile::Combiner kind) override;
  mlir::Value readFirstLane(mlir::Value word) override;
  mlir::Value readLane(mlir::Value word, mlir::Value from) override;
  mlir::Value readAnyLane(mlir::Value word, mlir::Value from) override;
  mlir::Value ballot(mlir::Value flag) override;
  mlir::Value vote(mlir::Value flag) override;
  mlir::Value widenFloat8(mlir::Value code, mlir::Type from) override;
  mlir::Value narrowFloat8(mlir::Value single, mlir::Type to) override;
  mlir::Value toPointer(mlir::Value address, unsigned space,
                        int64_t offset = 0);
  /// What holds that many bytes: an integer, or a vector of words.
  mlir::Type getBitsType(int64_t bytes);
  mlir::Value loadOrZero(mlir::Value address, int64_t bytes, mlir::Value valid);
  Values loadGlobal(tile::GatherOp op, mlir::Value address, int64_t offset,
                    mlir::Value valid) override;
  void storeGlobal(mlir::Value address, int64_t offset,
                   llvm::ArrayRef<mlir::Value> elements,
                   mlir::Value valid) override;
  void combineGlobal(tile::Combiner kind, mlir::Value address, int64_t offset,
                     llvm::ArrayRef<mlir::Value> elements,
                     mlir::Value valid) override;
  void storeShared(mlir::Value address, mlir::ValueRange words,
                   mlir::Value valid) override;
  Values loadShared(mlir::Value address, mlir::ValueRange otherwise,
                    mlir::Value valid) override;
  mlir::Value readShared(mlir::Value address, int64_t bytes);

  /// The alias scope of direct loads. LLVM would drain them before any other
  /// access to shared memory that is not declared to be apart.
  mlir::ArrayAttr directScope;

private:
  std::array<mlir::Value, 2> swapLanes(mlir::Value first, mlir::Value second,
                                       int64_t distance);
  void emit(tile::RescaleOp op);

  mlir::LLVM::GlobalOp zeros;
};

} // namespace raddle::emit

#endif // RADDLE_LIB_EMIT_CDNA_CDNATHREADS_H
