#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bench/report/stored_run.hpp"
#include "jobs/outcome.hpp"

namespace headrace::bench::report {

struct CompareOptions {
  double confidence = 0.95;
  double tolerance = 0;              ///< The fraction by which an interval must clear 1.
  std::vector<std::string> ignored;  ///< Settings that partners need not share.
  bool fail_on_slower = false;
};

/// Throws SetupError, which names the value as `what`.
double parse_confidence(std::string_view text, std::string_view what);

enum class Verdict : std::uint8_t { faster, slower, unclear };

/// Why a verdict is unclear.
enum class Doubt : std::uint8_t { none, noise, tolerance, one_repeat, zero, unchecked, wrong };

std::string_view to_string(Verdict verdict) noexcept;
std::string_view to_string(Doubt doubt) noexcept;

struct Interval {
  double low = 0;
  double high = 0;
};

struct Pair {
  struct Side {
    const Point* point = nullptr;
    const Figure* figure = nullptr;
  };

  Side a;
  Side b;
  std::vector<std::string> differences = {};
  std::optional<double> speedup = {};  ///< Above 1 if B is faster.
  std::optional<Interval> interval = {};
  Verdict verdict = Verdict::unclear;
  Doubt doubt = Doubt::none;
};

/// B against A. It points into both runs.
struct Comparison {
  const StoredRun& a;
  const StoredRun& b;
  CompareOptions options;
  std::vector<Pair> pairs = {};
  std::vector<const Point*> only_in_a = {};
  std::vector<const Point*> only_in_b = {};
  std::vector<std::string> warnings = {};
  jobs::Outcome outcome = {};

  std::size_t count(Verdict verdict) const noexcept;
};

/// Throws SetupError if a run has no points, or an ignored setting is in neither.
Comparison compare(const StoredRun& a, const StoredRun& b, const CompareOptions& options);

/// Whole lines, for a terminal.
std::string format_comparison(const Comparison& comparison);

}  // namespace headrace::bench::report
