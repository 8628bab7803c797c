#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>

#include "headrace/core/engine.hpp"

namespace headrace::detail {

/// Spaces bursts of packets evenly at a rate. After a stall it catches up at twice that rate, and
/// by at most `max_debt`.
class Pacer {
 public:
  using Seconds = std::chrono::duration<double>;

  static constexpr Seconds burst_time{200e-6};
  static constexpr Seconds max_debt{10e-3};

  explicit Pacer(Seconds packet_time) noexcept : packet_time_(std::min(packet_time, forever)) {}

  void start(Clock::time_point now) noexcept { start_ = now; }

  /// From 1 to `limit`.
  std::size_t burst_packets(std::size_t limit) const noexcept {
    return static_cast<std::size_t>(
        std::clamp(burst_time / packet_time_, 1.0, static_cast<double>(limit)));
  }

  Clock::time_point next_burst() const noexcept {
    return start_ + std::chrono::ceil<Clock::duration>(std::max(due_, earliest_));
  }

  /// Notes a burst that began at `now`.
  void add_burst(std::size_t packets, Clock::time_point now) noexcept {
    const Seconds elapsed = now - start_;
    const Seconds length = packet_time_ * static_cast<double>(packets);
    due_ = std::max(due_, elapsed - max_debt) + length;
    earliest_ = elapsed + length / 2;
  }

 private:
  static constexpr Seconds forever{1e9};  // Within the clock's range.

  Seconds packet_time_;
  Clock::time_point start_;
  // Since the start, unrounded, so that short bursts gather no error.
  Seconds due_{0};
  Seconds earliest_{0};
};

}  // namespace headrace::detail
