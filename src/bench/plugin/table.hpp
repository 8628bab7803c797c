#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "bench/plugin/fault.hpp"
#include "headrace/plugin.h"

namespace headrace::bench::plugin {

struct WorkloadInfo {
  std::string name;
  std::string help;
  std::uint64_t flags = 0;

  bool receives() const noexcept { return (flags & HEADRACE_WORKLOAD_RECEIVES) != 0; }
  bool sends() const noexcept { return (flags & HEADRACE_WORKLOAD_SENDS) != 0; }
  bool has_queues() const noexcept { return receives() || sends(); }
};

struct OptionInfo {
  std::string name;
  std::string help;
  bool is_text = false;
  std::string fallback;
  std::int64_t least = 0;
  std::int64_t most = 0;
};

/// What a plug-in says of itself, checked and safe to print.
struct Description {
  std::string help;
  std::string release;
  std::uint32_t abi_version = 0;
  bool on_gpu = false;
  std::vector<WorkloadInfo> workloads;
  std::vector<OptionInfo> options;
};

/// A plug-in's table in this release's layout, whichever it was built with.
struct Table {
  Description description;
  headrace_plugin functions{};
  std::vector<decltype(headrace_workload::start)> starts;
};

/// Throws Fault.
Table read_table(const headrace_plugin* theirs);

/// "1.0"
std::string abi_text(std::uint32_t version);

/// Whether `name` is 1 to 64 letters, digits, '_' and '-'.
bool is_name(std::string_view name) noexcept;

/// A plug-in's string as one line of bounded length. Null is empty.
std::string one_line(const char* text, std::size_t max_bytes = 500);

}  // namespace headrace::bench::plugin
