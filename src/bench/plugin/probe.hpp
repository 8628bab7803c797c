#pragma once

#include <chrono>
#include <span>
#include <string>

#include "bench/plugin/ring.hpp"
#include "bench/plugin/settings.hpp"
#include "bench/plugin/table.hpp"

// Tries a plug-in in a child process, where a crash or a hang costs nothing. Nothing that it
// started is left running. These throw Fault, or SetupError for what is not the plug-in's doing.
namespace headrace::bench::plugin {

/// Loads and registers it.
Description describe(const std::string& path, std::chrono::milliseconds timeout = default_timeout);

/// Runs one workload briefly, on loopback whatever the settings say, and returns its totals.
Tally smoke(const std::string& path, const std::string& device, Settings settings);

/// The child's `main`. It does not return.
[[noreturn]] void probe_main(std::span<const std::string> arguments);

}  // namespace headrace::bench::plugin
