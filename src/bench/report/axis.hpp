#pragma once

#include <functional>
#include <string>
#include <vector>

namespace headrace::bench::report {

struct Axis {
  std::string title;
  std::function<std::string(double)> format;
  bool logarithmic = false;
  std::vector<double> ticks = {};  ///< Ascending, and spanning all that is drawn.
};

/// From 0, in steps of 1, 2 or 5 times a power of ten.
std::vector<double> linear_ticks(double high);

/// Powers of ten, with their doubles and fives if the range is short. Requires 0 < low <= high.
std::vector<double> logarithmic_ticks(double low, double high);

/// Lays an axis out between two coordinates.
struct Scale {
  const Axis& axis;
  double start = 0;
  double end = 0;

  double operator()(double value) const noexcept;
};

}  // namespace headrace::bench::report
