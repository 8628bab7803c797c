#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <optional>

#include "headrace/core/engine.hpp"

namespace headrace::detail {

/// Spaces bursts evenly at a rate of units, which are packets or bytes. Its time starts with the
/// first burst. After a stall it catches up at twice the rate, and by at most `max_debt`.
class Pacer {
 public:
  using Seconds = std::chrono::duration<double>;

  static constexpr Seconds burst_time{200e-6};
  static constexpr Seconds max_debt{10e-3};
  static constexpr Seconds forever{1e9};  ///< Within the clock's range.

  explicit Pacer(Seconds unit_time) noexcept : unit_time_(std::min(unit_time, forever)) {}

  /// For units of `unit_bytes` each. These throw SetupError.
  static Pacer at_gbps(double gbps, std::size_t unit_bytes);
  static Pacer at_packets_per_second(double rate);

  /// From 1 to `limit`.
  std::size_t burst_units(std::size_t limit) const noexcept {
    return static_cast<std::size_t>(
        std::clamp(burst_time / unit_time_, 1.0, static_cast<double>(limit)));
  }

  Clock::time_point next_burst() const noexcept {
    if (!start_) return Clock::time_point::min();
    return *start_ +
           std::chrono::ceil<Clock::duration>(std::min(std::max(due_, earliest_), forever));
  }

  /// Notes a burst that began at `now`.
  void add_burst(std::size_t units, Clock::time_point now) noexcept {
    if (!start_) start_ = now;
    const Seconds elapsed = now - *start_;
    const Seconds length = unit_time_ * static_cast<double>(units);
    due_ = std::max(due_, elapsed - max_debt) + length;
    earliest_ = elapsed + length / 2;
  }

 private:
  Seconds unit_time_;
  std::optional<Clock::time_point> start_;
  // Since the start, unrounded, so that short bursts gather no error.
  Seconds due_{0};
  Seconds earliest_{0};
};

/// Turns a capture's time stamps into the times at which to send its packets. Its time starts with
/// the first packet sent. After a stall it catches up by at most `Pacer::max_debt`.
class Timetable {
 public:
  using Seconds = Pacer::Seconds;

  /// A stamp further back than this is a clock that was set, and later ones count from it.
  static constexpr Seconds max_jitter{10e-3};

  /// Throws SetupError.
  Timetable(double speed, Seconds max_pause);

  /// Moves on to the next packet. A stamp of zero after others is a packet that has none.
  void advance(std::chrono::nanoseconds stamp) noexcept;
  /// When that packet is due.
  Clock::time_point due() const noexcept;
  /// Notes that it is being sent.
  void mark_sent(Clock::time_point now) noexcept;

  bool went_back() const noexcept { return went_back_; }
  bool jumped() const noexcept { return jumped_; }

 private:
  double speed_;
  Seconds max_pause_;
  std::optional<std::chrono::nanoseconds> latest_stamp_;
  std::optional<Clock::time_point> start_;
  Seconds due_{0};  // Since the start.
  bool went_back_ = false;
  bool jumped_ = false;
};

}  // namespace headrace::detail
