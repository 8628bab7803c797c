#pragma once

#include <vector>

#include "bench/step.hpp"

namespace headrace::bench {

std::vector<StepType> empty_steps();

}  // namespace headrace::bench
