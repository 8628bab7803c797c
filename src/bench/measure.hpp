#pragma once

#include <atomic>

#include "bench/pipeline.hpp"
#include "bench/result.hpp"

namespace headrace::bench {

/// Runs one point as often as its options ask. Once `interrupted` is set it returns soon, with what
/// it has. Throws Error.
Result measure(const Pipeline& pipeline, const std::atomic<bool>& interrupted,
               jobs::Messages& messages);

}  // namespace headrace::bench
