//===- WarpRoles.cpp - Roles that trade registers and take turns ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "WarpRoles.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace raddle::pipe;
using namespace raddle::tile;
using llvm::formatv;

namespace raddle::emit {

void WarpRoles::setRegisters(int64_t count) {
  if (count != threads.entryRegisters)
    NVVM::SetMaxRegisterOp::create(b, static_cast<uint32_t>(count),
                                   count > threads.entryRegisters
                                       ? NVVM::SetMaxRegisterAction::increase
                                       : NVVM::SetMaxRegisterAction::decrease);
}

/// The narrow roles share a warpgroup, which gives its registers up as one.
void WarpRoles::enterWarpgroup(RoleOp first) {
  if (first.getWarps() == 1)
    setRegisters(first.getRegisters());
}

void WarpRoles::emitRole(RoleOp role, Inner inner) {
  if (role.getWarps() > 1)
    setRegisters(role.getRegisters());
  inner();
}

void WarpRoles::emitTurn(StringRef instruction, auto op) {
  // Barrier 0 is the whole block's. A turn joins two warpgroups.
  std::string barrier = std::to_string(op.getTurn() + 1), guard;
  Values operands;
  if (op.getOffset()) {
    operands.push_back(b.add(getScalar(op.getOffset()), op.getTurn() + 1));
    barrier = "$0";
  }
  if (op.getCondition()) {
    guard = formatv("@${0} ", operands.size());
    operands.push_back(getScalar(op.getCondition()));
  }
  b.ptx(formatv("{0}{1} {2}, {3};", guard, instruction, barrier,
                2 * warpgroupWarps * warpThreads),
        operands);
}

bool WarpRoles::select(Operation *op) {
  bool isOwn = true;
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](TakeTurnOp turn) { emitTurn("bar.sync", turn); })
      .Case([&](PassTurnOp turn) { emitTurn("bar.arrive", turn); })
      .Case([&](MemberOp member) {
        registers[member] = {b.div(warp, kernel.getWarps())};
      })
      .Case([&](ShiftOp shift) {
        registers[shift] = {
            b.add(getScalar(shift.getTile()), b.div(getScalar(shift.getBytes()),
                                                    SharedLayout::chunkBytes))};
      })
      .Default([&](Operation *) { isOwn = false; });
  return isOwn;
}

} // namespace raddle::emit
