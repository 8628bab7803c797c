#include "stream/pacer.hpp"

#include <fmt/format.h>

#include <cmath>
#include <cstdint>

#include "headrace/core/error.hpp"

namespace headrace::detail {
namespace {

void check_rate(double rate, std::string_view unit) {
  if (!std::isfinite(rate) || rate <= 0) {
    throw SetupError(fmt::format("cannot send at {} {}; give a rate above 0", rate, unit));
  }
}

/// Unsigned, since a file may hold any two stamps.
Pacer::Seconds between(std::chrono::nanoseconds earlier, std::chrono::nanoseconds later) noexcept {
  return std::chrono::duration<std::uint64_t, std::nano>{
      static_cast<std::uint64_t>(later.count()) - static_cast<std::uint64_t>(earlier.count())};
}

}  // namespace

Pacer Pacer::at_gbps(double gbps, std::size_t unit_bytes) {
  check_rate(gbps, "Gb/s");
  return Pacer{Seconds{8e-9 * static_cast<double>(unit_bytes) / gbps}};
}

Pacer Pacer::at_packets_per_second(double rate) {
  check_rate(rate, "packets a second");
  return Pacer{Seconds{1 / rate}};
}

Timetable::Timetable(double speed, Seconds max_pause) : speed_(speed), max_pause_(max_pause) {
  if (std::isnan(speed) || speed <= 0) {
    throw SetupError(fmt::format("cannot replay at a speed of {}; give one above 0", speed));
  }
  if (max_pause <= Seconds{0}) {
    throw SetupError("cannot replay with no pauses; give a longest pause above 0");
  }
}

void Timetable::advance(std::chrono::nanoseconds stamp) noexcept {
  const std::chrono::nanoseconds latest = latest_stamp_.value_or(stamp);
  if (stamp >= latest) {
    const Seconds pause = between(latest, stamp) / speed_;
    jumped_ = jumped_ || pause > max_pause_;
    due_ = std::min(due_ + std::min(pause, max_pause_), Pacer::forever);
    latest_stamp_ = stamp;
  } else if (stamp.count() != 0) {
    went_back_ = true;
    if (between(stamp, latest) > max_jitter) latest_stamp_ = stamp;
  }
}

Clock::time_point Timetable::due() const noexcept {
  return start_ ? *start_ + std::chrono::ceil<Clock::duration>(due_) : Clock::time_point::min();
}

void Timetable::mark_sent(Clock::time_point now) noexcept {
  if (!start_) start_ = now;
  due_ = std::max<Seconds>(due_, now - *start_ - Pacer::max_debt);
}

}  // namespace headrace::detail
