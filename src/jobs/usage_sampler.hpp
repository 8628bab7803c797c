#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <stop_token>
#include <thread>

#include "headrace/core/device.hpp"

namespace headrace::jobs {

/// Averages a device's use over the time that it had work. It asks on a thread of its own, since
/// the driver may take milliseconds to answer, and starts none for a device that does not say.
class UsageSampler {
 public:
  explicit UsageSampler(Device device);

  /// Makes the next sample count, so that waiting for a stream does not dilute the mean.
  void note_work() noexcept { worked_.store(true, std::memory_order_relaxed); }

  /// Ends the sampling, and returns the mean if there is one.
  std::optional<DeviceUsage> finish();

 private:
  void sample_until(const std::stop_token& stop);
  void sample();

  Device device_;
  std::atomic<bool> worked_ = false;
  DeviceUsage sum_;
  std::uint64_t samples_ = 0;
  std::jthread thread_;
};

}  // namespace headrace::jobs
