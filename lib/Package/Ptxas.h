//===- Ptxas.h - From PTX to a cubin ----------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_LIB_PACKAGE_PTXAS_H
#define RADDLE_LIB_PACKAGE_PTXAS_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <string>
#include <vector>

namespace raddle {

/// A cubin, and what ptxas said about its one kernel.
struct Assembly {
  std::string cubin;
  /// Per thread at entry, before any `setmaxnreg`.
  int64_t registers = 0;
  int64_t spillBytes = 0;
  int64_t stackBytes = 0;
  /// Warnings, and the `(C75..)` notes that tell of lost performance.
  std::vector<std::string> notes;
};

/// Returns `requested` if it is not empty. Otherwise looks on PATH, under
/// CUDA_HOME and beside the running program.
llvm::Expected<std::string> findPtxas(llvm::StringRef requested);

llvm::Expected<Assembly> runPtxas(llvm::StringRef ptxas, llvm::StringRef ptx,
                                  llvm::StringRef chip);

} // namespace raddle

#endif // RADDLE_LIB_PACKAGE_PTXAS_H
