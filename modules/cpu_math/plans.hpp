#pragma once

#include <memory>
#include <span>

#include "compute/cpu_backend.hpp"

namespace headrace::cpu_math {

std::unique_ptr<compute::CpuPlan> plan_fft(const compute::Backend& owner,
                                           const compute::PlanShape& shape);

/// For `gemm` and `gemm_fp16`.
std::unique_ptr<compute::CpuPlan> plan_gemm(const compute::Backend& owner,
                                            const compute::PlanShape& shape,
                                            std::span<const float> weights);

}  // namespace headrace::cpu_math
