#pragma once

#include <string_view>

#include "jobs/outcome.hpp"

namespace headrace::jobs {

/// Says where a report's `sources` have connected to, or listen. Scripts wait for `listening on`,
/// so that comes last.
void announce(std::string_view sources, Messages& messages);

}  // namespace headrace::jobs
