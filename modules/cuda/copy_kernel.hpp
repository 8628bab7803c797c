#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

namespace headrace::cuda {

/// Loads it now, since loading at the first launch may wait for kernels that are running.
cudaError_t load_copy_kernel() noexcept;

/// Copies at least one byte between addresses that the GPU can use.
cudaError_t launch_copy(std::byte* to, const std::byte* from, std::size_t bytes,
                        cudaStream_t stream) noexcept;

}  // namespace headrace::cuda
