#include "bench/report/statistics.hpp"

#include <cmath>
#include <limits>

namespace headrace::bench::report {
namespace {

constexpr int bisections = 50;

double square(double value) { return value * value; }

/// The regularised incomplete beta function, as a hypergeometric series. Its terms are positive,
/// and it converges quickly for x up to 1/2.
double incomplete_beta(double x, double a, double b) {
  double sum = 0;
  double term = 1;
  for (int index = 0; term > sum * std::numeric_limits<double>::epsilon(); ++index) {
    sum += term;
    term *= x * (a + b + index) / (a + 1 + index);
  }
  const double log_beta = std::lgamma(a) + std::lgamma(b) - std::lgamma(a + b);
  return std::exp(a * std::log(x) + b * std::log1p(-x) - log_beta) * sum / a;
}

/// The chance that Student's t lies between -`bound` and `bound`.
double chance_within(double bound, double freedom) {
  const double total = freedom + square(bound);
  return square(bound) < freedom ? incomplete_beta(square(bound) / total, 0.5, freedom / 2)
                                 : 1 - incomplete_beta(freedom / total, freedom / 2, 0.5);
}

double critical_t(double confidence, double freedom) {
  double low = 0;
  double high = 1;
  while (chance_within(high, freedom) < confidence) high *= 2;
  for (int step = 0; step < bisections; ++step) {
    const double middle = (low + high) / 2;
    (chance_within(middle, freedom) < confidence ? low : high) = middle;
  }
  return high;
}

}  // namespace

LogSample log_sample(std::span<const double> values) noexcept {
  // Welford's update, which gives equal values a variance of exactly 0.
  LogSample sample;
  double squares = 0;
  for (const double value : values) {
    const double logarithm = std::log(value);
    const double step = logarithm - sample.mean;
    sample.mean += step / static_cast<double>(++sample.count);
    squares += step * (logarithm - sample.mean);
  }
  if (sample.count > 1) sample.variance = squares / static_cast<double>(sample.count - 1);
  return sample;
}

LogSample log_sample(std::uint64_t count, double mean, double deviation) noexcept {
  const double variance = std::log1p(square(deviation / mean));
  return {count, std::log(mean) - variance / 2, variance};
}

double welch_margin(const LogSample& first, const LogSample& second, double confidence) noexcept {
  const auto first_count = static_cast<double>(first.count);
  const auto second_count = static_cast<double>(second.count);
  const double variance = first.variance / first_count + second.variance / second_count;
  if (variance == 0) return 0;
  const double share = first.variance / first_count / variance;
  const double freedom =
      1 / (square(share) / (first_count - 1) + square(1 - share) / (second_count - 1));
  return critical_t(confidence, freedom) * std::sqrt(variance);
}

}  // namespace headrace::bench::report
