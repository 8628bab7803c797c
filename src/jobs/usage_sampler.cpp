#include "jobs/usage_sampler.hpp"

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <utility>

namespace headrace::jobs {
namespace {

constexpr std::chrono::milliseconds period{100};

}  // namespace

UsageSampler::UsageSampler(Device device) : device_(std::move(device)) {
  if (!device_.usage()) return;
  thread_ = std::jthread{[this](const std::stop_token& stop) { sample_until(stop); }};
}

std::optional<DeviceUsage> UsageSampler::finish() {
  if (!thread_.joinable()) return std::nullopt;
  thread_.request_stop();
  thread_.join();
  if (samples_ == 0) sample();
  if (samples_ == 0) return std::nullopt;
  const auto count = static_cast<double>(samples_);
  return DeviceUsage{sum_.compute_percent / count, sum_.memory_percent / count};
}

void UsageSampler::sample_until(const std::stop_token& stop) {
  std::mutex mutex;
  std::condition_variable_any stopped;
  std::unique_lock lock{mutex};
  while (!stopped.wait_for(lock, stop, period, [&] { return stop.stop_requested(); })) {
    if (worked_.exchange(false, std::memory_order_relaxed)) sample();
  }
}

void UsageSampler::sample() {
  if (const auto usage = device_.usage()) {
    sum_.compute_percent += usage->compute_percent;
    sum_.memory_percent += usage->memory_percent;
    ++samples_;
  }
}

}  // namespace headrace::jobs
