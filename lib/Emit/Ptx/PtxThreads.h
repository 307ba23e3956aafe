//===- PtxThreads.h - NVIDIA's threads --------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_EMIT_PTX_PTXTHREADS_H
#define RADDLE_LIB_EMIT_PTX_PTXTHREADS_H

#include "PtxBuilder.h"
#include "Threads.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace raddle::emit {

constexpr int64_t warpThreads = 32;
/// Orders a thread's own accesses to shared memory against TMA's and wgmma's.
constexpr llvm::StringLiteral proxyFence = "fence.proxy.async.shared::cta;";

class PtxThreads final : public Threads {
public:
  PtxThreads(Emitter &emitter, PtxBuilder &b) : Threads(emitter, b), b(b) {}

  void begin(Inner inner) override;
  void end(mlir::NamedAttrList &launch, Inner inner) override;
  void emitRole(pipe::RoleOp role, Inner inner) override;
  bool select(mlir::Operation *op) override;
  mlir::Value getThread() override;
  void synchronizeRole() override;

  mlir::Value readLane(mlir::Value word, mlir::Value from) override;
  mlir::Value ballot(mlir::Value flag) override;
  std::array<mlir::Value, 2> pairUp(mlir::Value word, int64_t mask) override;
  mlir::Value readFirstLane(mlir::Value word) override;
  void finishStores() override { b.syncWarp(); }
  mlir::Value vote(mlir::Value flag) override;
  mlir::Value widenFloat8(mlir::Value code, mlir::Type from) override;
  mlir::Value narrowFloat8(mlir::Value single, mlir::Type to) override;
  mlir::Value roundToTf32(mlir::Value single) override;
  mlir::Value getInput(int64_t tensor) override;
  Values loadGlobal(tile::GatherOp op, mlir::Value address, int64_t offset,
                    mlir::Value valid) override;
  Values foldSpecial(Values words, mlir::Type element) override;
  void finishLoads(tile::GatherOp op) override;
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

  /// Two fp8 in an i16, as two f16 in a word.
  mlir::Value widenFloat8Pair(mlir::Value codes, mlir::Type from);
  /// Two f32 as two of `half` in a word, the first in the low bits.
  mlir::Value narrowPair(llvm::ArrayRef<mlir::Value> singles, mlir::Type half);

  PtxBuilder &b;
  int64_t entryRegisters = 0;
  /// A 0 that is known only once earlier kernels are done, or null.
  mlir::Value afterEarlier;

private:
  mlir::Value shuffle(mlir::Value word, mlir::NVVM::ShflKind kind,
                      int64_t operand);
  void narrowToFloat8(mlir::arith::TruncFOp op);
  void narrowInPairs(mlir::arith::TruncFOp op);
  void emit(tile::RescaleOp op);

  int64_t roleNumber = 0, members = 1;
  /// Whether gathers stay together where they are, to be in flight at once.
  /// Beside an accumulator there is no room for that.
  bool batchesGathers = false;
};

} // namespace raddle::emit

#endif // RADDLE_LIB_EMIT_PTX_PTXTHREADS_H
