#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "compute/backend.hpp"

namespace headrace::compute {

std::unique_ptr<Backend> open_cpu_backend(const Device& device, const Config& config);

/// A workload on the CPU.
class CpuPlan : public PlanBackend {
 public:
  using PlanBackend::PlanBackend;

  /// Both arrays are aligned to 16 bytes. Returns `Transform::rows_out_of_range`.
  virtual std::size_t run(const float* input, float* output) noexcept = 0;
};

/// Implemented by the module `cpu_math`.
class CpuMath {
 public:
  virtual ~CpuMath() = default;
  /// As `Backend::plan()`.
  virtual std::unique_ptr<CpuPlan> plan(const Backend& owner, const PlanShape& shape,
                                        std::span<const float> weights) = 0;
};

}  // namespace headrace::compute
