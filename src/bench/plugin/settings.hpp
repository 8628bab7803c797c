#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bench/attribute.hpp"
#include "bench/plugin/table.hpp"
#include "core/cores.hpp"

namespace headrace::bench::plugin {

inline constexpr std::chrono::milliseconds default_timeout{5000};
inline constexpr std::size_t max_loopback_packet_bytes = 65507;

/// How to run one workload.
struct Settings {
  std::uint32_t workload = 0;
  std::uint32_t blocks = 1;
  std::uint32_t threads_per_block = 1;
  std::uint32_t queues = 0;
  std::uint32_t ring_packets = 0;
  std::size_t job_bytes = 0;
  std::size_t buffer_bytes = 0;
  /// For each call of the plug-in, for its first count, and for it to stop.
  std::chrono::milliseconds timeout = default_timeout;
  /// URIs. Empty for the far end on loopback.
  std::string source;
  std::string destination;
  /// For the blocks of a CPU plug-in, or the packet thread of a CUDA one. Empty for any.
  detail::Cores cores;
  /// Of the plug-in's options, in their order.
  std::vector<std::string> values;
};

/// Those of the harness, "plugin.KEY", and then the plug-in's own, "NAME.KEY".
std::vector<Attribute> attributes_of(const std::string& name, const Description& description,
                                     const WorkloadInfo& workload);

/// `values` has one for each of `attributes_of()`. Throws SetupError.
Settings make_settings(const std::string& name, const Description& description,
                       std::uint32_t workload, const AttributeValues& values,
                       std::optional<std::size_t> job_bytes, const detail::Cores& cores);

}  // namespace headrace::bench::plugin
