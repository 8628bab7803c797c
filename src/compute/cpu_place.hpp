#pragma once

#include "headrace/compute/context.hpp"

namespace headrace::compute {

/// Runs a task that has passed `Backend::check()`, with the widest vectors that this CPU has.
void place_on_cpu(const Place& task) noexcept;

}  // namespace headrace::compute
