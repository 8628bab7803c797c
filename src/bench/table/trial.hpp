#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>

#include "bench/findings.hpp"
#include "bench/table/options.hpp"
#include "headrace/core/device.hpp"
#include "jobs/outcome.hpp"

namespace headrace::bench::table {

/// One place in the table.
struct Cell {
  std::string transport;
  Workload workload = Workload::none;
  std::size_t batch_bytes = 0;
};

/// One run of a cell, as its receiver counted it.
struct Trial {
  std::size_t window_packets = 0;
  double seconds = 0;
  std::uint64_t packets = 0;  ///< Placed.
  std::uint64_t drops = 0;    ///< Sent, and not placed.
  std::optional<double> sender_gbps;
  /// Of one core: the receiving thread, the sending one, and all others of the process.
  double receiver_cpu_percent = 0;
  double sender_cpu_percent = 0;
  double other_cpu_percent = 0;
  std::optional<DeviceUsage> gpu;
  Findings findings;
};

/// Opens both ends of the transport, and sends nothing. Throws SetupError.
void try_transport(const TableOptions& options, const std::string& transport);

/// Receives on this thread, and sends on another. Returns nothing if `stop` was set. Throws Error.
std::optional<Trial> run_trial(const TableOptions& options, const Cell& cell,
                               const std::atomic<bool>& stop, jobs::Messages& messages);

}  // namespace headrace::bench::table
