#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "bench/step.hpp"

namespace headrace::bench::plugin {

/// The workloads of every plug-in that is found and registers. Starts a process for each plug-in.
std::vector<StepType> list_steps();

/// The step PLUGIN::WORKLOAD, where PLUGIN is a name or a path. Nothing if `name` has another form,
/// or looks more like a built-in step. Throws SetupError.
std::optional<StepType> find_step(std::string_view name);

}  // namespace headrace::bench::plugin
