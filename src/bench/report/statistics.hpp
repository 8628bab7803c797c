#pragma once

#include <cstdint>
#include <span>

namespace headrace::bench::report {

/// Repeats of one figure, known by their natural logarithms.
struct LogSample {
  std::uint64_t count = 0;
  double mean = 0;
  double variance = 0;  ///< Unbiased; 0 for one repeat.
};

/// Requires values above 0.
LogSample log_sample(std::span<const double> values) noexcept;

/// For values of which only the mean and deviation were kept, taken to be log-normal.
LogSample log_sample(std::uint64_t count, double mean, double deviation) noexcept;

/// Half the width of Welch's interval for the difference of the two means. Requires two repeats on
/// each side, and 0 < confidence < 1.
double welch_margin(const LogSample& first, const LogSample& second, double confidence) noexcept;

}  // namespace headrace::bench::report
