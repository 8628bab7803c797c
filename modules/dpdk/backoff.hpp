#pragma once

#include <algorithm>
#include <chrono>

#include "headrace/core/engine.hpp"

namespace headrace::dpdk {

/// When to poll a port next: at once while it is busy, and less often the longer it has been idle.
class Backoff {
 public:
  void note_work() noexcept { busy_ = true; }

  /// How long to sleep now. Zero means to spin.
  Clock::duration nap(Clock::time_point now) noexcept {
    if (busy_) idle_since_ = now;
    busy_ = false;
    const Clock::duration idle = now - idle_since_;
    return idle < spin ? Clock::duration::zero() : std::min<Clock::duration>(idle / 8, longest_nap);
  }

 private:
  static constexpr std::chrono::microseconds spin{200};
  static constexpr std::chrono::microseconds longest_nap{250};

  bool busy_ = true;
  Clock::time_point idle_since_;
};

}  // namespace headrace::dpdk
