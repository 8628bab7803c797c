#include "bench/report/axis.hpp"

#include <cmath>

namespace headrace::bench::report {
namespace {

constexpr int most_steps = 6;

}  // namespace

std::vector<double> linear_ticks(double high) {
  if (high <= 0) return {0, 1};
  const double least_step = high / most_steps;
  const double power = std::pow(10, std::floor(std::log10(least_step)));
  double step = 10 * power;
  for (const double factor : {5, 2, 1}) {
    if (factor * power >= least_step) step = factor * power;
  }
  std::vector<double> ticks{0};
  while (ticks.back() < high) ticks.push_back(step * static_cast<double>(ticks.size()));
  return ticks;
}

std::vector<double> logarithmic_ticks(double low, double high) {
  const int first = static_cast<int>(std::floor(std::log10(low)));
  const int decades = static_cast<int>(std::ceil(std::log10(high))) - first;
  const int stride = 1 + decades / (most_steps + 2);
  std::vector<double> ticks;
  for (int decade = first;; decade += stride) {
    for (const double factor : {1, 2, 5}) {
      if (factor != 1 && high > 100 * low) break;
      const double tick = factor * std::pow(10, decade);
      if (tick <= low) ticks.clear();
      ticks.push_back(tick);
      if (tick >= high && ticks.size() > 1) return ticks;
    }
  }
}

double Scale::operator()(double value) const noexcept {
  const auto warp = [&](double place) { return axis.logarithmic ? std::log(place) : place; };
  const double first = warp(axis.ticks.front());
  const double range = warp(axis.ticks.back()) - first;
  return std::lerp(start, end, range > 0 ? (warp(value) - first) / range : 0.5);
}

}  // namespace headrace::bench::report
