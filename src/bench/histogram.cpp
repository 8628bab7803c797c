#include "bench/histogram.hpp"

#include <cmath>
#include <functional>
#include <numeric>

#include "headrace/core/engine.hpp"

namespace headrace::bench {

Histogram::Histogram(std::optional<BucketRange> range)
    : range_(range), fine_(index_of(UINT64_MAX) + 1), ranged_(ranged_buckets + 2) {}

void Histogram::add(const Histogram& other) noexcept {
  std::ranges::transform(fine_, other.fine_, fine_.begin(), std::plus{});
  std::ranges::transform(ranged_, other.ranged_, ranged_.begin(), std::plus{});
  count_ += other.count_;
  sum_ += other.sum_;
  least_ = std::min(least_, other.least_);
  most_ = std::max(most_, other.most_);
}

std::uint64_t Histogram::low_of(std::size_t index) noexcept {
  const std::size_t shift = std::max(index / per_doubling, std::size_t{1}) - 1;
  return (index - shift * per_doubling) << shift;
}

double Histogram::percentile(double percent) const noexcept {
  const double rank = std::max(1.0, std::ceil(percent * static_cast<double>(count_) / 100));
  std::size_t index = 0;
  for (std::uint64_t seen = fine_[0]; static_cast<double>(seen) < rank;) seen += fine_[++index];
  const std::uint64_t middle = std::midpoint(low_of(index), low_of(index + 1) - 1);
  return static_cast<double>(std::clamp(middle, least_, most_));
}

std::vector<Latency::Bucket> Histogram::buckets() const {
  std::vector<Latency::Bucket> buckets;
  if (range_) {
    const auto [start, width] = *range_;
    for (std::size_t index = 0; index < ranged_.size(); ++index) {
      buckets.push_back({index == 0 ? least_ : start + (index - 1) * width,
                         index > ranged_buckets ? most_ + 1 : start + index * width,
                         ranged_[index]});
    }
  } else {
    constexpr std::size_t merged = 8;
    for (std::size_t index = 0; index < fine_.size(); index += merged) {
      const std::uint64_t* const first = &fine_[index];
      buckets.push_back(
          {low_of(index), low_of(index + merged), std::reduce(first, first + merged)});
    }
  }
  std::erase_if(buckets, [](const Latency::Bucket& bucket) { return bucket.count == 0; });
  return buckets;
}

Latency Histogram::summary(double clock_cost_ns) const {
  return {{{"min", static_cast<double>(least_)},
           {"mean", static_cast<double>(sum_) / static_cast<double>(count_)},
           {"median", percentile(50)},
           {"p90", percentile(90)},
           {"p95", percentile(95)},
           {"p99", percentile(99)},
           {"p99.9", percentile(99.9)},
           {"p99.99", percentile(99.99)},
           {"max", static_cast<double>(most_)},
           {"clock_cost", clock_cost_ns}},
          buckets()};
}

double clock_cost_ns() noexcept {
  // The fastest of several short rounds is one that nothing interrupted.
  constexpr int rounds = 20;
  constexpr int readings = 100;
  Clock::duration fastest = Clock::duration::max();
  for (int round = 0; round < rounds; ++round) {
    const Clock::time_point start = Clock::now();
    Clock::time_point end = start;
    for (int reading = 0; reading < readings; ++reading) end = Clock::now();
    fastest = std::min(fastest, end - start);
  }
  return std::chrono::duration<double, std::nano>{fastest}.count() / readings;
}

}  // namespace headrace::bench
