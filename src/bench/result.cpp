#include "bench/result.hpp"

#include <cmath>

namespace headrace::bench {

Repeat Result::total() const noexcept {
  Repeat sum;
  for (const Repeat& repeat : repeats) {
    sum.jobs += repeat.jobs;
    sum.bytes += repeat.bytes;
    sum.output_bytes += repeat.output_bytes;
    sum.seconds += repeat.seconds;
  }
  return sum;
}

std::optional<double> Result::noise() const {
  if (repeats.size() < 2) return std::nullopt;
  const auto figure = [](const Repeat& repeat) {
    return repeat.latency_median_ns.value_or(repeat.ops_per_second());
  };
  const auto count = static_cast<double>(repeats.size());
  double mean = 0;
  for (const Repeat& repeat : repeats) mean += figure(repeat) / count;
  if (mean <= 0) return std::nullopt;
  double squares = 0;
  for (const Repeat& repeat : repeats) squares += std::pow(figure(repeat) - mean, 2);
  return std::sqrt(squares / (count - 1) / count) / mean;
}

}  // namespace headrace::bench
