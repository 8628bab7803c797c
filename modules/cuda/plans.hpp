#pragma once

#include <memory>
#include <span>

#include "compute/backend.hpp"
#include "runtime.hpp"

namespace headrace::cuda {

/// A workload on one stream. It cuts an input into calls of whole rows, and pads the last row.
class GpuPlan : public compute::PlanBackend {
 public:
  /// Queues the work, and returns whether it could. `rows_out_of_range` is mapped memory.
  bool enqueue(const float* input, std::byte* output, unsigned* rows_out_of_range) noexcept;

 protected:
  GpuPlan(const compute::Backend& owner, const compute::PlanShape& shape, Stream stream);

  cudaStream_t stream() const noexcept { return stream_.get(); }

 private:
  /// `rows` is `rows_per_call`, what that leaves of the whole rows, or 1.
  virtual bool enqueue_rows(const float* input, std::size_t rows, std::byte* output,
                            unsigned* rows_out_of_range) noexcept = 0;

  Stream stream_;
  std::shared_ptr<std::byte> padded_row_;
};

/// On the thread's current GPU. Throws SetupError.
std::unique_ptr<GpuPlan> make_plan(const compute::Backend& owner, compute::PlanShape shape,
                                   std::span<const float> weights, Stream stream);

}  // namespace headrace::cuda
