//===- FallbackWatch.h - Tells of each fallback once ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef RADDLE_RUNTIME_FALLBACKWATCH_H
#define RADDLE_RUNTIME_FALLBACKWATCH_H

#include "raddle/Runtime/Artifact.h"

#include <mutex>
#include <set>

namespace raddle::runtime {

/// What raddleWatchFallbacks sets up. Threads may share it.
class FallbackWatch {
public:
  void start(RaddleFallbackCallback callback, void *callbackContext) {
    std::scoped_lock lock(mutex);
    receive = callback;
    context = callbackContext;
    seen.clear();
  }

  /// Calls `explain` only if anyone has yet to hear of `kernel`.
  template <typename Explain>
  void notify(const Artifact &artifact, const Kernel &kernel, Explain explain) {
    std::unique_lock lock(mutex);
    if (!receive || !seen.insert(&kernel).second)
      return;
    auto callback = std::bind_front(receive, context);
    // The callback may wait for a lock that another launching thread holds.
    lock.unlock();
    callback(artifact.target.c_str(), kernel.name.c_str(), explain().c_str());
  }

private:
  std::mutex mutex;
  RaddleFallbackCallback receive = nullptr;
  void *context = nullptr;
  std::set<const Kernel *> seen;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_FALLBACKWATCH_H
