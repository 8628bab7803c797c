#pragma once

#include <string>

#include "bench/bench_job.hpp"

namespace headrace::cli {

/// The effective settings, and then one point's figures or a table of a sweep's.
std::string format_bench(const bench::BenchJob& job, const bench::Options& options);

}  // namespace headrace::cli
