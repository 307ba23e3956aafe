//===- LaunchOverlap.h - Starts while the kernel before runs ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_EMIT_SYNC_LAUNCHOVERLAP_H
#define RADDLE_LIB_EMIT_SYNC_LAUNCHOVERLAP_H

#include "Ptx/PtxThreads.h"

namespace raddle::emit {

class LaunchOverlap final : public Selector, Part<PtxThreads> {
public:
  using Part::Part;

  void begin(Inner inner) override;
  void end(mlir::NamedAttrList &launch, Inner inner) override;

private:
  mlir::Value isSecondWarp;
};

} // namespace raddle::emit

#endif // RADDLE_LIB_EMIT_SYNC_LAUNCHOVERLAP_H
