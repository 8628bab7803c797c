#pragma once

#include <cstdint>

#include "bench/findings.hpp"
#include "headrace/stream/window.hpp"

namespace headrace::bench::table {

enum class Payloads : std::uint8_t {
  by_index,  ///< Each is the pattern of its packet's index.
  reused,    ///< Each is the pattern of some index, as from `mem://?payloads=once`.
};

/// Compares every sample of a window of `f32le` with the sender's pattern, or with zero in an empty
/// slot, and some of its result with sums in double precision.
void check_window(const Window& window, Workload workload, Payloads payloads, Findings& findings);

}  // namespace headrace::bench::table
