#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bench/findings.hpp"
#include "bench/options.hpp"
#include "jobs/envelope.hpp"

namespace headrace::bench {

/// One timed run.
struct Repeat {
  std::uint64_t jobs = 0;
  std::uint64_t bytes = 0;  ///< Into the pipeline.
  std::uint64_t output_bytes = 0;
  double seconds = 0;
  std::optional<double> latency_median_ns = {};
  NamedValues figures = {};  ///< More keys of its entry in `repeats`.

  double per_second(std::uint64_t count) const noexcept {
    return seconds > 0 ? static_cast<double>(count) / seconds : 0;
  }
  double ops_per_second() const noexcept { return per_second(jobs); }
  double gbps() const noexcept { return per_second(bytes) * 8e-9; }
  double output_gbps() const noexcept { return per_second(output_bytes) * 8e-9; }
};

struct Latency {
  struct Bucket {
    std::uint64_t low_ns = 0;
    std::uint64_t high_ns = 0;  ///< The first value past it.
    std::uint64_t count = 0;
  };

  /// "min", "mean", "median", "p90" and so on to "max", and "clock_cost", in nanoseconds.
  std::vector<std::pair<std::string, double>> figures;
  std::vector<Bucket> histogram;
};

/// One point of a sweep.
struct Result {
  std::vector<std::string> steps;
  Mode mode = Mode::throughput;
  std::uint64_t job_bytes = 0;
  /// The effective settings that identify the point: every sweep axis, and no run limit.
  NamedValues parameters;
  std::vector<Repeat> repeats;
  std::optional<Latency> latency;
  Findings findings;

  /// The repeats, added up.
  Repeat total() const noexcept;

  /// The standard error of the repeats' mean, as a fraction of it: of their median latencies if
  /// they have those, and otherwise of their jobs a second. Empty with fewer than two.
  std::optional<double> noise() const;
};

/// Adds an entry to the envelope's `results`.
void add_result(jobs::Envelope& envelope, const Result& result);

/// Sets the envelope's `device`, and its `network_device` if there is one.
void set_devices(jobs::Envelope& envelope, const Device& device,
                 const std::optional<Device>& network_device);

/// Sets the envelope's `sweep`: the names of the axes, outermost first.
void set_sweep(jobs::Envelope& envelope, const std::vector<std::string>& axes);

}  // namespace headrace::bench
