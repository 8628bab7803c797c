#pragma once

#include <span>

#include "bench/report/compare.hpp"
#include "jobs/envelope.hpp"

namespace headrace::bench::report {

void add_results(jobs::Envelope& envelope, const Comparison& comparison);
/// The runs that a page shows.
void add_results(jobs::Envelope& envelope, std::span<const StoredRun> runs);

}  // namespace headrace::bench::report
