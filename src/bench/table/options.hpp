#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/cores.hpp"
#include "headrace/compute/plan.hpp"

namespace headrace::bench::table {

/// The flags of `bench-table`, as docs/bench-table.md describes them. An empty list is the default.
struct TableOptions {
  std::vector<std::string> transports;
  std::optional<std::string> source;
  std::optional<std::string> destination;
  std::vector<Workload> workloads;
  std::vector<std::size_t> batch_bytes;

  std::string device = "cpu";
  std::size_t payload_bytes = 8192;
  std::optional<double> target_gbps;
  std::optional<detail::Cores> cores;  ///< The receiver's, then the sender's.
  std::chrono::nanoseconds duration = std::chrono::seconds{2};
  std::size_t repeats = 3;

  std::optional<std::string> csv_file;
  bool csv_append = false;
};

/// Each reads a list with commas, and throws SetupError, which names it as `what`.
std::vector<std::string> parse_transports(std::string_view text, std::string_view what);
std::vector<Workload> parse_workloads(std::string_view text, std::string_view what);
std::vector<std::size_t> parse_batch_bytes(std::string_view text, std::string_view what);

/// Those that the table tries when none is named.
std::vector<std::string> all_transports();

/// Fills in the workloads and batch sizes, from the environment where it has them, and checks the
/// whole. Throws SetupError.
TableOptions completed(TableOptions options);

}  // namespace headrace::bench::table
