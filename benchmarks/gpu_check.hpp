#pragma once

#include <cstdint>

#include "headrace/headrace.hpp"

namespace headrace::bench {

/// What the checks found, in memory that the GPU can write.
struct CheckCounts {
  unsigned long long filled_slots = 0;
  unsigned long long wrong_samples = 0;
  unsigned long long wrong_results = 0;
};

/// Queues, on the window's own stream, a check of a window of the `bench` preset from `mem://`:
/// every sample against the pattern of its index (or zero, where masked), and one result in each
/// row against a sum in double precision. `weights` is B on the GPU. The check starts `delay_ns`
/// late, so that memory which is reused too early has changed by then.
void queue_check(const Window& window, Workload workload, const float* weights, unsigned delay_ns,
                 CheckCounts* counts);

}  // namespace headrace::bench
