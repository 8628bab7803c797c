#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bench/report/axis.hpp"
#include "bench/report/stored_run.hpp"

/// Draws charts as HTML figures with inline SVG, in the classes of the page's style sheet. Text is
/// taken as it is, and escaped here.
namespace headrace::bench::report {

/// How many lines of one chart can be told apart by their marks.
inline constexpr std::size_t most_lines = 8;

struct Mark {
  double x = 0;
  Figure figure;
  Check check = Check::verified;
};

struct Line {
  std::string name;
  std::vector<Mark> marks = {};  ///< By ascending x; never empty.
};

std::string draw_lines(const std::string& title, const Axis& x, const Axis& y,
                       std::span<const Line> lines);

struct Bar {
  std::string name;
  std::size_t colour = 0;
  Figure figure;
  Check check = Check::verified;
  std::optional<double> lost = {};
};

struct BarGroup {
  std::string name;
  std::vector<Bar> bars = {};
};

std::string draw_bars(const std::string& title, const Axis& axis, std::span<const BarGroup> groups);

/// Requires a histogram that is not empty.
std::string draw_histogram(const std::string& title, const Latency& latency, Check check);

}  // namespace headrace::bench::report
