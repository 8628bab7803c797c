#pragma once

#include <vector>

#include "bench/step.hpp"

namespace headrace::bench {

std::vector<StepType> dma_steps();
std::vector<StepType> sha_steps();
std::vector<StepType> compress_steps();
std::vector<StepType> aes_gcm_steps();
std::vector<StepType> erasure_steps();
std::vector<StepType> sync_steps();
std::vector<StepType> workload_steps();
std::vector<StepType> empty_steps();

}  // namespace headrace::bench
