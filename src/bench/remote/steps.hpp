#pragma once

#include <vector>

#include "bench/step.hpp"

namespace headrace::bench::remote {

/// Receiving and sending, over every transport and message channels.
std::vector<StepType> packet_steps();

/// Reads, writes and atomics on a far end's memory.
std::vector<StepType> rdma_steps();

}  // namespace headrace::bench::remote
