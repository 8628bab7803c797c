#pragma once

#include <string_view>
#include <vector>

#include "bench/step.hpp"

namespace headrace::bench {

/// The steps that are part of the library.
std::vector<StepType> built_in_steps();

/// Those, and then the ones that have to be looked for. For `--help`, `--query` and suggestions.
std::vector<StepType> all_steps();

/// Looks further only for a name that is not built in. Throws SetupError, with the nearest name.
StepType find_step(std::string_view name);

}  // namespace headrace::bench
