#pragma once

#include <span>
#include <string>
#include <vector>

#include "bench/report/stored_run.hpp"
#include "jobs/file_claims.hpp"

namespace headrace::bench::report {

/// Reads the files for one page, and writes it to `output`. Throws SetupError, with `output`
/// untouched, if a file cannot be read, and Error if the page cannot be written.
std::vector<StoredRun> write_page(std::span<const std::string> paths, const std::string& output,
                                  jobs::FileClaims& claims);

}  // namespace headrace::bench::report
