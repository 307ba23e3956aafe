//===- WarpRoles.h - Roles that trade registers and take turns --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_EMIT_SYNC_WARPROLES_H
#define RADDLE_LIB_EMIT_SYNC_WARPROLES_H

#include "Ptx/PtxThreads.h"

namespace raddle::emit {

class WarpRoles final : public Selector, Part<PtxThreads> {
public:
  using Part::Part;

  void enterWarpgroup(pipe::RoleOp first) override;
  void emitRole(pipe::RoleOp role, Inner inner) override;
  bool select(mlir::Operation *op) override;

private:
  void setRegisters(int64_t count);
  void emitTurn(llvm::StringRef instruction, auto op);
};

} // namespace raddle::emit

#endif // RADDLE_LIB_EMIT_SYNC_WARPROLES_H
