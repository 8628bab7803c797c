#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include "headrace/core/engine.hpp"

namespace headrace::net {

/// Tells a queue when to leave its source alone, as a NIC moderates its interrupts. A wake-up costs
/// more than a packet does, so a reader that has caught up with dense traffic naps while more
/// gathers.
class Coalescer {
 public:
  /// A nap is no longer than 100 Gb/s takes to fill half of the source's `buffer_bytes`.
  explicit Coalescer(std::size_t buffer_bytes) noexcept
      : nap_(std::min(longest_nap, std::chrono::microseconds{buffer_bytes / 2 / 12'500})) {}

  /// Notes packets read, and whether they were all that the source had.
  void count(std::size_t packets, bool caught_up) noexcept {
    packets_ += static_cast<std::int64_t>(packets);
    if (!caught_up || nap_ < shortest_nap) return;
    const Clock::time_point now = Clock::now();
    napping_ = packets_ * nap_ > least_packets_in_a_nap * (now - caught_up_at_);
    caught_up_at_ = now;
    packets_ = 0;
  }

  bool napping() noexcept { return napping_ = napping_ && Clock::now() < nap_end(); }
  Clock::time_point nap_end() const noexcept { return caught_up_at_ + nap_; }

 private:
  static constexpr std::chrono::microseconds longest_nap{100};
  static constexpr std::chrono::microseconds shortest_nap{20};
  static constexpr int least_packets_in_a_nap = 2;

  std::chrono::microseconds nap_;
  Clock::time_point caught_up_at_;
  std::int64_t packets_ = 0;  // Since then.
  bool napping_ = false;
};

}  // namespace headrace::net
