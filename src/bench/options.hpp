#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/cores.hpp"

namespace headrace::bench {

enum class Mode : std::uint8_t { throughput, bulk_latency, precision_latency, max_bandwidth };

/// As `--mode` spells it.
std::string_view to_string(Mode mode) noexcept;

enum class DataProvider : std::uint8_t { random_data, compressible_data, file, file_set };

/// `--companion-connection-string`. A part that was absent is empty.
struct Companion {
  std::string address;
  std::uint16_t port = 0;
  std::string user;    ///< Only noted, since the user starts the companion.
  std::string device;  ///< The companion's.
};

/// A run ends at the first that it reaches. Jobs and bytes are those of all threads together.
struct RunLimits {
  std::optional<std::chrono::nanoseconds> duration;
  std::optional<std::uint64_t> jobs;
  std::optional<std::uint64_t> bytes;
};

struct BucketRange {
  std::uint64_t start_ns = 0;
  std::uint64_t width_ns = 0;
};

/// The flags of `bench`, as docs/bench.md describes them.
struct Options {
  std::vector<std::string> steps;
  std::vector<std::string> attributes;  ///< "NAME=VALUE"
  std::vector<std::string> sweeps;      ///< "NAME,FROM,TO,STEP"
  Mode mode = Mode::throughput;
  std::string device = "cpu";
  std::optional<std::string> fault;

  std::optional<detail::Cores> cores;
  std::optional<std::size_t> core_count;
  std::size_t threads_per_core = 1;

  DataProvider provider = DataProvider::random_data;
  std::optional<std::string> input_file;
  std::optional<std::size_t> job_count;
  std::optional<std::size_t> job_bytes;  ///< `--uniform-job-size`
  std::optional<std::size_t> output_bytes;
  std::size_t task_pool_size = 1024;
  std::size_t gather = 1;
  std::size_t scatter = 1;

  RunLimits limits;
  std::uint64_t warm_up_jobs = 100;
  std::optional<std::size_t> repeats;
  std::optional<double> max_noise;
  std::size_t max_repeats = 30;
  std::optional<std::chrono::nanoseconds> live_interval;
  std::optional<BucketRange> buckets;

  std::optional<Companion> companion;
  bool remote_input = false;
  bool remote_output = false;

  std::optional<std::string> csv_file;
  bool csv_append = false;
  std::vector<std::string> csv_columns;  ///< Patterns. Empty for all.
  bool csv_separate = false;
  bool environment = false;
};

}  // namespace headrace::bench
